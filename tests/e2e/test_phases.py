"""Tickets with their phases, checklists, review, and writing a PRD."""

import json

import pytest

from tests.support.project import wait_until

THOROUGH = """
    if phase == "classify":
        print("It is COMPLEX.")
    elif phase in ("research", "plan"):
        print(f"The {phase} of call {call}.\\nREADY_FOR_NEXT_TASK")
    elif phase == "review":
        emit({"criteria": [{"number": 1, "met": True, "finding": "seen"}]})
    else:
        write(f"{task}.txt"); print("Built.\\nCOMPLETE")
"""


def phases(project):
    return [call["phase"] for call in project.calls()]


def ticket(project, title, *flags):
    return project.ralph("ticket", "create", title, *flags).out.strip()


def test_do_takes_a_complex_ticket_through_every_phase_to_one_commit(project):
    project.agent(THOROUGH)
    other = ticket(project, "Not this one")
    result = project.ralph("do", "Add export: CSV", "--review", "--check", "true", "--json").json
    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 3, 5)
    assert phases(project) == ["classify", "research", "plan", "implement", "review"]
    name = project.calls()[0]["task"]
    folder = f".tickets/artifacts/{name}"
    assert (project.subjects(), project.dirty()) == ([f"feat: {name} - Add export: CSV"], set())
    artifacts = {f"{folder}/{artifact}.md" for artifact in ("research", "plan", "summary")}
    assert project.committed() == {f"{name}.txt", f".tickets/{name}.md", f".tickets/{other}.md", *artifacts}
    assert project.read(f"{folder}/research.md") == "The research of call 2.\n"
    assert {"status: closed", "complexity: complex"} < set(project.read(f".tickets/{name}.md").splitlines())
    assert all(part in project.read(f"{folder}/summary.md") for part in ("Rounds: 3", "`true` passed", "(plan.md)"))
    *_, plan, implement, review = (call["prompt"] for call in project.calls())
    assert ("research of call 2" in plan, "plan of call 3" in implement, "call 3" in review) == (True, True, False)
    assert ("Built." in review, f"+++ b/{name}.txt" in review) == (False, True)


@pytest.mark.parametrize(
    ("answer", "flags", "expected"),
    [
        ("simple", [], ["classify", "implement"]),
        ("simple or complex, who knows", [], ["classify", "research", "plan", "implement"]),
        ("", ["--fast"], ["implement"]),
        ("", ["--research"], ["research", "implement"]),
        ("", ["--full"], ["research", "plan", "implement"]),
    ],
)
def test_the_mode_decides_the_phases(project, answer, flags, expected):
    project.agent(THOROUGH.replace("It is COMPLEX.", answer))
    assert (project.ralph("do", "x", *flags).code, phases(project)) == (0, expected)


def test_a_dry_run_or_a_refusal_makes_no_ticket(project):
    project.agent(THOROUGH)
    assert "Add export" in project.ralph("do", "Add export", "--dry-run").out
    assert (project.ralph("do", "x", "--agent", "hal").code, project.has(".tickets")) == (2, False)


def test_a_phase_repeats_with_its_draft_and_five_passes_park_the_ticket(project):
    project.agent("write('stray'); print(f'Draft {call}. Not READY_FOR_NEXT_TASK yet')")
    ran = project.ralph("do", "x", "--research", "--json")
    assert (ran.code, ran.json["rounds"], project.has("stray"), "is undone" in ran.err) == (4, 5, False, True)
    assert ("Draft 4." in project.calls()[4]["prompt"], project.events("attempt_failed")) == (True, [])


@pytest.mark.parametrize("ending", ["INCOMPLETE", "It is COMPLETE", "COMPLETE\\nbut for the tests"])
def test_a_message_without_a_true_marker_means_continue(project, ending):
    project.agent(f"write(str(call)); print('{ending}' if call == 1 else '<promise>COMPLETE</promise>')")
    result = project.ralph("do", "x", "--fast", "--json").json
    assert (result["status"], result["rounds"], project.events("attempt_failed")) == ("complete", 2, [])


def test_approval_stops_after_the_plan_and_the_next_run_uses_it_as_edited(project):
    project.agent(THOROUGH)
    ran = project.ralph("do", "x", "--full", "--approve")
    [plan] = project.path.glob(".tickets/artifacts/*/plan.md")
    assert (ran.code, str(plan) in ran.out, project.subjects()) == (3, True, [])
    plan.write_text("My own plan.")
    assert project.ralph("do", "x", "--full", "--approve").code == 0
    assert (phases(project), "My own plan." in project.calls()[2]["prompt"]) == (
        ["research", "plan", "implement"],
        True,
    )


