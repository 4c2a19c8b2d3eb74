import json
import os
import re
import shutil

import pytest
from click.testing import CliRunner

from ralph.cli.ticket import ticket


def run(*args: str, stdin: str | None = None):
    return CliRunner().invoke(ticket, args, input=stdin, catch_exceptions=False)


def output(*args: str, stdin: str | None = None) -> list[str]:
    result = run(*args, stdin=stdin)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def error(*args: str) -> str:
    result = run(*args)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr.strip()


def test_create_writes_the_layout_of_tk(folder, write):
    write("epic-1")
    (new,) = output(
        *["create", "Fix: login", "-d", "Why.", "--design", "How.", "--acceptance", "Works.", "-t", "bug"],
        *["-p", "0", "-a", "Kim Lee", "--external-ref", "gh-1", "--parent", "epic", "--tags", "ui,api"],
    )
    assert re.fullmatch(r"mp-[a-z0-9]{4}", new)
    assert re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "NOW", (folder / f"{new}.md").read_text()) == (
        f"---\nid: {new}\nstatus: open\ndeps: []\nlinks: []\ncreated: NOW\ntype: bug\npriority: 0\n"
        "assignee: Kim Lee\nexternal-ref: gh-1\nparent: epic-1\ntags: [ui, api]\n---\n"
        "# Fix: login\n\nWhy.\n\n## Design\n\nHow.\n\n## Acceptance Criteria\n\nWorks.\n"
    )


def test_only_a_good_create_starts_a_folder(folder):
    folder.rmdir()
    assert error("ls").startswith("Error: no .tickets directory found")
    assert error("create", "-p", "9").startswith("Error: invalid priority '9'")
    assert error("create", "--parent", "x") == "Error: ticket 'x' not found"
    assert not folder.exists()
    (new,) = output("create")
    assert output("ls") == [f"{new}  [open] - Untitled"]


def test_tickets_dir_names_the_folder(folder, monkeypatch):
    monkeypatch.setenv("TICKETS_DIR", "work/issues")
    assert error("ready") == "Error: tickets directory 'work/issues' does not exist"
    (new,) = output("create", "Elsewhere")
    assert (folder.parent / "work" / "issues" / f"{new}.md").exists()


def test_status_commands(write):
    path = write("ab-1234")
    for command, status in [("start", "in_progress"), ("close", "closed"), ("reopen", "open")]:
        assert output(command, "23") == [f"Updated ab-1234 -> {status}"]
        assert f"\nstatus: {status}\n" in path.read_text()
    assert output("status", " ab-1234 ", "closed") == ["Updated ab-1234 -> closed"]
    assert error("status", "ab", "x") == "Error: invalid status 'x'. Must be one of: open in_progress closed"


def test_an_exact_id_wins_and_a_shared_part_is_ambiguous(write):
    write("ab-1")
    write("ab-1.1")
    write("named-otherwise", id="zz-9")
    assert output("close", "ab-1") == ["Updated ab-1 -> closed"]
    assert output("close", "z-9") == ["Updated zz-9 -> closed"]
    assert error("close", "ab") == "Error: ambiguous ID 'ab' matches multiple tickets"


@pytest.mark.parametrize("ticket_id", ["../outside", "{project}/outside", "*", ""])
def test_an_id_cannot_leave_the_folder(folder, write, ticket_id):
    outside = shutil.copy(write("a"), folder.parent / "outside.md")
    ticket_id = ticket_id.format(project=folder.parent)
    assert error("close", ticket_id) == f"Error: ticket '{ticket_id}' not found"
    assert "status: open" in outside.read_text()


def test_lists(write):
    write("a", priority=3, assignee="Kim", deps="[old]")
    write("b", priority=1, status="in_progress", tags="[ui, api]")
    write("c", deps="[old, a, gone]")
    write("held", status="deferred")
    write("old", status="closed")
    os.utime(write("older", status="closed"), (0, 0))
    assert output("ready") == ["b        [P1][in_progress] - Do b", "a        [P3][open] - Do a"]
    assert output("ready", "-a", "Kim") == ["a        [P3][open] - Do a"]
    assert output("blocked") == ["c        [P2][open] - Do c <- [a, gone]"]
    assert output("closed") == ["old      [closed] - Do old", "older    [closed] - Do older"]
    assert output("closed", "--limit=1") == ["old      [closed] - Do old"]
    assert output("ls", "-T", "api") == output("list", "--tag=ui") == ["b        [in_progress] - Do b"]
    assert output("ls", "--status=open") == [
        "a        [open] - Do a <- [old]",
        "c        [open] - Do c <- [old, a, gone]",
    ]


def test_a_malformed_ticket_is_named_and_left_alone(write):
    write("good")
    broken = write("bad", deps="[")
    content = broken.read_bytes()
    result = run("ready")
    assert result.stdout == "good     [P2][open] - Do good\n"
    assert result.stderr.startswith(f"Warning: {broken}, line 4: ")
    assert error("close", "bad").startswith(f"Error: {broken}, line 4: ")
    assert output("edit", "bad") == [f"Edit ticket file: {broken}"]
    assert broken.read_bytes() == content


