"""Working in the user's folder: where Ralph cannot know whose a change is, it keeps both versions or stops."""

import contextlib
import ctypes
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.e2e.test_git import BOOKKEEPING
from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything, wait_until_the_run_is_past
from tests.support.project import story, wait_until

WAITS_IN_ITS_FIRST_CALL = "(write('half'), signal_test(), wait_for_test()) if call == 1 else None; work()"
LEAVES_A_HALF = "(write('a.txt', 'one\\ntwo\\n'), carry_on()) if call == 1 else work()"
SECRET = "PASSWORD=correct-horse\n"


def sh(project, script):
    return subprocess.run(["sh", "-c", script], cwd=project.path, env=project.env, capture_output=True, text=True)


def needs_you(ran):
    return ran.out.partition("Needs you:")[2]


def in_git_or_history(project, text):
    objects = sh(project, "git cat-file --batch-all-objects --batch | grep -a " + text).stdout
    return bool(objects) or text in project.ralph("log", "--json").out


def with_experiment(project):
    """A branch with a file of its own, a conflicting README.md, and neither the backlog nor the tests."""
    project.git("switch", "-c", "experiment")
    project.write("README.md", "theirs\n")
    project.write("theirs")
    project.commit("Experiment")
    project.git("switch", "trunk")
    project.write("README.md", "ours\n")
    project.write("tests/test_a.sh")
    project.write(".ralph/config.json", "{}")
    project.prd(1)


@pytest.mark.parametrize(
    ("operation", "workers"),
    [
        ("merge experiment", 1),
        ("merge experiment", 2),
        ("rebase experiment", 2),
        ("cherry-pick experiment", 2),
        ("revert -n HEAD", 1),
        ("bisect start", 2),
        ("merge --squash experiment", 2),
    ],
)
def test_ralph_never_finishes_an_operation_of_the_users(project, operation, workers):
    with_experiment(project)
    project.agent(WAITS_IN_ITS_FIRST_CALL)
    process = project.start("run", "--parallel", workers)
    project.wait_for_agent()
    sh(project, f"git {operation}")
    before = project.git("status", "-uno"), project.git("rev-parse", "HEAD")
    project.release_agent()
    ran = project.finish(process)
    assert (ran.code, (project.git("status", "-uno"), project.git("rev-parse", "HEAD"))) == (3, before)
    verb = operation.split()[0]
    sh(project, "git bisect reset" if verb == "bisect" else f"git {verb} --abort || git reset --merge")
    assert (project.ralph("resume").code, project.committed() - BOOKKEEPING) == (0, {"half", "S1.txt"})
    assert len(project.calls()) == 3 - workers


def test_a_merge_that_is_begun_in_a_pause_stops_the_run(project):
    with_experiment(project)
    project.agent("signal_test(); wait_for_test(); carry_on()")
    process = project.start("run")
    project.wait_for_agent()
    project.ralph("pause")
    project.release_agent()
    wait_until(lambda: project.ralph("status", "--json").json["paused"])
    sh(project, "git merge experiment")
    project.ralph("resume")
    ran = project.finish(process)
    assert (ran.code, "A merge is in progress" in ran.out, project.has(".git/MERGE_HEAD")) == (3, True, True)


@pytest.mark.parametrize("ending", ["the call ends", "Ralph is killed"])
def test_a_switch_during_a_call_stops_the_run_and_touches_nothing(project, ending):
    with_experiment(project)
    project.agent(WAITS_IN_ITS_FIRST_CALL)
    process = project.start("run")
    project.wait_for_agent()
    project.git("switch", "experiment")
    if ending == "the call ends":
        project.release_agent()
        ran = project.finish(process)
        assert (ran.code, "git switch trunk" in ran.out) == (3, True)
    else:
        process.kill()
        process.communicate()
        wait_until(lambda: not project.processes())
        assert "git switch trunk" in project.ralph("resume").err
    assert (project.git("branch", "--show-current"), project.dirty() - {"?? S1.txt"}) == ("experiment", {"?? half"})
    project.git("switch", "trunk")
    assert (project.ralph("resume").code, project.committed() - BOOKKEEPING) == (0, {"half", "S1.txt"})


def test_a_switch_to_an_older_branch_at_the_same_commit_stops_it_too(project):
    project.prd(1, branchName="ralph/a")
    project.agent("sh('git switch trunk'); work()")
    assert (project.ralph("run").code, project.git("branch", "--show-current")) == (3, "trunk")


