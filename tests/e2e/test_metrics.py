"""/metrics, and the chart's alerts."""

import json
import re

import pytest

from harness.controller import ROOT, http
from harness.kubernetes import render
from harness.sender import Sender
from harness.tools import promtool
from harness.waiting import eventually
from harness.workspace import flow


def scrape(weir):
    status, body = http(f"{weir.url}/metrics", headers={"Authorization": f"Bearer {weir.token}"})
    assert status == 200, body
    return body.decode()


def samples(weir):
    lines = (line.rpartition(" ") for line in scrape(weir).splitlines() if not line.startswith("#"))
    return {series.removeprefix("weir_"): float(value) for series, _, value in lines}


def of_stream(lab, name, entity=None):
    labels = f'stream="{lab.slug}"' + (f',entity="{entity}"' if entity else "")
    return samples(lab.weir).get(f"{name}{{{labels}}}")


def test_the_revision_problems_and_held_steps(make_weir, workspace, postgres):
    weir = make_weir(env={"WEIR_METRICS_TOKEN": "scraper-t0ken"}).start()
    scraper = {"Authorization": "Bearer scraper-t0ken"}
    assert [http(f"{weir.url}/metrics")[0], http(f"{weir.url}/metrics", headers=scraper)[0],
            http(f"{weir.url}/api/v1/status", headers=scraper)[0]] == [401, 200, 401]

    def standing():
        now = samples(weir)
        return now["revision_behind"], now["problems"], now["held_steps"]

    source = postgres.database()
    source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    weir.connect("db", url=source.url)
    weir.connect("out", url=postgres.database().url)
    commit = workspace.push({f"flows/{slug}.yml": flow("db", "out", slug) for slug in "ab"})
    weir.apply()
    assert standing() == (0, 0, 0) and f'applied="{commit}",head="{commit}"}} 1\n' in scrape(weir)
    workspace.push({"flows/a.yml": None, "flows/b.yml": None})
    weir.api("POST", "/apply")
    assert standing() == (0, 0, 2)
    workspace.push({"flows/c.yml": flow("nowhere", "out")})
    weir.api("POST", "/apply")
    assert standing()[:2] == (0, 1)
    workspace.origin.rename(workspace.origin.with_name("gone"))
    weir.cli("apply", status=1)
    assert standing()[0] == 1 and samples(weir)["revision_age_seconds"] > 0


def test_rows_rejects_and_failures(lab):
    lab.source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);"
                   'CREATE TABLE "odd ""name\\" (id int PRIMARY KEY)')
    lab.push()
    lab.run()
    lab.destination.sql("ALTER TABLE out.t ADD CHECK (id < 4)")
    lab.source.sql("INSERT INTO t VALUES (3), (4)")
    lab.run()
    assert [of_stream(lab, f"rows_{what}_total", "public.t") for what in ("read", "written", "rejected")] == [6, 3, 1]
    assert of_stream(lab, "rows_read_total", r'public.odd \"name\\') == 0
    promtool("check", "metrics", stdin=scrape(lab.weir))

    lab.weir.state.sql("UPDATE weir.entities SET succeeded_at = now() - interval '1 day' WHERE name = 'public.t'")
    assert of_stream(lab, "stream_failing") == 0 and of_stream(lab, "stream_last_success_age_seconds") >= 86400
    with lab.source.connect() as blocker:
        blocker.execute("LOCK t")
        ids = lab.weir.queue(lab.slug, entities=["public.t"])
        eventually(lambda: samples(lab.weir)['jobs_running{crew="reads"}'] == 1)
        assert of_stream(lab, "stream_oldest_read_age_seconds") > 0
    lab.weir.wait(ids)
    assert of_stream(lab, "stream_last_success_age_seconds") < 3600 and of_stream(lab, "stream_oldest_read_age_seconds") == 0
    lab.source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    lab.run(ok=False, entities=["public.t"])
    assert of_stream(lab, "stream_failing") == 1


def test_reads_that_wait_for_a_worker_are_the_queue(make_weir, workspace, postgres):
    weir, source = make_weir("--workers", 1).start(), postgres.database()
    source.sql("".join(f"CREATE TABLE {name} (id int PRIMARY KEY);" for name in "abc"))
    weir.connect("db", url=source.url)
    weir.connect("out", url=postgres.database().url)
    workspace.push({"flows/shop.yml": flow("db", "out")})
    weir.apply()
    weir.run("shop")
    with source.connect() as blocker:
        blocker.execute("LOCK a, b, c")
        ids = weir.queue("shop")
        eventually(lambda: samples(weir)['queue_depth{crew="reads"}'] == 2)
    weir.wait(ids)
    assert samples(weir)['queue_depth{crew="reads"}'] == 0


