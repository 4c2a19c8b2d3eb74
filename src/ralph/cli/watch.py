"""`ralph watch`."""

import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ralph.calls.control import Control
from ralph.cli.common import ignore_write_errors, json_flag, say, say_json
from ralph.cli.flags import Duration, agent_flags, check_flags, flags_given, options_from, phase_flags, rounds_flag
from ralph.cli.grouped_help import GroupedHelp
from ralph.jobs.supervisor import require_no_round
from ralph.process.signals import on_stop_signal
from ralph.store.watched import WatchedIssue
from ralph.trackers.base import TrackerUnavailable
from ralph.watch.context import open_context
from ralph.watch.request import DEFAULT_INTERVAL, WatchRequest
from ralph.watch.watcher import Watcher, WatchResult, line_about

_ABOVE_ZERO = click.FloatRange(0, 2**53, min_open=True)


@click.command(cls=GroupedHelp)
@click.option("--once", is_flag=True, help="Do all that is due, and exit.")
@click.option("--dry-run", is_flag=True, help="Say which issues would be taken, and why not the others.")
@click.option("--background", is_flag=True, help="Run as a job that outlives this terminal.")
@click.option("--interval", type=Duration(), default=DEFAULT_INTERVAL, help="How often to ask the tracker (1m).")
@click.option("--parallel", type=int, default=1, metavar="N", help="Work on up to this many issues at once.")
@click.option("--base", metavar="BRANCH", help="The branch that pull requests go into (the remote's default).")
@click.option("--max-daily-cost", type=_ABOVE_ZERO, metavar="USD", help="The most for all issues in any 24 hours.")
@agent_flags
@rounds_flag
@check_flags
@phase_flags
@json_flag
def watch(background: bool, as_json: bool, **flags: Any) -> None:
    """Turn each issue that a writer has labelled into a pull request, and act on the feedback there.

    --max-cost and --max-tokens are for each issue, over all its runs. The other limits are for each run.
    """
    own = {name: flags.pop(name) for name in ("once", "dry_run", "interval", "max_daily_cost")}
    request = WatchRequest(folder=str(Path.cwd()), options=options_from(flags), given=flags_given(), **own)
    if not request.interval:
        raise click.UsageError("--interval must be above zero.")
    require_no_round()
    if background and not request.dry_run:
        from ralph.cli.job import start
        from ralph.jobs.watch import WatchWork

        start(WatchWork(request), Path.cwd(), as_json=as_json)
        return
    control = Control()
    try:
        with on_stop_signal(control.stop), open_context(request, lambda: control.stopped, _narrate) as context:
            _narrate(f'Watching {context.repository} for issues with the label "{context.tracker.connection.label}".')
            result = Watcher(context, request, lambda: control.stopped).run()
    except TrackerUnavailable as outage:
        _narrate(str(outage))
        result = WatchResult([], [str(outage)])
    with ignore_write_errors(sys.stdout):
        _show(result, as_json=as_json)
    sys.exit(130 if control.stopped else 4 if result.faults else 0)


def _narrate(text: str) -> None:
    with ignore_write_errors(sys.stderr):
        say(text, err=True)


def _show(result: WatchResult, *, as_json: bool) -> None:
    if as_json:
        say_json({"issues": list(map(_as_dict, result.issues)), "faults": result.faults})
    elif result.issues or not result.faults:
        say("\n".join(map(line_about, result.issues)) or "No open issue has the label.")


def _as_dict(issue: WatchedIssue) -> dict[str, object]:
    about = {"id": issue.id, "title": issue.title, "url": issue.url, "state": issue.state, "detail": issue.detail}
    return about | {"pullRequest": issue.record.pull_request or None, "usage": msgspec.to_builtins(issue.record.usage)}
