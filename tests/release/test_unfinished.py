"""A task that the release left unfinished carries on, and today's code stores it under the same names."""

import json
from typing import NamedTuple

import pytest

from tests.release import snapshot
from tests.release.descriptions import assert_kept, keys_of
from tests.release.unfinished import CONFIG, RECORDINGS, STAGED, STATES, USERS_FILES, install

# It writes one file of its own, so any other work in a commit comes from the recording.
AGENT = """
    if phase == "review":
        emit({"criteria": [{"number": 1, "met": True, "finding": "seen"}]})
    elif phase == "implement":
        write(f"{task or 'last'}.txt", f"{task or 'last'}\\n"); complete()
    else:
        print(f"The new {phase}\\nREADY_FOR_NEXT_TASK")
"""
USERS_STATUS = {" M README.md", "?? notes/todo.txt", "AM staged.txt"}


class Expected(NamedTuple):
    calls: list[str]  # Every call that is still needed, as "task phase".
    commits: list[set[str]]  # The work in each commit after the first, without Ralph's own files.
    told: str = ""  # Something stored that the last call's prompt must hold.


EXPECTED = {
    "working": Expected(
        ["S2 implement"], [{"S1.txt"}, {"first.txt", "half.txt", "old.txt", "S2.txt"}], "The first part is there"
    ),
    "working-on-a-ticket": Expected(["t-1 implement"], [{"half.txt", "t-1.txt"}], "The map"),
    "working-on-an-objective": Expected(
        ["None implement"], [{"first.txt"}, {"half.txt", "last.txt"}], "continue in call 1"
    ),
    "working-in-parallel": Expected(
        ["S1 implement", "S2 implement"], [{"half-S1.txt", "S1.txt"}, {"half-S2.txt", "S2.txt"}]
    ),
    "paused": Expected(["S1 implement"], [{"half.txt", "S1.txt"}]),
    "paused-before-verification": Expected([], [{"S1.txt"}]),
    "parked-blocked": Expected(["S1 implement"], [{"half.txt", "S1.txt"}], "a password"),
    "parked-failed": Expected(["S1 implement"], [{"S1.txt"}], "refs/ralph/saved/"),
    "read-only-research": Expected(["S1 implement", "S1 research"], [{"S1.txt"}], "The new research"),
    "read-only-review": Expected(["S1 review"], [{"S1.txt"}]),
    "committing-before-the-commit": Expected([], [{"S1.txt"}]),
    "committing-after-the-commit": Expected([], [{"S1.txt"}]),
    "awaiting-approval": Expected(["S1 implement"], [{"S1.txt"}], "The recorded plan"),
    "working-on-a-spec-kit-step": Expected(
        [f"{task} implement" for task in ("T002", "T003", "T004", "T046")],
        [{"half.txt", "T002.txt"}, {"T003.txt"}, {"T004.txt"}, {"T046.txt"}],
    ),
    "working-on-a-kiro-parent": Expected(["1.1 implement", "1.2 implement"], [{"half.txt", "1.1.txt"}, {"1.2.txt"}]),
    "working-on-a-task-master-parent": Expected(
        ["1.1 implement", "1.2 implement"], [{"half.txt", "1.1.txt"}, {"1.2.txt"}]
    ),
}


def recording(name):
    return json.loads((RECORDINGS / f"{name}.json").read_text())


def restore(project, name):
    snapshot.restore(project, recording(name))
    install(project, AGENT)


def work_in_commits(project):
    """Sorted by content, since parallel tasks land in any order."""
    commits = project.git("rev-list", "--min-parents=1", "HEAD").split()
    own = ("prd.json", "progress.txt", "artifacts/", ".tickets/", "specs/", ".kiro/", ".taskmaster/")
    return sorted(sorted(name for name in project.committed(commit) if not name.startswith(own)) for commit in commits)


def saved_refs(project):
    return set(project.git("for-each-ref", "--format=%(refname)", "refs/ralph/saved").split())


