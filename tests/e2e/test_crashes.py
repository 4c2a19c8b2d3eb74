"""After a kill at any instant, or a full disk, the same command carries on and nothing is lost."""

import contextlib
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.kills import kill_everything, wait_until_the_run_is_past
from tests.support.needs import need
from tests.support.project import story, wait_until

KILLS = int(os.environ.get("CRASH_KILLS", 20))
STORIES = 30
USERS_FILES = {"README.md": "my edit\n", "notes/todo.txt": "mine\n", "staged.txt": "staged\n"}

# Each habit is one that real agents have. Repeating any of them after a crash is harmless.
RESTLESS_AGENT = """
    number = int(task[1:])
    write(f"{task}/first.txt", task)
    if number % 3 == 0:
        sh("git add -A && git commit -m wip --no-verify || true")
    if number % 4 == 0:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    if number % 5 == 0:
        edit_prd(lambda stories: stories[number - 1].update(passes=True))
    if number % 7 == 0:
        write("prd.json", "{")
    if number % 11 == 0:
        sh("git clean -fd -e 'S*' || true")
    write(f"{task}/second.txt", task)
    complete()
"""


def prepare(project, seed):
    project.prd(*range(1, STORIES + 1), branchName=f"ralph/crash-{seed}", commit=seed % 2 == 0)
    for name, text in USERS_FILES.items():
        project.write(name, text)
    project.git("add", "staged.txt")
    if seed % 3 == 0:
        project.hook("pre-commit", "true")
    project.agent(RESTLESS_AGENT)


def crash_repeatedly(project, seed, kills, *arguments, longest=0.45):
    chance, interrupted = random.Random(seed), 0
    for _ in range(kills):
        process = project.start("run", 100, "--check", "echo checked > check.log", *arguments)
        began = False
        if chance.random() < 0.85:
            began = process.wait_until_it_prints("Round")  # Most instants should fall in the work.
        time.sleep(chance.uniform(0, longest))  # The instant itself: it waits for nothing.
        process.kill()
        if chance.random() < 0.3:
            kill_everything(project)  # With its keepers gone, a process that this misses is for the next run to end.
        else:
            project.wait_until_nothing_runs(5)
        process.communicate()
        interrupted += began and process.returncode == -signal.SIGKILL
    assert interrupted >= kills // 3, "too few kills fell inside the work"
    return project.ralph("run", 100, "--check", "echo checked > check.log", *arguments)


def assert_nothing_lost(project):
    assert sorted(project.subjects()) == sorted(f"feat: S{number} - Story {number}" for number in range(1, STORIES + 1))
    for line in project.git("log", "--format=%H %s", f"-{STORIES}").splitlines():
        commit, _, task, *_ = line.split()
        files = project.committed(commit) - {"prd.json", "progress.txt", ".last-branch"}
        assert files == {f"{task}/first.txt", f"{task}/second.txt"}
        assert project.read("progress.txt").count(f" - {task}\n") == 1
    assert {name: project.read(name) for name in USERS_FILES} == USERS_FILES
    assert project.dirty() - {"?? check.log"} == {" M README.md", "?? notes/todo.txt", "A  staged.txt"}
    assert all(project.passes().values())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS // 10))
def test_kills_at_random_instants(project, seed):
    prepare(project, seed)
    ran = crash_repeatedly(project, seed, 10)
    assert ran.code == 0, ran.out + ran.err
    assert_nothing_lost(project)


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_a_kill_inside_the_commit_costs_no_second_call_or_commit(project, hook):
    project.prd(1)
    project.agent("work()")
    project.hook(hook, f"rm $0; touch .git/index.lock {project.outside}/reached; sleep 600")
    process = project.start("run")
    project.wait_for_agent()
    kill_everything(project)
    process.communicate()
    assert project.ralph("status", "--json").json["status"] == "interrupted"
    assert project.ralph("resume").code == 0
    assert (len(project.calls()), project.subjects(), project.dirty()) == (1, ["feat: S1 - Story 1"], set())
    assert project.read("progress.txt").count(" - S1\n") == 1


def test_what_a_person_does_after_a_crash_is_theirs(project):
    project.prd(1)
    project.agent("(write('half'), hang()) if call == 1 else work()")
    process = project.start("run")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())
    project.write("theirs")
    project.write("committed")
    project.git("add", "committed")
    project.git("commit", "-m", "My own")
    project.prd(1, 2, commit=False)
    assert project.ralph("run").code == 0
    assert project.git("log", "-3", "--format=%s") == "feat: S2 - Story 2\nfeat: S1 - Story 1\nMy own"
    assert ("half" in project.committed("HEAD~"), project.dirty()) == (True, {"?? theirs"})


def killed_after(project, command):
    """Has an agent run the command, and kills its run. Later agents just work."""
    project.agent(f"(sh({command!r}), hang()) if call == 1 else work()")
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)


