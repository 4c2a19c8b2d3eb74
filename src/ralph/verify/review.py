"""The reviewer's verdict: one finding for each acceptance criterion."""

from typing import Any

import msgspec

from ralph.report import strict_object
from ralph.task import Task

VERDICT_SCHEMA = strict_object(
    criteria={
        "type": "array",
        "items": strict_object(number={"type": "integer"}, met={"type": "boolean"}, finding={"type": "string"}),
    }
)


class _Judgement(msgspec.Struct):
    number: int
    met: bool
    finding: str = ""


class _Verdict(msgspec.Struct):
    criteria: list[_Judgement]


class NoVerdict(Exception):
    pass


def criteria_of(task: Task) -> tuple[str, ...]:
    return task.criteria or ("The change does all that the task asks for.",)


def unmet_criteria(verdict: dict[str, Any] | None, task: Task) -> list[str]:
    """The findings against the work. Only a verdict that judges every criterion can have none."""
    if verdict is None:
        raise NoVerdict("The reviewer gave no verdict.")
    try:
        judgements = msgspec.convert(verdict, _Verdict).criteria
    except msgspec.ValidationError as error:
        raise NoVerdict(f"The reviewer's verdict is malformed: {error}.") from error
    criteria = dict(enumerate(criteria_of(task), 1))
    findings = [
        f"Not met: {criteria.get(judgement.number, 'a further point')} The reviewer says: {judgement.finding}"
        for judgement in judgements
        if not judgement.met
    ]
    if not findings and (missing := sorted(criteria.keys() - {judgement.number for judgement in judgements})):
        raise NoVerdict(f"The reviewer's verdict leaves out criterion {missing[0]}.")
    return findings
