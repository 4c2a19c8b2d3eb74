"""Reading JSON, and editing it in place so that every other byte stays as its author left it."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

from ralph.errors import Refusal
from ralph.util.files import content_of

JsonPath = Sequence[str | int]  # The keys and positions that lead to a value.

_LINE_WIDTH = 80
_PADDING = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_decode_at = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | int
    lead: int  # Where the white space before it starts.
    start: int
    value_start: int


def parse_json(text: str, source: Path | str) -> Any:
    if not text.strip():
        raise Refusal(f"{source} is empty.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Refusal(f"{source} is not valid JSON: {error.msg} ({place}).{_hint(error)}") from error
    except RecursionError as error:
        raise Refusal(f"{source} is nested too deeply to read (the limit is about 1,000 levels).") from error
    except ValueError as error:
        raise Refusal(f"{source} is not valid JSON: {error}.") from error


def _hint(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return " JSON has no comments."
    if rest.startswith(("]", "}")) and before.endswith(","):
        return " Remove the comma before it."
    if rest.startswith(("'", "“", "”", "‘")):
        return ' JSON needs straight double quotes (").'
    return " Remove the Markdown fence." if rest.startswith("```") else ""


def with_value(text: str, place: JsonPath, key: str, value: object) -> str:
    """The text with `key` set in the object at `place`: replaced where it is, else added at the end."""
    members = list(_members(text, _find(text, place)))
    if existing := [member for member in members if member.key == key]:
        start = existing[-1].value_start  # Of duplicate keys, the last one counts.
        return text[:start] + _dump(value, text) + text[_end_of(text, start) :]
    last = members[-1]
    end = _end_of(text, last.value_start)
    colon = text[_end_of(text, last.start) : last.value_start]
    lead = text[last.lead : last.start] or colon.partition(":")[2]
    return f"{text[:end]},{lead}{json.dumps(key)}{colon}{_dump(value, text)}{text[end:]}"


def span_of(text: str, place: JsonPath) -> slice:
    """Where the value at `place` stands in the text."""
    start = _find(text, place)
    return slice(start, _end_of(text, start))


def with_items(text: str, place: JsonPath, index: int, items: Sequence[object]) -> str:
    """The text with `items` inserted at `index` in the non-empty array at `place`, laid out like it."""
    members = list(_members(text, _find(text, place)))
    example = members[min(index, len(members) - 1)]
    lead = text[example.lead : example.start]
    inner = text[example.start + 1 : _skip(_PADDING, text, example.start + 1)]
    indent = inner.rpartition("\n")[2].removeprefix(lead.rpartition("\n")[2]) if "\n" in inner else None
    line_break = ("\r\n" if "\r\n" in inner else "\n") + lead.rpartition("\n")[2]
    laid_out = [_dump(item, text, indent) for item in items]
    if '["' in text:
        laid_out = [_with_short_arrays(item, margin=lead.rpartition("\n")[2]) for item in laid_out]
    laid_out = [item.replace("\n", line_break) for item in laid_out]
    if index < len(members):
        return text[: example.start] + "".join(f"{item},{lead}" for item in laid_out) + text[example.start :]
    end = _end_of(text, example.value_start)
    return text[:end] + "".join(f",{lead}{item}" for item in laid_out) + text[end:]


def new_document(value: object, project: Path) -> bytes:
    """JSON for a file in the project. Beside a package.json it is laid out as JavaScript's formatters require."""
    manifest = content_of(project / "package.json")
    indent = re.search(rb'^[ \t]+(?=")', manifest or b"", re.M)
    text = json.dumps(value, indent=indent[0].decode() if indent else 2, ensure_ascii=False)
    return f"{text if manifest is None else _with_short_arrays(text)}\n".encode()


def _with_short_arrays(text: str, margin: str = "") -> str:
    """Puts each array of plain values on one line, where that fits after the margin."""

    def on_one_line(array: re.Match[str]) -> str:
        line = array["start"] + re.sub(r"\n[ \t]*", " ", array["items"]).lstrip() + array["end"]
        columns = sum(1 + (east_asian_width(letter) in "WF") for letter in (margin + line).expandtabs(2))
        return line if columns <= _LINE_WIDTH else array[0]

    return re.sub(r"(?m)^(?P<start>.*\[)(?P<items>(\n[ \t]*[^\s\[\]{}].*)+?)\n[ \t]*(?P<end>\],?)$", on_one_line, text)


def _dump(value: object, like: str, indent: str | None = None) -> str:
    escapes = like.isascii() and "\\u" in like
    dumped = json.dumps(value, ensure_ascii=escapes, indent=indent)
    return dumped.encode(errors="backslashreplace").decode()  # Half a surrogate pair stays an escape.


def _find(text: str, place: JsonPath) -> int:
    position = _skip(_PADDING, text, 0)
    for step in place:
        matches = (member.value_start for member in _members(text, position) if member.key == step)
        position = next(matches) if isinstance(step, int) else list(matches)[-1]
    return position


def _members(text: str, opening: int) -> Iterator[_Member]:
    lead = opening + 1
    start = _skip(_PADDING, text, lead)
    index = 0
    while text[start] not in "]}":
        key, value_start = index, start
        if text[opening] == "{":
            key, key_end = _decode_at(text, start)
            value_start = _skip(_SEPARATOR, text, key_end)
        yield _Member(key, lead, start, value_start)
        end = _end_of(text, value_start)
        start = _skip(_SEPARATOR, text, end)
        lead = text.find(",", end, start) + 1
        index += 1


def _end_of(text: str, start: int) -> int:
    return _decode_at(text, start)[1]


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    return match.end() if (match := pattern.match(text, position)) else position
