"""A command leaves no process behind, whenever it is stopped."""

import contextlib
import random
import time

import pytest

from ralph.process.runner import Command, Runner

FORK = "setsid sleep 600 &"


@pytest.mark.parametrize("script", [FORK, f"(sleep 0.002; (sleep 0.002; {FORK}) &) &"])
def test_a_process_that_forks_and_exits_while_it_is_being_ended_leaves_nothing(project, script):
    chance, command = random.Random(0), Command(["sh", "-c", f"sleep 0.004; {script}"], project.path, project.env)
    with contextlib.closing(Runner(project.base.name, tick=0.001)) as runner:
        for _ in range(80):
            stop_at = time.monotonic() + chance.uniform(0, 0.006)
            runner.run(command, print, None, lambda _, stop_at=stop_at: time.monotonic() > stop_at)
            project.wait_until_nothing_runs(0)
