"""From a labelled issue to its pull request."""

import textwrap
import time
from unittest import mock

import pytest

from tests.support.project import wait_until
from tests.support.watched import BRANCH, OBEYS
from tests.watch.conftest import on_both_forges


@on_both_forges
def test_a_labelled_issue_becomes_a_pull_request_that_closes_it(shop):
    forge, project = shop.forge, shop.project
    project.write("mine.txt")
    newest = forge.push("main", {"newer.txt": "x\n"})
    forge.open_issue("Not for Ralph", labelled_by=None)
    forge.open_issue("Add a greeting", "DO greeting.txt")
    forge.comment(2, "Keep it short.")
    project.agent(OBEYS)

    assert shop.states() == {2: "in review"}

    [pull], commit = forge.pulls(), shop.pushed("ralph/issue-2")
    assert (pull.title, pull.head, pull.base, pull.is_draft) == ("Add a greeting", "ralph/issue-2", "main", False)
    assert pull.body.startswith("Closes #2\n") and "**Complete, verified.**" in pull.body
    assert (project.git("rev-parse", f"{commit}^"), project.committed(commit)) == (newest, {"greeting.txt"})
    assert forge.statuses(commit) == [("ralph", "success")]
    assert "Keep it short." in shop.prompts()[0]
    assert f"{commit[:10]}, verified" in shop.comment(2)
    assert (project.git("branch", "--show-current"), project.dirty()) == ("main", {"?? mine.txt"})

    assert shop.states() == {2: "in review"}
    forge.merge(pull.number)
    assert (forge.is_open(2), shop.states(), len(project.calls())) == (False, {}, 1)
    assert "The pull request is merged" in shop.comment(2)
    assert not list((project.base / "state/checkouts").glob("*/*/*"))


@on_both_forges
def test_a_dry_run_says_what_it_would_take_and_why_not_the_rest(shop):
    forge = shop.forge
    shop.project.agent(OBEYS)
    forge.open_issue("Ready")
    forge.open_issue("Labelled by an outsider", labelled_by="outsider")
    forge.block(forge.open_issue("Blocked"), 1)
    issues = shop.watch("--dry-run")
    assert [issue["state"] for issue in issues.values()] == ["due", "ignored", "waiting"]
    assert ("outsider applied the label" in issues[2]["detail"], issues[3]["detail"]) == (True, "It is blocked by #1.")
    assert (shop.prompts(), forge.comments(1), shop.project.git("branch")) == ([], [], "* main")
    assert not (shop.project.base / "state/history.db").exists()


def test_a_blocked_issue_is_taken_once_its_blocker_is_closed(shop):
    shop.project.agent(OBEYS)
    shop.forge.open_issue("By hand", labelled_by=None)
    shop.forge.block(shop.forge.open_issue("After that", "DO a.txt"), 1)
    assert (shop.states(), shop.forge.comments(2)) == ({2: "waiting"}, [])
    with shop.watching() as log:
        wait_until(lambda: "It is blocked by #1." in log.read_text())
        shop.forge.close(1)
        wait_until(shop.forge.pulls)


def test_a_question_is_asked_on_the_issue_and_a_writers_reply_answers_it(shop):
    forge = shop.forge
    shop.project.agent("(write('half.txt'), blocked('Which colour?')) if call == 1 else (write('a.txt'), complete())")
    forge.open_issue("Paint it")
    assert (shop.states(), forge.pulls()) == ({1: "asking"}, [])
    assert "Which colour?" in shop.comment()
    forge.comment(1, "Pink!", by="outsider")
    assert (shop.states(), len(shop.prompts())) == ({1: "asking"}, 1)
    forge.comment(1, "Green.")
    assert shop.states() == {1: "in review"}
    prompt = shop.prompts()[1]
    assert ("Which colour?" in prompt, "Green." in prompt, "Pink!" in prompt) == (True, True, False)
    assert "Which colour?" not in shop.comment()


def test_a_question_can_be_answered_on_ralphs_machine_too(shop):
    shop.project.agent("blocked('Which colour?') if call == 1 else work()")
    shop.forge.open_issue("Paint it")
    shop.watch()
    assert shop.project.ralph("answer", "#1", "Green.").code == 0
    assert (shop.states(), "Green." in shop.prompts()[1]) == ({1: "in review"}, True)
    shop.forge.comment(shop.forge.pulls()[0].number, "Darker.")
    shop.watch()
    assert "Green." in shop.prompts()[2]


