"""Whatever the user and agents do to their copies of a list, joining keeps the user's, and keeps or names the rest."""

import json
import random

import pytest

from ralph.backlog.format import read_listing
from ralph.backlog.joining import joined, left_out
from ralph.backlog.registry import open_format
from ralph.workspace.git import Git


def as_prd(tasks):
    stories = [{"id": f"S{number}", "title": title, "passes": False, "notes": note} for number, title, note in tasks]
    return json.dumps({"userStories": stories}, indent=2)


def as_task_master(tasks):
    rest = {"status": "pending", "dependencies": [], "subtasks": []}
    items = [{"id": number, "title": title, "details": note, **rest} for number, title, note in tasks]
    return json.dumps({"master": {"tasks": items}}, indent=2)


def as_checklist(tasks):
    return "".join(f"- [ ] {title}\n" + (f"  {note}\n" if note else "") for _, title, note in tasks)


FORMATS = {"prd.json": as_prd, ".taskmaster/tasks/tasks.json": as_task_master, "fix_plan.md": as_checklist}
BASE = [(number, f"Task {number}", "") for number in range(1, 5)]


def edited(chance, who, edits):
    tasks = list(BASE)
    for step in range(chance.randint(1, 3)):
        number, title, note = tasks[place := chance.randrange(len(tasks))]
        new = max(BASE + tasks)[0] + chance.choice([1, 1, 10]), f"New {step} by the {who}", ""
        tasks[place : place + 1] = {
            "add": [tasks[place], new],
            "note": [(number, title, f"Note {step} by the {who}")],
            "retitle": [(number, f"{title} again", note)],
            "remove": [],
        }[chance.choice(edits)]
    return tasks


@pytest.mark.parametrize("name", FORMATS)
def test_nothing_is_dropped_without_a_word(project, name):
    path = project.write(name, FORMATS[name](BASE))
    backlog, git, chance = open_format(path), Git(project.path, "test"), random.Random(0)
    for _ in range(100):
        users, agents = (
            edited(chance, "user", ["add", "note", "retitle", "remove"]),
            edited(chance, "agent", ["add", "note"]),
        )
        base, user_files, runs_files = ({path: FORMATS[name](tasks).encode()} for tasks in (BASE, users, agents))
        result = joined(git, backlog, base, user_files, runs_files)
        found = read_listing(backlog, result).tasks
        texts, named = (
            {task.title: task.description + task.notes for task in found},
            left_out(backlog, base, runs_files, result),
        )
        assert len(texts) == len(found), (users, agents)
        assert {title for title in texts if "agent" not in title} == {title for _, title, _ in users}, (users, agents)
        assert all(note in texts[title] for _, title, note in users), (users, agents)
        for _, title, note in agents:
            if title in texts:
                assert note in texts[title] or any("the note" in one for one in named), (users, agents)
            elif "agent" in title:
                assert f'the task "{title}"' in named, (users, agents)
