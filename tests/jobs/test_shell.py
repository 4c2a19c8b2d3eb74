"""What every job has in common, shown with the simplest kind."""

import os
import signal
import subprocess
import sys

import pytest

from tests.jobs.support import SPAWNER
from tests.support.project import wait_until

UNTIL_GO = "while ! test -e go; do sleep 0.02; done"


def test_output_is_read_once_and_ends_with_the_status(folder, jobs):
    assert jobs("list") == "(no background jobs)\n"
    command = f"echo one; {UNTIL_GO}; echo two >&2; exit 3"
    assert jobs("shell", command) == "started in the background as job shell-1.\n"
    jobs.wait_for_text("one")

    assert jobs("list") == f"shell-1 [shell] running — {command}\n"
    assert jobs("output", "shell-1") == "one\n[status: running]\n"
    assert jobs("output", "shell-1", "--wait", "--timeout", "0.1") == "(no new output)\n[status: running]\n"
    folder.write("go")
    assert jobs("output", "shell-1", "--wait") == "two\n[status: completed, exit code: 3]\n"
    assert jobs("kill", "shell-1") == "job shell-1 had already finished [status: completed, exit code: 3]\n"
    jobs.wait_for_quiet()


def test_following_streams_and_uses_nothing_up(folder, jobs):
    jobs.start("shell", f"echo one; {UNTIL_GO}; printf two")
    viewer = folder.start("job", "output", "shell-1", "--follow", new_interpreter=True)
    assert viewer.stdout.readline().startswith("shell-1 [shell] running — ")
    assert viewer.stdout.readline() == "one\n"
    folder.write("go")

    assert folder.finish(viewer).out == "two\n[status: completed, exit code: 0]\n"
    assert jobs("output", "shell-1") == "one\ntwo\n[status: completed, exit code: 0]\n"


def test_ctrl_c_ends_only_the_watching(folder, jobs):
    jobs.start("shell", "sleep 600")
    viewer = folder.start("job", "output", "shell-1", "--follow", new_interpreter=True)
    viewer.stdout.readline()

    viewer.send_signal(signal.SIGINT)

    assert "The job carries on" in folder.finish(viewer).err
    assert jobs.listed()["shell-1"]["status"] == "running"


def test_a_kill_ends_every_process_before_it_returns(folder, jobs):
    jobs.start("shell", SPAWNER)
    jobs.wait_for_file()

    assert jobs("kill", "shell-1") == "stopped job shell-1 [status: killed, cancelled by the user]\n"
    assert not folder.processes()


@pytest.mark.slow
def test_a_stubborn_job_is_stopping_and_keeps_the_first_reason(folder, jobs):
    jobs.start("shell", "trap '' TERM; touch up; sleep 600")
    jobs.wait_for_file()
    first = folder.start("job", "kill", "shell-1", "--reason", "too slow")
    wait_until(lambda: jobs.query("SELECT status FROM jobs") == [("stopping",)])

    assert jobs("kill", "shell-1", "--reason", "me too").endswith("[status: killed, too slow]\n")
    assert folder.finish(first).out.endswith("[status: killed, too slow]\n")


@pytest.mark.parametrize("with_its_keeper", [False, True])
def test_a_job_whose_supervisor_dies_has_failed_and_leaves_nothing(jobs, with_its_keeper):
    jobs.start("shell", SPAWNER)
    jobs.wait_for_file()
    supervisor = jobs.supervisor("shell-1")
    victims = [supervisor, *(supervisor.children() if with_its_keeper else [])]
    for send in ("suspend", "kill"):
        for victim in victims:
            getattr(victim, send)()
    if not with_its_keeper:
        jobs.wait_for_quiet()

    assert jobs("output", "shell-1", "--wait") == "(no new output)\n[status: failed, its supervisor died]\n"
    jobs.wait_for_quiet()


def test_a_kill_that_races_with_the_end_gives_one_final_state(folder, jobs):
    jobs.start("shell", f"touch up; {UNTIL_GO}")
    jobs.wait_for_file()
    supervisor = jobs.supervisor("shell-1")
    supervisor.suspend()
    folder.write("go")
    wait_until(lambda: len(folder.processes()) == 2)  # The command has ended, and nobody has heard yet.

    said = [folder.finish(killer).out for killer in [folder.start("job", "kill", "shell-1") for _ in range(3)]]

    final = jobs("output", "shell-1").splitlines()[-1]
    assert final in ("[status: completed, exit code: 0]", "[status: killed, cancelled by the user]")
    assert all(each.endswith(f"{final}\n") for each in said)


def test_a_job_outlives_its_starters_process_group_and_shares_nothing_with_it(folder, jobs):
    folder.env["RALPH_PROCESS_TAG"] = "the-caller/"
    script = f"ralph job shell 'cat; {UNTIL_GO}; echo survived'; sleep 600"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], cwd=folder.path, env=folder.env, start_new_session=True, **pipes) as sh:
        sh.stdout.readline()
        os.killpg(sh.pid, signal.SIGKILL)
        assert sh.stdout.read() == b""
        assert "RALPH_PROCESS_TAG" not in jobs.supervisor("shell-1").environ()
        folder.write("go")
        assert jobs("output", "shell-1", "--wait") == "survived\n[status: completed, exit code: 0]\n"


