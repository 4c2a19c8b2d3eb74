"""Whatever an agent has done, a kill during its call leads to the same commits, files and flags as no kill."""

import itertools
import os
import random
import re
import shutil

import pytest

from tests.support.kills import end_at_signal, wait_until_the_run_is_past
from tests.support.project import Project, story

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
