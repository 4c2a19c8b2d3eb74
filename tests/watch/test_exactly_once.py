"""Kills, lost state and a failing tracker cause no second pull request, comment or paid call."""

from pathlib import Path

import pytest

from tests.support.project import wait_until
from tests.support.watched import OBEYS

on_github = pytest.mark.parametrize("shop", ["github"], indirect=True)


@pytest.mark.parametrize("fresh", [False, True])
def test_a_kill_just_after_the_push_costs_no_further_call(shop, fresh):
    forge, project = shop.forge, shop.project
    project.agent(OBEYS)
    forge.open_issue("Add a file", "DO first.txt")
    git = (project.bin / "git").resolve()
    (project.bin / "git").unlink()
    project.program(
        "git",
        f'case "$*" in *" push "*) {git} "$@"; touch {project.outside}/reached; sleep 600;; esac; exec {git} "$@"',
    )
    for step in ("the issue", "a review"):
        process = project.start("watch", "--once")
        project.wait_for_agent()
        process.kill()
        process.communicate()
        wait_until(lambda: not project.processes())
        if fresh:
            shop.clone()
        if step == "the issue":
            shop.watch()
            forge.comment(forge.pulls()[0].number, "DO second.txt")
    project.program("git", f'exec {git} "$@"')
    forge.comment(forge.pulls()[0].number, "DO third.txt")
    shop.watch()
    assert (
        len(shop.prompts()),
        len(shop.subjects()),
        "second.txt" in shop.prompts()[2].partition("as background")[0],
    ) == (3, 3, False)
    [pull] = forge.pulls()
    assert ("Complete, verified" in pull.body, "complete in call 1" in pull.body) == (True, True)
    assert (forge.statuses(project.git("rev-parse", f"{shop.pushed()}^")), len(forge.comments(1))) == (
        [("ralph", "success")],
        1,
    )


def test_a_deleted_comment_is_written_again_and_nothing_is_repeated(shop):
    forge, pull = shop.forge, shop.opened()
    forge.comment(pull, "DO second.txt")
    shop.watch()
    for forget in (lambda: None, shop.clone):
        forge.delete_comments(1)
        forget()
        assert (shop.states(), len(shop.prompts()), "verified" in shop.comment()) == ({1: "in review"}, 2, True)


@on_github
def test_a_refused_push_is_told_on_the_issue_and_keeps_the_work_for_the_next_try(shop):
    project, hooks = shop.project, Path(shop.forge.clone_url, "hooks")
    project.agent(OBEYS)
    hooks.mkdir()
    project.program("pre-receive", "echo Not today >&2; exit 1", hooks)
    shop.forge.open_issue("Add a file", "DO first.txt")
    assert (shop.states(code=4), "Not today" in shop.comment()) == ({1: "waiting"}, True)
    assert "Removed 0 runs" in project.ralph("gc", "--older-than", "0s", "--keep", "0").out
    project.program("pre-receive", "true", hooks)
    assert (shop.states(), len(shop.prompts())) == ({1: "in review"}, 1)


@on_github
@pytest.mark.parametrize("trouble", ["outage", "rate limit", "failed page"])
def test_a_failing_tracker_stops_no_agent(shop, trouble):
    forge, project = shop.forge, shop.project
    project.agent("signal_test(); wait_for_test(); work()")
    forge.open_issue("Take a while")
    for number in range(100 if trouble == "failed page" else 0):
        forge.open_issue(f"Not by a writer {number}", labelled_by="outsider")
    begin, end = {
        "outage": (lambda: forge.outage(True), lambda: forge.outage(False)),
        "rate limit": (lambda: forge.rate_limit(2), lambda: None),
        "failed page": (lambda: forge.fail_page(2), lambda: forge.fail_page(None)),
    }[trouble]
    with shop.watching() as log:
        project.wait_for_agent()
        begin()
        wait_until(lambda: "Runs go on meanwhile" in log.read_text())
        project.release_agent()
        wait_until(lambda: "is done" in log.read_text())
        end()
        wait_until(forge.pulls)
    assert (len(shop.prompts()), len(forge.comments(1)), forge.is_open(1)) == (1, 1, True)


@on_github
def test_an_outage_is_no_success_for_a_scheduled_job(shop):
    shop.project.agent(OBEYS)
    shop.forge.outage(True)
    assert shop.watch(code=4) == {}


def test_a_closed_pull_request_is_not_opened_again_when_the_record_is_lost(shop):
    shop.forge.close_pull(shop.opened())
    shop.forge.delete_comments(1)
    shop.clone()
    assert (shop.states(), len(shop.prompts()), len(shop.forge.pulls())) == ({1: "closed"}, 1, 1)