def assert_users_files_are_intact(project, *more):
    assert {name: project.read(name) for name in USERS_FILES} == USERS_FILES
    assert project.git("show", ":staged.txt") == STAGED
    assert project.dirty() - {"?? check.log"} == {*USERS_STATUS, *more}


@pytest.mark.parametrize("name", STATES)
def test_it_carries_on(folder, name):
    expected = EXPECTED[name]
    restore(folder, name)
    saved = saved_refs(folder)

    ran = folder.ralph("resume", "--json")

    assert (ran.code, ran.json["status"], ran.json["verified"]) == (0, "complete", True)
    assert sorted(f"{call['task']} {call['phase']}" for call in folder.calls()) == expected.calls
    assert not expected.told or expected.told in folder.calls()[-1]["prompt"]
    assert work_in_commits(folder) == sorted(map(sorted, expected.commits))
    for file in set().union(*expected.commits) - {"old.txt"}:
        assert folder.git("show", f"HEAD:{file}") == file.removesuffix(".txt")
    assert_users_files_are_intact(folder)
    assert folder.read(".ralph/config.json") == CONFIG
    assert saved <= saved_refs(folder)
    assert len(folder.git("worktree", "list").splitlines()) == 1
    if folder.has("prd.json"):
        numbers = range(1, len(expected.commits) + 1)
        assert folder.passes() == {f"S{number}": True for number in numbers}
        assert sorted(folder.subjects()) == [f"feat: S{number} - Story {number}" for number in numbers]
        assert all(folder.read("progress.txt").count(f" - S{number}\n") == 1 for number in numbers)


def test_failed_work_is_where_its_agent_is_told(folder):
    restore(folder, "parked-failed")
    folder.ralph("resume")
    [ref] = [ref for ref in saved_refs(folder) if ref in folder.calls()[0]["prompt"]]
    assert folder.git("show", f"{ref}:bad") == "bad"


@pytest.mark.parametrize("name", ["read-only-research", "read-only-review"])
def test_stray_edits_are_saved(folder, name):
    restore(folder, name)
    folder.ralph("resume")
    assert any("stray.txt" in folder.committed(ref) for ref in saved_refs(folder))


@pytest.mark.parametrize("name", ["working", "paused"])
def test_a_file_that_the_user_wrote_since_stays_theirs(folder, name):
    restore(folder, name)
    folder.write("later.txt")
    assert folder.ralph("resume").code == 0
    assert work_in_commits(folder) == sorted(map(sorted, EXPECTED[name].commits))
    assert_users_files_are_intact(folder, "?? later.txt")


def test_a_commit_that_the_user_has_built_on_is_not_made_again(folder):
    restore(folder, "committing-after-the-commit")
    folder.git("commit", "--allow-empty", "--only", "-m", "My own")
    head = folder.git("rev-parse", "HEAD")
    assert (folder.ralph("resume").code, folder.calls(), folder.git("rev-parse", "HEAD")) == (0, [], head)
    assert {name: folder.read(name) for name in USERS_FILES} == USERS_FILES


def stored_names(stored):
    """Gives the columns of each table, the fields of each run, state key and `held` file, and the lock files."""
    tables, files = stored["tables"], stored["files"]
    state = {}
    for row in tables["state"]:
        state.setdefault(row["key"], []).append(row["value"])
    return {
        "columns": {table: list(rows[0]) for table, rows in tables.items()},
        "runs": keys_of(*tables["runs"]),
        "state": {key: keys_of(*values) for key, values in state.items()},
        "held": keys_of(*(content for name, content in files.items() if name.endswith("/held"))),
        "locks": [name for name in files if name.endswith(("/lease", "/lock"))],
    }


# A Task Master plan has no progress file, so its `held` has no entry under `beside` to compare with the release's.
@pytest.mark.parametrize("name", [name for name in STATES if name != "working-on-a-task-master-parent"])
def test_it_is_still_stored_under_the_same_names(folder, name):
    STATES[name](folder)
    assert_kept(stored_names(recording(name)), stored_names(snapshot.dump(folder)))