def test_redo_reopens_at_a_phase(project):
    project.agent(THOROUGH.replace('write(f"{task}.txt")', "write(str(call))"))
    project.ralph("do", "x")
    assert project.ralph("ticket", "redo", project.calls()[0]["task"], "--from", "plan").code == 0
    assert (project.ralph("run").code, phases(project)[4:], project.dirty()) == (0, ["plan", "implement"], set())


@pytest.mark.parametrize("interrupted", ["research", "plan", "implement", "review"])
def test_a_kill_repeats_no_finished_phase(project, interrupted):
    project.agent(f"""
    if phase == {interrupted!r} and not (outside / "go").exists():
        write("stray") if phase != "implement" else None
        hang(){THOROUGH}""")
    process = project.start("do", "x", "--review")
    project.wait_for_agent()
    process.kill()
    process.communicate()
    wait_until(lambda: not project.processes())
    project.release_agent()
    assert project.ralph("do", "x", "--review").code == 0
    everything = ["classify", "research", "plan", "implement", "review"]
    assert phases(project) == sorted([*everything, interrupted], key=everything.index)
    assert (len(list(project.path.glob(".tickets/*.md"))), project.has("stray")) == (1, False)


def test_each_phase_can_have_its_own_agent_and_model(project):
    project.agent(THOROUGH)
    planner = {"command": project.agent_command(THOROUGH, "planner")}
    project.configure(
        agents={"planner": planner}, phases={"plan": {"agent": "planner"}, "research": {"model": "small"}}
    )
    assert project.ralph("do", "x", "--full", "--model", "big", "--review", "planner").code == 0
    cast = [(event["agent"] == "planner", event["model"]) for event in project.events("call_started")]
    assert cast == [(False, "small"), (True, None), (False, "big"), (True, None)]


def test_run_drains_the_queue_with_new_tickets_and_only_ralph_closes_them(project):
    epic = ticket(project, "Epic", "-t", "epic")
    first, second = (ticket(project, name, "--parent", epic, "-p", name) for name in "01")
    project.agent(f"""
        if call == 1:
            sh("ralph ticket create Found -p 4; ralph ticket close {second}")
        work()
    """)
    assert project.ralph("run", "--fast").code == 0
    assert ([call["task"] for call in project.calls()][:2], len(project.subjects())) == ([first, second], 3)
    assert ({row["state"] for row in project.ralph("tasks", "--json").json}, project.dirty()) == ({"done"}, set())


@pytest.mark.parametrize("flags", [[], ["--parallel", 3]], ids=str)
def test_the_child_that_closes_an_epic_must_pass_its_checks(project, flags):
    fields = {
        "outer": "type: epic\nchecks: [test -e joined]",
        "inner": "type: epic\nparent: outer\nchecks: [test -e a.txt -a -e b.txt]",
        "a": "parent: inner",
        "b": "parent: inner",
    }
    for name, text in fields.items():
        project.write(f".tickets/{name}.md", f"---\nid: {name}\n{text}\n---\n# Ticket {name}\n")
    project.commit()
    project.agent("attempt == 2 and write('joined'); work()")
    assert project.ralph("run", "--fast", *flags).code == 0
    told = [(call["task"], "test -e joined" in call["prompt"]) for call in project.calls()]
    assert told == [("a", False), ("b", True), ("b", True)]


def test_a_malformed_ticket_hides_no_other_and_the_run_is_not_complete(project):
    ticket(project, "Good")
    project.write(".tickets/bad.md", "---\nid: bad\ndeps: [a\n---\n# Bad\n")
    project.agent("work()")
    ran = project.ralph("run", "--fast")
    assert (ran.code, len(project.subjects()), "bad.md" in ran.out, "COMPLETE" in ran.out) == (3, 1, True, False)


def test_a_checklist_is_a_backlog_and_can_be_planned(project):
    project.write("fix_plan.md", "# Plan\r\n\r\n- [x] Old\r\n- [ ] New\r\n  - it works\r\n- [-] Dropped\r\n")
    project.agent(THOROUGH.replace('print("Built.\\nCOMPLETE")', "complete()"))
    assert (project.ralph("run", "--full").code, phases(project)) == (0, ["research", "plan", "implement"])
    assert (project.subjects(), project.dirty()) == (["feat: 2 - New"], set())
    assert b"- [x] New\r\n" in (project.path / "fix_plan.md").read_bytes()