PLANS = "work() if phase == 'implement' else print(f'The {phase} of call {call}.\\n' + SIZE * 'A step.\\n' + 'READY_FOR_NEXT_TASK')"


def phases(shop):
    return [call["phase"] for call in shop.project.calls()]


def test_only_the_plan_that_was_shown_and_approved_is_carried_out(shop):
    project = shop.project
    project.agent(PLANS.replace("SIZE", "1"))
    shop.forge.open_issue("Plan it")
    assert (shop.states("--approve"), "The plan of call 2." in shop.comment()) == ({1: "asking"}, True)
    project.ralph("answer", "1", "No, use b.txt.")
    assert (shop.states("--approve"), "No, use b.txt." in shop.prompts()[2]) == ({1: "asking"}, True)

    shop.forge.comment(1, "I do not approve.")
    with mock.patch.dict(project.env, RALPH_HOME=str(project.base / "elsewhere")):
        assert (shop.states("--approve"), "The plan of call 5." in shop.comment()) == ({1: "asking"}, True)
    shop.forge.comment(1, "@ralph approve")
    shop.forge.comment(1, "Thanks!")
    assert (shop.states("--approve"), "The plan of call 5." in shop.prompts()[5]) == ({1: "in review"}, True)

    shop.forge.comment(shop.forge.pulls()[0].number, "Look again.")
    shop.watch("--approve")
    assert phases(shop) == ["research", "plan", "plan", "research", "plan", "implement", "implement"]


def test_an_approval_from_before_the_plan_was_shown_approves_nothing(shop):
    shop.project.agent("call == 2 and (signal_test(), wait_for_test())\n" + textwrap.dedent(PLANS.replace("SIZE", "1")))
    shop.forge.open_issue("Plan it")
    with shop.watching("--approve"):
        shop.project.wait_for_agent()
        shop.forge.comment(1, "approve")
        shop.project.release_agent()
        shop.wait_for_comment("The plan of call 2.")
    assert (shop.states("--approve"), phases(shop)) == ({1: "asking"}, ["research", "plan"])
    shop.forge.comment(1, "LGTM 🚀")
    assert (shop.states("--approve"), phases(shop)[2:]) == ({1: "in review"}, ["implement"])


def test_a_question_keeps_its_lines_and_thanks_do_not_answer_it(shop):
    shop.project.agent("blocked('Which, @writer?\\n1. cents\\n2. dollars')")
    shop.forge.open_issue("Price it")
    shop.watch()
    assert "\n    1. cents\n    2. dollars\n" in shop.comment()
    assert "@writer" not in shop.comment()
    for thanks in ("Thank you! 🙏🏽", "thanks :pray:", "Thanks 👍", "Thanks ❤️ :)"):
        shop.forge.comment(1, thanks)
    assert (shop.states(), len(shop.prompts())) == ({1: "asking"}, 1)


def test_a_check_that_cannot_start_costs_nothing_and_work_goes_on_once_it_can(shop):
    shop.project.agent("work()")
    shop.project.configure(checks=["nosuchtool"])
    shop.forge.open_issue("Add a file")
    assert (shop.states(code=4), shop.prompts()) == ({1: "waiting"}, [])
    assert "`nosuchtool` cannot start" in shop.comment()
    shop.project.program("nosuchtool", "true")
    assert shop.states() == {1: "in review"}


def test_a_merge_in_mid_task_says_what_it_lacks(shop):
    pull = shop.opened("write(f'{call}.txt'); call == 2 and (signal_test(), wait_for_test()); complete()")
    shop.forge.comment(pull, "One more thing.")
    with shop.watching():
        shop.project.wait_for_agent()
        shop.forge.merge(pull)
        shop.wait_for_comment("is merged")
    assert "It lacks the last task, which was under way" in shop.comment()


@pytest.mark.parametrize(("fresh", "then"), [(False, "implement"), (True, "plan")])
def test_a_plan_that_is_too_long_to_show_is_never_carried_out_in_part(shop, fresh, then):
    shop.project.agent(PLANS.replace("SIZE", "3000"))
    shop.forge.open_issue("Plan it")
    shop.watch("--approve")
    shop.forge.comment(1, "Approved.")
    if fresh:
        shop.clone()
    shop.watch("--approve")
    assert phases(shop) == ["research", "plan", then]


def test_a_comment_that_came_while_the_agent_worked_may_answer_its_question(shop):
    shop.project.agent("(signal_test(), wait_for_test(), blocked('Which colour?')) if call == 1 else work()")
    shop.forge.open_issue("Paint it")
    with shop.watching():
        shop.project.wait_for_agent()
        shop.forge.comment(1, "Make it blue.")
        shop.project.release_agent()
        wait_until(shop.forge.pulls)
    assert "Make it blue." in shop.prompts()[1]


