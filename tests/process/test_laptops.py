"""Sleep, steps of the clock, and processes on macOS, which is emulated."""

import sys
from pathlib import Path

import psutil
import pytest

from ralph.process.identity import identify
from tests.jobs.support import Jobs
from tests.support.project import wait_until

MACOS = {"PYTHONPATH": str(Path(__file__).parents[1] / "support/macos")}
ONLY_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="It is about Linux.")

# It leaves a program whose environment is hidden in its process group, and another in a group of its own.
LEAVES_ORPHANS = """
    for group in (None, 0):
        orphan = subprocess.run(["sh", "-c", "sleep 600 >/dev/null & echo $!"], process_group=group, stdout=-1)
        with (outside / "orphans").open("ab") as file:
            file.write(orphan.stdout)
"""


def living_orphans(project):
    pids = [int(pid) for pid in (project.outside / "orphans").read_text().split()]
    assert len(pids) == 2
    return [pid for pid in pids if identify(pid)]


def test_on_macos_programs_that_hide_their_environment_end_with_the_attempt(project):
    project.env |= MACOS
    project.prd(1)
    project.agent(f"{LEAVES_ORPHANS}\n    work()")
    assert (project.ralph("run").code, living_orphans(project)) == (0, [])


@pytest.mark.parametrize("victim", ["ralph", "keeper"])
def test_on_macos_they_end_after_a_kill_too(project, victim):
    project.env |= MACOS
    project.prd(1)
    project.agent(f"{LEAVES_ORPHANS}\n    write(outside / 'keeper', str(os.getppid())); hang()")
    run = project.start("run", "--max-retries", "0")
    project.wait_for_agent()
    assert len(living_orphans(project)) == 2
    psutil.Process(run.pid if victim == "ralph" else int((project.outside / "keeper").read_text())).kill()
    project.finish(run)
    wait_until(lambda: not living_orphans(project), 10)


def test_on_macos_a_job_is_still_live_after_a_step_of_the_clock(folder):
    folder.env |= MACOS
    jobs = Jobs(folder)
    job = jobs.start("shell", "sleep 600")
    folder.env["CLOCK_STEP"] = "3600"
    assert jobs.listed()[job]["status"] == "running"
    jobs("kill", job)
    assert jobs.listed()[job]["status"] == "killed"


@ONLY_LINUX
def test_on_linux_an_identity_is_as_released_and_ignores_a_step_of_the_clock(monkeypatch):
    process, boot = psutil.Process(), psutil.boot_time()
    released = f"{process.pid}@{process.create_time() - boot:.2f}"
    monkeypatch.setattr(psutil, "boot_time", lambda: boot + 3600)
    assert identify() == released


def fake_inhibitor(project, name):
    """Like the real ones, it holds off sleep while the command at the end of its arguments runs."""
    awake = project.outside / "awake"
    project.program(name, f'for last; do :; done; echo "$*" > {awake}.new; mv {awake}.new {awake}; "$last"')
    return awake


@pytest.mark.parametrize(
    ("program", "env", "asked"),
    [
        ("caffeinate", MACOS, "-i cat"),
        pytest.param("systemd-inhibit", {}, "--what=sleep", marks=ONLY_LINUX),
        pytest.param("gnome-session-inhibit", {"XDG_CURRENT_DESKTOP": "ubuntu:GNOME"}, "suspend", marks=ONLY_LINUX),
    ],
)
def test_the_machine_is_kept_awake_during_a_run_and_not_after_a_kill(project, program, env, asked):
    project.env |= env
    awake = fake_inhibitor(project, program)
    project.prd(1)
    project.agent("hang()")
    run = project.start("run")
    project.wait_for_agent()
    [reader] = wait_until(lambda: [one for one in psutil.Process(run.pid).children(True) if one.name() == "cat"])
    assert asked in awake.read_text()
    inhibitor = reader.ppid()
    run.kill()
    run.communicate()
    wait_until(lambda: not (identify(reader.pid) or identify(inhibitor)), 5)


@pytest.mark.parametrize("script", ["echo 'Failed to inhibit: Access denied' >&2; exit 1", "sleep 600"])
def test_a_system_that_refuses_or_never_answers_does_not_hold_up_a_run(project, script):
    for name in ("caffeinate", "systemd-inhibit"):
        project.program(name, f"touch {project.outside}/go; {script}")
    project.prd(1)
    project.agent("wait_for_test(); work()")
    ran = project.ralph("run")
    assert (ran.code, "inhibit" in ran.err) == (0, False)
    project.wait_until_nothing_runs(5)
