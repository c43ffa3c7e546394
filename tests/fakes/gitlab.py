"""A fake of GitLab's REST API, after GitLab's documentation, for a project in a subgroup.

Pipelines, statuses and the merge gate also follow GitLab's source: Ci::CreateCommitStatusService,
Ci::PipelinesForMergeRequestFinder, CheckCiStatusService and MergeTrains::RefreshMergeRequestService.
The project has "Pipelines must succeed" on. No job runs: a test says how each ends.
"""

import time
from urllib.parse import quote

from fakes.forge import FakeForge, Refusal, git, json_reply
from fakes.git_http import Reply
from fakes.gitlab_pipeline import Job, Pipeline

PROJECT_ID, FORK_ID = 1, 2


def in_order(arguments, items):
    return items if arguments.get("sort") == "asc" else items[::-1]


class FakeGitLab(FakeForge):
    project = "acme/platform/data"
    pull_refs = "refs/merge-requests"
    protection_message = "GitLab: You are not allowed to push code to protected branches on this project."
    squash = False  # on a train, together with fast-forward merges
    older_version = False  # in which a status makes a branch's pipeline the one that its merge request goes by

    def __init__(self, root, token):
        self.pipelines, self.train, self.chosen_by_status = [], [], {}
        self.settings = {"builds_access_level": "enabled", "ci_config_path": ""}
        super().__init__(root, token)

    def add_pipeline(self, jobs, **fields):
        with self.lock:
            pipeline = Pipeline(next(self.ids), **{"project": PROJECT_ID, **fields})
            self.pipelines.append(pipeline)
            self.chosen_by_status.clear()
            self.set_jobs(pipeline, **jobs)
        return pipeline

    def set_jobs(self, pipeline, **jobs):
        """Starts, ends or retries jobs. "optional" is a manual job that is allowed to fail."""
        with self.lock:
            for name, state in jobs.items():
                pipeline.jobs[name] = Job(next(self.ids), *(("manual", True) if state == "optional" else (state, False)))
            changed = pipeline.process(time.time())
        if changed:
            self.send_hooks("pipeline", {"object_kind": "pipeline", "object_attributes": {"id": pipeline.id}})

    def run_pipeline(self, number, kind="merge", status="created", in_fork=False, **jobs):
        """`kind` is "branch", "head" for a merge request pipeline, or "merge" for merged results.
        A pipeline without jobs keeps `status`: failed for a mistake in its file, skipped for [ci skip]."""
        with self.lock:
            pull = self.pulls[number]
            fields = {"sha": pull.head, "ref": pull.branch, "source": "push"}
            if kind != "branch":
                fields.update(ref=f"{self.pull_refs}/{number}/{kind}", source="merge_request_event", source_sha=pull.head)
            if kind == "merge":
                fields["sha"] = self.merged(pull.base, pull)
                git(self.bare, "update-ref", fields["ref"], fields["sha"])
            return self.add_pipeline(jobs, **fields, status=status, project=FORK_ID if in_fork else PROJECT_ID)

    def pipelines_of(self, pull):
        """Merge request pipelines first, and then the newest."""
        commits = git(self.bare, "rev-list", pull.head).split()
        on_branch = (FORK_ID if pull.fork else PROJECT_ID, pull.branch)
        found = [each for each in self.pipelines if each.ref.startswith(f"{self.pull_refs}/{pull.number}/")
                 or ((each.project, each.ref) == on_branch and each.sha in commits)]
        return sorted(found, key=lambda each: (each.source != "merge_request_event", -each.id))

    def head_pipeline(self, number):
        with self.lock:
            pull = self.pulls[number]
            chosen = [self.chosen_by_status[pull.branch]] if pull.branch in self.chosen_by_status else []
            return next((each for each in chosen + self.pipelines_of(pull) if pull.head in (each.sha, each.source_sha)), None)

    def can_merge(self, number):
        gate = self.head_pipeline(number)
        return gate is not None and gate.status == "success"

    def enqueue(self, number):
        """Adds it to the train, with one running job. Returns the commit that the train makes."""
        with self.lock:
            assert self.can_merge(number), "only a merge request whose pipeline passes can join the train"
            pull, ref = self.pulls[number], f"{self.pull_refs}/{number}/train"
            commit = self.merged(self.train[-1][1].sha if self.train else pull.base, pull, self.squash)
            git(self.bare, "update-ref", ref, commit)
            pipeline = self.add_pipeline({"test": "running"}, sha=commit, ref=ref, source="merge_request_event", source_sha=pull.head)
            self.train.append((number, pipeline))
        return commit

    def dequeue(self, number):
        """Leaves those behind as they are, as GitLab does for a moment."""
        with self.lock:
            self.train = [car for car in self.train if car[0] != number]
            git(self.bare, "update-ref", "-d", f"{self.pull_refs}/{number}/train")

    def advance_queue(self):
        """Lets the first car's job pass, and merges or drops the car. Returns "merged" or "dropped"."""
        with self.lock:
            number, pipeline = self.train[0]
            self.set_jobs(pipeline, test="success")
            self.dequeue(number)
            if pipeline.status != "success":
                return "dropped"
            # Unless it fast-forwards, GitLab merges anew, so the branch gets another commit than the train had.
            self.merge(number, pipeline.sha if self.squash else None)
            return "merged"

    def rate_limit_reply(self, seconds):
        return Reply(429, {"Retry-After": str(seconds), "Content-Type": "text/plain"}, b"Retry later\n")

    def hook_headers(self, event, body, secret):
        name = {"push": "Push", "pull_request": "Merge Request", "pipeline": "Pipeline"}[event]
        return {"X-Gitlab-Event": f"{name} Hook", "X-Gitlab-Token": secret}

    def authenticate(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            raise Refusal(401, "401 Unauthorized")

    def routes(self):
        project = f"/api/v4/projects/{quote(self.project, safe='')}"
        notes = rf"{project}/merge_requests/(\d+)/notes"
        return [
            ("GET", "/api/v4/user", lambda *_: json_reply(200, {"username": self.bot})),
            ("GET", f"{project}/merge_requests", self.get_merge_requests),
            ("POST", f"{project}/merge_requests", self.post_merge_request),
            ("GET", notes, self.get_notes),
            ("POST", notes, self.post_note),
            ("PUT", rf"{notes}/(\d+)", self.put_note),
            ("GET", project, lambda *_: json_reply(200, {"id": PROJECT_ID, **self.settings})),
            ("GET", f"{project}/pipelines", self.get_pipelines),
            ("GET", rf"{project}/merge_requests/(\d+)/pipelines", self.get_merge_request_pipelines),
            ("GET", f"{project}/repository/files/([^/]+)", self.get_file),
            ("GET", rf"{project}/repository/commits/(\w+)", self.get_commit),
            ("GET", rf"{project}/repository/commits/(\w+)/statuses", self.get_statuses),
            ("POST", rf"{project}/statuses/(\w+)", self.post_status),
        ]

    def show_merge_request(self, pull):
        return {
            "id": 5000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.url}/{self.project}/-/merge_requests/{pull.number}",
            "sha": pull.head,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": FORK_ID if pull.fork else PROJECT_ID,
            "target_project_id": PROJECT_ID,
        }

    def get_merge_requests(self, request, arguments):
        wanted = arguments.get("state") == "opened"
        pulls = self.open_pulls(arguments.get("target_branch")) if wanted else self.pulls.values()
        return self.page(request, arguments, in_order(arguments, [self.show_merge_request(pull) for pull in pulls]))

    def post_merge_request(self, request, arguments):
        if any(pull.branch == arguments["source_branch"] and not pull.fork for pull in self.open_pulls()):
            raise Refusal(409, ["Another open merge request already exists for this source branch"])
        pull = self.open_pull(arguments["source_branch"], arguments["target_branch"])
        return json_reply(201, self.show_merge_request(pull))

    def show_note(self, note):
        return {"id": note.id, "body": note.body, "author": {"username": note.author}, "system": False}

    def checked_body(self, arguments):
        if len(arguments["body"]) > 1_000_000:
            raise Refusal(400, "400 Bad request - Note is too long (maximum is 1000000 characters)")
        return arguments["body"]

    def get_notes(self, request, arguments, number):
        notes = [self.show_note(note) for note in self.comments_on(number)]
        return self.page(request, arguments, in_order(arguments, notes))

    def post_note(self, request, arguments, number):
        return json_reply(201, self.show_note(self.add_comment(number, self.bot, self.checked_body(arguments))))

    def put_note(self, request, arguments, number, note_id):
        note = self.find({note.id: note for note in self.comments_on(number)}, note_id)
        note.body = self.checked_body(arguments)
        return json_reply(200, self.show_note(note))

    def own_pipelines(self, sha=None):
        """The newest first."""
        if sha and not self.has_commit(sha):
            raise Refusal(404, "404 Commit Not Found")
        return [each for each in self.pipelines[::-1] if each.project == PROJECT_ID and sha in (None, each.sha)]

    def get_pipelines(self, request, arguments):
        oldest_first = sorted(self.own_pipelines(), key=lambda each: getattr(each, arguments.get("order_by", "id")))
        return self.page(request, arguments, [each.show() for each in in_order(arguments, oldest_first)])

    def get_merge_request_pipelines(self, request, arguments, number):
        return self.page(request, arguments, [each.show() for each in self.pipelines_of(self.find(self.pulls, number))])

    def get_file(self, request, arguments, name):
        if not git(self.bare, "ls-tree", arguments["ref"], name):
            raise Refusal(404, "404 File Not Found")
        return json_reply(200, {"file_path": name, "ref": arguments["ref"]})

    def get_commit(self, request, arguments, sha):
        if not self.has_commit(sha):
            raise Refusal(404, "404 Commit Not Found")
        return json_reply(200, {"id": sha, "parent_ids": git(self.bare, "rev-parse", f"{sha}^@").split()})

    def get_statuses(self, request, arguments, sha):
        jobs = [{**job._asdict(), "name": name, "sha": sha, "ref": pipeline.ref, "pipeline_id": pipeline.id}
                for pipeline in self.own_pipelines(sha) for name, job in pipeline.jobs.items() if arguments.get("name") in (None, name)]
        return self.page(request, arguments, sorted(jobs, key=lambda job: job["id"]))

    def pipeline_for_status(self, sha, arguments):
        """The commit's newest that fits, or else a new one."""
        ref, wanted = arguments.get("ref"), arguments.get("pipeline_id")
        found = next((each for each in self.own_pipelines(sha) if ref in (None, each.ref) and wanted in (None, each.id)), None)
        branches = git(self.bare, "branch", "--format=%(refname:short)", "--contains", sha).split()
        ref = ref or (found.ref if found else next(iter(branches), None))
        if not ref:
            raise Refusal(404, "404 References for commit Not Found")
        if wanted and not found:
            raise Refusal(404, "404 Pipeline for pipeline_id, sha and ref Not Found")
        if self.protected and ref == "main":
            raise Refusal(403, "403 Forbidden")  # The token has the Developer role.
        return found or self.add_pipeline({}, sha=sha, ref=ref, source="external")

    def post_status(self, request, arguments, sha):
        name, state, description = arguments.get("name", "default"), arguments["state"], arguments.get("description", "")
        if state not in ("pending", "running", "success", "failed", "canceled"):
            raise Refusal(400, "state does not have a valid value")
        if len(description) > 255:
            raise Refusal(400, {"description": ["is too long (maximum is 255 characters)"]})
        pipeline = self.pipeline_for_status(sha, arguments)
        if state == "pending" and name in pipeline.jobs and pipeline.jobs[name].status == "pending":
            raise Refusal(400, "Cannot transition status via :enqueue from :pending")
        pipeline.jobs[name] = Job(next(self.ids), state, False, description)
        if self.older_version:
            self.chosen_by_status[pipeline.ref] = pipeline
        self.set_jobs(pipeline)
        self.statuses.append((sha, name, "failure" if state == "failed" else state, description))
        return json_reply(201, {"id": pipeline.jobs[name].id, "status": state, "name": name})
