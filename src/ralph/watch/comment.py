"""Ralph's one comment on an issue: its state for people, and hidden at its start the record for Ralph."""

import base64
import re
import zlib

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from ralph.publish.markup import markdown_text
from ralph.store.watched import IssueRecord, IssueTask, WatchedIssue
from ralph.util.text import printable, without_references

MARK = "<!-- ralph:"  # All of Ralph's comments begin so. Its login cannot tell them apart, as that may be a person's.
RECORD_MARK = f"{MARK}record "
_MOST_RECORD_BYTES = 1 << 20
_RECORD = re.compile(rf"{RECORD_MARK}([A-Za-z0-9+/=]+) -->")


def _text(text: str, limit: int = 2000) -> str:
    return without_references(markdown_text(text, limit))


def _block(text: str) -> str:
    return "\n".join(f"    {line}" for line in without_references(printable(text)).splitlines())


_TEMPLATES = Environment(
    loader=PackageLoader("ralph.watch"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"text": _text, "block": _block}


def comment_for(issue: WatchedIssue) -> str:
    record = base64.b64encode(zlib.compress(msgspec.json.encode(issue.record))).decode()
    return f"{RECORD_MARK}{record} -->\n\n{_TEMPLATES.get_template('comment.md').render(issue=issue).strip()}"


def short_description(record: IssueRecord) -> str:
    """For a pull request whose runs are in another machine's history."""
    return _TEMPLATES.get_template("description.md").render(task=record.tasks[-1]).strip()


def reply_for(task: IssueTask) -> tuple[str, str]:
    """The mark by which the reply is known again, and its text."""
    answer = _block(task.summary) if "\n" in task.summary else _text(task.summary, len(task.summary))
    return f"{MARK}reply {task.key} -->", f"**Ralph changed nothing.**\n\n{answer}"


def record_in(comment: str) -> IssueRecord | None:
    try:
        packed = base64.b64decode(found[1]) if (found := _RECORD.match(comment)) else b""
        return msgspec.json.decode(zlib.decompressobj().decompress(packed, _MOST_RECORD_BYTES), type=IssueRecord)
    except (ValueError, zlib.error, msgspec.DecodeError):
        return None
