"""The reviewer's verdict: a judgement of each acceptance criterion, the bugs that it found, and its remarks."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ralph.events import Reviewed
from ralph.report import STRING, strict_object
from ralph.task import Task
from ralph.util.text import keep_start, one_line

MAX_REMARKS = 5
MAX_REMARK_CHARS = 500
_MAX_FINDINGS = 20
_MAX_FINDING_CHARS = 2000

VERDICT_SCHEMA = strict_object(
    criteria={
        "type": "array",
        "items": strict_object(number={"type": "integer"}, met={"type": "boolean"}, finding=STRING),
    },
    bugs={"type": "array", "items": strict_object(problem=STRING, evidence=STRING)},
    remarks={"type": "array", "items": STRING},
)


class _Judgement(msgspec.Struct):
    number: int
    met: bool
    finding: str = ""


class _Bug(msgspec.Struct):
    problem: str
    evidence: str = ""


class _Verdict(msgspec.Struct):
    criteria: list[_Judgement]
    bugs: list[_Bug] | None = None
    remarks: list[str] | None = None


class NoVerdict(Exception):
    pass


def criteria_of(task: Task) -> tuple[str, ...]:
    return task.criteria or ("The change does all that the task asks for.",)


def read_verdict(answer: dict[str, Any] | None, task: Task) -> Reviewed:
    """Only a verdict that judges every criterion can approve. A bug without evidence counts as a remark."""
    if answer is None:
        raise NoVerdict("The reviewer gave no verdict.")
    try:
        verdict = msgspec.convert(answer, _Verdict)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise NoVerdict(f"The reviewer's verdict is malformed: {error}.") from error
    criteria, bugs = dict(enumerate(criteria_of(task), 1)), verdict.bugs or []
    findings = [
        f"Not met: {one_line(criteria.get(one.number, 'a further point'), 500).rstrip('.')}. "
        f"The reviewer says: {one.finding}"
        for one in verdict.criteria
        if not one.met
    ]
    findings += [f"A bug: {one.problem} The reviewer saw: {one.evidence}" for one in bugs if one.evidence.strip()]
    if not findings and (missing := sorted(criteria.keys() - {one.number for one in verdict.criteria})):
        raise NoVerdict(f"The reviewer's verdict leaves out criterion {missing[0]}.")
    kept = tuple(keep_start(finding, _MAX_FINDING_CHARS) for finding in findings[:_MAX_FINDINGS])
    suspected = [one.problem for one in bugs if not one.evidence.strip()]
    return Reviewed(not findings, kept, _bounded([*suspected, *(verdict.remarks or ())]))


def _bounded(remarks: Iterable[str]) -> tuple[str, ...]:
    """The first few remarks, each on one line, and then a line that counts the rest."""
    lines = list(dict.fromkeys(filter(None, (one_line(remark, MAX_REMARK_CHARS) for remark in remarks))))
    rest = len(lines) - MAX_REMARKS
    return (*lines[:MAX_REMARKS], *([f"The reviewer's answer has {rest} more: see `ralph log`."] if rest > 0 else []))
