"""Giving an order to a live run, from a terminal or the dashboard, and saying what will come of it."""

import json
import time
from typing import Any

from ralph import events
from ralph.calls.policy import OBJECTIVE_POLICY
from ralph.calls.selector import AgentSelector, UsageNotReported
from ralph.config import load_settings
from ralph.errors import Refusal
from ralph.options import Request, validate_options
from ralph.process.lock import is_holding
from ralph.store.keys import Advice
from ralph.store.orders import Order, Verb, send_order
from ralph.store.runs import run_by_id
from ralph.store.stored_run import StoredRun
from ralph.store.user_instructions import user_instructions_for
from ralph.util.text import listed, one_line, printable
from ralph.views.progress import RunProgress

MAX_NOTE_CHARS = 4000
_REPLY_SECONDS = 10
_POLL_SECONDS = 0.05
_CONFIRMATIONS: dict[Verb, str] = {
    "pause": "Run {run} will pause after this round. `ralph resume` carries on.",
    "stop": "Stopping run {run}.",
    "stop-after-round": "Run {run} will stop after this round. Until then, `ralph resume` takes that back.",
    "retry-now": "Run {run} tries again now.",
}


def steer(run: StoredRun, verb: Verb, text: str = "", task_id: str | None = None) -> str:
    """Sends an order to a live run, and returns a confirmation. Refuses one that could have no effect.

    `text` is a note, or the id of the task to skip or unpark. `task_id` aims a note.
    """
    if run.status != "running":
        raise Refusal(f"Run {run.id} is no longer running ({run.status}).")
    match verb:
        case "note":
            return _note(run, checked_text(text, "A note"), task_id)
        case "resume":
            return resume_live_run(run, {})
        case "skip":
            return _skip(run, text)
        case "unpark":
            return _unpark(run, text)
        case "retry-now" if not RunProgress.of(run).waiting:
            raise Refusal(f"Run {run.id} is not waiting for a limit or an outage.")
    send_order(run.database, run.id, Order(verb))
    return _CONFIRMATIONS[verb].format(run=run.id)


def resume_live_run(run: StoredRun, limits: dict[str, Any]) -> str:
    """Ends or withdraws a pause, with any new limits. Refuses if the run finds that it cannot go on."""
    progress = RunProgress.of(run)
    if progress.pending_stop == "stop":
        raise Refusal(f"Run {run.id} is stopping. Once it has ended, `ralph resume` carries on.")
    if "all" in limits:
        raise Refusal(f"Run {run.id} is live, so --all cannot count its tasks. Give a number with --max-rounds.")
    if limits:
        request = run.request().resumed(limits)
        validate_options(options := request.options, run.kind)
        _require_usage_reporting(request)
        if run.kind == "loop":
            OBJECTIVE_POLICY.require_within_ceiling(options)
        run.replace_options(options)
        send_order(run.database, run.id, Order("limits", json.dumps(limits)))
    send_order(run.database, run.id, Order("resume"))
    if progress.pause and (problem := _why_still_paused(run, progress.pause)):
        raise Refusal(f"Run {run.id} is still paused: {problem}")
    return f"Run {run.id} goes on{', with the new limits' if limits else ''}."


def _require_usage_reporting(request: Request) -> None:
    """Refuses a limit that the run's agents could not keep. Other refusals may be due to this shell's PATH."""
    try:
        if request.calls_agents_here:
            AgentSelector(load_settings(request.project, request.options, request.kind))
    except Refusal as refusal:
        if isinstance(refusal, UsageNotReported):
            raise


def checked_text(text: str, what: str) -> str:
    """What the user has written for an agent. One that is too long is refused, and never cut."""
    text = printable(text.replace("\r\n", "\n")).strip()
    if text in ("TEXT", "WHY"):
        raise Refusal(f'Write your own words in place of "{text}".')
    if not 0 < len(text) <= MAX_NOTE_CHARS:
        raise Refusal(f"{what} must have between 1 and {MAX_NOTE_CHARS:,} characters, and this has {len(text):,}.")
    return text


def wait_for_end(run: StoredRun) -> StoredRun:
    """Returns once another run could start in the same work tree."""
    while (run := run_by_id(run.database, run.id)).status == "running" or is_holding(run.work_tree, run.id):
        time.sleep(_POLL_SECONDS)
    return run


def _note(run: StoredRun, text: str, task_id: str | None) -> str:
    """The note is stored here, so that it is not lost with the run. The order only has the run record it."""
    key = _key_of_open_task(run, task_id, "for a note") if task_id is not None else ""
    with run.database.transaction():
        if key:
            user_instructions_for(run).advise(key, Advice("note", text))
        else:
            user_instructions_for(run).add_note(text)
        send_order(run.database, run.id, Order("note", text, task_id or "", key) if key else Order("note", text))
    return (
        f"Each attempt at {task_id} will get your note."
        if key
        else f"The next round of run {run.id} will get your note."
    )


def _skip(run: StoredRun, task_id: str) -> str:
    if run.kind not in ("run", "do"):
        raise Refusal(f"Run {run.id} has no tasks to skip. `ralph stop` ends it.")
    progress = RunProgress.of(run)
    maybe_new = task_id and progress.paused and progress.key_for(task_id) not in progress.tasks
    key = "" if maybe_new else _key_of_open_task(run, task_id, "to skip", parked_too=False)
    send_order(run.database, run.id, Order("skip", task=task_id, key=key))
    return f"Run {run.id} skips {task_id}. It stays open for the next run, and any work on it is saved."


def _unpark(run: StoredRun, task_id: str) -> str:
    progress = RunProgress.of(run)
    if (key := progress.key_for(task_id)) not in {*progress.parked, *progress.to_skip}:
        raise Refusal(f'Run {run.id} has not skipped or parked a task "{one_line(task_id)}".')
    send_order(run.database, run.id, Order("unpark", task=task_id, key=key))
    return f"Run {run.id} will work on {task_id} after all."


def _key_of_open_task(run: StoredRun, task_id: str, purpose: str, *, parked_too: bool = True) -> str:
    progress = RunProgress.of(run)
    over = progress.done if parked_too else progress.done | progress.parked.keys()
    still_open = {row.id: row.key for key, row in progress.tasks.items() if row.state != "skipped" and key not in over}
    if task_id not in still_open:
        others = f" These are open: {listed(list(still_open))}." if still_open else ""
        raise Refusal(f'Run {run.id} has no open task "{one_line(task_id)}" {purpose}.{others}')
    return still_open[task_id]


def _why_still_paused(run: StoredRun, pause: events.Paused) -> str:
    """Waits for the run to read its backlog again, and gives any problem that it finds."""
    deadline = time.monotonic() + _REPLY_SECONDS
    while time.monotonic() < deadline and run_by_id(run.database, run.id).status == "running":
        if (again := run.last(events.Paused)) and again.at > pause.at:
            return again.problem
        if (resumed := run.last(events.Resumed)) and resumed.at > pause.at:
            break
        time.sleep(_POLL_SECONDS)
    return ""
