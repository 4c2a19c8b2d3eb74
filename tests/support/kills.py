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


def end_at_signal(project, how, *arguments):
    """Starts the command line, stops or kills it once one of its commands has signalled, and gives its result."""
    process = project.start(*arguments)
    project.wait_for_agent()
    getattr(process, how)()
    return process.communicate()[0]


def waits_once(project):
    """A command that signals and waits the first time, and afterwards succeeds at once."""
    return f"(! mkdir {project.outside}/once 2>/dev/null || (touch {project.outside}/reached; sleep 60))"
