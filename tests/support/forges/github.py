"""A new repository on the stand-in for GitHub, which cannot be run locally."""

import contextlib
import re
import time

from tests.support.forges import github_state as records
from tests.support.forges.base import LABEL, Forge, Pull, git
from tests.support.forges.github_api import GitHubApi, token_of

_VERDICTS = {"changes": "CHANGES_REQUESTED", "approve": "APPROVED", "comment": "COMMENTED", "pending": "PENDING"}
_CLOSING = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)", re.I)


class GitHubRepository(Forge):
    kind, page_size, repo = "github", 100, records.REPO
    token_of = staticmethod(token_of)

    def __init__(self, folder):
        self._bare = folder / "shop.git"
        git(folder, "init", "--quiet", "--bare", "--template=", "--initial-branch=main", self._bare)
        git(self._bare, "config", "receive.autogc", "false")  # The stand-in reads branches from their files.
        readme = git(self._bare, "hash-object", "-w", "--stdin", stdin="# shop\n")
        tree = git(self._bare, "mktree", stdin=f"100644 blob {readme}\tREADME.md\n")
        git(self._bare, "update-ref", "refs/heads/main", git(self._bare, "commit-tree", "-m", "Initial commit", tree))
        self._api = GitHubApi(self._bare)
        self.server, self.requests = self._api.server, self._api.server.requests
        self.token = token_of("ralph")
        self.config = {"kind": "github", "url": self.server.url, "repo": self.repo}
        self.env = {"GH_TOKEN": self.token}
        self.clone_url = self.writer_url = str(self._bare)

    @contextlib.contextmanager
    def running(self):
        with self.server.running():
            yield self

    @contextlib.contextmanager
    def _changing(self, number=None):
        with self.server.lock:
            self._api.read_branches()
            yield (record := self._api.issues[number] if number else None)
            if record:
                record.updated = records.now()
            self.server.changed()

    @property
    def quota_used(self):
        return self.server.quota_used

    @quota_used.setter
    def quota_used(self, count):
        self.server.quota_used = count

    def outage(self, on):
        self.server.is_down = on

    def rate_limit(self, seconds):
        self.server.limited_until = time.time() + seconds

    def fail_page(self, number):
        self.server.failing_page = number

    def hide_checks(self):
        """As GitHub does from a fine-grained token."""
        with self._changing():
            self._api.hides_checks = True

    def add_label(self, name):
        with self._changing():
            self._api.labels.append(name)

    def _open_issue(self, title, body, by):
        with self._changing():
            return self._api.add(records.Issue, title=title, body=body, by=by).number

    def label(self, number, by="writer", name=LABEL):
        with self._changing(number) as issue:
            if name not in issue.labels:
                issue.labels.append(name)
                issue.events.append(records.LabelEvent("labeled", name, by=by))

    def unlabel(self, number):
        with self._changing(number) as issue:
            issue.labels.remove(LABEL)
            issue.events.append(records.LabelEvent("unlabeled", LABEL, by="writer"))

    def edit_issue(self, number, body, by="writer"):
        with self._changing(number) as issue:
            issue.body = body

    def close(self, number):
        with self._changing(number) as issue:
            issue.closed = records.now()

    close_pull = close

    def reopen(self, number):
        with self._changing(number) as issue:
            issue.closed = None

    def delete_issue(self, number):
        with self._changing(number) as issue:
            issue.gone = "deleted"

    def move_issue(self, number):
        with self._changing(number) as issue:
            issue.gone = "moved"

    def is_open(self, number):
        return not self._api.issues[number].closed

    def block(self, number, by_issue):
        with self._changing():
            self._api.issues[number].blocked_by.append(self._api.issues[by_issue])

    def add_sub_issue(self, number, part):
        with self._changing():
            self._api.issues[number].sub_issues.append(self._api.issues[part])

    def comment(self, number, text, by="writer"):
        with self._changing(number) as issue:
            issue.comments.append(records.Comment(text, by=by))

    def comments(self, number):
        return [comment.body for comment in self._api.issues[number].comments]

    def delete_comments(self, number):
        with self._changing(number) as issue:
            issue.comments.clear()

    def pulls(self):
        """Oldest first."""
        with self.server.lock:
            self._api.read_branches()
            return [
                Pull(p.number, "merged" if p.is_merged else p.state, p.title, p.body, p.head, p.base, p.is_draft)
                for p in self._api.pulls()
            ]

    def open_fork_pull(self, branch):
        with self._changing():
            fields = {"head": branch, "base": "main", "commit": "f" * 40, "is_fork": True}
            return self._api.add(records.Pull, title="Mine", body="", by="outsider", **fields).number

    def review(self, number, text, *, by="writer", verdict="changes", inline=()):
        comments = [(path, line, records.Comment(body, by=by)) for path, line, body in inline]
        with self._changing(number) as pull:
            pull.reviews.append(review := records.Review(text, _VERDICTS[verdict], comments, by=by))
        return review.id

    def dismiss(self, number, review):
        with self._changing(number) as pull:
            next(each for each in pull.reviews if each.id == review).state = "DISMISSED"

    def set_status(self, commit, name, state, description=""):
        with self._changing():
            self._api.statuses.append(records.Status(commit, name, state, description))

    def statuses(self, commit):
        """Oldest first."""
        return [(status.name, status.state) for status in self._api.statuses if status.commit == commit]

    def add_check_run(self, commit, name, conclusion, *, app="github-actions", summary=None):
        with self._changing():
            self._api.check_runs.append(run := records.CheckResult(commit, name, conclusion, app, summary))
        return run.id

    def fail_job(self, commit, name, log):
        lines = (f"2026-01-01T00:00:00.0000000Z {line}" for line in log.splitlines(keepends=True))
        with self._changing():
            self._api.logs[self.add_check_run(commit, name, "failure")] = "\ufeff" + "".join(lines)

    def merge(self, number):
        """Closing keywords, in the description or in a commit, count only for a merge into the default branch."""
        with self._changing(number) as pull:
            assert not pull.is_draft and not pull.closed
            base = self._api.tip(pull.base)
            tree = git(self._bare, "merge-tree", "--write-tree", base, pull.commit)
            commit = git(self._bare, "commit-tree", "-p", base, "-p", pull.commit, "-m", f"Merge #{number}", tree)
            git(self._bare, "update-ref", f"refs/heads/{pull.base}", commit, base)
            pull.closed, pull.is_merged = records.now(), True
            text = f"{pull.body}\n{git(self._bare, 'log', '--format=%B', f'{base}..{pull.commit}')}"
            for closed in map(int, _CLOSING.findall(text) if pull.base == "main" else ()):
                if closed in self._api.issues:
                    self.close(closed)
