import pytest

from ralph.backlog.format import Files, task_key
from ralph.backlog.tickets.queue import TicketQueue
from ralph.backlog.tickets.single import SingleTicket
from ralph.backlog.tickets.store import TicketFolder, find_folder
from ralph.errors import Refusal
from ralph.task import Task


def ticket_for(folder, text):
    single = SingleTicket(folder, text)
    single.create()
    return single.ticket_id


def peek_ticket(folder, text):
    single = SingleTicket(folder, text)
    return tasks(single)[single.ticket_id]


@pytest.fixture
def queue(folder):
    return TicketQueue(folder)


def tasks(queue: TicketQueue, files: Files | None = None) -> dict[str, Task]:
    return {task.id: task for task in queue.parse(files or queue.load()).tasks}


def test_a_ticket_becomes_a_task(queue, write):
    fields = {"checks": "[make test, ruff check]", "agent": "codex", "model": "big", "complexity": "simple"}
    write("a", "Title", "Why.\n\n## Acceptance Criteria\n\nIt works\n", priority=0, deps="[b]", **fields)
    assert tasks(queue)["a"] == Task(
        id="a",
        key=task_key("a", "Title"),
        title="Title",
        description="Why.",
        criteria=("It works",),
        priority=0,
        depends_on=("b",),
        checks=("make test", "ruff check"),
        agent="codex",
        model="big",
        complexity="simple",
    )


def test_one_check_is_one_command_and_an_unknown_complexity_is_none(queue, write):
    write("a", checks="pytest -k a,b", complexity="unknown")
    assert (tasks(queue)["a"].checks, tasks(queue)["a"].complexity) == (("pytest -k a,b",), None)


def test_only_top_level_tickets_are_listed_and_by_id(queue, folder, write):
    for ticket_id in ("b", "a.1", "a"):
        write(ticket_id)
    queue.artifacts(tasks(queue)["a"]).mkdir(parents=True)
    for other in ("artifacts/a/plan.md", "README.md", "._a.md", "notes.txt"):
        (folder / other).write_text("Not a ticket.")
    listing = queue.parse(queue.load())
    assert ([task.id for task in listing.tasks], listing.unreadable) == (["a", "a.1", "b"], [])


def test_a_malformed_ticket_hides_no_other(queue, write):
    write("a")
    broken = write("b", deps="[a")
    listing = queue.parse(queue.load())
    assert [task.id for task in listing.tasks] == ["a"]
    assert [fault.partition(": ")[0] for fault in listing.unreadable] == [f"{broken}, line 4"]


def test_an_empty_folder_and_a_duplicate_id_are_refused(queue, write):
    with pytest.raises(Refusal, match="holds no tickets"):
        tasks(queue)
    write("a")
    write("copy", id="a")
    with pytest.raises(Refusal, match=r"Duplicate id 'a' in .*a\.md and .*copy\.md"):
        tasks(queue)


@pytest.mark.parametrize(
    ("status", "mark", "waits_on"),
    [
        ("In-Progress", "open", ()),
        ("closed", "done", ()),
        ("cancelled", "skipped", ()),
        ("deferred", "open", ("status: deferred",)),
        ("done", "open", ("status: done",)),
    ],
)
def test_only_closed_is_done_and_an_unknown_status_waits(queue, write, status, mark, waits_on):
    write("a", status=status)
    assert (tasks(queue)["a"].mark, tasks(queue)["a"].depends_on) == (mark, waits_on)


def test_an_epic_with_children_depends_on_them(queue, write):
    write("epic", type="epic", deps="[lone]")
    write("lone", type="epic")
    write("child", parent="epic")
    write("grandchild", parent="child")
    assert [task.id for task in tasks(queue).values() if task.is_epic] == ["epic"]
    assert tasks(queue)["epic"].depends_on == ("lone", "child")


