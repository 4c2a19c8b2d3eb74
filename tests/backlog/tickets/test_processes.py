import json
import shutil
import subprocess
import sys

from ralph.backlog.tickets.store import TicketFolder
from ralph.process.lock import lock_folder
from tests.support.needs import need

COMMAND = [sys.executable, "-m", "ralph", "ticket"]

# Each change reads the ticket and writes it back, so without the lock most would be lost.
MANY_CHANGES = """
import sys
from ralph.cli.ticket import ticket
for number in range(25):
    name = f"{sys.argv[1]}-{number}"
    ticket(["add-note", "shared", f"<{name}>"], standalone_mode=False)
    ticket(["dep", "shared", name], standalone_mode=False)
"""


def run(*args: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*COMMAND, *args], capture_output=True, text=True, check=False)


def test_processes_that_change_one_ticket_at_once_lose_nothing(folder, write):
    write("shared")
    names = [write(f"{writer}-{number}").stem for writer in "abc" for number in range(25)]
    writers = [subprocess.Popen([sys.executable, "-c", MANY_CHANGES, writer]) for writer in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    shared = TicketFolder(folder).find("shared")
    assert sorted(shared.deps) == sorted(names)
    assert all(f"<{name}>" in shared.body for name in names)
    assert len(list(folder.iterdir())) == len(names) + 1


def test_a_command_waits_for_the_queue_but_a_list_does_not(folder, write):
    write("a")
    with lock_folder(folder):
        closing = subprocess.Popen([*COMMAND, "close", "a"])
        assert run("ready").stdout == "a        [P2][open] - Do a\n"
        write("a", assignee="Kim")
        assert closing.poll() is None
    assert closing.wait() == 0
    assert run("closed", "-a", "Kim").stdout == "a        [closed] - Do a\n"


def test_an_error_is_one_line_and_exit_status_1(folder):
    result = run("show", "nothing")
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "Error: ticket 'nothing' not found\n")


def test_imported_issues_can_be_queried_with_a_filter(folder):
    need(shutil.which("jq"), "jq")
    (folder.parent / "issues.jsonl").write_text('{"id": "a"}\n{"id": "b", "status": "closed"}\n')
    assert "Imported 2 tickets" in run("import", "issues.jsonl").stdout
    assert json.loads(run("query", '.status == "closed"').stdout)["id"] == "b"
