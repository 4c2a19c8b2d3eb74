"""A run's report: one screen with how it ended, what needs the user and a line for each task, and then the details."""

import base64
import hashlib
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from ralph import events
from ralph.publish.markup import html_of, markdown_code, markdown_text
from ralph.store.stored_run import StoredRun
from ralph.util.text import count, duration, listed, printable
from ralph.views.aftermath import aftermath_of
from ralph.views.attention import needs_you
from ralph.views.earlier_runs import done_in_earlier_runs
from ralph.views.held_up import headline
from ralph.views.progress import RunProgress
from ralph.views.task_records import task_records
from ralph.views.time_spent import in_words, time_spent
from ralph.views.timeline import last_event_time, rounds_of

_STATUS_WORDS = {"cancelled": "Stopped by you. The work is kept", "limit": "Stopped at its limit"}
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
    "round_from": lambda number, rounds: rounds[number - 1],
}


def as_markdown(run: StoredRun) -> str:
    return "\n".join(_parts(run))


def as_html(run: StoredRun) -> str:
    """The report as one HTML file that loads and runs nothing. Its policy allows only its own style sheet."""
    style, (opening, details) = _TEMPLATES.get_template("report.css").render(), _parts(run)
    sections = (section.partition("\n") for section in f"\n{details}".split("\n## ")[1:])
    return _TEMPLATES.get_template("report.html").render(
        title=printable(run.title),
        status=run.status,
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        opening=html_of(opening).replace(Markup("<td>–</td>"), Markup('<td class="none">–</td>')),
        details={heading: html_of(text) for heading, _, text in sections},
    )


def _parts(run: StoredRun) -> tuple[str, str]:
    """The opening screen and the details, as Markdown."""
    result, until = run.result, last_event_time(run)
    rounds = rounds_of(run, until)
    warnings = (note.message for note in run.events(events.Notice) if note.level == "warning")
    values = {
        "run": run,
        "result": result,
        "status": run.status,
        "status_in_words": _status_in_words(run),
        "headline": headline(result) if result else "",
        "aftermath": aftermath_of(run),
        "answers_only": run.only_answers,
        "started": datetime.fromtimestamp(run.started).astimezone(),
        "run_started": run.last(events.RunStarted),
        "progress": RunProgress.of(run),
        "needs_you": needs_you(run, result),
        "tasks": task_records(run),
        "done_earlier": done_in_earlier_runs(run),
        "last_report": run.last(events.Reported),
        "rounds": rounds,
        "warnings": list(dict.fromkeys(warning.replace("\n  | ", " ") for warning in warnings)),
        "seconds": until - run.started,
        "time_spent": in_words(time_spent(run, until)),
    }
    opening, details = (_TEMPLATES.get_template(name).render(values) for name in ("report.md", "report_details.md"))
    return opening, details


def _status_in_words(run: StoredRun) -> str:
    if not (run.result and run.status == "complete") or run.only_answers:
        is_in_part = run.status == "failed" and run.has(events.TaskDone)
        return "Failed in part" if is_in_part else _STATUS_WORDS.get(run.status, run.status.capitalize())
    reopened = count(len({rejected.key for rejected in run.events(events.TaskRejected)}), "task")
    since = f", but you have since rejected {reopened}" if run.last(events.TaskRejected) else ""
    return f"Complete, {'verified' if run.result.verified else 'unverified'}{since}"
