"""Recognising a check that asks for a clean work tree, such as `go mod tidy && git diff --exit-code`.

It fails on any uncommitted work, so only a commit can show whether it passes. Other checks use `git diff` to look at
the work itself, and on a commit those would pass without seeing anything.
"""

import re

from ralph.events import CheckEnded
from ralph.util.patterns import lazy_compile

_ASKS_FOR_A_CLEAN_TREE = lazy_compile(
    r"\bgit (--\S+ )*(diff [^|;&\n]*--(exit-code|quiet)|status [^|;&\n]*(--porcelain|--short|-s)\b(?![^;&\n]*\|))"
)
_SHOWS_CHANGES = lazy_compile(r"^diff --git |^( M|[AD] |\?\?) \S", re.M)
# With nothing before it that could write them, it says that the work must not touch those paths.
_ONLY_GUARDS_PATHS = lazy_compile(r"git diff( --\S*| HEAD)* (?!HEAD\b)[^-\s&|;]")


def asks_for_a_clean_tree(result: CheckEnded) -> bool:
    """A script's commands are known only by its output."""
    if re.search(r"\bgit\b", result.command):
        return bool(_ASKS_FOR_A_CLEAN_TREE.search(result.command)) and not _ONLY_GUARDS_PATHS.match(result.command)
    return bool(_ASKS_FOR_A_CLEAN_TREE.search(result.output) or _SHOWS_CHANGES.search(result.output))
