"""A pipeline of the fake GitLab. Its status follows from its jobs as in Gitlab::Ci::Status::Composite."""

from collections import namedtuple
from dataclasses import dataclass, field
from datetime import datetime, timezone

Job = namedtuple("Job", "id status allow_failure description", defaults=[None])


def status_of(jobs):
    states = {"skipped" if job.status == "manual" and job.allow_failure else job.status for job in jobs}
    for status, only in (("skipped", {"skipped"}), ("success", {"success", "skipped"}), ("created", {"created"}),
                         ("canceled", {"canceled", "success", "skipped"}), ("pending", {"pending", "created", "skipped"})):
        if states <= only:
            return status
    if states & {"running", "pending"}:
        return "running"
    return "manual" if "manual" in states else "running" if "created" in states else "failed"


@dataclass
class Pipeline:
    id: int
    project: int
    sha: str
    ref: str
    source: str
    source_sha: str = None  # which the API does not show
    status: str = "created"
    updated_at: float = None
    jobs: dict = field(default_factory=dict)

    def process(self, now):
        """GitLab does this after any change to a job, also in a pipeline that has ended. Returns whether it changed."""
        status = status_of(self.jobs.values()) if self.jobs else self.status
        if status == self.status and self.updated_at:
            return False
        self.status, self.updated_at = status, now
        return True

    def show(self):
        updated_at = datetime.fromtimestamp(self.updated_at, timezone.utc).isoformat(timespec="milliseconds")
        return {"id": self.id, "project_id": self.project, "sha": self.sha, "ref": self.ref, "source": self.source,
                "status": self.status, "updated_at": updated_at}
