"""`ralph run` on a prd.json."""

import json
from datetime import date

import pytest

from tests.support.project import story

LOOP_PROMPT = "Pick a story, the house way. When all pass, reply <promise>COMPLETE</promise>.\n"


def test_stories_are_worked_by_priority_and_dependency_with_one_commit_each(project):
    project.prd(story(1, dependsOn=["S3"]), story(2, priority=9), 3, story(4, passes=True), branchName="ralph/a")
    before = project.read("prd.json")
    project.agent('write(f"{task}.txt"); complete(learnings=[f"lesson of {task}"])')
    ran = project.ralph("run", "--check", "true", "--json")
    assert ran.json["message"].startswith("<promise>COMPLETE</promise>\nRalph completed all tasks!")
    assert (ran.code, ran.json["verified"], ran.json["tasks"]) == (0, True, {"done": 4, "open": 0, "parked": 0})
    assert project.subjects() == ["feat: S3 - Story 3", "feat: S1 - Story 1", "feat: S2 - Story 2"]
    assert project.committed() == {"S2.txt", "prd.json", "progress.txt"}
    assert (project.git("branch", "--show-current"), project.dirty()) == ("ralph/a", set())
    assert project.read("prd.json") == before.replace('"passes": false', '"passes": true')
    assert " - S3\n- Story 3: complete in call 1\n- Files changed: S3.txt\n" in project.read("progress.txt")
    last = project.calls()[-1]["prompt"]
    assert [text in last for text in ("criterion 2", "criterion 1", "`true`", "lesson of S1")] == [
        True,
        False,
        True,
        True,
    ]


def test_a_false_claim_is_retried_with_the_failing_output(project):
    project.prd(1)
    project.agent("""
        edit_prd(lambda stories: stories[0].update(passes=True))
        write("code", "good") if attempt == 2 and Path("code").read_text() == "bad" else write("code", "bad")
        complete()
    """)
    check = "! grep -s bad code || { echo Assertion$(echo Error); false; }"
    result = project.ralph("run", "--check", check, "--json").json
    assert (result["status"], result["rounds"], result["agentCalls"]) == ("complete", 1, 2)
    block = project.calls()[1]["prompt"].partition("Previous attempt failed:\n")[2]
    assert block.startswith("- Failure type: checks\n- Details: ")
    assert "AssertionError\n- Suggestion: " in block
    assert block.endswith("\n\nPlease address these issues and complete the task.\n")
    assert project.git("show", "HEAD:code") == "good"


def test_the_round_limit_is_announced_and_kept(project):
    project.prd(1, 2, 3)
    project.agent("work()")
    ran = project.ralph("run", "2")
    assert (ran.code, project.passes()) == (1, {"S1": True, "S2": True, "S3": False})
    assert "3 tasks are open" in ran.err
    assert ("COMPLETE" in ran.out, "unverified" in ran.out) == (False, True)
    assert project.ralph("run", "1").code == 0


def test_a_finished_list_costs_no_call_but_is_still_checked(project):
    project.prd(story(1, passes=True))
    project.agent("work()")
    assert project.ralph("run", "--check", "true", "--json").json["verified"]
    assert (project.ralph("run", "--check", "false").code, project.calls()) == (4, [])


def test_a_story_brings_its_own_checks_agent_and_model(project):
    project.prd(story(1, checks=["test -f own"], agent="claude", model="big"), 2)
    project.agent("work()")
    project.fake_claude('write("own") if attempt == 2 else None; work()')
    assert project.ralph("run").code == 0
    assert ["big" in call["argv"] for call in project.calls()] == [True, True, False]


def test_unfinished_work_carries_over_rounds_and_runs_into_one_commit(project):
    project.prd(1, 2)
    project.agent('write(f"{call}.txt"); carry_on(nextSteps=[f"after {call}"]) if call < 3 else complete()')
    assert project.ralph("run", "2").code == 1
    project.write("mine.txt")
    assert project.ralph("run", "1").code == 1
    assert "after 2" in project.calls()[2]["prompt"]
    assert project.committed() == {"1.txt", "2.txt", "3.txt", "prd.json", "progress.txt"}
    assert project.dirty() == {"?? mine.txt"}


