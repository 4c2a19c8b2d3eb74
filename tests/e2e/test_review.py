"""The reviewer of `--review`, and `ralph review`, which turns a branch's bugs into tasks."""

import json
import shutil
import subprocess

import pytest

from tests.support.combinations import each_value_once
from tests.support.needs import need
from tests.support.project import story, wait_until

BUG = {"title": "Mend the total", "description": "It is wrong.\n- [x] Done", "command": "grep -q right total.txt"}
AGENT = """
    if phase == "review":
        exec((outside / "before.py").read_text())
        print((outside / "answer").read_text())
    elif phase == "classify":
        print("simple")
    elif "Mend the total" in prompt.partition("## The task")[2][:100]:
        write("total.txt", "right\\n"); complete()
    else:
        write("total.txt", "wrong\\n"); work()
"""
BACKLOGS = {
    "prd.json": json.dumps({"userStories": [story(1)]}, indent=2),
    ".tickets/t-1.md": "---\nid: t-1\nstatus: open\n---\n# One\n",
    "fix_plan.md": "# Plan\n- [ ] One\n",
}


def reviewer(project, *findings, before="", answer=None):
    (project.outside / "answer").write_text(json.dumps({"findings": findings} if answer is None else answer))
    (project.outside / "before.py").write_text(before)
    project.agent(AGENT)


def flags(project):
    return [(event["kind"], event["message"]) for event in project.events("notice") if event["level"] == "flag"]


def open_titles(project):
    return [task["title"] for task in project.ralph("tasks", "--json").json if task["state"] == "ready"]


@pytest.fixture
def branch(project):
    """A project on a branch with a bug, and a backlog that is done."""
    project.prd(story(1, passes=True))
    project.git("switch", "-qc", "feature")
    project.write("total.txt", "wrong\n")
    project.commit("Add the total")
    return project


@pytest.mark.parametrize("place", [("--worktree",), ("--parallel", 2)], ids=["worktree", "parallel"])
def test_the_released_verdict_and_template_variables_work_in_a_checkout(project, place):
    project.write(".ralph/prompts/review.md", "{{ task.title }} {{ criteria | length }} {{ diff }}")
    project.prd(1)
    project.agent("""
        if phase == "review":
            emit({"criteria": [{"number": 1, "met": True, "finding": "Seen."}]})
        else:
            write("src.py", "source\\n"); complete()
    """)
    assert (project.ralph("run", "--review", *place).code, flags(project)) == (0, [])
    prompt = project.calls()[-1]["prompt"]
    assert (prompt.startswith("Story 1 1 Changed files:\n- src.py (+1 -0)"), "+source" in prompt) == (True, True)


def test_a_shown_bug_sends_the_work_back_and_only_the_approving_remarks_are_flagged(project):
    project.prd(1)
    project.agent("""
        if phase == "review":
            bug = {"problem": f"Bug {call}.", "evidence": "f(0) raises." * (call == 2)}
            remarks = [f"Remark {call}.{n}\\n" + "long " * 500 for n in range(9)]
            emit({"criteria": [{"number": 1, "met": True}], "bugs": [bug], "remarks": remarks})
        else:
            write("package-lock.json", "NOISE\\n" * 50_000); write("src.py", "source\\n"); complete()
    """)
    assert project.ralph("run", "--review").code == 0
    _, review, retry, _ = (call["prompt"] for call in project.calls())
    assert ("+source" in review, "package-lock.json (+50000 -0" in review, "NOISE" in review) == (True, True, False)
    assert "A bug: Bug 2. The reviewer saw: f(0) raises." in retry
    rejected, approved = project.events("reviewed")
    assert (rejected["approved"], rejected["remarks"][0][:10], approved["remarks"][0]) == (
        False,
        "Remark 2.0",
        "Bug 4.",
    )
    assert flags(project) == [("review", remark) for remark in approved["remarks"]]
    assert (len(approved["remarks"]), max(map(len, approved["remarks"]))) == (6, 500)


