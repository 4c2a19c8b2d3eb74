"""Ralph's one comment on an issue: its state for people, and hidden at its start the record for Ralph."""

import base64
import re

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from ralph.publish.markup import markdown_text
from ralph.store.watched import IssueRecord, IssueTask, WatchedIssue
from ralph.util.text import printable, without_references

MARK = "<!-- ralph:"  # All of Ralph's comments begin so. Its login cannot tell them apart, as that may be a person's.
_RECORD = re.compile(rf"{MARK}record ([A-Za-z0-9+/=]+) -->")


def _text(text: str, limit: int = 2000) -> str:
    return without_references(markdown_text(text, limit))


def _block(text: str) -> str:
    return "\n".join(f"    {line}" for line in without_references(printable(text)).splitlines())


_TEMPLATES = Environment(
    loader=PackageLoader("ralph.watch"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"text": _text, "block": _block}


def comment_for(issue: WatchedIssue) -> str:
    record = base64.b64encode(msgspec.json.encode(issue.record)).decode()
    return f"{MARK}record {record} -->\n\n{_TEMPLATES.get_template('comment.md').render(issue=issue).strip()}"


def short_description(record: IssueRecord) -> str:
    """For a pull request whose runs are in another machine's history."""
    return _TEMPLATES.get_template("description.md").render(task=record.tasks[-1]).strip()


def reply_for(task: IssueTask) -> tuple[str, str]:
    """The mark by which the reply is known again, and its text."""
    return f"{MARK}reply {task.key} -->", f"**Ralph changed nothing.** {_text(task.summary)}"


def record_in(comment: str) -> IssueRecord | None:
    try:
        found = _RECORD.match(comment)
        return msgspec.json.decode(base64.b64decode(found[1]), type=IssueRecord) if found else None
    except (ValueError, msgspec.DecodeError):
        return None