def test_a_blocked_story_is_parked_and_its_work_comes_back_next_time(project):
    project.prd(1, story(2, dependsOn=["S1"]), 3)
    project.agent("""
        if call == 1:
            write("half"); blocked("the API key")
        else:
            assert Path("half").exists() == (task != "S3")
            work()
    """)
    ran = project.ralph("run", "--json")
    assert (ran.code, ran.json["tasks"], project.dirty()) == (3, {"done": 1, "open": 2, "parked": 1}, set())
    assert "the API key" in ran.json["message"]
    assert "S2 waits for S1" in ran.json["message"]
    assert project.ralph("run").code == 0
    assert "half" in project.committed("HEAD~")


def test_work_that_failed_is_saved_and_the_next_try_is_pointed_to_it(project):
    project.prd(1, 2)
    project.agent('write("bad") if task == "S1" and call < 4 else None; work()')
    ran = project.ralph("run", "--check", "test ! -e bad", "--max-retries", "1")
    assert (ran.code, project.passes(), project.dirty()) == (4, {"S1": False, "S2": True}, set())
    ref = project.events("task_parked")[0]["savedAs"]
    assert "See its work: ralph diff S1" in ran.out
    assert project.committed(ref) == {"bad", "S1.txt"}
    assert project.ralph("run", "--check", "test ! -e bad").code == 0
    assert ref in project.calls()[-1]["prompt"]


def test_three_parked_in_a_row_end_the_run(project):
    project.prd(1, 2, 3, 4)
    project.agent("sys.exit(1)")
    ran = project.ralph("run", "--max-retries", "0", "--json")
    assert (ran.code, ran.json["agentCalls"], ran.json["tasks"]["parked"]) == (4, 3, 3)


def test_a_ready_story_left_makes_it_a_limit_even_after_a_failure(project):
    project.prd(1, 2)
    project.agent("sys.exit(1)")
    assert project.ralph("run", "1", "--max-retries", "0").code == 1


def test_a_story_splits_at_most_twice_and_its_work_goes_to_the_first_part(project):
    project.prd(1)
    project.agent("""
        if task == "S1" and call < 8:
            write(f"start-{call}")
            carry_on(subtasks=[{"title": f"Part {n} of {call}", "description": "d"} for n in (1, 2)])
        else:
            work()
    """)
    assert project.ralph("run").code == 0
    assert [call["task"] for call in project.calls()] == ["S1", "S1.1", "S1.2", "S1", "S1.3", "S1.4", "S1", "S1"]
    assert "start-1" in project.committed("HEAD~4")


def test_closing_without_a_change_needs_evidence_and_is_listed(project):
    project.prd(1)
    project.agent("edit_prd(lambda stories: stories[0].update(passes=True)) if call == 1 else complete()")
    ran = project.ralph("run")
    assert (ran.code, len(project.calls())) == (0, 2)
    assert "Closed without a change: S1" in ran.out


def test_an_unknown_dependency_waits_with_a_warning(project):
    project.prd(story(1, dependsOn=["S9"]))
    project.agent("work()")
    ran = project.ralph("run")
    assert (ran.code, '"S9"' in ran.err, project.calls()) == (3, True, [])


def test_an_existing_ralph_sh_set_up_works_unchanged(project):
    project.write("scripts/ralph/CLAUDE.md", LOOP_PROMPT)
    project.write("scripts/ralph/prompt.md", "For amp. <promise>COMPLETE</promise>")
    project.write("scripts/ralph/progress.txt", "## Codebase Patterns\n- Use tabs\n\n## 2026-01-01 - S0\nOld\n---\n")
    project.prd(1, 2, name="scripts/ralph/prd.json", branchName="ralph/a")
    project.fake_claude("""
        write(f"{task}.txt")
        edit_prd(lambda stories: stories[call - 1].update(passes=True, notes="by me"), "scripts/ralph/prd.json")
        sh("echo my entry >> scripts/ralph/progress.txt; git add -A; git commit -m 'my own'")
        emit({"type": "result", "is_error": False, "result": "Done. <promise>COMPLETE</promise>"})
    """)
    ran = project.ralph("run", "--tool", "claude", "20", cwd=project.path / "scripts/ralph")
    assert (ran.code, "Warning: prd.json" in ran.err) == (0, False)
    prompt = project.calls()[0]["prompt"]
    assert (prompt.startswith(LOOP_PROMPT), "Use tabs" in prompt, "For amp" in prompt) == (True, True, False)
    assert project.git("log", "--format=%s").splitlines()[:3] == ["feat: S2 - Story 2", "feat: S1 - Story 1", "Prepare"]
    assert project.read("scripts/ralph/prd.json").count("by me") == 2
    assert project.read("scripts/ralph/progress.txt").count("my entry") == 2
    assert project.git("for-each-ref", "--format=%(subject)", "refs/ralph") == "my own\nmy own"


