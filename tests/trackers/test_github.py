"""What is particular to GitHub, on the stand-in."""

import time

import pytest

from ralph.trackers.base import Person, Status, TrackerUnavailable
from ralph.trackers.client import LOG_BYTES, Rejected
from ralph.trackers.github import api_urls
from tests.support.forges.github_description import Operation, Violation, made
from tests.support.forges.github_state import ACTIONS


@pytest.fixture
def forge(github):
    return github


def test_where_the_api_is():
    assert api_urls("https://github.com") == ("https://api.github.com", "https://api.github.com/graphql")
    assert api_urls("https://acme.ghe.com") == ("https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql")
    assert api_urls("https://git.example") == ("https://git.example/api/v3", "https://git.example/api/graphql")


def test_unchanged_pages_are_free_and_a_page_added_after_a_full_one_is_seen(github, tracker):
    for number in range(200):
        github.open_issue(f"Issue {number}")
    first, used = tracker.issues.labelled(), github.quota_used
    assert tracker.issues.labelled() == first and github.quota_used == used == 3
    github.open_issue("New")
    github.requests.clear()
    assert len(tracker.issues.labelled()) == 201
    assert [status for _, _, status in github.requests] == [304, 304, 200]
    github.fail_page(2)
    with pytest.raises(TrackerUnavailable):
        tracker.issues.labelled()


def test_a_limit_says_how_long_to_wait_and_no_fault_looks_like_an_answer(github, tracker):
    issue = tracker.issues.find(str(github.open_issue("One")))
    github.rate_limit(900)
    with pytest.raises(TrackerUnavailable, match="rate limit") as raised:
        tracker.can_write("writer")
    assert 895 < raised.value.retry_after < 905
    github.rate_limit(0)
    github.outage(True)
    github.requests.clear()
    calls = (
        lambda: tracker.issues.find(issue.id),
        lambda: tracker.issues.write_comment(issue, "Text", "1"),
        lambda: tracker.statuses.log(Status("tests", "failure", log_id="1")),
    )
    for call in calls:
        with pytest.raises(TrackerUnavailable):
            call()
    assert len(github.requests) == len(calls)


def test_labels_ignore_case_and_may_hold_a_comma(github):
    github.add_label("Ready, set")
    github.label(github.open_issue("One"), name="Ready, set")
    for label in ("RALPH", "ready, SET"):
        with github.tracker(label=label, repo="Owner/Shop") as tracker:
            tracker.require_label()
            [issue] = tracker.issues.labelled()
            assert tracker.issues.find(issue.id) == issue and tracker.issues.labelling(issue).by == Person("writer")


def test_sub_issues_block_and_an_issue_with_none_costs_no_request(github, tracker):
    whole, part = github.open_issue("Whole"), github.open_issue("Part")
    github.add_sub_issue(whole, part)
    github.block(whole, part)
    blocked, free = tracker.issues.labelled()
    assert tracker.issues.blockers(blocked) == [f"#{part}"]
    github.requests.clear()
    assert not free.may_be_blocked and tracker.issues.blockers(free) == [] and not github.requests
    github.close(part)
    assert not tracker.issues.labelled()[0].may_be_blocked


def test_deleted_accounts_bots_and_moved_issues(github, tracker):
    number = github.open_issue("One", by=None, labelled_by=ACTIONS)
    github.comment(number, "Old.", by=None)
    [issue] = tracker.issues.labelled()
    assert issue.author == tracker.issues.comments(issue)[0].author == Person("")
    assert tracker.issues.labelling(issue).by == Person(ACTIONS, is_bot=True)
    github.move_issue(number)
    assert tracker.issues.find(issue.id) is None


def test_actions_own_token_signs_in(github):
    with github.tracker({"GITHUB_TOKEN": github.token_of(ACTIONS)}) as tracker:
        assert tracker.sign_in() == "github-actions[bot]"


def test_check_runs_count_with_commit_statuses(github, tracker):
    commit = github.push("work")
    github.set_status(commit, "deploy", "success")
    for name, conclusion in [("flaky", "failure"), ("flaky", "success"), ("slow", "timed_out"), ("running", None)]:
        github.add_check_run(commit, name, conclusion)
    for name, conclusion in [("stopped", "failure"), ("stopped", "cancelled"), ("skipped", "skipped")]:
        github.add_check_run(commit, name, conclusion)
    github.add_check_run(commit, "scan", "failure", app="scanner", summary="Two findings.")
    found = {status.name: status for status in tracker.statuses.of(commit)}
    assert {name: status.state for name, status in found.items()} == {
        "deploy": "success",
        "flaky": "success",
        "slow": "failure",
        "running": "pending",
        "scan": "failure",
    }
    assert (found["scan"].description, found["scan"].log_id) == ("Two findings.", "")
    assert found["slow"].log_id and tracker.statuses.log(found["slow"]) == "", "Its log has expired."


@pytest.mark.parametrize("may_read_checks", [True, False])
def test_a_failed_job_gives_the_end_of_its_log(github, tracker, may_read_checks):
    commit = github.push("work")
    github.fail_job(commit, "short", "One.\nTwo.\n")
    github.fail_job(commit, "long", "Fine é.\n" * 50_000 + "FAILED test_total\n")
    if not may_read_checks:
        github.hide_checks()
    short, long = map(tracker.statuses.log, tracker.statuses.of(commit))
    assert short == "One.\nTwo.\n"
    assert long.startswith("Fine é.\n") and long.endswith("FAILED test_total\n") and len(long) < LOG_BYTES
    used = github.quota_used
    assert len(tracker.statuses.of(commit)) == 2 and github.quota_used == used


def test_the_stand_in_notices_what_the_description_does_not_allow(github, tracker):
    for call in (
        lambda: tracker.api.get(f"{tracker.path}/issues", list, limit=50),
        lambda: tracker.api.get(f"{tracker.path}/issues", list, state="merged"),
        lambda: tracker.api.write("POST", f"{tracker.path}/statuses/abc", dict, {"state": "red"}),
        lambda: tracker.api.write("PATCH", f"{tracker.path}/pulls/1", dict, {"draft": True}),
        lambda: tracker.graphql("query { viewer { nickname } }"),
    ):
        with pytest.raises((TrackerUnavailable, Rejected)):
            call()
        assert "Violation" in github.server.violations.pop()
    operation = Operation("GET", "/repos/{owner}/{repo}/issues")
    operation.check_reply(200, [made("issue", state="open", created_at=time.strftime("%Y-%m-%dT%H:%M:%SZ"))])
    for wrong in ({"number": "1"}, {"title": None}, {"user": {"login": "writer"}}):
        with pytest.raises(Violation):
            operation.check_reply(200, [made("issue") | wrong])
