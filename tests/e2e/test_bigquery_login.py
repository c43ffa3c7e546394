"""The controller's own Google identity, against fakes on loopback. Every address in these files is a fake's."""

import json
from contextlib import closing
from urllib.parse import quote

import pytest

from conformance.events import drain, keyed_hook
from fakes.google_login import ACCOUNT, BIGQUERY, REGION, ROLE, FakeLogins
from harness.controller import Controller, http
from harness.lab import Lab
from harness.sender import change
from harness.waiting import eventually
from harness.warehouses import bigquery as fixtures
from harness.workspace import Workspace

bigquery, warehouse = fixtures.bigquery, fixtures.warehouse


@pytest.fixture
def logins(bigquery):
    with closing(FakeLogins(bigquery)) as fake:
        yield fake


@pytest.fixture(scope="module")
def own_file(tmp_path_factory):
    return tmp_path_factory.mktemp("identity") / "credentials.json"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres, bigquery, own_file):
    folder = tmp_path_factory.mktemp("shared")
    space, env = Workspace(folder / "workspace"), {**bigquery.environment(), "GOOGLE_APPLICATION_CREDENTIALS": str(own_file)}
    controller = Controller(folder / "weir", space.origin, postgres.database("state"), env=env).start()
    yield controller, space
    controller.stop()


def check(weir, bigquery, **config):
    """Why a new connection is refused, or None. It uses the controller's identity unless `config` says otherwise."""
    body = {"name": f"c{len(weir.api('GET', '/connections')['connections'])}", "connector": "bigquery", "check": True,
            "config": {"project": bigquery.project, **(config or {"workload_identity": "true"})}}
    status, reply = http(f"{weir.url}/api/v1/connections", "POST", json.dumps(body).encode(), {"Authorization": f"Bearer {weir.token}"})
    return None if status == 200 else json.loads(reply)["error"]


@pytest.fixture
def try_file(shared, bigquery, own_file):
    def attempt(content):
        own_file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return check(shared[0], bigquery)
    return attempt


def file_source(folder, text):
    (folder / "subject").write_text(text)
    return {"file": str(folder / "subject")}


def test_a_key_file_and_a_users_login(try_file, logins, bigquery):
    assert try_file(json.loads(bigquery.key())) is None and bigquery.control()["billed_to"] is None
    saved_on_windows = b"\xef\xbb\xbf" + json.dumps(logins.user_file(quota_project_id="payer"), indent=2).replace("\n", "\r\n").encode()
    assert try_file(saved_on_windows) is None and logins.who == ["user"] and bigquery.control()["billed_to"] == "payer"
    assert "gcloud auth application-default login" in try_file(logins.user_file(refresh_token="revoked"))


def test_a_user_acts_as_a_service_account(try_file, logins):
    file = {"type": "impersonated_service_account", "source_credentials": logins.user_file(), "delegates": ["between"], **logins.as_account()}
    assert try_file(file) is None and logins.who == ["user", "account"]
    assert logins.impersonation == {"scope": [BIGQUERY], "lifetime": "3600s", "delegates": ["between"]}
    logins.may_impersonate = False
    assert all(words in try_file(file) for words in ("PERMISSION_DENIED", "Token Creator"))


def test_federation_from_a_file_or_a_url_with_or_without_a_service_account(try_file, logins, tmp_path):
    assert try_file(logins.external_file(file_source(tmp_path, logins.subject + "\r\n"))) is None
    assert logins.who == ["subject"] and list(logins.scopes.values()) == [BIGQUERY]
    source = {"url": f"{logins.url}/identity?resource=x", "headers": {"Metadata": "True"}, "format": {"type": "json", "subject_token_field_name": "access_token"}}
    assert try_file(logins.external_file(source, **logins.as_account(), service_account_impersonation={"token_lifetime_seconds": 600})) is None
    assert logins.who[1:] == ["subject", "account"] and logins.impersonation == {"scope": [BIGQUERY], "lifetime": "600s"}


def test_federation_from_an_ec2_instance(try_file, logins):
    assert try_file(logins.aws_file()) is None and logins.who == ["instance"]
    assert "--enable-imdsv2" in try_file(logins.aws_file(imdsv2_session_token_url=None))


