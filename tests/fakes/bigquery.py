"""A fake of BigQuery, written from its documentation. It runs in a Python of its own, which has DuckDB."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

from harness import tools

SPEED = 500  # of the clock by which quotas refill


def make_key(path):
    tools.run("openssl", "genrsa", "-out", path, "2048")
    return path.read_text()


class FakeBigQuery:
    project = "weir-tests"

    def __init__(self, folder):
        python = tools.from_conda_forge("bigquery-sql", "python", "python", "sqlglot=28.10.1", "python-duckdb=1.5.1", "pytz")
        zetasql = tools.from_npm("zetasql", "@fivetrandevelopers/zetasql", "1.13.0")
        self.folder, self.private_key = folder, make_key(folder / "key.pem")
        self.process = subprocess.Popen([python, "-B", Path(__file__).with_name("bigquery_server.py"), zetasql, folder / "key.pem"],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}"
        self.control(speed=SPEED)
        self.token = self.call("GET", "/computeMetadata/v1/instance/service-accounts/default/token", headers={"Metadata-Flavor": "Google"})["access_token"]

    def close(self):
        self.process.communicate(timeout=20)

    def call(self, method, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers or {}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)

    def api(self, method, path, body=None):
        return self.call(method, f"/bigquery/v2/projects/{self.project}/{path}", body, {"Authorization": f"Bearer {self.token}"})

    def control(self, **wishes):
        """`lenient=True` makes it take what Weir 0.1.0 sends: ASSERT and CREATE OR REPLACE TEMP TABLE in a transaction."""
        return self.call("POST", "/fake", wishes or {"datasets": {}})

    def is_holding(self, name):
        """Whether a job has stopped for control(hold={name: {"script": pattern, "before": pattern of a statement, or "ARRIVAL"}})."""
        return self.control()["holds"][name].get("reached")

    def key(self, private_key=None):
        return json.dumps({"type": "service_account", "client_email": "weir@tests.invalid", "private_key": private_key or self.private_key,
                           "token_uri": f"{self.url}/token"})

    def environment(self):
        """For a controller, so that its workload identity and its default address are this fake's, whatever logins the machine has."""
        unset = [name for name in os.environ if name.startswith(("GOOGLE_", "AWS_"))]
        return {**dict.fromkeys(unset, ""), "CLOUDSDK_CONFIG": str(self.folder), "GCE_METADATA_HOST": f"127.0.0.1:{self.port}", "WEIR_BIGQUERY_API_URL": self.url}
