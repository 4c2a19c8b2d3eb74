"""Commit messages, whatever the task and the report say."""

from hypothesis import given
from hypothesis import strategies as st

from ralph.engine.commit_messages import CommitMessages
from ralph.log import NO_LOG
from ralph.outcomes import Passed
from ralph.report import Report
from ralph.task import Task

WORDS = st.lists(st.sampled_from(["Export", "API", "the", "orders.", "-", "\n", "\n\n", "é", "x" * 30]), max_size=40)
PROSE = WORDS.map(lambda words: " ".join(["Begin", *words]))


@given(PROSE, PROSE)
def test_wrapping_loses_no_word_and_the_conventional_form_is_strict(title, summary):
    task, work = Task("US-1", "key", " ".join(title.split())), Passed(Report("complete", summary))
    usual, conventional = CommitMessages(None).to_try(task, work, "", NO_LOG)
    subject, _, body = usual.partition("\n\n")
    assert (subject, body.split()) == (f"feat: US-1 - {task.title}", summary.split())
    assert max(map(len, [*body.splitlines(), *conventional.splitlines()])) <= 72
    assert conventional.startswith("feat: begin") and conventional.endswith("\n\nRefs: US-1\n")
    assert not conventional.splitlines()[0].endswith(".")