def test_dependencies(write):
    write("a", deps="[b.1, gone]")
    write("b")
    assert output("dep", "a", "b") == ["Added dependency: a -> b"]
    assert output("dep", "a", "b") == ["Dependency already exists"]
    assert output("undep", "a", "b") == ["Removed dependency: a -/-> b"]
    assert output("undep", "a", "gone") == ["Removed dependency: a -/-> gone"]
    assert (run("undep", "a", "b").exit_code, run("undep", "a", "b").stdout) == (1, "Dependency not found\n")
    assert error("dep", "a", "a") == "Error: ticket 'a' cannot depend on itself"
    assert output("blocked") == ["a        [P2][open] - Do a <- [b.1]"]


def test_a_tree_shows_each_ticket_where_it_is_deepest(write):
    for ticket_id, deps in {"a": "b, d, z", "b": "c", "c": "d, a", "d": "", "z": ""}.items():
        write(ticket_id, deps=f"[{deps}]")
    assert output("dep", "tree", "a") == [
        "a [open] Do a",
        "├── z [open] Do z",
        "└── b [open] Do b",
        "    └── c [open] Do c",
        "        └── d [open] Do d",
    ]
    assert output("dep", "tree", "--full", "a")[2:] == [
        "├── b [open] Do b",
        "│   └── c [open] Do c",
        "│       └── d [open] Do d",
        "└── d [open] Do d",
    ]


def test_cycles_count_only_unclosed_tickets(write):
    write("a", deps="[c]")
    write("b", deps="[c]")
    write("c", deps="[b]")
    assert output("dep", "cycle") == [
        "Cycle 1: b -> c -> b",
        "  b        [open] Do b",
        "  c        [open] Do c",
    ]
    output("close", "c")
    assert output("dep", "cycle") == ["No dependency cycles found"]


def test_a_chain_may_be_longer_than_the_recursion_limit(write):
    for number in range(1200):
        write(f"t{number}", deps=f"[t{(number + 1) % 1200}]")
    assert len(output("dep", "tree", "t0")) == len(output("dep", "cycle")) - 1 == 1200


def test_links_go_both_ways(write):
    a, b, _ = write("a"), write("b"), write("c")
    assert output("link", "a", "b", "c") == ["Added 6 link(s) between 3 tickets"]
    assert output("link", "a", "b") == ["All links already exist"]
    assert output("unlink", "a", "b") == ["Removed link: a <-> b"]
    assert "links: [c]" in a.read_text() and "links: [c]" in b.read_text()
    assert (run("unlink", "a", "b").exit_code, run("unlink", "a", "b").stdout) == (1, "Link not found\n")


def test_show_adds_the_relatives(write):
    path = write("a", deps="[b]", links="[gone]", parent="b")
    write("b")
    write("c", deps="[a]", parent="a")
    assert run("show", "a").stdout == path.read_text().replace("parent: b", "parent: b  # Do b") + (
        "\n## Blockers\n\n- b [open] Do b\n\n## Blocking\n\n- c [open] Do c\n"
        "\n## Children\n\n- c [open] Do c\n\n## Linked\n\n- gone [missing]\n"
    )


def test_notes_come_from_arguments_or_standard_input(write):
    path = write("a")
    assert output("add-note", "a", "- first", "note") == ["Note added to a"]
    output("add-note", "a", stdin="second\n")
    stamp = r"\*\*[\d-]+T[\d:]+Z\*\*"
    assert re.search(rf"\n## Notes\n\n{stamp}\n\n- first note\n\n{stamp}\n\nsecond\n\Z", path.read_text())


def test_query_gives_both_dialects_alike(folder, write):
    write("a", assignee='Kim "K" Lee')
    (folder / "b.md").write_text('+++\nid = "b"\nblocked-by = ["a"]\npriority = 1\n+++\n# B\n')
    assert [json.loads(line) for line in output("query")] == [
        {"id": "a", "status": "open", "deps": [], "links": [], "priority": "2", "assignee": 'Kim "K" Lee'},
        {"id": "b", "blocked-by": ["a"], "priority": "1", "deps": ["a"]},
    ]


@pytest.mark.parametrize("command", ["ls", "ready", "show a", "dep tree a", "query"])
def test_no_escape_sequence_reaches_the_terminal(write, command):
    write("a", "Red \x1b[31mtitle\x1b]0;window\x07", "\x9b2J", assignee="\x1b[2J")
    printed = CliRunner().invoke(ticket, command, color=True).output
    assert printed and not set(printed) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    ("phase", "complexity", "then", "left"),
    [
        ("plan", "complex", "complex", ["plan.previous.md", "research.draft", "research.md"]),
        ("research", "simple", "medium", ["plan.previous.md", "research.previous.md"]),
    ],
)
def test_redo_sets_aside_that_phase_and_the_later_ones(folder, write, phase, complexity, then, left):
    path = write("a", status="closed", complexity=complexity)
    artifacts = folder / "artifacts" / "a"
    artifacts.mkdir(parents=True)
    for name in ("research.md", "research.draft", "plan.md", "plan.draft", "summary.md"):
        (artifacts / name).write_text(name)
    assert output("redo", "a", "--from", phase) == [f"Reopened a at {phase}"]
    assert sorted(file.name for file in artifacts.iterdir()) == [*left, "summary.previous.md"]
    assert (artifacts / "plan.previous.md").read_text() == "plan.md"
    assert "status: open" in path.read_text() and f"complexity: {then}" in path.read_text()
