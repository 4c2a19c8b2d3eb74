"""Pull requests."""

import re

import pytest

ADDRESS = "https://example.com/shop/pull/7"


@pytest.fixture
def hosted(project):
    """A project with a bare remote, and a `gh` that records what it is given."""
    project.git("clone", "-q", "--bare", ".", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    fake_gh(project, f"echo {ADDRESS}")
    project.agent("work()")
    return project


def fake_gh(project, then):
    project.program("gh", f'printf "%s\\n" "$@" > {project.outside}/gh-args; cat > {project.outside}/gh-body\n{then}')


def gh_arguments(project):
    return (project.outside / "gh-args").read_text().splitlines()


def remote_refs(project):
    return dict(line.split()[::-1] for line in project.git("ls-remote", "--refs", "origin").splitlines())


def test_pr_pushes_only_the_runs_branch_and_sends_the_report(hosted):
    before = remote_refs(hosted)
    hosted.prd(1, 2, branchName="ralph/shop")
    hosted.git("tag", "-am", "Private", "v0")
    hosted.git("config", "push.followTags", "true")
    hosted.git("config", "remote.origin.push", "refs/*:refs/*")
    hosted.env["SHOP_TOKEN"] = "hunter2_hunter2"
    hosted.agent("write(task); complete(summary='Ask @sam. Fixes #12 with hunter2_hunter2')")
    ran = hosted.ralph("run", "--pr")

    assert ran.code == 0 and ran.out.endswith(f"Pull request: {ADDRESS}\n")
    assert remote_refs(hosted) == before | {"refs/heads/ralph/shop": hosted.git("rev-parse", "HEAD")}
    title = "--title=Story 1, and 1 more task"
    assert gh_arguments(hosted) == ["pr", "create", "--head=ralph/shop", title, "--body-file=-"]
    body = (hosted.outside / "gh-body").read_text()
    assert "**Complete, unverified.**" in body and "### S2: Story 2" in body
    assert not re.search("@sam|#12|hunter2", body)
    assert not hosted.processes()


def test_work_on_the_default_branch_goes_to_a_new_branch_and_unfinished_work_is_a_draft(hosted):
    before = remote_refs(hosted)
    hosted.prd(1, 2)
    result = hosted.ralph("run", 1, "--pr", "--json").json

    assert result["status"] == "limit" and "--draft" in gh_arguments(hosted)
    assert remote_refs(hosted) == before | {f"refs/heads/ralph/{result['runId']}": hosted.git("rev-parse", "HEAD")}


@pytest.mark.parametrize("broken", ["push", "gh"])
def test_a_failed_push_or_gh_leaves_the_result_as_it_was(hosted, broken):
    hosted.prd(1, branchName="ralph/shop")
    if broken == "push":
        hosted.hook("pre-push", "echo not today >&2; exit 1")
    fake_gh(hosted, "echo not today >&2; exit 1")
    ran = hosted.ralph("run", "--pr", "--json")

    assert ran.code == 0 and ran.json["status"] == hosted.ralph("status", "--json").json["status"] == "complete"
    assert re.search("No pull request was opened: .*not today", ran.json["message"])
    assert ("refs/heads/ralph/shop" in remote_refs(hosted)) == (broken == "gh")


def test_an_open_pull_request_gets_the_report_as_a_comment(hosted):
    hosted.prd(1, branchName="ralph/shop")
    fake_gh(hosted, f"""[ $2 = comment ] || {{ printf 'a pull request already exists:\\n{ADDRESS}' >&2; exit 1; }}""")
    assert f"Pull request: {ADDRESS}" in hosted.ralph("run", "--pr").out
    assert gh_arguments(hosted) == ["pr", "comment", ADDRESS, "--body-file=-"]


@pytest.mark.parametrize("body", ["blocked()", "sh('ralph stop --after-round'); work()"])
def test_nothing_is_pushed_without_a_commit_or_after_a_stop(hosted, body):
    before = remote_refs(hosted)
    hosted.prd(1, 2, branchName="ralph/shop")
    hosted.agent(body)
    assert "Nothing was pushed" in hosted.ralph("run", "--pr").out
    assert remote_refs(hosted) == before


def test_a_hanging_push_can_be_stopped(hosted):
    hosted.prd(1, branchName="ralph/shop")
    hosted.hook("pre-push", f"touch {hosted.outside}/reached; sleep 600")
    process = hosted.start("run", "--pr")
    hosted.wait_for_agent()
    process.terminate()
    ran = hosted.finish(process)
    assert ran.code == 0 and "it was stopped" in ran.out and not hosted.processes()


def test_pr_is_refused_before_any_round_where_it_cannot_work(hosted):
    hosted.prd(1)
    assert "add --commit" in hosted.ralph("loop", "Paint", "--pr").err
    hosted.git("remote", "remove", "origin")
    assert "needs a remote" in hosted.ralph("run", "--pr").err
    (hosted.bin / "gh").unlink()
    assert "needs `gh`" in hosted.ralph("run", "--pr").err
    assert not hosted.calls()