@each_value_once(
    pytest.mark.parametrize("workers", [1, 2]),
    pytest.mark.parametrize("parked", ["blocked()", "sys.exit(1)"]),
)
def test_parked_work_that_the_user_brings_back_is_the_tasks(project, parked, workers):
    project.prd(1)
    project.agent(f"(write('a.txt'), write('README.md', 'new'), {parked}) if call == 1 else work()")
    project.ralph("run", "--max-retries", 0)
    project.git("cherry-pick", "-n", project.events("task_parked")[0]["savedAs"])
    project.write("a.txt", "mended by hand\n")
    assert project.ralph("run", "--parallel", workers).code == 0
    assert (project.committed() - BOOKKEEPING, project.dirty()) == ({"a.txt", "README.md", "S1.txt"}, set())
    assert project.git("show", "HEAD:a.txt") == "mended by hand"


@pytest.mark.parametrize(("text", "is_users"), [("my own\n", True), ("one\ntwo\nthree\n", False)])
def test_an_unfinished_file_stays_the_tasks_only_if_the_user_built_on_it(project, text, is_users):
    project.write("a.txt", "old\n")
    project.prd(1)
    project.agent(LEAVES_A_HALF)
    project.ralph("run", 1)
    project.write("a.txt", text)
    ran = project.ralph("run")
    assert (ran.code, project.read("a.txt"), "a.txt" in project.committed()) == (0, text, not is_users)
    if is_users:
        assert project.git("show", needs_you(ran).partition("git show ")[2].split()[0] + ":a.txt") == "one\ntwo"


def test_finished_work_that_the_user_discards_is_asked_for_again(project):
    project.prd(1)
    project.agent("sh('git config commit.gpgSign ' + str(call == 1)); work()")
    assert project.ralph("run").code == 4
    project.git("config", "commit.gpgSign", "false")
    project.git("clean", "-f")
    assert (project.ralph("run").code, "S1.txt" in project.committed()) == (0, True)


@pytest.mark.parametrize("how", ["renamed", "copied", "renamed after a crash", "renamed after a parallel crash"])
def test_unfinished_work_follows_the_folder(project, how):
    project.prd(1)
    project.ralph("memory", "add", "A note")
    project.agent(f"(write('half'), {'hang' if 'crash' in how else 'carry_on'}()) if call == 1 else work()")
    process = project.start("run", 1, *(["--parallel", 2] if "parallel" in how else []))
    if "crash" in how:
        project.wait_for_agent()
        process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())
    project.path = Path((shutil.copytree if how == "copied" else shutil.move)(project.path, project.base / "new"))
    assert project.ralph("run" if how == "copied" else "resume").code == 0
    assert (project.committed() - BOOKKEEPING, project.dirty()) == ({"half", "S1.txt"}, set())
    assert ("A note" in project.ralph("memory").out) == (how != "copied")


@each_value_once(
    pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]]),
    pytest.mark.parametrize("ending", ["carry_on", "hang"]),
)
def test_a_new_clone_in_the_same_place_gets_a_normal_run(project, ending, flags):
    project.prd(1, 2)
    project.git("clone", "-q", "--bare", ".", str(project.outside / "remote"))
    project.write("mine")
    project.git("add", "mine")
    project.agent(f"(write('half'), {ending}()) if call == 2 else work()")
    process = project.start("run", 2, *flags)
    if ending == "hang":
        project.wait_for_agent()
        kill_everything(project)
    process.communicate()
    shutil.rmtree(project.path)
    subprocess.run(["git", "clone", "-q", project.outside / "remote", project.path], env=project.env, check=True)
    result = project.ralph("run", *flags, "--json").json
    assert (result["status"], project.dirty()) == ("complete", set())
    assert {"S1.txt", "S2.txt"} < set(project.git("ls-tree", "--name-only", result["branch"]).split())


@pytest.fixture
def converted(project):
    """Files that git calls unchanged, although it has neither their bytes nor their modes."""
    project.git("config", "filter.strip.clean", "sed /^output/d")
    project.git("config", "filter.strip.smudge", "cat")
    project.write(".gitattributes", "*.ipynb filter=strip\n*.txt text=auto\n")
    files = {"a.ipynb": b"cell\noutput 42\n", "dos.txt": b"a\r\nb\r\n", "private": b"mine\n"}
    for name, content in files.items():
        project.write(name, content)
    (project.path / "private").chmod(0o600)
    project.prd(1)
    project.write("loose.txt", b"c\r\n").chmod(0o640)
    paths = [project.path / name for name in (*files, "loose.txt")]
    return lambda: {path.name: (path.read_bytes(), path.stat().st_mode) for path in paths}


@pytest.mark.parametrize(
    "agent",
    [
        "[write(name, 'changed') for name in ('a.ipynb', 'dos.txt', 'private', 'loose.txt')]; blocked()",
        "sh('rm a.ipynb dos.txt private loose.txt'); blocked()",
        "sh('git clean -f; rm a.ipynb dos.txt private; git checkout .'); work()",
    ],
)
def test_the_users_bytes_and_modes_come_back_exactly(project, converted, agent):
    before = converted()
    project.agent(agent)
    project.ralph("run")
    assert converted() == before


