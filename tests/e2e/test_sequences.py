"""A seeded state machine of what users, agents and kills do. Nothing of the user's is lost, and each task has one commit."""

import contextlib
import fcntl
import json
import os
import random
import subprocess
import time

import pytest

from tests.support.forked import start_run
from tests.support.project import wait_until

SEQUENCES = int(os.environ.get("SEQUENCES", 2))
HARD_SEEDS = (120, 200, 326, 525, 690, 1996)  # Rare interleavings, which always run.
TASKS = ("S1", "S2")
TRACKED = ("plain", "dos.txt", "book.ipynb", "settings")
USERS = (*TRACKED, "loose", "loose.txt", ".env")
# The agent asks the test what to do, through a pipe of its own.
AGENT = 'cat >/dev/null; pipe={outside}/calls/$RALPH_TASK_ID.$$; mkfifo "$pipe"; eval "$(cat "$pipe")"'
REPORTS = {
    "complete": {"evidence": ["looked"]},
    "continue": {"nextSteps": ["more"]},
    "blocked": {"blocker": "a question"},
}
HARMLESS_HABITS = ("true", "git add -A", "git add -A; git commit -qm wip", "git switch -qc agent-$$")
DISCARDING_HABITS = ("git stash -qu", "git reset -q --hard", "git clean -fdq", "git checkout -q .")


