"""The exceptions that may reach a front end. Everything else is an outcome, passed as a value."""

import importlib.util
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


def describe_bug(error: Exception) -> str:
    import traceback  # Every command imports this module, and few need that one.

    frames = "".join(traceback.format_tb(error.__traceback__, limit=-8)).rstrip()
    return f"Ralph has a bug: {error!r}. Any unfinished work is kept. Please report it, with these lines:\n{frames}"


def require_extra(extra: str, module: str, wanted: str) -> None:
    if not importlib.util.find_spec(module):
        raise Refusal(f'{wanted} needs the {extra} extra. In a clone of Ralph, run: pipx install --force ".[{extra}]"')
