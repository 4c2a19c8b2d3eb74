"""The commands around a run, and the Python API."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from ralph.cli import running
from tests.support.project import story


def test_bare_ralph_prints_help_and_every_command_has_some(folder):
    ran = folder.ralph()
    commands = re.findall(r"^  ([a-z]+)  ", ran.out, re.M)
    assert (ran.code, commands[:3], (folder.base / "state").exists()) == (0, ["demo", "run", "loop"], False)
    assert [name for name in commands if folder.ralph(name, "--help").code] == []


def test_the_demo_catches_a_false_claim_and_a_weakened_test_and_finishes(folder):
    ran = folder.ralph("demo", "--json")
    assert (ran.json["status"], ran.json["verified"], ran.json["agentCalls"]) == ("complete", True, 5)
    assert all(text in ran.err for text in ("needs no account", "failed (checks)", "failed (tests)"))
    assert list(folder.path.iterdir()) == []


def test_flags_win_over_the_projects_config_which_wins_over_the_users(project):
    project.prd(1)
    project.program("claude", "false")
    project.configure(agentCmd="true", model="users", checks=["users"], agents={"claude": {"args": ["--mine"]}})
    project.write(".ralph/config.json", '\ufeff{"agent": "claude", "checks": ["projects"]}')
    shown = project.ralph("run", "--dry-run", "--json").json
    assert (shown["checks"], "--mine" in shown["command"], "users" in shown["command"]) == (["projects"], True, False)
    shown = project.ralph("run", "--dry-run", "--json", "--agent-cmd", "echo", "--check", "flag").json
    assert (shown["command"], shown["checks"]) == ("echo", ["flag"])


def test_a_dry_run_shows_the_real_first_prompt_and_changes_nothing(project):
    project.prd(1, branchName="ralph/a")
    project.agent("work()")
    shown = project.ralph("run", "--dry-run", "--check", "touch ran", "--json").json
    assert (project.dirty(), project.git("branch"), (project.base / "state").exists()) == (set(), "* trunk", False)
    project.ralph("run", "--check", "touch ran")
    assert shown["prompt"] == project.calls()[0]["prompt"]


def test_tasks_lists_states_in_file_order(folder):
    folder.prd(
        story(1, passes=True),
        story(2, dependsOn=["S3"]),
        3,
        story(4, status="cancelled"),
        name="plans/prd.json",
        commit=False,
    )
    ran = folder.ralph("tasks", "--json")
    assert ran.json[1] == {"id": "S2", "title": "Story 2", "state": "waiting", "dependsOn": ["S3"]}
    assert ([row["state"] for row in ran.json], "plans/prd.json" in ran.err) == (
        ["done", "waiting", "ready", "skipped"],
        True,
    )


def test_status_follows_a_run_and_log_shows_all_of_it(project):
    project.prd(1, 2)
    project.agent("print('Thinking hard', flush=True); (signal_test(), wait_for_test()) if call == 2 else None; work()")
    assert project.ralph("status", "--json").json["status"] == "none"
    process = project.start("run", "--check", "echo all $((6 * 7)) fine")
    project.wait_for_agent()
    live, shown = project.ralph("status", "--json").json, project.ralph("status").out
    project.release_agent()
    project.finish(process)
    assert (live["status"], live["tasks"]["done"], "S2 - Story 2, attempt 1: Thinking hard" in shown) == (
        "running",
        1,
        True,
    )
    assert project.ralph("status", "--json").json["status"] == "complete"
    log = project.ralph("log", live["runId"][-6:]).out
    assert all(part in log for part in ("criterion 2", '"evidence"', "all 42 fine", "+++ b/S2.txt", "cost"))
    assert ("S2.txt" in project.ralph("log", "--round", "1").out, project.ralph("log", "nonsense").code) == (False, 2)


def test_a_terminal_gets_the_live_view_with_agent_text_as_text(project):
    project.prd(1)
    project.agent(r"write('a'); complete(summary='list[str] [/x] \x1b]0;owned\x07')")
    project.env["TERM"] = "xterm"
    terminal, far_end = pty.openpty()
    process = project.start("run", stderr=far_end)
    os.close(far_end)
    shown = subprocess.run(["cat"], stdin=terminal, capture_output=True).stdout.decode()
    os.close(terminal)
    assert project.finish(process).code == 0
    assert ("list[str] [/x]" in shown, "1/1 done" in shown, "owned" in shown) == (True, True, False)


def test_analysis_draws_its_suggestions_from_what_happened_and_clears_alone(project):
    project.prd(1, 2)
    project.configure(agentTimeoutMs=1500, maxRetries=1)
    project.agent("hang() if task == 'S2' else (write('S1.txt'), complete(learnings=['Stories need files']))")
    flaky = f"test ! -e S1.txt || mkdir {project.outside}/once 2>&- && test -e S1.txt && echo AssertionError && exit 1; true"
    project.ralph("run", "--check", flaky)
    found = project.ralph("analyze", "export").json
    assert (found["totalFailures"], found["categoryBreakdown"]) == (3, {"timeout": 2, "test": 1})
    assert (found["topPatterns"][0]["count"], found["taskFailureRates"][0]["failureRate"]) == (2, 1.0)
    advice = project.ralph("analyze").out
    assert ("timed out 2 times" in advice, "is flaky" in advice) == (True, True)
    project.ralph("analyze", "clear")
    assert project.ralph("analyze", "export").json["totalFailures"] == 0
    memory = project.ralph("memory", "export").out
    assert all(part in memory for part in ("Stories need files", "## Successful patterns", "## Failed approaches"))
    assert len(project.events("attempt_failed")) == 3


def test_prompts_carry_the_most_relevant_memory_within_its_cap(project):
    project.prd(story(1, title='Cache "invoices" AND (more) NEAR*'))
    project.agent("work()")
    notes = [
        "The invoice cache lives in redis",
        "the invoice cache lives in Redis!",
        *(f"{n} {'filler ' * 140}" for n in range(6)),
    ]
    for note in notes:
        project.ralph("memory", "add", note)
    prompt = project.ralph("run", "--dry-run", "--json").json["prompt"]
    section = prompt.partition("## Learned in this repository\n\n")[2].partition("## The task")[0]
    assert (section.startswith("- The invoice cache"), section.count("cache"), len(section.strip()) <= 4000) == (
        True,
        1,
        True,
    )
    project.ralph("memory", "clear")
    assert "cache" not in project.ralph("memory", "export").out


def test_gc_removes_old_runs_but_not_the_work_of_an_open_task(project):
    project.prd(1, 2)
    project.agent("write(task); sh('git add -A; git commit -m wip'); sys.exit(1) if task == 'S1' else complete()")
    first = project.ralph("run", "--json", "--max-retries", 0).json["runId"]
    project.ralph("loop", "x", "--agent-cmd", "true")
    assert "0 runs" in project.ralph("gc").out
    assert first in project.ralph("gc", "--older-than", "0s", "--keep", "1", "--refs").out
    assert (project.ralph("log", first).code, (project.base / "state/runs" / first).exists()) == (2, False)
    assert project.git("for-each-ref", "--format=%(subject)", "refs/ralph") == "Unfinished work on S1"
    assert project.ralph("log").code == 0


def python(project, script):
    process = subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)],
        cwd=project.path,
        env=project.env,
        stdout=-1,
        stderr=-1,
        text=True,
    )
    return project.finish(process)


def test_the_api_yields_events_prints_nothing_and_cancels_when_left(project):
    project.prd(1, 2)
    project.agent("work() if call == 1 else (print('busy', flush=True), hang())")
    ran = python(
        project,
        """
        import ralph
        run = ralph.run_backlog(options=ralph.Options(checks=["true"]))
        for event in run:
            if event.type == "task_done":
                print(event.task, event.verified)
            if event.type == "agent_said" and event.text == "busy":
                break
        print(run.result.status, run.result.tasks.done)
        try:
            ralph.run_objective("").result
        except ralph.Refusal as refusal:
            print(refusal)
    """,
    )
    assert (ran.out, ran.err) == ("S1 True\ncancelled 1\nRalph objective must be a non-empty string\n", "")
    assert project.processes() == []


def test_a_package_adds_an_agent_through_the_entry_point(folder):
    (folder.outside / "parrot-1.dist-info").mkdir()
    (folder.outside / "parrot-1.dist-info/METADATA").write_text("Name: parrot\nVersion: 1\n")
    (folder.outside / "parrot-1.dist-info/entry_points.txt").write_text(
        "[ralph.agents]\nparrot = parrot:Parrot\nbroken = nowhere:X\n"
    )
    (folder.outside / "parrot.py").write_text(
        textwrap.dedent("""
        from ralph.agents.base import Agent, Final, JsonLinesReader, Launch, Usage

        class Reader(JsonLinesReader):
            def record(self, record):
                return [Usage(3, 4, cost=0.5), Final("", record)]

        class Parrot(Agent):
            program = "echo"
            reader = Reader
            def launch(self, call):
                return Launch(['{"status": "blocked", "summary": "s", "blocker": "crackers"}'])
    """)
    )
    folder.env["PYTHONPATH"] = str(folder.outside)
    result = folder.ralph("loop", "x", "--agent", "parrot", "--json").json
    assert (result["report"]["blocker"], result["usage"]["costUsd"]) == ("crackers", 0.5)
    assert "failed to load" in folder.ralph("loop", "x", "--agent", "broken").err


def test_the_example_plugin_reads_its_programs_answer(folder):
    (folder.outside / "acme-1.dist-info").mkdir()
    (folder.outside / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (folder.outside / "acme-1.dist-info/entry_points.txt").write_text("[ralph.agents]\nacme = acme_agent:Acme\n")
    shutil.copy(Path(__file__).parents[2] / "examples/acme_agent.py", folder.outside)
    folder.env["PYTHONPATH"] = str(folder.outside)
    answer = {"type": "answer", "text": json.dumps({"status": "blocked", "summary": "s", "blocker": "crackers"})}
    folder.program("acme", f"cat <<'END'\n{json.dumps(answer)}\nEND")
    assert folder.ralph("loop", "x", "--agent", "acme", "--json").json["report"]["blocker"] == "crackers"


def test_a_reader_that_goes_away_changes_neither_the_work_nor_the_exit_code(project):
    project.prd(1)
    project.agent("work()")
    with project.start("run", new_interpreter=True) as process:
        process.stdout.close()
        process.stderr.close()
    assert (process.returncode, project.passes()) == (0, {"S1": True})


def test_the_help_of_run_lists_each_flag_once_under_a_heading(folder):
    sections = [part.partition(":\n") for part in folder.ralph("run", "--help").out.split("\n\n")[2:]]
    flags = {heading: re.findall(r"^  (?:-h, )?(--[\w-]+)", rows, re.M) for heading, _, rows in sections}
    listed = [flag for some in flags.values() for flag in some]
    assert sorted(listed) == sorted(
        {"--help", *(param.opts[0] for param in running.run.params if param.name != "rounds")}
    )
    assert (max(map(len, flags.values())) <= 6, "--max-cost" in flags["Limits"]) == (True, True)


def test_status_tells_an_earlier_unverified_run_from_a_verified_one(project):
    project.agent("write(f'file-{call}'); complete()")
    for flags in (["--check", "true"], [], []):
        project.ralph("loop", "Do it", *flags)
    earlier = project.ralph("status").out.partition("Earlier runs:")[2].strip().splitlines()
    assert [line.split()[1] for line in earlier] == ["unverified", "complete"]
