"""Needs you is the project's present state, whichever run raised each item."""

import re

import pytest

from tests.support.project import story

PLANNER = "work() if phase == 'implement' else print('A plan.\\nREADY_FOR_NEXT_TASK')"


def attention(project, *arguments):
    return [(item["kind"], item["task"]) for item in project.ralph("status", "--json", *arguments).json["attention"]]


def commands(project, *run):
    needs_you = project.ralph("report", *run).out.partition("## Needs you")[2].partition("\n## ")[0]
    return re.findall(r"^  - (?!See its work).*: `(ralph .*)`$", needs_you, re.M)


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=["folder", "worktree"])
def test_parked_tasks_outlast_other_runs_until_they_are_dealt_with(project, flags):
    project.prd(1, 2, 3)
    project.agent("blocked() if task and 'Go on' not in prompt else work()")
    first = project.ralph("run", "--json", *flags).json["runId"]
    other = project.ralph("loop", "Something else", "--check", "true", "--json").json

    parked = [("parked", task) for task in ("S1", "S2", "S3")]
    assert [(item["kind"], item["task"]) for item in other["attention"]] == attention(project) == parked
    assert commands(project)[0] == f'ralph answer --run {first} S1 "TEXT"'

    project.prd(1, story(2, passes=True), commit=False)
    assert attention(project) == attention(project, "--run", first) == parked[:1]
    project.ralph("answer", "--run", first, "S1", "Go on")
    assert commands(project) == [f"ralph resume --run {first}"]
    assert project.ralph("resume", "--run", first).code == 0
    assert attention(project, "--run", first) == []


def test_a_task_that_was_parked_is_still_listed_by_a_run_that_did_not_reach_it(project):
    project.prd(1, 2, 3)
    project.agent("blocked() if task == 'S1' else work()")
    project.ralph("run", "1", "--check", "true")
    assert 'ralph answer S1 "TEXT"' in project.ralph("resume").out
    assert attention(project) == [("unfinished", None), ("parked", "S1")]


def test_concerns_outlast_a_stop_and_go_with_the_rejected_work(project):
    project.prd(1, 2)
    project.agent("write(task); complete(concerns=['It may be slow'] if call == 1 else [])")
    first = project.ralph("run", "1", "--check", "true", "--json").json["runId"]
    last = project.ralph("resume", "--json").json
    assert last["attention"] == [{"kind": "concern", "task": "S1", "text": "It may be slow"}]
    assert commands(project) == commands(project, first) == ['ralph redo S1 "WHY"']
    assert f"Run {last['runId']} has finished this work." in project.ralph("report", first).out

    project.ralph("redo", "S1", "Make it fast")
    assert (attention(project), commands(project)) == ([("unfinished", "S1")], ["ralph resume"])
    assert project.ralph("resume", "--json").json["attention"] == []


def test_a_run_whose_parked_task_the_user_finished_says_that_the_rest_can_go_on(project):
    project.prd(1, story(2, dependsOn=["S1"]))
    project.agent("blocked()")
    project.ralph("run")
    project.prd(story(1, passes=True), story(2, dependsOn=["S1"]))
    assert commands(project) == ["ralph resume"]
    project.prd(story(1, passes=True), story(2, passes=True))
    assert "Nothing needs you now." in project.ralph("status").out


def test_an_unreadable_backlog_drops_nothing(project):
    project.prd(1)
    project.agent("blocked()")
    project.ralph("run")
    project.write("prd.json", "{,")
    assert attention(project) == [("parked", "S1")]


def test_status_stops_advising_a_merge_once_that_is_done(project):
    project.prd(1)
    project.agent("work()")
    project.ralph("run", "--worktree", "--check", "true")
    assert "ralph merge" in project.ralph("status").out
    project.ralph("merge")
    assert "ralph merge" not in (status := project.ralph("status").out) and "has been merged" in status