@pytest.mark.parametrize("stashed_by", ["user", "agent"])
def test_an_untracked_file_stays_in_a_stash_entry_that_the_user_made_after_a_crash(project, stashed_by):
    project.prd(1)
    project.write("notes")
    killed_after(project, "git stash -u" if stashed_by == "agent" else "true")
    project.git("stash", "-u")
    assert (project.ralph("run").code, project.has("notes")) == (0, stashed_by == "agent")


def test_what_a_killed_agent_discarded_is_named_although_the_user_has_written_the_file_since(project):
    project.prd(1)
    project.write("README.md", "A project.\nMine.\n")
    project.write(".env", "PORT=1\n")
    killed_after(project, "git clean -fdx; git checkout .")
    project.write("README.md", "A project.\nLater.\n")
    project.write(".env", "PORT=\n")
    ran = project.ralph("run")
    assert "Mine." in project.git("show", re.search(r"README.md are gone.* git show (\S+)", ran.out)[1])
    assert Path(re.search(r"The version from before: (\S+)", ran.err)[1]).read_text() == "PORT=1\n"
    assert (project.read("README.md"), project.read(".env")) == ("A project.\nLater.\n", "PORT=\n")


def test_the_user_is_told_that_a_task_with_a_new_title_does_not_get_its_work_back(project):
    project.prd(1)
    killed_after(project, "echo half > half")
    project.prd(story(1, title="Something else"), commit=False)
    saved = re.search(r"S1 has a new title.* saved as (\S+)\.", project.ralph("run").out)[1]
    assert (project.git("show", f"{saved}:half"), project.has("half")) == ("half", False)


def test_a_stash_entry_and_a_hook_that_went_during_a_killed_call_are_flagged(project):
    project.prd(1)
    project.write("README.md", "Mine.\n")
    project.git("stash")
    project.hook("pre-commit", "true")
    killed_after(project, "git stash drop; rm .git/hooks/pre-commit")
    stash, hook = (item["text"] for item in project.ralph("run", "--json", "--check", "true").json["attention"])
    assert project.git("show", f"{stash.split()[-1]}:README.md") == "Mine."
    assert "pre-commit hook was changed or turned off during or since the interrupted call" in hook


def test_the_user_is_told_that_a_mark_which_they_made_after_a_crash_is_taken_back(project):
    project.prd(1)
    killed_after(project, "true")
    project.prd(story(1, passes=True), commit=False)
    assert "marked done in prd.json without a commit, so it is open again" in project.ralph("run").err


@pytest.mark.parametrize(("flags", "then"), [([], ["run"]), (["--worktree"], ["loop", "Other work"])], ids=str)
def test_processes_whose_keeper_was_killed_too_are_ended_by_the_next_run(project, flags, then):
    project.prd(1)
    project.agent("(os.kill(os.getppid(), 19), hang()) if call == 1 else work()")
    process = project.start("run", *flags)
    project.wait_for_agent()
    [keeper] = psutil.Process(process.pid).children()
    process.kill()
    keeper.kill()
    process.communicate()
    wait_until(lambda: keeper not in project.processes())
    assert project.processes()
    assert (project.ralph(*then).code, project.processes()) == (0, [])


def test_an_agent_that_kills_its_keeper_leaves_nothing_and_is_retried(project):
    project.prd(1)
    project.agent("(os.kill(os.getppid(), 9), hang()) if call == 1 else work()")
    assert (project.ralph("run").code, len(project.calls()), project.processes()) == (0, 2, [])


def test_an_objective_goes_on_from_its_last_report_after_a_crash(folder):
    folder.agent("carry_on() if call == 1 else hang() if call == 2 else complete()")
    process = folder.start("loop", "x")
    folder.wait_for_agent()
    process.kill()
    process.communicate()
    assert folder.ralph("loop", "x").code == 0
    assert "continue in call 1" in folder.calls()[2]["prompt"]


def test_a_round_cannot_start_another_loop(project):
    project.prd(1)
    project.agent("""
        inner = subprocess.run("RALPH_HOME=$TMPDIR/other ralph loop x", shell=True, capture_output=True, text=True)
        write("inner", f"{inner.returncode} {inner.stderr}"); complete()
    """)
    assert (project.ralph("run").code, len(project.calls())) == (0, 1)
    assert project.read("inner").startswith("2 This is a round of run")


def test_a_state_folder_that_cannot_be_written_is_named(project):
    project.prd(1)
    project.agent("work()")
    project.env["RALPH_HOME"] = str(project.path / "README.md/state")
    ran = project.ralph("run")
    assert (ran.code, "RALPH_HOME" in ran.err, project.dirty(), project.calls()) == (2, True, set(), [])


@pytest.mark.parametrize("kilobytes", [1, 90, 150, 210, 270, 330, 390])
def test_writes_that_start_to_fail_end_the_run_and_damage_nothing(project, kilobytes):
    """The history's files outgrow the limit at a different point of the run each time."""
    project.prd(*range(1, 5))
    project.agent("work()")
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would leave a module's cache cut short for other tests.

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes << 10, kilobytes << 10))

    ran = project.ralph("run", "--check", "true", preexec_fn=limit_file_size)
    assert (ran.code in (2, 4), "history" in ran.out + ran.err) == (True, True)
    assert sum(project.passes().values()) - len(project.subjects()) in (0, 1)
    assert project.ralph("run", "--check", "true").code == 0
    assert (project.subjects(), project.dirty()) == ([f"feat: S{n} - Story {n}" for n in range(1, 5)], set())


