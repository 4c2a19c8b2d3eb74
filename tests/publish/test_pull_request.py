"""`ralph pr` and `--pr`, with the real `gh`, real bare repositories and a stand-in for GitHub's API."""

import re
from contextlib import closing

import pytest

from ralph.publish.pull_request import has_branch_to_offer, submit_pull_request
from ralph.store.runs import find_run
from tests.real.network import loopback_only
from tests.support.github import HOST, StandInGitHub
from tests.support.project import story

pytestmark = pytest.mark.real

ADDRESS = f"http://{HOST}/acme/shop/pull/1"


@pytest.fixture
def github(project):
    """Has `project` as acme/shop, which is its `origin`."""
    with loopback_only() as network, closing(StandInGitHub(project, network)) as stand_in:
        stand_in.add_remote("origin", "acme/shop")
        project.agent("work()")
        yield stand_in
    assert not stand_in.unknown


def remote_refs(project):
    return dict(line.split()[::-1] for line in project.git("ls-remote", "--refs", "origin").splitlines())


def add_commit(project, subject):
    project.write(subject)
    project.commit(subject)


def publish_prd(project, *stories, **fields):
    project.prd(*stories, **{"branchName": "ralph/shop"} | fields)
    project.git("push", "-q", "origin", "HEAD")


def refusal(project, *arguments):
    before = remote_refs(project)
    ran = project.ralph("pr", *arguments)
    assert ran.code == 2 and remote_refs(project) == before
    return ran.err


def test_pr_pushes_only_the_runs_branch_and_describes_it(project, github):
    before = remote_refs(project)
    project.prd(1, 2, branchName="ralph/shop")
    project.git("tag", "-am", "Private", "v0")
    project.git("config", "push.followTags", "true")
    project.git("config", "remote.origin.push", "refs/*:refs/*")
    project.env["SHOP_TOKEN"] = "hunter2_hunter2"
    project.agent("write(task); complete(summary='Ask @sam. Fixes #12, GH-13 and a/issues/14 with hunter2_hunter2')")
    ran = project.ralph("run", "--pr")

    assert ran.code == 0 and ran.out.endswith(f"Pull request: {ADDRESS}\n")
    assert remote_refs(project) == before | {"refs/heads/ralph/shop": project.git("rev-parse", "HEAD")}
    [pull] = github.pulls
    assert (pull["headRefName"], pull["baseRefName"], pull["isDraft"]) == ("ralph/shop", "trunk", False)
    assert pull["title"] == "Story 1, and 1 more task"
    assert "**Complete, unverified.**" in pull["body"] and "### S2: Story 2" in pull["body"]
    assert not re.search("@sam|#12|GH-13|issues/14|hunter2", pull["body"])
    assert not project.processes()


def test_the_description_covers_every_run_and_commit_and_names_nothing_local(project, github):
    publish_prd(project, 1, 2, story(3, dependsOn=["S2"]), description="Export orders as CSV")
    project.agent("""
        write(f"{task}.txt")
        local = f"See {os.getcwd()}/S1.txt. Run `ralph log`. Try git show refs/ralph/saved/x. In {os.environ['RALPH_HOME']}."
        blocked("The key is missing. " + local) if task == "S2" else complete(summary=local, concerns=["Slow. " + local])
    """)
    project.ralph("run", "--worktree", "--check", "true")
    assert "Opened a draft pull request from ralph/shop into trunk." in project.ralph("pr").out

    [pull] = github.pulls
    opening = pull["body"].partition("<details>")[0]
    print(pull["body"])
    assert "Export orders as CSV" in pull["title"] and pull["isDraft"]
    for fact in (
        "**Unfinished.** 1 of 3 tasks done.",
        "| S1: Story 1 | verified",
        "Slow. See S1.txt.",
        "key is missing",
    ):
        assert fact in opening
    assert not re.search(rf"refs/ralph|`ralph|{project.base}", pull["body"])

    project.git("switch", "-q", "ralph/shop")
    project.env["SHOP_TOKEN"] = "hunter2_hunter2"
    add_commit(project, "Use <b>hunter2_hunter2")
    project.agent("work() if task else (write('paint'), complete(summary='It is blue'))")
    project.ralph("run", "--check", "true")
    project.ralph("loop", "Paint the shed", "--commit", "--check", "true")
    ran = project.ralph("run", "--pr", "--check", "true")  # It finds nothing left to do.

    print(pull["body"])
    assert "Updated the pull request" in ran.out and "ready for review" in ran.out
    assert github.pulls == [pull] and not pull["isDraft"] and not pull["comments"]
    opening = pull["body"].partition("<details>")[0]
    assert "**Complete, verified.** 3 of 3 tasks done. 1 of the 5 commits came from no run of Ralph." in opening
    assert re.findall(r"^\| (S\d)", opening, re.M) == ["S1", "S2", "S3"] and "Still open" not in opening
    assert "**Reached: Paint the shed** It is blue" in opening and r"Use \<b\>\[secret:SHOP_TOKEN\] (Test)" in opening
    assert "Ralph ran `true`: passed" in pull["body"] and len(opening.splitlines()) < 25


