"""Candidates are checked at the same time, each on top of those ahead of it."""

import pytest

from tests.e2e.test_parallel import assert_tidy
from tests.support.combinations import each_value_once
from tests.support.kills import kill_everything
from tests.support.project import story, wait_until


class Queue:
    """A run in which the test says when each agent ends, and when and how each check of a combination does."""

    def __init__(self, project):
        self.project, self.folder = project, project.outside
        project.write("shared", "top\n")
        project.program(
            "check",
            f"""
            seen=$(ls | sed -n 's/^S\\(.*\\).txt/\\1/p' | tr -d '\\n')
            echo $seen >> {self.folder}/checked
            [ ${{#seen}} -lt 2 ] && exit
            until [ -s {self.folder}/exit-$seen ]; do sleep 0.02; done
            exit $(cat {self.folder}/exit-$seen)
            """,
        )

    def start(self, tasks, workers, *flags, body="work()"):
        self.project.prd(*range(1, tasks + 1))
        self.project.agent(f"wait_for_test(task); {body}")
        self.process = self.project.start("run", "--parallel", workers, "--check", "check", "--max-retries", 0, *flags)
        wait_until(lambda: len(self.project.calls()) == min(tasks, workers))

    @property
    def checked(self):
        return (self.folder / "checked").read_text().split()

    def finish_agent(self, number, then_checks):
        self.project.release_agent(f"S{number}")
        wait_until(lambda: then_checks in self.checked)

    def line_up(self, *numbers):
        """Lands S1, and has the others checked on top of each other."""
        self.project.release_agent("S1")
        wait_until(lambda: self.project.events("task_done"))
        for count, number in enumerate(numbers, 1):
            self.finish_agent(number, "".join(map(str, (1, *numbers[:count]))))

    def end_checks(self, *combinations, code=0):
        for combination in combinations:
            (self.folder / f"exit-{combination}").write_text(str(code))

    @property
    def landed(self):
        return [event["task"] for event in self.project.events("task_done")]


@pytest.fixture
def queue(project):
    return Queue(project)


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_waiting_candidates_are_checked_at_once_and_land_in_order_with_no_further_check(project, queue, flags):
    queue.start(4, 4, *flags)
    queue.line_up(2, 3, 4)
    queue.end_checks("1234", "123")
    wait_until(lambda: len(project.events("landing_queued")) == 2)
    assert queue.landed == ["S1"]
    queue.end_checks("12")
    assert (project.finish(queue.process).code, queue.landed) == (0, ["S1", "S2", "S3", "S4"])
    assert sorted(queue.checked) == ["1", "12", "123", "1234", "2", "3", "4"]
    assert project.git("for-each-ref", "refs/ralph") == ""


def test_when_one_fails_only_those_behind_it_are_checked_again_and_keep_nothing_of_it(project, queue):
    both = "write('shared', 'top\\n' + 'import x\\n' * (task in ('S3', 'S4'))); work()"
    queue.start(4, 4, body=both)
    queue.line_up(2, 3, 4)
    queue.end_checks("123", "1234", code=1)
    wait_until(lambda: "124" in queue.checked)  # S2 has not landed yet.
    queue.end_checks("124", "12")
    assert (project.finish(queue.process).code, queue.landed) == (4, ["S1", "S2", "S4"])
    assert (project.has("S3.txt"), project.read("shared")) == (False, "top\nimport x\n")
    assert queue.checked.count("12") <= 2  # In the queue, and once S3 is parked if S4 has not landed by then.
    assert len(project.calls()) == 4
    assert_tidy(project)


def test_a_candidate_that_fails_only_with_one_that_does_not_land_needs_no_further_call(project, queue):
    queue.start(3, 3)
    queue.line_up(2, 3)
    queue.end_checks("123", code=1)
    wait_until(lambda: project.events("landing_queued"))
    queue.end_checks("13")
    queue.end_checks("12", code=1)
    assert (project.finish(queue.process).code, queue.landed, len(project.calls())) == (4, ["S1", "S3"], 3)
    assert [event["task"] for event in project.events("attempt_failed")] == ["S2"]


def test_those_behind_a_commit_that_a_hook_has_rewritten_are_checked_again(project, queue):
    project.hook("pre-commit", "if [ -e S2.txt ]; then echo tidy > S2.txt; git add S2.txt; fi")
    queue.start(3, 3)
    queue.line_up(2, 3)
    queue.end_checks("123", "12")
    assert (project.finish(queue.process).code, queue.checked.count("123")) == (0, 2)