@pytest.mark.parametrize("change", ["close", "edit", "remove"])
def test_resuming_ralph_do_never_makes_a_second_ticket(project, change):
    project.agent(PLANNER)
    project.ralph("do", "Paint the shed", "--approve")
    [ticket] = project.path.glob(".tickets/*.md")
    assert attention(project) == [("unfinished", ticket.stem)]
    if change == "close":
        project.ralph("ticket", "close", ticket.stem)
    elif change == "edit":
        ticket.write_text(ticket.read_text() + "\nIn green.\n")
    else:
        ticket.unlink()
    assert bool(attention(project)) == (change == "edit")

    assert project.ralph("resume").code == (2 if change == "remove" else 0)
    assert [call["phase"] for call in project.calls()[3:]] == (["implement"] if change == "edit" else [])
    assert len(list(project.path.glob(".tickets/*.md"))) == (change != "remove")


def test_the_report_opens_with_a_line_for_each_task_and_is_named_for_its_purpose(project):
    stories = 1, 2, story(3, dependsOn=["S2"]), 4
    project.prd(*stories, description="Sell paint online. It should be quick.", branchName="shop")
    project.fake_claude("""
        if phase == "review":
            criteria = [{"number": 1, "met": True}]
            emit({"type": "result", "subtype": "success", "result": json.dumps({"criteria": criteria})})
        else:
            blocked() if task == "S2" else work()
    """)
    project.ralph("run", "2", "--check", "true", "--review")
    opening = project.ralph("report").out.partition("## Done")[0]

    assert (
        opening.startswith("# Ralph: Sell paint online\n") and f"In `{project.path}`, on the branch `shop`" in opening
    )
    assert opening.strip().splitlines()[-4:] == [
        "| S1: Story 1 | done | verified | approved | 1 file, +1 -0 | $0.01 |",
        "| S2: Story 2 | open: it is parked (blocked) | – | – | – | $0.01 |",
        "| S3: Story 3 | open: it waits for S2 | – | – | – | – |",
        "| S4: Story 4 | open: the run ended before its turn | – | – | – | – |",
    ]
    folded = re.findall(r"<details>\s*<summary><h2>(.*)</h2>", project.ralph("report", "--html").out)
    assert folded == ["Done", "Still open", "Warnings", "Time and cost"]


def test_a_tasks_cost_includes_the_call_that_classified_it(project):
    project.fake_claude("complete(summary='simple') if phase == 'classify' else work()")
    project.ralph("do", "Paint the shed")
    rows = [line for line in project.ralph("report").out.splitlines() if line.startswith("|") and "Paint" in line]
    assert len(project.calls()) == 2 and len(rows) == 2 and all("$0.02" in row for row in rows)


def test_rejecting_one_task_of_a_complete_run_keeps_the_concern_about_another(project):
    project.prd(1, 2)
    project.agent("write(task); complete(concerns=['No signature check'] if task == 'S1' else [])")
    project.ralph("run", "--check", "true")
    project.ralph("redo", "S2")
    assert "No signature check" in project.ralph("resume").out and attention(project) == [("concern", "S1")]


def test_status_after_a_loop_has_every_item_with_its_command(project):
    project.prd(1)
    project.agent("blocked()")
    run_id = project.ralph("run", "--json").json["runId"]
    assert 'ralph answer objective "TEXT"' in project.ralph("loop", "Tidy up").err
    status = project.ralph("status").out
    assert f'ralph answer --run {run_id} S1 "TEXT"' in status and 'ralph answer objective "TEXT"' in status


def test_every_view_uses_the_ids_that_a_checklist_has_now(project):
    project.write("fix_plan.md", "- [ ] Alpha\n- [ ] Beta\n")
    project.commit()
    project.agent("write(task); complete(concerns=['Slow']) if task == '1' else blocked()")
    project.ralph("run", "--check", "true")
    project.write("fix_plan.md", "- [ ] New\n" + project.read("fix_plan.md"))

    assert commands(project) == ['ralph answer 3 "TEXT"', 'ralph redo 2 "WHY"']
    assert "| 3: Beta | open: it is parked" in project.ralph("report").out
    assert "- Beta" in project.ralph("log", "--task", "3", "--short").out
    assert "3 - Beta gets your answer" in project.ralph("answer", "3", "Go on").out
    assert "| 3: Beta | open: you have answered it" in project.ralph("report").out


def test_what_a_run_on_another_branch_has_left_names_that_branch(project):
    project.prd(1)
    project.agent("(write('half'), carry_on()) if call == 1 else work()")
    project.ralph("run", 1, "--worktree", "--branch", "first")
    assert "Unfinished on first: " in project.ralph("run", "--worktree", "--branch", "second").out
