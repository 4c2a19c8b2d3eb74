"""`ralph answer`: giving the user's reply to the next attempt at work that is held up."""

from pathlib import Path

from msgspec import structs

from ralph.errors import Refusal
from ralph.events import RoundStarted, TaskAnswered, TaskParked
from ralph.launch.steering import checked_text
from ralph.launch.task_history import find_task
from ralph.store.database import Database, storable
from ralph.store.keys import SAVED_TASK, TASK_PROGRESS, Advice
from ralph.store.orders import Order, send_order
from ralph.store.runs import find_run, live_runs
from ralph.store.stored_run import StoredRun
from ralph.store.tree_store import TreeStore
from ralph.store.user_instructions import user_instructions_for
from ralph.util.text import listed, one_line
from ralph.views.held_up import HeldUp
from ralph.views.items import OBJECTIVE_ID, Item


def answer_task(database: Database, tree: Path, name: str, text: str, wanted: str | None) -> str:
    """Answers the task with this id or key, or the objective, and says what will come of it."""
    text = checked_text(text, "An answer")
    run, item = _held_up_item(database, tree, name, wanted)
    is_live = any(live.series_key == run.series_key for live in live_runs(database))
    with database.transaction():
        user_instructions_for(run).advise(item.key, Advice("answer", text, _question(run, item)))
        _make_ready(TreeStore(database, run.work_tree), item.key)
        run.add_event(TaskAnswered(item.key, text, task=item.task))
        if run.status == "running":
            send_order(database, run.id, Order("unpark", task=item.task or "", key=item.key))
    then = "The live run takes it up." if is_live else HeldUp(database, run.tree).about_resuming(run, "carries on")
    return f"The next attempt at {_name_of(run, item)} gets your answer. {then}"


def note_for_later(database: Database, tree: Path, task_id: str, text: str, wanted: str | None) -> str:
    """Aims a note at a task while no run is live."""
    text = checked_text(text, "A note")
    task, _, run = find_task(database, tree, task_id, wanted)
    if task.mark != "open":
        raise Refusal(f"{task.id} is {task.mark}, so no agent would read the note.")
    user_instructions_for(run).advise(task.key, Advice("note", text))
    return f"Each attempt at {task.id} will get your note. No run is live now."


def _held_up_item(database: Database, tree: Path, name: str, wanted: str | None) -> tuple[StoredRun, Item]:
    """Where two backlogs have the id, it is the task of the later run."""
    chosen = find_run(database, tree, wanted)
    items = HeldUp(database, chosen.tree if wanted else storable(tree)).items()
    items = [(run, item) for run, item in items if item.key and (not wanted or run.series_key == chosen.series_key)]
    names = {name, name.upper(), f"#{name}"}  # A shell takes an issue's `#6` for a comment.
    if named := [(run, item) for run, item in items if names & {item.task or OBJECTIVE_ID, item.key}]:
        return max(named, key=lambda pair: pair[0].started)
    waiting = list(dict.fromkeys(item.task or OBJECTIVE_ID for _, item in items))
    others = f"These do: {listed(waiting)}." if waiting else "Nothing here does."
    raise Refusal(
        f'No task "{one_line(name)}" waits for an answer. {others} '
        "`ralph note --task` advises an open task, and `ralph redo` rejects a finished one."
    )


def _name_of(run: StoredRun, item: Item) -> str:
    """With its title, since an id that is a position may have moved."""
    named: list[TaskParked | RoundStarted] = [*run.events(TaskParked), *run.events(RoundStarted)]
    titles = (event.title for event in named if event.key == item.key)
    return " - ".join(filter(None, [item.task, one_line(next(titles, ""), 80)])) if item.task else "the objective"


def _question(run: StoredRun, item: Item) -> str:
    """What the user is replying to. That stays the same if they answer twice."""
    if parked := [event for event in run.events(TaskParked) if (event.key or run.key_of(event)) == item.key]:
        return parked[-1].reason
    blocker = run.result.report.blocker if run.result and run.result.report and not item.task else ""
    return blocker or item.text


def _make_ready(store: TreeStore, key: str) -> None:
    """Gives the task its usual place in the order, and has an agent called even if its saved work was finished."""
    if progress := store.get(TASK_PROGRESS.of(key)):
        store.set(TASK_PROGRESS.of(key), structs.replace(progress, park_reason=""))
    if saved := store.get(SAVED_TASK.of(key)):
        store.set(SAVED_TASK.of(key), structs.replace(saved, done_report=None))
