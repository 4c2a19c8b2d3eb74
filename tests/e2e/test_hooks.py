"""What hooks, and the user, can do while Ralph commits."""

import pytest

from tests.support.combinations import each_value_once
from tests.support.kills import end_at_signal, kill_everything, wait_until_the_run_is_past, waits_once
from tests.support.project import story

PLACES = [(), ("--parallel", 2)]


@pytest.fixture
def project(project):
    project.write("code", "old\n")
    project.prd(1)
    project.agent("write('code', 'new\\n'); complete()")
    return project


def add_remote(project):
    project.git("init", "--quiet", "--bare", project.outside / "remote")
    project.git("remote", "add", "origin", project.outside / "remote")
    project.git("push", "--quiet", "origin", "trunk")


@each_value_once(
    pytest.mark.parametrize("place", PLACES),
    pytest.mark.parametrize(("text", "status"), [("tidy", "complete"), ("broken", "failed")]),
)
def test_a_commit_that_a_hook_rewrote_and_pushed_is_checked_as_it_is(project, place, text, status):
    add_remote(project)
    project.hook("pre-commit", f"echo {text} > code; git add code")
    project.hook("post-commit", "git push --quiet origin trunk")
    result = project.ralph("run", "--json", "--check", "! grep broken code", *place).json
    [done] = project.events("task_done")
    assert (result["status"], done["verified"], len(project.calls())) == (status, text == "tidy", 1)
    assert (len(project.subjects()), done["commit"]) == (1, project.git("rev-parse", "origin/trunk"))
    assert (project.git("show", "HEAD:code"), project.dirty()) == (text, set())


@each_value_once(
    pytest.mark.parametrize("place", PLACES),
    pytest.mark.parametrize("command", ["git stash", "git reset --hard", "git stash; git stash pop"]),
)
def test_work_that_is_cleared_away_during_a_hook_still_lands(project, place, command):
    project.hook("pre-commit", f"rm $0; {command}")
    assert (project.ralph("run", "--check", "true", *place).code, len(project.calls())) == (0, 1)
    assert (project.committed(), project.dirty()) == ({"code", "prd.json", "progress.txt"}, set())


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_work_that_the_user_clears_away_after_a_kill_in_a_hook_is_done_again(project, place):
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    process = project.start("run", *place)
    project.wait_for_agent()
    kill_everything(project)
    process.communicate()
    wait_until_the_run_is_past(project)
    project.git("reset", "--quiet", "--hard")
    assert (project.ralph("run", *place).code, project.git("show", "HEAD:code"), len(project.calls())) == (0, "new", 2)


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_hooks_in_a_checkout_see_the_branchs_name(project, place):
    project.hook("pre-commit", 'test "$(git rev-parse --abbrev-ref HEAD)" = feature/export')
    assert project.ralph("run", "--worktree", "--branch", "feature/export", *place).code == 0
    assert (project.git("show", "feature/export:code"), len(project.calls())) == ("new", 1)


@each_value_once(
    pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)]),
    pytest.mark.parametrize("killed", [False, True]),
)
def test_a_stop_after_a_hook_has_pushed_leaves_one_commit_with_the_work(project, place, killed):
    add_remote(project)
    project.hook("post-commit", f"rm $0; git push --quiet origin HEAD; touch {project.outside}/reached; sleep 600")
    process = project.start("run", "--branch", "night", *place)
    project.wait_for_agent()
    kill_everything(project) if killed else process.terminate()
    process.communicate()
    assert (project.ralph("run", "--branch", "night", *place).code, len(project.calls())) == (0, 1)
    assert (project.git("show", "night:code"), project.git("rev-list", "--count", "trunk..night")) == ("new", "1")
    pushed = project.git("ls-remote", "origin", "night")[:40]
    assert pushed == ("" if "--worktree" in place else project.git("rev-parse", "night"))


def test_a_loop_fails_if_its_pushed_commit_does(project):
    add_remote(project)
    project.hook("pre-commit", "echo broken > code; git add code")
    project.hook("post-commit", "git push --quiet origin trunk")
    ran = project.ralph("loop", "Renew it", "--commit", "--check", "! grep broken code")
    assert (ran.code, "`! grep broken code` fails on it" in ran.out) == (4, True)


def test_approved_work_is_not_reviewed_again_because_the_lines_beside_it_have_changed(project):
    project.write("code", "a\nb\nc\n\n")
    project.commit()
    project.agent("""
        emit({"criteria": [{"number": 1, "met": True}]}) if phase == "review" else (write("code", "a\\nb\\nc\\nd\\n\\n"), complete())
    """)
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    process = project.start("run", "--review", "--parallel", 2)
    project.wait_for_agent()
    process.terminate()
    process.communicate()
    project.write("code", "mine\nb\nc\n\ny\n")
    project.commit()
    assert (project.ralph("run", "--review", "--parallel", 2).code, project.read("code")) == (
        0,
        "mine\nb\nc\nd\n\ny\n",
    )
    assert [call["phase"] for call in project.calls()] == ["implement", "review"]


