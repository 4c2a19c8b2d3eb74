"""What a process inherits from whoever starts it: Ralph honours it, and the suite does not depend on it."""

import os
import signal
import subprocess
import sys

import pytest

SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD)
DESCRIBE = """
import os, signal
print("ignored", [number.name for number in signal.Signals if signal.getsignal(number) == signal.SIG_IGN])
print("blocked", sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])), "umask", oct(os.umask(0)))
"""


def ignore(*numbers):
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


def test_the_processes_of_a_test_start_in_the_usual_state():
    ignored, rest = subprocess.check_output([sys.executable, "-c", DESCRIBE], text=True).splitlines()
    assert not [number for number in SIGNALS if number.name in ignored]
    assert rest == "blocked [] umask 0o22"


@pytest.mark.slow
def test_that_holds_however_the_suite_is_started(pytestconfig):
    def unusual():
        ignore(*SIGNALS)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        os.umask(0o077)

    test = f"{__file__}::{test_the_processes_of_a_test_start_in_the_usual_state.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, preexec_fn=unusual, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_under_nohup_a_run_outlives_a_hang_up(project):
    project.prd(1)
    project.agent("signal_test(); wait_for_test(); work()")
    process = project.start("run", preexec_fn=lambda: ignore(signal.SIGHUP))
    project.wait_for_agent()

    process.send_signal(signal.SIGHUP)
    project.release_agent()

    assert project.finish(process).code == 0
