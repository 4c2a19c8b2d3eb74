"""The report that ends a round: finding it in the agent's final message, and validating it."""

import json
import re
from typing import Any, Literal, get_args

import msgspec

from ralph.util.masking import map_strings

COMPLETE_PROMISE = "<promise>COMPLETE</promise>"  # The line by which ralph.sh knows that all is done.

_Status = Literal["continue", "complete", "blocked"]
_STATUSES = list(get_args(_Status))
_OBJECT_START = re.compile(r'\{\s*"')
_SEARCHED_CHARS = 1 << 19


class InvalidReport(Exception):
    """There is a report, but it does not fit its state or is over the cap."""


class Subtask(msgspec.Struct, frozen=True):
    title: str
    description: str = ""


class ChangedTest(msgspec.Struct, frozen=True):
    """The agent's reason for changing a test, or a file that decides how checks run."""

    path: str = ""
    reason: str = ""


class Report(msgspec.Struct, frozen=True, rename="camel"):
    status: _Status
    summary: str = ""
    evidence: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    blocker: str = ""
    learnings: tuple[str, ...] = ()
    subtasks: tuple[Subtask, ...] = ()
    concerns: tuple[str, ...] = ()
    test_changes: tuple[ChangedTest, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = map_strings(str, msgspec.to_builtins(self))
        return {key: value for key, value in fields.items() if value or key in _FIELDS}

    def compact(self) -> str:
        return json.dumps(self.as_dict(), ensure_ascii=False, separators=(",", ":"))

    def indented(self) -> str:
        return json.dumps(self.as_dict(), ensure_ascii=False, indent=2)


def strict_object(**properties: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema in the form that providers' strict modes demand."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


STRING = {"type": "string"}
STRINGS = {"type": "array", "items": STRING}
_FIELDS: dict[str, dict[str, Any]] = {
    "status": {"type": "string", "enum": _STATUSES},
    "summary": STRING,
    "evidence": STRINGS,
    "nextSteps": STRINGS,
    "blocker": STRING,
}
_OPTIONAL_FIELDS: dict[str, dict[str, Any]] = {
    "concerns": STRINGS,
    "testChanges": {"type": "array", "items": strict_object(path=STRING, reason=STRING)},
}
_BACKLOG_FIELDS: dict[str, dict[str, Any]] = {
    "learnings": STRINGS,
    "subtasks": {"type": "array", "items": strict_object(title=STRING, description=STRING)},
}


def report_schema(*, backlog: bool) -> dict[str, Any]:
    return strict_object(**_FIELDS, **_OPTIONAL_FIELDS, **(_BACKLOG_FIELDS if backlog else {}))


def last_json_object(message: str) -> dict[str, Any] | None:
    text = message[-_SEARCHED_CHARS:]
    decoder = json.JSONDecoder()
    found = None
    position = 0
    while start := _OBJECT_START.search(text, position):
        try:
            found, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, start.end())
        except (RecursionError, ValueError):
            return None
    return found


def validate_report(value: dict[str, Any], *, max_chars: int, backlog: bool) -> Report:
    known = report_schema(backlog=backlog)["properties"]
    fields = {key: item for key, item in value.items() if key in known and item is not None}
    try:
        trimmed = map_strings(lambda text: text.strip().encode(errors="replace").decode(), fields)
        if trimmed.get("status") not in _STATUSES:
            raise InvalidReport(f"the report's status must be one of {', '.join(_STATUSES)}")
        if isinstance(trimmed.get("concerns"), str):  # Refusing a lone one would cost a call, and lose the concern.
            trimmed["concerns"] = [trimmed["concerns"]]
        for key, item in trimmed.items():
            if isinstance(item, list):
                trimmed[key] = [entry for entry in item if entry != ""]
        report = msgspec.convert(trimmed, Report)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InvalidReport(f"the report is malformed: {error}") from error
    if problem := _broken_rule(report):
        raise InvalidReport(f"a {report.status} report {problem}")
    if (size := len(report.compact())) > max_chars:
        raise InvalidReport(f"the report has {size} characters, over maxHandoffChars ({max_chars})")
    return report


def _broken_rule(report: Report) -> str | None:
    status = report.status
    rules = [
        (not report.summary, "needs a summary"),
        (status == "continue" and not report.next_steps, "needs at least one entry in nextSteps"),
        (status == "complete" and not report.evidence, "needs at least one entry in evidence"),
        (status == "complete" and bool(report.next_steps), "must have no nextSteps"),
        (status == "blocked" and not report.blocker, "needs a concrete blocker"),
        (status != "blocked" and bool(report.blocker), "must have an empty blocker"),
        (status != "continue" and bool(report.subtasks), "must have no subtasks"),
        (any(not subtask.title for subtask in report.subtasks), "needs a title for each subtask"),
    ]
    return next((problem for broken, problem in rules if broken), None)
