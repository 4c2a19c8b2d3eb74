"""What kind of trouble a program's own error is. Never give this what the model read or wrote."""

import re
import time

from ralph.agents.base import Trouble, TroubleKind
from ralph.agents.resets import reset_in_message

# Providers send these under several statuses (no credit is a 400, a 402 or a 429), so words come first.
_WORDING: dict[TroubleKind, str] = {
    "credit": r"credit balance|insufficient[ _](quota|credit|balance|funds)|out of credits",
    "login": r"not logged in|(invalid|missing|incorrect)[ _](x-)?api[ _-]key|api key not valid",
    "limit": r"(usage|rate|session|weekly)[ _]limit|hit your limit|too many requests|quota",
    "outage": r"overloaded|high demand|fetch failed|ECONN|ENOTFOUND|ETIMEDOUT|EAI_AGAIN|unable to connect",
}


def diagnose(message: str, status: int | None = None) -> Trouble:
    kind = _kind(message, status)
    return Trouble(kind, message, reset_in_message(message, time.time()) if kind == "limit" else None)


def _kind(message: str, status: int | None) -> TroubleKind:
    for kind, wording in _WORDING.items():
        if re.search(wording, message, re.IGNORECASE):
            return kind
    match status:
        case 401 | 403:
            return "login"
        case 402:
            return "credit"
        case 429:
            return "limit"
        case int() if status == 408 or status >= 500:
            return "outage"
    return "error"