@pytest.mark.parametrize("who", ["environment", "service account's role", "pod"])
def test_on_aws_a_pods_own_keys_come_before_its_nodes(make_weir, logins, bigquery, tmp_path, who):
    (tmp_path / "own.json").write_text(json.dumps(logins.aws_file()))
    token_file, keys = file_source(tmp_path, logins.pod_token)["file"], logins.keys("environment")
    env = {"environment": {"AWS_ACCESS_KEY_ID": keys["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"], "AWS_SESSION_TOKEN": keys["Token"]},
           "service account's role": {"AWS_WEB_IDENTITY_TOKEN_FILE": token_file, "AWS_ROLE_ARN": ROLE},
           "pod": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{logins.url}/v1/credentials", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token_file}}[who]
    weir = make_weir(env={**bigquery.environment(), **env, "AWS_REGION": REGION, "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "own.json")}).start()
    assert check(weir, bigquery) is None and logins.who == [who] and "/latest/api/token" not in logins.asked


def test_the_named_file_comes_first_then_gclouds_then_the_metadata_server(make_weir, logins, bigquery, tmp_path):
    env = {**bigquery.environment(), "HOME": str(tmp_path), "CLOUDSDK_CONFIG": "", "GOOGLE_CLOUD_QUOTA_PROJECT": "payer"}
    weir = make_weir(env=env).start()
    assert check(weir, bigquery) is None and logins.who == [] and bigquery.control()["billed_to"] == "payer"
    (tmp_path / ".config/gcloud").mkdir(parents=True)
    (tmp_path / ".config/gcloud/application_default_credentials.json").write_text(json.dumps(logins.user_file()))
    assert check(weir, bigquery) is None and logins.who == ["user"]
    for named, words in (str(tmp_path / "absent.json"), "absent.json"), (json.dumps(logins.user_file()), "in place of its path"):
        weir.stop()
        weir.env["GOOGLE_APPLICATION_CREDENTIALS"] = named
        refusal = check(weir.start(), bigquery)
        assert words in refusal and logins.refresh_token not in refusal and logins.who == ["user"]


def test_a_faulty_file_is_named_with_its_fault_and_not_quoted(try_file, logins, own_file, tmp_path):
    ran, user = tmp_path / "ran", json.dumps(logins.user_file())
    for content, words in [
            (user[:-30].encode(), "not JSON"), (user.encode("utf-16"), "UTF-8"), (b"", "not JSON"), ({"installed": {}}, "`type` must be"),
            (logins.user_file(refresh_token=None), "`refresh_token` is missing"),
            ({"type": "impersonated_service_account", **logins.as_account()}, "`type` must be"),
            (logins.external_file({"executable": {"command": f"/usr/bin/touch {ran}"}}), "no `executable`"),
            (logins.external_file({"file": str(tmp_path / "absent")}), "absent"),
            (logins.external_file({**file_source(tmp_path, logins.subject), "format": {"type": "json"}}), "subject_token_field_name"),
            (logins.external_file(file_source(tmp_path, logins.subject), audience="other"), "invalid_target"),
            (logins.aws_file(environment_id="aws2"), "aws1"), (logins.aws_file(region_url=None), "AWS_REGION"), (logins.aws_file(url=None), "IAM role")]:
        refusal = try_file(content)
        assert words in refusal and str(own_file) in refusal and not any(secret[:12] in refusal for secret in logins.secrets)
    assert not ran.exists()


def test_a_service_that_quotes_a_secret_does_not_bring_it_into_an_error_or_the_log(try_file, shared, logins, tmp_path):
    federated = logins.external_file(file_source(tmp_path, logins.subject), **logins.as_account())
    for path, file in ("/token", logins.user_file()), ("/v1/token", federated), (ACCOUNT, federated), ("/v1/token", logins.aws_file()), ("/roles", logins.aws_file()):
        logins.echoing = {path}
        shown = try_file(file)
        assert "[redacted]" in shown
        assert not any(part in shown + shared[0].log() for secret in logins.secrets for part in (secret[:12], quote(secret, "")))


def test_a_connection_can_give_only_a_key_and_cannot_direct_the_controllers_token(try_file, shared, logins, bigquery, tmp_path):
    weir, federated = shared[0], logins.external_file(file_source(tmp_path, logins.subject), **logins.as_account())
    for file in federated, logins.user_file(), {"type": "metadata_server"}, {"type": "impersonated_service_account", "source_credentials": federated}:
        assert "whole JSON key file" in check(weir, bigquery, service_account_key=json.dumps(file))
    disguised = {**json.loads(bigquery.key()), **federated, "quota_project_id": "payer"}
    assert check(weir, bigquery, service_account_key=json.dumps(disguised)) is None and bigquery.control()["billed_to"] is None
    assert "cannot be used with" in check(weir, bigquery, workload_identity="true", api_url=logins.url)
    assert logins.asked == []


def test_events_wait_while_a_rotated_token_is_missing_and_land_with_the_new_one(shared, postgres, own_file, logins, bigquery, warehouse, tmp_path):
    own_file.write_text(json.dumps(logins.external_file(file_source(tmp_path, logins.subject))))
    logins.life = 1
    with closing(Lab(*shared, postgres)) as site:
        site.write_to("bigquery", warehouse.place, project=bigquery.project, workload_identity="true")
        sender = keyed_hook(site)
        bigquery.control(hold={"write": {"script": "MERGE", "before": "COMMIT"}})
        assert sender.send(change(1, id=1)) == 200
        eventually(lambda: bigquery.is_holding("write"))
        (tmp_path / "subject").unlink()
        eventually(lambda: "credential_source" in site.weir.log())
        logins.subject = logins.secret()
        file_source(tmp_path, logins.subject)
        bigquery.control(release="write")
        drain(site)
        assert warehouse.rows("events", "id") == [("1",)]
        site.remove()
        site.weir.settle()