class World:
    """The state: what the user should have, and what the tasks have done so far."""

    def __init__(self, project, seed):
        self.project, self.chance = project, random.Random(seed)
        self.own_checkout, self.workers = seed % 2 == 1, 2 if seed % 6 > 3 else 1
        self.in_folder = not self.own_checkout and self.workers == 1  # Agents share the user's stash.
        self.expected = {}
        self.edited_by_agent = set()
        self.may_be_committed = set()  # The user's files that an agent had edited when Ralph was killed.
        self.halves = set()  # Tasks whose commit must hold a file from an earlier call.
        self.crashed = False
        self.versions = 0
        self._prepare()

    def _prepare(self):
        project = self.project
        (project.outside / "calls").mkdir()
        project.program("agent", AGENT.format(outside=project.outside))
        project.configure(agentCmd="agent", maxRetries=0, checks=["echo checked > check.log"])
        project.write(".git/info/attributes", "*.ipynb filter=strip\n*.txt text=auto\n")
        for name in TRACKED:
            project.write(name, self._content(name))
        self.sh("git config filter.strip.clean 'sed /^output/d'; git add -A; git commit -qm Files")
        self.sh("git switch -qc side; echo side > README.md; git commit -qam Side; git switch -q trunk")
        self.sh("echo trunk > README.md; git commit -qam Trunk")
        project.prd(1, 2, commit=self.chance.random() < 0.5)
        if self.chance.random() < 0.3:
            project.hook("pre-commit", "true")
        self.expected = self.users_state()

    def sh(self, script):
        done = subprocess.run(["sh", "-c", script], cwd=self.project.path, env=self.project.env, capture_output=True)
        return done.stdout.decode()

    def note(self, text):
        with (self.project.outside / "progress").open("a") as progress:
            print(f"# {text}", file=progress)

    def users_state(self):
        files = ((name, self.project.path / name) for name in USERS)
        state = {name: (file.read_bytes(), file.stat().st_mode) if file.exists() else None for name, file in files}
        index, _, stash = self.sh(
            f"git ls-files -sv {' '.join(USERS)}; echo =; git stash list --format='%H %gs'"
        ).partition("=\n")
        state |= {f"index {name}": None for name in USERS}
        state |= {f"index {line.split()[-1]}": line for line in index.splitlines()}
        state["stash"] = [line for line in stash.splitlines() if line.endswith("mine")]
        return state | ({"HEAD": self.sh("git rev-parse HEAD --symbolic-full-name HEAD")} if self.own_checkout else {})

    def _content(self, name):
        self.versions += 1
        lines = [f"version {self.versions}", *([f"output {self.versions}"] if name.endswith("ipynb") else []), ""]
        return ("\r\n" if name.endswith("txt") else "\n").join(lines)

    def user_acts(self, action=None, *, during_call=False):
        name, tracked = self.chance.choice(USERS), self.chance.choice(TRACKED)
        actions = [f"edit {name}", f"edit {name}"]
        if not (self.crashed and not self.own_checkout):  # The crashed run's changes to git are still to be undone.
            actions += [
                f"chmod {self.chance.choice(['600', '640', '755', '644'])} {name}",
                f"git add {name.replace('.env', 'loose')}",
                f"git commit -qm Mine {tracked}",
                f"git stash push -qm mine -- {tracked}",
                "git stash list -1 | grep -q mine && git stash pop -q; git diff --name-only --diff-filter=U | while read file; do git reset -q $file; done",
                f"git update-index --{self.chance.choice(['assume-unchanged', 'skip-worktree', 'no-assume-unchanged'])} settings",
                f"echo '{self.chance.choice(['plain eol=crlf', 'loose.txt -text', 'loose ident'])}' >> .git/info/attributes",
                "git switch -q side && git switch -q trunk",
                "git merge -q side; git merge --abort",
            ]
        if during_call:
            actions += ["git switch -q side", "git switch -q trunk", "git merge -q side"]
        action, earlier = action or self.chance.choice(actions), self.users_state()
        self.note(f"The user: {action}")
        if action.startswith("edit"):
            if self.crashed and (name in self.edited_by_agent or earlier[name] != self.expected[name]):
                return
            self.project.write(name, self._content(name))
        else:
            self.sh(action)
        now = self.users_state()
        self.expected |= {key: value for key, value in now.items() if earlier[key] != value}

    def agent_acts(self, task, *, finish):
        """Gives the shell script that this call runs."""
        chance, steps = self.chance, []
        ending = (
            "complete" if finish else chance.choice(["complete", "complete", "continue", "blocked", "fail", "kill"])
        )
        if not finish:
            habits = [
                *HARMLESS_HABITS,
                *DISCARDING_HABITS,
                *([] if self.in_folder else ["git stash -q; git stash pop -q"]),
            ]
            steps.append(habit := chance.choice(habits))
            self.halves -= {task} if habit in DISCARDING_HABITS else set()
        if ending == "fail":
            name = chance.choice(USERS[:-1])
            steps.append(chance.choice([f"echo agent >> {name}", f"rm -f {name}"]))
            self.edited_by_agent.add(name)
            self.halves.discard(task)
        elif ending == "complete":
            steps.append(f"echo {task} > {task}.last")
        else:
            steps.append(f"echo {task} > {task}.half")
        if ending in REPORTS:
            steps.append(f"echo '{json.dumps({'status': ending, 'summary': 'Worked.', **REPORTS[ending]})}'")
        self.note(f"The agent of {task} ({ending}): {'; '.join(steps[:-1] if ending in REPORTS else steps)}")
        return ending, "\n".join([*steps, "exit 1" if ending == "fail" else ""])

    def ralph_runs(self, *, finish=False):
        chance = self.chance
        kill_at = None if finish or chance.random() < 0.6 else chance.randrange(15, 90)
        options = {
            "worktree": self.own_checkout,
            "parallel": self.workers,
            "max_rounds": 9 if finish else chance.randint(1, 3),
        }
        self.note(f"A run, killed at {kill_at}")
        process, answered, written = start_run(self.project, options, kill_at), set(), set()
        while process.is_alive():
            for pipe in set((self.project.outside / "calls").iterdir()) - answered:
                answered.add(pipe)
                if self.own_checkout and not finish and chance.random() < 0.6:
                    self.user_acts(during_call=True)
                ending, script = self.agent_acts(task := pipe.stem, finish=finish)
                written |= {task} if ending in ("continue", "blocked", "kill") else set()
                written -= {task} if ending == "fail" or any(habit in script for habit in DISCARDING_HABITS) else set()
                self._answer(pipe, script + (f"kill -9 {process.pid}; sleep 60" if ending == "kill" else ""), process)
            time.sleep(0.002)
        self._wait_for_the_last_process()
        self.crashed = process.exitcode == -9
        assert self.crashed or process.exitcode == 0
        if not self.crashed or (kill_at is None and self.workers == 1):  # Or else the script may not have run.
            self.halves |= written
        return None if self.crashed else json.loads((self.project.outside / "result").read_text())

    def _answer(self, pipe, script, process):
        while process.is_alive():
            try:
                descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:  # The agent has not opened it yet.
                time.sleep(0.001)
                continue
            with os.fdopen(descriptor, "wb", buffering=0) as writing, contextlib.suppress(BrokenPipeError):
                writing.write(script.encode())
            return

    def _wait_for_the_last_process(self):
        for lease in self.project.base.glob("state/trees/*/lease"):
            with lease.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
            clock = self.project.outside / "clock"  # The clock of files moves in steps.
            wait_until(lambda lease=lease, clock=clock: clock.touch() or clock.stat().st_ctime > lease.stat().st_mtime)
        for pipe in (self.project.outside / "calls").iterdir():
            pipe.unlink()

    def assert_nothing_is_lost(self, *, after_a_crash):
        now = self.users_state()
        for name in () if self.own_checkout else self.edited_by_agent:
            # After a crash, the edit may be in a later call's commit. An edit to a flagged file stays where it is.
            keys, is_flagged = (name, f"index {name}"), (now[f"index {name}"] or "H")[0] != "H"
            if (after_a_crash or is_flagged) and any(now[key] != self.expected[key] for key in keys):
                assert not self.expected[name] or self._is_saved(name, self.expected[name][0]), name
                self.expected |= {key: now[key] for key in keys}
        assert now == self.expected

    def _is_saved(self, name, content):
        copies = (file.read_bytes() for file in self.project.base.glob("state/trees/*/copies/*"))
        in_git = self.sh(f"for commit in $(git rev-list --all); do git cat-file --filters $commit:{name}; done")
        return content in copies or content.decode() in in_git

    def assert_one_commit_for_each_task(self):
        branch = "ralph/prd" if self.own_checkout else "trunk"
        log = self.sh(f"git log --format='%H %s' --grep=^feat: {branch}").splitlines()
        assert sorted(line.split()[2] for line in log) == list(TASKS)
        for commit, _, task, *_ in map(str.split, log):
            files = (
                self.project.committed(commit) - {"prd.json", "progress.txt", f"{task}.half"} - self.may_be_committed
            )
            assert files == {f"{task}.last"}
            assert task not in self.halves or f"{task}.half" in self.project.committed(commit)
        assert "version" not in self.sh("git log --exclude=refs/stash --all -p -- .env")


@pytest.mark.parametrize("seed", sorted({*range(SEQUENCES), *HARD_SEEDS}))
def test_sequence(project, seed):
    world = World(project, seed)
    try:
        for finish in (False, False, True) if seed % 5 == 0 else (False, True):
            for _ in range(world.chance.randint(1, 4)):
                world.user_acts()
            if world.own_checkout:
                world.user_acts("git merge --abort; git switch -q trunk")  # Where their backlog is.
            result = world.ralph_runs(finish=finish)
            if world.crashed:
                world.may_be_committed |= world.edited_by_agent
            else:
                assert result["status"] != "refused" and "has a bug" not in result["message"], result["message"]
                world.assert_nothing_is_lost(after_a_crash=bool(world.may_be_committed))
                world.edited_by_agent &= world.may_be_committed
        if world.may_be_committed and "would overwrite what you have not committed" in result["message"]:
            return  # A killed agent's edit came back, and the merge queue rightly waits for the user.
        assert result["status"] == "complete", result["message"]
        world.assert_one_commit_for_each_task()
    finally:
        print((project.outside / "progress").read_text())
