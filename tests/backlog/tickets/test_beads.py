import json

import pytest

from ralph.backlog.tickets.beads import Imported, import_issues
from ralph.backlog.tickets.queue import as_task
from ralph.backlog.tickets.store import TicketFolder
from ralph.errors import Refusal


@pytest.fixture
def store(folder):
    return TicketFolder(folder)


def export(store: TicketFolder, *lines: dict | str):
    source = store.folder.parent / "issues.jsonl"
    source.write_text("\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    return source


def edges(**types: str) -> list[dict]:
    return [{"depends_on_id": target, "type": kind} for target, kind in types.items()]


def test_an_issue_keeps_its_text_and_relations(store):
    issue = {
        "id": "bd-1.2",
        "title": "Fix: it",
        "description": "Why.",
        "design": "How.",
        "acceptance_criteria": "- Works",
        "notes": "Seen.",
        "comments": [{"text": "Again.", "created_at": "2026-01-02T03:04:05Z"}],
        "status": "blocked",
        "priority": 0,
        "assignee": None,
        "labels": ["ui"],
        "dependencies": edges(first="Blocks ", epic="parent-child", other="related", origin="discovered-from"),
    }
    result = import_issues(store, export(store, issue, "", {"id": "other"}))
    assert result.dropped_relations == ["discovered-from"]
    ticket = store.find("bd-1.2")
    task = as_task(ticket)
    assert (task.title, task.description, task.criteria) == (
        "Fix: it",
        "Why.\n\n## Design\n\nHow.",
        ("Works",),
    )
    assert task.notes == "Seen.\n\n**2026-01-02T03:04:05Z**\n\nAgain."
    assert (ticket.status, ticket.priority, ticket.deps, ticket.text("parent")) == (
        "open",
        0,
        ["first"],
        "epic",
    )
    assert (ticket.items("tags"), ticket.items("links")) == (["ui"], ["other"])
    assert store.find("other").items("links") == ["bd-1.2"]


def test_what_is_not_work_is_left_out_and_only_an_open_gate_still_blocks(store):
    source = export(
        store,
        {"id": "deleted"},
        {"id": "deleted", "status": "tombstone"},
        {"id": "event", "issue_type": "event", "status": "closed"},
        {"id": "gate", "issue_type": "gate", "status": "open"},
        {"_type": "memory", "key": "k"},
        {"id": "work", "dependencies": edges(deleted="blocks", event="blocks", gate="blocks")},
    )
    assert import_issues(store, source) == Imported(["work"], already_there=0, left_out=3, dropped_relations=[])
    assert store.find("work").deps == ["gate"]


def test_importing_twice_adds_and_changes_nothing(store):
    source = export(store, '\ufeff{"id": "a"}')
    import_issues(store, source)
    store.save(store.find("a").with_field("status", "closed"))
    assert import_issues(store, source) == Imported([], already_there=1, left_out=0, dropped_relations=[])
    assert store.find("a").status == "closed"


@pytest.mark.parametrize(
    "line",
    [
        '{"id": "b"',
        "[]",
        "{}",
        '{"id": "../b"}',
        '{"id": "/b"}',
        '{"id": "b", "priority": "soon"}',
        "=======",
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(store, line):
    with pytest.raises(Refusal, match=r"issues\.jsonl, line 2: "):
        import_issues(store, export(store, {"id": "a"}, line))
    assert not list(store.folder.parent.rglob("*.md"))
