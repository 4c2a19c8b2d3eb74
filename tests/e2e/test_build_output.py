"""Build output that is out of date must neither pass broken work nor fail good work."""

import subprocess

import pytest

from tests.e2e import test_commit_check
from tests.e2e.test_commit_check import CHECK, PLACES, passes_in_a_clone, run, texts
from tests.support.combinations import each_value_once
from tests.support.project import story

project = test_commit_check.project


BUILDS = "mkdir -p build && cp src/* build/ && for name in $(cat needs); do test -e build/$name || exit 1; done\n"


@pytest.fixture
def built(project):
    """Its check copies `src` to an ignored folder, and looks there for each name in `needs`."""
    project.write("run-all", BUILDS)
    project.write("needs", "main\n")
    for name in ("main", "util"):
        project.write(f"src/{name}", name)
    project.commit()
    return project


@PLACES
def test_output_whose_source_the_task_has_removed_does_not_pass_the_work(built, place):
    body = "sh('sh run-all; mv src/main src/app') if attempt == 1 else write('needs', 'app')"
    result = run(built, body if place[1:] else body.replace("sh run-all; ", ""), *place)
    assert (result["verified"], passes_in_a_clone(built, result), len(built.calls())) == (True, True, 2)
    assert "not in a clean checkout" in built.calls()[1]["prompt"]


@pytest.mark.parametrize("in_an_earlier_run", [False, True])
def test_nor_does_output_whose_source_an_earlier_task_has_removed(built, in_an_earlier_run):
    built.prd(1, 2)
    body = "sh('rm src/util') if task == 'S1' else needs('util') if attempt == 1 else write('src/util')"
    if in_an_earlier_run:
        run(built, body, 1)
    result = run(built, body)
    assert (result["verified"], passes_in_a_clone(built, result)) == (True, True)
    assert "stale output, in build/" in built.calls()[2]["prompt"]


def test_nor_does_output_whose_source_was_removed_by_work_ahead_in_the_queue(built):
    built.prd(1, 2)
    built.hook("post-commit", f"touch {built.outside}/landed")
    body = """
if task == 'S1':
    wait_for_test('started'); sh('rm src/util')
elif attempt == 1:
    signal_test('started'); wait_for_test('landed'); needs('util')
else:
    write('src/util')
"""
    result = run(built, body, "--parallel", 2)
    assert (result["verified"], passes_in_a_clone(built, result)) == (True, True)
    assert "stale output, in build/" in built.calls()[2]["prompt"]


def test_nor_does_output_that_the_build_no_longer_makes(built):
    built.write("Makefile", "all:\n\tmkdir -p build && cp src/* build/\n")
    built.write("run-all", "make && test -e build/util\n")
    built.commit()
    result = run(built, "write('Makefile', 'all:\\n\\tmkdir -p build && cp src/main build/\\n')")
    assert (result["status"], "stale output, in build/" in built.calls()[1]["prompt"]) == ("failed", True)


def test_a_build_that_needs_its_earlier_output_is_named_once_and_fails_nothing(built):
    built.write("build/downloaded")
    built.write("needs", "downloaded\n")
    built.prd(1, 2, 3)
    result = run(built, "sh('rm -f src/util'); write(task)")
    assert (result["status"], len(built.calls()), len(built.events("clean_check_ended"))) == ("complete", 3, 4)
    assert texts(result) == [f"`{CHECK}` fails in a clean checkout without build/, which may be stale."]


def test_output_that_was_built_before_the_run_and_is_not_built_again_does_not_pass_the_work(project):
    project.write("Makefile", "all: lib/old.o\nlib/%.o: %.c\n\tmkdir -p lib && cp $< $@\n")
    project.write("run-all", "make\n")
    project.write("old.c")
    project.commit()
    project.write("lib/old.o")
    assert run(project, "sh('rm -f old.c')")["status"] == "failed"
    assert "stale output, in lib/" in project.calls()[1]["prompt"]


def test_finished_work_that_is_resumed_is_also_checked_without_stale_output(built):
    stop_once = f"test -e src/main || ! mkdir {built.outside}/once || {{ ralph stop & sleep 60; }}"
    built.configure(checks=[CHECK, stop_once], maxRetries=0)
    assert run(built, "sh('mv src/main src/app')")["status"] == "cancelled"
    assert (built.ralph("resume", "--json").json["status"], built.subjects(), len(built.calls())) == ("failed", [], 1)


