"""Whether an agent's program is too old for the arguments that Ralph gives it."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

from ralph.agents.base import Agent
from ralph.process.commands import ProgramFailed, run_program
from ralph.process.runner import Command

_VERSION = re.compile(r"\b(\d+)\.(\d+)\.(\d+)")
_SECONDS_TO_ANSWER = 20


def too_old(agent: Agent, version: str | None) -> str | None:
    """The message for a version that is too old. Builds from source call themselves 0.0.0, and pass."""
    if version and agent.oldest_version and (0, 0, 0) < _numbers(version) < _numbers(agent.oldest_version):
        return f"{agent.name} {version} is too old: Ralph needs {agent.oldest_version} or later. {agent.install_hint}."
    return None


def packaged_version(agent: Agent, program: str) -> str | None:
    """The version in the npm package that holds the program, if it came in one. This starts no process."""
    if not agent.package:
        return None
    for folder in Path(program).resolve().parents[:2]:
        with contextlib.suppress(OSError, ValueError):
            match json.loads((folder / "package.json").read_bytes()):
                case {"name": agent.package, "version": str(version)}:
                    return version
    return None


def ask_version(agent: Agent) -> str | None:
    """What the program says that its version is. That can take seconds, so it is asked only once it has failed.

    A command of the user's own is not asked, since it could do anything with the argument.
    """
    if agent.oldest_version and not agent.settings.command and (program := shutil.which(agent.program)):
        with contextlib.suppress(ProgramFailed):
            said = run_program(f"version-{os.getpid()}", Command([program, "--version"], Path("/")), _SECONDS_TO_ANSWER)
            return found[0] if (found := _VERSION.search(said)) else None
    return None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, found.groups())) if (found := _VERSION.search(version)) else ()
