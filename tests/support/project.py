"""A scratch project, and real `ralph` processes in it, in an environment built from nothing."""

import contextlib
import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.forked import ForkedRalph

_AGENT = Path(__file__).with_name("agent.py")
# PATH holds just these, so no coding agent of this machine can be detected or started.
_PROGRAMS = (
    "git sh bash cat cp cut date env echo false grep head ls mkdir mv printf rm sed seq setsid sleep "
    "sort tail tee test touch tr true wc yes chmod ln make bwrap mkfifo"
)
_which = functools.cache(shutil.which)


def wait_until(condition, seconds=60):
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never came true"
        time.sleep(min(0.02 + waited / 20, 0.2))  # Asking takes time from what is waited for.
    return value


def story(number, **fields):
    plain = {"id": f"S{number}", "title": f"Story {number}", "acceptanceCriteria": [f"criterion {number}"]}
    return plain | {"priority": number, "passes": False} | fields


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def _ran(code, out, err):
    assert "Traceback" not in (err or "").replace("| Traceback", ""), err
    print(err or "", out or "", sep="", end="")  # For pytest to show if the test fails.
    return Ran(code, out, err)


class Project:
    def __init__(self, base):
        self.base = base
        self.path = base / "project"
        self.outside = base / "outside"
        self.bin = base / "bin"
        self._streams, self._forked = base / "streams", []
        for folder in (self.path, self.outside, self.bin, self._streams, base / "home", base / "tmp"):
            folder.mkdir()
        for name in _PROGRAMS.split():
            if found := _which(name):
                (self.bin / name).symlink_to(found)
        self.program("python3", f'exec {shlex.quote(sys.executable)} "$@"')
        self.program("ralph", f'exec {shlex.quote(sys.executable)} -m ralph "$@"')
        (base / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.env = {
            "PATH": str(self.bin),
            "HOME": str(base / "home"),
            "TMPDIR": str(base / "tmp"),
            "RALPH_HOME": str(base / "state"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "TEST_PROJECT": str(base),
        }
        self.settings = {"retryDelayMs": 0}

    def write(self, name, text="x\n"):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def read(self, name):
        return (self.path / name).read_text()

    def has(self, name):
        return (self.path / name).exists()

    def program(self, name, script, folder=None):
        file = (folder or self.bin) / name
        file.write_text(f"#!/bin/sh\n{textwrap.dedent(script)}\n")
        file.chmod(0o755)

    def hook(self, name, script):
        (self.path / ".git/hooks").mkdir(exist_ok=True)
        self.program(name, script, self.path / ".git/hooks")

    def git(self, *arguments):
        done = subprocess.run(
            ["git", "-c", "maintenance.auto=false", *arguments],
            cwd=self.path,
            env=self.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def commit(self, message="Prepare"):
        self.git("add", "-A")
        self.git("commit", "-qm", message)

    def subjects(self):
        """Of Ralph's commits, oldest first."""
        return [line for line in self.git("log", "--reverse", "--format=%s").splitlines() if line.startswith("feat:")]

    def committed(self, commit="HEAD"):
        return set(self.git("show", "--name-only", "--no-renames", "--format=", commit).splitlines())

    def dirty(self):
        return set(self.git("status", "--porcelain", "-uall").splitlines())

    def prd(self, *stories, name="prd.json", commit=True, **fields):
        listed = [story(item) if isinstance(item, int) else item for item in stories]
        self.write(name, json.dumps(fields | {"userStories": listed}, indent=2) + "\n")
        if commit:
            self.commit()

    def passes(self, name="prd.json"):
        return {item["id"]: item["passes"] for item in json.loads(self.read(name))["userStories"]}

    def configure(self, **settings):
        """In the user's config, so that the project's tree stays as the test made it."""
        self.settings |= settings
        for folder in (".config/ralph", "Library/Application Support/ralph"):
            (self.base / "home" / folder).mkdir(parents=True, exist_ok=True)
            (self.base / "home" / folder / "config.json").write_text(json.dumps(self.settings))

    def agent_command(self, body, name="agent"):
        """A command line that runs this Python as an agent: see agent.py."""
        (self.outside / f"{name}.py").write_text(textwrap.dedent(body))
        return shlex.join([sys.executable, "-IS", str(_AGENT), str(self.outside / f"{name}.py")])

    def agent(self, body):
        self.configure(agentCmd=self.agent_command(body))

    def fake_claude(self, body, name="claude"):
        """A program on PATH that speaks Claude Code's stream."""
        self.program(name, f'exec {self.agent_command(body, name)} "$@"')
        self.configure()

    def calls(self):
        file = self.outside / "calls.jsonl"
        *whole_lines, _ = file.read_text().split("\n") if file.exists() else [""]  # An agent may be writing the last.
        return list(map(json.loads, whole_lines))

    def start(self, *arguments, cwd=None, given="", new_interpreter=False, **options):
        """Starts the command line. It is forked, unless it needs a new Python, pipes, or options for `Popen`."""
        words, cwd = list(map(str, arguments)), cwd or self.path
        if new_interpreter or options or "PYTHONPATH" in self.env:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            command = [sys.executable, "-m", "ralph", *words]
            return subprocess.Popen(command, cwd=cwd, env=self.env, text=True, **streams | options)
        self._forked.append(ForkedRalph(words, cwd, self.env, given, Path(tempfile.mkdtemp(dir=self._streams))))
        return self._forked[-1]

    def finish(self, process, stdin=None):
        out, err = process.communicate(stdin, timeout=90)
        return _ran(process.returncode, out, err)

    def ralph(self, *arguments, stdin="", cwd=None, new_interpreter=False, **options):
        """Runs the command line to its end."""
        if new_interpreter or options or "PYTHONPATH" in self.env:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*arguments, cwd=cwd, given=stdin or "", **options), stdin)

    def events(self, kind=None):
        return [event for event in self.ralph("log", "--json").json["events"] if kind in (None, event["type"])]

    def wait_for_agent(self, name="reached"):
        wait_until((self.outside / name).exists)
        (self.outside / name).unlink()

    def kill_during_a_call(self, *arguments):
        """Starts the command line, and kills it once its agent has signalled."""
        process = self.start(*arguments)
        self.wait_for_agent()
        process.kill()
        process.communicate()

    def release_agent(self, name="go"):
        (self.outside / name).touch()

    def processes(self):
        """Everything alive that was started from this project. A forked process shows its parent's environment."""
        forked, found = {process.pid for process in self._forked if process.poll() is None}, []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(0) and not os.getsid(process.pid):  # One of the kernel's many threads.
                    continue
                if process.pid in forked or process.environ().get("TEST_PROJECT") == str(self.base):
                    process.info = process.as_dict(["status", "cmdline"])
                    found += [process] * (process.info["status"] != psutil.STATUS_ZOMBIE)
        return found

    def wait_until_nothing_runs(self, seconds):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.processes(), seconds)
        assert [process.info for process in self.processes()] == []

    def end_processes(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
