"""A fake of GitHub Enterprise Server's REST API, after GitHub's documentation, for a token or an App.

Its merge queue follows "Managing a merge queue": each entry gets a branch that holds the base, the entries ahead and
its own pull request. The queue waits for the required check on that branch's commit, and drops an entry that fails.
"""

import base64
import hashlib
import hmac
import json
import secrets
import subprocess
import time
from collections import namedtuple

from fakes.forge import FakeForge, Refusal, git, json_reply
from fakes.git_http import Reply

APP_ID, APP_SLUG, INSTALLATION = "4711", "weir-app", 99

QueueEntry = namedtuple("QueueEntry", "pull ref commit")


def invalid(message):
    return Refusal(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


def decode(part):
    return base64.urlsafe_b64decode(part + "==")


class FakeGitHub(FakeForge):
    project = "acme/data"
    pull_refs = "refs/pull"
    protection_message = "error: GH006: Protected branch update failed for refs/heads/main."
    required_check = "weir/plan"
    squash = False  # the queue's merge method

    def __init__(self, root, token):
        self.spent = 0  # requests that count against the hourly limit
        self.queue = []
        self.app_key = None
        self.app_tokens = {}  # with the time at which each expires
        self.app_token_seconds = 3600
        super().__init__(root, token)

    def install_app(self):
        """Returns the file of the App's private key, which is in PKCS#1 as GitHub hands it out."""
        self.app_key = self.root / "app.pem"
        subprocess.run(["openssl", "genrsa", "-traditional", "-out", self.app_key], check=True, capture_output=True)
        self.bot = f"{APP_SLUG}[bot]"
        return self.app_key

    def check_of(self, commit):
        states = [state for sha, context, state, _ in self.statuses if (sha, context) == (commit, self.required_check)]
        return states[-1] if states else None

    def can_merge(self, number):
        return self.check_of(self.pulls[number].head) == "success"

    def enqueue(self, number):
        """Returns the commit that the queue makes."""
        with self.lock:
            assert self.can_merge(number), "only a pull request whose checks pass can join the queue"
            pull = self.pulls[number]
            base = self.queue[-1].commit if self.queue else self.commit_of(pull.base)
            entry = QueueEntry(pull, f"refs/heads/gh-readonly-queue/{pull.base}/pr-{number}-{base}", self.merged(base, pull, self.squash))
            git(self.bare, "update-ref", entry.ref, entry.commit)
            self.queue.append(entry)
        group = {"head_sha": entry.commit, "head_ref": entry.ref, "base_sha": base, "base_ref": f"refs/heads/{pull.base}"}
        self.send_hooks("merge_group", {"action": "checks_requested", "merge_group": group})
        return entry.commit

    def dequeue(self, number):
        """Leaves those behind as they are, as GitHub does for a moment."""
        with self.lock:
            [entry] = [entry for entry in self.queue if entry.pull.number == number]
            self.queue.remove(entry)
            git(self.bare, "update-ref", "-d", entry.ref)

    def advance_queue(self):
        """Merges or drops the first entry, if its check has ended. Returns "merged", "dropped" or None."""
        with self.lock:
            first = self.queue[0]
            state = self.check_of(first.commit)
            if state in (None, "pending"):
                return None
            self.dequeue(first.pull.number)
            if state != "success":
                return "dropped"
            self.merge(first.pull.number, first.commit)
            return "merged"

    def rate_limit_reply(self, seconds):
        headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + seconds)}
        return json_reply(403, {"message": "API rate limit exceeded"}, headers)

    def hook_headers(self, event, body, secret):
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        return {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}

    def accepts(self, user, password):
        return password == self.token or (user == "x-access-token" and self.app_tokens.get(password, 0) > time.time())

    def accepts_jwt(self, jwt):
        if not self.app_key or jwt.count(".") != 2:
            return False
        signed, _, signature = jwt.rpartition(".")
        # RS256 is deterministic, so signing again checks it.
        expected = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", self.app_key], input=signed.encode())
        claims, now = json.loads(decode(signed.split(".")[1])), time.time()
        timely = claims["iat"] <= now < claims["exp"] <= now + 600
        return decode(signature) == expected and str(claims["iss"]) == APP_ID and timely

    def authenticate(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        as_app = request.path.endswith(("/installation", "/access_tokens"))
        if not (self.accepts_jwt(token) if as_app else self.accepts("x-access-token", token)):
            raise Refusal(401, "Bad credentials")

    def serve_api(self, request):
        reply = super().serve_api(request)
        if reply.status == 200 and request.method == "GET":
            reply.headers["ETag"] = f'W/"{hashlib.sha256(reply.body).hexdigest()}"'
            if request.headers["If-None-Match"] == reply.headers["ETag"]:
                return Reply(304, {}, b"")
        self.spent += 1
        return reply

    def routes(self):
        repo = f"/api/v3/repos/{self.project}"
        return [
            ("GET", "/api/v3/user", self.get_user),
            ("GET", f"{repo}/installation", self.get_installation),
            ("POST", f"/api/v3/app/installations/{INSTALLATION}/access_tokens", self.post_token),
            ("GET", f"{repo}/pulls", self.get_pulls),
            ("POST", f"{repo}/pulls", self.post_pull),
            ("GET", rf"{repo}/issues/(\d+)/comments", self.get_comments),
            ("POST", rf"{repo}/issues/(\d+)/comments", self.post_comment),
            ("PATCH", rf"{repo}/issues/comments/(\d+)", self.patch_comment),
            ("GET", f"{repo}/git/matching-refs/(.*)", self.get_matching_refs),
            ("POST", rf"{repo}/statuses/(\w+)", self.post_status),
        ]

    def get_user(self, request, arguments):
        if self.app_key:
            raise Refusal(403, "Resource not accessible by integration")
        return json_reply(200, {"login": self.bot})

    def get_installation(self, request, arguments):
        return json_reply(200, {"id": INSTALLATION, "app_id": int(APP_ID), "app_slug": APP_SLUG})

    def post_token(self, request, arguments):
        token, expiry = f"ghs_{secrets.token_hex(18)}", int(time.time()) + self.app_token_seconds
        self.app_tokens[token] = expiry
        return json_reply(201, {"token": token, "expires_at": time.strftime("%FT%TZ", time.gmtime(expiry))})

    def show_pull(self, pull):
        return {
            "id": 5000 + pull.number,
            "number": pull.number,
            "html_url": f"{self.url}/{self.project}/pull/{pull.number}",
            "head": {"sha": pull.head, "ref": pull.branch, "repo": {"id": 2 if pull.fork else 1}},
            "base": {"ref": pull.base, "repo": {"id": 1}},
        }

    def get_pulls(self, request, arguments):
        pulls = [self.show_pull(pull) for pull in self.open_pulls(arguments.get("base"))]
        return self.page(request, arguments, pulls if arguments.get("direction") == "asc" else pulls[::-1])

    def post_pull(self, request, arguments):
        if any(pull.branch == arguments["head"] and not pull.fork for pull in self.open_pulls()):
            raise invalid(f"A pull request already exists for acme:{arguments['head']}.")
        return json_reply(201, self.show_pull(self.open_pull(arguments["head"], arguments["base"])))

    def show_comment(self, comment):
        return {"id": comment.id, "body": comment.body, "user": {"login": comment.author}}

    def checked_body(self, arguments):
        if len(arguments["body"]) > 65536:
            raise invalid("Body is too long (maximum is 65536 characters)")
        return arguments["body"]

    def get_comments(self, request, arguments, number):
        return self.page(request, arguments, [self.show_comment(comment) for comment in self.comments_on(number)])

    def post_comment(self, request, arguments, number):
        return json_reply(201, self.show_comment(self.add_comment(number, self.bot, self.checked_body(arguments))))

    def patch_comment(self, request, arguments, comment_id):
        # Write access is enough to edit anyone's comment.
        comment = self.find(self.comments, comment_id)
        comment.body = self.checked_body(arguments)
        return json_reply(200, self.show_comment(comment))

    def get_matching_refs(self, request, arguments, start):
        refs = [line.split() for line in git(self.bare, "show-ref").splitlines()]
        return json_reply(200, [{"ref": ref, "object": {"type": "commit", "sha": sha}} for sha, ref in refs if ref.startswith(f"refs/{start}")])

    def post_status(self, request, arguments, sha):
        description = arguments.get("description", "")
        if not self.has_commit(sha):
            raise Refusal(422, f"No commit found for SHA: {sha}")
        if arguments["state"] not in ("pending", "success", "failure", "error"):
            raise invalid("state is not included in the list")
        if len(description) > 140:
            raise invalid("description is too long (maximum is 140 characters)")
        if any(ord(character) > 0xFFFF for character in description):
            raise invalid("description doesn't accept 4-byte Unicode")
        self.statuses.append((sha, arguments.get("context", "default"), arguments["state"], description))
        return json_reply(201, {"id": next(self.ids), **arguments})