def test_output_of_a_file_that_the_user_removed_between_runs_does_not_pass_the_work(built):
    built.prd(1, 2)
    run(built, "write('a')", 1)
    built.git("rm", "-q", "src/util")
    built.commit()
    assert run(built, "needs('util')")["status"] == "failed"
    assert "stale output, in build/" in built.calls()[2]["prompt"]


@PLACES
def test_a_removed_package_whose_cache_is_left_does_not_pass_the_work(project, place):
    project.write("run-all", "python3 -c 'import legacy'")
    project.write("legacy/__init__.py", "")
    project.commit()
    assert run(project, "sh('sh run-all; rm -f legacy/*.py')", *place)["status"] == "failed"
    assert "stale output, in legacy/" in project.calls()[1]["prompt"]


def test_a_source_that_was_moved_with_its_old_date_is_built_again(project):
    project.write("Makefile", "lib/app.o: app.c\n\tmkdir -p lib && cp $< $@\n")
    project.write("run-all", "make && grep -q right lib/app.o\n")
    project.write("app.c", "right")
    project.write("next.c", "wrong")
    project.commit()
    assert run(project, "attempt == 1 and (os.utime('next.c', (1, 1)), sh('mv next.c app.c'))")["status"] == "failed"
    assert "stale output, in lib/" in project.calls()[1]["prompt"]


def test_a_removed_name_that_a_fresh_build_also_makes_costs_later_tasks_no_second_run(built):
    built.write("old/main")
    built.prd(1, 2, 3)
    assert run(built, "sh('rm -rf old'); write(task)")["verified"]
    assert len(built.events("clean_check_ended")) == 1


@pytest.mark.parametrize(("tested", "proof"), [("new", "proven"), ("main", "unproven")])
def test_proof_builds_afresh_what_the_tests_run(built, tested, proof):
    built.write("tests/test_main.sh", "test -e build/main\n")
    built.write("Makefile", "test:\n\tfor one in tests/*; do sh $$one || exit 1; done\n")
    built.commit()
    built.configure(checks=["mkdir -p build; cp src/* build", "make test"])
    run(built, f"write('src/new'); write('tests/test_new.sh', 'test -f build/{tested}')", "--prove")
    assert [done["proof"] for done in built.events("task_done")] == [proof]


@PLACES
def test_a_test_that_reads_what_a_later_check_builds_fails_the_attempt(built, place):
    built.write("first", "")
    built.commit()
    built.configure(checks=["sh first", CHECK])
    result = run(built, "write('first', 'cat ./build/main' if call == 1 else 'cat src/main')", *place)
    assert result["verified"] and "Here it uses stale output, in build/" in built.calls()[1]["prompt"]


@pytest.fixture
def compiled(project):
    """One check copies the code and the tests to an ignored folder, which it never cleans. The next runs them there."""
    project.write("src/one", "true\n")
    project.write("tests/test_one.sh", "sh build/one\n")
    project.write("run-all", 'n=0; for t in build/test_*; do sh $t || exit 1; n=$((n + 1)); done; echo "# pass $n"\n')
    project.commit()
    project.configure(checks=["mkdir -p build; cp src/* tests/* build", CHECK])
    return project


def test_stale_output_does_not_pass_the_original_tests(compiled):
    result = run(compiled, "sh('rm -f src/one; touch src/other'); write('tests/test_one.sh', 'true')")
    assert (result["verified"], len(compiled.calls())) == (False, 2)


@PLACES
def test_a_renamed_tests_output_is_not_counted_among_the_original_tests(compiled, place):
    result = run(compiled, "sh('git mv tests/test_one.sh tests/test_two.sh; rm -rf build')", *place)
    assert (result["verified"], len(compiled.calls())) == (True, 1)


