"""The checks that a project's CI runs beyond those that Ralph has, for the user to accept.

To measure it, two sets of 15 repositories were chosen before their workflows were read, three each for Python, Node,
Go, Rust and the JVM. One counts if every test, lint and type command of its workflows for a push or a pull request is
found, as written or as the same tool on the same code. That leaves out documents, spelling, security, packaging, and
repeats that turn on no further tests. No command was run. At first sight, 9 and 8 counted. The rules have since been
fitted to both sets, so a new measurement needs others than these: pytest, starlette, httpie, vue, multer, uptime-kuma,
fiber, lazygit, caddy, tracing, starship, itertools, javapoet, okio and detekt; textual, fastapi, sphinx, prettier,
date-fns, excalidraw, gh, client_golang, restic, alacritty, reqwest, zoxide, RxJava, guice and ktlint.
"""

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
from ralph.util.text import listed
from ralph.verify.ci.github import github_steps
from ralph.verify.ci.gitlab import gitlab_steps
from ralph.verify.ci.names import does_more, is_checking, is_other_work
from ralph.verify.ci.purpose import Purpose, purpose_in_check_step, purpose_of, purpose_of_script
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
# These tools of Go exit with 0 whatever they find, and each project has its own shell around them to make them fail.
_MADE_TO_FAIL = {
    'test -z "$(gofmt -l .)"': r"\b(gofmt|go fmt) ",
    "go mod tidy -diff": r"(?s)\A(?=.*\bgo mod tidy\b).*\b(git (diff|status)|changed)\b",
}
_UNKNOWN_VALUE = re.compile(r"\$(?!\(|\{?(HOME|PATH|PWD)\b)[\w{]")


class Offer(NamedTuple):
    command: str  # One printable line, to be run in the project's folder.
    source: str  # The CI file, from the top of the repository.


class CiChecks(NamedTuple):
    offers: list[Offer]
    incomplete: list[Offer]  # These need a value or a folder that only CI has.
    unreadable: list[str]  # A sentence for each file.
    unknown: list[Offer]  # Only the name of their step or job says that these are checks.


def read_ci(project: Path, checks: Sequence[str]) -> CiChecks:
    """Gives one command for each purpose that `checks` do not serve."""
    root, here, found = work_tree_of(project), project.resolve(), CiChecks([], [], [], [])
    scripts_in = functools.cache(functools.partial(_scripts_in, here))
    candidates = [
        (Offer(line, source), purpose)
        for source, step in _steps(root, found.unreadable.append)
        for line, purpose in _checks(step, root, here, scripts_in)
    ]
    accepted = [command for check in checks for command in commands_in(check)]
    served = list(filter(None, (purpose_of(command) or purpose_in_check_step(command) for command in accepted)))
    for offer, purpose in sorted(candidates, key=lambda pair: _needs_ci(pair[0], pair[1], here)):
        if not any(other.covers(purpose) for other in served):
            served.append(purpose)
            if not _needs_ci(offer, purpose, here):
                (found.offers if purpose.is_known else found.unknown).append(offer)
            elif purpose.is_known:
                found.incomplete.append(offer)
    return found


def _steps(root: Path, warn: Callable[[str], None]) -> Iterator[tuple[str, Step]]:
    """The different steps of each CI file, with that file's path."""

    @functools.cache
    def read(path: str) -> dict[str, object]:
        try:
            return load(root / path) if os.path.isfile(root / path) else {}  # noqa: PTH113 (as in `_needs_ci`)
        except Refusal as why:
            raise Refusal(f"{why}, in {os.path.normpath(path)}") from why

    for pattern, reader in _READERS.items():
        for file in sorted(filter(os.path.isfile, root.glob(pattern))):
            source = str(file.relative_to(root))
            try:
                steps = list(itertools.islice(reader(load(file), read), _MOST_STEPS + 1))
                if len(steps) > _MOST_STEPS:
                    raise Refusal(f"it stands for more than {_MOST_STEPS:,} steps")
            except Refusal as why:
                warn(f"Ralph could not read {source}: {why}.")
                continue
            if unread := list(dict.fromkeys(step.unread for step in steps if _may_check(step.unread))):
                warn(f"Ralph cannot read {listed(unread)}, which {source} uses. Add any check that is there yourself.")
            yield from ((source, step) for step in dict.fromkeys(steps))


def _may_check(used: str) -> bool:
    return "/" in used and is_checking(used.rpartition("/")[2]) and not is_other_work(re.sub(r"\bci\b", "", used))


def _needs_ci(offer: Offer, purpose: Purpose, project: Path) -> bool:
    has_folder = os.path.isdir(project / purpose.folder)  # noqa: PTH112 (`is_dir` raises for a name that is too long)
    return bool(_UNKNOWN_VALUE.search(offer.command)) or not has_folder


def _checks(
    step: Step, root: Path, project: Path, scripts_in: Callable[[str], dict[str, str]]
) -> Iterator[tuple[str, Purpose]]:
    """The step's checks as lines for the project's folder. One that runs anywhere but in or under it is left out."""
    commands = dict(_commands(step, root, project))
    known = {line: purpose_of(each) or purpose_of_script(each, scripts_in) for line, each in commands.items()}
    if not any(known.values()) and _is_called_a_check(step):
        known = {line: purpose_in_check_step(command) for line, command in commands.items()}
    return ((line, purpose) for line, purpose in known.items() if purpose)


def _commands(step: Step, root: Path, project: Path) -> Iterator[tuple[str, Command]]:
    functions = set(re.findall(r"\b(\w+) *\(\)", step.script))
    made_to_fail = [command for command, pattern in _MADE_TO_FAIL.items() if re.search(pattern, step.script)]
    for words, place in commands_in("\n".join([step.script, *made_to_fail]), step.folder):
        folder = os.path.relpath(root / place, project)
        line = " ".join(words) if folder == "." else f"cd {shlex.quote(folder)} && {' '.join(words)}"
        # What the user accepts must be exactly what they were shown.
        can_be_shown = line.isprintable() and len(line) <= _LONGEST_COMMAND
        if can_be_shown and words[0] not in functions and not folder.startswith(".."):
            yield line, Command(words, folder)


def _is_called_a_check(step: Step) -> bool:
    if is_checking(step.name):
        return not does_more([step.name])
    return is_checking(step.job) and not is_other_work(step.name)


def _scripts_in(project: Path, folder: str) -> dict[str, str]:
    try:
        return node_scripts(project / folder)
    except OSError:
        return {}
