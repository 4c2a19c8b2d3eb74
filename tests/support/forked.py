"""Real runs that start in milliseconds, because they are forked from a process that has imported Ralph."""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time

_CONTEXT = multiprocessing.get_context("forkserver")
_COMMANDS = (
    "main running answer diff doctor init job log merge pr redo report status steering tasks ticket ui watch worker"
)
_SLOW_TO_IMPORT = (
    "backlog.checklist backlog.of_run backlog.of_run_on_branch backlog.tickets.single launch.execute launch.preview "
    "cluster.coordinator cluster.worker jobs.shell publish.pull_request trackers.gitea trackers.github web.server"
)
_MODULES = (*(f"cli.{name}" for name in _COMMANDS.split()), *_SLOW_TO_IMPORT.split())
_CONTEXT.set_forkserver_preload(
    [__name__, "httpcore2", *(f"ralph.{name}" for name in _MODULES), "tests.support.warm_up"]
)


class ForkedRalph:
    """The `ralph` command as a process, with as much of `Popen`'s interface as the tests use."""

    def __init__(self, arguments, cwd, env, stdin, folder):
        """Its three streams are files in `folder`."""
        self._streams = [folder / name for name in ("in", "out", "err")]
        for stream, text in zip(self._streams, (stdin, "", ""), strict=True):
            stream.write_text(text)
        self._process = _CONTEXT.Process(target=_command_line, args=(arguments, cwd, env, self._streams))
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._streams[2].read_text(), timeout)
        return self.poll()

    def communicate(self, _stdin=None, timeout=None):
        self.wait(timeout)
        return self.printed()

    def printed(self):
        """Its output and its errors so far."""
        return tuple(stream.read_text() for stream in self._streams[1:])

    def wait_until_it_prints(self, text):
        """Gives False if it ends first."""
        while self.poll() is None and text not in "".join(self.printed()):
            self._process.join(0.01)
        return text in "".join(self.printed())


def _command_line(arguments, cwd, env, streams):
    from ralph.cli.main import main

    _enter(env)
    os.chdir(cwd)
    for number, file in enumerate(streams):
        os.dup2(os.open(file, os.O_RDWR), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv[1:] = arguments
    main()


def _enter(env):
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    time.tzset()


def start_run(project, options, kill_at=None):
    """The result goes to `outside/result`. With `kill_at`, the run is killed as that many git commands have ended."""
    (result := project.outside / "result").unlink(missing_ok=True)
    process = _CONTEXT.Process(target=_run, args=(project.env, str(project.path), options, kill_at, result))
    process.start()
    return process


def _run(env, folder, options, kill_at, result_file):
    from ralph.calls.control import Control
    from ralph.errors import Refusal
    from ralph.launch.run import launch
    from ralph.options import Options, Request
    from ralph.views.lines import text_for
    from ralph.workspace.git import Git

    _enter(env)
    os.setsid()
    real, numbers = Git.run, itertools.count(1)

    def run_then_perhaps_die(*arguments, **keywords):
        answer = real(*arguments, **keywords)
        if next(numbers) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer

    Git.run = run_then_perhaps_die
    with result_file.with_name("progress").open("a", buffering=1) as progress:
        try:
            request = Request(kind="run", folder=folder, options=Options(**options))
            result = launch(
                request, Control(), [lambda event: (text := text_for(event)) and print(text, file=progress)]
            )
            answer = {"status": result.status, "message": result.message}
        except Refusal as refusal:
            answer = {"status": "refused", "message": str(refusal)}
    result_file.write_text(json.dumps(answer))
