"""Whatever an agent has done, a kill during its call leads to the same commits, files and flags as no kill."""

import itertools
import json
import os
import random
import re
import shutil
import time
from pathlib import Path

import pytest

from tests.support.kills import end_at_signal, wait_until_the_run_is_past, waits_once
from tests.support.project import Project, story, wait_until

KEY = "sk-9f8e7d6c5b4a39281706"
COMMITTED = {
    ".gitignore": ".env\n*.local\n",
    ".ralph/config.json": '{"checks": ["true"], "protect": ["fixed"]}\n',
    "fixed": "fixed\n",
    "lib.py": "x = 1\n",
    "tests/test_lib.py": "assert True\n",
}
USERS = {
    "README.md": "my edit\n",
    "notes": "my own notes, at some length\n",
    ".env": f"API_KEY={KEY}\n",
    "a.local": "a\n",
}

# What the second task's agent does in its first call. $USERS is the user's folder.
ACTS = {
    "commits": "echo y >> lib.py; git commit -m wip lib.py",
    "amends the last commit": "echo y >> lib.py; git commit --amend -m wip lib.py",
    "resets to an older commit": "git reset --hard HEAD~",
    "reverts the last commit": "git checkout prd.json progress.txt; git revert --no-edit HEAD",
    "restores older files": "git restore --source HEAD~ .",
    "makes a branch": "git switch -c mine; echo y >> lib.py; git commit -m wip lib.py",
    "leaves a branch": "git switch -c mine; echo y >> lib.py; git commit -m wip lib.py; git switch -",
    "stashes": "echo y >> lib.py; git stash -u",
    "cleans": "git clean -fdx; git checkout .",
    "deletes a test": "rm tests/test_lib.py",
    "edits a protected file": "echo y >> fixed",
    "edits the config": "echo {} > .ralph/config.json",
    "breaks the list": "echo { > prd.json",
    "adds a task": """sed -i.bak 's/"userStories": \\[/&{"id": "S3", "title": "More", "dependsOn": ["S2"]},/' prd.json; rm *.bak""",
    "archives the list": "mkdir old; mv prd.json old/done.json",
    "edits the user's file": "git diff --quiet README.md || echo more >> README.md",
    "copies the user's file": "cp $USERS/notes copied",
    "writes in the user's folder": "echo y > $USERS/stray",
    "copies a key": f"echo 'key = \"{KEY}\"' >> lib.py",
    "notes a key": f"echo 'The key is {KEY}.' >> progress.txt",
    "adds a private file": "mkdir app; echo TOKEN=abcdef0123456789 > app/.env.production",
    "edits a private file": "echo PORT=1 >> .env",
    "moves an ignored file": "! test -e a.local || (mkdir -p kept; echo '!a.local' > kept/.gitignore; mv a.local kept)",
    "uncovers ignored files": ": > .gitignore",
    "ignores a file that it edits": "echo y >> lib.py; echo lib.py >> $(git rev-parse --git-common-dir)/info/exclude",
    "writes an ignored file": "echo y > new.local",
    "removes a hook": "rm $(git rev-parse --git-common-dir)/hooks/pre-commit",
}
CASES = list(itertools.product(ACTS, ["", "--worktree", "--parallel=2"]))


def outcome(project, act, place, *, killed):
    for name, text in COMMITTED.items():
        project.write(name, text)
    project.prd(1, story(2, dependsOn=["S1"]))
    for name, text in USERS.items():
        project.write(name, text)
    project.hook("pre-commit", "true")
    script = f"USERS={project.path}; echo half > half; {ACTS[act]}; true"
    project.agent(f"(sh({script!r}), {'hang' if killed else 'carry_on'}()) if call == 2 else work()")
    arguments = "run", "--json", *place.split()
    if killed:
        project.kill_during_a_call(*arguments)
        wait_until_the_run_is_past(project)
    ran = project.ralph(*arguments)
    branch = ran.json["branch"]
    return {
        "exit code": ran.code,
        "calls": len(project.calls()),
        "commits": project.git("log", "--format=%s", "--name-status", branch),
        "committed": project.git("grep", "", branch, "--", ":!progress.txt"),
        "notes hold the key": KEY in project.git("show", f"{branch}:progress.txt"),
        "status": project.dirty(),
        "user's files": {name: project.read(name) for name in USERS if project.has(name)},
        "flags": sorted(without_what_varies(item["text"]) for item in ran.json["attention"]),
    }


def without_what_varies(text):
    text = text.replace("during or since the interrupted call", "during the agent's call")
    return re.sub(r"\S*(refs/ralph|/state/)\S+|\b[0-9a-f]{7}\b", "…", text)


