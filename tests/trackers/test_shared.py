"""What every tracker must do. Each test runs on real Gitea, and on the stand-in for GitHub."""

import subprocess
import sys
import time

import pytest

from ralph.errors import Refusal
from ralph.trackers.base import Person, Status, TrackerUnavailable
from tests.real.network import loopback_only
from tests.support.project import wait_until


def opened(forge, tracker, branch="work", body="Text", draft=False):
    forge.push(branch, {"a.txt": "one\ntwo\nthree\n"})
    url = tracker.pull_requests.create(branch, "main", "Add a", body, draft=draft)
    [pull] = tracker.pull_requests.from_branch(branch)
    assert pull.url == url
    return pull


def refusal(call):
    with pytest.raises(Refusal) as raised:
        call()
    assert not isinstance(raised.value, TrackerUnavailable)
    return str(raised.value)


def test_signing_in_and_who_can_write(forge, tracker):
    assert tracker.sign_in() == "ralph"
    tracker.require_label()
    logins = ("ralph", "writer", "Writer", "owner", "outsider", "nobody", "")
    assert [login for login in logins if tracker.can_write(login)] == ["ralph", "writer", "Writer", "owner"]


def test_a_bad_token_repository_or_label_is_refused_with_its_remedy(forge):
    [variable] = forge.env
    with forge.tracker({variable: "wrong-0123456789"}) as tracker:
        said = refusal(tracker.sign_in)
        assert "does not accept the token" in said and variable in said and "wrong-0123456789" not in said
    with forge.tracker({variable: forge.token_of("outsider")}) as tracker:
        assert "outsider cannot write" in refusal(tracker.sign_in)
    with forge.tracker(repo="owner/none") as tracker:
        assert '"tracker.repo"' in refusal(tracker.sign_in)
        assert '"tracker.repo"' in refusal(lambda: tracker.issues.find("1")), "It must not look deleted."
    forge.open_issue("Labelled otherwise")
    with forge.tracker(label="robot") as tracker:
        assert 'no label "robot"' in refusal(tracker.require_label)
        assert tracker.issues.labelled() == []


def test_the_open_issues_with_the_label_and_what_becomes_of_them(forge, tracker):
    first = forge.open_issue("First ☃", "Do it.", by="outsider")
    plain = forge.open_issue("Plain", labelled_by=None)
    closed, deleted, last = (forge.open_issue(title) for title in ("Closed", "Deleted", "Last"))
    forge.close(closed)
    forge.delete_issue(deleted)
    forge.label((pull := opened(forge, tracker)).number)

    one, other = tracker.issues.labelled()
    assert (one.id, one.title, one.body, one.author) == (str(first), "First ☃", "Do it.", Person("outsider"))
    assert one.url.endswith(f"/{forge.repo}/issues/{first}") and abs(one.updated - time.time()) < 120
    assert (other.id, other.body) == (str(last), "")
    assert tracker.issues.find(one.id) == one
    assert not tracker.issues.find(str(plain)).has_label
    assert not tracker.issues.find(str(closed)).is_open
    assert [tracker.issues.find(str(number)) for number in (deleted, pull.number, 999, "../labels")] == [None] * 4

    forge.unlabel(first)
    forge.reopen(closed)
    forge.edit_issue(last, "New text.", "writer")
    assert [(issue.title, issue.body) for issue in tracker.issues.labelled()] == [("Closed", ""), ("Last", "New text.")]


def test_lists_longer_than_a_page_are_whole(forge, tracker):
    numbers = [forge.open_issue(f"Issue {number}") for number in range(forge.page_size + 1)]
    issues = tracker.issues.labelled()
    assert [issue.id for issue in issues] == list(map(str, numbers))
    for number in numbers:
        forge.comment(1, f"Comment {number}")
    forge.unlabel(1)
    forge.label(1, "ralph")
    assert [comment.body for comment in tracker.issues.comments(issues[0])] == [f"Comment {n}" for n in numbers]
    assert tracker.issues.labelling(issues[0]).by == Person("ralph")