def test_a_comment_is_not_lost_to_a_run_that_only_verifies_finished_work(shop):
    project = shop.project
    project.agent("work()")
    project.configure(
        checks=[f"test ! -e '#1.txt' || test -e {project.outside}/go || (touch {project.outside}/reached; sleep 600)"]
    )
    shop.forge.open_issue("Add a file")
    with shop.watching():
        project.wait_for_agent()
    project.release_agent()
    shop.forge.comment(1, "Wrong approach.")
    shop.watch()
    assert ["Wrong approach." in prompt for prompt in shop.prompts()] == [False, True]


def test_failed_work_is_not_pushed_and_not_paid_for_again(shop):
    shop.project.agent("write('broken'); complete()")
    shop.forge.open_issue("Break it")
    assert shop.states("--max-retries", "0") == {1: "asking"}
    shop.clone()
    assert (shop.states(), len(shop.prompts()), shop.forge.pulls()) == ({1: "asking"}, 1, [])
    assert "test ! -e broken" in shop.comment()


def test_no_pull_request_is_opened_for_no_change(shop):
    shop.project.agent("complete(summary='It works already.') if call == 1 else work()")
    shop.forge.open_issue("Mend it")
    assert (shop.states(), shop.forge.pulls()) == ({1: "asking"}, [])
    assert "It works already." in shop.comment()
    shop.forge.comment(1, "It does not.")
    assert (shop.states(), shop.subjects()) == ({1: "in review"}, ["feat: #1 - Mend it"])


def test_work_without_checks_gets_a_status_that_says_so(shop):
    shop.project.configure(checks=None)
    shop.opened()
    assert (shop.forge.statuses(shop.pushed()), "unverified" in shop.comment()) == ([("ralph", "failure")], True)
    assert (shop.states(), len(shop.prompts())) == ({1: "in review"}, 1)


def test_closing_or_unlabelling_stops_the_agent_and_keeps_its_work(shop):
    forge, project = shop.forge, shop.project
    project.agent("(write(f'half{call}.txt'), hang()) if call < 3 else complete()")
    forge.open_issue("Take a while")
    with shop.watching():
        project.wait_for_agent()
        forge.unlabel(1)
        shop.wait_for_comment("The label was removed")
        assert not any("agent.py" in " ".join(process.info["cmdline"]) for process in project.processes())
        forge.label(1)
        project.wait_for_agent()
        forge.close(1)
        shop.wait_for_comment("The issue is closed")
        assert "Nothing needs you now" in project.ralph("status").out
        forge.reopen(1)
        wait_until(forge.pulls)
    assert shop.files() == {"half1.txt", "half2.txt"}


def test_a_run_that_is_stopped_by_hand_stays_stopped(shop):
    shop.project.agent("hang()")
    shop.forge.open_issue("Take a while")
    with shop.watching():
        shop.project.wait_for_agent()
        shop.project.ralph("stop")
        shop.wait_for_comment("Someone stopped its run")
    assert (shop.states(), len(shop.prompts())) == ({1: "asking"}, 1)


def test_several_issues_are_worked_at_once(shop):
    shop.project.agent("signal_test(task); wait_for_test(); work()")
    for title in ("One", "Two", "Three"):
        shop.forge.open_issue(title)
    with shop.watching("--parallel", "2") as log:
        shop.project.wait_for_agent("#1")
        shop.project.wait_for_agent("#2")
        wait_until(lambda: "#3 Three: waiting. Other issues come first." in log.read_text())
        shop.project.release_agent()
        wait_until(lambda: len(shop.forge.pulls()) == 3)
    assert [shop.files(f"ralph/issue-{number}") for number in (1, 2, 3)] == [{"#1.txt"}, {"#2.txt"}, {"#3.txt"}]


def test_a_closed_pull_request_ends_the_work_until_the_issue_is_labelled_again(shop):
    forge = shop.forge
    forge.close_pull(shop.opened())
    assert (shop.states(), len(shop.prompts())) == ({1: "closed"}, 1)
    closed_by = int(time.time())
    wait_until(lambda: int(time.time()) > closed_by)  # A tracker's times are whole seconds.
    forge.unlabel(1)
    forge.label(1)
    assert shop.states() == {1: "in review"}
    assert {(pull.head, pull.state) for pull in forge.pulls()} == {(BRANCH, "closed"), (f"{BRANCH}-2", "open")}


