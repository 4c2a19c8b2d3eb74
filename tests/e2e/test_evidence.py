"""What the morning is told besides the verdict: concerns, proof, empty test runs, and finished tasks that broke."""

import pytest

from tests.support.project import story
from tests.support.stacks import CARGO, GO, NODE, PYTEST

SUB = "write('calc.py', Path('calc.py').read_text() + 'def sub(a, b): return a - b\\n')"
TEST_OF_SUB = "write('tests/test_sub.py', 'import calc\\n\\ndef test_sub():\\n    assert calc.sub(2, 1) == 1\\n')"
IDLE_TEST = "write('tests/test_sub.py', 'def test_sub():\\n    assert 2 - 1 == 1\\n')"


def test_a_concern_is_under_needs_you_everywhere_and_in_later_prompts(project):
    project.prd(1, 2)
    project.agent("write(task); complete(concerns=['Dates before 1970 <b>now</b> fail.'] if task == 'S1' else [])")
    result = project.ralph("run", "--check", "true", "--json").json
    concern = "Dates before 1970 <b>now</b> fail."
    assert result["attention"] == [{"kind": "concern", "task": "S1", "text": concern}]
    assert (result["verified"], concern in result["message"].partition("Needs you:")[2]) == (True, True)
    assert "Dates before 1970" in project.ralph("report").out.partition("## Needs you")[2].partition("## ")[0]
    assert [concern in call["prompt"] for call in project.calls()] == [False, True]


def test_a_concern_survives_the_attempt_that_raised_it_and_a_stop(project):
    project.prd(1)
    project.agent("write(str(call)); carry_on(concerns='I guessed the format.') if call == 1 else complete()")
    assert project.ralph("run", 1, "--json").json["attention"][1]["text"] == "I guessed the format."
    project.ralph("run")
    assert "S1: I guessed the format." in project.calls()[1]["prompt"]


def test_a_loops_concern_is_in_its_result(folder):
    folder.agent("complete(concerns=['The cache is never cleared.'])")
    result = folder.ralph("loop", "Cache it", "--json").json
    assert {"kind": "concern", "task": None, "text": "The cache is never cleared."} in result["attention"]
    assert "Note: The cache is never cleared." in result["message"]


@pytest.mark.parametrize(
    ("work", "flags", "proof"),
    [
        (f"{SUB}; {TEST_OF_SUB}", ["--prove"], "proven"),
        (f"{SUB}; {TEST_OF_SUB}", ["--prove", "--worktree"], "proven"),
        (f"{SUB}; {IDLE_TEST}", ["--prove"], "unproven"),
        (IDLE_TEST, ["--prove"], "unproven"),
        (SUB, ["--prove"], None),
        (f"{SUB}; {TEST_OF_SUB}", [], None),
    ],
)
def test_proof_is_evidence_and_no_gate(project, work, flags, proof):
    PYTEST.set_up(project)
    project.prd(story(1, checks=["grep -q . calc.py", "test -e made"]))
    project.agent(f"{work}; write('made'); complete()")
    result = project.ralph("run", "--json", *flags).json
    assert (result["verified"], len(project.calls())) == (True, 1)
    assert [event["proof"] for event in project.events("task_done")] == [proof]


@pytest.mark.parametrize(
    ("change", "check", "proof"),
    [
        (IDLE_TEST, "make lint tests", "unproven"),
        ("sh('echo \\# A comment. >> tests/test_add.py')", PYTEST.check, None),
    ],
)
def test_proof_needs_a_new_test_and_a_check_that_runs_tests(project, change, check, proof):
    PYTEST.set_up(project, Makefile=f".PHONY: tests\nlint:\ntests:\n\t{PYTEST.check}\n")
    project.prd(1)
    project.agent(f"{change}; complete()")
    project.ralph("run", "--prove", "--check", check)
    assert project.events("task_done")[0]["proof"] == proof


def test_a_loops_result_has_its_proof(project):
    PYTEST.set_up(project)
    project.commit()
    project.agent(f"{IDLE_TEST}; complete()")
    assert "Note: Unproven: its new tests also pass" in project.ralph("loop", "Add a test", "--prove").out


