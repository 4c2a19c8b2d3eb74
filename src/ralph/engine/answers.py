"""Reading an agent's answer as a report, or as the text that a read-only agent was asked for."""

import json

from msgspec import structs

from ralph.calls.client import Answer
from ralph.outcomes import Drafted, Failed
from ralph.report import COMPLETE_PROMISE, ChangedTest, InvalidReport, Report, Subtask, validate_report
from ralph.util.masking import Secrets
from ralph.util.text import keep_end, listed, one_line, printable
from ralph.work.source import Assignment

READY = "READY_FOR_NEXT_TASK"
_PROSE_FIELDS = ("summary", "evidence", "next_steps", "blocker", "learnings", "concerns")


def read_draft(answer: Answer, assignment: Assignment) -> Drafted:
    if assignment.answer_kind == "json":
        value = answer.json_object()
        return Drafted("" if value is None else json.dumps(value), finished=True)
    message = Secrets().mask_unless_a_word(answer.message)
    text, last_line = _split_last_line(message)
    return Drafted(text, finished=True) if last_line == READY else Drafted(printable(message).strip(), False)


def read_report(
    answer: Answer, assignment: Assignment, max_chars: int, *, marked_done: bool, changed: bool
) -> Report | Failed:
    markers = assignment.answer_kind == "task-report-or-marker"
    text, last_line = _split_last_line(answer.message)
    marked_complete = markers and last_line in ("COMPLETE", COMPLETE_PROMISE)
    if (value := answer.json_object()) is not None and "status" in value:
        try:
            return _masked(validate_report(value, max_chars=max_chars, backlog=assignment.answer_kind != "report"))
        except InvalidReport as error:
            if not marked_complete:
                return Failed("report", f"invalid report: {Secrets().mask(str(error))}", gave_invalid_report=True)
    said = Secrets().mask(text if marked_complete else answer.message)
    said = one_line(keep_end(said, 1000).replace(COMPLETE_PROMISE, ""), 1000)
    if marked_complete or marked_done:
        if not changed:
            return Failed("report", "The agent claimed to be done, but changed nothing and gave no evidence why.")
        return Report("complete", said or "Done.", ("The agent marked the task complete.",))
    if markers:
        return Report("continue", said or "No message.", next_steps=("Carry on from the files as they are.",))
    denials = f" It was not allowed to run: {listed(list(answer.denied_commands))}." if answer.denied_commands else ""
    return Failed("report", f"The agent gave no report.{denials} Its final message: {said or '(empty)'}")


def _masked(report: Report) -> Report:
    """Masks what a report says, since that is stored. Its subtasks are work, so they keep a plain word."""
    mask, mask_work = Secrets().mask, Secrets().mask_unless_a_word
    prose = {name: getattr(report, name) for name in _PROSE_FIELDS}
    masked = {name: mask(said) if isinstance(said, str) else tuple(map(mask, said)) for name, said in prose.items()}
    changes = tuple(ChangedTest(change.path, mask(change.reason)) for change in report.test_changes)
    parts = tuple(Subtask(mask_work(part.title), mask_work(part.description)) for part in report.subtasks)
    return structs.replace(report, **masked, test_changes=changes, subtasks=parts)


def _split_last_line(message: str) -> tuple[str, str]:
    text, _, last_line = printable(message).strip().rpartition("\n")
    return text.strip(), last_line.strip()