def test_a_check_that_one_ahead_has_mended_gates_those_behind(project, queue):
    queue.start(3, 3, "--ratchet", "--check", "test -e S2.txt && test ! -e S3.txt")
    queue.line_up(2, 3)
    queue.end_checks("123", "12")
    assert (project.finish(queue.process).code, queue.landed) == (4, ["S1", "S2"])


@pytest.mark.parametrize("ending", ["stop", "crash", "skip"])
def test_work_that_leaves_the_queue_early_is_saved_as_its_agent_left_it(project, queue, ending):
    queue.start(3, 3, body="write('shared', 'top\\n' + 'import x\\n' * (task != 'S1')); work()")
    queue.line_up(2, 3)
    if ending == "skip":
        project.ralph("skip", "S3")
        wait_until(lambda: project.events("task_parked"))
    kill_everything(project) if ending == "crash" else queue.process.terminate()
    queue.process.communicate()
    queue.end_checks("13")
    assert (project.ralph("run", "--only", "S3", "--check", "check").code, len(project.calls())) == (0, 3)
    assert project.committed() == {"S3.txt", "shared", "prd.json", "progress.txt"}


def test_a_worker_goes_on_while_its_work_waits_but_no_more_checks_run_than_parallel_allows(project, queue):
    queue.start(5, 2)
    queue.end_checks("13", "14", "15")
    queue.line_up(2, 3)
    wait_until(lambda: len(project.calls()) == 5)
    project.release_agent("S4"), project.release_agent("S5")
    wait_until(lambda: len(project.events("reported")) == 5)
    assert queue.landed == ["S1"]
    queue.end_checks("12", "123", "1234", "1235", "12345")
    assert project.finish(queue.process).code == 0
    for start, end in (("check_started", "check_ended"), ("call_started", "call_ended")):
        running = most = 0
        for event in project.events():
            running += (event["type"] == start) - (event["type"] == end and event["seconds"] > 0)
            most = max(most, running)
        assert most == 2
    assert_tidy(project)


@each_value_once(
    pytest.mark.parametrize("flags", [(), ("--worktree",)]),
    pytest.mark.parametrize("backlog", ["prd", "tickets"]),
)
def test_a_slow_hook_stops_no_other_worker(project, backlog, flags):
    if backlog == "prd":
        project.prd(1, 2, 3, 4)
    else:
        for title in "ABCD":
            project.ralph("ticket", "create", title)
    project.hook("pre-commit", f"until [ -e {project.outside}/go ]; do sleep 0.02; done")
    project.agent("work()")
    process = project.start("run", "--parallel", "2", "--fast", "--check", "true", *flags)
    wait_until(lambda: project.calls() and len(project.events("landing_queued")) >= 3)
    assert (len(project.calls()), project.events("task_done")) == (4, [])
    project.release_agent()
    assert (project.finish(process).code, len(project.calls()), len(project.events("task_done"))) == (0, 4, 4)
    assert flags or project.dirty() == set()


def test_a_task_that_needs_another_starts_only_from_its_commit(project):
    project.prd(1, story(2, dependsOn=["S1"]), 3)
    project.hook("pre-commit", f"until [ -e {project.outside}/go ]; do sleep 0.02; done")
    project.agent("assert task != 'S2' or Path('S1.txt').exists(); work()")
    process = project.start("run", "--parallel", "3", "--max-retries", "0")
    wait_until(lambda: project.calls() and project.events("landing_queued"))
    project.release_agent()
    assert (project.finish(process).code, len(project.calls())) == (0, 3)


def test_after_a_pause_each_unfinished_task_goes_on_where_its_work_is(project):
    project.prd(*range(1, 5))
    project.agent("""
        if call <= 4:
            wait_for_test(); write(f"half-{task}"); carry_on()
        else:
            assert Path(f"half-{task}").exists(); work()
    """)
    process = project.start("run", "--parallel", "4", "--max-retries", "0")
    wait_until(lambda: len(project.calls()) == 4)
    project.ralph("pause")
    wait_until(lambda: project.events("steered"))
    project.release_agent()
    wait_until(lambda: project.events("paused"))
    project.ralph("resume")
    assert (project.finish(process).code, len(project.calls())) == (0, 8)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_commit_of_the_users_on_top_of_ralphs_stays_their_own(project, workers):
    project.write("notes", "old\n")
    project.prd(1, story(2, dependsOn=["S1"]))
    project.hook(
        "post-commit", f"rm $0; touch {project.outside}/reached; until [ -e {project.outside}/go ]; do sleep 0.02; done"
    )
    project.agent("work()")
    process = project.start("run", "--parallel", workers, "--check", "true", "--json")
    project.wait_for_agent()
    project.write("notes", "mine\n")
    project.git("commit", "-am", "Mine")
    project.release_agent()
    assert (project.finish(process).json["attention"], project.dirty()) == ([], set())
    assert project.git("log", "-3", "--format=%s").splitlines() == ["feat: S2 - Story 2", "Mine", "feat: S1 - Story 1"]
    assert (project.committed("HEAD~"), project.events("task_done")[0]["commit"]) == (
        {"notes"},
        project.git("rev-parse", "HEAD~2"),
    )


