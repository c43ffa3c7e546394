"""weir/plan decides on a merge wherever the forge looks: in queues, on trains and in pipelines. Both forges are fakes."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import yaml

from harness.manual import blocks_under, run_block
from harness.waiting import eventually
from harness.workspace import flow

pytest_plugins = ["harness.forges"]

PLAN, APPLY = "weir/plan", "weir/apply"
CI_FILE = {".gitlab-ci.yml": "test: {script: make}\n"}
BROKEN = {"flows/broken.yml": "source: ["}

with_a_queue = pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
on_gitlab = pytest.mark.parametrize("forge", ["gitlab"], indirect=True)


def shop(slug, schema=None, source="shop-db"):
    return {f"flows/{slug}.yml": flow(source, "warehouse", schema or slug, entities={"filter": ["orders"]})}


def creates(count):
    return f"{count} to create, 0 to reconfigure, 0 to tear down"


def after_polls(forge, count=3):
    """Waits until Weir has begun so many more rounds. Returns the API calls that it made meanwhile."""
    seen = len(forge.api_requests())
    eventually(lambda: sum(call.path.endswith(("/pulls", "/merge_requests")) for call in forge.api_requests()[seen:]) >= count)
    return forge.api_requests()[seen:]


def plan_in(pipeline):
    return eventually(lambda: pipeline.jobs.get(PLAN), what=f"{PLAN} in {pipeline}").status


def ready(forge, branch, files, fork=False):
    """A pull request that has passed its own checks."""
    number, commit = forge.propose(branch, files, fork=fork)
    if forge.kind == "gitlab":
        assert plan_in(forge.server.run_pipeline(number, test="success")) == "success"
    else:
        assert forge.wait_for_status(commit, PLAN).state == "success"
    return number


@with_a_queue
@pytest.mark.parametrize("poll, squash", [(False, False), (True, True)], ids=["hooks-merging", "polling-squashing"])
def test_a_queue_merges_what_passes_together_and_drops_what_does_not(forge, serve_forge, poll, squash):
    server = forge.server
    server.squash = squash
    weir = serve_forge(CI_FILE, poll=poll)
    changes = {"words": {"README.md": "More.\n"}, "first": shop("first"), "second": shop("second"), "rival": shop("rival", "first")}
    numbers = [ready(forge, branch, files) for branch, files in changes.items()]
    words, first, second, rival = [server.enqueue(number) for number in numbers]
    assert forge.wait_for_status(words, PLAN) == ("success", "No flow is touched")
    assert forge.wait_for_status(first, PLAN) == ("success", creates(1))
    assert forge.wait_for_status(second, PLAN) == ("success", creates(2))
    refusal = forge.wait_for_status(rival, PLAN)
    assert refusal.state == "failure" and refusal.description.startswith("flows/") and "first.orders" in refusal.description

    assert [server.advance_queue(), server.advance_queue()] == ["merged", "merged"]
    eventually(lambda: forge.statuses(second)[PLAN] == ("success", creates(1)))
    assert [server.advance_queue(), server.advance_queue()] == ["merged", "dropped"]
    eventually(lambda: {each["slug"] for each in weir.api("GET", "/flows")["flows"]} == {"first", "second"})
    assert weir.api("GET", "/status")["problems"] == []
    forge.wait_for_comment(numbers[-1], "1 problem")


@with_a_queue
@pytest.mark.parametrize("squash", [False, True], ids=["merging", "squashing"])
def test_a_forks_files_stay_untrusted_in_every_commit_that_holds_them(forge, serve_forge, squash):
    server = forge.server
    server.squash = squash
    weir = serve_forge(CI_FILE, poll=True)
    weir.connect("private-billing", "webhook")
    # A plan that knows the connections would refuse this one, and name the connection that it is close to.
    guess = ready(forge, "guess", shop("guess", source="private-billin"), fork=True)
    ahead, behind, late = [ready(forge, slug, shop(slug)) for slug in ("ahead", "behind", "late")]
    commits = [server.enqueue(number) for number in (ahead, guess, behind)]
    assert [forge.wait_for_status(commit, PLAN).description for commit in commits] == [
        creates(1), f"From files alone: {creates(2)}", f"From files alone: {creates(3)}"]

    with server.lock:
        server.dequeue(guess)
        server.pulls[guess].open = False
        still_holds_it = server.enqueue(late)
    assert forge.wait_for_status(still_holds_it, PLAN).description == f"From files alone: {creates(4)}"

    server.dequeue(behind)
    server.dequeue(late)
    if forge.kind == "gitlab":
        server.run_pipeline(behind, test="success")
    rebuilt = server.enqueue(behind)
    assert forge.wait_for_status(rebuilt, PLAN).description == creates(2)
    assert "private-billing" not in str(server.statuses)


@with_a_queue
def test_an_idle_poll_costs_two_calls_however_many_requests_wait(forge, serve_forge):
    serve_forge(CI_FILE, poll=True)
    for number in [ready(forge, slug, shop(slug)) for slug in "abcd"]:
        forge.wait_for_status(forge.server.enqueue(number), PLAN)
    after_polls(forge)
    spent = getattr(forge.server, "spent", None)
    calls = after_polls(forge, 5)
    assert {call.method for call in calls} == {"GET"} and len({call.path for call in calls}) == 2
    assert getattr(forge.server, "spent", None) == spent


@on_gitlab
@pytest.mark.parametrize("kind", ["merge", "head", "branch"])
def test_the_plan_joins_a_pipeline_that_comes_late_or_is_run_again(forge, serve_forge, kind):
    server = forge.server
    serve_forge(CI_FILE, poll=kind != "head")
    number, _ = forge.propose("change", BROKEN)
    forge.wait_for_comment(number, "1 problem")
    for _ in range(2):
        broken = server.run_pipeline(number, kind, test="success")
        assert plan_in(broken) == "failed" and not server.can_merge(number)

    commit = forge.push("change", {"flows/broken.yml": None, **shop("mended")}, onto=None)
    forge.wait_for_comment(number, commit[:10])
    mended = server.run_pipeline(number, kind, test="failed")
    assert plan_in(mended) == "success" and not server.can_merge(number)
    assert broken.status == "failed"
    server.set_jobs(mended, test="success")
    assert server.can_merge(number)

    forge.push("main", shop("rival", "mended"))
    eventually(lambda: not server.can_merge(number))
    forge.push("main", {"flows/rival.yml": None})
    eventually(lambda: server.can_merge(number))


@on_gitlab
def test_a_good_plan_never_stands_in_for_ci(forge, serve_forge):
    server = forge.server
    weir = serve_forge(CI_FILE, poll=True)
    number, _ = forge.propose("change", {**shop("new"), ".gitlab-ci.yml": None})
    forge.wait_for_comment(number, creates(1))
    after_polls(forge)
    assert server.head_pipeline(number) is None

    for how, status in (({"status": "failed"}, "failed"), ({"status": "skipped"}, "skipped"), ({"deploy": "optional"}, "skipped")):
        pipeline = server.run_pipeline(number, **how)
        after_polls(forge)
        assert pipeline.status == status, how

    forge.push("main", shop("rival", "new"))
    assert plan_in(pipeline) == "failed"
    forge.push("main", {"flows/rival.yml": None})
    eventually(lambda: plan_in(pipeline) == "pending")
    assert not server.can_merge(number)
    server.set_jobs(pipeline, deploy="success")
    eventually(lambda: server.can_merge(number))
    assert "delayed" not in weir.log()


@on_gitlab
def test_a_green_branch_pipeline_never_takes_the_place_of_a_red_one(forge, serve_forge):
    server = forge.server
    server.older_version = True
    serve_forge(CI_FILE, poll=True)
    number, _ = forge.propose("change", shop("new"))
    with server.lock:
        server.run_pipeline(number, "branch", test="success")
        red = server.run_pipeline(number, "merge", test="failed")
    assert plan_in(red) == "success"
    after_polls(forge)
    assert server.head_pipeline(number) is red


@on_gitlab
@pytest.mark.parametrize("ci", ["none", "switched off", "another path", "another server"])
def test_the_plan_alone_lets_a_merge_through_only_where_there_is_no_ci(forge, serve_forge, ci):
    server = forge.server
    server.settings.update({"switched off": {"builds_access_level": "disabled"}, "another path": {"ci_config_path": "ci/main.yml"}}.get(ci, {}))
    if ci == "another server":
        server.add_pipeline({"jenkins": "success"}, sha=forge.head(), ref="main", source="external")
    serve_forge(CI_FILE if ci == "switched off" else shop("old"), poll=True)
    number, commit = forge.propose("change", shop("new"))
    forge.wait_for_comment(number, creates(1))
    after_polls(forge)
    assert server.can_merge(number) == (ci in ("none", "switched off"))
    assert plan_in(server.add_pipeline({"jenkins": "running"}, sha=commit, ref="change", source="external")) == "success"


@on_gitlab
def test_an_applied_commit_does_not_stand_in_for_the_branchs_ci(forge, serve_forge):
    server = forge.server
    weir = serve_forge(CI_FILE)
    server.hooks.clear()
    forge.push("production", {"README.md": "In production.\n"})
    promotion = server.open_pull("main", base="production").number
    for slug, status, jobs in (("missing", None, {}), ("mistaken", "failed", {}), ("passing", "success", {"test": "success"})):
        commit = forge.push("main", shop(slug))
        pipeline = status and server.run_pipeline(promotion, "branch", status, **jobs)
        weir.api("POST", "/apply")
        assert forge.wait_for_status(commit, APPLY) == ("success", "Applied")
        assert server.can_merge(promotion) == (status == "success"), slug
    assert APPLY in pipeline.jobs


@on_gitlab
def test_a_forks_plan_joins_only_a_pipeline_in_this_project(forge, serve_forge):
    server = forge.server
    weir = serve_forge(CI_FILE, poll=True)
    commit = forge.push("main", BROKEN, fork=True)
    number = forge.open_pull("main", fork=True)
    theirs = server.run_pipeline(number, "branch", in_fork=True, test="success")
    assert forge.wait_for_status(commit, PLAN).state == "failure"
    assert [each.ref for each in server.own_pipelines(commit)] == [commit]
    assert plan_in(server.run_pipeline(number, test="success")) == "failed"
    assert PLAN not in theirs.jobs and "delayed" not in weir.log()


@on_gitlab
def test_the_pipeline_of_a_train_that_was_left_still_gets_a_failure(forge, serve_forge):
    server = forge.server
    serve_forge(CI_FILE, poll=True)
    number = ready(forge, "change", shop("new"))
    forge.wait_for_status(server.enqueue(number), PLAN)
    server.set_jobs(server.head_pipeline(number), test="success")
    server.dequeue(number)
    assert server.can_merge(number)
    forge.push("main", shop("rival", "new"))
    eventually(lambda: not server.can_merge(number))


@on_gitlab
def test_a_pipeline_is_found_behind_a_hundred_others_and_after_a_restart(forge, serve_forge):
    server = forge.server
    weir = serve_forge(CI_FILE, poll=True)
    number, _ = forge.propose("change", BROKEN)
    forge.wait_for_comment(number, "1 problem")
    after_polls(forge)
    with server.lock:
        buried = server.run_pipeline(number, test="success")
        for _ in range(100):
            server.add_pipeline({"test": "success"}, sha=buried.source_sha, ref="elsewhere", source="push")
    assert plan_in(buried) == "failed"

    after_polls(forge)
    weir.stop()
    posted = len(server.statuses)
    unseen = server.run_pipeline(number, test="success")
    weir.start()
    assert plan_in(unseen) == "failed"
    after_polls(forge)
    assert len(server.statuses) == posted + 1


@on_gitlab
def test_the_manuals_job_holds_a_pipeline_until_its_own_plan_is_there(forge, serve_forge, tmp_path):
    server = forge.server
    [block] = blocks_under("docs/forges.md", "Making a pipeline wait for Weir", "yaml")
    weir = serve_forge({".gitlab-ci.yml": block}, poll=True)
    number, _ = forge.propose("change", shop("new"))
    plan_in(server.run_pipeline(number, "head", wait="running"))
    weir.stop()
    pipeline = server.run_pipeline(number, "head", wait="running")
    variables = {"CI_API_V4_URL": f"{server.url}/api/v4", "CI_PROJECT_ID": quote(server.project, safe=""), "CI_COMMIT_SHA": pipeline.sha,
                 "CI_PIPELINE_ID": str(pipeline.id), "READ_API_TOKEN": forge.token}
    with ThreadPoolExecutor() as runner:
        seen = len(forge.api_requests())
        job = runner.submit(run_block, yaml.safe_load(block)["wait-for-weir"]["script"], tmp_path, variables)
        eventually(lambda: len(forge.api_requests()) > seen + 1, what="the job's second look")
        weir.start()
        job.result()
    assert PLAN in pipeline.jobs
