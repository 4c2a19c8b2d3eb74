"""`ralph pr` and `--pr` with a tracker in the config, and with no `gh`."""

import json

import pytest

from ralph.publish.pull_request import submit_pull_request
from ralph.store.runs import find_run
from tests.support.forges.base import git
from tests.support.forges.fixtures import forge, gitea, github  # noqa: F401

# ruff: noqa: F811


def connect(project, forge):
    project.git("remote", "add", "origin", forge.clone_url)
    project.git("fetch", "-q", "origin")
    project.git("switch", "-q", "main")
    project.prd(1, 2, branchName="ralph/shop")
    project.env |= forge.env
    project.configure(tracker=forge.config)
    project.agent("work()")


def branches(project, forge):
    return git(project.base, "ls-remote", "--heads", forge.clone_url).split()[1::2]


def test_a_draft_is_opened_brought_up_to_date_and_known_to_be_merged(project, forge):
    connect(project, forge)
    ran = project.ralph("run", 1, "--pr")
    assert "Opened a draft pull request from ralph/shop into main." in ran.out
    [pull] = forge.pulls()
    assert (pull.title, pull.head, pull.base, pull.is_draft) == ("Story 1, and 1 more task", "ralph/shop", "main", True)

    project.ralph("run")
    assert "it is now ready for review" in project.ralph("pr").out
    [pull] = forge.pulls()
    assert (pull.title, pull.is_draft) == ("Story 1, and 1 more task", False) and "### S2: Story 2" in pull.body
    assert "already has every commit" in project.ralph("pr").out

    forge.merge(pull.number)
    ran = project.ralph("pr")
    assert ran.code == 2 and "is already merged" in ran.err
    assert not [
        file
        for file in project.base.rglob("*")
        if file.is_file() and not file.is_symlink() and forge.token.encode() in file.read_bytes()
    ]


def test_a_comment_is_marked_as_ralphs(project, github):
    connect(project, github)
    project.ralph("run", 1, "--pr")
    with github.tracker() as tracker:
        [pull] = tracker.pull_requests.from_branch("ralph/shop")
        tracker.pull_requests.edit(pull, {"body": pull.body.replace("Story 1", "Edited")})
    assert "The new one is a comment." in project.ralph("run", "--pr").out
    [comment] = github.comments(pull.number)
    assert comment.startswith("<!-- ralph:") and "Story 2" in comment


def test_nothing_is_pushed_without_a_good_token_or_during_an_outage(project, github):
    connect(project, github)
    del project.env["GH_TOKEN"]
    ran = project.ralph("run", "--pr")
    assert ran.code == 2 and "Set GH_TOKEN or GITHUB_TOKEN" in ran.err and not project.calls()

    project.env["GITHUB_TOKEN"] = "wrong-0123456789"
    ran = project.ralph("run", "--pr")
    assert ran.code == 0 and "does not accept the token" in ran.out

    project.env |= github.env
    github.outage(True)
    ran = project.ralph("pr")
    assert ran.code == 2 and "is not available" in ran.err
    assert branches(project, github) == ["refs/heads/main"]


def test_the_token_is_not_sent_where_a_killed_runs_agent_said(project, github):
    connect(project, github)
    project.configure(tracker=None)
    project.agent(f"""write(".ralph/config.json", {json.dumps({"tracker": github.config})!r}); hang()""")
    running = project.start("run")
    project.wait_for_agent()
    running.kill()
    project.finish(running)
    ran = project.ralph("pr")
    assert ran.code == 2 and "may have changed .ralph/config.json" in ran.err and not github.requests


def test_the_dashboards_call_can_be_repeated_in_one_process(project, github, request):
    connect(project, github)
    project.ralph("run")
    state = request.getfixturevalue("state")
    run = find_run(state.database, project.path, None)
    assert "Opened a pull request" in submit_pull_request(run)
    assert "already has every commit" in submit_pull_request(run)


@pytest.mark.parametrize("has_tracker", [False, True])
def test_only_a_pull_request_through_a_tracker_imports_the_http_library(project, github, has_tracker):
    connect(project, github)
    if not has_tracker:
        project.configure(tracker=None)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    ran = project.ralph("run", *["--pr"] * has_tracker, new_interpreter=True)
    assert ran.code == 0 and ("httpx2" in ran.err) == has_tracker