def test_who_applied_the_label_last(forge, tracker):
    number = forge.open_issue("One", labelled_by=None)
    issue = tracker.issues.find(str(number))
    assert tracker.issues.labelling(issue) is None
    forge.label(number, "outsider")
    labelling = tracker.issues.labelling(issue)
    assert labelling.by == Person("outsider") and abs(labelling.at - time.time()) < 120
    assert not tracker.can_write("outsider")
    forge.unlabel(number)
    forge.label(number, "writer")
    assert tracker.issues.labelling(issue).by == Person("writer")


def test_only_open_issues_block(forge, tracker):
    number, first, second = forge.open_issue("Last"), forge.open_issue("First"), forge.open_issue("Second")
    forge.block(number, first)
    forge.block(number, second)
    forge.close(second)
    blocked, blocker = tracker.issues.labelled()
    assert blocked.may_be_blocked and tracker.issues.blockers(blocked) == [f"#{first}"]
    assert tracker.issues.blockers(blocker) == []


def test_a_comment_is_edited_in_place_and_written_anew_once_deleted(forge, tracker):
    issue = tracker.issues.find(str(number := forge.open_issue("One")))
    mine = tracker.issues.write_comment(issue, "Working.", None)
    forge.comment(number, "Thanks.", "outsider")
    assert tracker.issues.write_comment(issue, "<!-- ralph:x -->\nDone \udcff.", mine) == mine
    first, second = tracker.issues.comments(issue)
    assert (first.id, first.author, first.body) == (mine, Person("ralph"), "<!-- ralph:x -->\nDone ?.")
    assert (second.author, second.body) == (Person("outsider"), "Thanks.")
    forge.delete_comments(number)
    assert tracker.issues.write_comment(issue, "Again.", mine) != mine
    assert forge.comments(number) == ["Again."]


def test_a_pull_request_from_draft_to_merged(forge, tracker):
    pulls, issue = tracker.pull_requests, tracker.issues.find(str(forge.open_issue("One")))
    pull = opened(forge, tracker, "ralph/1-a+b", tracker.closing_line(issue), draft=True)
    assert (pull.state, pull.is_draft, pull.title, pull.closed) == ("open", True, "Add a", 0)
    assert (pull.base, pull.head) == ("main", "ralph/1-a+b")
    assert "already exists" in refusal(lambda: pulls.create(pull.head, "main", "Again", "", draft=False))

    pulls.edit(pull, {"title": "Add b"})
    assert [(found.title, found.is_draft) for found in forge.pulls()] == [("Add b", True)]
    pulls.set_draft(pull, draft=False)
    assert [(found.title, found.is_draft) for found in forge.pulls()] == [("Add b", False)]
    pulls.edit(pull, {"title": "Add c"})  # `pull` still says that it is a draft.
    assert [(found.title, found.is_draft) for found in forge.pulls()] == [("Add c", False)]
    pulls.comment(pull, "A note.")
    assert forge.comments(pull.number) == ["A note."]

    commit = forge.push(pull.head)
    wait_until(lambda: tracker.reviews.open_pull_requests()[0].head_commit == commit)
    forge.merge(pull.number)
    forge.push(pull.head)
    [merged] = pulls.from_branch(pull.head)
    assert (merged.state, merged.head_commit) == ("merged", commit) and abs(merged.closed - time.time()) < 120
    assert not tracker.issues.find(issue.id).is_open
    assert tracker.reviews.open_pull_requests() == []


