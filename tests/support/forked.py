"""Real runs that start in milliseconds, because they are forked from a process that has imported Ralph."""

import itertools
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_COMMANDS = "main running answer diff doctor init job log merge pr redo report status steering tasks ticket watch"
_SLOW_TO_IMPORT = ("backlog.checklist", "backlog.tickets.single", "trackers.gitea", "trackers.github")
_MODULES = (*(f"cli.{name}" for name in _COMMANDS.split()), *_SLOW_TO_IMPORT)
_CONTEXT.set_forkserver_preload([__name__, *(f"ralph.{name}" for name in _MODULES), "tests.support.warm_up"])


def run_command_line(arguments, cwd, env, stdin):
    """Runs `ralph` with these arguments, and gives its exit code, its output and its errors."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_text(stdin or "")
        process = _CONTEXT.Process(target=_command_line, args=(arguments, cwd, env, streams))
        process.start()
        process.join(90)
        if process.exitcode is None:
            process.kill()
            raise TimeoutError(streams[2].read_text())
        return process.exitcode, streams[1].read_text(), streams[2].read_text()


def _command_line(arguments, cwd, env, streams):
    from ralph.cli.main import main

    _enter(env)
    os.chdir(cwd)
    for number, file in enumerate(streams):
        os.dup2(os.open(file, os.O_RDWR | os.O_CREAT), number)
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