def test_the_agent_whose_loop_prompt_is_there_is_chosen(project):
    project.write("prompt.md", LOOP_PROMPT)
    project.prd(1)
    project.program("claude", "false")
    project.program("amp", "false")
    assert project.ralph("run", "--dry-run", "--json").json["command"].startswith("amp ")


@pytest.mark.parametrize("history", ["kept", "lost"])
def test_a_prd_for_a_new_branch_archives_the_last_one(project, history):
    project.agent("work()")
    project.prd(1, branchName="ralph/first")
    assert project.ralph("run").code == 0
    finished, log = project.read("prd.json"), project.read("progress.txt")
    taken = project.write(f"archive/{date.today()}-first/prd.json", "an older one")
    project.prd(story(1, title="Other work"), branchName="ralph/second", commit=False)
    if history == "lost":
        project.env["RALPH_HOME"] += "-new"
    assert project.ralph("run").code == 0
    archive = f"archive/{date.today()}-first-2"
    assert (project.read(f"{archive}/prd.json"), project.read(f"{archive}/progress.txt")) == (finished, log)
    assert (taken.read_text(), project.read(".last-branch"), project.dirty()) == (
        "an older one",
        "ralph/second\n",
        set(),
    )
    assert "Story 1" not in project.read("progress.txt")


@pytest.mark.parametrize("edited", [False, True])
def test_going_back_to_the_branch_redoes_nothing_and_keeps_edits(project, edited):
    project.agent("work()")
    project.prd(1, 2, branchName="ralph/a")
    project.ralph("run", "1")
    project.git("switch", "trunk")
    project.write("README.md", "mine")
    if edited:
        project.prd(1, 2, 3, branchName="ralph/a", commit=False)
    assert project.ralph("run").code == 0
    assert [call["task"] for call in project.calls()] == ["S1", "S2", "S3"][: 2 + edited]
    assert project.read("progress.txt").count(" - S1\n") == 1
    assert (project.has("S1.txt"), project.dirty()) == (True, {" M README.md"})


def test_an_ignored_prd_is_marked_but_not_committed(project):
    project.write(".gitignore", "prd.json\nprogress.txt\n")
    project.prd(1)
    project.agent('sh("git clean -fdx"); work()')
    assert project.ralph("run").code == 0
    assert (project.passes(), project.committed()) == ({"S1": True}, {"S1.txt"})


def test_prompts_do_not_grow_with_the_backlog_or_its_history(project):
    project.prd(*range(1, 31))
    project.agent('write(f"{task}.txt"); complete(learnings=[f"Story {n} of {task} teaches much" for n in range(9)])')
    assert project.ralph("run", "30").code == 0
    sizes = [len(call["prompt"]) for call in project.calls()]
    assert sizes[-1] < sizes[14] * 1.03


def test_a_project_can_override_a_prompt(project):
    project.write(".ralph/prompts/implement.md", "Do {{ task.title }}.\n{% include 'ralph/implement.md' %}")
    project.prd(1)
    project.agent("work()")
    assert project.ralph("run").code == 0
    assert project.calls()[0]["prompt"].startswith("Do Story 1.\nYou are")


def _detach(project):
    project.git("checkout", "--detach")


def _start_merge(project):
    project.write(".git/MERGE_HEAD", project.git("rev-parse", "HEAD"))


def _forget_identity(project):
    (project.base / "home/.gitconfig").write_text("[user]\nuseConfigOnly = true\n")


