"""YAML front matter, read and edited one `key: value` entry at a time.

tk writes values unquoted, so a YAML parser would reject `assignee: @kim` and drop
`external-ref: #12`. Plain values and lists of them are taken literally here, which is also what
makes thousands of tickets quick to read. Any other entry goes to the YAML library.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ralph.backlog.tickets.fields import BadLine, Fields, Value

# A line at the margin with the indented or `- ` lines below it, and any comments among them.
_ENTRY = re.compile(r"^[ \t]*[^\s#].*\n(?:(?:[ \t]*(?:#.*)?\r?\n)*(?:[ \t]+[^\s#]|-\s|[\]}]).*\n)*", re.M)
_KEY = re.compile(r"""(["']?)(\w[\w ./-]*?)\1[ \t]*:""")
_COMMENT = re.compile(r"(?<!\S)#(?!\d)[^\r\n]*")  # `#12` is a reference to an issue.
_LITERAL = re.compile(r""""([^"\\\n]*)"|'([^'\n]*)'|([^"'\[{|>&!\n].*|)""")
_BLOCK_ITEM = re.compile(r"[ \t]*-[ \t]+")
_FREE_TEXT = ("assignee", "external-ref")
_NULLS = ("null", "~")


def read(header: str) -> Fields:
    fields: Fields = {}
    for entry in _ENTRY.finditer(header):
        try:
            key, value = _read_entry(entry[0])
            if key in fields:
                raise BadLine(0, f"'{key}' is given twice")
        except BadLine as fault:
            fault.line += header.count("\n", 0, entry.start())
            raise
        fields[key] = value
    return fields


def write(fields: dict[str, Value]) -> str:
    return "".join(f"{key}: {_formatted(value)}\n" for key, value in fields.items())


def with_field(header: str, key: str, value: Value, newline: str) -> str:
    for entry in _ENTRY.finditer(header):
        if _read_entry(entry[0])[0] == key:
            edited = next(edit for edit in _edits(entry[0], value, newline) if _parses_as(edit, value))
            return header[: entry.start()] + edited + header[entry.end() :]
    return f"{header}{key}: {_formatted(value)}{newline}"


@lru_cache(maxsize=1024)  # Most entries, such as `status: open`, recur in every ticket.
def _read_entry(entry: str) -> tuple[str, Any]:
    label = _KEY.match(entry)
    if not label:
        raise BadLine(0, "expected 'key: value' at the start of the line")
    key, rest = label[2].lower(), entry[label.end() :]
    if (value := _plain_value(rest)) is not None:
        return key, value
    try:
        return key, _library_value(rest)
    except BadLine:
        if key in _FREE_TEXT and rest.count("\n") == 1:
            return key, rest.strip()
        raise


def _plain_value(rest: str) -> Value | None:
    first, *below = rest.removesuffix("\n").split("\n")
    first = _uncommented(first)
    if not below and not (first.startswith("[") and first.endswith("]")):
        return _literal(first)
    if not below:
        items = [_literal(item.strip()) for item in first[1:-1].split(",")]
    elif not first:
        items = [_block_item(line) for line in below if _uncommented(line)]
    else:
        return None
    return None if None in items else [item for item in items if item]


def _uncommented(line: str) -> str:
    return _COMMENT.sub("", line).strip()


def _literal(spelling: str) -> str | None:
    if spelling in _NULLS:
        return ""
    literal = _LITERAL.fullmatch(spelling)
    return literal[literal.lastindex or 0] if literal else None


def _block_item(line: str) -> str | None:
    dash = _BLOCK_ITEM.match(line)
    return _literal(_uncommented(line[dash.end() :])) if dash else None


def _library_value(rest: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="base").load(f"key: {rest}")["key"]
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it cannot be read"
        line = min(mark.line, rest.count("\n") - 1) if mark else 0
        raise BadLine(line, f"invalid YAML: {problem}") from error


def _formatted(value: Value) -> str:
    """The value as YAML. It is unquoted, as tk needs it, unless that would read back as something else."""
    if isinstance(value, str):
        return value if _is_plain(value) else _quoted(value)
    plain = all(_is_plain(item) and "," not in item for item in value)
    return f"[{', '.join(value if plain else map(_quoted, value))}]"


def _is_plain(text: str) -> bool:
    return text.isprintable() and _plain_value(text) == text


def _quoted(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def _parses_as(entry: str, value: Value) -> bool:
    try:
        return bool(_read_entry(entry)[1] == value)
    except BadLine:
        return False


def _edits(entry: str, value: Value, newline: str) -> Iterator[str]:
    """Ways to give the entry its new value, the one that changes least first."""
    label, rest = entry.split(":", 1)
    first, *below = rest.removesuffix("\n").split("\n")
    old = _uncommented(first)
    if below and value and isinstance(value, list):
        yield f"{label}:{first}\n{_edited_block(below, value, newline)}"
    elif old and not below:
        new = _edited_inline(old, value) if isinstance(value, list) else _quoted_like(old, value)
        yield f"{label}:{rest.replace(old, new, 1)}"
    comments = _COMMENT.findall(rest)
    yield newline.join([f"{label}: {_formatted(value)}", *comments, ""])


def _quoted_like(example: str, text: str) -> str:
    return f"{example[0]}{text}{example[0]}" if example.startswith(('"', "'")) else _formatted(text)


def _edited_inline(old: str, items: list[str]) -> str:
    inside = old.removeprefix("[").removesuffix("]")
    pieces = [piece for piece in inside.split(",") if _literal(piece.strip()) in items]
    if not pieces:
        return _formatted(items)
    present = [_literal(piece.strip()) for piece in pieces]
    added = [_quoted_like(pieces[-1].strip(), item) for item in items if item not in present]
    return f"[{inside.replace(inside.strip(), ', '.join([','.join(pieces).strip(), *added]))}]"


def _edited_block(lines: list[str], items: list[str], newline: str) -> str:
    present = [_block_item(line) for line in lines]
    kept = [f"{line}\n" for line, item in zip(lines, present, strict=True) if item is None or item in items]
    dash = _BLOCK_ITEM.match(lines[-1])
    added = [f"{dash[0]}{_formatted(item)}{newline}" for item in items if dash and item not in present]
    return "".join(kept + added)