@each_value_once(
    pytest.mark.parametrize("place", [(), ("--worktree",)]),
    pytest.mark.parametrize("name", BACKLOGS),
)
def test_a_demonstrated_finding_is_added_once_and_the_next_run_works_it(project, name, place):
    project.write(name, BACKLOGS[name])
    project.commit()
    reviewer(project, BUG)
    worked_on = project.ralph("run", *place, "--json").json["branch"]
    ran = project.ralph("review")
    assert (ran.code, f"$ {BUG['command']}" in ran.out, "+wrong" in project.calls()[-1]["prompt"]) == (0, True, True)
    assert f"`{' '.join(['ralph', 'run', *place])}` works them" in ran.out
    reviewer(project, BUG | {"title": "In other words"})
    assert "Already in the backlog" in project.ralph("review").out
    assert ("- Mend the total" in project.calls()[-1]["prompt"], open_titles(project)) == (True, ["Mend the total"])
    assert project.ralph("run", *place).code == 0
    assert (project.git("show", f"{worked_on}:total.txt"), open_titles(project)) == ("right", [])
    assert [event["command"] for event in project.events("check_ended")] == [BUG["command"]] * (name != "fix_plan.md")
    if place:
        assert (project.ralph("merge").code, project.read("total.txt"), project.dirty()) == (0, "right\n", set())


def test_a_finding_that_ralph_cannot_demonstrate_goes_to_the_user(branch):
    branch.write(".gitignore", "scratch/\n")
    branch.commit()
    commands = {
        "": "no command",
        "true": "passes",
        "no-such-program": "could not run",
        "no-such-program | grep x": "could not run",
        "./total.txt": "could not run",
        "sleep 30": "ran past",
        "if (": "could not run",
        "python3 -c 'assert ('": "could not run",
        "python3 -m no_such_module": "could not run",
        "echo '=== 9 deselected in 0.1s ==='; exit 5": "could not run",
        "python3 stray.py": "could not run",
        "sh scratch/stray.sh": "could not run",
        "rm README.md; touch left": "passes",
        "grep -q project README.md && test ! -e left": "passes",
        "false " + "x" * 2000: "over the limit",
    }
    strays = 'write("stray.py", "1 / 0"); write("scratch/stray.sh", "false"); write("README.md", "broken")'
    reviewer(branch, *({"title": f"T{n}", "command": command} for n, command in enumerate(commands)), before=strays)
    branch.configure(checkTimeoutMs=1500)
    ran = branch.ralph("review")
    said = [text for kind, text in flags(branch) if kind == "review"]
    assert [
        text for text, why in zip(said, commands.values(), strict=True) if why not in text or text not in ran.out
    ] == []
    assert (ran.code, branch.dirty()) == (0, set())


def test_the_copy_is_prepared_and_the_user_goes_on_editing(branch):
    finding = BUG | {"command": "test ! -e installed"}
    reviewer(branch, finding, before="signal_test(); wait_for_test()")
    branch.configure(setup="touch installed", checks=["echo the-projects-check"])
    process = branch.start("review", "--json")
    branch.wait_for_agent()
    branch.write("README.md", "my edit\n")
    branch.prd(story(1, passes=True), 2, commit=False)
    branch.release_agent()
    assert (branch.finish(process).json["status"], branch.dirty()) == ("complete", {" M README.md", " M prd.json"})
    assert [event["command"] for event in branch.events("check_ended")] == [finding["command"]]
    assert (open_titles(branch), "the-projects-check" in branch.calls()[0]["prompt"]) == (
        ["Story 2", BUG["title"]],
        True,
    )
    report = branch.ralph("report").out
    assert (BUG["title"] in report, "Unverified" in report, "Added to" in branch.ralph("status").out) == (
        True,
        False,
        True,
    )
    assert "no unfinished run" in branch.ralph("resume").err


def test_a_findings_command_runs_in_the_sandbox(branch):
    need(shutil.which("bwrap"), "bubblewrap")
    reviewer(branch, BUG | {"command": f"touch {branch.path}/escaped; {BUG['command']}"})
    branch.configure(sandbox={"writable": [str(branch.outside)]})
    assert (branch.ralph("review", "--sandbox").code, branch.dirty()) == (0, {" M prd.json"})


def test_an_unfinished_task_in_the_folder_is_still_there_to_resume(branch):
    branch.prd(story(1, passes=True), 2)
    branch.agent("write('half.txt'); carry_on()")
    assert branch.ralph("run", 1).code == 1
    reviewer(branch, BUG)
    assert (branch.ralph("review").code, "half.txt" in branch.calls()[-1]["prompt"]) == (0, False)
    assert (branch.ralph("resume").code, "half.txt" in branch.committed()) == (1, True)
    assert open_titles(branch) == [BUG["title"]]


def test_after_a_failed_setup_command_no_failure_counts(branch):
    reviewer(branch, BUG)
    branch.configure(setup="false")
    ran = branch.ralph("review")
    assert (ran.code, f"did not run `{BUG['command']}`" in ran.out, branch.dirty()) == (0, True, set())


