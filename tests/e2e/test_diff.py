"""`ralph diff`, `ralph log --task`, and the diffs that a run records."""

import re

import pytest


def names(diff):
    return re.findall(r"^diff --git a/(\S+)", diff, re.M)


@pytest.mark.parametrize("flags", [[], ["--worktree"], ["--branch", "shop"]])
def test_it_shows_a_finished_task_a_parked_one_or_the_branch_over_all_its_runs(project, flags):
    project.prd(1, 2, 3, 4)
    project.agent("write(f'{task}.txt', 'a\\x1b[2Jb\\n'); blocked() if task == 'S2' else complete()")
    project.write("mine.txt")
    project.ralph("run", "2", *flags)
    project.ralph("resume", "--max-rounds", "1")

    assert [names(project.ralph("diff", *task).out) for task in (["S1"], ["S2"], [])] == [
        ["S1.txt"],
        ["S2.txt"],
        ["S1.txt", "S3.txt"],
    ]
    assert "+ab\n" in project.ralph("diff", "S2").out
    for task, reason in {"S4": "No attempt at S4", "S9": 'has a task "S9"'}.items():
        ran = project.ralph("diff", task)
        assert ran.code == 2 and reason in ran.err


def test_a_stopped_attempt_has_a_diff(project):
    project.prd(1)
    project.agent("write('half.txt'); hang()")
    process = project.start("run")
    project.wait_for_agent()
    project.ralph("stop")
    assert "you stopped the run. Its work is kept." in project.finish(process).out
    assert [event["files"] for event in project.events("changed")] == [["half.txt"]]
    assert names(project.ralph("diff", "S1").out) == ["half.txt"]
    assert "**Stopped by you. The work is kept.**" in project.ralph("report").out


def test_an_objective_without_commits_has_a_diff(project):
    project.agent("write('shed.txt'); complete()")
    project.ralph("loop", "Paint")
    assert names(project.ralph("diff").out) == ["shed.txt"]


def test_names_and_counts_are_gits_and_a_long_file_hides_no_other(project):
    project.write("old.txt", "".join(f"{number}\n" for number in range(50)))
    project.write("link.txt")
    project.prd(1)
    project.agent("""
        write("big.txt", ("x" * 59 + "\\n") * 5000)
        write("plan b/notes.txt"), write('say "é"\\t.txt'), write("z.bin", "\\0")
        sh("mv old.txt new.txt; ln -sf big.txt link.txt")
        complete()
    """)
    project.ralph("run")

    [changed] = project.events("changed")
    assert [tuple(file.values()) for file in changed["counts"]] == [
        ("big.txt", "big.txt", 5000, 0),
        ("link.txt", "link.txt", 1, 1),
        ("new.txt", "old.txt", 0, 0),
        ("plan b/notes.txt", "plan b/notes.txt", 1, 0),
        ('say "é"\t.txt', 'say "é"\t.txt', 1, 0),
        ("z.bin", "z.bin", None, None),
    ]
    assert changed["diff"].count("[Cut here.") == 1 and "z.bin differ" in changed["diff"]
    assert "6 files, +5,003 -1" in project.ralph("report").out
    assert project.ralph("diff", "S1").out.count("+xxx") == 5000


def test_log_shows_one_task_from_the_run_that_worked_on_it(project):
    project.prd(1, 2)
    project.agent("work()")
    project.ralph("run", "1"), project.ralph("resume")
    assert set(re.findall(r"S\d", project.ralph("log", "--task", "S1", "--short").out)) == {"S1"}
    assert {event["task"] for event in project.ralph("log", "--task", "S2", "--json").json["events"]} == {"S2"}
    assert 'worked on a task "S9"' in project.ralph("log", "--task", "S9").err


def test_long_check_output_says_that_its_start_is_gone(project):
    project.agent("work()")
    project.ralph("loop", "Paint", "--check", "seq 300000")
    output = project.events("check_ended")[-1]["output"]
    assert re.match(r"… [\d,]+ earlier characters dropped …\n", output) and output.endswith("300000\n")
