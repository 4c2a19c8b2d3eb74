"""The exceptions that may reach a front end. Everything else is an outcome, passed as a value.

Errors of git, files and the database become a `Refusal` or a `Halt`. Any other error is reported as a bug.
"""

import contextlib
import importlib.util
import sqlite3
from collections.abc import Callable, Iterator
from typing import Literal

Status = Literal["complete", "limit", "blocked", "failed", "cancelled"]


class Refusal(Exception):
    """Ralph will not start. The message names the cause and, where it can, the remedy."""


class Halt(Exception):
    """Ends the whole run, whatever the state of its tasks: it was stopped, or reached a limit."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason


class GitError(Exception):
    pass


EXPECTED_ERRORS = (Halt, Refusal, GitError, OSError, sqlite3.Error)


@contextlib.contextmanager
def as_refusal(warnings: Callable[[], list[str]] = list) -> Iterator[None]:
    """Turns an expected error into a `Refusal`. It opens with the `warnings`, such as what recovery has put back."""
    try:
        yield
    except EXPECTED_ERRORS as error:
        raise Refusal("\n".join([*warnings(), as_halt(error).reason])) from error


def describe_bug(error: Exception) -> str:
    import traceback  # Every command imports this module, and few need that one.

    frames = "".join(traceback.format_tb(error.__traceback__, limit=-8)).rstrip()
    return f"Ralph has a bug: {error!r}. Any unfinished work is kept. Please report it, with these lines:\n{frames}"


def require_extra(extra: str, module: str, wanted: str) -> None:
    if not importlib.util.find_spec(module):
        raise Refusal(f'{wanted} needs the {extra} extra. In a clone of Ralph, run: pipx install --force ".[{extra}]"')


def as_halt(error: Exception) -> Halt:
    """The reason that a run gives for ending with this error."""
    if isinstance(error, Halt):
        return error
    if isinstance(error, Refusal | GitError):
        return Halt("failed", str(error))
    if isinstance(error, OSError):
        cause = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
    elif isinstance(error, sqlite3.Error):
        cause = f"its history cannot be written ({error})"
    else:
        return Halt("failed", describe_bug(error))
    return Halt("failed", f"Ralph cannot go on: {cause}. Once that is mended, the same command carries on.")
