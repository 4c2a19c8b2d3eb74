"""Turning an exception into the reason why a run ends."""

import sqlite3

from ralph.errors import Halt, Refusal, describe_bug
from ralph.workspace.git import GitError

EXPECTED_ERRORS = (Halt, Refusal, GitError, OSError, sqlite3.Error)


def as_halt(error: Exception) -> Halt:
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