def test_an_update_keeps_what_people_wrote(project, github):
    publish_prd(project, 1, 2, 3, 4, description="Export orders")
    project.ralph("run", 1, "--pr")
    [pull] = github.pulls
    project.write("prd.json", project.read("prd.json").replace("Export orders", "Export invoices"))
    project.ralph("run", 1, "--pr")
    assert pull["title"] == "Export invoices"

    above, below = "Closes #5 é\r\n" + "Long. " * 4000 + "\r\n", "\r\n\r\nThanks, @sam"
    pull |= {"title": "Mine", "body": above + pull["body"].replace("\n", "\r\n") + below, "isDraft": False}
    project.ralph("run", 1, "--pr")
    assert pull["body"].startswith(above) and pull["body"].endswith(below) and pull["body"].count("S3: Story 3 |") == 1
    assert (pull["title"], pull["isDraft"], pull["comments"]) == ("Mine", False, [])

    pull["body"] = edited = pull["body"].replace("Story 1 |", "Story 1, which I tried |")
    assert "someone has edited" in project.ralph("run", "--pr").out
    assert "already has every commit" in project.ralph("pr").out
    [comment] = pull["comments"]
    assert pull["body"] == edited and "4 of 4 tasks done" in comment


def test_a_pull_request_that_a_person_opened_gains_a_section_and_keeps_its_base(project, github):
    publish_prd(project, 1)
    project.git("push", "-q", "origin", "HEAD:refs/heads/next")
    project.ralph("run")
    pull = github.add_pull(headRefName="ralph/shop", baseRefName="next", title="Mine", body="My text", isDraft=True)
    forks = github.add_pull(headRefName="ralph/shop", baseRefName="trunk", isCrossRepository=True)

    assert project.ralph("pr").out.endswith(f"Pull request: {ADDRESS}\n")
    assert pull["body"].startswith("My text\n\n") and "S1: Story 1" in pull["body"] and not forks["body"]
    assert (pull["title"], pull["baseRefName"], pull["isDraft"]) == ("Mine", "next", True)

    pull["isDraft"] = False
    project.ralph("pr", "--base", "origin/trunk", "--draft")
    assert (pull["baseRefName"], pull["isDraft"], pull["body"].count("S1: Story 1 |")) == ("trunk", True, 1)


def test_a_task_that_the_user_rejected_is_open(project, github):
    publish_prd(project, 1, 2)
    project.ralph("run")
    assert project.ralph("redo", "S2", "Too slow").code == 0
    project.ralph("pr")
    [pull] = github.pulls
    assert pull["isDraft"] and "1 of 2 tasks done" in pull["body"]
    assert "- S2: Story 2 (its first work was rejected)" in pull["body"] and "| S2" not in pull["body"]


def test_a_draft_that_was_asked_for_stays_one(project, github):
    publish_prd(project, 1, 2)
    project.ralph("run", 1, "--pr")
    project.ralph("pr", "--draft")
    project.ralph("run", "--pr")
    [pull] = github.pulls
    assert pull["isDraft"] and "2 of 2 tasks done" in pull["body"]


