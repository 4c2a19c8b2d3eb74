"""TOML front matter, as basic-ralph writes it."""

import re
import tomllib
from datetime import date
from typing import Any

from ralph.backlog.tickets.fields import BadLine, Fields, Value

_STRING = r'"[^"\\\x00-\x1f\x7f]*"'
_FLAT_LINE = re.compile(rf"^([A-Za-z_-]+) = (?:({_STRING}|[0-9])|(\[(?:{_STRING}(?:, {_STRING})*)?\]))\r?$", re.M)


def read(header: str) -> Fields:
    # basic-ralph writes only these flat lines, and tomllib takes too long over thousands of tickets.
    flat = {
        key: items.split('"')[1::2] if items else value.strip('"') for key, value, items in _FLAT_LINE.findall(header)
    }
    if len(flat) == header.count("\n"):
        return flat
    try:
        return {key: _as_text(value) for key, value in tomllib.loads(header).items()}
    except (ValueError, RecursionError) as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise BadLine(int(line[1]) - 1 if line else 0, f"invalid TOML: {problem}") from error


def with_field(header: str, key: str, value: Value, newline: str) -> str:
    import tomlkit
    from tomlkit.items import Array

    document = tomlkit.parse(header)
    old = document.get(key)
    if old is None:
        line = f"{key} = {tomlkit.item(value).as_string()}{newline}"
        # At the end, a key would belong to the last table.
        return header + line if key in read(header + line) else line + header
    if isinstance(old, Array) and isinstance(value, list):
        for index in reversed(range(len(old))):
            if str(old[index]) not in value:
                del old[index]
        present = [str(item) for item in old]
        old.extend(item for item in value if item not in present)
    else:
        document[key] = value
    edited = document.as_string()
    return edited if "\n" in header.replace(newline, "") else re.sub(r"\r?\n", newline, edited)


def _as_text(value: object) -> Any:
    match value:
        case list():
            return [_as_text(item) for item in value]
        case dict():
            return {key: _as_text(item) for key, item in value.items()}
        case bool():
            return str(value).lower()
        case date():
            return value.isoformat()
    return str(value)
