"""`--worktree`: Ralph works in a checkout of its own, and moves only its branch."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything
from tests.support.project import story, wait_until

WAITS_IN_ITS_FIRST_CALL = "(signal_test(), wait_for_test()) if call == 1 else None; work()"


def subjects(project, branch="ralph/prd"):
    return [line[6:8] for line in project.git("log", "--reverse", "--format=%s", branch).splitlines() if "feat" in line]


def everything(project):
    """All that is the user's: each file's bytes and mode, the index, HEAD, the stash and the config."""
    files = [path for path in project.path.rglob("*") if path.is_file() and ".git" not in path.parts]
    files += [project.path / ".git" / name for name in ("index", "HEAD", "config")]
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files}, project.git("stash", "list")


def started(project, *arguments):
    process = project.start("run", "--worktree", *arguments)
    project.wait_for_agent()
    return process


def states(project, *arguments):
    return {row["id"]: row["state"] for row in project.ralph("tasks", "--json", *arguments).json}


@each_value_once(
    pytest.mark.parametrize("workers", [1, 2]),
    pytest.mark.parametrize("backlog", ["tracked", "untracked", "ignored"]),
)
def test_nothing_of_the_users_is_written_whatever_the_agent_does_with_git(project, workers, backlog):
    project.write(".gitignore", "prd.json\n" if backlog == "ignored" else "")
    project.commit()
    project.prd(1, 2, commit=backlog == "tracked")
    project.write("README.md", "stashed\n")
    project.git("stash")
    project.write("README.md", "staged\n")
    project.git("add", "README.md")
    project.git("branch", "other")
    project.agent("""
        sh("git stash; git stash pop; git stash clear; git branch -D other; git config user.name X; git gc --prune=now; :")
        sh("git describe --all && git log trunk"); work()
    """)
    before = everything(project)
    result = project.ralph("run", "--worktree", "--parallel", workers, "--check", "test ! -s junk", "--json").json
    assert (result["status"], result["verified"], result["branch"]) == ("complete", True, "ralph/prd")
    assert (everything(project), sorted(subjects(project))) == (before, ["S1", "S2"])
    assert (project.git("show", "stash:README.md"), "other" in project.git("branch")) == ("stashed", True)
    assert "Needs you" not in result["message"]
    assert states(project) == {"S1": "done", "S2": "done"}
    assert (project.ralph("run", "--worktree").code, len(project.calls())) == (0, 2)


def test_the_user_can_edit_commit_stash_switch_and_rebase_meanwhile(project):
    project.git("branch", "old")
    project.prd(1, 2, 3)
    project.agent("signal_test(); wait_for_test(f'go-{call}'); work()")
    process = started(project)
    project.write("mine")
    project.commit("Mine")
    project.write("README.md", "an edit\n")
    project.git("stash")
    project.git("switch", "old")  # It has no prd.json.
    assert list(states(project)) == ["S1", "S2", "S3"]
    project.release_agent("go-1")
    project.wait_for_agent()
    project.git("rebase", "trunk")
    project.git("bisect", "start")
    project.release_agent("go-2")
    project.release_agent("go-3")
    ran = project.finish(process)
    assert (ran.code, subjects(project), "Needs you" in ran.out) == (0, ["S1", "S2", "S3"], False)
    assert "mine" not in project.git("ls-tree", "--name-only", "ralph/prd")


@pytest.mark.parametrize("how", ["untracked", "edited", "committed"])
def test_edits_to_the_users_backlog_reach_a_live_run_and_agents_additions_stay(project, how):
    project.prd(1, 2, 3, commit=how != "untracked")
    project.agent("""
        if call == 1:
            edit_prd(lambda stories: stories.append({"id": "A1", "title": "The agent's", "passes": False}))
            signal_test(); wait_for_test()
        work()
    """)
    process = started(project)
    project.prd(1, story(2, acceptanceCriteria=["reworded"]), 3, 4, commit=how == "committed")
    project.release_agent()
    assert (project.finish(process).code, subjects(project)) == (0, ["S1", "S2", "S3", "S4", "A1"])
    assert "reworded" in project.calls()[1]["prompt"]
    assert not any(project.passes().values())


def test_a_backlog_that_is_stashed_or_half_saved_in_mid_run_changes_nothing(project):
    project.prd(1)
    project.prd(1, 2, 3, commit=False)
    project.agent("signal_test(); wait_for_test(f'go-{call}'); work()")
    process = started(project)
    project.git("stash")
    project.release_agent("go-1")
    project.wait_for_agent()
    project.write("prd.json", "{")
    project.release_agent("go-2")
    project.release_agent("go-3")
    ran = project.finish(process)
    assert (ran.code, subjects(project), "as it last read it" in ran.err) == (0, ["S1", "S2", "S3"], True)


def test_between_runs_the_users_copy_gives_the_tasks_and_the_branch_what_is_done(project):
    project.prd(1, 2, 3, commit=False)
    project.agent("work()")
    project.ralph("run", 1, "--worktree")
    project.prd(1, 3, 4, commit=False)
    assert states(project) == {"S1": "done", "S3": "ready", "S4": "ready"}
    assert (project.ralph("run", "--worktree").code, subjects(project)) == (0, ["S1", "S3", "S4"])
    project.git("branch", "-f", "ralph/prd", "ralph/prd~")
    assert states(project)["S4"] == "ready"
    assert (project.ralph("run", "--worktree").code, subjects(project)) == (0, ["S1", "S3", "S4"])
    assert len({call["cwd"] for call in project.calls()}) == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_it_waits_while_the_user_has_the_branch_and_builds_on_their_commit(project, workers):
    project.prd(1)
    project.agent(WAITS_IN_ITS_FIRST_CALL)
    process = started(project, "--parallel", workers, "--check", "ls")
    project.git("switch", "ralph/prd")
    project.release_agent()
    wait_until(lambda: "switch away" in project.ralph("status").out)
    assert (subjects(project), project.dirty()) == ([], set())
    project.write("fix")
    project.commit("My fix")
    project.git("switch", "trunk")
    assert (project.finish(process).code, len(project.calls())) == (0, 1)
    assert project.git("log", "-2", "--format=%s", "ralph/prd") == "feat: S1 - Story 1\nMy fix"
    assert {"fix", "S1.txt"} < set(project.events("check_ended")[-1]["output"].split())


def test_a_branch_that_is_checked_out_during_the_commit_is_not_moved(project):
    project.prd(1)
    project.agent("work()")
    project.hook("post-commit", f"rm $0; env -u GIT_DIR -u GIT_INDEX_FILE git -C {project.path} switch -q ralph/prd")
    process = project.start("run", "--worktree")
    wait_until(lambda: "switch away" in project.ralph("status").out)
    assert (subjects(project), project.dirty()) == ([], set())
    project.git("switch", "trunk")
    assert (project.finish(process).code, subjects(project), len(project.calls())) == (0, ["S1"], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--worktree", "--branch", "trunk"], "git switch"),
        (["run", "--worktree", "--branch", "a..b"], "not a valid name"),
        (["run", "--worktree", "--branch", ""], "not a valid name"),
        (["run", "--worktree", "--base", "nowhere"], '--base "nowhere"'),
        (["run", "--base", "trunk"], "--branch"),
        (["loop", "x", "--worktree"], "add --commit"),
    ],
)
def test_what_cannot_work_is_refused(project, arguments, message):
    project.prd(1)
    project.agent("work()")
    ran = project.ralph(*arguments)
    assert (ran.code, message in ran.err, project.git("branch")) == (2, True, "* trunk")


def test_a_dry_run_makes_no_branch_and_knows_what_is_done(project):
    project.prd(1, 2)
    project.agent("work()")
    assert "Story 1" in project.ralph("run", "--worktree", "--dry-run", "--json").json["prompt"]
    assert project.git("branch") == "* trunk"
    project.ralph("run", 1, "--worktree")
    assert "criterion 2" in project.ralph("run", "--worktree", "--dry-run", "--json").json["prompt"]


@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_branch_and_base(project, flags):
    project.git("tag", "v1")
    project.write("later")
    project.prd(1, branchName="ralph/named")
    project.agent("work()")
    assert project.ralph("run", *flags, "--branch", "fix", "--base", "v1", "--json").json["branch"] == "fix"
    assert project.git("rev-parse", "fix~") == project.git("rev-parse", "v1")
    assert project.git("branch", "--show-current") == ("trunk" if flags else "fix")
    assert states(project) == {"S1": "done"}


@each_value_once(
    pytest.mark.parametrize("flags", [[], ["--worktree"]]),
    pytest.mark.parametrize("clone", [[], ["--single-branch"]]),
)
def test_a_branch_that_is_only_on_the_remote_is_continued(project, flags, clone):
    project.prd(1, 2, branchName="ralph/a")
    project.agent("work()")
    project.ralph("run", 1, "--worktree")
    project.git("clone", "-q", *clone, ".", str(project.base / "second"))
    project.path = project.base / "second"
    assert project.ralph("run", *flags).code == 0
    assert (subjects(project, "ralph/a"), len(project.calls())) == (["S1", "S2"], 2)


@pytest.mark.parametrize("hooks", ["default", "ignored folder"])
def test_the_users_hooks_signing_and_conditional_config_apply(project, hooks):
    project.write(".gitignore", ".husky\n")
    project.prd(1)
    script = 'echo "Hooked: $(ls S1.txt)" >> "$1"'
    if hooks == "default":
        project.hook("commit-msg", script)
    else:
        project.program("commit-msg", script, project.write(".husky/_/keep").parent)
        project.git("config", "core.hooksPath", ".husky/_")
    signature = r"-----BEGIN PGP SIGNATURE-----\n\nsigned\n-----END PGP SIGNATURE-----\n"
    project.program("gpg", f"cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '{signature}'")
    (work := project.outside / "work.config").write_text("[user]\nemail = work@example.com\n[commit]\ngpgSign = true\n")
    project.git("config", "--global", f"includeIf.gitdir:{project.path}/.path", str(work))
    project.agent("work()")
    assert project.ralph("run", "--worktree").code == 0
    commit = project.git("cat-file", "commit", "ralph/prd")
    assert all(part in commit for part in ("Hooked: S1.txt", "gpgsig", "work@example.com"))


def test_do_and_loop_and_the_config_key(project):
    project.configure(worktree=True)
    project.agent("write(f'call-{call}'); carry_on() if call in (1, 3) else complete()")
    before = everything(project)
    assert project.ralph("do", "Add a flag", "--fast", "--max-rounds", 1).code == 1
    assert project.ralph("do", "Add a flag", "--fast", "--json").json["branch"] == "ralph/tickets"
    assert len(project.git("ls-tree", "ralph/tickets", ".tickets/").splitlines()) == 2  # One ticket, and artifacts.
    assert {"call-1", "call-2"} < project.committed("ralph/tickets")
    assert project.ralph("loop", "Tidy up", "--commit", "--json").json["branch"] == "ralph/tidy-up"
    assert (project.git("rev-list", "--count", "trunk..ralph/tidy-up"), everything(project)) == ("2", before)
    assert (project.ralph("loop", "Look").code, project.has("call-5")) == (0, True)


def test_a_plan_is_approved_in_the_checkout(project):
    project.prd(1, commit=False)
    project.agent("work() if phase == 'implement' else print('A plan\\nREADY_FOR_NEXT_TASK')")
    ran = project.ralph("run", "--worktree", "--approve")
    Path(ran.out.partition("edit it as you like: ")[2].split()[0]).write_text("My plan")
    assert "Kept the checkout" in project.ralph("gc").out
    assert (project.ralph("resume").code, "My plan" in project.calls()[-1]["prompt"]) == (0, True)


def test_runs_on_different_branches_go_at_once_and_are_steered_from_any_worktree(project):
    project.prd(1)
    project.prd(story(2), name="other.json")
    project.git("worktree", "add", "-q", str(linked := project.base / "linked"))
    project.agent("signal_test(); wait_for_test(); work() if task == 'S1' else complete(learnings=['A lesson'])")
    first, second = started(project), started(project, "--tasks", "other.json")
    assert project.ralph("run", "--worktree").code == 2
    refused = project.ralph("stop", cwd=linked)
    assert (refused.code, "ralph/prd" in refused.err, "ralph/other" in refused.err) == (2, True, True)
    assert project.ralph("stop", "--run", "ralph/prd", cwd=linked).code == 0
    assert project.ralph("status", "--json", cwd=linked).json["branch"] == "ralph/other"
    project.release_agent()
    assert (project.finish(first).code, project.finish(second).code) == (130, 0)
    assert "A lesson" in project.ralph("memory", cwd=linked).out
    assert (project.ralph("resume", cwd=linked).code, subjects(project)) == (0, ["S1"])


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_a_kill_in_the_commit_costs_no_second_call_even_if_the_folder_is_renamed(project, hook):
    project.prd(1, commit=False)
    project.agent("work()")
    project.hook(hook, f"rm $0; touch {project.outside}/reached; sleep 600")
    process = started(project)
    kill_everything(project)
    process.communicate()
    project.path = project.path.rename(project.base / "renamed")
    assert (project.ralph("resume").code, subjects(project), len(project.calls())) == (0, ["S1"], 1)
    assert project.git("show", "ralph/prd:progress.txt").count(" - S1") == 1


def test_gc_removes_the_checkout_and_the_next_run_makes_it_again(project):
    project.prd(1, 2, commit=False)
    project.agent("work()")
    project.ralph("run", 1, "--worktree")
    checkout = Path(project.calls()[0]["cwd"])
    assert ("Would remove" in project.ralph("gc", "--dry-run").out, checkout.exists()) == (True, True)
    assert (project.ralph("gc").code, checkout.exists(), list(project.path.glob(".git/ralph/checkouts/*"))) == (
        0,
        False,
        [],
    )
    assert project.git("for-each-ref", "refs/ralph/saved") == ""
    assert (project.ralph("resume").code, subjects(project)) == (0, ["S1", "S2"])


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2), ("--worktree", "--parallel", 2)], ids=str)
def test_a_run_whose_folder_is_renamed_stops_and_carries_on_in_the_new_one(project, place):
    project.prd(1, branchName="ralph/a")
    project.agent("call == 1 and (write('half', 'Half'), signal_test(), wait_for_test()); work()")
    process = project.start("run", "--check", "true", *place)
    project.wait_for_agent()
    old, project.path = project.path, project.path.rename(project.base / "renamed")
    for command in ("status", "run"):
        assert f"stop it with `kill {process.pid}`" in project.ralph(command).err
    project.release_agent()
    ran = project.finish(process)
    assert (ran.code, f"{old} is no longer there" in ran.out, "Warning" in ran.err, old.exists()) == (
        3,
        True,
        False,
        False,
    )
    assert (project.ralph("resume").code, project.git("show", "ralph/a:half")) == (0, "Half")


@pytest.mark.parametrize("since", ["the folder was renamed", "the history was lost"])
def test_gc_keeps_unfinished_work_that_git_or_the_history_no_longer_knows_of(project, since):
    project.prd(1)
    if since == "the history was lost":
        project.agent("write('half'); carry_on()")
        project.ralph("run", 1, "--worktree")
        for file in (project.base / "state").glob("history.db*"):
            file.unlink()
    else:
        project.agent("edit_prd(lambda s: s.append({'id': 'A1', 'title': 'New', 'passes': False})); blocked()")
        project.ralph("run", 1, "--worktree")
        project.path = project.path.rename(project.base / "renamed")
    assert "Kept the checkout" in project.ralph("gc", "--all").out
    assert Path(project.calls()[0]["cwd"]).exists()


def test_a_stash_that_the_last_agent_left_outlasts_gc(project):
    project.prd(1)
    project.agent("write('README.md', 'Stashed work'); sh('git stash'); work()")
    project.ralph("run", "--worktree")
    assert "Removed the checkout" in project.ralph("gc").out
    [ref] = project.git("for-each-ref", "--format=%(refname)", "refs/ralph/saved/*/stash-*").split()
    assert project.git("show", f"{ref}:README.md") == "Stashed work"


def test_a_merge_that_git_will_not_begin_puts_the_users_backlog_back(project):
    project.prd(1, commit=False)
    project.agent("work()")
    project.ralph("run", "--worktree")
    project.git("commit", "--allow-empty", "-m", "Mine")
    project.write("notes")
    project.git("add", "--intent-to-add", "notes")
    assert (project.ralph("merge").code, project.passes(), project.read("notes")) == (2, {"S1": False}, "x\n")


def test_a_merge_whose_terminal_is_closed_puts_the_users_backlog_back(project):
    project.prd(1, commit=False)
    project.agent("work()")
    project.ralph("run", "--worktree")
    project.git("commit", "--allow-empty", "-m", "Mine")
    project.prd(1, 2, commit=False)
    project.hook("pre-merge-commit", f"touch {project.outside}/reached; exec sleep 60 >/dev/null 2>&1")
    process = project.start("merge")
    project.wait_for_agent()
    process.send_signal(signal.SIGHUP)
    assert (project.finish(process).code, project.passes()) == (130, {"S1": False, "S2": False})
    assert project.dirty() == {"?? prd.json"}


def test_the_default_branch_starts_afresh_once_it_is_merged(project):
    project.write("fix_plan.md", "- [ ] One\n")
    project.agent("work()")
    project.ralph("run", "--worktree")
    assert project.ralph("merge").code == 0
    project.write("fix_plan.md", project.read("fix_plan.md") + "- [ ] Two\n")
    project.commit("Mine")
    assert project.ralph("run", "--worktree").code == 0
    assert project.git("log", "-3", "--format=%s", "ralph/fix_plan") == "feat: 2 - Two\nMine\nfeat: 1 - One"


@pytest.mark.parametrize(("flags", "also_works"), [(["--parallel", 2], True), (["--worktree"], False)])
def test_an_agent_that_writes_in_the_users_folder_is_flagged(project, flags, also_works):
    project.prd(1)
    project.agent(f"write(os.environ['RALPH_WORK_TREE'] + '/stray.py'); work() if {also_works} else complete()")
    assert "stray.py changed in your folder" in project.ralph("run", *flags).out.partition("Needs you:")[2]
    assert project.has("stray.py")


USERS_ENV = "os.environ['RALPH_WORK_TREE'] + '/.env'"


def saved_version(output):
    (path,) = set(re.findall(r"\.env .* The version before \w+: (\S+)", output))
    return Path(path).read_text()


@pytest.mark.parametrize(
    ("flags", "config", "action"),
    [
        (["--worktree"], {"setup": "ln -sf $RALPH_WORK_TREE/.env .env"}, "write('.env', 'KEY=changeme')"),
        (["--worktree"], {"setup": "echo KEY=changeme > $RALPH_WORK_TREE/.env"}, "pass"),
        (["--parallel", 2], {}, f"os.remove({USERS_ENV})"),
        (["--parallel", 2, "--worktree"], {}, f"write({USERS_ENV}, 'KEY=changeme')"),
    ],
)
def test_a_private_file_that_is_reached_from_a_checkout_has_a_backup(project, flags, config, action):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.configure(**config)
    project.agent(f"{action}; work()")
    project.write(".env", "KEY=mine")
    assert saved_version(project.ralph("run", *flags).out.partition("Needs you:")[2]) == "KEY=mine"
    assert "in your folder has been" not in project.ralph("run", *flags).out


@pytest.mark.parametrize(("flags", "next_flags"), [(["--worktree"], ["--worktree"]), (["--parallel", 2], [])])
def test_the_backup_of_a_private_file_outlives_a_kill(project, flags, next_flags):
    project.write(".gitignore", ".env\n")
    project.prd(1)
    project.agent(f"write({USERS_ENV}, 'KEY=changeme'); {WAITS_IN_ITS_FIRST_CALL}")
    project.write(".env", "KEY=mine")
    project.kill_during_a_call("run", *flags)
    assert saved_version(project.ralph("run", *next_flags).out.partition("Needs you:")[2]) == "KEY=mine"


def test_a_tool_call_shows_that_an_edit_in_the_users_folder_was_the_agents(project):
    project.prd(1)
    project.fake_claude("""
        write(stray := os.environ["RALPH_WORK_TREE"] + "/stray.py"); write(os.environ["RALPH_WORK_TREE"] + "/users.py")
        emit({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": stray}}]}})
        work()
    """)
    assert "Worth a look: stray.py changed in your folder" in project.ralph("run", "--worktree").out


def test_an_agent_cannot_pop_what_an_earlier_tasks_agent_stashed(project):
    project.prd(1, 2)
    project.agent("(write('abandoned'), sh('git stash -u')) if task == 'S1' else sh('git stash pop; :'); work()")
    assert project.ralph("run", "--worktree").code == 0
    assert project.committed("ralph/prd") == {"S2.txt", "prd.json", "progress.txt"}


def test_a_run_in_the_folder_does_not_repeat_the_branchs_tasks_unasked(project):
    project.prd(1)
    project.agent("work()")
    project.ralph("run", "--worktree")
    ran = project.ralph("run")
    assert (ran.code, "ralph/prd has already done S1" in ran.err, len(project.calls())) == (2, True, 1)
    assert (project.ralph("run", "--no-worktree").code, len(project.calls())) == (0, 2)


def test_files_in_a_checkout_that_the_history_no_longer_knows_are_not_checked_as_the_tasks(project):
    project.prd(1)
    project.agent("(write('half'), carry_on()) if call == 1 else work()")
    project.ralph("run", 1, "--worktree")
    (project.base / "state/history.db").write_text("garbage" * 100)
    ran = project.ralph("run", "--worktree", "--check", "test ! -e half")
    assert (ran.code, Path(ran.out.partition("are now in ")[2].split()[0].rstrip("."), "half").exists()) == (0, True)


class TestMerge:
    @pytest.fixture
    def finished(self, project):
        def run(*, tracked):
            project.prd(1, 2, commit=tracked)
            project.agent("work()")
            project.ralph("run", "--worktree")
            return project

        return run

    @each_value_once(
        pytest.mark.parametrize("tracked", [True, False]),
        pytest.mark.parametrize("diverged", [True, False]),
    )
    def test_it_brings_the_branch_in_past_the_users_backlog(self, finished, tracked, diverged):
        project = finished(tracked=tracked)
        if diverged:
            project.git("commit", "--allow-empty", "-m", "Mine")
        project.write("README.md", "mine\n")
        assert "2 commits" in project.ralph("merge").out
        assert (project.passes(), project.dirty()) == ({"S1": True, "S2": True}, {" M README.md"})
        assert "already has" in project.ralph("merge").out

    @pytest.mark.parametrize("how", ["untracked", "edited", "committed"])
    def test_a_story_that_the_user_has_added_since_is_kept(self, finished, how):
        project = finished(tracked=how != "untracked")
        project.prd(1, story(2, notes="mine"), 3, commit=how == "committed")
        assert project.ralph("merge").code == 0
        assert project.passes() == {"S1": True, "S2": True, "S3": False}
        assert json.loads(project.read("prd.json"))["userStories"][1]["notes"] == "mine"
        assert (project.has("S2.txt"), project.has(".git/MERGE_HEAD")) == (True, False)

    @pytest.mark.parametrize("how", ["untracked", "ignored", "committed", "hook"])
    def test_it_says_why_not_and_changes_nothing(self, finished, how):
        project = finished(tracked=False)
        project.write("other" if how == "hook" else "S1.txt", "mine\n")
        project.write(".git/info/exclude", "S1.txt\n" if how == "ignored" else "")
        project.hook("pre-merge-commit", "echo S1.txt is not allowed; false")
        if how in ("committed", "hook"):
            project.git("add", "other" if how == "hook" else "S1.txt")
            project.git("commit", "-m", "Mine")
        before = project.read("prd.json"), project.dirty(), project.git("rev-parse", "HEAD")
        ran = project.ralph("merge")
        assert (ran.code, "S1.txt" in ran.err, project.has(".git/MERGE_HEAD")) == (2, True, False)
        assert (project.read("prd.json"), project.dirty(), project.git("rev-parse", "HEAD")) == before

    def test_the_users_notes_modes_and_notebook_outputs_survive(self, project):
        project.git("config", "filter.strip.clean", "sed /^output/d")
        project.write(".gitattributes", "*.ipynb filter=strip\n")
        project.write("a.ipynb", "cell\noutput 42\n").chmod(0o600)
        project.write("progress.txt", "# Log\n")
        project.commit()
        project.prd(1, commit=False)
        (project.path / "prd.json").chmod(0o600)
        project.agent("write('a.ipynb', 'new cell'); complete()")
        project.ralph("run", "--worktree")
        project.write("progress.txt", "# Log\nMy note\n")
        project.git("commit", "-m", "Note", "progress.txt")
        ran = project.ralph("merge")
        assert Path(ran.out.partition("Yours: ")[2].split()[0]).read_text() == "cell\noutput 42\n"
        assert all(part in project.read("progress.txt") for part in ("My note", " - S1"))
        assert [(project.path / name).stat().st_mode & 0o777 for name in ("prd.json", "a.ipynb")] == [0o600, 0o600]

    def test_an_ignored_backlog_gets_the_marks_and_the_agents_tasks(self, project):
        project.write(".git/info/exclude", "prd.json\n")
        project.prd(1, commit=False)
        project.agent(
            "edit_prd(lambda s: s.append({'id': 'A1', 'title': 'New', 'passes': False})) if call == 1 else None; write(str(call)); complete()"
        )
        project.ralph("run", 1, "--worktree")
        assert "Kept the checkout" in project.ralph("gc").out
        assert (project.ralph("merge").code, project.passes()) == (0, {"S1": True, "A1": False})
        project.prd(1, commit=False)  # The user reopens it.
        assert states(project)["S1"] == "ready"

    def test_a_task_that_is_reopened_after_the_merge_is_worked_once_more(self, finished):
        project = finished(tracked=True)
        project.ralph("merge")
        project.prd(1, story(2, passes=True), commit=False)
        assert [project.ralph("run", "--worktree").code for _ in range(2)] == [0, 0]
        assert [call["task"] for call in project.calls()] == ["S1", "S2", "S1"]

    def test_a_ticket_that_the_user_deleted_and_a_plan_that_they_edited_stay_so(self, project):
        first, second = (project.ralph("ticket", "create", title, "-p", n).out.strip() for n, title in enumerate("AB"))
        plan = project.write(f".tickets/artifacts/{first}/plan.md", "My plan\n")
        project.agent("work()")
        project.ralph("run", 1, "--worktree", "--fast")
        (project.path / f".tickets/{second}.md").unlink()
        plan.write_text("My better plan\n")
        assert project.ralph("merge").code == 0
        assert (project.has(f".tickets/{second}.md"), plan.read_text()) == (False, "My better plan\n")

    def test_two_prds_from_one_base_both_merge(self, project):
        project.agent("work()")
        for number in (1, 2):
            project.prd(number, branchName=f"ralph/{number}", commit=False)
            project.ralph("run", "--worktree")
        assert [project.ralph("merge", f"ralph/{number}").code for number in (1, 2)] == [0, 0]
        assert (project.has("S1.txt"), project.has("S2.txt"), project.passes()) == (True, True, {"S2": True})

    def test_a_backlog_that_cannot_be_read_is_not_replaced(self, finished):
        project = finished(tracked=False)
        project.write("prd.json", "{")
        assert (project.ralph("merge").code, project.read("prd.json")) == (2, "{")


@pytest.mark.parametrize("ending", ["carry_on()", "blocked()"])
def test_a_run_without_the_flag_does_not_pay_again_for_work_that_waits_in_the_checkout(project, ending):
    project.prd(1)
    project.agent(f"(write('half'), {ending}) if call == 1 else work()")
    project.ralph("run", 1, "--worktree")
    refused = project.ralph("run")
    assert (refused.code, len(project.calls()), "has work on S1 that has not landed" in refused.err) == (2, 1, True)
    assert (project.ralph("run", "--no-worktree").code, project.has("half")) == (0, False)


def test_a_branch_whose_name_holds_a_masked_password_can_be_merged(project):
    project.prd(1)
    project.agent("work()")
    project.env["POSTGRES_PASSWORD"] = "postgres"
    project.ralph("run", "--worktree", "--branch", "ralph/postgres-support")
    assert (project.ralph("merge").code, project.has("S1.txt")) == (0, True)


@pytest.mark.parametrize("marked_by", ["Ralph", "the agent"])
def test_a_task_that_a_killed_run_has_left_marked_in_the_folder_is_not_taken_for_done(project, marked_by):
    project.prd(1, 2)
    ticks = "sh('sed -i.bak s/false/true/ prd.json; rm prd.json.bak'); signal_test(); wait_for_test()"
    project.agent(f"call == 1 and exec({ticks if marked_by == 'the agent' else ''!r}); work()")
    if marked_by == "Ralph":
        project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    project.kill_during_a_call("run")
    assert (project.ralph("run", "--worktree").code, subjects(project)) == (0, ["S1", "S2"])


def test_all_that_a_killed_runs_agent_did_to_the_folder_is_put_in_order_first(project):
    project.write(".ralph/config.json", '{"checks": ["test ! -e S2.txt"], "maxRetries": 0}')
    project.prd(1, 2)
    project.write(".env", "A=1\n")
    project.write("README.md", "Mine.")
    damage = "git checkout .; echo {} > .ralph/config.json; git add -A; git commit -m wip"
    project.agent(
        f"call == 1 and (sh({damage!r}), sh('sed -i.bak s/false/true/ prd.json; rm *.bak'), signal_test(), wait_for_test()); work()"
    )
    project.kill_during_a_call("run")
    assert project.ralph("run", "--worktree", "--json").json["status"] == "failed"
    assert (subjects(project), project.git("log", "--branches", "--", ".env")) == (["S1"], "")
    assert (project.read("README.md"), project.passes()) == ("Mine.", {"S1": False, "S2": False})
    before = everything(project)
    project.ralph("run", "--worktree")
    assert everything(project) == before


def test_it_ends_what_a_killed_run_left_running_and_its_task_is_not_done_again_after_the_merge(project):
    project.prd(1)
    project.agent(WAITS_IN_ITS_FIRST_CALL)
    run = project.start("run")
    project.wait_for_agent()
    ralphs = [one for one in project.processes() if "agent.py" not in " ".join(one.info["cmdline"])]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in ralphs:
            process.send_signal(number)
    run.communicate()
    assert project.processes()
    assert project.ralph("run", "--worktree").code == 0
    wait_until(lambda: not project.processes())
    assert "unfinished" not in [item["kind"] for item in project.ralph("status", "--json").json["attention"]]
    assert project.ralph("merge").code == project.ralph("run").code == 0
    assert (len(project.calls()), len(project.subjects())) == (2, 1)


def test_a_run_that_names_the_branch_but_forgets_worktree_does_not_start_afresh(project):
    project.prd(1)
    project.agent("write('half'); carry_on()")
    project.ralph("run", 1, "--worktree", "--branch", "night")
    ran = project.ralph("run", 1, "--branch", "night")
    assert (ran.code, "Add --worktree to carry on" in ran.err, len(project.calls())) == (2, True, 1)
    assert project.ralph("run", 1, "--branch", "night", "--no-worktree").code == 1


def test_a_file_that_the_user_deleted_earlier_is_not_blamed_on_a_parallel_agent(project):
    project.write("old.txt")
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("write(os.environ['RALPH_WORK_TREE'] + '/stray.py') if task == 'S2' else None; work()")
    (project.path / "old.txt").unlink()
    flags = project.ralph("run", "--parallel", 2).out.partition("Needs you:")[2]
    assert ("stray.py" in flags, "old.txt" in flags) == (True, False)