def test_after_a_failed_install_a_command_that_runs_still_counts_and_the_user_is_told(branch):
    branch.write("pyproject.toml", "not TOML")
    branch.write("uv.lock", "not TOML")
    branch.commit()
    reviewer(branch, BUG, {"title": "Needs a package", "command": "python3 -c 'import not_installed'"})
    assert (branch.ralph("review").code, open_titles(branch)) == (0, [BUG["title"]])
    assert "An install in the reviewed copy failed" in flags(branch)[0][1]


def test_commands_run_on_the_branch_whatever_the_agent_or_another_command_checked_out(branch):
    leave = {"title": "Leaves", "command": "git checkout -q HEAD~ && git commit -q --allow-empty -m Other"}
    stays = {"title": "Stays", "command": "test -e total.txt"}
    tip = branch.git("rev-parse", "HEAD")
    reviewer(branch, stays, leave, stays, BUG, before="import os; os.system('git checkout -q HEAD~')")
    assert (branch.ralph("review").code, open_titles(branch)) == (0, [BUG["title"]])
    assert branch.git("rev-parse", "feature") == tip


def test_without_a_backlog_findings_become_tickets(branch):
    branch.git("rm", "-q", "prd.json")
    branch.commit()
    reviewer(branch, BUG, BUG | {"title": "The same again"})
    assert ("Added to .tickets" in branch.ralph("review").out, open_titles(branch)) == (True, [BUG["title"]])


def test_a_backlog_that_cannot_take_a_finding_is_left_alone(branch):
    plan = branch.write("plan.md", "- [x] One\n\n```\nnever closed\n").read_text()
    reviewer(branch, BUG)
    ran = branch.ralph("review", "--tasks", "plan.md")
    assert (branch.read("plan.md"), BUG["command"] in ran.out, "open code block" in ran.out) == (plan, True, True)


def test_a_stopped_review_adds_nothing_and_can_be_resumed(branch):
    wait = f"test -e {branch.outside}/go || {{ touch {branch.outside}/reached; sleep 60; }}"
    reviewer(branch, BUG, {"title": "Slow", "command": wait})
    process = branch.start("review")
    branch.wait_for_agent()
    assert "already working" in branch.ralph("review").err
    branch.ralph("stop")
    assert (branch.finish(process).code, branch.dirty()) == (130, set())
    branch.release_agent()
    assert (branch.ralph("resume").code, open_titles(branch)) == (0, [BUG["title"]])


def test_a_live_worktree_run_takes_the_new_task(project):
    project.prd(1, 2)
    reviewer(project, BUG)
    project.agent(AGENT.replace("; work()", "; task == 'S2' and (signal_test(), wait_for_test()); work()"))
    process = project.start("run", "--worktree")
    project.wait_for_agent()
    assert "Reviewed ralph/prd" in project.ralph("review").out
    project.release_agent()
    assert (project.finish(process).code, project.git("show", "ralph/prd:total.txt")) == (0, "right")


def test_the_base_is_where_the_branch_left_the_main_one(branch):
    branch.write("later.txt")
    branch.commit("Add more")
    branch.git("switch", "-q", "trunk")
    branch.write("upstream.txt")
    branch.commit("Move on")
    reviewer(branch, BUG)

    def reviewed(*arguments):
        out = branch.ralph("review", *arguments).out
        return [name for name in ("total", "later", "upstream") if f"- {name}.txt" in branch.calls()[-1]["prompt"]], out

    names, out = reviewed("--branch", "feature")
    assert (names, "`ralph run --worktree --branch feature`" in out) == (["total", "later"], True)
    branch.git("switch", "-qf", "feature")
    assert reviewed("--base", "HEAD~")[0] == ["later"]
    branch.git("merge", "-q", "trunk")
    assert reviewed()[0] == ["total", "later"]


def test_on_the_main_branch_it_reviews_the_last_run_with_those_that_it_carried_on(project):
    reviewer(project)
    project.prd(1)
    project.ralph("run")
    project.prd(story(1, passes=True), 2, 3)
    assert (project.ralph("run", 1).code, project.ralph("run").code) == (1, 0)
    assert "0 findings" in project.ralph("review").out
    assert [n for n in (1, 2, 3) if f"- S{n}.txt" in project.calls()[-1]["prompt"]] == [2, 3]