def test_the_pull_request_goes_to_the_remote_that_was_pushed_to(project, github):
    github.add_remote("upstream", "globex/shop")
    project.git("config", "remote.upstream.gh-resolved", "base")
    project.git("remote", "set-url", "origin", "git@alias-for-work:acme/shop.git")
    project.env |= {"GH_REPO": "globex/shop", "GH_FORCE_TTY": "1", "CLICOLOR_FORCE": "1"}
    project.prd(1, 2, branchName="ralph/shop")
    project.ralph("run", 1, "--pr")
    project.ralph("run", "--pr")
    [pull] = github.pulls
    assert pull["repository"] == "acme/shop" and "2 of 2 tasks done" in pull["body"]


@pytest.mark.parametrize("start", ["current", "origin/release", "v1", "unpushed"])
def test_the_base_is_what_the_branch_was_started_from(project, github, start):
    project.git("switch", "-qc", "release")
    publish_prd(project, 1)
    project.git("tag", "v1")
    if start in ("current", "origin/release"):
        project.git("push", "-q", "origin", "HEAD:refs/heads/just-as-near")
    if start == "unpushed":
        project.git("switch", "-qc", "private")
        add_commit(project, "Mine")
    is_given = start in ("origin/release", "v1")
    project.ralph("run", *(["--worktree", "--base", start] if is_given else []))
    project.git("push", "-q", "origin", "ralph/shop:refs/heads/a-copy")
    ran = project.ralph("pr")

    [pull] = github.pulls
    assert pull["baseRefName"] == "release"
    assert ("includes commits of private" in ran.out) == ("Other commits" in pull["body"]) == (start == "unpushed")


def test_runs_of_the_release_recorded_neither_a_title_nor_a_base(project, github, state):
    project.git("switch", "-qc", "release")
    publish_prd(project, 1, 2, description="Export orders")
    project.ralph("run")
    state.database.query("UPDATE events SET data = json_remove(data, '$.title', '$.base') WHERE type = 'run_started'")
    project.ralph("pr")
    [pull] = github.pulls
    assert (pull["title"], pull["baseRefName"]) == ("Story 1, and 1 more task", "release")


@pytest.mark.parametrize("rewrite", ["rebase", "squash"])
def test_rewritten_work_is_still_known_and_a_branch_is_chosen_by_name(project, github, rewrite):
    publish_prd(project, 1, 2)
    project.ralph("run")
    if rewrite == "squash":
        project.git("reset", "--soft", "trunk")
        project.commit("All in one")
    else:
        project.git("switch", "-q", "trunk")
        add_commit(project, "Later")
        project.git("push", "-q", "origin", "trunk")
        project.git("rebase", "-q", "trunk", "ralph/shop")
    project.ralph("loop", "Paint", "--commit", "--branch", "other")
    project.ralph("pr", "--run", "ralph/shop")

    [pull] = github.pulls
    assert re.search(rf"S2: Story 2 .* {project.git('rev-parse', 'ralph/shop')[:10]}", pull["body"])
    assert "2 of 2 tasks done" in pull["body"] and not re.search("Other commits|Paint", pull["body"])


def test_work_on_the_default_branch_goes_to_one_new_branch_and_unfinished_work_is_a_draft(project, github):
    before = remote_refs(project)
    project.prd(1, 2)
    result = project.ralph("run", 1, "--pr", "--json").json
    head = f"refs/heads/ralph/{result['runId']}"

    assert result["status"] == "limit" and github.pulls[0]["isDraft"]
    assert remote_refs(project) == before | {head: project.git("rev-parse", "HEAD")}

    project.ralph("run")
    assert "Updated" in project.ralph("pr").out
    assert len(github.pulls) == 1 and remote_refs(project) == before | {head: project.git("rev-parse", "HEAD")}


def test_a_closed_or_merged_pull_request_is_left_alone(project, github):
    publish_prd(project, 1, 2)
    project.ralph("run", 1, "--pr")
    github.pulls[0]["state"] = "CLOSED"
    assert f"The one before it was closed: {ADDRESS}" in project.ralph("pr").out

    github.squash(github.pulls[1])
    assert f"already merged: {github.pulls[1]['url']}" in refusal(project)
    project.ralph("run", "--pr")
    assert [pull["state"] for pull in github.pulls] == ["CLOSED", "MERGED", "OPEN"]
    assert "S2: Story 2" in github.pulls[2]["body"] and "S1" not in github.pulls[2]["body"]