def test_a_session_sees_and_stops_only_its_own_jobs(folder, jobs):
    folder.env["RALPH_SESSION"] = "theirs"
    jobs.start("shell", "echo hello; sleep 600")
    jobs.wait_for_text("hello")
    folder.env["RALPH_SESSION"] = "mine"

    assert jobs.listed() == {}
    for verb in ("output", "kill"):
        assert jobs.refusal(verb, "shell-1") == "Job shell-1 belongs to another session.\n"
        assert 'There is no job "shell-1\' OR 1"' in jobs.refusal(verb, "shell-1' OR 1")
    assert jobs("list", "--all").endswith("(theirs)\n")
    assert jobs("output", "shell-1", "--all") == "hello\n[status: running]\n"
    jobs("kill", "shell-1", "--all")
    folder.env["RALPH_SESSION"] = "theirs"
    assert jobs("output", "shell-1") == "hello\n[status: killed, cancelled by the user]\n"


@pytest.mark.slow
def test_of_eleven_jobs_started_at_once_one_is_refused(folder, jobs):
    ran = [folder.finish(start) for start in [folder.start("job", "shell", "sleep 600") for _ in range(11)]]

    [refused] = [each for each in ran if each.code]
    assert refused.code == 2
    assert "10 background jobs" in refused.err
    assert "ralph job kill" in refused.err
    assert set(jobs.listed()) == {f"shell-{number}" for number in range(1, 11)}
    jobs("kill", "shell-4")
    assert jobs.start("shell", "true") == "shell-11"


def test_the_session_gets_one_notice(folder, jobs):
    jobs.start("shell", "true")
    jobs.wait_for_quiet()

    assert jobs.listed()["shell-1"]["detail"] == "exit code: 0"
    notice = "background job shell-1 (shell: true) finished [status: completed, exit code: 0].\n"
    assert [folder.ralph("job", "list").err for _ in range(2)] == [notice, ""]


def test_a_flood_keeps_its_end_behind_a_gap(jobs):
    gap, _, rest = jobs.result("shell", "yes €€€€€€€ | head -n 1000000; echo last").partition("\n")

    kept = rest.removesuffix("[status: completed, exit code: 0]\n")
    assert gap == "… earlier output dropped …"
    assert 256 * 1024 - 3 < len(kept.encode()) <= 256 * 1024
    assert set(kept.removesuffix("last\n")) == {"€", "\n"}
    assert jobs.query("SELECT sum(length(piece)) FROM job_text")[0][0] <= 2 * 256 * 1024


def test_the_size_of_the_tail_can_be_set(folder, jobs):
    folder.configure(jobTailBytes=8)

    assert jobs.result("shell", "echo a€€€").startswith("… earlier output dropped …\n€€\n[")


def test_binary_output_escapes_and_secrets_do_not_get_through(folder, jobs):
    folder.env["DEPLOY_TOKEN"] = "hunter2-hunter2"
    command = r"printf '\377\000\033[31mred\033]0;title\007 \342\202'; sleep 0.2; printf '\254 hunter2-'; sleep 0.2"

    output = jobs.result("shell", f"{command}; echo hunter2 # hunter2-hunter2")

    assert output == "�red € [secret:DEPLOY_TOKEN]\n[status: completed, exit code: 0]\n"
    jobs.wait_for_quiet()
    assert b"hunter2-hunter2" not in jobs.stored()


def test_what_cannot_start_leaves_no_job(folder, jobs):
    assert "non-empty" in jobs.refusal("shell", " ")
    folder.write(".ralph/config.json", "{")
    assert "not valid JSON" in jobs.refusal("shell", "true")
    folder.env["RALPH_RUN_ID"] = "20260101-000000-abcd"
    assert "does not fan out" in jobs.refusal("shell", "true")
    assert jobs.listed() == {}


def test_gc_removes_finished_jobs_and_no_id_is_used_again(folder, jobs):
    jobs.start("shell", "sleep 600")
    for _ in range(2):
        jobs.result("shell", "echo done")

    assert folder.ralph("gc", "--older-than", "0s").out == "Removed 0 runs and 1 job.\n"
    assert jobs.start("shell", "true") == "shell-4"
    assert list(jobs.listed()) == ["shell-1", "shell-3", "shell-4"]


def test_listing_imports_nothing_heavy(folder):
    command = [sys.executable, "-X", "importtime", "-m", "ralph", "job", "list"]
    trace = subprocess.run(command, cwd=folder.path, env=folder.env, capture_output=True, text=True, check=True).stderr

    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "ralph.jobs.registry" in imported
    assert not imported & {"msgspec", "asyncio", "rich", "mcp", "jinja2"}