def test_a_branchs_pull_requests_are_newest_first_and_none_is_a_forks(forge, tracker):
    pulls, first = tracker.pull_requests, opened(forge, tracker)
    forge.close_pull(first.number)
    forge.open_fork_pull("work")
    forge.push("release")
    pulls.create("work", "main", "Again", "", draft=False)
    [second] = tracker.reviews.open_pull_requests()
    pulls.set_draft(second, draft=True)
    pulls.edit(second, {"base": "release", "body": "New"})
    found = [(pull.title, pull.state, pull.base, pull.body, pull.is_draft) for pull in pulls.from_branch("work")]
    assert found == [("Again", "open", "release", "New", True), ("Add a", "closed", "main", "Text", False)]
    assert pulls.from_branch("wor") == []


def test_feedback_comes_three_ways(forge, tracker):
    pull = opened(forge, tracker)
    forge.comment(pull.number, "A comment.", "outsider")
    forge.review(pull.number, "Change it.", inline=[("a.txt", 2, "This line.")])
    forge.review(pull.number, "And this.")
    forge.dismiss(pull.number, forge.review(pull.number, "Dismissed.", by="outsider", inline=[("a.txt", 1, "Gone.")]))
    forge.review(pull.number, "Looks good.", by="owner", verdict="approve", inline=[("a.txt", 3, "One small thing.")])
    forge.review(pull.number, "Unsent.", by="ralph", verdict="pending", inline=[("a.txt", 1, "Unsent too.")])

    comments = tracker.reviews.comments(pull)
    assert {(comment.author.login, comment.body, comment.place) for comment in comments} == {
        ("outsider", "A comment.", ""),
        ("writer", "Change it.", ""),
        ("writer", "This line.", "a.txt:2"),
        ("writer", "And this.", ""),
        ("owner", "One small thing.", "a.txt:3"),
    }
    assert len({comment.id for comment in comments}) == len(comments) == 5
    assert comments == sorted(comments, key=lambda comment: comment.created)
    assert all("+two" in comment.excerpt for comment in comments if comment.place)


def test_each_comment_and_review_changes_the_time_of_update(forge, tracker):
    pull, number = opened(forge, tracker), forge.open_issue("One")
    for change in (
        lambda: forge.review(pull.number, "A summary.", verdict="comment"),
        lambda: forge.review(pull.number, "", verdict="comment", inline=[("a.txt", 1, "A line.")]),
    ):
        [before], [issue] = tracker.reviews.open_pull_requests(), tracker.issues.labelled()
        wait_until(lambda: time.time() > max(before.updated, issue.updated) + 1)  # noqa: B023
        change()
        forge.comment(number, "A comment.")
        assert tracker.reviews.open_pull_requests()[0].updated > before.updated
        assert tracker.issues.labelled()[0].updated > issue.updated


def test_the_latest_status_under_each_name(forge, tracker):
    commit = forge.push("work")
    assert tracker.statuses.of(commit) == []
    forge.set_status(commit, "tests", "pending")
    forge.set_status(commit, "tests", "error", "It broke.")
    forge.set_status(commit, "lint", "pending")
    tracker.statuses.add(commit, Status("ralph", "success", "🎉" + "x" * 300, "https://example.com/run"))
    found = sorted(tracker.statuses.of(commit), key=lambda status: status.name)
    assert found == [
        Status("lint", "pending"),
        Status("ralph", "success", "x" * 139 + "…", "https://example.com/run"),
        Status("tests", "failure", "It broke."),
    ]
    assert [tracker.statuses.log(status) for status in found] == [""] * 3
    assert forge.statuses(commit) == [
        ("tests", "pending"),
        ("tests", "error"),
        ("lint", "pending"),
        ("ralph", "success"),
    ]


def test_a_program_without_a_network_can_be_given_the_forge(forge):
    code = "import sys; from ralph.trackers.registry import *; from ralph.trackers.settings import *\n"
    code += f"print(open_tracker(TrackerSettings(**{forge.config}), '').sign_in())"
    with loopback_only() as network, forge.reachable_in(network.enter):
        assert subprocess.check_output([*network.enter, sys.executable, "-c", code], env=forge.env) == b"ralph\n"