@pytest.mark.parametrize("workers", [1, 2])
def test_a_commit_over_a_filtered_file_keeps_the_users_version_and_modes(project, converted, workers):
    project.agent("write('a.ipynb', 'new cell'); write('private', 'new'); complete()")
    ran = project.ralph("run", "--parallel", workers)
    assert Path(needs_you(ran).partition("Yours: ")[2].split()[0]).read_bytes() == b"cell\noutput 42\n"
    assert converted()["private"] == (b"new", 0o100600)


def test_work_that_is_set_aside_comes_back_with_its_bytes_and_modes(project, converted):
    project.agent("""
        (write("a.ipynb", "new\\noutput 42\\n"), write("own"), os.chmod("own", 0o600), blocked()) if call == 1 else complete()
    """)
    assert (project.ralph("run").code, project.ralph("run").code) == (3, 0)
    assert (project.read("a.ipynb"), (project.path / "own").stat().st_mode) == ("new\noutput 42\n", 0o100600)


def test_edits_while_a_prd_is_written_stay_and_the_agent_sees_uncommitted_files(project):
    project.write("draft.py")
    project.agent("""
        assert Path("draft.py").exists(); write("stray"); signal_test(); wait_for_test()
        emit({"userStories": [{"id": "A", "title": "New", "acceptanceCriteria": ["c"]}]})
    """)
    process = project.start("prd", "An idea")
    project.wait_for_agent()
    project.write("README.md", "my edit\n")
    project.release_agent()
    ran = project.finish(process)
    assert (ran.code, project.dirty(), "README" in ran.err) == (
        0,
        {" M README.md", "?? draft.py", "?? prd.json"},
        False,
    )


def test_a_lock_that_another_program_holds_is_waited_for(project):
    project.prd(1)
    project.agent("work()")
    lock = project.path / ".git/index.lock"
    with lock.open("w"):
        os.utime(lock, (0, 0))
        process = project.start("run")
        wait_until(lambda: project.ralph("status", "--json").json["status"] == "running" and project.events("reported"))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        assert (lock.exists(), project.subjects()) == (True, [])
        lock.unlink()
    assert (project.finish(process).code, len(project.subjects())) == (0, 1)


@pytest.mark.slow
def test_a_filter_that_hangs_is_ended_at_the_time_limit(project):
    project.prd(1)
    project.configure(checkTimeoutMs=1000)
    project.git("config", "filter.slow.clean", f"mkdir {project.outside}/once && sleep 600; cat")
    project.agent("write('.gitattributes', '*.txt filter=slow'); work()")
    ran = project.ralph("run")
    assert (ran.code, "did not finish in time" in ran.out, project.processes()) == (4, True, [])


