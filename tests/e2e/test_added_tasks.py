"""Under `--worktree`, a task or a note that an agent has added outlasts whatever the user does to their own list."""

import itertools
import json
import os
import random
import re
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


@pytest.mark.parametrize("is_committed", [False, True])
def test_an_added_task_that_cannot_be_joined_with_the_users_edit_is_flagged(project, is_committed):
    project.write("prd.json", json.dumps({"userStories": [story(1), story(2), story(3)]}))  # It is all on one line.
    project.commit()
    project.agent(f"call == 1 and ({ADD['prd.json']}, hang()); work()")
    end_at_signal(project, "terminate", "run", "--worktree")
    project.write("prd.json", json.dumps({"userStories": [story(1), story(3)]}))
    if is_committed:
        project.commit()
    [flag] = project.ralph("run", "--worktree", "--json", "--check", "true").json["attention"]
    assert 'no place for the task "Added"' in flag["text"]
    assert '"Added"' in Path(flag["text"].split()[-1]).read_text()


def test_a_merge_names_the_added_task_whose_id_the_user_has_taken(project):
    project.prd(1, 2)
    project.agent(f"{ADD['prd.json']}; work()")
    project.ralph("run", 1, "--worktree")
    project.prd(1, 2, story(3, id="Added"))
    assert (
        '"title": "Added"'
        in Path(re.search(r"no place for the task .* (\S+)", project.ralph("merge").out)[1]).read_text()
    )


@pytest.mark.parametrize("field", ["description", "notes"])
def test_a_note_on_a_story_that_the_user_edits_is_kept_or_flagged(project, field):
    project.prd(1, story(2, description="", notes=""))
    project.agent("call == 1 and edit_prd(lambda stories: stories[1].update(notes='By an agent')); work()")
    project.ralph("run", 1, "--worktree", "--check", "true")
    project.prd(1, story(2, **{"description": "", "notes": "", field: "By the user"}), commit=False)
    flags = project.ralph("run", "--worktree", "--json", "--check", "true").json["attention"]
    prompt = project.calls()[1]["prompt"]
    assert ("By the user" in prompt, "By an agent" in prompt) == (True, field == "description")
    assert ["no place for the note on S2" in flag["text"] for flag in flags] == [True] * (field == "notes")


@pytest.mark.parametrize(
    "edit", ["\nMore.\n", "\n## Notes\n\n**2030-01-01T00:00:00Z**\n\nMore.\n"], ids=["text", "note"]
)
def test_a_note_on_a_ticket_that_the_user_edits_is_kept(project, edit):
    for name in "ab":
        project.write(f".tickets/{name}.md", f"---\nid: {name}\nstatus: open\n---\n# Ticket {name}\n\nText.\n")
    project.commit()
    project.agent("call == 1 and sh('ralph ticket add-note b \"By an agent\"'); work()")
    project.ralph("run", 1, "--worktree", "--fast")
    project.write(".tickets/b.md", project.read(".tickets/b.md") + edit)
    assert project.ralph("run", "--worktree", "--fast").code == 0
    assert all(text in project.calls()[1]["prompt"] for text in ("More.", "By an agent"))


def test_a_new_prd_is_not_flagged_for_the_notes_on_the_last(project):
    project.prd(1)
    project.agent("edit_prd(lambda stories: stories[0].update(notes=f'On {task}')); work()")
    project.ralph("run", "--worktree", "--check", "true")
    project.prd(2)
    assert project.ralph("run", "--worktree", "--json", "--check", "true").json["attention"] == []


@pytest.mark.parametrize(
    ("end", "by_agent", "by_user"),
    [
        ("\n## Notes\n\n- Old\n", "- By an agent\n", "- By the user\n"),
        ("", "\n## Notes\n\nBy an agent\n", "- [ ] By the user\n"),
        ("", "- [ ] By an agent\n", "- [ ] By the user\n"),
    ],
    ids=["two notes", "a note and a task", "two tasks"],
)
def test_what_both_append_to_a_checklist_is_kept(project, end, by_agent, by_user):
    project.write("fix_plan.md", text := FORMATS["fix_plan.md"](TITLES) + end)
    project.commit()
    project.agent(f"call == 1 and write('fix_plan.md', {text + by_agent!r}); work()")
    project.ralph("run", 1, "--worktree", "--check", "true")
    project.write("fix_plan.md", text + by_user)
    result = project.ralph("run", "--worktree", "--json", "--check", "true").json
    joined = project.git("show", f"{result['branch']}:fix_plan.md")
    assert (joined.count("By an agent"), joined.count("By the user"), result["attention"]) == (1, 1, [])


def test_an_added_task_stays_done_when_the_user_gives_its_id_to_another(project):
    def task_file(number, title):
        return (
            f"backlog/tasks/task-{number} - {title}.md",
            f"---\nid: task-{number}\ntitle: {title}\nstatus: To Do\n---\n",
        )

    project.write(*task_file(1, "First"))
    project.commit()
    project.agent(f"call == 1 and write(*{task_file(2, 'Zebra')}); write(f'{{call}}.txt'); complete()")
    project.ralph("run", "--worktree")
    project.write(*task_file(2, "Apple"))
    assert (project.ralph("run", "--worktree", "--json").json["tasks"]["done"], len(project.calls())) == (3, 3)


def test_a_note_on_the_last_task_stays_with_it_when_the_user_appends_another(project):
    project.write("fix_plan.md", FORMATS["fix_plan.md"](TITLES))
    project.agent("call == 1 and sh('echo \"  A note\" >> fix_plan.md'); work()")
    project.ralph("run", 1, "--worktree")
    project.write("fix_plan.md", FORMATS["fix_plan.md"]([*TITLES, "Four"]))
    branch = project.ralph("run", "--worktree", "--json").json["branch"]
    assert project.git("show", f"{branch}:fix_plan.md").endswith("Three\n  A note\n- [x] Four")


@pytest.mark.parametrize("added_by", ["user", "agent", "both"])
@pytest.mark.parametrize("name", ["prd.json", ".taskmaster/tasks/tasks.json"])
def test_a_task_that_was_added_between_runs_is_in_the_merged_list_once(project, name, added_by):
    def text(*titles):
        rest = {"status": "pending", "priority": "medium", "dependencies": [], "subtasks": []}
        tasks = [{"id": number, "title": title, "details": "", **rest} for number, title in enumerate(titles, 1)]
        return json.dumps({"tasks": tasks} if name == "prd.json" else {"master": {"tasks": tasks}}, indent=2)

    project.write(name, text(*TITLES))
    project.commit()
    project.agent(f"call == 1 and {added_by != 'user'} and write({name!r}, {text(*TITLES, 'Agents')!r}); work()")
    project.ralph("run", 1, "--worktree")
    if added_by != "agent":
        project.write(name, text(*TITLES, "Users"))
        project.commit()
    assert (project.ralph("run", "--worktree").code, project.ralph("merge").code, project.dirty()) == (0, 0, set())
    assert [task["state"] for task in project.ralph("tasks", "--json").json] == ["done"] * 4
