"""Wording a task's commit message."""

import re
import textwrap
from collections.abc import Sequence

import msgspec
from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment
from msgspec import structs

from ralph.errors import Refusal
from ralph.log import Log
from ralph.outcomes import Continued, Passed
from ralph.prompts import TEMPLATE_ERRORS
from ralph.report import Report
from ralph.task import Task
from ralph.util.masking import Secrets, map_strings
from ralph.util.text import LIST_MARKER, keep_start, one_line, printable, without_references

_WIDTH = 72
_PUNCTUATION = ".,;:… "
_TRAILER_OR_CODE = re.compile(r"[A-Z][A-Za-z]*(-[A-Za-z]+)+: |(Closes|Fixes|Refs):? | {4}|\t")
_EXAMPLE_TASK = Task("US-001", "key", "A title", description="A text.", criteria=("A criterion",), checks=("true",))
_EXAMPLE_REPORT = Report("complete", "A summary.", evidence=("Evidence.",), learnings=("A lesson.",))


class CommitMessages:
    def __init__(self, template: str | None) -> None:
        """`template` is the config's `commitMessage`. One that cannot work is refused now, before any call."""
        try:
            environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
            self._template = environment.from_string(template) if template else None
            if self._template:
                self._template.render(task=_EXAMPLE_TASK, report=_EXAMPLE_REPORT)
        except TemplateSyntaxError as error:
            raise Refusal(f'"commitMessage" in the config, line {error.lineno}: {error.message}') from error
        except TEMPLATE_ERRORS as error:
            raise Refusal(f'"commitMessage" in the config cannot be filled in: {error}') from error

    def to_try(self, task: Task, accepted: Passed | Continued, trailer: str, log: Log) -> list[str]:
        """The usual message, and then one for a hook that refuses it."""
        if task.is_from_a_tracker:
            report = msgspec.convert(map_strings(without_references, msgspec.to_builtins(accepted.report)), Report)
            task = structs.replace(
                task, title=without_references(task.title), description=without_references(task.description)
            )
            accepted = structs.replace(accepted, report=report)
        usual = self._from_template(task, accepted.report, log) or _default(task, accepted)
        kind = "feat" if isinstance(accepted, Passed) else "chore"
        title = task.title if task.id else accepted.report.summary
        return _usual_and_conventional(usual, kind, title, task, trailer)

    def _from_template(self, task: Task, report: Report, log: Log) -> str:
        try:
            return self._template.render(task=task, report=report).strip() if self._template else ""
        except TEMPLATE_ERRORS as error:
            log.warn(f'"commitMessage" cannot be filled in for {task.label}, so the default is used: {error}')
            return ""


def reopening_messages(task: Task, why: str, taken_out: Sequence[str], trailer: str) -> list[str]:
    """For the commit that opens a task again: the usual message, and then one for a hook that refuses it."""
    kind = "revert" if taken_out else "chore"
    fate = f"This takes out {', '.join(commit[:7] for commit in taken_out)}." if taken_out else "Its code stays."
    usual = "\n\n".join(filter(None, [f"{kind}: reopen {task.id} - {task.title}", why, fate]))
    return _usual_and_conventional(usual, kind, f"reopen {task.title}", task, trailer)


def _usual_and_conventional(usual: str, kind: str, title: str, task: Task, trailer: str) -> list[str]:
    """Secrets are masked first, since wrapping may split one. A word that the task itself uses is no secret."""
    mask = Secrets().mask_unless_a_word
    usual, title = (mask(printable(text), f"{task.id} {task.text}") for text in (usual, title))
    messages = [_wrapped(usual), _conventional(kind, title, task)]
    return [_with_trailer(message, trailer) if trailer else message for message in messages]


def _with_trailer(message: str, trailer: str) -> str:
    """Adds to the message's trailers, if it ends in some. Git reads only those of the last paragraph."""
    _, body, last = message.rstrip("\n").rpartition("\n\n")
    has_trailers = body and all(re.match(r"[\w-]+: ", line) for line in last.split("\n"))
    return message.rstrip("\n") + ("\n" if has_trailers else "\n\n") + f"{trailer}\n"


def _default(task: Task, accepted: Passed | Continued) -> str:
    if task.id:
        members = "".join(f"\n- {member.id} - {member.title}" for member in task.group)
        body = keep_start(accepted.report.summary, 2000) + (members and f"\n{members}")
        return f"feat: {task.id} - {task.title}\n\n{body}"
    kind = "feat" if isinstance(accepted, Passed) else "wip"
    return f"{kind}: {one_line(accepted.report.summary, 66)}\n\nToward: {task.title}"


def _conventional(kind: str, title: str, task: Task) -> str:
    """The strictest form of a conventional commit: a short subject that starts in lower case, and no body."""
    first, _, rest = (one_line(title).rstrip(_PUNCTUATION) or "finish the task").partition(" ")
    subject = textwrap.wrap(f"{kind}: {first.lower()} {rest}", _WIDTH)[0].rstrip(_PUNCTUATION)
    return f"{subject}\n\nRefs: {one_line(task.id)}\n" if task.id else f"{subject}\n"


def _wrapped(message: str) -> str:
    """Breaks the body's long lines. Trailers, indented code and single words, such as links, stay whole."""
    subject, *body = message.split("\n")
    return "\n".join([subject, *map(_wrapped_line, body), ""])


def _wrapped_line(line: str) -> str:
    if len(line) <= _WIDTH or _TRAILER_OR_CODE.match(line):
        return line
    indent = " " * bullet.end() if (bullet := re.match(rf" *{LIST_MARKER} ", line)) else ""
    return textwrap.fill(line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
