"""A workflow as it is handed to its process: read and checked, with what it is to be run with."""

import json
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from ralph.calls.selector import AgentSelector
from ralph.config import load_settings
from ralph.errors import Refusal
from ralph.options import Options
from ralph.util.files import read_limited
from ralph.util.text import printable

DEFAULT_CONCURRENCY = 4
NEEDS_MAIN = "must define `async def main(args)`"


@dataclass(frozen=True)
class Script:
    path: Path
    source: bytes  # As it was at the start, whatever an agent does to the file.
    args: Any
    folder: Path
    options: Options
    concurrency: int

    @property
    def name(self) -> str:
        return self.path.stem

    def compile(self) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


def read_script(
    file: str, args: Any, folder: Path, options: Options = Options(), concurrency: int = DEFAULT_CONCURRENCY
) -> Script:
    """Reads a script, and refuses one that could not run, without running any of it."""
    if "\0" in file:
        raise Refusal("A workflow's path cannot hold a NUL character.")
    path = folder / file
    script = Script(path, read_limited(path), args, folder, options, concurrency)
    try:
        names = script.compile().co_names
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        place = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise Refusal(f"The workflow does not parse: {file}{place}: {getattr(error, 'msg', error)}.") from error
    if "main" not in names:
        raise Refusal(f"The workflow {file} {NEEDS_MAIN}.")
    settings = load_settings(folder, options)
    if options != Options():  # Otherwise a script that calls no agent needs none.
        AgentSelector(settings)
    return script


def as_json(value: object) -> str:
    """The value as indented JSON, with escapes if printing would otherwise drop a character."""
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    return text if printable(text) == text else json.dumps(value, indent=2)