@pytest.mark.parametrize("damage", ["the header", "the runs"])
def test_a_corrupt_history_is_set_aside(project, damage):
    project.prd(1)
    project.agent(LEAVES_A_HALF)
    project.ralph("run", 1)
    with contextlib.closing(sqlite3.connect(file := project.base / "state/history.db")) as history:
        [(page,)] = history.execute("SELECT rootpage FROM sqlite_master WHERE name = 'runs'")
        [(size,)] = history.execute("PRAGMA page_size")
    with file.open("r+b") as history:
        history.seek(0 if damage == "the header" else (page - 1) * size)
        history.write(b"garbage!" * (size // 8))
    ran = project.ralph("status")
    [aside] = file.parent.glob("history.corrupt-*.db")
    assert (ran.code, str(aside) in ran.err, project.ralph("run").code) == (0, True, 0)
    assert ("a.txt" in project.committed(), project.has("a.txt")) == (damage == "the runs", True)


def test_damage_that_shows_only_in_the_middle_of_a_command_is_no_bug(project):
    project.prd(1)
    project.agent("work()")
    project.ralph("run")
    with contextlib.closing(sqlite3.connect(file := project.base / "state/history.db")) as history:
        [(page,)] = history.execute("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
        [(size,)] = history.execute("PRAGMA page_size")
    damaged = bytearray(file.read_bytes())
    damaged[(page - 1) * size : page * size] = b"garbage!" * (size // 8)
    for command in ("status", "report", "log", "diff", "analyze", "resume"):
        file.write_bytes(damaged)
        ran = project.ralph(command)
        assert (ran.code in (0, 2), "Ralph has a bug" in ran.err) == (True, False), command


@pytest.mark.parametrize("place", [(), ("--worktree", "--parallel", 2)], ids=["folder", "checkouts"])
def test_a_run_goes_on_when_its_history_is_corrupted_meanwhile(project, place):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("call == 1 and (signal_test(), wait_for_test()); work()")
    process = project.start("run", "--json", "--check", "true", *place)
    project.wait_for_agent()
    for file in (project.base / "state").glob("history.db*"):
        with file.open("r+b") as history:
            history.write(b"garbage!" * 1024)
    project.release_agent()
    ran = project.finish(process)
    assert (ran.json["status"], ran.json["verified"], len(project.calls())) == ("complete", True, 2)
    assert project.ralph("status", "--json").json["status"] == "complete"
    assert len(list((project.base / "state").glob("history.corrupt-*.db"))) == 1


def test_an_unignored_node_modules_is_never_read(project):
    project.prd({"id": "S1", "title": "Add fixtures/node_modules/a.js", "passes": False})
    project.write("node_modules/users.js", "users-package")
    project.agent("write('node_modules/b.js', 'agents' + '-package'); write('fixtures/node_modules/a.js'); complete()")
    assert project.ralph("run", "--check", "true").code == 0
    assert (project.committed() - BOOKKEEPING, in_git_or_history(project, "s-package")) == (
        {"fixtures/node_modules/a.js"},
        False,
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="wait4 counts memory in other units there")
def test_a_large_file_that_overlaps_another_task_takes_no_memory(project):
    project.write("file", "S1\n" + "\n" * 9 + "S2\n")
    project.prd(1, 2)
    project.agent("""
        signal_test(task); wait_for_test("S1"); wait_for_test("S2")
        write("file", Path("file").read_text().replace(task, "done")); sh(f"yes {task} | head -c 100000000 > {task}.big")
        complete()
    """)
    # A small program starts Ralph, since a process's peak begins at its parent's, and pytest's may be large.
    measure = "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)"
    measure += "; print(status, usage.ru_maxrss)"
    command = [sys.executable, "-c", measure, sys.executable, "-m", "ralph", "run", "--parallel", "2"]
    ran = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    status, peak = map(int, ran.stdout.split()[-2:])
    assert (status, project.read("file").split(), peak < 200_000) == (0, ["done", "done"], True)


def test_a_stash_entry_that_an_agent_pops_in_the_users_folder_is_kept_and_flagged(project):
    project.prd(1)
    project.write("README.md", "stashed\n")
    project.git("stash")
    project.agent("sh('git stash; git stash pop'); work()")
    sh(project, needs_you(project.ralph("run")).partition("To have it back: ")[2].partition("\n")[0])
    assert project.git("show", "stash:README.md") == "stashed"


def test_a_notebook_that_an_agent_discarded_before_a_crash_comes_back(project, converted):
    project.agent(
        "(write('half'), carry_on()) if call == 1 else (sh('git checkout .'), hang()) if call == 2 else work()"
    )
    project.ralph("run", 1)
    project.write("a.ipynb", "my cell\noutput 43\n")
    before, process = converted(), project.start("run")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())
    assert (project.ralph("run").code, converted()) == (0, before)


def test_what_a_check_made_and_an_agent_cleaned_away_is_nobodys_loss(project):
    project.prd(1)
    project.agent("sh('git clean -f'); work()")
    ran = project.ralph("run", "--check", "touch check.log")
    assert ("discarded" in ran.err, project.events("task_done")[0]["files"]) == (False, ["S1.txt"])


COMMIT_WITHOUT_README = 'git -C "$RALPH_WORK_TREE" commit -qm Mine -- README.md'


@pytest.mark.parametrize(("where", "status"), [("test -d .git", "failed"), ("test -f .git", "blocked")])
def test_work_is_checked_again_on_a_commit_that_the_user_makes_meanwhile(project, where, status):
    """The check stands in for the user, in their folder or in the clean checkout, and commits a file's removal."""
    project.prd(1)
    project.write("notes.txt")
    project.agent("work()")
    once = f'test -e S1.txt && {where} && rm "$RALPH_WORK_TREE/README.md" && {COMMIT_WITHOUT_README}'
    run = ("run", "--json", "--max-retries", 0, "--check", f"test -e README.md && {{ {once}; true; }}")
    assert project.ralph(*run).json["status"] == status
    assert (project.git("log", "-1", "--format=%s"), len(project.calls())) == ("Mine", 1)


def test_a_commit_whose_message_is_still_being_written_when_the_agent_ends_is_saved(project):
    project.prd(1)
    project.write("README.md", "Mine")
    project.program(
        "editor", f'touch "$1.open"; until test -e {project.outside}/save; do sleep 0.05; done; echo Mine > "$1"'
    )
    project.agent("sh('git add -A'); signal_test(); wait_for_test(); work()")
    process = project.start("run")
    project.wait_for_agent()
    env = project.env | {"GIT_EDITOR": "editor"}
    with subprocess.Popen(["git", "commit", "-qa"], cwd=project.path, env=env):
        wait_until((project.path / ".git/COMMIT_EDITMSG.open").exists)
        project.release_agent()
        wait_until(lambda: project.has("S1.txt") and not any("agent.py" in str(p.info) for p in project.processes()))
        project.release_agent("save")
    assert project.finish(process).code == 0
    assert "Mine" in project.git("log", "--glob=refs/ralph/saved", "--format=%s").splitlines()


def test_no_other_task_spends_its_retries_on_an_ignored_file_that_a_parked_task_has_left(project):
    project.write(".gitignore", "broken\n")
    project.prd(1, 2)
    project.agent("write('broken'); work()")
    result = project.ralph("run", "--json", "--check", "test ! -e broken", "--max-retries", 0).json
    assert (result["status"], len(project.calls())) == ("failed", 1)
    assert "cannot take out an agent's changes to broken" in result["message"]


def test_the_users_nested_repository_is_never_said_to_be_saved(project):
    project.prd(1)
    project.git("clone", "-q", ".", "prototype")
    project.agent("sh('rm -rf prototype'); work()")
    ran = project.ralph("run")
    assert (ran.code, "Ralph cannot save it" in ran.err, "Ralph has no copy" in ran.out) == (0, True, True)
    assert ("are saved as" in ran.err, "are back" in ran.err) == (False, False)


def test_a_loop_without_commits_saves_a_stash_entry_that_its_agent_drops(project):
    project.write("README.md", "Mine")
    project.git("stash", "-q")
    project.agent("sh('git stash drop'); work()")
    [flag] = [item for item in project.ralph("loop", "Tidy", "--json").json["attention"] if "stash" in item["text"]]
    assert project.git("show", f"{flag['text'].split()[-1]}:README.md") == "Mine"


@pytest.mark.parametrize(
    ("change", "kind"), [("rm -r sub; ln -s . sub", "120000"), ("rm -r sub; echo f > sub", "100644")]
)
def test_work_that_takes_the_place_of_the_users_folder_lands_and_their_files_are_named(project, change, kind):
    project.write("sub/code")
    project.prd(1)
    project.write("sub/notes", "My notes")
    project.write("sub/.env", "KEY=mine")
    project.agent(f"sh({change!r}); complete()")
    result = project.ralph("run", "--json", "--check", "true").json
    said = " ".join(item["text"] for item in result["attention"])

    assert (result["status"], project.git("ls-tree", "HEAD", "sub").split()[0]) == ("complete", kind)
    assert project.git("show", re.search(r"git show (\S+:sub/notes)", said)[1]) == "My notes"
    assert Path(re.search(r"The version before it: (\S+)", said)[1]).read_text() == "KEY=mine"


@pytest.mark.parametrize("killed", [False, True])
def test_files_that_go_in_a_call_that_switches_branch_are_flagged_with_their_copies(project, killed):
    project.write(".gitignore", ".env\n")
    project.commit()
    project.git("branch", "other")
    project.prd(1)
    project.write(".env", "A=mine\n")
    project.write("notes", "my notes\n")
    project.agent(f"call == 1 and (sh('git clean -fdx; git switch other'), {killed} and hang()); work()")
    if killed:
        project.kill_during_a_call("run")
    stopped = project.ralph("run") if not killed else project.ralph("resume")
    said = stopped.out + stopped.err
    assert project.git("show", re.search(r"Your version: git show (\S+:notes)", said)[1]) == "my notes"
    assert Path(re.search(r"\.env was removed .* before it: (\S+)", said)[1]).read_text() == "A=mine\n"
    project.git("switch", "trunk")
    assert project.ralph("resume").code == 0


def test_a_flag_of_a_killed_run_is_in_the_result_of_the_next(project):
    project.write(".env", "A=mine\n")
    project.prd(1, 2, commit=False)
    project.agent("call == 1 and write('.env', 'A=theirs'); call == 2 and hang(); work()")
    project.kill_during_a_call("run")
    assert ".env was changed during a round" in project.ralph("run").out


@pytest.mark.parametrize("command", ["git restore .", "git checkout ."])
def test_files_that_an_agent_returns_to_their_staged_version_come_back_and_are_not_committed(project, command):
    for name in ("edited", "reverted", "only staged"):
        project.write(name, "committed\n")
    project.prd(1)
    mine = {"edited": "newer\n", "added": "newer\n", "reverted": "committed\n", "only staged": "staged\n"}
    for name, text in mine.items():
        project.write(name, "staged\n")
        project.git("add", name)
        project.write(name, text)
    before = project.dirty()
    project.agent(f"sh({command!r}); work()")
    assert (project.ralph("run").code, project.committed() - BOOKKEEPING) == (0, {"S1.txt"})
    assert ({name: project.read(name) for name in mine}, project.dirty()) == (mine, before)


def test_an_edit_to_an_unfinished_tasks_file_is_saved_before_its_next_agent_starts_afresh(project):
    project.prd(1)
    project.agent("(write('a.txt', 'one\\ntwo\\n'), carry_on()) if call == 1 else (sh('git clean -f'), work())")
    project.ralph("run", 1)
    project.write("a.txt", "one\ntwo\nmine\n")
    [flag] = [item["text"] for item in project.ralph("run", "--json", "--check", "true").json["attention"]]
    sh(project, flag.rpartition(": ")[2])
    assert project.read("a.txt").split() == ["one", "two", "mine"]


def test_a_copy_of_an_uncommitted_file_is_flagged_since_it_is_committed(project):
    project.prd(1)
    project.write("notes.txt", "My own private notes.\n")
    project.write("empty", "")
    project.write("short", "Mine\n")
    project.agent("sh('mkdir docs; mv notes.txt short docs; touch docs/blank'); work()")
    flags = needs_you(project.ralph("run"))
    assert "docs/short is a copy of short" in flags
    assert "docs/notes.txt is a copy of notes.txt" in flags and "blank" not in flags
    assert project.read("notes.txt") == "My own private notes.\n"


@pytest.mark.parametrize(
    "command",
    [
        "git branch -D my/\\$idea",
        "git branch -D my/\\$idea; git branch my/\\$idea",
        "git checkout -B my/\\$idea",
    ],
)
def test_an_unmerged_branch_that_an_agent_deletes_or_resets_is_saved(project, command):
    project.prd(1, 2)
    sh(project, "git switch -c 'my/$idea'; touch idea; git add .; git commit -m Idea; git switch -")
    tip = project.git("rev-parse", "my/$idea")
    project.agent(f"call == 2 and sh({command!r}); work()")
    flags = needs_you(project.ralph("run"))
    sh(project, "git switch trunk; " + re.search(r"git branch .*?-[0-9a-f]{7}", flags)[0])
    assert project.git("rev-parse", "my/$idea") == tip


@pytest.mark.parametrize(
    "command",
    ["git branch -d stable", "git branch -f stable stable~", "git commit --allow-empty -m Wip; git branch -f stable"],
)
def test_a_merged_branch_that_an_agent_moves_is_flagged_but_not_one_that_you_commit_on_elsewhere(project, command):
    project.prd(1)
    sh(project, f"git commit --allow-empty -m Two; git branch stable; git worktree add -b mine {project.outside}/mine")
    tip = project.git("rev-parse", "stable")
    project.agent(f"sh('git -C {project.outside}/mine commit --allow-empty -m Mine'); sh({command!r}); work()")
    [restore] = re.findall(r"git branch .*?-[0-9a-f]{7}", needs_you(project.ralph("run")))
    sh(project, restore)
    assert project.git("rev-parse", "stable") == tip


def test_your_edit_to_a_partly_staged_file_is_flagged_if_a_check_discards_it(project):
    project.write("notes", "one\n")
    project.prd(1)
    sh(project, "echo two >> notes; git add notes; echo three >> notes")
    project.agent("work()")
    flags = needs_you(project.ralph("run", "--check", "test ! -e S1.txt || git checkout -- notes"))
    assert project.git("show", re.search(r"git show (\S+:notes)", flags)[1]) == "one\ntwo\nthree"


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--parallel", 2]], ids=str)
def test_gc_keeps_a_killed_run_and_its_copy_of_your_files_until_its_task_is_finished(project, flags):
    project.prd(1)
    project.write("draft", "mine\n")
    project.agent("call == 1 and (sh('git clean -fd'), signal_test(), wait_for_test()); work()")
    project.kill_during_a_call("run", *flags)
    everything = ("gc", "--refs", "--keep", 0, "--older-than", "0.001s")
    assert "Removed 0 runs" in project.ralph(*everything).out
    project.git("gc", "--quiet", "--prune=now")
    assert (project.ralph("resume").code, project.read("draft")) == (0, "mine\n")
    assert "Removed 2 runs" in project.ralph(*everything).out


def test_an_ignored_file_that_moves_with_its_folder_to_where_git_sees_it_is_flagged(project):
    project.write(".gitignore", "/web/db\n/web/uploads/\n")
    project.write("web/app")
    project.prd(1)
    project.write("web/db")
    project.write("web/uploads/photo")
    project.agent("sh('git mv web site'); complete()")
    moved = re.findall(r"moved (\S+), which git ignored", needs_you(project.ralph("run")))
    assert sorted(moved) == ["web/db", "web/uploads/photo"]


def test_the_tasks_version_of_a_file_that_you_revert_is_saved(project):
    project.prd(1)
    project.agent(LEAVES_A_HALF)
    project.ralph("run", 1)
    (project.path / "a.txt").unlink()
    ran = project.ralph("run")
    assert project.git("show", re.search(r"saved as (refs/\S+)\.", ran.err)[1] + ":a.txt") == "one\ntwo"


@pytest.mark.parametrize("then", ["git restore --source=HEAD --worktree notes", "echo later >> notes"])
@pytest.mark.parametrize("flags", [[], ["--parallel", 2]], ids=str)
def test_a_version_that_is_only_in_the_index_outlasts_a_task_that_changes_the_file(project, then, flags):
    project.write("notes", "old\n")
    project.prd(1)
    sh(project, f"echo staged > notes; git add notes; {then}")
    project.agent("sh('echo agent >> notes'); work()")
    named = re.search(r"staged a version: git show '?([^\s']+)", needs_you(project.ralph("run", *flags)))
    assert project.git("show", named[1] if named else ":notes") == "staged"


def test_your_uncommitted_file_is_flagged_if_a_hook_rewrites_it(project):
    project.prd(1)
    project.write("draft", "mine\n")
    project.hook("pre-commit", "echo formatted > draft")
    project.agent("work()")
    flags = needs_you(project.ralph("run"))
    assert project.git("show", re.search(r"git show (\S+:draft)", flags)[1]) == "mine"
    assert project.dirty() == {"?? draft"}


def without_roots_rights():
    """Has a file's mode apply to root too, in the programs that this process starts."""
    for capability in (1, 2) if os.geteuid() == 0 else ():  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
        ctypes.CDLL(None).prctl(24, capability)  # PR_CAPBSET_DROP.


def test_an_unreadable_file_is_named_at_the_start_and_flagged_if_it_goes(project):
    project.prd(1)
    project.write("dump.sql").chmod(0)
    project.agent("sh('git clean -fd'); work()")
    ran = project.ralph("run", preexec_fn=without_roots_rights)
    assert "Ralph cannot read dump.sql" in ran.err and "dump.sql went during the run" in needs_you(ran)


@pytest.mark.parametrize("flags", [["--worktree"], ["--parallel", 2]], ids=str)
def test_an_unreadable_file_stops_no_run_in_a_checkout(project, flags):
    project.prd(1)
    project.write("dump.sql").chmod(0)
    project.agent("write('fixture'); os.chmod('fixture', 0); work()")
    assert (project.ralph("run", *flags, preexec_fn=without_roots_rights).code, len(project.calls())) == (0, 1)


@each_value_once(
    pytest.mark.parametrize("flags", [[], ["--parallel", 2]]),
    pytest.mark.parametrize("by", ["a hook", "a hook that stashes", "a check that stashes"]),
)
def test_finished_work_outlasts_a_kill_and_then_a_commit_of_another_file(project, by, flags):
    project.write("mine")
    project.prd(1)
    project.write("notes")
    project.agent(
        f"write('README.md', 'New.'); write('new'); call == 1 and write('{project.outside}/once'); complete()"
    )
    stash = "git stash -u; " * by.endswith("stashes")
    slow = f"if rm {project.outside}/once; then {stash}touch {project.outside}/reached; sleep 600; fi"
    project.hook("pre-commit", slow if "hook" in by else "true")
    project.kill_during_a_call("run", *flags, "--check", slow if "check" in by else "true")
    wait_until(lambda: not project.processes())
    project.write("mine", "changed")
    project.git("commit", "-qm", "Mine", "mine")
    assert (project.ralph("resume").code, len(project.calls())) == (0, 1)
    assert (project.committed() - BOOKKEEPING, project.dirty()) == ({"README.md", "new"}, {"?? notes"})


@pytest.mark.parametrize("by", ["the user", "a check"])
def test_unfinished_work_that_somebody_stages_is_still_the_tasks(project, by):
    project.prd(1)
    if by == "the user":
        project.agent(LEAVES_A_HALF)
        project.ralph("run", 1)
        project.git("add", "a.txt")
    else:
        project.agent("write('a.txt' if call == 1 else 'S1.txt'); complete()")
        project.configure(checks=["git add -A; test ! -e a.txt || test -e S1.txt"])
    assert project.ralph("run").code == 0
    assert project.committed() - BOOKKEEPING == {"a.txt", "S1.txt"}


def test_what_the_user_has_staged_stays_staged_when_a_check_stashes_and_pops(project):
    project.prd(1)
    project.write("README.md", "Staged.\n")
    project.git("add", "README.md")
    project.write("README.md", "Staged.\nAnd more.\n")
    project.agent("work()")
    assert project.ralph("run", "--check", "! git stash | grep Saved || git stash pop").code == 0
    assert project.dirty() == {"MM README.md"}


@pytest.mark.parametrize("agent", ["true", "git add -A", "git commit -qam Early"])
def test_what_the_user_stages_after_a_kill_stays_staged(project, agent):
    project.prd(1)
    project.write("notes")
    project.agent(
        f"(write('README.md', 'New.'), sh('{agent}'), signal_test(), wait_for_test()) if call == 1 else work()"
    )
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)
    sh(project, "echo staged > mine; git add mine; echo later > mine")
    assert project.ralph("run").code == 0
    assert (project.git("show", ":mine"), project.dirty()) == ("staged", {"AM mine", "?? notes"})
    assert project.committed() - BOOKKEEPING == {"README.md", "S1.txt"}


def test_unfinished_work_outlasts_a_pull_that_changes_the_rest_of_its_file(project):
    project.write("a.txt", "first\n\n\n\nlast\n")
    project.prd(1)
    sh(project, "git switch -qc side; seq 5 >> a.txt; git commit -qam Theirs; git switch -q trunk")
    project.agent("(sh('(echo new; git show :a.txt) > a.txt'), carry_on()) if call == 1 else work()")
    project.ralph("run", 1)
    project.git("rebase", "--autostash", "side")
    ran = project.ralph("run")
    assert (ran.code, needs_you(ran), project.dirty()) == (0, "", set())
    assert project.git("show", "HEAD:a.txt").split() == ["new", "first", "last", *"12345"]


@pytest.mark.parametrize("act", ["rm tests/test_a.sh", "cp .env README.md", "echo >> .ralph/config.json"])
def test_what_is_put_back_after_a_stop_is_named(project, act):
    project.write("tests/test_a.sh")
    project.write(".ralph/config.json", "{}")
    project.prd(1)
    project.write(".env", "API_KEY=sk-4f9a8b7c6d5e4f3a2b1c\n")
    project.agent(f"sh('{act}'); signal_test(); wait_for_test()")
    process = project.start("run")
    project.wait_for_agent()
    process.terminate()
    ran = project.finish(process)
    assert project.dirty() == {"?? .env"}
    assert re.search(f"{act.split()[-1]}.* (put back|undone)", ran.out + ran.err)


@pytest.mark.parametrize(("also", "calls"), [("code", 1), ("prd.json", 2)])
def test_a_killed_task_that_the_user_marks_done_stays_so_if_their_commit_has_work_too(project, also, calls):
    project.prd(1)
    project.agent("call == 1 and (signal_test(), wait_for_test()); work()")
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)
    ended = time.time()
    wait_until(lambda: time.time() >= int(ended) + 1.02)  # The reflog has whole seconds.
    project.write(also)
    project.prd(story(1, passes=True))
    assert (project.ralph("run").code, len(project.calls())) == (0, calls)


def test_the_command_that_shows_your_version_works_in_a_shell(project):
    project.prd(1)
    project.write("my $notes", "mine\n")
    project.agent("write('my $notes', 'theirs'); work()")
    sh(project, re.search(r"Your version: (.*)", needs_you(project.ralph("run")))[1] + " > shown")
    assert project.read("shown") == "mine\n"


@pytest.mark.parametrize("ending", ["complete()", "blocked()"])
def test_a_repository_of_yours_that_a_parked_task_had_moved_goes_back(project, ending):
    project.prd(1)
    sh(project, "git init -q tool; git -C tool commit -qm Unpushed --allow-empty")
    project.agent(f"sh('mkdir -p packages; test ! -e tool || mv tool packages'); {ending}")
    ran = project.ralph("run", "--max-retries", 1)
    assert (project.git("-C", "tool", "log", "--format=%s"), project.has("packages")) == ("Unpushed", False)
    assert ("no copy" in ran.out, any("Delete the .git" in call["prompt"] for call in project.calls())) == (
        False,
        False,
    )


def test_the_history_of_a_repository_that_a_parked_task_had_made_is_named(project):
    project.prd(1)
    project.agent("sh('git init -q web; git -C web commit -qm Theirs --allow-empty'); blocked()")
    kept = re.search(r"its \.git is (\S+)", needs_you(project.ralph("run")))[1]
    assert project.git("--git-dir", kept, "log", "--format=%s") == "Theirs"


def test_a_stash_entry_and_a_branch_outlast_an_agents_garbage_collection(project):
    project.prd(1)
    sh(project, "git switch -c idea; echo idea > idea; git add .; git commit -m Idea; git switch -")
    sh(project, "echo draft > draft; git stash -u")
    project.agent(
        "sh('git stash clear; git branch -D idea; git reflog expire --expire=now --all; git gc --prune=now'); work()"
    )
    for command in re.findall(r"git (?:branch|stash store) .*?-[0-9a-f]{7}", needs_you(project.ralph("run"))):
        sh(project, command)
    assert (project.git("show", "idea:idea"), project.git("show", "stash^3:draft")) == ("idea", "draft")
    assert project.git("for-each-ref", "refs/worktree") == ""


@pytest.mark.parametrize("command", ["git branch -f idea trunk", "git branch -D idea"])
def test_a_branch_that_an_agent_moved_before_a_kill_is_saved_but_not_one_that_you_moved_since(project, command):
    project.prd(1)
    sh(project, "git switch -c idea; touch idea; git add .; git commit -m Idea; git branch mine; git switch -")
    tip = project.git("rev-parse", "idea")
    project.agent(f"(sh({command!r}), signal_test(), wait_for_test()) if call == 1 else work()")
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)
    sh(project, "git branch -f mine trunk")
    flags = needs_you(project.ralph("run"))
    sh(project, re.search(r"git branch .*?-[0-9a-f]{7}", flags)[0])
    assert (project.git("rev-parse", "idea"), "mine" in flags) == (tip, False)
