"""A new repository on the real Gitea."""

import itertools
import re
from datetime import UTC, datetime

from tests.support.forges.base import LABEL, Forge, Pull, git
from tests.support.forges.gitea_server import PAGE_SIZE
from tests.support.project import wait_until

_numbers = itertools.count(1)
_VERDICTS = {"changes": "REQUEST_CHANGES", "approve": "APPROVED", "comment": "COMMENT", "pending": "PENDING"}


class GiteaRepository(Forge):
    kind, page_size = "gitea", PAGE_SIZE

    def __init__(self, server, owner="owner"):
        self.server, name = server, f"shop{next(_numbers)}"
        self.repo = f"{owner}/{name}"
        self.token = server.tokens["ralph"]
        self.config = {"kind": "gitea", "url": server.url, "repo": self.repo}
        self.env = {"GITEA_TOKEN": self.token}
        self.clone_url = f"{server.url}/{self.repo}.git"
        self.writer_url = self.clone_url.replace("://", f"://writer:{server.tokens['writer']}@")
        server.ask(
            "POST", f"/admin/users/{owner}/repos", name=name, auto_init=True, default_branch="main", readme="Default"
        )
        for user in ("ralph", "writer"):
            self.ask("PUT", f"/collaborators/{user}", permission="write")
        self._label = self.add_label(LABEL)

    def ask(self, method, path, /, by="owner", **fields):
        return self.server.ask(method, f"/repos/{self.repo}{path}", by, **fields)

    def token_of(self, user):
        return self.server.tokens[user]

    def add_label(self, name):
        return self.ask("POST", "/labels", name=name, color="#336699")["id"]

    def _open_issue(self, title, body, by):
        return self.ask("POST", "/issues", by, title=title, body=body)["number"]

    def label(self, number, by="writer"):
        """An outsider can label only for as long as that takes, like someone whose access was since taken away."""
        if by == "outsider":
            self.ask("PUT", f"/collaborators/{by}", permission="write")
        self.ask("POST", f"/issues/{number}/labels", by, labels=[self._label])
        if by == "outsider":
            self.ask("DELETE", f"/collaborators/{by}")

    def unlabel(self, number):
        self.ask("DELETE", f"/issues/{number}/labels/{self._label}", "writer")

    def edit_issue(self, number, body, by="writer"):
        self.ask("PATCH", f"/issues/{number}", by, body=body)

    def close(self, number):
        self.ask("PATCH", f"/issues/{number}", "writer", state="closed")

    def reopen(self, number):
        self.ask("PATCH", f"/issues/{number}", "writer", state="open")

    def delete_issue(self, number):
        self.ask("DELETE", f"/issues/{number}")

    def is_open(self, number):
        return self.ask("GET", f"/issues/{number}")["state"] == "open"

    def block(self, number, by_issue):
        owner, name = self.repo.split("/")
        self.ask("POST", f"/issues/{number}/dependencies", "writer", owner=owner, repo=name, index=by_issue)

    def comment(self, number, text, by="writer"):
        self.ask("POST", f"/issues/{number}/comments", by, body=text)

    def comments(self, number):
        return [comment["body"] for comment in self.ask("GET", f"/issues/{number}/comments")]

    def delete_comments(self, number):
        for comment in self.ask("GET", f"/issues/{number}/comments"):
            self.ask("DELETE", f"/issues/comments/{comment['id']}")

    def pulls(self):
        """Oldest first."""
        return sorted(
            Pull(
                *(pull["number"], "merged" if pull["merged"] else pull["state"], re.sub("^WIP: ", "", pull["title"])),
                *(pull["body"], pull["head"]["label"], pull["base"]["label"], pull["draft"]),
            )
            for pull in self._all("/pulls?state=all")
        )

    def open_fork_pull(self, branch):
        """An outsider forks the repository, adds a commit to this branch, and offers it."""
        fork = self.ask("POST", "/forks", "outsider", name=self.repo.replace("/", "-"))["full_name"]
        self.server.ask("POST", f"/repos/{fork}/contents/x", "outsider", content="eAo=", branch=branch)
        return self.ask("POST", "/pulls", "outsider", head=f"outsider:{branch}", base="main", title="Mine")["number"]

    def review(self, number, text, *, by="writer", verdict="changes", inline=()):
        self._catch_up(number)
        comments = [{"path": path, "new_position": line, "body": body} for path, line, body in inline]
        fields = {"body": text, "event": _VERDICTS[verdict], "comments": comments}
        return self.ask("POST", f"/pulls/{number}/reviews", by, **fields)["id"]

    def dismiss(self, number, review):
        self.ask("POST", f"/pulls/{number}/reviews/{review}/dismissals", message="Never mind.")

    def set_status(self, commit, name, state, description=""):
        self.ask("POST", f"/statuses/{commit}", "writer", context=name, state=state, description=description)

    def statuses(self, commit):
        """Oldest first."""
        posted = sorted(self._all(f"/statuses/{commit}?sort=leastindex"), key=lambda status: status["id"])
        return [(status["context"], status["status"]) for status in posted]

    def fail_waiting_job(self, runs_on, log):
        """Speaks to Gitea Actions as a runner would."""

        def call(name, headers=None, /, **fields):
            path = f"/api/actions/runner.v1.RunnerService/{name}"
            return self.server.http.post(path, json=fields, headers=headers).raise_for_status().json()

        token = self.ask("POST", "/actions/runners/registration-token")["token"]
        runner = call("Register", name="runner", token=token, labels=[runs_on])["runner"]
        login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = wait_until(lambda: call("FetchTask", login).get("task"))["id"]
        now = datetime.now(UTC).isoformat()
        call(
            "UpdateLog",
            login,
            taskId=task,
            rows=[{"time": now, "content": line} for line in log.splitlines()],
            noMore=True,
        )
        call("UpdateTask", login, state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})

    def merge(self, number):
        """Gitea answers 405 until it has tried the merge in the background.

        That try can get lost after a push, and asking for the pull request starts it again.
        """

        def merged():
            self._catch_up(number)
            reply = self.server.request("POST", f"/repos/{self.repo}/pulls/{number}/merge", "writer", Do="merge")
            assert reply.is_success or reply.status_code == 405, reply.text
            print(reply.text, end="")  # For the report of a failure.
            return reply.is_success

        wait_until(merged)

    def close_pull(self, number):
        self.ask("PATCH", f"/pulls/{number}", "writer", state="closed")

    def _catch_up(self, number):
        """Gitea takes a push into its pull request in the background."""
        refs = (f"refs/heads/{self.ask('GET', f'/pulls/{number}')['head']['label']}", f"refs/pull/{number}/head")
        wait_until(lambda: len(set(git(self.server.folder, "ls-remote", self.clone_url, *refs).split()[::2])) == 1)

    def _all(self, path):
        pages = (self.ask("GET", f"{path}&page={page}&limit=50") for page in itertools.count(1))
        return [item for page in itertools.takewhile(bool, pages) for item in page]
