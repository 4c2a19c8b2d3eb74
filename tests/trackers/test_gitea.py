"""What is particular to Gitea, on a real one."""

import os
from unittest import mock

import pytest

from ralph.errors import Refusal
from ralph.trackers.base import Person
from ralph.trackers.gitea import Gitea
from ralph.trackers.registry import open_tracker
from ralph.trackers.settings import TrackerSettings
from tests.support.forges.base import git
from tests.support.forges.gitea import GiteaRepository
from tests.support.project import wait_until

pytestmark = pytest.mark.real


@pytest.fixture
def forge(gitea):
    return gitea


def test_the_remote_alone_is_enough_and_a_token_needs_its_scopes(gitea):
    with mock.patch.dict(os.environ, gitea.env, clear=True):
        tracker = open_tracker(TrackerSettings(), gitea.writer_url)
    assert isinstance(tracker, Gitea) and tracker.sign_in() == "ralph"
    tracker.close()
    narrow = {"GITEA_TOKEN": gitea.server.new_token("ralph", ["write:issue"])}
    with gitea.tracker(narrow, kind="forgejo") as tracker, pytest.raises(Refusal, match="read:user"):
        tracker.sign_in()


def test_labels_keep_their_case_and_may_hold_a_comma(gitea):
    gitea.open_issue("One")
    number = gitea.open_issue("Two", labelled_by=None)
    gitea.ask("POST", f"/issues/{number}/labels", labels=[gitea.add_label("ralph,later")])
    with gitea.tracker(label="Ralph") as tracker, pytest.raises(Refusal, match="no label"):
        tracker.require_label()
    with gitea.tracker(label="ralph,later") as tracker:
        assert [issue.title for issue in tracker.issues.labelled()] == ["Two"]


def test_an_organizations_labels_count_and_its_readers_cannot_write(gitea):
    server = gitea.server
    server.ask("POST", "/orgs", username="acme")
    label = server.ask("POST", "/orgs/acme/labels", name="shared", color="#336699")["id"]
    shop = GiteaRepository(server, "acme")

    def team(name, access):
        server.add_user(name)
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), access)
        made = server.ask(
            "POST", "/orgs/acme/teams", name=name, permission=access, units_map=units, includes_all_repositories=True
        )
        server.ask("PUT", f"/teams/{made['id']}/members/{name}")
        return made["id"]

    with shop.tracker(label="shared") as tracker:

        def writers():
            return [
                login for login in ("developer", "reader", "writer", "owner", "outsider") if tracker.can_write(login)
            ]

        tracker.require_label()
        shop.open_issue("Other")
        shop.ask("POST", f"/issues/{shop.open_issue('One', labelled_by=None)}/labels", labels=[label])
        assert [issue.title for issue in tracker.issues.labelled()] == ["One"]

        developers = team("developer", "write")
        assert writers() == ["developer", "writer", "owner"]
        team("reader", "read")
        assert "reader" in [user["login"] for user in shop.ask("GET", "/assignees")]
        assert writers() == []
        shop.ask("PUT", "/collaborators/ralph", permission="admin")
        assert writers() == ["writer", "owner"]
        shop.ask("PUT", "/collaborators/ralph", permission="write")
        server.ask("PUT", f"/teams/{developers}/members/ralph")
        assert writers() == ["developer"]
    with shop.tracker({"GITEA_TOKEN": shop.token_of("owner")}) as tracker:
        assert writers() == ["developer", "writer", "owner"]


def test_a_renamed_repository_and_a_deleted_account(gitea, tracker):
    gitea.server.add_user("leaver")
    number = gitea.open_issue("One", by="leaver")
    gitea.server.ask("DELETE", "/admin/users/leaver")
    gitea.ask("PATCH", "", name="renamed")
    gitea.repo = "owner/renamed"
    issue = tracker.issues.find(str(number))
    assert issue.author == Person("") and tracker.issues.labelled() == [issue]
    tracker.issues.write_comment(issue, "Still here.", None)
    assert gitea.comments(number) == ["Still here."]


def test_a_deleted_branch_keeps_its_pull_request_and_a_push_for_review_is_nobodys_branch(gitea, tracker, tmp_path):
    commit = gitea.push("work")
    git(tmp_path, "clone", "--quiet", "--branch=work", gitea.clone_url, ".")
    as_outsider = gitea.clone_url.replace("://", f"://outsider:{gitea.token_of('outsider')}@")
    git(tmp_path, "push", "--quiet", as_outsider, "HEAD:refs/for/main/work")
    assert len(gitea.pulls()) == 1 and tracker.reviews.open_pull_requests() == []
    tracker.pull_requests.create("work", "main", "[WIP] Add it", "", draft=False)
    gitea.ask("DELETE", "/branches/work")
    [pull] = tracker.pull_requests.from_branch("work")
    assert (pull.title, pull.is_draft, pull.head_commit) == ("Add it", True, commit)


def test_a_failed_job_gives_its_log(gitea, tracker):
    commit = gitea.push(
        "work",
        {".gitea/workflows/test.yml": "on: push\njobs:\n  test:\n    runs-on: here\n    steps:\n      - run: make\n"},
    )
    wait_until(lambda: tracker.statuses.of(commit))
    gitea.fail_waiting_job("here", "One.\nFAILED test_total")
    gitea.set_status(commit, "lint", "skipped")
    [status] = tracker.statuses.of(commit)
    assert status.state == "failure"
    with gitea.tracker({"GITEA_TOKEN": gitea.token_of("owner")}) as owners:
        assert owners.statuses.log(status) == "One.\nFAILED test_total\n"
    [run] = gitea.ask("GET", "/actions/runs")["workflow_runs"]
    assert bool(tracker.statuses.log(status)) == (f"/runs/{run['id']}/" in status.url), (
        "Others can only follow the link."
    )
