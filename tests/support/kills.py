"""Killing a run, and waiting until it is gone."""

import contextlib

import psutil

from tests.support.project import wait_until


def kill_everything(project):
    """As a power cut would: keepers, agents and git commands too."""
    while processes := project.processes():
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()


def wait_until_the_run_is_past(project):
    """Waits until a change to a file is dated after the run's end."""
    wait_until(lambda: not project.processes())
    clock = project.outside / "clock"  # The clock of files moves in steps.
    ended = max(lease.stat().st_mtime for lease in project.base.glob("state/trees/*/lease"))
    wait_until(lambda: clock.touch() or clock.stat().st_ctime > ended)