def started_and_in_hook(project, name, place, exit_code=0):
    project.prd(1, 2)
    project.agent("write(task); complete()")
    wait = f"until test -e {project.outside}/go; do sleep 0.02; done"
    project.hook(name, f"rm $0; touch {project.outside}/reached; {wait}; exit {exit_code}")
    process = project.start("run", "--check", "true", *place)
    project.wait_for_agent()
    return process


def assert_each_task_lands_once(project):
    assert (project.ralph("resume").code, len(project.calls()), project.dirty()) == (0, 2, set())
    landed = project.git("log", "--format=", "--name-only", "--grep=^feat", "trunk").split()
    assert sorted(name for name in landed if name.startswith("S")) == ["S1", "S2"]


@each_value_once(
    pytest.mark.parametrize("place", PLACES),
    pytest.mark.parametrize(("hook", "exit_code"), [("pre-commit", 0), ("pre-commit", 1), ("post-commit", 0)]),
)
def test_a_switch_of_branch_during_a_hook_stops_the_run(project, place, hook, exit_code):
    process = started_and_in_hook(project, hook, place, exit_code)
    project.git("switch", "--quiet", "--create", "other")
    project.release_agent()
    ran = project.finish(process)

    assert (ran.code, "git switch trunk" in ran.out, project.git("branch", "--show-current")) == (3, True, "other")
    done = [event["commit"] for event in project.events("task_done")]
    assert done == project.git("log", "--format=%H", "--grep=^feat", "trunk").split() and len(done) == 1 - exit_code
    project.git("switch", "--quiet", "trunk")
    assert_each_task_lands_once(project)


@each_value_once(
    pytest.mark.parametrize("place", PLACES),
    pytest.mark.parametrize("hook", ["pre-commit", "post-commit"]),
)
def test_a_rename_of_the_folder_during_a_hook_loses_no_task(project, place, hook):
    process = started_and_in_hook(project, hook, place)
    project.path = project.path.rename(project.base / "renamed")
    project.release_agent()
    assert project.finish(process).code == 3
    assert_each_task_lands_once(project)


def test_a_rename_of_the_branch_during_a_hook_commits_no_task_twice(project):
    process = started_and_in_hook(project, "pre-commit", ())
    project.git("branch", "--move", "renamed")
    project.release_agent()
    assert project.finish(process).code == 3
    project.git("branch", "--move", "trunk")
    assert_each_task_lands_once(project)
    assert len(project.subjects()) == 2


@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=str)
def test_an_agents_change_to_a_tracked_hook_is_flagged(project, place):
    (project.path / "hooks").mkdir()
    project.program("pre-commit", "test ! -e S1.txt", folder=project.path / "hooks")
    project.git("config", "core.hooksPath", "hooks")
    project.prd(1)
    project.agent("sh('echo exit 0 >> hooks/pre-commit'); work()")
    [flag] = project.ralph("run", "--json", "--check", "true", *place).json["attention"]
    assert flag["text"] == "The agent changed hooks/pre-commit, which decides what git's hooks refuse."


@pytest.mark.parametrize(
    ("hook", "path", "edit"),
    [
        ("sh scripts/before.sh", "scripts/before.sh", "exit 0\n"),
        ("true pre-commit hook-impl", "scripts/lint.sh", "exit 0\n"),
        ("true npm run lint", "package.json", '{"scripts": {"lint": "true"}}'),
        ("true npm run lint", None, '{"scripts": {"lint": "eslint .", "start": "node ."}, "version": "2"}'),
    ],
    ids=["script", "pre-commit", "npm", "harmless"],
)
def test_so_is_a_change_to_what_a_hook_runs(project, hook, path, edit):
    for name in ("before", "lint"):
        project.write(f"scripts/{name}.sh", "test ! -e bad\n")
    project.write(".pre-commit-config.yaml", "repos:\n- repo: local\n  hooks:\n  - entry: scripts/lint.sh\n")
    project.write("package.json", '{"scripts": {"lint": "eslint ."}}')
    project.prd(1)
    project.hook("pre-commit", hook)
    project.agent(f"write({path or 'package.json'!r}, {edit!r}); work()")
    flags = [item["text"] for item in project.ralph("run", "--json", "--check", "true").json["attention"]]
    assert flags == [f"The agent changed {path}, which decides what git's hooks refuse."] * bool(path)


@pytest.mark.parametrize(
    "act", ["git config core.hooksPath /dev/null", "rm HOOK", "chmod -x HOOK", "echo true > HOOK", "touch HOOK"]
)
def test_a_hook_that_an_agent_turns_off_is_flagged(project, act):
    project.hook("pre-commit", "true")
    project.agent(f"sh({act.replace('HOOK', '.git/hooks/pre-commit')!r}); work()")
    assert ("pre-commit hook was changed or turned off" in project.ralph("run").out) == (act != "touch HOOK")