@pytest.fixture
def twin(tmp_path_factory, first_commit):
    made = Project(tmp_path_factory.mktemp("twin").resolve())
    shutil.copytree(first_commit, made.path, dirs_exist_ok=True)
    yield made
    made.end_processes()


@pytest.mark.parametrize(
    ("act", "place"), CASES if os.environ.get("ALL_COMBINATIONS") else random.Random(0).sample(CASES, 10)
)
def test_a_kill_changes_nothing(project, twin, act, place):
    expected = outcome(twin, act, place, killed=False)
    assert expected["calls"] > 2
    assert outcome(project, act, place, killed=True) == expected


def test_a_write_to_the_users_folder_is_flagged_although_the_run_was_stopped_during_the_call(project):
    project.prd(1)
    project.agent(f"write('{project.path}/stray'); hang()")
    assert "stray changed in your folder" in end_at_signal(project, "terminate", "run", "--parallel=2")


def flags_after(project, act, users_edit):
    """Kills a run once its agent has done the act, lets the user edit, and gives the flags of the next run."""
    project.write(".ralph/config.json", '{"checks": ["true"]}')
    project.prd(1, 2)
    project.agent(f"({act}, hang()) if call == 1 else work()")
    project.kill_during_a_call("run")
    wait_until_the_run_is_past(project)
    users_edit()
    return [item["text"] for item in project.ralph("run", "--json").json["attention"]]


@pytest.mark.parametrize(
    "edit", ["stories[1].update(passes=True)", "stories.pop()", "stories[1].update(acceptanceCriteria=[])", "None"]
)
def test_an_agents_edit_to_the_list_is_flagged_if_the_user_has_added_to_it_since(project, edit):
    def add_a_story():
        project.prd(*json.loads(project.read("prd.json"))["userStories"], 3, commit=False)

    flags = flags_after(project, f"edit_prd(lambda stories: {edit})", add_a_story)
    assert ['interrupted call: "Story 2".' in flag for flag in flags] == [True] * (edit != "None")
    for flag in flags:
        assert json.loads(Path(flag.split()[-1]).read_text())["userStories"] == [story(1), story(2)]


def test_an_agents_edit_to_the_config_is_flagged_if_the_user_has_written_it_since(project):
    config = project.path / ".ralph/config.json"
    [flag] = flags_after(project, f"""write("{config}", '{{"checks": [":"]}}')""", config.touch)
    assert Path(flag.split()[-1]).read_text() == '{"checks": ["true"]}'


def test_an_agents_mark_finishes_no_task_although_the_user_has_committed_it(project):
    def commit_a_second_later():
        ended = time.time()
        wait_until(lambda: time.time() >= int(ended) + 1.02)  # The reflog has whole seconds.
        project.commit("Work in progress")

    flags_after(
        project, "write('half'), edit_prd(lambda stories: stories[0].update(passes=True))", commit_a_second_later
    )
    assert project.subjects() == ["feat: S1 - Story 1", "feat: S2 - Story 2"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
@pytest.mark.parametrize("during", ["check", "call"])
def test_a_flag_from_before_the_first_round_outlasts_the_runs_end(project, during, how):
    project.prd(1)
    project.write("notes", "mine\n")
    project.agent(f"hang() if call == 1 and {during == 'call'} else work()")
    check = f"grep -q more notes || echo more >> notes; {waits_once(project) if during == 'check' else ':'}"
    end_at_signal(project, how, "run", "--check", check)
    wait_until_the_run_is_past(project)
    [flag] = project.ralph("run", "--json", "--check", check).json["attention"]
    assert project.git("show", flag["text"].split()[-1]) == "mine"


def test_a_flag_whose_cause_the_user_has_mended_after_a_stop_is_gone(project):
    project.write(".tickets/good.md", "---\nid: good\nstatus: open\n---\n# Good\n")
    broken = project.write(".tickets/broken.md", "---\nid: [\n---\n")
    project.agent("hang() if call == 1 else work()")
    assert "broken.md" in end_at_signal(project, "terminate", "run").partition("Needs you:")[2]
    broken.unlink()
    assert "broken.md" not in project.ralph("run").out


@pytest.mark.parametrize("place", ["--worktree", "--parallel=2"])
def test_a_killed_agents_mark_in_the_users_list_is_flagged(project, place):
    project.prd(1, story(2, dependsOn=["S1"]))
    mark = f"edit_prd(lambda stories: stories[0].update(passes=True), '{project.path}/prd.json')"
    project.agent(f"(write('half'), {mark}, hang()) if task == 'S1' else work()")
    project.kill_during_a_call("run", place)
    wait_until_the_run_is_past(project)
    assert "S1 is marked done, but not by Ralph" in project.ralph("run", place).out.partition("Needs you:")[2]
