"""What goes into a task's commit, and what happens to everything else in the tree."""

import os
import subprocess

import pytest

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
        os.symlink("nowhere", "link"); sh("git init -q nested")
        if sys.platform == "linux":
            Path(os.fsdecode(b"latin-\xe9")).touch()
        complete(summary="\x1b]0;title\x07done \ud800")
    """)
    ran = project.ralph("run")
    assert (ran.code, "\x1b" in ran.out + ran.err, project.has("pwned")) == (0, False, False)
    assert project.subjects() == ['feat: S1 - $(touch pwned) `id` "quoted" [/red] #1']
    assert project.dirty() == {"?? nested/"}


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
    project.git("config", "commit.gpgSign", "true")
    project.agent("work()")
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


def test_secrets_reach_neither_history_nor_commits_nor_the_terminal(project):
    project.env["SHOP_API_KEY"] = secret = "sk-0123456789-abcdef"
    project.prd(1)
    project.agent('key = os.environ["SHOP_API_KEY"]; print(key); write("a"); complete(summary=key, learnings=[key])')
    ran = project.ralph("run", "--check", "env", "--json")
    stored = b"".join(file.read_bytes() for file in (project.base / "state").rglob("*") if file.is_file())
    assert secret not in ran.out + ran.err + project.git("log", "-p") + stored.decode(errors="replace")
    assert "[secret:SHOP_API_KEY]" in project.git("log", "-1")
    assert (project.base / "state").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("files", ["prd.json progress.txt", "prd.json S1.txt"])
def test_a_formatter_that_objects_to_ralphs_own_files_costs_no_call(project, files):
    project.prd(1)
    project.hook(
        "pre-commit", f"for f in {files}; do grep -q '^ $' $f || {{ echo ' ' >> $f; bad=1; }}; done; test -z $bad"
    )
    project.agent("work()")
    assert (project.ralph("run").code, len(project.calls()), project.dirty()) == (0, 1, set())