def test_the_inbox(lab):
    lab.read_from("webhook", key="id")
    lab.push(live={"webhook": "on"})
    sender = Sender.provision(lab.weir, lab.slug)
    lab.weir.cli("sync", "pause", lab.slug)
    assert [sender.send(event) for event in ({"id": 1}, {"id": 2}, b"not JSON")] == [200] * 3
    assert (of_stream(lab, "stream_paused"), of_stream(lab, "inbox_backlog")) == (1, 3)
    assert 0 < of_stream(lab, "inbox_oldest_age_seconds") < 3600
    promtool("check", "metrics", stdin=scrape(lab.weir))
    lab.weir.cli("sync", "resume", lab.slug)
    eventually(lambda: of_stream(lab, "inbox_backlog") == 0 and of_stream(lab, "events_total", "events") == 2)
    assert (of_stream(lab, "inbox_failed"), of_stream(lab, "inbox_oldest_age_seconds")) == (1, 0)


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    values = {"image": {"repository": "weir"}, "git": {"repo": "https://git.example.com/data.git"},
              "trial": {"enabled": True}, "alerts": {"enabled": True}}
    path = tmp_path_factory.mktemp("alerts") / "rules.json"
    path.write_text(json.dumps(render(values)["PrometheusRule"]["spec"]))
    return path


def test_the_rules_and_the_manual_name_the_metrics_that_are_served(shared, rules):
    promtool("check", "rules", rules)
    served = set(re.findall(r"# TYPE (\w+)", scrape(shared[0])))
    assert set(re.findall(r"\bweir_\w+", rules.read_text())) <= served
    assert set(re.findall(r"^\| `(weir_\w+)", (ROOT / "docs/kubernetes.md").read_text(), re.M)) == served
    assert set(re.findall(r'"alert": "(\w+)"', rules.read_text())) == {alert for alert, _ in CASES if alert}


OLD, RISING = "90000+60x40", "100+10x40"
# The one alert that fires after 40 minutes of these series, which are in promtool's notation. A reason's
# kind and health follow its metric's name.
CASES = [
    (None, {}),
    ("WeirDown", {"revision_behind": "0+0x10"}),
    ("WeirRevisionStuck", {"revision_behind": "1+0x40"}),
    ("WeirRevisionStuck", {"problems": "1+0x40"}),
    ("WeirRevisionStuck", {"held_steps": "2+0x40"}),
    (None, {"revision_behind": "0+0x35 1+0x5"}),
    ("WeirStreamFailing", {"stream_last_success_age_seconds": OLD, "stream_oldest_read_age_seconds": OLD, "stream_failing": "1+0x40"}),
    (None, {"stream_failing": "0+0x36 1+0x3"}),
    ("WeirStreamStale", {"stream_last_success_age_seconds": OLD, "stream_oldest_read_age_seconds": OLD}),
    (None, {"stream_last_success_age_seconds": OLD, "stream_failing": "0+0x40"}),
    (None, {"stream_last_success_age_seconds": OLD, "stream_oldest_read_age_seconds": OLD, "stream_paused": "1+0x40"}),
    ("WeirBacklogGrowing", {"inbox_oldest_age_seconds": OLD, "inbox_backlog": RISING}),
    (None, {"inbox_oldest_age_seconds": OLD, "inbox_backlog": "900-10x40"}),
    (None, {"inbox_oldest_age_seconds": "1+0x40", "inbox_backlog": RISING}),
    (None, {"inbox_oldest_age_seconds": OLD, "inbox_backlog": RISING, "stream_paused": "1+0x40"}),
    ("WeirLogRetained", {"log_retained_bytes": "5e9+0x40", "stream_paused": "1+0x40"}),
    (None, {"log_retained_bytes": "4e9+0x40"}),
    ("WeirEventsSetAside", {"stream_reason set-aside attention": "1+0x40"}),
    ("WeirRowsRejected", {"stream_reason rejects attention": "_x38 1+0x2"}),
    (None, {"stream_reason rejects attention": "1+0x20", "rows_rejected_total": "3+0x40", "inbox_failed": "1+0x40"}),
    ("WeirStreamNeedsAttention", {"stream_reason schema-changed attention": "1+0x40"}),
    (None, {"stream_reason denied failing": "1+0x40", "stream_paused": "1+0x40"}),
]


def rule_test(alert, series):
    def named(words, pod):
        name, *reason = words.split()
        stream = ',stream="shop"' if name.startswith(("stream", "inbox", "rows", "log")) else ""
        kind = ',kind="{}",health="{}"'.format(*reason) if reason else ""
        return f'weir_{name}{{namespace="data",job="weir",pod="{pod}"{stream}{kind}}}'

    inputs = [{"series": named(name, pod), "values": values}
              for name, values in {"revision_behind": "0+0x40", **series}.items() for pod in "ab"]
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [
        {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "40m", "exp_samples": firing}]}


def test_each_alert_fires_once_for_two_replicas_and_only_when_it_should(rules):
    path = rules.with_name("tests.json")
    path.write_text(json.dumps({"rule_files": [rules.name], "tests": [rule_test(*case) for case in CASES]}))
    promtool("test", "rules", path)
