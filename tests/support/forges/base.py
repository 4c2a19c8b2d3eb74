"""What a test's repository has on either forge."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from ralph.trackers.registry import open_tracker
from ralph.trackers.settings import TrackerSettings
from tests.support.forges.relay import relayed_into

LABEL = "ralph"


class Pull(NamedTuple):
    number: int
    state: str  # "open", "closed" or "merged".
    title: str
    body: str
    head: str
    base: str
    is_draft: bool


def git(folder, *arguments, stdin="", by="writer"):
    identity = ("-c", f"user.name={by}", "-c", f"user.email={by}@example.com")
    env = {"PATH": os.defpath + os.pathsep + os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env=env, input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr or done.stdout
    return done.stdout.strip()


class Forge:
    """Its methods act as people would. `ralph` and `writer` can write, and `outsider` can open issues and comment."""

    def open_issue(self, title, body="", *, by="writer", labelled_by="writer"):
        number = self._open_issue(title, body, by)
        if labelled_by:
            self.label(number, labelled_by)
        return number

    def push(self, branch, files=None, *, start="main"):
        """A writer adds a commit with these files to the branch, which is made from `start` if it is new. Gives its id."""
        with tempfile.TemporaryDirectory() as folder:
            git(folder, "clone", "--quiet", "--template=", self.writer_url, ".")
            git(
                folder,
                "checkout",
                "--quiet",
                "--detach",
                f"origin/{branch if git(folder, 'branch', '-rl', f'origin/{branch}') else start}",
            )
            for name, text in (files or {f"{branch}.txt": os.urandom(8).hex() + "\n"}).items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            git(folder, "add", "--all")
            git(folder, "commit", "--quiet", "--message", f"Change {branch}")
            git(folder, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
            return git(folder, "rev-parse", "HEAD")

    @contextlib.contextmanager
    def tracker(self, env=None, **settings):
        """Ralph's tracker for this repository, in this process."""
        with mock.patch.dict(os.environ, self.env if env is None else env, clear=True):
            opened = open_tracker(TrackerSettings(**self.config | settings), self.clone_url)
        with contextlib.closing(opened):
            yield opened

    def reachable_in(self, enter):
        """A context in which programs that run under this command prefix reach the forge too, at the same address."""
        return relayed_into(enter, int(self.config["url"].rpartition(":")[2]))