def test_an_old_test_that_was_failing_proves_nothing_about_the_new_one(project):
    PYTEST.set_up(project, **{"tests/test_old.py": "import calc\n\ndef test_old():\n    assert calc.sub\n"})
    project.configure(prove=True)
    project.prd(1)
    project.agent(f"{SUB}; {IDLE_TEST}; complete()")
    assert "(unproven)" in project.ralph("run").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("assertion", "proof"), [("assert_eq!(sub(2, 1), 1)", "proven"), ("assert!(true)", "unproven")]
)
def test_tests_inside_a_source_file_are_run_without_its_new_code(project, assertion, proof):
    CARGO.set_up(project)
    project.prd(1)
    project.agent(f"""
        text = Path("src/lib.rs").read_text().replace("    #[test]", "    #[test]\\n    fn new() {{ {assertion}; }}\\n#[test]", 1)
        write("src/lib.rs", "pub fn sub(a: i32, b: i32) -> i32 {{ a - b }}\\n" + text)
        complete()
    """)
    project.ralph("run", "--prove")
    assert project.events("task_done")[0]["proof"] == proof


@pytest.mark.parametrize(
    ("stack", "check"),
    [
        (PYTEST, "echo 0 passed"),
        pytest.param(GO, f"{GO.check} -run Nothing", marks=pytest.mark.slow),
        (NODE, "mkdir -p empty && cd empty && node --test"),
        (NODE, "node --test blank.test.js"),
        (NODE, "node --test --test-name-pattern=nothing"),
        (NODE, "node --test --test-reporter=spec blank.test.js"),
        pytest.param(CARGO, "cargo test nothing", marks=pytest.mark.slow),
    ],
)
def test_a_check_that_ran_no_test_is_flagged(project, stack, check):
    stack.set_up(project, **({} if "pattern" in check else {"blank.test.js": ""}))
    project.prd(1)
    project.agent("work()")
    result = project.ralph("run", "--json", "--check", check).json
    assert [item["text"] for item in result["attention"]] == [f"The check `{check}` ran no test."]


def test_a_plain_script_of_assertions_is_a_test_to_node(project):
    NODE.set_up(project, **{"plain.test.js": "const assert = require('assert'); assert.equal(1, 1);"})
    project.prd(1)
    project.agent("work()")
    assert project.ralph("run", "--json", "--check", "node --test plain.test.js").json["attention"] == []


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)
def test_a_run_is_not_complete_once_a_later_task_has_broken_a_finished_ones_check(project, place):
    project.prd(story(1, checks=["cat S1.txt"]), story(2, dependsOn=["S1"], checks=["test -e S2.txt"]))
    project.agent("sh('rm -f S1.txt'); work()")
    for _ in range(2):
        result = project.ralph("run", "--json", *place).json
        assert (result["status"], result["verified"], len(project.calls())) == ("failed", False, 2)
        [item] = [item for item in result["attention"] if item["kind"] == "tests"]
        assert (item["task"], "its check `cat S1.txt` fails now" in item["text"]) == ("S1", True)


def test_an_idle_workers_checkout_does_not_keep_a_file_that_a_later_task_has_deleted(project):
    project.prd(story(1, checks=["cat S1.txt"]), story(2), story(3, dependsOn=["S1", "S2"], checks=["true"]))
    project.agent("""
        while task == "S2" and not Path(os.environ["RALPH_WORK_TREE"], "S1.txt").exists():
            time.sleep(0.01)
        sh("rm -f S1.txt"); work()
    """)
    result = project.ralph("run", "--json", "--parallel", 2).json
    assert (result["status"], "its check `cat S1.txt` fails now" in result["message"]) == ("failed", True)


def test_only_checks_that_have_not_seen_the_last_commit_run_again(project):
    project.prd(story(1, checks=["test -e S1.txt"]), story(2, checks=["test -e S2.txt"]))
    project.agent("work()")
    assert project.ralph("run", "--json").json["verified"]
    assert [event["command"][8:10] for event in project.events("check_ended")] == ["S1", "S2", "S1"]
