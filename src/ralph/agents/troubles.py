"""Classifies an agent program's own errors. Never pass in text that the model read or wrote.

Waits of up to 90 seconds are left to the program, which keeps its conversation that way. Gemini CLI always finishes its
own retries, ten at most.
"""

import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from ralph.agents.base import Trouble, TroubleKind
from ralph.agents.resets import reset_in_message

# The program may wait this many seconds by itself, since ending it loses the agent's context.
LONGEST_PROGRAM_WAIT = 90

# The first match counts. The message outranks the status: providers send "no credit" as a 400, a 402 or a 429.
_MESSAGE_PATTERNS: dict[TroubleKind, list[str]] = {
    "error": [r"content[ _]filter"],  # Codex words it as a lost connection.
    "setup": [  # These come as rate limits, but the same request will never fit.
        r"request too large.*\blimit:? \d|\blimit: 0(?![\d.])",
        r"(credits|extra usage) (is |are )?required|disabled by your admin",
        r"disabled organization|organization has been disabled",
    ],
    "credit": [
        r"credit balance|out of credits|credits are depleted|insufficient[ _](quota|credit|balance|funds)",
        r"spend(ing)?[ _](cap|limit)",
        r"plan and billing details(?!.*rate-limits)",  # With that link, it is Google's rate limit.
    ],
    "login": [
        r"not logged in|(log|sign) in again|run .amp login|missing environment variable",
        r"(invalid|incorrect|missing) (x-)?api[ -]key|api key (not valid|is missing|expired)",
    ],
    "limit": [
        r"(usage|rate|session|weekly)[ _-]?limit|hit your limit|usage exceeded",
        r"too many requests|(?<!disk )quota|resource.exhausted",
    ],
    "outage": [
        r"overloaded|high demand|at capacity|(capacity|service|temporarily) (is )?unavailable|try again later",
        r"server[ _]error|bad gateway|stream disconnected|(idle|gateway) time-?out|(request|operation) timed out",
        r"fetch failed|network error|socket hang up|(cannot|could not|couldn.t|unable to) connect",
        r"connection (was )?(failed|error|closed|lost|refused|reset)",
        r"API Error: terminated|other side closed|premature close|error occurred while processing your request",
        r"ECONNREFUSED|ECONNRESET|ENOTFOUND|ETIMEDOUT|EAI_AGAIN",
    ],
}
_FILTERED = re.compile(r"content[ _-](filter|management)|safeguards flagged|usage polic|PROHIBITED_CONTENT", re.I)
_STATUSES: dict[int | None, TroubleKind] = {
    401: "login",
    402: "credit",
    403: "login",
    408: "outage",
    429: "limit",
    **dict.fromkeys(range(500, 600), "outage"),
}


def diagnose(
    message: str, status: int | None = None, *, kind: TroubleKind | None = None, resets_at: float | None = None
) -> Trouble:
    """Classifies an error by its message and HTTP status. A given `kind` or `resets_at` takes precedence."""
    kind = kind or kind_from_message(message) or _STATUSES.get(status, "error")
    if kind not in ("limit", "outage"):
        return Trouble(kind, message)
    return Trouble(kind, message, resets_at or reset_in_message(message, time.time()))


def kind_from_message(message: str) -> TroubleKind | None:
    flags = re.IGNORECASE | re.DOTALL
    return next((kind for kind, words in _MESSAGE_PATTERNS.items() if re.search("|".join(words), message, flags)), None)


def is_filtered(message: str) -> bool:
    """Whether the provider has refused a request for what it says."""
    return bool(_FILTERED.search(message))


class Retries:
    """The failed requests that a program is retrying by itself, and whether that is worth waiting for."""

    def __init__(self) -> None:
        self._failures = 0
        self.pending: Trouble | None = None

    def failed(self, trouble: Trouble, *, give_up_at: int | None = None) -> Iterator[Trouble]:
        """Yields the trouble if the program should be ended. `give_up_at` counts failures in a row."""
        if self.pending and self.pending.give_up:  # The same failure again, told on the other pipe.
            return
        self._failures += 1
        self.pending = trouble
        # One refusal may be no more than a token that the program is about to refresh.
        give_up_at = {"credit": 1, "setup": 1, "login": 2}.get(trouble.kind, give_up_at)
        long_wait = (trouble.resets_at or 0) > time.time() + LONGEST_PROGRAM_WAIT
        if long_wait or (give_up_at and self._failures >= give_up_at):
            self.pending = replace(trouble, give_up=True)
            yield self.pending

    def reset(self) -> None:
        self._failures = 0
        self.pending = None

    def unresolved(self) -> list[Trouble]:
        """The failure being retried, if any. A program that is ended during retries was waiting, not hanging."""
        return [self.pending] if self.pending else []