@each_value_once(
    pytest.mark.parametrize("workers", [1, 2]),
    pytest.mark.parametrize(("only", "exit_code"), [(("notes",), 0), (("-a",), 0), (("notes",), 1)]),
)
def test_a_commit_of_the_users_during_a_hook_stays_on_the_branch(project, workers, only, exit_code):
    project.write("notes", "old\n")
    project.prd(1)
    wait = f"until [ -e {project.outside}/go ]; do sleep 0.02; done"
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; {wait}; exit {exit_code}")
    project.agent("work()")
    process = project.start("run", "--parallel", workers)
    project.wait_for_agent()
    project.write("notes", "mine\n")
    project.git("commit", "-m", "Mine", *only)
    project.release_agent()
    ran = project.finish(process)
    assert (ran.code, "commit stays" in ran.out, project.git("log", "-1", "--format=%s")) == (3, True, "Mine")
    assert (project.ralph("resume").code, len(project.calls()), project.dirty()) == (0, 1, set())
    assert (project.read("notes"), "notes" in project.committed(), project.has("S1.txt")) == ("mine\n", False, True)


@each_value_once(
    pytest.mark.parametrize("flags", [("--parallel", "2"), ("--worktree", "--branch", "night")]),
    pytest.mark.parametrize("red_alone", [True, False]),
)
def test_a_commit_of_the_users_that_is_red_by_itself_spends_no_retry(project, flags, red_alone):
    project.prd(1)
    project.agent("(signal_test(), wait_for_test(), work()) if call == 1 else (write('mended'), complete())")
    check = "test ! -e mine || test -e mended" + ("" if red_alone else " || test ! -e S1.txt")
    process = project.start("run", *flags, "--check", check)
    project.wait_for_agent()

    def commit(name):
        "night" in flags and project.git("switch", "-q", "night")
        project.write(name)
        project.commit(name)
        "night" in flags and project.git("switch", "-q", "-")

    commit("mine")
    project.release_agent()
    ran = project.finish(process)
    assert (ran.code, len(project.calls()), "without this work" in ran.out) == (
        (4, 1, True) if red_alone else (0, 2, False)
    )
    if red_alone:
        commit("mended")
        assert (project.ralph("resume").code, len(project.calls())) == (0, 1)
    assert project.git("ls-tree", "--name-only", "night" if "night" in flags else "HEAD", "S1.txt") == "S1.txt"


def test_work_that_was_approved_before_a_stop_is_not_reviewed_again(project):
    project.prd(1)
    project.hook("pre-commit", f"rm $0; touch {project.outside}/reached; sleep 600")
    project.agent("""
        verdict = {"criteria": [{"number": 1, "met": True}], "remarks": ["Mind this."]}
        print(json.dumps(verdict)) if phase == "review" else work()
    """)
    process = project.start("run", "--parallel", "2", "--review")
    project.wait_for_agent()
    process.terminate()
    process.communicate()
    ran = project.ralph("resume")
    assert (ran.code, len(project.calls()), "Mind this." in ran.out) == (0, 2, True)


def test_a_check_that_is_stopped_can_still_print_while_it_cleans_up(project):
    project.prd(1)
    project.agent("work()")
    clean_up = f"sleep 0.3; echo tidy; touch {project.outside}/tidied; exit"
    process = project.start(
        "run", "--check", f"trap '{clean_up}' TERM; touch {project.outside}/reached; sleep 600 & wait"
    )
    project.wait_for_agent()
    process.terminate()
    assert (project.finish(process).code, (project.outside / "tidied").exists()) == (130, True)


def test_checks_that_need_the_same_port_cost_no_retry(project):
    """The check holds the port until another has failed for want of it."""
    port, refused = project.outside / "port", project.outside / "refused"
    project.program(
        "check",
        f"""
        ls S*.txt || exit 0
        mkdir {port} || {{ echo "bind: Address already in use"; touch {refused}; exit 1; }}
        until [ -e {refused} ]; do sleep 0.02; done
        rm -r {port}
        """,
    )
    project.prd(1, 2, 3)
    project.agent("work()")
    ran = project.ralph("run", "--parallel", 3, "--check", "check", "--max-retries", 0)
    assert (ran.code, len(project.calls()), ran.err.count("checks now run one at a time")) == (0, 3, 1)
