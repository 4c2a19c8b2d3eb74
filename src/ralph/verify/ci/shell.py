"""Taking a shell script apart into commands that can each run alone."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-?][^{}]*)?\})")
_TOKEN = re.compile(
    r"""
      \#[^\n]*                                                             # A comment.
    | <<-?[ ]*['"]?(?P<end>\w+)(?s:.*?)(?:\n[ \t]*(?P=end)$|\Z)            # A here-document.
    | \w+\+?=\([^()]*\)                                                  # An array.
    | (?:\d|&)?[<>]+&?[ ]*(?:'[^']*'|[^\s;&|()])*                         # A redirection.
    | (?P<operator>&&|\|\||[;&|()\n])
    | (?P<word>(?:\$\{\{[^\n]{0,500}?\}\}|\$\((?:[^()]|\([^()]*\))*+\)|'[^']*'|"(?:\\.|[^"\\])*+"|\\.|[^\s;&|()<>])+)
    """,
    re.X | re.M,
)
_KEYWORDS = {"then", "else", "do", "{", "time"}


class Command(NamedTuple):
    words: tuple[str, ...]  # As they were written, with their quotes, after the variables that are set for it.
    folder: str


def commands_in(script: str, folder: str = "") -> Iterator[Command]:
    """Each command whose failure fails the script, in the folder and with the variables that earlier lines gave it."""
    exported: list[str] = []
    folders = [folder]  # One for each open subshell or `pushd`.
    for words, ending in _split(script):
        match words:
            case ["cd", place]:
                folders[-1] = posixpath.join(folders[-1], place.strip("'\""))
            case ["pushd", place]:
                folders.append(posixpath.join(folders[-1], place.strip("'\"")))
            case ["popd"]:
                folders = folders[:-1] or folders
            case ["export", *assignments]:
                exported += [word for word in assignments if ASSIGNMENT.match(word) and "$" not in word]
            case ["if", "!", *condition] if condition:  # Its failure is handled, as a rule with a message and `exit 1`.
                yield Command((*exported, *condition), posixpath.normpath(folders[-1]))
            case _ if ending == ")" and len(folders) == 1:  # A pattern of a `case`.
                pass
            case [_, *_] if ending not in ("|| true", "|| :", "&"):
                yield Command((*exported, *words), posixpath.normpath(folders[-1]))
        if ending in ("(", ")"):
            folders = [*folders, folders[-1]] if ending == "(" else folders[:-1] or folders


def with_variables(script: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), script)


def _split(script: str) -> Iterator[tuple[list[str], str]]:
    """The words of each command, and what ends it. Of a pipeline, only the first command counts."""
    script = script.replace("\\\n", " ") + "\n"
    words: list[str] = []
    piped = False
    for token in _TOKEN.finditer(script):
        if token["word"] and (words or token["word"] not in _KEYWORDS):
            words.append(token["word"])
        elif ending := token["operator"]:
            ignored = ending == "||" and re.match(r"\s*(true\b|:)", script[token.end() : token.end() + 20])
            yield [] if piped else words, f"|| {ignored[1]}" if ignored else ending
            words, piped = [], ending == "|"