def test_an_issue_has_one_budget_over_all_its_runs_and_machines(shop):
    project = shop.project
    project.env["COST"] = "0.6"
    project.fake_claude("write(f'{call}.txt'); carry_on() if call < 3 else complete()")
    shop.forge.open_issue("Take three calls")
    assert "has spent its $1.00" in shop.watch("--max-cost", "1")[1]["detail"]
    assert "esum" not in project.ralph("status").out
    assert (project.ralph("resume").code, project.ralph("pr").code) == (2, 2)
    shop.clone()
    assert (shop.states("--max-cost", "1"), len(shop.prompts())) == ({1: "waiting"}, 2)
    assert shop.watch("--max-cost", "2")[1]["usage"]["costUsd"] == 1.8
    assert "$1.80" in shop.comment()


def test_no_call_starts_once_the_days_budget_is_spent(shop):
    project = shop.project
    project.env["COST"] = "0.6"
    project.fake_claude("work()")
    for title in ("One", "Two", "Three"):
        shop.forge.open_issue(title)
    assert list(shop.states("--max-daily-cost", "1").values()) == ["in review", "in review", "waiting"]
    shop.clone()
    project.configure(tracker=shop.forge.config | {"maxDailyCost": 1})
    assert (shop.watch()[3]["detail"], len(shop.prompts())) == ("The budget for the last 24 hours is spent.", 2)


def test_runs_at_the_same_time_share_the_days_budget(shop):
    project = shop.project
    project.env["COST"] = "0.6"
    project.fake_claude("signal_test(task); wait_for_test('#1'); wait_for_test('#2'); write(f'{call}.txt'); carry_on()")
    shop.forge.open_issue("One")
    shop.forge.open_issue("Two")
    assert shop.states("--max-daily-cost", "1.5", "--parallel", "2") == {1: "waiting", 2: "waiting"}
    assert len(shop.prompts()) in (3, 4)  # Each alone could make three.


def test_an_agent_that_cannot_work_costs_no_issue_its_turn(shop):
    project = shop.project
    project.fake_claude("provider_fails(401, 'authentication_failed', 'Invalid API key')")
    for number in range(5):
        shop.forge.open_issue(f"Issue {number}")
    assert (set(shop.states(code=4).values()), len(shop.prompts()), shop.forge.comments(4)) == ({"waiting"}, 3, [])
    project.fake_claude("work()")
    assert set(shop.states("--parallel", "3").values()) == {"in review"}


def test_it_runs_as_a_job_and_only_one_watches_a_clone(shop):
    project = shop.project
    project.agent(OBEYS)
    shop.forge.open_issue("Add a file", "DO a.txt")
    job = project.ralph("watch", "--background", "--json").json["id"]
    second = project.ralph("watch", "--once")
    assert (second.code, "Another `ralph watch`" in second.err) == (2, True)
    wait_until(shop.forge.pulls)
    assert "#1 Add a file: working." in project.ralph("job", "output", job).out
    assert project.ralph("job", "kill", job).code == 0
    wait_until(lambda: not project.processes())


@on_both_forges
def test_a_bad_token_repository_or_label_is_one_message(shop):
    forge, project = shop.forge, shop.project
    project.agent(OBEYS)
    forge.open_issue("Untouched")
    for key, value in (("repo", "nobody/nothing"), ("label", "misspelt")):
        project.configure(tracker=forge.config | {key: value})
        ran = project.ralph("watch", "--once")
        assert (ran.code, value in ran.err, ran.err.count("\n")) == (2, True, 1)
    project.configure(tracker=forge.config)
    project.env |= dict.fromkeys(forge.env, "not-the-token")
    ran = project.ralph("watch", "--once")
    assert (ran.code, "token" in ran.err, ran.err.count("\n"), shop.prompts()) == (2, True, 1, [])


def test_a_shallow_clone_is_refused_with_the_remedy(shop):
    shop.project.write(".git/shallow", shop.project.git("rev-parse", "HEAD") + "\n")
    ran = shop.project.ralph("watch", "--once")
    assert (ran.code, "git fetch --unshallow" in ran.err) == (2, True)


def test_a_check_that_was_red_before_the_agent_is_named_as_such(shop):
    shop.forge.push("main", {"broken": "x\n"})
    shop.project.agent("work()")
    shop.forge.open_issue("Add a file")
    assert "was failing before any agent ran" in shop.watch("--max-retries", "0")[1]["detail"]
