"""The checks that a project's CI runs beyond those that Ralph has, for the user to accept."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ralph.errors import Refusal
from ralph.util.paths import work_tree_of
from ralph.verify.ci.github import github_steps
from ralph.verify.ci.gitlab import gitlab_steps
from ralph.verify.ci.purpose import Purpose, purpose_of, purpose_of_script
from ralph.verify.ci.shell import Command, commands_in
from ralph.verify.ci.steps import Step, load
from ralph.verify.project_files import node_scripts

_READERS = {
    ".github/workflows/*.yml": github_steps,
    ".github/workflows/*.yaml": github_steps,
    ".gitlab-ci.yml": gitlab_steps,
}
_MOST_STEPS = 20_000  # Aliases and matrices let a small file stand for millions.
_LONGEST_COMMAND = 500
_UNKNOWN_VALUE = re.compile(r"\$(?!\(|\{?(HOME|PATH|PWD)\b)[\w{]")


class Offer(NamedTuple):
    command: str  # One printable line, to be run in the project's folder.
    source: str  # The CI file, from the top of the repository.


class CiChecks(NamedTuple):
    offers: list[Offer]
    incomplete: list[Offer]  # These need a value or a folder that only CI has.
    unreadable: list[str]  # A sentence for each file.


def read_ci(project: Path, checks: Sequence[str]) -> CiChecks:
    """Gives one command for each purpose that `checks` do not serve."""
    root, here, found = work_tree_of(project), project.resolve(), CiChecks([], [], [])
    candidates: list[tuple[Offer, Purpose]] = []
    scripts_in = functools.cache(functools.partial(_scripts_in, here))
    for pattern, reader in _READERS.items():
        for file in sorted(filter(os.path.isfile, root.glob(pattern))):
            source = str(file.relative_to(root))
            try:
                steps = list(itertools.islice(reader(load(file)), _MOST_STEPS + 1))
                if len(steps) > _MOST_STEPS:
                    raise Refusal(f"it stands for more than {_MOST_STEPS:,} steps")
            except Refusal as why:
                found.unreadable.append(f"Ralph could not read {source}: {why}.")
                continue
            for step in dict.fromkeys(steps):
                checks_of_step = _checks(step, root, here, scripts_in)
                candidates += [(Offer(line, source), purpose) for line, purpose in checks_of_step]
    served = [purpose for check in checks for purpose in map(purpose_of, commands_in(check)) if purpose]
    for offer, purpose in sorted(candidates, key=lambda pair: _needs_ci(pair[0], pair[1], here)):
        if not any(other.covers(purpose) for other in served):
            served.append(purpose)
            (found.incomplete if _needs_ci(offer, purpose, here) else found.offers).append(offer)
    return found


def _needs_ci(offer: Offer, purpose: Purpose, project: Path) -> bool:
    has_folder = os.path.isdir(project / purpose.folder)  # noqa: PTH112 (`is_dir` raises for a name that is too long)
    return bool(_UNKNOWN_VALUE.search(offer.command)) or not has_folder


def _checks(
    step: Step, root: Path, project: Path, scripts_in: Callable[[str], dict[str, str]]
) -> Iterator[tuple[str, Purpose]]:
    """The step's checks as lines for the project's folder. One that runs anywhere but in or under it is left out."""
    for words, place in commands_in(step.script, step.folder):
        folder = os.path.relpath(root / place, project)
        line = " ".join(words) if folder == "." else f"cd {shlex.quote(folder)} && {' '.join(words)}"
        # What the user accepts must be exactly what they were shown.
        can_be_shown = line.isprintable() and len(line) <= _LONGEST_COMMAND
        if can_be_shown and not folder.startswith(".."):
            command = Command(words, folder)
            if purpose := purpose_of(command) or purpose_of_script(command, scripts_in):
                yield line, purpose


def _scripts_in(project: Path, folder: str) -> dict[str, str]:
    try:
        return node_scripts(project / folder)
    except OSError:
        return {}
