"""Under `--worktree`, a task that an agent has added outlasts whatever the user does to their own list."""

import itertools
import json
import os
import random
from pathlib import Path

import pytest

from tests.support.kills import end_at_signal, wait_until_the_run_is_past
from tests.support.project import story

TITLES = ["One", "Two", "Three"]
EDITS = {
    "adds a task": [*TITLES, "Four"],
    "rewords the last": ["One", "Two", "Better"],
    "rewords the last and adds one": ["One", "Two", "Better", "Four"],
    "removes the last": ["One", "Two"],
    "removes another": ["One", "Three"],
}
FORMATS = {
    "fix_plan.md": lambda titles: "".join(f"- [ ] {title}\n" for title in titles),
    "prd.json": lambda titles: json.dumps(
        {"userStories": [{"id": t, "title": t, "passes": False} for t in titles]}, indent=2
    ),
}
ADD = {
    "fix_plan.md": "sh('echo \"- [ ] Added\" >> fix_plan.md')",
    "prd.json": "edit_prd(lambda stories: stories.append({'id': 'Added', 'title': 'Added', 'passes': False}))",
}
CASES = list(itertools.product(FORMATS, EDITS, ["round", "terminate", "kill"], ["committed", "uncommitted"]))


@pytest.mark.parametrize(
    ("name", "edit", "ending", "how"),
    CASES if os.environ.get("ALL_COMBINATIONS") else random.Random(0).sample(CASES, 10),
)
def test_the_added_task_is_worked(project, name, edit, ending, how):
    project.write(name, FORMATS[name](TITLES))
    project.commit()
    project.configure(checks=["true"])
    project.agent(f"call == 1 and ({ADD[name]}, {ending != 'round'} and hang()); work()")
    if ending == "round":
        project.ralph("run", 1, "--worktree")
    else:
        end_at_signal(project, ending, "run", "--worktree")
        wait_until_the_run_is_past(project)
    project.write(name, FORMATS[name](EDITS[edit]))
    if how == "committed":
        project.commit()
    result = project.ralph("run", "--worktree", "--json").json
    subjects = project.git("log", "--format=%s", result["branch"]).splitlines()
    worked = sorted(subject.split()[-1] for subject in subjects if subject.startswith("feat"))
    assert (worked, result["attention"]) == (sorted([*EDITS[edit], "Added"]), [])


def test_an_added_task_and_a_note_outlast_the_rejection_of_an_earlier_task(project):
    project.prd(1, 2)
    project.agent(f"call == 2 and ({ADD['prd.json']}, sh('echo A note. >> progress.txt'), hang()); work()")
    end_at_signal(project, "terminate", "run", "--worktree")
    assert project.ralph("redo", "S1").code == 0
    result = project.ralph("run", "--worktree", "--json").json
    assert result["tasks"]["done"] == 3
    assert project.git("show", f"{result['branch']}:progress.txt").count("A note.") == 1


def test_an_added_task_that_cannot_be_joined_with_the_users_edit_is_flagged(project):
    project.write("prd.json", json.dumps({"userStories": [story(1), story(2), story(3)]}))  # It is all on one line.
    project.agent(f"call == 1 and {ADD['prd.json']}; work()")
    project.ralph("run", 1, "--worktree", "--check", "true")
    project.write("prd.json", json.dumps({"userStories": [story(1), story(3)]}))
    [flag] = project.ralph("run", "--worktree", "--json", "--check", "true").json["attention"]
    assert 'no place for "Added"' in flag["text"]
    assert '"Added"' in Path(flag["text"].split()[-1]).read_text()
