import pytest

from ralph.store.watched import IssueRecord, IssueTask
from ralph.watch.feedback import Conflict, fruitless_in_a_row


@pytest.mark.parametrize(("bases", "fruitless"), [("aaaa", 3), ("abcd", 0), ("abcc", 1)])
def test_a_conflict_that_comes_back_with_the_same_base_was_not_resolved(bases, fruitless):
    *resolved, pending = (Conflict(f"head{number}", base, "main") for number, base in enumerate(bases))
    tasks = [IssueTask("", "", about, "pushed", commit="c") for about in ([], *([one.id] for one in resolved))]
    assert fruitless_in_a_row(IssueRecord(tasks=tasks), [pending]) == fruitless
