"""What goes into a task's commit, and what happens to everything else in the tree."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.combinations import each_value_once
from tests.support.needs import need
from tests.support.project import story

BOOKKEEPING = {"prd.json", "progress.txt"}


@pytest.fixture
def busy(project):
    """The user has every kind of uncommitted change."""
    for name in ("edited", "staged", "deleted"):
        project.write(name, "old\n")
    project.write(".gitignore", ".env\n")
    project.prd(1, 2)
    project.write("staged", "in the index\n")
    project.git("add", "staged")
    for name in ("edited", "staged", "notes/new ünï.txt", ".env"):
        project.write(name, "mine\n")
    (project.path / "deleted").unlink()
    return project


def users_state(project):
    files = [project.read(name) for name in ("edited", "staged", "notes/new ünï.txt", ".env")]
    return files, project.dirty(), project.git("show", ":staged")


@pytest.mark.parametrize(
    "habit",
    [
        "true",
        "git add -A",
        "git add -A && git commit -m wip",
        "git add -f .env && git commit -m secret",
        "git stash -u",
        "git reset --hard && git clean -fd",
        "git switch -C elsewhere && git commit -am wip",
        "git checkout --detach",
        "touch .git/index.lock",
    ],
)
def test_the_users_changes_survive_whatever_the_agent_does_with_git(busy, habit):
    before = users_state(busy)
    busy.agent(f"sh({habit!r}); work()")
    assert busy.ralph("run").code == 0
    assert users_state(busy) == before
    assert [busy.committed(commit) - BOOKKEEPING for commit in ("HEAD~", "HEAD")] == [{"S1.txt"}, {"S2.txt"}]
    assert (busy.git("branch", "--show-current"), busy.git("log", "-1", "--format=%s", "HEAD~2")) == (
        "trunk",
        "Prepare",
    )


def test_giving_a_task_up_leaves_the_users_changes_untouched(busy):
    before = users_state(busy)
    busy.agent('write("edited", "the agent"); write("deep/er/file"); os.remove("README.md"); sys.exit(1)')
    ran = busy.ralph("run", "--max-retries", "0")
    assert (ran.code, users_state(busy), busy.has("deep")) == (4, before, False)
    assert "README.md, deep/er/file, edited" in ran.err


def test_a_users_file_that_the_agent_changes_is_committed_and_their_version_is_kept(busy):
    busy.agent('write("edited", "the agent"); work()')
    ran = busy.ralph("run", "1")
    assert "edited" in busy.committed()
    assert busy.git("show", ran.out.partition("Your version: git show ")[2].split()[0]) == "mine"


def test_ignored_files_stay_out_even_if_the_agent_breaks_gitignore(busy):
    busy.agent('write(".gitignore", ""); work() if task == "S2" else sys.exit(1)')
    busy.ralph("run", "--max-retries", "0")
    assert (busy.read(".env"), busy.committed() - BOOKKEEPING) == ("mine\n", {".gitignore", "S2.txt"})


def test_files_that_become_ignored_stay_out(project):
    project.prd(1)
    project.agent('(write("build/a"), carry_on()) if call == 1 else (write(".gitignore", "build/"), complete())')
    assert project.ralph("run").code == 0
    assert project.committed() - BOOKKEEPING == {".gitignore"}


def test_what_checks_create_stays_out_even_when_the_agent_runs_them_too(project):
    project.prd(1, 2)
    project.agent('write("coverage.out", task); write("__pycache__/a.pyc"); work()')
    assert project.ralph("run", "--check", "date >> coverage.out; ls > list-$(ls | wc -l | tr -d ' ')").code == 0
    assert project.committed() | project.committed("HEAD~") == {"S1.txt", "S2.txt", *BOOKKEEPING}


def test_odd_files_and_titles_are_only_data(project):
    title = '$(touch pwned) `id` "quoted" \x1b[31m[/red] #1'
    project.prd({"id": "S1", "title": title, "passes": False})
    project.write("was-a-file")
    project.commit()
    project.agent(r"""
        os.remove("was-a-file"); write("was-a-file/inside"); write(":(glob)*"); write("-rf"); write("new\nline")
        os.symlink("nowhere", "link")
        if sys.platform == "linux":
            Path(os.fsdecode(b"latin-\xe9")).touch()
        complete(summary="\x1b]0;title\x07done \ud800")
    """)
    ran = project.ralph("run")
    assert (ran.code, "\x1b" in ran.out + ran.err, project.has("pwned")) == (0, False, False)
    assert project.subjects() == ['feat: S1 - $(touch pwned) `id` "quoted" [/red] #1']
    assert project.dirty() == set()


def test_a_repository_without_commits(folder):
    folder.git("init", "-q")
    folder.prd(1, 2, branchName="ralph/a", commit=False)
    folder.write("mine")
    folder.agent('write("a", task); sh("git add -A; git commit -m early"); work()')
    assert folder.ralph("run").code == 0
    assert (folder.git("log", "--format=%s"), folder.dirty()) == ("feat: S2 - Story 2\nfeat: S1 - Story 1", {"?? mine"})


def test_a_subfolder_as_the_project(project):
    project.write("app/.ralph/config.json", '{"checks": ["test -f prd.json"], "protect": ["/keep"]}')
    project.prd(1, name="app/prd.json")
    project.agent('write("keep") if call == 1 else None; work()')
    assert project.ralph("run", "--json", cwd=project.path / "app").json["verified"]
    assert project.committed() == {"app/S1.txt", "app/prd.json", "app/progress.txt"}


def test_a_submodule_is_left_alone(project):
    library = project.outside / "library"
    project.git("clone", "-q", ".", str(library))
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "library")
    project.prd(1, 2)
    project.write("library/README.md", "mine")
    project.agent('work() if task == "S2" else (write("a"), sys.exit(1))')
    assert project.ralph("run", "--max-retries", "0").code == 4
    assert (project.read("library/README.md"), project.committed() - BOOKKEEPING) == ("mine", {"S2.txt"})


def test_inherited_git_variables_do_not_redirect_it(project):
    project.prd(1)
    project.agent('sh("git status"); work()')
    project.env["GIT_DIR"] = project.env["GIT_INDEX_FILE"] = os.devnull
    ran = project.ralph("run")
    del project.env["GIT_DIR"], project.env["GIT_INDEX_FILE"]
    assert (ran.code, project.subjects()) == (0, ["feat: S1 - Story 1"])


def test_commits_that_the_agent_pushed_are_not_rewritten(project):
    subprocess.run(["git", "init", "-q", "--bare", project.outside / "remote"], check=True, env=project.env)
    project.git("remote", "add", "origin", str(project.outside / "remote"))
    project.prd(1)
    project.agent('write("a"); sh("git add a; git commit -m pushed; git push -q origin trunk"); work()')
    ran = project.ralph("run")
    assert project.git("rev-parse", "HEAD~") == project.git("rev-parse", "origin/trunk")
    assert (ran.code, "were pushed" in ran.out, project.dirty()) == (0, True, set())


def test_a_hooks_rejection_is_a_failed_check(project):
    project.prd(1)
    project.hook("pre-commit", "test -f fixed || { echo no licence header; exit 7; }")
    project.agent("""
        assert '"passes": false' in Path("prd.json").read_text() and not Path("progress.txt").exists()
        write("fixed") if "no licence header" in prompt else None
        work()
    """)
    assert project.ralph("run").code == 0
    assert "Failure type: checks" in project.calls()[1]["prompt"]
    assert (project.subjects(), project.read("progress.txt").count(" - S1")) == (["feat: S1 - Story 1"], 1)


@pytest.mark.parametrize(
    "hook",
    [
        "echo tidy > S1.txt; git add S1.txt",
        "echo tidy > S1.txt",
        "grep -q tidy S1.txt || { echo tidy > S1.txt; exit 1; }",
        "echo tidy >> S1.txt; git add S1.txt",
    ],
)
def test_what_a_hook_rewrites_is_checked_again_without_another_call(project, hook):
    project.prd(1)
    project.hook("pre-commit", hook)
    project.agent("work()")
    assert project.ralph("run", "--check", "cat S1.txt; true").code == 0
    assert project.events("check_ended")[-1]["output"].strip() == project.git("show", "HEAD:S1.txt")
    assert (len(project.calls()), project.subjects(), project.dirty()) == (1, ["feat: S1 - Story 1"], set())


def test_a_rewrite_that_breaks_the_checks_is_not_committed(project):
    project.prd(1)
    project.hook("pre-commit", "echo broken > S1.txt; git add S1.txt")
    project.agent("work()")
    assert project.ralph("run", "--check", "! grep -s broken S1.txt", "--max-retries", "0").code == 4
    assert (project.subjects(), project.passes(), project.dirty()) == ([], {"S1": False}, set())


def test_a_commit_that_git_itself_cannot_make_wastes_no_call(project):
    project.prd(1)
    project.agent("sh('git config commit.gpgSign true'); work()")
    ran = project.ralph("run")
    assert (ran.code, "gpg" in ran.out, project.passes()) == (4, True, {"S1": False})
    project.git("config", "commit.gpgSign", "false")
    assert (project.ralph("run").code, len(project.calls()), project.dirty()) == (0, 1, set())


def test_another_tasks_unfinished_work_is_shelved_and_comes_back(project):
    project.prd(1)
    project.agent('write(f"{call}.txt"); carry_on() if call == 1 else complete()')
    assert project.ralph("run", "1").code == 1
    assert project.ralph("do", "Something urgent", "--fast").code == 0
    assert "1.txt" not in project.committed()
    assert project.ralph("run").code == 0
    assert project.committed() - BOOKKEEPING == {"1.txt", "3.txt"}


def test_work_in_a_read_only_folder_can_be_set_aside(project):
    need(shutil.which("unshare") and subprocess.run(["unshare", "-r", "true"]).returncode == 0, "a user namespace")
    project.prd(1, 2)
    project.agent("(write('cache/mod/a'), sh('chmod -R a-w cache'), blocked()) if task == 'S1' else work()")
    # Root ignores modes, so Ralph runs as an ordinary user in a namespace of its own.
    command = [shutil.which("unshare"), "--map-user=1000", sys.executable, "-m", "ralph", "run"]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    assert (done.returncode, project.passes(), project.has("cache/mod/a")) == (3, {"S1": False, "S2": True}, False)


def test_secrets_reach_neither_history_nor_commits_nor_the_terminal(project):
    project.env["SHOP_API_KEY"] = secret = "sk-0123456789-abcdef"
    project.prd(1)
    project.agent('key = os.environ["SHOP_API_KEY"]; print(key); write("a"); complete(summary=key, learnings=[key])')
    ran = project.ralph("run", "--check", f"env # {secret}", "--json")
    stored = b"".join(file.read_bytes() for file in (project.base / "state").rglob("*") if file.is_file())
    assert secret not in ran.out + ran.err + project.git("log", "-p") + stored.decode(errors="replace")
    assert "[secret:SHOP_API_KEY]" in project.git("log", "-1")
    assert (project.base / "state").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_a_secret_in_an_objective_is_in_no_branch_name_and_not_stored(project, flags):
    project.env["SHOP_API_KEY"] = secret = "9f3c1a7be2d04c58a1b6e7f0c9d2a4b3"
    project.agent("work()")
    ran = project.ralph("loop", f"Make the key {secret} work", "--commit", "--json", *flags)
    stored = b"".join(file.read_bytes() for file in (project.base / "state").rglob("*") if file.is_file())
    assert ran.code == 0
    seen = (
        ran.out + ran.err + project.git("for-each-ref") + project.git("log", "--all") + stored.decode(errors="replace")
    )
    assert secret[:16] not in seen


@pytest.mark.parametrize("printed", ["\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K0123456789abcdef", "Pw0rd@0123456789abcdef"])
def test_a_secret_is_masked_although_it_is_coloured_or_taken_out_of_a_url(project, printed):
    project.env |= {"GH_TOKEN": "ghp_0123456789abcdef", "DATABASE_URL": "pg://me:Pw0rd%400123456789abcdef@host/db"}
    (project.outside / "printed").write_text(f"error: {printed}\n")
    project.prd(1)
    project.agent(f"print({printed!r}); work()")
    check = f"test ! -e S1.txt || ! cat {project.outside}/printed"
    ran = project.ralph("run", "--max-retries", 0, "--check", check)
    stored = b"".join(file.read_bytes() for file in (project.base / "state").rglob("*") if file.is_file())
    assert "[secret:" in ran.out and "0123456789abcdef" not in ran.out + ran.err + stored.decode(errors="replace")


@pytest.mark.parametrize("files", ["prd.json progress.txt", "prd.json S1.txt"])
def test_a_formatter_that_objects_to_ralphs_own_files_costs_no_call(project, files):
    project.prd(1)
    project.hook(
        "pre-commit", f"for f in {files}; do grep -q '^ $' $f || {{ echo ' ' >> $f; bad=1; }}; done; test -z $bad"
    )
    project.agent("work()")
    assert (project.ralph("run").code, len(project.calls()), project.dirty()) == (0, 1, set())


@each_value_once(
    pytest.mark.parametrize("workers", [1, 2]),
    pytest.mark.parametrize(
        "scaffold", ["git init -q web", "git init -q web && git -C web commit -qm a --allow-empty"]
    ),
)
def test_a_nested_repository_is_not_taken_for_committed_work(project, scaffold, workers):
    project.prd(1, 2)
    project.agent(f"""
        if attempt == 1:
            sh({scaffold!r}.replace("web", task)); write(f"{{task}}/index.js")
        elif task == "S1":
            assert "repository of its own" in prompt; sh("rm -rf S1/.git")
        complete()
    """)
    project.ralph("run", "--parallel", workers, "--max-retries", "1")
    assert (project.committed() - BOOKKEEPING, project.dirty()) == ({"S1/index.js"}, set())
    assert project.committed(project.events("task_parked")[0]["savedAs"]) == {"S2/index.js"}


@pytest.mark.parametrize("hook", ["git add -u", "git add -A", "echo tidy >> 'notes/new ünï.txt'; touch .lintcache"])
def test_a_hook_does_not_get_the_users_files_committed(busy, hook):
    busy.hook("pre-commit", hook)
    busy.agent("work()")
    assert busy.ralph("run", "1").code == 1
    assert (busy.committed() - BOOKKEEPING, busy.read("edited"), len(busy.calls())) == ({"S1.txt"}, "mine\n", 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_users_edits_come_back_from_a_hook_that_was_ended_with_them_stashed(busy, number):
    before = users_state(busy)
    busy.hook("pre-commit", f"rm $0; git checkout -- edited; touch {busy.outside}/reached; sleep 600")
    busy.agent("work()")
    process = busy.start("run")
    busy.wait_for_agent()
    process.send_signal(number)
    busy.finish(process)
    assert number == signal.SIGKILL or busy.read("edited") == "mine\n"
    assert (busy.ralph("run").code, users_state(busy), len(busy.calls())) == (0, before, 2)


@pytest.mark.parametrize("complaint", ["lint-thing: not found", "Unable to create '$PWD/yarn.lock': File exists"])
def test_a_hook_that_can_never_pass_costs_one_tasks_retries_and_keeps_its_work(project, complaint):
    project.write("yarn.lock")
    project.prd(1, 2)
    project.hook("pre-commit", f'echo "{complaint}"; false')
    project.agent("work()")
    ran = project.ralph("run", "--max-retries", "1")
    assert (ran.code, "mend the hook" in ran.out, len(project.calls()), project.has("yarn.lock")) == (4, True, 2, True)
    project.hook("pre-commit", "true")
    assert (project.ralph("run").code, len(project.calls())) == (0, 3)


def test_an_agent_that_goes_back_in_history_does_not_delete_earlier_work(project):
    project.prd(1, 2, branchName="ralph/a")
    project.agent("sh('git reset -q --hard HEAD~') if call == 2 else None; work()")
    assert project.ralph("run").code == 0
    assert (project.committed() - BOOKKEEPING, project.has("S1.txt"), project.dirty()) == ({"S2.txt"}, True, set())


@each_value_once(
    pytest.mark.parametrize("place", [(), ("--worktree",)]),
    pytest.mark.parametrize(
        ("how", "calls"),
        [
            ("reset --hard HEAD~", 3),
            ("checkout HEAD~ -- .", 3),
            ("revert --no-edit HEAD", 3),
            ("reset --soft HEAD~", 2),
        ],
    ),
)
def test_earlier_work_outlasts_a_reset_and_an_edit_of_the_same_file(project, place, how, calls):
    project.write("code", "start\n")
    project.prd(1, 2, branchName="ralph/a")
    project.agent(f"call == 2 and sh('git {how}'); sh(f'echo {{task}} >> code'); complete()")
    assert (project.ralph("run", *place).code, len(project.calls())) == (0, calls)
    assert project.git("show", "ralph/a:code").split() == ["start", "S1", "S2"]


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--worktree", "--parallel", 2)], ids=str)
@pytest.mark.parametrize("committed", [True, False], ids=["a committed list", "an untracked list"])
def test_earlier_work_outlasts_a_rollback_that_is_not_staged(project, place, committed):
    project.write("code", "start\n")
    project.commit()
    project.prd(1, story(2, dependsOn=["S1"]), story(3, dependsOn=["S2"]), branchName="ralph/a", commit=committed)
    project.agent("call == 3 and sh('git restore --source=HEAD~2 .'); sh(f'echo {task} >> code'); complete()")
    assert (project.ralph("run", *place).code, len(project.calls())) == (0, 4)
    assert project.git("show", "ralph/a:code").split() == ["start", "S1", "S2", "S3"]


def test_an_agent_that_closes_a_reopened_task_as_it_was_has_not_gone_back(project):
    project.write("tasks.md", "- [ ] Write the code\n")
    project.commit()
    project.agent("write('code'); write('tasks.md', '- [x] Write the code\\n'); sh('git add -A'); complete()")
    assert project.ralph("run", "--tasks", "tasks.md").code == project.ralph("redo", "1", "Again").code == 0
    assert (project.ralph("run", "--tasks", "tasks.md").code, len(project.calls())) == (0, 2)


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=str)
def test_amending_the_last_commit_is_only_work(project, place):
    project.prd(1, 2, branchName="ralph/a")
    project.agent(
        "write('code', task); sh('git add -A; git commit --amend -m oops') if call == 2 else None; complete()"
    )
    assert (project.ralph("run", *place).code, len(project.calls())) == (0, 2)
    assert [project.git("show", f"ralph/a{back}:code") for back in ("~", "")] == ["S1", "S2"]


def test_work_that_a_check_rewrites_is_checked_again_and_other_edits_are_flagged(project):
    project.prd(1)
    project.agent("work()")
    rewrite = "test ! -e S1.txt || { echo broken > S1.txt; echo generated > README.md; }"
    ran = project.ralph("run", "--max-retries", "0", "--check", "! grep -s broken S1.txt", "--check", rewrite)
    assert (ran.code, project.subjects(), "README.md changed while the checks ran" in ran.out) == (4, [], True)


def test_a_file_that_a_check_once_made_is_work_when_an_agent_writes_it(project):
    project.prd(1)
    project.agent("write('deps.lock', 'needed'); complete()")
    assert project.ralph("run", "--check", "test -e deps.lock || touch deps.lock").code == 0
    assert project.git("show", "HEAD:deps.lock") == "needed"


def test_files_in_a_folder_that_is_no_longer_ignored_are_committed_if_the_agent_wrote_them(project):
    project.write(".gitignore", "lib/\n")
    project.prd(1, 2)
    project.write("lib/old")
    project.agent("write('.gitignore', ''); write(f'lib/{task}'); complete()")
    project.ralph("run")
    assert project.committed("HEAD~") - BOOKKEEPING == {".gitignore", "lib/S1"}
    assert project.committed() - BOOKKEEPING == {"lib/S2"}


def test_a_folder_can_become_a_link(project):
    project.write("e/a")
    project.prd(1)
    project.agent("sh('mv e f; ln -s f e'); complete()")
    assert (project.ralph("run").code, project.dirty()) == (0, set())


@pytest.mark.parametrize("workers", [1, 2])
def test_commits_do_not_follow_a_person_to_another_branch(project, workers):
    project.prd(1, branchName="ralph/a")
    project.agent("work()")
    switch = f"test ! -e S1.txt || ! mkdir {project.outside}/once || git -C $RALPH_WORK_TREE switch trunk"
    ran = project.ralph("run", "--parallel", workers, "--check", switch)
    assert (ran.code, "git switch ralph/a" in ran.out, project.subjects()) == (3, True, [])
    assert (project.ralph("resume").code, len(project.calls())) == (0, 1)
    assert (project.git("branch", "--show-current"), project.subjects()) == ("ralph/a", ["feat: S1 - Story 1"])


def test_resume_names_the_branch_that_a_run_was_on(project):
    project.git("switch", "-c", "feature")
    project.prd(1, 2)
    project.agent("work()")
    project.ralph("run", "1")
    project.git("switch", "trunk")
    ran = project.ralph("resume")
    assert (ran.code, "git switch feature" in ran.err) == (2, True)
