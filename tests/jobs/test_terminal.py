import sys

import pytest

from tests.jobs.support import SPAWNER, Jobs
from tests.support.project import wait_until

DONE = "[status: completed, exit code: 0]\n"
WAITING = "[status: completed, waiting for input]\n"


def test_a_terminal_is_real_and_keeps_its_state(folder, jobs):
    (folder.path / "sub").mkdir()
    assert jobs.result("send", "dev", "cd sub; X=5; test -t 0 && : </dev/tty && echo real") == f"real\n{DONE}"
    assert jobs.result("send", "dev", 'echo "$X ${PWD##*/}!x"; false') == "5 sub!x\n[status: completed, exit code: 1]\n"
    assert jobs.result("send", "other", "echo [$X]") == f"[]\n{DONE}"
    assert jobs("terminals") == "dev idle\nother idle\n"

    assert jobs.result("send", "other", "exit 7").endswith("[status: completed, the terminal closed, exit code: 7]\n")
    assert jobs("close", "dev") == "closed terminal dev.\n"
    assert jobs("terminals") == "(no open terminals)\n"
    jobs.wait_for_quiet()
    assert not list((folder.base / "state/terminals").iterdir())


def test_a_send_settles_only_after_its_last_line(jobs):
    text = "PS1='(venv) '; for n in 1 2\ndo echo $n; done\necho 'exit code: 0'; sleep 0.5\nyes | head -1"

    assert jobs.result("send", "dev", text) == f"1\n2\nexit code: 0\ny\n{DONE}"


def test_a_program_that_asks_is_answered_by_the_next_send(jobs):
    assert jobs.result("send", "dev", "read -e -p 'name? ' name").endswith(f"name? \n{WAITING}")
    jobs.result("send", "dev", "Ada")
    assert jobs.result("send", "dev", 'echo "hello $name') == f"(no new output)\n{WAITING}"
    assert jobs.result("send", "dev", '"') == f"hello Ada\n\n{DONE}"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows a plain blocked read.")
def test_a_plain_read_counts_as_waiting(jobs):
    assert jobs.result("send", "dev", "cat\nechoed") == f"echoed\n{WAITING}"
    assert jobs.result("send", "dev", "\x04").endswith(DONE)


@pytest.mark.parametrize(
    "command",
    ["touch up; sleep 600", pytest.param("sh -c 'trap \"\" INT TERM; touch up; sleep 600'", marks=pytest.mark.slow)],
)
def test_a_kill_interrupts_the_command_and_keeps_the_session(folder, jobs, command):
    jobs.start("send", "dev", f"X=5\n{command}\ntouch never")
    jobs.wait_for_file()
    assert "busy with job terminal-1" in jobs.refusal("send", "dev", "true")

    assert jobs("kill", "terminal-1") == "stopped job terminal-1 [status: killed, cancelled by the user]\n"
    assert "sleep" not in [process.name() for process in folder.processes()]
    assert jobs.result("send", "dev", "echo $X") == f"5\n{DONE}"
    assert not folder.has("never")


def test_what_is_printed_between_sends_opens_the_next(folder, jobs):
    folder.env["MY_TOKEN"] = "hunter2-hunter2"
    jobs.result("send", "dev", "(until test -e go; do sleep 0.02; done; echo late $MY_TOKEN; touch up) &")
    del folder.env["MY_TOKEN"]
    folder.write("go")
    jobs.wait_for_file()

    assert jobs.result("send", "dev", "echo now").startswith("late [secret:MY_TOKEN]\nnow\n")


def test_closing_a_busy_terminal_ends_all_that_runs_in_it(folder, jobs):
    jobs.start("send", "dev", SPAWNER)
    jobs.wait_for_file()

    jobs("close", "dev")

    assert not folder.processes()
    assert jobs.listed()["terminal-1"]["detail"] == "cancelled by the user"


def test_a_killed_host_leaves_nothing_and_the_name_is_free_again(jobs):
    jobs.start("send", "dev", SPAWNER)
    jobs.wait_for_file()

    jobs.process("SELECT process FROM terminals").kill()

    jobs.wait_for_quiet()
    assert jobs("output", "terminal-1").endswith("[status: failed, its terminal died]\n")
    assert jobs.result("send", "dev", "echo again") == f"again\n{DONE}"


def test_a_killed_supervisor_takes_its_command_along(folder, jobs):
    jobs.start("send", "dev", "X=5; sh -c 'touch up; exec sleep 600'")
    jobs.wait_for_file()

    jobs.supervisor("terminal-1").kill()

    assert jobs.result("send", "dev", "echo $X") == f"5\n{DONE}"
    assert jobs.listed()["terminal-1"]["status"] == "failed"
    wait_until(lambda: "sleep" not in [process.name() for process in folder.processes()])


def test_bad_sends_are_refused(folder, jobs):
    assert "name is 1 to 64" in jobs.refusal("send", "../x y", "true")
    assert "Put the text in a file" in jobs.refusal("send", "dev", "x" * 5000)
    assert 'no open terminal "dev"' in jobs.refusal("close", "dev")
    (folder.bin / "bash").unlink()
    assert "needs bash" in jobs.refusal("send", "dev", "true")
    assert jobs.listed() == {}


def test_a_key_from_a_private_file_is_masked_in_a_terminal(project):
    project.write(".env", "API_KEY=made_up_9f8e7d6c5b4a\n")
    assert "API_KEY=[secret:API_KEY]" in Jobs(project).result("send", "dev", "cat .env")
