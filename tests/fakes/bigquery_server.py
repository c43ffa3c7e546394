"""The fake BigQuery's REST API, token endpoint and metadata server, on one loopback port. It runs until its input closes.

Each job runs in a thread of its own, and goes on when its client leaves.
"""

import base64
import json
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from bigquery_billing import column_sizes, scale_of
from bigquery_script import Script
from bigquery_sql import LIMITS, Engine, Refusal

LEGACY_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN"}
NESTED = {"ARRAY<STRING>": {"type": "STRING", "mode": "REPEATED"}, "STRUCT<a INT64>": {"type": "RECORD"}}
PROJECT = "/bigquery/v2/projects/([^/]+)"
TABLE = PROJECT + "/datasets/([^/]+)/tables/([^/]+)"
PAGE_ROWS = 300
SLOWEST_REPLY = 0.5  # seconds that a question about a job waits for its end, which spares the tests Weir's pauses


def cell(value):
    if isinstance(value, dict) and "text" in value:
        return value["text"]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def page(rows):
    return [{"f": [{"v": cell(value)} for value in row]} for row in rows]


def unpad(text):
    return base64.urlsafe_b64decode(text + "==")


class Service:
    def __init__(self, package, key_file):
        self.engine, self.key_file = Engine(package), key_file
        self.datasets, self.jobs, self.results, self.tokens, self.loads = {}, {}, {}, set(), []
        self.billed_to = None  # the X-Goog-User-Project of the last call
        self.routes = [("POST", "/token", self.exchange), ("POST", "/fake", self.control),
                       ("GET", "/computeMetadata/v1/instance/service-accounts/default/token", self.ambient),
                       ("GET", PROJECT + "/datasets", lambda *_: {}), ("GET", PROJECT + "/datasets/([^/]+)", self.dataset),
                       ("POST", PROJECT + "/datasets", self.make_dataset), ("DELETE", PROJECT + "/datasets/([^/]+)", self.delete_dataset),
                       ("POST", PROJECT + "/datasets/([^/]+)/tables", self.make_table), ("GET", TABLE, self.table),
                       ("GET", TABLE + "/data", self.table_data), ("DELETE", TABLE, self.delete_table),
                       ("POST", TABLE + ":getIamPolicy", self.policy), ("POST", TABLE + ":setIamPolicy", self.set_policy),
                       ("GET", TABLE + "/rowAccessPolicies", self.row_policies), ("PATCH", TABLE, self.patch_table),
                       ("POST", PROJECT + "/jobs", self.query), ("POST", "/upload" + PROJECT + "/jobs", self.upload),
                       ("GET", PROJECT + "/jobs/([^/]+)", self.job), ("GET", PROJECT + "/queries/([^/]+)", self.query_results)]

    def answer(self, request, path):
        if "/bigquery/" in path and request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise Refusal("authError", "Invalid Credentials", 401)
        if "/bigquery/" in path:
            self.billed_to = request.headers.get("X-Goog-User-Project")
        for method, pattern, route in self.routes:
            if method == request.command and (match := re.fullmatch(pattern, path)):
                return route(request, *map(unquote, match.groups()))
        raise Refusal("notFound", f"Not found: {path}", 404)

    def token(self):
        self.tokens.add(token := secrets.token_hex(16))
        return {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}

    def exchange(self, request):
        signed, _, signature = dict(parse_qsl(request.body.decode()))["assertion"].rpartition(".")
        expected = subprocess.run(["openssl", "dgst", "-sha256", "-sign", self.key_file], input=signed.encode(), capture_output=True).stdout
        claims = json.loads(unpad(signed.split(".")[1]))
        if unpad(signature) != expected or not claims["scope"].endswith("/auth/bigquery") or claims["exp"] < time.time():
            raise Refusal("invalid_grant", "Invalid JWT Signature")
        return self.token()

    def ambient(self, request):
        if request.headers.get("Metadata-Flavor") != "Google":
            raise Refusal("forbidden", "Missing Metadata-Flavor", 403)
        return self.token()

    def control(self, request):
        """What tests set and look at, beside the API."""
        wishes, engine = json.loads(request.body), self.engine
        self.datasets.update(wishes.get("datasets", {}))
        engine.failures, engine.speed = wishes.get("failures", engine.failures), wishes.get("speed", engine.speed)
        engine.lenient, engine.scales = wishes.get("lenient", engine.lenient), wishes.get("scales", engine.scales)
        self.tokens.update(wishes.get("tokens", []))
        engine.holds.update(wishes.get("hold", {}))
        if "release" in wishes:
            engine.holds = {name: hold for name, hold in engine.holds.items() if wishes["release"] not in (name, "all")}
            engine.lock.notify_all()
        if "limits" in wishes:
            engine.limits = {**LIMITS, **wishes["limits"]}
        if "log" in wishes:
            history, engine.log, self.loads = {"statements": engine.log, "loads": self.loads}, [], []
            return history
        return {"tables": list(engine.tables), "holds": engine.holds, "conflicts": engine.conflicts, "billed_to": self.billed_to, "billed": engine.billed,
                "running": sum(job["status"]["state"] != "DONE" for job in self.jobs.values())}

    def dataset(self, request, project, dataset):
        if dataset not in self.datasets:
            raise Refusal("notFound", f"Not found: Dataset {project}:{dataset}", 404)
        return {"location": self.datasets[dataset]}

    def make_dataset(self, request, project):
        wanted = json.loads(request.body)
        self.datasets[wanted["datasetReference"]["datasetId"]] = wanted["location"]
        return wanted

    def delete_dataset(self, request, project, dataset):
        del self.datasets[dataset]

    def existing(self, *path):
        if (name := ".".join(path)) not in self.engine.tables:
            raise Refusal("notFound", f"Not found: Table {name}", 404)
        return name

    def table(self, request, *path):
        name = self.existing(*path)
        stored = self.engine.tables[name]
        described = {field["name"]: field for field in stored.get("schema", {}).get("fields", [])}
        fields = [{**described.get(column, {}), "name": column, "type": LEGACY_NAMES.get(kind, kind), **NESTED.get(kind, {})}
                  for column, kind in self.engine.columns(name)]
        rows = self.engine.duck.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0]
        size = {"numBytes": str(sum(column_sizes(self.engine, self.engine.duck, name).values()))} if scale_of(self.engine, name) else {}
        return {**{key: stored[key] for key in stored.keys() - {"policy"}}, "schema": {"fields": fields}, "numRows": str(rows), **size}

    def patch_table(self, request, *path):
        self.engine.tables[self.existing(*path)].update(json.loads(request.body))
        return self.table(request, *path)

    def policy(self, request, *path):
        table = self.engine.tables[self.existing(*path)]
        return {"etag": table["creationTime"], **table.get("policy", {})}

    def set_policy(self, request, *path):
        wanted, table = json.loads(request.body)["policy"], self.engine.tables[self.existing(*path)]
        if "setIamPolicy" in self.engine.failures:
            raise Refusal("accessDenied", "Access Denied: Permission bigquery.tables.setIamPolicy denied", 403)
        if wanted.pop("etag", table["creationTime"]) != table["creationTime"]:
            raise Refusal("aborted", "The policy's etag does not match", 409)
        table["policy"] = wanted
        return self.policy(request, *path)

    def row_policies(self, request, *path):
        """The fake does not filter rows. A test gives a table its policies with a PATCH."""
        return {"rowAccessPolicies": self.engine.tables[self.existing(*path)].get("rowAccessPolicies", [])}

    def table_data(self, request, *path):
        return {"rows": page(self.engine.duck.execute(f'SELECT * FROM "{self.existing(*path)}"').fetchall())}

    def make_table(self, request, project, dataset):
        wanted = json.loads(request.body)
        name = f"{project}.{dataset}.{wanted['tableReference']['tableId']}"
        standard = {legacy: kind for kind, legacy in LEGACY_NAMES.items()}
        columns = ", ".join(f"`{field['name']}` {standard.get(field['type'], field['type'])}" for field in wanted["schema"]["fields"])
        Script(self.engine, f"CREATE TABLE `{name}` ({columns})", {}).run()
        self.engine.tables[name].update(wanted)
        return self.table(request, name)

    def delete_table(self, request, *path):
        self.engine.drop(self.existing(*path))

    def start(self, job, datasets, work):
        reference = job["jobReference"]
        if reference["jobId"] in self.jobs:
            raise Refusal("duplicate", f"Already Exists: Job {reference['jobId']}", 409)
        status = {"state": "RUNNING"}
        self.jobs[reference["jobId"]] = {"jobReference": reference, "status": status, "statistics": {"creationTime": str(int(time.time() * 1000))}}

        def run():
            with self.engine.lock:
                try:
                    if any(self.datasets.get(dataset) != reference.get("location", "US") for dataset in datasets):
                        raise Refusal("notFound", "Not found: Dataset was not found in the job's location")
                    self.results[reference["jobId"]] = work()
                except Refusal as refusal:
                    status["errorResult"] = refusal.problem
                    print(refusal.problem, str(self.engine.log[-1:])[:2000], file=sys.stderr)
                finally:
                    status["state"] = "DONE"
                    self.engine.lock.notify_all()

        threading.Thread(target=run, daemon=True).start()
        return self.jobs[reference["jobId"]]

    def query(self, request, project):
        job = json.loads(request.body)
        query = job["configuration"]["query"]
        if query.get("useLegacySql", True):
            raise Refusal("invalidQuery", "The fake has no legacy SQL")
        parameters = {item["name"]: (int if item["parameterType"]["type"] == "INT64" else str)(item["parameterValue"]["value"])
                      for item in query.get("queryParameters", [])}
        self.engine.pause(query["query"], "ARRIVAL")
        script, datasets = Script(self.engine, query["query"], parameters), re.findall(rf"`{project}\.(\w+)\.", query["query"])

        def work():
            try:
                return script.run()
            finally:
                self.jobs[job["jobReference"]["jobId"]]["statistics"]["query"] = {"totalBytesBilled": str(script.billed)}
                self.engine.billed[datasets[0] if datasets else ""] += script.billed

        return self.start(job, datasets, work)

    def upload(self, request, project):
        boundary = request.headers["Content-Type"].partition("boundary=")[2].encode()
        job, data = (part.partition(b"\r\n\r\n")[2].removesuffix(b"\r\n") for part in request.body.split(b"--" + boundary)[1:3])
        job = json.loads(job)
        load = job["configuration"]["load"]
        table = load["destinationTable"]

        def work():
            name = self.existing(project, table["datasetId"], table["tableId"])
            self.engine.spend("loads", name)
            if (load["sourceFormat"], load["quote"]) != ("CSV", "") or load["fieldDelimiter"].encode() in data:
                raise Refusal("invalid", "The fake loads only unquoted CSV of one column")
            if load.get("writeDisposition") == "WRITE_TRUNCATE":
                self.engine.duck.execute(f'DELETE FROM "{name}"')
            with tempfile.NamedTemporaryFile() as file:
                file.write(data)
                file.flush()
                self.engine.duck.execute(f'INSERT INTO "{name}" SELECT unnest(string_split(content, chr(10))) FROM read_text(?)', [file.name])
            self.loads.append(job["jobReference"]["jobId"])

        return self.start(job, [table["datasetId"]], work)

    def job(self, request, project, id):
        if id not in self.jobs or self.jobs[id]["jobReference"].get("location", "US") != request.query.get("location", "US"):
            raise Refusal("notFound", f"Not found: Job {id}", 404)
        self.engine.lock.wait_for(lambda: self.jobs[id]["status"]["state"] == "DONE", SLOWEST_REPLY)
        return self.jobs[id]

    def query_results(self, request, project, id):
        status = self.job(request, project, id)["status"]
        if status["state"] != "DONE":
            return {"jobComplete": False}
        if problem := status.get("errorResult"):
            raise Refusal(**problem)
        rows, start = self.results[id][1], int(request.query.get("pageToken", 0))
        more = {"pageToken": str(start + PAGE_ROWS)} if start + PAGE_ROWS < len(rows) else {}
        return {"jobComplete": True, "rows": page(rows[start:start + PAGE_ROWS]), **more}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def serve(self):
        address, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        self.query, self.body = dict(parse_qsl(address.query)), self.rfile.read(length)
        if len(self.body) < length:
            return
        try:
            with self.server.service.engine.lock:
                answer = self.server.service.answer(self, address.path)
                status, body = (204, b"") if answer is None else (200, json.dumps(answer).encode())
        except Refusal as refusal:
            status = refusal.status
            body = json.dumps({"error": refusal.problem["reason"] if address.path == "/token" else {"code": status, "errors": [refusal.problem]}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PATCH = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.service = Service(*sys.argv[1:])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
