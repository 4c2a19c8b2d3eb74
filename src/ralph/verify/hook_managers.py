"""The programs that manage a project's git hooks, which a check may also start by itself."""

import re
from collections.abc import Iterator

from ralph.util.patterns import lazy_compile
from ralph.verify.command_text import TextOf

_PRE_COMMIT, _LEFTHOOK = "pre[-_]commit|prek", "lefthook"
_PROGRAMS_BY_SETTINGS = {
    **dict.fromkeys((".pre-commit-config.yaml", ".pre-commit-config.yml"), _PRE_COMMIT),
    **dict.fromkeys(("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml"), _LEFTHOOK),
}
_HOOK_COMMAND = lazy_compile(r"""\b(?:entry|run)"?: *["']?([^\n"',}#]*[^\s"',}#])""")

RUNS_HOOKS = f"({_PRE_COMMIT}|{_LEFTHOOK}) run"  # A pattern for both Python and `git grep -E`.


def is_hook_settings(path: str) -> bool:
    return path in _PROGRAMS_BY_SETTINGS or path.rpartition("/")[0] == ".husky"


def hooks_run_by(text: str, text_of: TextOf) -> Iterator[tuple[str, list[str]]]:
    """The settings file of each hook manager that the text starts, with the commands of its hooks."""
    for name, programs in _PROGRAMS_BY_SETTINGS.items():
        if re.search(rf"\b({programs})( run\b| *$)", text, re.M) and (settings := text_of(name)):
            yield name, _HOOK_COMMAND.findall(settings)


def commands_in_settings(text_of: TextOf) -> list[str]:
    """The commands of the hooks of every hook manager that the project has set up."""
    return [command for name in _PROGRAMS_BY_SETTINGS for command in _HOOK_COMMAND.findall(text_of(name))]