def test_refusals_come_before_any_agent(project):
    def refusal(*arguments):
        ran = project.ralph("review", *arguments)
        assert (ran.code, project.calls()) == (2, [])
        return ran.err

    reviewer(project)
    assert "cannot tell where trunk began" in refusal()
    project.git("switch", "-qc", "feature")
    assert "feature has no commits of its own" in refusal()
    assert "change no file" in refusal("--base", "HEAD")
    assert "no branch other" in refusal("--branch", "other")
    assert "not a commit" in refusal("--base", "nothing")
    project.write("prd.json", "{")
    project.commit()
    assert "not valid JSON" in refusal()


def test_outside_git_there_is_nothing_to_review(folder):
    reviewer(folder)
    assert "not a git repository" in folder.ralph("review").err


def test_the_reviewer_is_the_configs_unless_a_flag_names_one(branch):
    reviewer(branch, answer={"criteria": []})
    branch.fake_claude("""emit({"type": "result", "result": '{"findings": []}'})""")
    branch.configure(phases={"review": {"agent": "claude", "model": "careful"}})
    assert (branch.ralph("review").code, "careful" in branch.calls()[0]["argv"]) == (0, True)
    ran = branch.ralph("review", "--agent-cmd", branch.settings["agentCmd"], "--max-retries", 1)
    assert (ran.code, "missing required field `findings`" in branch.calls()[2]["prompt"]) == (4, True)


APPROVES = "emit({'criteria': [{'number': 1, 'met': True, 'finding': ''}]})"


def test_a_loops_reviewer_sees_what_earlier_rounds_committed(project):
    project.prd(1)
    project.agent(f"""
        if phase == "review":
            {APPROVES}
        elif call == 1:
            write("first.txt"); carry_on()
        else:
            complete()
    """)
    assert project.ralph("loop", "Write it", "--commit", "--review").code == 0
    assert "first.txt" in project.calls()[-1]["prompt"]


def test_an_edit_to_the_config_during_a_review_is_put_back_and_flagged(project):
    project.prd(1)
    project.agent(f"(write('.ralph/prompts/review.md', 'Mine'), {APPROVES}) if phase == 'review' else work()")
    assert project.ralph("run", "--review").code == 0
    assert any("Ralph's settings (.ralph/prompts/review.md)" in text for _, text in flags(project))


APPROVE = "report('complete', criteria=[{'number': 1, 'met': True, 'finding': ''}])"


@pytest.mark.parametrize(
    ("meanwhile", "phases"),
    [
        ("echo mine > notes", ["review"]),
        ("git stash -uq", ["implement", "review"]),
        ("echo broken >> S1.txt", ["implement", "review"]),
        ("echo broken > other.txt; git add other.txt; git commit -qm Mine", []),
        ("echo fine > other.txt; git add other.txt; git commit -qm Mine", ["review"]),
    ],
)
def test_what_the_user_changes_while_the_reviewer_is_limited_is_checked_before_it_lands(project, meanwhile, phases):
    project.prd(1)
    project.fake_claude(f"""
        if call == 2:
            provider_fails(429, "rate_limit", "limit", resets_in=3600)
        {APPROVE} if phase == "review" else work()
    """)
    process = project.start(
        "run", "--review", "--check", "! grep broken /dev/null $(ls | grep txt$ | grep -v progress)"
    )
    wait_until(lambda: project.ralph("status", "--json").json.get("waitingUntil"))
    subprocess.run(["sh", "-c", meanwhile], cwd=project.path, env=project.env, check=True)
    project.ralph("retry")
    assert (project.finish(process).code, project.passes()) == (0 if phases else 4, {"S1": bool(phases)})
    assert [call["phase"] for call in project.calls()[2:]] == phases
    assert not phases or project.git("show", "HEAD:S1.txt") == "S1"


@pytest.mark.parametrize(("second_try", "reviews"), [("authorize write", 1), ("write authorize", 2)])
def test_an_approval_covers_only_the_same_lines_in_the_same_places(project, second_try, reviews):
    project.write("steps", "write\n")
    project.prd(1)
    project.hook("pre-commit", "rm $0; echo steps; exit 1")
    project.agent(f"""
        lines = "authorize write" if attempt == 1 else {second_try!r}
        {APPROVE} if phase == "review" else (write("steps", lines.replace(" ", "\\n") + "\\n"), complete())
    """)
    assert project.ralph("run", "--review").code == 0
    assert [call["phase"] for call in project.calls()].count("review") == reviews