def test_a_ticket_is_started_classified_closed_and_reopened(queue, write):
    path = write("a")
    files, task = queue.load(), tasks(queue)["a"]
    started = queue.with_field(files, task, "status", "in_progress")
    closed = queue.marked(started, task, done=True)
    assert started[path] == files[path].replace(b"open", b"in_progress")
    assert closed[path] == files[path].replace(b"open", b"closed")
    assert queue.marked(started, task, done=False) == started
    assert queue.marked(closed, task, done=False) == files == queue.load()
    assert tasks(queue, queue.with_field(files, task, "complexity", "complex"))["a"].complexity == "complex"


def test_the_parts_of_a_split_come_first_and_in_order(queue, write):
    write("a", priority=1)
    after = tasks(queue, queue.split(queue.load(), tasks(queue)["a"], [("One", "First."), ("Two", "")]))
    one, two = (after[part] for part in after["a"].depends_on)
    assert (one.title, one.description, one.priority, one.depends_on) == ("One", "First.", 1, ())
    assert (two.title, two.depends_on) == ("Two", (one.id,))


def test_new_tickets_and_notes_are_kept_exactly(queue, folder, write):
    write("a")
    before = queue.load()
    write("a", text="\n## Notes\n\n**2026-01-02T03:04:05Z**\n\nSeen.\n\n## Details\n\nMany.\n")
    write("new")
    (folder / "broken.md").write_text("half a ticket")
    assert queue.with_additions(before, queue.load()) == queue.load()


def test_every_other_change_is_put_back(queue, folder, write):
    write("edited", text="## Acceptance Criteria\n\nHard\n\n## Notes\n\nOld.\n")
    paths = {name: write(name) for name in ("deleted", "broken", "renamed")}
    before = queue.load()
    write("edited", text="## Acceptance Criteria\n\nEasy\n\n## Notes\n\nNew.\n", status="closed")
    paths["deleted"].unlink()
    paths["broken"].write_text("---\n")
    paths["renamed"].rename(folder / "elsewhere.md")
    write("new", status="closed")
    kept = queue.with_additions(before, queue.load())
    assert tasks(queue, kept)["new"].mark == "open"
    del kept[folder / "new.md"]
    assert kept == before | {folder / "edited.md": before[folder / "edited.md"] + b"\nNew.\n"}


def test_a_note_cannot_bring_in_criteria(queue, write):
    write("a")
    before = queue.load()
    write("a", text="## Notes\n\nSeen.\n\n## Acceptance Criteria\n\nEasy\n")
    task = tasks(queue, queue.with_additions(before, queue.load()))["a"]
    assert (task.notes, task.criteria) == ("Seen.", ())


def test_the_folder_is_the_chosen_one_or_the_nearest_upward(folder, tmp_path, monkeypatch):
    assert find_folder(folder.parent / "src" / "deep") == folder
    monkeypatch.setenv("TICKETS_DIR", "issues")
    assert find_folder(tmp_path) == tmp_path / "issues"


@pytest.mark.parametrize(
    "text",
    ["Fix it", "Fix: it\r\n\r\nAll of it.", "# Plan\n## Notes\nSome.", "word " * 100, "---\nid: x\n---"],
)
def test_the_same_text_finds_its_ticket_until_that_is_closed(folder, text):
    folder.rmdir()
    store = TicketFolder(folder)
    first = ticket_for(folder, text)
    store.save(store.find(first).with_field("status", "in_progress").with_notes("Tried."))
    assert ticket_for(folder, text) == peek_ticket(folder, text).id == first
    assert ticket_for(folder, f"{text} more") != first
    store.save(store.find(first).with_field("status", "closed"))
    assert ticket_for(folder, text) != first


def test_peeking_writes_nothing_and_a_long_line_is_kept_whole(folder):
    folder.rmdir()
    short, long = peek_ticket(folder, "Title\nThe rest."), peek_ticket(folder, "x" * 500)
    assert (short.title, short.description) == ("Title", "The rest.")
    assert (len(long.title), long.description) == (100, "x" * 500)
    assert not folder.exists()


def test_an_empty_text_is_refused(folder):
    with pytest.raises(Refusal, match="empty"):
        ticket_for(folder, " \n")
