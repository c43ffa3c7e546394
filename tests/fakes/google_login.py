"""A fake of the services through which a program logs in to Google, on one loopback port.

Google's side follows AIP-4113 (a user's login), AIP-4117 (federation) and IAM's generateAccessToken. AWS's side follows the
documentation of Signature Version 4, AssumeRoleWithWebIdentity, container credentials and EC2's metadata service.
"""

import hashlib
import hmac
import json
import secrets
import threading
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/provider"
ACCOUNT = "/v1/projects/-/serviceAccounts/weir@tests.invalid:generateAccessToken"
CLOUD, BIGQUERY = "https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/bigquery"
JWT, AWS = "urn:ietf:params:oauth:token-type:jwt", "urn:ietf:params:aws:token-type:aws4_request"
ROLE, REGION = "arn:aws:iam::1:role/weir", "us-west-2"


class Refusal(Exception):
    """Has the status and the body."""


def require(condition, status, body):
    if not condition:
        raise Refusal(status, body)


def aws_signature(secret, scope, method, url, headers, names):
    address = urlsplit(url)
    request = [method, address.path or "/", "&".join(sorted(address.query.split("&"))), *(f"{name}:{headers[name]}" for name in names), "",
               ";".join(names), hashlib.sha256().hexdigest()]
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256("\n".join(request).encode()).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in *scope.split("/"), text:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.form, path = dict(parse_qsl(self.body)), urlsplit(self.path).path
        self.server.asked.append(path)
        try:
            require((self.command, path) in self.server.routes, 404, "")
            sent = [value for value in [*self.form.values(), *self.headers.values()] if any(secret[:12] in value for secret in self.server.secrets)]
            require(path not in self.server.echoing, 400, {"error": " ".join(sent)})
            status, answer = 200, self.server.routes[self.command, path](self)
        except Refusal as refusal:
            status, answer = refusal.args
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass


class FakeLogins(ThreadingHTTPServer):
    """Its access tokens open `bigquery`. `who` lists whom each was for, and `secrets` has all that must stay out of logs.

    A path in `echoing` refuses, and quotes the secrets in its request."""

    def __init__(self, bigquery):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bigquery, self.url = bigquery, f"http://127.0.0.1:{self.server_port}"
        self.asked, self.who, self.secrets, self.echoing, self.scopes, self.aws_keys = [], [], [], set(), {}, {}
        self.refresh_token, self.client_secret, self.subject, self.session, self.pod_token = (self.secret() for _ in range(5))
        self.life, self.may_impersonate, self.impersonation = 3599, True, None
        self.routes = {("POST", "/token"): self.refresh, ("POST", "/v1/token"): self.exchange, ("POST", ACCOUNT): self.impersonate,
                       ("GET", "/identity"): self.identity, ("POST", f"/sts/{REGION}"): self.assume_role, ("GET", "/v1/credentials"): self.pod_agent,
                       ("PUT", "/latest/api/token"): self.open_session, ("GET", "/zone"): self.instance(lambda: f"{REGION}-lax-1a"),
                       ("GET", "/roles"): self.instance(lambda: "node"), ("GET", "/roles/node"): self.instance(lambda: self.keys("instance"))}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def secret(self):
        self.secrets.append(f"{secrets.token_hex(6)}/+{secrets.token_hex(6)}=")
        return self.secrets[-1]

    def token(self, who, scope):
        token = self.secret()
        self.who.append(who)
        self.scopes[token] = scope
        if scope in (CLOUD, BIGQUERY):
            self.bigquery.control(tokens=[token])
        return {"access_token": token, "expires_in": self.life, "token_type": "Bearer"}

    # The files that gcloud makes.

    def user_file(self, **more):
        return {"type": "authorized_user", "client_id": "client", "client_secret": self.client_secret, "refresh_token": self.refresh_token,
                "token_uri": f"{self.url}/token", **more}

    def external_file(self, source, kind=JWT, **more):
        return {"type": "external_account", "audience": AUDIENCE, "subject_token_type": kind, "token_url": f"{self.url}/v1/token",
                "credential_source": source, **more}

    def aws_file(self, **source):
        return self.external_file({"environment_id": "aws1", "region_url": f"{self.url}/zone", "url": f"{self.url}/roles",
                                   "imdsv2_session_token_url": f"{self.url}/latest/api/token",
                                   "regional_cred_verification_url": f"{self.url}/sts/{{region}}?Action=GetCallerIdentity&Version=2011-06-15", **source}, AWS)

    def as_account(self):
        return {"service_account_impersonation_url": self.url + ACCOUNT}

    # Google

    def refresh(self, request):
        wanted = {"grant_type": "refresh_token", "client_id": "client", "client_secret": self.client_secret, "refresh_token": self.refresh_token}
        require(request.form == wanted, 400, {"error": "invalid_grant"})
        return self.token("user", CLOUD)

    def exchange(self, request):
        form = request.form
        require(form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange", 400, {"error": "unsupported_grant_type"})
        require(form["requested_token_type"] == "urn:ietf:params:oauth:token-type:access_token", 400, {"error": "invalid_request"})
        require(form["audience"] == AUDIENCE, 400, {"error": "invalid_target"})
        if form["subject_token_type"] == AWS:
            return self.token(self.caller(json.loads(unquote(form["subject_token"]))), form["scope"])
        require((form["subject_token_type"], form["subject_token"]) == (JWT, self.subject), 400, {"error": "invalid_grant"})
        return self.token("subject", form["scope"])

    def impersonate(self, request):
        scope = self.scopes.get(request.headers["Authorization"].removeprefix("Bearer "))
        require(scope == CLOUD and self.may_impersonate, 403, {"error": {"code": 403, "status": "PERMISSION_DENIED"}})
        self.impersonation = json.loads(request.body)
        expiry = datetime.now(timezone.utc) + timedelta(seconds=int(self.impersonation["lifetime"].removesuffix("s")))
        return {"accessToken": self.token("account", *self.impersonation["scope"])["access_token"], "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    # Other clouds

    def identity(self, request):
        """As Azure's metadata service."""
        require(request.headers["Metadata"] == "True", 400, {"error": "invalid_request"})
        return {"access_token": self.subject}

    def keys(self, who):
        keys = {"AccessKeyId": f"KEY{len(self.aws_keys)}", "SecretAccessKey": self.secret(), "Token": self.secret()}
        self.aws_keys[keys["AccessKeyId"]] = who, keys
        return keys

    def caller(self, signed):
        """What AWS would answer when Google sent the request."""
        headers = {header["key"].lower(): header["value"] for header in signed["headers"]}
        fields = dict(field.split("=") for field in headers["authorization"].removeprefix("AWS4-HMAC-SHA256 ").split(", "))
        key_id, scope = fields["Credential"].split("/", 1)
        (who, keys), names = self.aws_keys[key_id], fields["SignedHeaders"].split(";")
        age = datetime.now(timezone.utc) - datetime.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
        require(all([signed["url"] == f"{self.url}/sts/{REGION}?Action=GetCallerIdentity&Version=2011-06-15", signed["method"] == "POST",
                     headers["host"] == urlsplit(self.url).netloc, headers["x-goog-cloud-target-resource"] == AUDIENCE,
                     headers.get("x-amz-security-token") == keys["Token"], abs(age) < timedelta(minutes=15),
                     scope == f"{headers['x-amz-date'][:8]}/{REGION}/sts/aws4_request", names == sorted(headers.keys() - {"authorization"}),
                     fields["Signature"] == aws_signature(keys["SecretAccessKey"], scope, "POST", signed["url"], headers, names)]),
                400, {"error": "invalid_grant"})
        return who

    def assume_role(self, request):
        wanted = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE, "WebIdentityToken": self.pod_token}
        require(request.form.pop("RoleSessionName") and request.form == wanted, 403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
        return """<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
            <SessionToken>{Token}</SessionToken><SecretAccessKey>{SecretAccessKey}</SecretAccessKey><AccessKeyId>{AccessKeyId}</AccessKeyId>
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>""".format(**self.keys("service account's role"))

    def pod_agent(self, request):
        require(request.headers["Authorization"] == self.pod_token, 400, "")
        return self.keys("pod")

    def open_session(self, request):
        require(request.headers["X-aws-ec2-metadata-token-ttl-seconds"], 400, "")
        return self.session

    def instance(self, answer):
        def route(request):
            require(request.headers["X-aws-ec2-metadata-token"] == self.session, 401, "")
            return answer()
        return route
