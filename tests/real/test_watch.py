"""`ralph watch` with the real Claude Code on a real Gitea, killed at random instants. WATCH_KILLS sets how often."""

import os
import random
import re
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.real.script import Shell, complete, steps
from tests.support.forges.fixtures import gitea  # noqa: F401
from tests.support.project import wait_until

pytestmark = [pytest.mark.real, pytest.mark.slow]

KILLS = int(os.environ.get("WATCH_KILLS", 3))


class KilledWatcher:
    def __init__(self, bench, forge):
        self.bench, self.forge, self.kills, self.choose = bench, forge, 0, random.Random(18)
        bench.env |= forge.env
        bench.model.script = self.obey
        self.clone()

    def obey(self, request):
        name = re.search(r"Write (\w+\.txt)", request.prompt)[1]
        return steps(Shell(f"env > {name}"), complete(f"Wrote {name}"))(request)

    def clone(self):
        for folder in (self.bench.project, self.bench.env["RALPH_HOME"]):
            shutil.rmtree(folder, ignore_errors=True)
        self.bench.project.mkdir()
        self.bench.git("clone", "--quiet", self.forge.clone_url, ".")

    def commits(self, number):
        self.bench.git("fetch", "--quiet", self.forge.clone_url, "+refs/heads/*:refs/seen/*")
        return self.bench.git(
            "rev-list", "--ignore-missing", f"refs/seen/ralph/issue-{number}", "^refs/seen/main"
        ).split()

    def work_until(self, number, commits):
        """Gives the branch's new commit. The model must not be asked again once that is pushed."""
        asked = None
        while not self.runs_to_its_end():
            if asked is None and len(self.commits(number)) == commits:
                asked = len(self.bench.model.requests)
            if self.choose.random() < 0.4:
                self.clone()
        assert asked in (None, len(self.bench.model.requests))
        found = self.commits(number)
        assert len(found) == commits
        return found[0]

    def runs_to_its_end(self):
        """Half the kills come after the work is committed, since publishing takes so little of the time."""
        log = self.bench.project.with_name("watch.log")
        with log.open("w") as stream:
            command = (sys.executable, "-m", "ralph", "watch", "--once", "--agent", "claude", "--check", "ls *.txt")
            process = self.bench.start(*command, stdout=stream, stderr=stream)
        late = self.choose.random() < 0.5
        wait_until(lambda: process.poll() is not None or ("is done" if late else "Watching") in log.read_text())
        try:
            code = process.wait(self.choose.uniform(0, 1 if late else 3) if self.kills < KILLS else 100)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            self.kills += 1
            print("Killed after:", log.read_text().splitlines()[-1])
            wait_until(lambda: not self.anything_is_running())
            return False
        assert code == 0, log.read_text()
        return True

    def anything_is_running(self):
        processes = psutil.process_iter(["environ"])
        return any((one.info["environ"] or {}).get("HOME") == self.bench.env["HOME"] for one in processes)


@pytest.mark.timeout(60 * max(KILLS // 2, 5))
def test_an_issue_a_review_and_a_red_status_each_get_one_commit_however_it_is_killed(bench, gitea):  # noqa: F811
    with gitea.reachable_in(bench.network.enter):
        watcher, merged = KilledWatcher(bench, gitea), 0
        while not merged or watcher.kills < KILLS:
            number = gitea.open_issue("Add a file", f"Write first{merged}.txt")
            first = watcher.work_until(number, 1)
            [pull] = [pull for pull in gitea.pulls() if pull.state != "merged"]
            gitea.review(pull.number, f"Write second{merged}.txt")
            second = watcher.work_until(number, 2)
            gitea.set_status(second, "ci", "failure", f"Write third{merged}.txt")
            third = watcher.work_until(number, 3)

            for commit, name in ((first, "first"), (second, "second"), (third, "third")):
                assert bench.git("show", "--name-only", "--format=", commit) == f"{name}{merged}.txt"
                assert [state for by, state in gitea.statuses(commit) if by == "ralph"] == ["success"]
                assert gitea.token not in bench.git("show", commit)
            assert (len(gitea.comments(number)), gitea.comments(pull.number)) == (1, [])
            gitea.merge(pull.number)
            merged += 1
            assert (gitea.is_open(number), len(gitea.pulls())) == (False, merged)
