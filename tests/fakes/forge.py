"""What the fakes of GitHub and GitLab share: one project with real git, pull requests, comments and statuses.

Weir uses the REST API that a subclass serves. Tests act as the project's people through the methods here.
"""

import itertools
import json
import re
import subprocess
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from fakes.git_http import GIT_ENV, GitHttpServer, Reply

AUTHOR = ["-c", "user.name=Dev", "-c", "user.email=dev@example.test"]


def git(folder, *arguments):
    done = subprocess.run(["git", *AUTHOR, "-C", folder, *arguments], env=GIT_ENV, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def json_reply(status, value, headers=None):
    return Reply(status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(value).encode())


class Refusal(Exception):
    def __init__(self, status, message, **more):
        self.reply = json_reply(status, {"message": message, **more})


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    fork: bool
    head: str = None
    open: bool = True


@dataclass
class Comment:
    id: int
    number: int
    author: str
    body: str


class ForgeServer(GitHttpServer):
    """Git with an API beside it. `api_fault` is like `fault`, but leaves git working."""

    api_fault = None

    def answer(self, request):
        if "/api/" not in request.path:
            return super().answer(request)
        return self.faulty_reply(lambda: self.fault or self.api_fault) or self.serve_api(request)


class FakeForge(ForgeServer):
    """A subclass names its `project`, `pull_refs`, `protection_message` and `routes`, and signs hooks."""

    bot = "weir-bot"
    fork = "outsider/data"
    protected = False

    def __init__(self, root, token):
        self.lock = threading.RLock()
        self.pulls, self.comments, self.statuses, self.hooks = {}, {}, [], []
        self.ids = itertools.count(1000)
        super().__init__(root, token)
        self.bare = self.create(self.project)
        self.create(self.fork)

    def serve_api(self, request):
        arguments = json.loads(request.body) if request.body else dict(parse_qsl(request.query))
        try:
            with self.lock:
                self.authenticate(request)
                for method, pattern, handler in self.routes():
                    if method == request.method and (match := re.fullmatch(pattern, request.path)):
                        return handler(request, arguments, *match.groups())
                raise Refusal(404, "Not Found")
        except Refusal as refusal:
            return refusal.reply

    def page(self, request, arguments, items):
        size, number = min(int(arguments.get("per_page", 20)), 100), int(arguments.get("page", 1))
        following = f"{self.url}{request.path}?{urlencode({**arguments, 'page': number + 1})}"
        links = {"Link": f'<{following}>; rel="next"'} if len(items) > size * number else {}
        return json_reply(200, items[size * (number - 1) : size * number], links)

    def find(self, things, key):
        if int(key) not in things:
            raise Refusal(404, "Not Found")
        return things[int(key)]

    def has_commit(self, sha):
        return subprocess.run(["git", "-C", self.bare, "cat-file", "-e", sha], env=GIT_ENV).returncode == 0

    def open_pulls(self, base=None):
        return [pull for pull in self.pulls.values() if pull.open and base in (None, pull.base)]

    def comments_on(self, number):
        return [comment for comment in list(self.comments.values()) if comment.number == int(number)]

    def add_comment(self, number, author, body):
        with self.lock:
            comment = Comment(next(self.ids), self.find(self.pulls, number).number, author, body)
            self.comments[comment.id] = comment
            return comment

    def open_pull(self, branch, base="main", fork=False):
        with self.lock:
            pull = Pull(len(self.pulls) + 1, branch, base, fork)
            self.follow_branch(pull)
            self.pulls[pull.number] = pull
        self.send_hooks("pull_request", {"number": pull.number})
        return pull

    def follow_branch(self, pull):
        source = self.folder(self.fork if pull.fork else self.project)
        head = git(source, "rev-parse", f"refs/heads/{pull.branch}").strip()
        if head != pull.head:
            git(self.bare, "fetch", source, f"+refs/heads/{pull.branch}:{self.pull_refs}/{pull.number}/head")
            pull.head = head

    def commit_of(self, revision):
        return git(self.bare, "rev-parse", revision).strip()

    def merged(self, onto, pull, squash=False):
        """A new commit, on no branch yet."""
        tree = git(self.bare, "merge-tree", "--write-tree", onto, pull.head).strip()
        parents = ["-p", onto] if squash else ["-p", onto, "-p", pull.head]
        return git(self.bare, "commit-tree", tree, *parents, "-m", f"Merge {pull.branch} ({next(self.ids)})").strip()

    def merge(self, number, commit=None):
        """Whatever its checks say. `commit` is what the branch becomes, when a queue has made that already."""
        with self.lock:
            pull = self.pulls[number]
            commit = commit or self.merged(pull.base, pull)
            git(self.bare, "update-ref", f"refs/heads/{pull.base}", commit)
            pull.open = False
        self.send_hooks("push", {"ref": f"refs/heads/{pull.base}", "after": commit})

    def protect_main(self):
        hook = self.bare / "hooks" / "pre-receive"
        hook.write_text(f"#!/bin/sh\nif grep -q ' refs/heads/main$'; then echo '{self.protection_message}'; exit 1; fi\n")
        hook.chmod(0o755)
        self.protected = True

    def run_backend(self, request, user):
        reply = super().run_backend(request, user)
        if request.path.endswith("/git-receive-pack"):
            with self.lock:
                for pull in self.open_pulls():
                    self.follow_branch(pull)
            after, ref = re.search(rb" ([0-9a-f]{40}) (refs/[^\0]+)", request.body).groups()
            self.send_hooks("push", {"ref": ref.decode(), "after": after.decode()})
        return reply

    def send_hooks(self, event, payload):
        body = json.dumps(payload).encode()
        for url, secret in self.hooks:
            headers = {"Content-Type": "application/json", **self.hook_headers(event, body, secret)}
            try:
                urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=10).close()
            except urllib.error.URLError:
                pass  # A forge goes on whatever becomes of a hook.