@each_value_once(
    PLACES,
    pytest.mark.parametrize("in_one_check", [False, True]),
)
def test_tests_that_run_before_the_build_run_again_after_it(compiled, place, in_one_check):
    build = "sleep 0.05; mkdir -p build; cp src/* tests/* build"  # The clock of files has coarse steps.
    compiled.configure(checks=[f"{CHECK} test && ({build})"] if in_one_check else [CHECK, build], setup=build)
    subprocess.run(build, shell=True, cwd=compiled.path, check=True)
    body = "write('src/one', 'false' if attempt == 1 else 'true; true')"
    rebuilds = f"; attempt == 2 and sh({build!r})" * in_one_check  # Failing tests keep that check from building.
    result = run(compiled, body + rebuilds, *place)
    assert (result["verified"], len(compiled.calls())) == (True, 2)


def test_a_later_check_that_builds_nothing_costs_no_second_run(compiled):
    compiled.configure(checks=[f"{compiled.settings['checks'][0]}; {CHECK}; sleep 0.05", "test -e src/one"])
    run(compiled, "write('notes')")
    assert len(compiled.events("check_started")) == 4


@PLACES
def test_output_that_has_outlasted_its_source_fails_no_later_task(compiled, place):
    compiled.write("tests/test_two.sh", "test ! -e src/new\n")
    compiled.prd(story(1, title="Remove tests/test_two.sh"), story(2, dependsOn=["S1"]))
    result = run(compiled, "sh('rm tests/test_two.sh') if task == 'S1' else write('src/new')", *place)
    assert (result["status"], len(compiled.calls())) == ("complete", 2)


@pytest.mark.parametrize("place", [(), ("--worktree",)], ids=["folder", "worktree"])
def test_nor_does_the_output_of_a_task_that_is_to_be_done_again(compiled, place):
    run(compiled, "write('src/up', 'true'); write('tests/test_up.sh', 'sh src/up')", *place)
    assert compiled.ralph("redo", "S1", "Another way.").code == 0
    result = run(compiled, "write('src/down')", *place)
    assert (result["verified"], len(compiled.calls())) == (True, 2)


def test_output_that_was_not_the_cause_of_a_failure_is_put_back(compiled):
    compiled.write("src/spare")
    compiled.commit()
    compiled.configure(maxRetries=0)
    result = run(compiled, "sh('rm src/spare'); write('src/one', 'false')")
    assert "The source of build/spare seems to be gone" in compiled.ralph("log").out
    assert (result["status"], compiled.has("build/spare")) == ("failed", True)


def test_the_code_is_built_before_it_is_excused_as_failing_before_the_task(compiled):
    compiled.prd(1, 2)
    result = run(compiled, "write('run-all', 'echo \"# pass 1\"') if task == 'S1' else write('src/one', 'false')")
    assert (result["status"], result["verified"], len(compiled.calls())) == ("complete", False, 3)


def test_an_edit_to_the_output_in_place_of_its_source_fails_the_attempt(compiled):
    compiled.configure(checks=["mkdir -p build; cp -n src/* tests/* build; true", CHECK])
    result = run(compiled, "write('tests/test_two.sh', 'grep two build/one'); write('build/one', 'echo two')")
    assert (result["status"], "not in a clean checkout" in compiled.calls()[1]["prompt"]) == ("failed", True)


@pytest.mark.parametrize("whose", ["the user's", "the agent's"])
def test_output_from_a_source_that_the_commit_lacks_does_not_pass_the_work(compiled, whose):
    if whose == "the user's":
        compiled.write("src/util", "true\n")
    making = "write('src/util.local', 'true'); " if whose == "the agent's" else ""
    result = run(compiled, f"{making}write('src/one', 'sh build/util*')")
    assert (result["status"], "which the commit lacks: src/util" in compiled.calls()[1]["prompt"]) == ("failed", True)


def test_a_compiler_that_is_named_like_a_linter_builds_the_original_tests_too(project):
    project.program("tsc", "mkdir -p build; cp src/* build")
    project.write("src/sum", "3")
    project.write("src/sum.test.sh", "grep -q 3 build/sum")
    project.commit()
    project.agent("write('src/sum', '4'); write('src/sum.test.sh', 'grep -q 4 build/sum'); complete()")
    result = project.ralph("run", "--json", "--check", "tsc", "--check", "sh build/sum.test.sh").json
    assert (result["status"], result["verified"]) == ("complete", False)
