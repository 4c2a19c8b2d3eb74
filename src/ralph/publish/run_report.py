"""A run's report: what needs a person, then what was done, then time and cost."""

import base64
import hashlib
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from ralph import events
from ralph.events import Result, UsageTotal
from ralph.publish.markup import html_of, markdown_code, markdown_text
from ralph.store.runs import StoredRun
from ralph.util.text import count, duration, listed, printable
from ralph.views.attention import headline, needs_you
from ralph.views.progress import RunProgress
from ralph.views.timeline import Round, last_event_time, rounds_of

_TEMPLATES = Environment(
    loader=PackageLoader("ralph.publish"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "text": markdown_text,
    "code": markdown_code,
    "duration": duration,
    "counted": count,
    "listed": listed,
}


def as_markdown(run: StoredRun, result: Result | None) -> str:
    """The report as Markdown. The result is passed in because a pull request is opened before it is stored."""
    progress, until = RunProgress.of(run), last_event_time(run)
    rounds = rounds_of(run, until)
    by_task: defaultdict[str | None, list[Round]] = defaultdict(list)
    for round_ in rounds:
        by_task[round_.task].append(round_)
    return _TEMPLATES.get_template("report.md").render(
        run=run,
        result=result,
        status=result.status if result else run.status,
        headline=headline(result) if result else "",
        answers_only=run.kind in ("prd", "review"),
        started=datetime.fromtimestamp(run.started).astimezone(),
        project=Path(run.tree).name,
        run_started=run.last(events.RunStarted),
        progress=progress,
        needs_you=needs_you(run, result),
        done=list(run.events(events.TaskDone)),
        last_report=run.last(events.Reported),
        rounds=rounds,
        rounds_by_task=by_task,
        no_usage=UsageTotal(),
        remaining=progress.remaining,
        warnings=list(dict.fromkeys(note.message for note in run.events(events.Notice) if note.level == "warning")),
        seconds=until - run.started,
        waited=sum(wait.ended - wait.started for round_ in rounds for wait in round_.waits),
    )


def as_html(run: StoredRun) -> str:
    """The report as one HTML file that loads and runs nothing. Its policy allows only its own style sheet."""
    style = _TEMPLATES.get_template("report.css").render()
    return _TEMPLATES.get_template("report.html").render(
        title=printable(run.label),
        status=run.status,
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        body=html_of(as_markdown(run, run.result)),
    )