@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=["folder", "checkout"])
def test_a_history_that_fails_right_after_a_commit_leaves_its_task_done(project, place):
    project.prd(1, 2)
    project.agent("work()")
    project.ralph("memory", "add", "This makes the history.")
    refusal = "CREATE TRIGGER full BEFORE DELETE ON state WHEN old.key = 'claim' BEGIN SELECT raise(FAIL, 'full'); END"
    with contextlib.closing(sqlite3.connect(project.base / "state/history.db", isolation_level=None)) as history:
        history.execute(refusal)
        assert project.ralph("run", *place).code == 4
        history.execute("DROP TRIGGER full")
    result = project.ralph("run", "--json", *place).json
    subjects = project.git("log", "-3", "--format=%s", result["branch"]).splitlines()
    assert subjects == ["feat: S2 - Story 2", "feat: S1 - Story 1", "Prepare"]
    assert (len(project.calls()), project.dirty()) == (2, set())


def test_a_full_disk_under_the_project_ends_the_run_and_damages_nothing(project):
    need(shutil.which("unshare") and subprocess.run(["unshare", "-rm", "true"]).returncode == 0, "a mount namespace")
    project.prd(1, 2)
    project.agent("write(task); os.system('cat /dev/zero > .git/ballast') if call == 2 else None; complete()")
    small = project.base / "small"
    small.mkdir()
    script = f"""
        {shutil.which("mount")} -t tmpfs -o size=2m none {small}; cp -r . {small}; cd {small}
        ralph run; echo "exit $?"; git diff --quiet -- prd.json progress.txt && echo undamaged
        rm .git/ballast; ralph run; echo "exit $?"; git log --format=%s; git status --short
    """
    command = [shutil.which("unshare"), "-rm", "sh", "-c", script]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    first, _, second = done.stdout.partition("exit 4\nundamaged\n")
    assert "No space left" in first
    assert second.endswith("exit 0\nfeat: S2 - Story 2\nfeat: S1 - Story 1\nPrepare\nStart\n")


def test_settings_and_tests_that_an_agent_spoiled_before_a_crash_are_put_back(project):
    project.write(".ralph/config.json", '{"checks": ["test ! -e bad"], "maxRetries": 1}')
    project.write("tests/test_a.py")
    project.prd(1)
    project.agent("""
        if call == 1:
            write(".ralph/config.json", '{"checks": []}'); write("bad"); os.remove("tests/test_a.py"); hang()
        complete()
    """)
    process = project.start("run")
    project.wait_for_agent()
    kill_everything(project)
    process.communicate()
    assert (project.ralph("run").code, project.subjects(), project.dirty()) == (4, [], set())
    assert [event["failure"] for event in project.events("attempt_failed")] == ["checks", "checks"]


def test_a_git_command_that_hangs_dies_with_ralph(project):
    project.prd(1)
    project.git("config", "filter.slow.clean", f"touch {project.outside}/reached; sleep 600")
    project.agent("write('.gitattributes', '*.txt filter=slow'); work()")
    process = project.start("run")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    project.wait_until_nothing_runs(10)


@pytest.mark.parametrize("broken", ["ralph.engine.round.make_spec", "ralph.launch.run.lock_and_recover"])
@pytest.mark.parametrize("error", ["KeyError(7)", "EOFError(7)"])
def test_a_bug_in_ralph_exits_as_failed_and_not_as_a_limit(project, broken, error):
    project.prd(1)
    project.agent("work()")
    script = f"import unittest.mock as m, ralph.cli.main as cli; m.patch({broken!r}, side_effect={error}).start(); cli.main()"
    done = subprocess.run(["python3", "-c", script, "run"], cwd=project.path, env=project.env, capture_output=True)
    assert (done.returncode, f"Ralph has a bug: {error}".encode() in done.stdout + done.stderr) == (4, True)


def test_a_refused_run_still_says_what_recovery_put_back(project):
    project.prd(1)
    project.agent("write('.ralph/config.json', '{'); hang()")
    process = project.start("run")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    ran = project.ralph("run", "--tasks", "missing.json")
    assert (ran.code, "They have been put back" in ran.err, "does not exist" in ran.err) == (2, True, True)


def test_a_daemon_that_a_git_filter_starts_ends_with_the_run(project):
    project.prd(1)
    daemon = f"touch {project.outside}/started; setsid sleep 600 </dev/null >/dev/null 2>&1 &"
    project.git("config", "filter.served.clean", f"{daemon} cat")
    project.agent("write('.gitattributes', '*.txt filter=served'); work()")
    assert (project.ralph("run").code, (project.outside / "started").exists()) == (0, True)
    project.wait_until_nothing_runs(0)