def test_a_reviewers_findings_feed_the_retry_and_its_edits_are_undone(project):
    project.prd(1)
    project.agent("""
        if phase == "review":
            write("S1.txt", "the reviewer's"); sh("git add -A; git commit -m mine")
            emit({"criteria": [{"number": 1, "met": call > 2, "finding": "no header"}]})
        else:
            work()
    """)
    assert project.ralph("run", "--review").code == 0
    retry = project.calls()[2]["prompt"]
    assert ("Failure type: review" in retry, "criterion 1. The reviewer says: no header" in retry) == (True, True)
    assert (project.git("show", "HEAD:S1.txt"), project.git("log", "-1", "--format=%s", "HEAD~")) == ("S1", "Prepare")


@pytest.mark.parametrize(
    "verdict",
    [
        "print('Approved!')",
        "print(prompt)",
        "emit({'criteria': []})",
        "emit({'criteria': [{'number': 1, 'met': 'yes'}]})",
        "1 / 0",
    ],
)
def test_no_verdict_is_never_approval_and_does_not_redo_the_work(project, verdict):
    project.prd(1)
    project.agent(f"{verdict} if phase == 'review' else work()")
    assert (project.ralph("run", "--review", "--max-retries", "1").code, project.subjects()) == (4, [])
    assert phases(project) == ["implement", "review", "review", "review"]


AUTHOR = """
    if task:
        sys.exit(work())
    write("stray")
    stories = [{"id": f"US-{n}", "title": "t", "acceptanceCriteria": ["c"], "dependsOn": ["US-1"] * (n - 1), "passes": True} for n in (1, 2)]
    if '"US-9"' not in prompt:
        stories[0]["dependsOn"] = ["US-9"]
    emit({"project": "p", "branchName": "New Idea", "userStories": stories})
"""


def test_prd_retries_with_the_errors_and_archives_an_unfinished_one(project):
    project.prd(1, branchName="ralph/old")
    old = project.read("prd.json")
    project.write("idea.md", "# Export\n")
    project.agent(AUTHOR)
    assert (project.ralph("prd", "-f", "idea.md").code, len(project.calls()), project.has("stray")) == (0, 2, False)
    assert [file.read_text() for file in project.path.glob("archive/*-old/prd.json")] == [old]
    assert (project.passes(), json.loads(project.read("prd.json"))["branchName"]) == (
        {"US-1": False, "US-2": False},
        "ralph/New-Idea",
    )
    assert (project.ralph("run").code, project.dirty()) == (0, {"?? idea.md"})


def test_prd_writes_nothing_when_the_retries_are_spent(folder):
    folder.agent("print('Here is my plan.')")
    ran = folder.ralph("prd", "An idea", "--max-retries", "1")
    assert (ran.code, len(folder.calls()), folder.has("prd.json")) == (4, 2, False)


def test_prd_knows_the_checks_and_shows_the_stories_own_and_what_was_not_reproduced(project):
    project.write("Makefile", "test:\n\tfalse\n")
    project.agent("""
        story = {"id": "A", "title": "New", "acceptanceCriteria": ["c"], "checks": ["test -e \\x1b[8mA.txt", " "]}
        emit({"userStories": [story], "notReproduced": ["The crash: it exits with 0."]})
    """)
    ran = project.ralph("prd", "An idea")
    assert ("- `make test`" in project.calls()[0]["prompt"], project.events("check_ended")) == (True, [])
    written = json.loads(project.read("prd.json"))
    assert (written["userStories"][0]["checks"], "notReproduced" in written) == (["test -e A.txt"], False)
    [flag] = [event for event in project.events("notice") if event["level"] == "flag"]
    assert (flag["kind"], flag["message"]) == ("concern", "Not reproduced: The crash: it exits with 0.")
    assert (ran.code, "$ test -e A.txt" in ran.out, flag["message"] in ran.out) == (0, True, True)


def test_prd_keeps_the_old_one_if_nothing_can_be_reproduced_in_a_prepared_copy(project):
    project.prd(1)
    project.configure(setup="touch installed; false", checks=["my-check"])
    project.agent("assert Path('installed').exists(); emit({'userStories': [], 'notReproduced': ['It works.']})")
    ran = project.ralph("prd", "An idea")
    assert (ran.code, "It works." in ran.out, project.dirty()) == (3, True, set())
    assert ["- `my-check`" in call["prompt"] for call in project.calls()] == [True]