def _prd(*stories, **fields):
    return lambda project: project.write("prd.json", json.dumps(fields | {"userStories": stories}))


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda project: (project.path / "prd.json").unlink(), "no backlog"),
        (lambda project: project.write("prd.json", ""), "is empty"),
        (lambda project: project.write("prd.json", '{\n "a": 1,\n b}'), "line 3, column 2"),
        (lambda project: project.write("prd.json", "[" * 100_000), "nested too deeply"),
        (lambda project: project.write("prd.json", " " * (17 << 20)), "16 MB"),
        (lambda project: project.write("prd.json", "{}".encode("utf-16")), "UTF-8"),
        (_prd(), "no tasks"),
        (_prd(*[{"title": "t"}] * 50_001), "50,000"),
        (_prd(story(1), story(1)), '"S1"'),
        (_prd(story(1, dependsOn=["S2"]), story(2, dependsOn=["S1"])), "S1 -> S2"),
        (_prd(story(1), branchName="--force"), "not a valid name"),
        (_prd(story(1), branchName="trunk/a"), "beside the branch"),
        (_prd(story(1, agent="hal")), '"hal" is not registered'),
        (lambda project: project.write(".ralph/config.json", '{"maxRetry": 1}'), '"maxRetries"'),
        (lambda project: project.write(".ralph/config.json", '{"commitMessage": " "}'), "not blank"),
        (lambda project: project.write(".ralph/config.json", '{"agents": {"claude": {"arg": []}}}'), "claude.args"),
        (lambda project: project.write(".ralph/config.json", '{"phases": {"pan": {}}}'), "phases.plan"),
        (lambda project: project.write(".ralph/config.json", '{"checks": "make"}'), "checks"),
        (lambda project: project.write(".ralph/config.json", "[]"), "object"),
        (lambda project: project.write(".ralph/prompts/implement.md", "{% if %}"), "line 1"),
        (lambda project: project.write(".ralph/prompts/implement.md", "{{ nonsense }}"), "nonsense"),
        (lambda project: project.configure(agentCmd=None), "No coding agent is installed"),
        (lambda project: project.configure(agentCmd=None, agent="codex"), "npm install"),
        (lambda project: (project.path / ".git").rename(project.outside / "git"), "not a git repository"),
        (_detach, "detached"),
        (_start_merge, "merge is in progress"),
        (_forget_identity, "user.email"),
    ],
)
def test_a_refusal_is_one_message_and_changes_nothing(project, spoil, named):
    project.prd(1, branchName="ralph/a")
    project.agent("work()")
    spoil(project)

    def files():
        return {path: path.read_bytes() for path in project.path.rglob("*") if path.is_file()}

    before = files()
    ran = project.ralph("run")
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (2, "", 1)
    assert named in ran.err
    assert (files(), project.calls()) == (before, [])


def test_a_loop_in_between_does_not_take_the_checks_from_an_unfinished_task(project):
    project.write("Makefile", "test:\n\ttest ! -e bad\n")
    project.prd(1)
    project.agent("(write('bad'), carry_on()) if call == 1 else complete()")
    assert (project.ralph("run", 1).code, project.ralph("loop", "Look around").code) == (1, 0)
    assert (project.ralph("run", "--max-retries", 0).code, project.subjects()) == (4, [])


@pytest.mark.parametrize("workers", [1, 2])
def test_an_agents_note_on_its_checklist_item_costs_no_round(project, workers):
    project.write("fix_plan.md", "- [ ] One\n")
    project.commit()
    project.agent("write('fix_plan.md', '- [ ] One\\n  The parser is in lib.\\n'); work()")
    assert (project.ralph("run", "--parallel", workers).code, len(project.calls())) == (0, 1)
    assert project.read("fix_plan.md") == "- [x] One\n  The parser is in lib.\n"


def test_a_skip_does_not_pass_to_the_task_that_takes_over_the_position(project):
    project.write("fix_plan.md", "- [ ] A\n- [ ] B\n")
    project.agent("""
        if call == 1:
            signal_test(); wait_for_test(); carry_on()
        else:
            carry_on(subtasks=[{"title": "Part", "description": "Half."}]) if call == 2 else work()
    """)
    process = project.start("run")
    project.wait_for_agent()
    project.ralph("skip", 2)
    project.release_agent()
    assert (project.finish(process).code, project.subjects()) == (3, ["feat: 1 - Part", "feat: 2 - A"])


def test_a_prd_that_cannot_be_written_is_no_success(project):
    project.prd(1)
    (project.path / ".prd.json.ralph-tmp").mkdir()
    project.agent("emit({'userStories': [{'id': 'A', 'title': 'New', 'acceptanceCriteria': ['c']}]})")
    ran = project.ralph("prd", "An idea")
    assert (ran.code, "No PRD was written" in ran.out, list(project.passes())) == (4, True, ["S1"])
