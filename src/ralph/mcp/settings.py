"""Setting keys in a host's config, in JSON with comments or in TOML, and leaving all the rest as it is."""

import contextlib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from ralph.errors import Refusal
from ralph.util.json_text import parse_json, span_of

Settings = dict[str, Any]

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def parse_settings(text: str, path: Path) -> Settings:
    if path.suffix == ".toml":
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise Refusal(f"{path} is not valid TOML: {error}.") from error
    plain = _as_plain_json(text)
    settings = parse_json(plain, path) if plain.strip() else {}
    if not isinstance(settings, dict):
        raise Refusal(f"{path} does not hold a JSON object.")
    return settings


def with_settings(text: str, path: Path, wanted: Settings) -> str:
    """The text with `wanted` merged into it. The edit is read back, and refused if anything else changed."""
    present = parse_settings(text, path)
    expected = _merged(present, wanted, path)
    is_toml = path.suffix == ".toml"
    for edit in (_append_toml, _edit_toml) if is_toml else (_edit_json,):
        with contextlib.suppress(Refusal, TOMLKitError, ValueError):
            edited = edit(text, present, wanted) if present != expected else text
            if parse_settings(edited, path) == expected:
                return re.sub(r"\r?\n", "\r\n", edited) if text.count("\r\n") == text.count("\n") > 0 else edited
    shown = tomlkit.dumps(wanted) if is_toml else json.dumps(wanted, indent=2)
    raise Refusal(f"{path} is laid out in a way that Ralph cannot edit safely. Add this by hand:\n{shown}")


def _merged(present: Settings, wanted: Settings, path: Path) -> Settings:
    result = present | wanted
    for key, value in wanted.items():
        if isinstance(value, dict) and key in present:
            if not isinstance(present[key], dict):
                raise Refusal(f'{path}: "{key}" should hold a set of keys, and does not. Mend or remove it.')
            result[key] = _merged(present[key], value, path)
    return result


def _append_toml(text: str, present: Settings, wanted: Settings) -> str:
    """Appends the settings, which gives valid TOML only if their table is new."""
    return f"{text}\n{tomlkit.dumps(wanted)}" if text else tomlkit.dumps(wanted)


def _edit_toml(text: str, present: Settings, wanted: Settings) -> str:
    def merge_into(table: Any, settings: Settings) -> None:
        for key, value in settings.items():
            if isinstance(value, dict) and key in table:
                merge_into(table[key], value)
            elif table.get(key) != value:
                table[key] = value

    document = tomlkit.parse(text)
    merge_into(document, wanted)
    return document.as_string()


def _edit_json(text: str, present: Settings, wanted: Settings, place: tuple[str, ...] = ()) -> str:
    if not _as_plain_json(text).strip():
        text += "\n{}\n" if text else "{}\n"
    for key, value in reversed(wanted.items()):
        if key not in present:
            text = _with_first_member(text, place, key, value)
        elif isinstance(value, dict):
            text = _edit_json(text, present[key], value, (*place, key))
        elif present[key] != value:
            old = span_of(_as_plain_json(text), (*place, key))
            text = text[: old.start] + json.dumps(value) + text[old.stop :]
    return text


def _with_first_member(text: str, place: tuple[str, ...], key: str, value: object) -> str:
    """Inserts a member at the start of an object, where no comment or trailing comma is in the way."""
    plain = _as_plain_json(text)
    span = span_of(plain, place)
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    lines = f"{json.dumps(key)}: {json.dumps(value, indent=step)}".split("\n")
    member = "".join(f"\n{step * (len(place) + 1)}{line}" for line in lines)
    after = "," if plain[span][1:-1].strip() else "\n" + step * len(place)
    return text[: span.start + 1] + member + after + text[span.start + 1 :]


def _as_plain_json(text: str) -> str:
    """The text with blanks for comments and trailing commas, so that every position stays the same."""
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)
    return text