@pytest.mark.parametrize("place", [*PLACES, ("--worktree",)], ids=str)
def test_a_hook_that_breaks_a_file_which_no_task_touched_costs_one_tasks_retries(project, place):
    project.prd(1, story(2, dependsOn=["S1"]), story(3, dependsOn=["S1"]))
    project.agent("work()")
    project.hook("pre-commit", "echo broken > code; git add -u")
    ran = project.ralph("run", "--check", "! grep broken code", *place)
    assert (ran.code, "a git hook changed code" in ran.out, project.read("code")) == (4, True, "old\n")
    assert "a git hook changed code" in project.calls()[1]["prompt"]
    project.hook("pre-commit", "true")
    assert project.ralph("run", "--check", "! grep broken code", *place).code == 0
    assert [call["task"] for call in project.calls()].count("S1") == 4


@pytest.mark.parametrize("place", [*PLACES, ("--worktree",)], ids=str)
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_file_that_a_hook_was_writing_when_it_was_cut_short_is_not_the_tasks_work(project, how, place):
    project.write("generated", "whole\n")
    project.commit()
    project.hook("pre-commit", f"( {waits_once(project)}; echo whole) > generated; git add generated")
    end_at_signal(project, how, "run", "--check", "grep -q whole generated", *place)
    ran = project.ralph("run", "--check", "grep -q whole generated", *place)
    assert (ran.code, len(project.calls()), project.read("generated")) == (0, 1, "whole\n")


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_file_that_a_check_rewrote_is_flagged_although_the_checks_were_cut_short(project, how, place):
    project.write("generated", "old\n")
    project.commit()
    check = f"cp code generated; grep -q old code || {waits_once(project)}"
    end_at_signal(project, how, "run", "--check", check, *place)
    flags = project.ralph("run", "--check", check, *place).out.partition("Needs you:")[2]
    assert "generated changed while the checks ran" in flags


@pytest.mark.parametrize("place", PLACES, ids=str)
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_your_files_stay_yours_if_a_hook_that_was_cut_short_had_written_them(project, how, place):
    project.write("mine")
    project.commit()
    project.write("mine", "draft\n")
    project.hook("pre-commit", f"echo DRAFT > mine; touch cache; {waits_once(project)}")
    end_at_signal(project, how, "run", *place)
    assert (project.ralph("run", *place).code, len(project.calls())) == (0, 1)
    assert (project.committed() & {"code", "mine", "cache"}, project.read("mine")) == ({"code"}, "DRAFT\n")


@each_value_once(
    pytest.mark.parametrize("place", [*PLACES, ("--worktree",)], ids=str),
    pytest.mark.parametrize("how", ["terminate", "kill"]),
    pytest.mark.parametrize("name", ["generated", "code"]),
)
def test_a_file_that_a_check_had_emptied_when_it_was_cut_short_is_put_back(project, name, how, place):
    project.write("generated", "new\n")
    project.commit()
    check = f"grep -q old code || {{ grep -q new {name} && ( {waits_once(project)}; echo new) > {name}; }}"
    end_at_signal(project, how, "run", "--check", check, *place)
    assert (project.ralph("run", "--check", check, *place).code, len(project.calls())) == (0, 1)


@each_value_once(
    pytest.mark.parametrize("place", [*PLACES, ("--worktree",)], ids=str),
    pytest.mark.parametrize("how", ["terminate", "kill"]),
)
def test_a_file_that_a_hook_was_creating_when_it_was_cut_short_is_committed_in_the_end(project, how, place):
    project.hook("pre-commit", f"( {waits_once(project)}; echo whole) > generated; git add generated")
    end_at_signal(project, how, "run", *place)
    branch = project.ralph("run", "--json", *place).json["branch"]
    assert (project.git("show", f"{branch}:generated"), len(project.calls())) == ("whole", 1)


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_an_uncommitted_file_that_a_check_had_emptied_when_it_was_cut_short_is_put_back(project, how):
    project.write("mine", "draft\n")
    check = f"grep -q old code || test -e {project.outside}/once || {waits_once(project)} > mine"
    end_at_signal(project, how, "run", "--check", check)
    assert (project.ralph("run", "--check", check).code, project.read("mine")) == (0, "draft\n")


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_file_that_a_hook_had_deleted_when_it_was_cut_short_is_put_back(project, how):
    project.write("lib/generated", "old\n")
    project.write("lib/other")
    project.commit()
    project.hook("pre-commit", f"rm lib/generated; {waits_once(project)}; echo new > lib/generated; git add -u")
    end_at_signal(project, how, "run", "--check", "test -e lib/generated")
    assert (project.ralph("run", "--check", "test -e lib/generated").code, len(project.calls())) == (0, 1)
    assert project.git("show", "HEAD:lib/generated") == "new"


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_file_that_a_check_was_creating_in_a_checkout_does_not_stay_half_written(project, how):
    generate = f"test -e generated || ( {waits_once(project)}; echo whole) > generated"
    arguments = "--worktree", "--check", f"grep -q old code || {{ {generate}; grep -q whole generated; }}"
    end_at_signal(project, how, "run", *arguments)
    assert (project.ralph("run", *arguments).code, len(project.calls())) == (0, 1)
