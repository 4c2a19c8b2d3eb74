"""Bounding and cleaning text that came from an agent, a check or a task file."""

import re
from datetime import datetime

from ralph.util.patterns import lazy_compile

TRUNCATED = "… [truncated]"
LIST_MARKER = r"(?:[-*+]|\d+[.)])"  # The pattern of a Markdown bullet or item number.

_ESCAPE_SEQUENCE = lazy_compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_UNPRINTABLE = lazy_compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_REFERENCE = lazy_compile(r"((?<!\w)@(?=\w)|(?:[#!]|\bGH-|/issues/|/pulls?/)(?=\d))", re.I)
_NAMES_AN_ERROR = lazy_compile(
    r"\w*Error\b|^E |\berror\b|^FAIL(?!\t|$)|\[setup failed\]$|^--- FAIL|^not ok|panicked|^\S+\.go:\d+:\d+: "
    r"|No module named|: (command )?not found$"
)
# What npm, yarn, make, cargo, Node and the linters print after the real error, to say only that there was one.
_CLOSING_LINE = lazy_compile(
    r"npm (error|ERR!)|error Command failed|make(\[\d+\])?: \*\*\*|error: (test failed|could not compile)"
    r"|Found \d+ error|name: '\w*Error'$|error: \|-$"
)


def printable(text: str) -> str:
    """The text without anything that a terminal would obey or that cannot be encoded."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def without_references(text: str) -> str:
    """The text as it looks, but with a word joiner in whatever would notify a person or close an issue."""
    return _REFERENCE.sub("\\1\u2060", text)


def keep_start(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return (text[: max(limit - len(TRUNCATED), 0)] + TRUNCATED)[:limit]


def keep_end(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[len(text) - limit + 1 :]


def single_spaced(text: str) -> str:
    return " ".join(printable(text).split())


def one_line(text: str, limit: int = 200) -> str:
    line = single_spaced(text[: limit * 8])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def first_sentence(text: str) -> str:
    """The start of the text, up to the end of a sentence or a paragraph, without its full stop."""
    return single_spaced(re.split(r"\.\s+(?=[A-Z])|\n\s*\n", text[:2000].strip(), maxsplit=1)[0]).removesuffix(".")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: list[str], most: int = 10) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (seconds, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)


def dollars(amount: float) -> str:
    """In cents, unless that would make it nothing."""
    return f"${amount:.1g}" if 0.0001 <= amount < 0.005 else f"${amount:,.2f}"


def slug(text: str, limit: int = 60) -> str:
    """A name that is safe as one part of a path or of a git ref."""
    return re.sub(r"[\W_]+", "-", text)[:limit].strip("-") or "unnamed"


def gist(details: str) -> str:
    """A failure's first line, and the line of its output that best says what went wrong."""
    first, _, output = details.strip().partition("\n")
    return f"{first.strip()} {last_error_line(output)}".strip()


def last_error_line(output: str) -> str:
    """The last line that names an error, or else the last. A tool's closing lines count only if nothing else does."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if _NAMES_AN_ERROR.search(line) and not _CLOSING_LINE.match(line)]
    closing = list(filter(_CLOSING_LINE.match, lines))
    return (errors or closing[:1] or lines or [""])[-1]


def clock(moment: float) -> str:
    when = datetime.fromtimestamp(moment)
    return f"{when:%H:%M:%S}" if when.date() == datetime.now().date() else f"{when:%Y-%m-%d %H:%M}"
