"""Giving an order to a live run, from a terminal or the dashboard, and saying what will come of it."""

import time
from pathlib import Path

from ralph import events
from ralph.errors import Refusal
from ralph.process.lock import is_holding
from ralph.store.projects import checkout_path
from ralph.store.runs import StoredRun, Verb, run_by_id
from ralph.util.text import listed, one_line
from ralph.views.progress import RunProgress

MAX_NOTE_CHARS = 4000
_CONFIRMATIONS: dict[Verb, str] = {
    "note": "The next round of run {run} will get your note.",
    "pause": "Run {run} will pause after this round. `ralph resume` carries on.",
    "resume": "Run {run} goes on.",
    "stop": "Stopping run {run}.",
    "stop-after-round": "Run {run} will stop after this round.",
    "skip": "Run {run} skips {text}. It stays open for the next run, and any work on it is saved.",
    "retry-now": "Run {run} tries again now.",
}


def steer(run: StoredRun, verb: Verb, text: str = "") -> str:
    """Sends an order to a live run, and returns a confirmation. Refuses one that could have no effect."""
    if run.status != "running":
        raise Refusal(f"Run {run.id} is no longer running ({run.status}).")
    if verb == "note" and not 0 < len(text := text.strip()) <= MAX_NOTE_CHARS:
        raise Refusal(f"A note must have between 1 and {MAX_NOTE_CHARS:,} characters.")
    if verb == "skip":
        _require_open_task(run, text)
    if verb == "retry-now" and not RunProgress.of(run).waiting:
        raise Refusal(f"Run {run.id} is not waiting for a limit or an outage.")
    run.order(verb, text)
    return _CONFIRMATIONS[verb].format(run=run.id, text=text)


def wait_for_end(run: StoredRun) -> StoredRun:
    """Returns once another run could start in the same work tree."""
    tree = checkout_path(Path(run.tree), run.own_branch) if run.own_branch else Path(run.tree)
    while (run := run_by_id(run.database, run.id)).status == "running" or is_holding(tree, run.id):
        time.sleep(0.05)
    return run


def pending_stop(run: StoredRun) -> str | None:
    """`pause`, `stop-after-round` or `stop`, if the run has taken such an order and it still holds."""
    in_effect: set[str] = set()
    for order in run.events(events.Steered):
        in_effect = in_effect - {"pause"} if order.verb == "resume" else in_effect | {order.verb}
    return next((verb for verb in ("stop", "stop-after-round", "pause") if verb in in_effect), None)


def _require_open_task(run: StoredRun, task_id: str) -> None:
    if run.kind not in ("run", "do"):
        raise Refusal(f"Run {run.id} has no tasks to skip. `ralph stop` ends it.")
    progress = RunProgress.of(run)
    still_open = [task.id for task in progress.remaining]
    maybe_new = task_id and task_id not in progress.tasks and progress.paused  # The list is read on resuming.
    if task_id not in still_open and not maybe_new:
        others = f" These are open: {listed(still_open)}." if still_open else ""
        raise Refusal(f'Run {run.id} has no open task "{one_line(task_id)}" to skip.{others}')