def test_commits_that_others_pushed_are_described_and_never_overwritten(project, github):
    publish_prd(project, 1)
    project.ralph("run", "--pr")
    theirs = github.git("commit-tree", "-p", "ralph/shop", "-m", "Apply a suggestion", "ralph/shop^{tree}")
    github.git("update-ref", "refs/heads/ralph/shop", theirs)
    assert project.ralph("pr").code == 0 and "Apply a suggestion" in github.pulls[0]["body"]

    add_commit(project, "Mine")
    assert "never forces a push" in refusal(project)


@pytest.mark.parametrize("broken", ["push", "gh"])
def test_a_failed_push_or_gh_leaves_the_result_as_it_was(project, github, broken):
    project.prd(1, branchName="ralph/shop")
    if broken == "push":
        project.hook("pre-push", "echo not today >&2; echo lint first; exit 1")
    github.failing = "PullRequestCreate"
    ran = project.ralph("run", "--pr", "--json")

    assert ran.code == 0 and ran.json["status"] == project.ralph("status", "--json").json["status"] == "complete"
    assert re.search("No pull request was opened: .*not today", ran.json["message"])
    assert ("refs/heads/ralph/shop" in remote_refs(project)) == (broken == "gh")
    again = project.ralph("pr")
    assert again.code == 2 and "not today" in again.err and (broken == "gh" or "lint first" in again.err)


@pytest.mark.parametrize("body", ["blocked()", "sh('ralph stop --after-round'); work()"])
def test_nothing_is_pushed_without_a_commit_or_after_a_stop(project, github, body):
    before = remote_refs(project)
    project.prd(1, 2, branchName="ralph/shop")
    project.agent(body)
    assert "Nothing was pushed" in project.ralph("run", "--pr").out
    assert remote_refs(project) == before


def test_a_key_from_a_private_file_is_masked_by_the_command_too(project, github):
    publish_prd(project, 1)
    project.write(".env", "API_KEY=made_up_9f8e7d6c5b4a\n")
    project.ralph("run")
    project.hook("pre-push", "cat .env; exit 1")
    assert "API_KEY=[secret:API_KEY]" in refusal(project)


def test_a_hanging_push_can_be_stopped(project, github):
    project.prd(1, branchName="ralph/shop")
    project.hook("pre-push", f"touch {project.outside}/reached; sleep 600")
    process = project.start("run", "--pr")
    project.wait_for_agent()
    process.terminate()
    ran = project.finish(process)
    assert ran.code == 0 and "it was stopped" in ran.out and not project.processes()


def test_pr_is_refused_before_any_round_where_it_cannot_work(project, github):
    project.prd(1)
    assert "add --commit" in project.ralph("loop", "Paint", "--pr").err
    project.git("remote", "remove", "origin")
    assert "needs a remote" in project.ralph("run", "--pr").err
    (project.bin / "gh").unlink()
    assert "needs `gh`" in project.ralph("run", "--pr").err
    assert not project.calls()


def test_the_command_says_why_it_cannot_and_a_killed_run_can_be_offered(project, github, state):
    def latest():
        return find_run(state.database, project.path, None)

    assert "has not run" in refusal(project)
    project.ralph("loop", "Paint")
    assert "did not work on a branch" in refusal(project) and not has_branch_to_offer(latest())

    publish_prd(project, 1, 2)
    project.agent("carry_on()")
    project.ralph("run", 1)
    assert "ralph/shop has no commits that trunk on origin lacks" in refusal(project)

    project.agent("work() if task == 'S1' else hang()")
    process = project.start("run")
    project.wait_for_agent()
    assert "is still working on ralph/shop" in refusal(project) and not has_branch_to_offer(latest())
    process.kill()
    project.finish(process)
    assert '--base "nowhere" is not a branch of origin' in refusal(project, "--base", "nowhere")
    token, project.env["GH_TOKEN"] = project.env["GH_TOKEN"], "another-dummy-token"
    assert "Bad credentials" in refusal(project)
    project.env["GH_TOKEN"] = token

    assert has_branch_to_offer(latest())
    said = submit_pull_request(latest())
    assert (
        said.startswith("Opened a draft") and said.endswith(ADDRESS) and "1 of 2 tasks done" in github.pulls[0]["body"]
    )

    project.git("branch", "-m", "renamed")
    assert "no longer exists" in refusal(project) and not has_branch_to_offer(latest())
