"""Failures of hooks, reviewers, signers and checks that are not the task's: how many calls each may cost."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.combinations import each_value_once
from tests.support.needs import need
from tests.support.project import story, wait_until

KEEP_WRITING = "write(f'{call}.txt'); carry_on()"
NO_VERDICT = "print('Looks fine to me.') if phase == 'review' else work()"
APPROVAL = "emit({'criteria': [{'number': 1, 'met': True, 'finding': ''}]})"
LONG_SUMMARY = "write(f'{task}.txt'); complete(summary='It exports orders. ' * 20)"
CONVENTIONAL_ONLY = """grep -Eq '^(feat|chore): [a-z]' "$1" || { echo 'subject must be in lower case'; exit 1; }"""
ONE_LINE_JSON = (
    """for file in *.json; do [ $(wc -l < $file) -le 1 ] || [ ! -e $file ] || { echo "$file"; exit 1; }; done"""
)


def phases(project):
    return [call["phase"] for call in project.calls()]


@pytest.mark.parametrize("command", [["loop", "Tidy up"], ["run"], ["run", "--worktree"]])
def test_a_reviewer_without_a_verdict_ends_the_run_and_only_it_is_asked_again(project, command):
    project.prd(1, 2)
    project.agent(NO_VERDICT)
    ran = project.ralph(*command, "--review", "--json")
    assert ran.json["status"] == "failed" and "gave no verdict" in ran.json["message"]
    assert phases(project) == ["implement", "review", "review", "review"]

    project.agent(f"{APPROVAL} if phase == 'review' else work()")
    assert project.ralph("resume").code == 0
    assert command[0] == "loop" or phases(project)[4] == "review"


def test_a_reviewer_that_fails_on_one_task_parks_only_that(project):
    project.prd(1, 2, 3)
    project.agent(f"work() if phase != 'review' else print('Hm.') if task == 'S2' else {APPROVAL}")
    ran = project.ralph("run", "--review")
    assert project.passes() == {"S1": True, "S2": False, "S3": True} and "gave no verdict" in ran.out
    assert len(project.calls()) == 2 + 4 + 2


@pytest.mark.parametrize("hook", ["exit 1", "git diff --cached --name-only; exit 1"])
def test_a_loop_whose_commits_are_all_rejected_ends_with_its_work_kept(project, hook):
    project.prd(1)
    project.hook("pre-commit", hook)
    project.agent(KEEP_WRITING)
    ran = project.ralph("loop", "Tidy up", "--commit", "--json")
    assert ran.json["status"] == "failed" and "4 times in a row" in ran.json["message"]
    assert len(project.calls()) == 4 and project.has("1.txt") and project.has("4.txt")


def test_a_loop_goes_on_while_some_commits_are_accepted(project):
    project.prd(1)
    project.hook("pre-commit", "[ $(($(ls *.txt | wc -l) % 3)) = 0 ]")
    project.agent("write(f'{call}.txt'); complete() if call == 6 else carry_on()")
    assert project.ralph("loop", "Tidy up", "--commit").code == 0


def test_a_loop_says_once_that_five_rounds_changed_nothing(project):
    project.prd(1)
    project.configure(notify={"command": f"cat >> {project.outside}/heard"})
    project.agent("call == 2 and write('a.txt'); carry_on()")
    ran = project.ralph("loop", "Tidy up", "--max-rounds", 8, "--json")
    assert ran.json["status"] == "limit" and ran.err.count("Five rounds in a row changed nothing.") == 1
    assert [event["round"] for event in project.events("notice") if event["notify"]] == [7]
    heard = map(json.loads, (project.outside / "heard").read_text().splitlines())
    assert {notice["status"] for notice in heard} == {"warning", "limit"}


def test_blocked_tasks_do_not_stop_a_run_and_come_last_in_the_next(project):
    project.prd(*range(1, 7))
    project.agent("blocked() if task in ('S1', 'S2', 'S3') else work()")
    project.ralph("run", 4)
    assert "Story 5  (next)" in project.ralph("tasks").out
    assert project.ralph("run", "--json").json["status"] == "blocked"
    assert [call["task"] for call in project.calls()] == ["S1", "S2", "S3", "S4", "S5", "S6", "S1", "S2", "S3"]


def test_all_works_past_ten_rounds_and_still_has_a_cap(project):
    project.prd(*range(1, 13))
    project.agent("work()")
    assert "12 tasks are open, but the limit is 1 round. `ralph run --all`" in project.ralph("run", 1).err
    ran = project.ralph("run", "--all", "--json")
    assert (ran.json["status"], len(project.subjects())) == ("complete", 12) and "--all" not in ran.err

    project.prd(13)
    project.agent("edit_prd(lambda stories: stories.append(dict(id=f'N{call}', title=f'New {call}'))); work()")
    assert "20 rounds limit" in project.ralph("run", "--all").out
    assert "not both" in project.ralph("run", 5, "--all").err


def test_under_all_a_task_that_never_ends_leaves_the_others_their_rounds_and_keeps_its_work(project):
    project.prd(1, 2)
    project.agent(f"if task == 'S1': {KEEP_WRITING}\nelse: work()")
    ran = project.ralph("run", "--all")
    assert (ran.code, len(project.calls()), project.passes()) == (4, 11, {"S1": False, "S2": True})
    assert "It is unfinished after 10 rounds" in ran.out
    project.agent("complete()")
    assert project.ralph("resume").code == 0 and {"1.txt", "10.txt"} <= project.committed()


def test_the_warning_about_rounds_counts_research_and_planning(project):
    project.prd(1, 2)
    project.agent("print('Notes.')")
    assert "which takes at least 6 rounds, but the limit is 2 rounds" in project.ralph("run", 2, "--full").err


@pytest.mark.parametrize("flags", [[], ["--worktree", "--branch", "night"], ["--parallel", 2]])
def test_a_refused_message_is_replaced_without_a_call(project, flags):
    project.prd(story(1, id="US-001", title="Export orders as CSV."))
    project.hook("commit-msg", CONVENTIONAL_ONLY)
    project.agent(LONG_SUMMARY)
    assert project.ralph("run", *flags).code == 0 and len(project.calls()) == 1
    tip = "night" if "night" in flags else "HEAD"
    assert project.git("log", "-1", "--format=%s", tip) == "feat: export orders as CSV"
    assert project.git("log", "-1", "--format=%(trailers:key=Refs,valueonly)", tip) == "US-001"


def test_unfinished_work_gets_a_conventional_message_too(project):
    project.prd(1)
    project.hook("commit-msg", CONVENTIONAL_ONLY)
    project.agent("write('a.txt'); carry_on(summary='Began the export')")
    project.ralph("loop", "Export", "--commit", "--max-rounds", 1)
    assert project.git("log", "-1", "--format=%B") == "chore: began the export"


@pytest.mark.parametrize("flags", [[], ["--parallel", 2]])
def test_if_every_message_is_refused_the_run_names_the_setting_and_keeps_the_work(project, flags):
    project.prd(1)
    project.hook("commit-msg", """grep -q '^SHOP-' "$1" || { echo 'name a ticket'; exit 1; }""")
    project.agent(LONG_SUMMARY)
    ran = project.ralph("run", *flags, "--json")
    assert ran.json["status"] == "failed" and all(part in ran.json["message"] for part in ("commitMessage", "ticket"))

    project.configure(commitMessage="SHOP-{{ task.id }}: {{ task.title }}\n\n- {{ report.summary }}")
    assert project.ralph("resume").code == 0 and len(project.calls()) == 1
    subject, _, *body = project.git("log", "-1", "--format=%B").splitlines()
    assert subject == "SHOP-S1: Story 1" and max(map(len, body)) <= 72 and body[1].startswith("  ")


def test_a_template_that_a_hook_refuses_is_named_in_the_result(project):
    project.prd(story(1, title="..."))
    project.hook("commit-msg", """! grep -q SHOP "$1" """)
    project.agent("work()")
    project.configure(commitMessage="SHOP: {{ task.title }}")
    [item] = project.ralph("run", "--check", "true", "--json").json["attention"]
    assert ('"commitMessage"' in item["text"], project.subjects()) == (True, ["feat: finish the task"])


def test_the_default_message_keeps_its_subject_and_wraps_its_body(project):
    project.prd(1)
    project.agent(LONG_SUMMARY)
    project.ralph("run")
    subject, _, *body = project.git("log", "-1", "--format=%B").splitlines()
    assert subject == "feat: S1 - Story 1" and max(map(len, body)) <= 72
    assert " ".join(body) == ("It exports orders. " * 20).strip()


@pytest.mark.parametrize("template", ["{{ task.titel }}", "{% if %}", "{{ task.__class__.__mro__ }}"])
def test_a_template_that_cannot_work_is_refused_before_any_call(project, template):
    project.prd(1)
    project.agent("work()")
    project.configure(commitMessage=template)
    assert '"commitMessage"' in project.ralph("run").err and not project.calls()


def test_a_template_that_fails_for_one_report_gives_way_to_the_default(project):
    project.prd(1)
    project.agent("work()")
    project.configure(commitMessage="{{ report.learnings[0] }}")
    assert project.ralph("run").code == 0 and project.subjects() == ["feat: S1 - Story 1"]


def sign_with(project, script):
    project.program("signer", script)
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", "signer")


def test_signing_is_tried_before_any_call(project):
    project.prd(1)
    project.agent("work()")
    sign_with(project, "echo 'No secret key' >&2; exit 2")
    assert "a trial of that failed" in project.ralph("run").err and not project.calls()


def test_a_signer_that_begins_to_wait_in_the_night_costs_no_retry(project):
    project.prd(1)
    project.agent("work()")
    project.configure(checkTimeoutMs=3000)
    signs = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature"
    sign_with(project, f"[ -e S1.txt ] && sleep 600; {signs}")
    ran = project.ralph("run")
    assert "waiting for a passphrase" in ran.out and "hook" not in ran.out
    sign_with(project, signs)
    assert project.ralph("resume").code == 0 and len(project.calls()) == 1


@pytest.mark.parametrize("setting", ["checks", "setup", "story"])
def test_what_the_sandbox_must_open_is_said_before_any_call(project, setting):
    need(shutil.which("bwrap"), "bubblewrap")
    project.prd(1)
    project.agent("work()")
    (project.base / "home/.cache").mkdir()
    command = "mkdir -p ~/.cache/uv/wheels"
    if setting == "story":
        project.prd(1, story(2, checks=[command]))
    else:
        project.configure(**{setting: [command] if setting == "checks" else command})
    ran = project.ralph("run", "--sandbox", "--worktree")
    assert '"sandbox": {"writable": ["~/.cache/uv"]} in the config. Create ~/.cache/uv first.' in ran.out
    assert not project.calls()


@pytest.mark.parametrize("check", [ONE_LINE_JSON, "echo 'prd.json is not formatted'; exit 1"])
def test_a_check_that_rejects_the_backlog_stops_the_run_before_any_call(project, check):
    project.prd(1)
    project.agent("work()")
    assert "fails on prd.json, which Ralph writes" in project.ralph("run", "--check", check).out
    assert not project.calls()


def test_a_check_that_only_mentions_the_backlog_is_still_the_tasks_to_mend(project):
    project.write("check.sh", "[ -e S1.txt ] || { echo 'S1 of prd.json is missing'; exit 1; }")
    project.prd(1)
    project.agent("work() if attempt > 1 else complete()")
    ran = project.ralph("run", "--check", "sh check.sh", "--json")
    assert ran.json["verified"] and len(project.calls()) == 2


def test_work_lands_unverified_if_a_check_comes_to_reject_only_what_ralph_wrote(project):
    project.write("check.sh", "! grep -l 'Part of' *.json")
    project.prd(1)
    project.agent("carry_on(subtasks=[{'title': 'Part of it', 'description': 'x'}]) if call == 1 else work()")
    ran = project.ralph("run", "--check", "sh check.sh", "--json")
    assert (ran.json["status"], ran.json["verified"], len(project.calls())) == ("complete", False, 3)
    assert any("fails on prd.json" in item["text"] for item in ran.json["attention"])
    assert "S1 landed without passing every check" in ran.json["message"] and "they passed" not in ran.json["message"]


@pytest.mark.parametrize(("how", "seen"), [("detected", "1"), ("init", "1"), ("flag", ""), ("set", "no")])
def test_detected_checks_run_with_ci_set(project, how, seen):
    project.write("Makefile", f"test:\n\t@echo CI=$$CI >> {project.outside}/seen\n")
    project.prd(1)
    project.agent("assert os.environ.get('CI') != '1'; work()")
    project.env |= {"CI": "no"} if how == "set" else {}
    if how == "init":
        project.ralph("init")
    assert project.ralph("run", *(["--check", "make test"] if how == "flag" else [])).code == 0
    assert set((project.outside / "seen").read_text().split()) == {f"CI={seen}"}


def test_with_two_red_checks_the_headline_names_both(project):
    project.prd(story(1, checks=["echo 'error: one'; false", "echo 'error: two'; exit 2"]))
    project.agent("work()")
    ran = project.ralph("run", "--max-retries", 0, "--json")
    [parked] = (item["text"] for item in ran.json["attention"] if item["kind"] == "parked")
    assert "2 checks failed: `echo 'error: one'; false`, `echo 'error: two'; exit 2`." in parked


@pytest.mark.parametrize(
    ("place", "commits"), [((), False), ((), True), (("--parallel", 2), True), (("--worktree",), True)], ids=str
)
def test_a_check_that_the_user_breaks_during_a_pause_costs_no_retry(project, place, commits):
    project.prd(1, story(2, dependsOn=["S1"]), story(3, dependsOn=["S2"]))
    project.agent("call == 1 and (signal_test(), wait_for_test()); work()")
    process = project.start("run", "--json", "--branch", "night", "--check", "test ! -e broken", *place)
    project.wait_for_agent()
    project.ralph("pause")
    project.release_agent()
    wait_until(lambda: "paused." in project.ralph("status").out)

    def edit(change):
        project.git("switch", "-q", "night")
        change(project.path / "broken")
        if commits:
            project.commit()
        if "--worktree" in place:
            project.git("switch", "-q", "trunk")

    edit(Path.touch)
    project.ralph("resume")
    result = project.finish(process).json
    assert (result["status"], len(project.calls()), "without this work" in result["message"]) == ("failed", 2, True)
    assert commits or "with your changes to broken" in result["message"]
    edit(Path.unlink)
    assert (project.ralph("resume").code, len(project.calls())) == (0, 3)


@pytest.mark.parametrize("place", [(), ("--worktree",), ("--parallel", 2)], ids=str)
def test_a_service_that_goes_down_costs_one_tasks_retries_and_ends_the_run(project, place):
    project.prd(*range(1, 2 if "--parallel" in place else 4))
    project.agent("call == 1 and signal_test('down'); work()")
    ran = project.ralph("run", "--check", f"test ! -e {project.outside}/down", *place)
    assert (ran.code, len(project.calls()), "without this work" in ran.out) == (4, 4, True)


@pytest.mark.parametrize("down_from_the_start", [False, True])
@pytest.mark.parametrize(
    ("agent", "calls"),
    [("work() if attempt == 1 else blocked()", 2), ("blocked()", 2), ("carry_on()", 3)],
    ids=["blocked once told", "blocked at once", "stalled"],
)
def test_a_service_that_is_down_ends_the_run_however_the_agent_gives_up(project, agent, calls, down_from_the_start):
    project.prd(*range(1, 6))
    if down_from_the_start:
        project.release_agent("down")
    project.agent(f"signal_test('down'); {agent}")
    ran = project.ralph("run", "--check", f"test ! -e {project.outside}/down")
    cause = "was failing before the run" if down_from_the_start else "without this work"
    assert (ran.code, len(project.calls()), cause in ran.out.splitlines()[0]) == (4, calls, True)


def test_a_check_that_fails_once_after_two_questions_does_not_end_the_run(project):
    project.prd(1, 2, 3)
    project.agent("work() if task == 'S3' else (signal_test('flaky'), blocked())")
    project.ralph("run", "--check", f"! rm {project.outside}/flaky")
    assert project.passes()["S3"]


@pytest.mark.parametrize("joint", [" && ", "\n"], ids=["one check", "two checks"])
def test_output_that_a_parked_task_has_left_does_not_stop_the_run(project, joint):
    project.write(".gitignore", "dist/\n")
    project.write("src/a")
    project.prd(1, 2)
    checks = f"mkdir -p dist && cp src/* dist{joint}test -e dist/a && test ! -e dist/bad"
    project.configure(maxRetries=0, checks=checks.splitlines())
    project.agent("write('src/bad') if task == 'S1' else sh('rm -r dist'); work()")
    project.ralph("run")
    assert project.passes() == {"S1": False, "S2": True}


def test_a_service_that_the_tasks_own_checks_need_costs_one_tasks_retries(project):
    project.prd(*(story(number, checks=[f"test ! -e {project.outside}/down"]) for number in range(1, 5)))
    project.agent("call == 2 and signal_test('down'); work()")
    ran = project.ralph("run")
    assert (ran.code, len(project.calls()), "without this work" in ran.out) == (4, 5, True)


def test_gos_cache_of_results_does_not_hide_that_a_service_is_down(project):
    cached = f'case "$GOFLAGS" in *-count=1*) ;; *) test -e S1.txt || exit 0;; esac; test ! -e {project.outside}/down'
    project.prd(1, 2)
    project.agent("signal_test('down'); work()")
    ran = project.ralph("run", "--check", cached)
    assert (ran.code, len(project.calls()), "without this work" in ran.out) == (4, 4, True)


def test_stall_rounds_ends_a_loop_whose_agent_only_repeats_that_it_is_done(project):
    project.configure(stallRounds=2)
    project.agent("write('a'); complete()")
    ran = project.ralph("loop", "Tidy up", "--check", "false")
    assert (ran.code, len(project.calls()), "nothing changed in 2 rounds" in ran.out) == (4, 3, True)


def test_skipping_a_task_that_left_an_ignored_file_does_not_end_the_run(project):
    project.write(".gitignore", "*.local\n")
    project.prd(1, 2)
    project.agent("(write('a.local'), hang()) if task == 'S1' else work()")
    process = project.start("run", "--check", "sleep 0.2")
    project.wait_for_agent()
    project.ralph("skip", "S1")
    assert (project.finish(process).code, project.passes()) == (3, {"S1": False, "S2": True})


@pytest.mark.parametrize(("change", "calls"), [("write(f'{call}.txt')", 2 + 10), ("None", 2 + 3)], ids=["busy", "idle"])
def test_a_task_whose_parts_each_hand_on_another_does_not_starve_the_rest(project, change, calls):
    project.prd(1, 2)
    project.agent(
        f"work() if task == 'S2' else ({change}, carry_on(subtasks=[dict(title=f'Rest {{call}}', description='More')]))"
    )
    project.ralph("run", "--all")
    assert (len(project.calls()), project.passes()["S2"]) == (calls + 1, True)


@pytest.mark.parametrize("flags", [["--worktree"], ["--parallel", 2]], ids=str)
def test_a_tasks_check_whose_program_the_checkout_lacks_costs_no_call(project, flags):
    project.write(".gitignore", "lint\n")
    project.program("lint", "true", project.path)
    project.prd(1, story(2, checks=["./lint S2.txt"]))
    project.agent("work()")
    ran = project.ralph("run", *flags)
    assert (ran.code, project.calls(), ".worktreeinclude" in ran.out) == (4, [], True)
    project.write(".worktreeinclude", "lint\n")
    assert project.ralph("run", *flags).code == 0


def test_a_tasks_check_may_run_an_ignored_program_that_its_first_check_builds(project):
    project.write(".gitignore", "built\n")
    project.program("built", "true", project.path)
    project.prd(story(1, checks=["echo true > built && chmod +x built", "./built"]))
    project.agent("work()")
    assert project.ralph("run", "--worktree").code == 0


@pytest.mark.parametrize("place", [["--worktree"], ["--worktree", "--parallel", 2]], ids=str)
def test_a_parked_tasks_new_ignored_file_leaves_the_checkout(project, place):
    project.write(".gitignore", "go.work\n")
    project.prd(1, 2, 3, 4)
    project.agent("(write('go.work', 'mine'), blocked()) if task == 'S1' else work()")
    result = project.ralph("run", "--json", "--check", "test ! -e go.work", *place).json
    assert (result["tasks"], len(project.calls())) == ({"done": 3, "open": 1, "parked": 1}, 4)
    [moved] = (project.base / "state/runs").glob("*/ignored/parked-*/go.work")
    assert moved.read_text() == "mine"


def test_a_parked_tasks_edit_of_an_ignored_file_in_a_checkout_stops_the_run(project):
    project.write(".gitignore", "local\n")
    project.configure(setup="test -e local || echo good > local")
    project.prd(1, 2, 3)
    project.agent("(write('local', 'bad'), blocked()) if task == 'S1' else work()")
    ran = project.ralph("run", "--worktree", "--check", "grep -q good local")
    assert (ran.code, "cannot take out an agent's changes to /" in ran.out, len(project.calls())) == (4, True, 1)


@pytest.mark.parametrize("prepared_by", ["setup", ".worktreeinclude", "the user's packages"])
def test_a_checkout_is_prepared_again_after_an_agent_has_cleaned_it(project, prepared_by):
    project.write(".gitignore", "node_modules\ntool\n")
    tool = "node_modules/tool/main" if prepared_by == "the user's packages" else "tool"
    if prepared_by == "setup":
        project.configure(setup="touch tool")
    else:
        project.write(tool)
        project.write(".worktreeinclude", "/tool\n")
    project.prd(1, 2)
    project.agent("call == 1 and sh('git clean -fdx'); work()")
    result = project.ralph("run", "--worktree", "--json", "--check", f"test -e {tool}").json
    assert (result["status"], result["verified"], len(project.calls())) == ("complete", True, 2)


@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=str)
def test_a_check_that_trips_over_its_own_output_costs_one_tasks_retries(project, place):
    project.write(".gitignore", "tmp/\n")
    project.prd(1, 2, 3)
    project.agent("work()")
    ran = project.ralph("run", "--check", "mkdir tmp && touch tmp/a", *place)
    assert (ran.code, "what it has left in tmp/." in ran.out, len(project.calls())) == (4, True, 4)


def test_what_the_checks_built_from_a_parked_task_is_removed_from_a_checkout_if_it_fails_them(project):
    project.write(".gitignore", "build/\n")
    project.write("src/main")
    project.prd(1, 2)
    project.agent("write('src/bad') if task == 'S1' else write('src/good'); complete()")
    check = "mkdir -p build && cp src/* build && test ! -e build/bad"
    result = project.ralph("run", "--worktree", "--json", "--max-retries", 0, "--check", check).json
    assert (result["tasks"], len(project.calls())) == ({"done": 1, "open": 1, "parked": 1}, 2)


@each_value_once(
    pytest.mark.parametrize("place", [[], ["--worktree"], ["--parallel", 2]]),
    pytest.mark.parametrize("check", ["git diff --exit-code", 'test -z "$(git status --porcelain)"', "sh verify"]),
)
def test_a_check_for_a_clean_tree_does_not_fail_on_the_work_itself(project, place, check):
    project.write("verify", "git diff --exit-code\n")
    project.write("S1.txt", "old\n")
    project.prd(1, 2)
    project.agent("work()")
    result = project.ralph("run", "--json", "--check", check, *place).json
    assert (result["status"], result["verified"], len(project.calls())) == ("complete", True, 2)


def test_such_a_check_still_sees_to_it_that_generated_files_are_current(project):
    for name in ("source", "generated"):
        project.write(name, "old\n")
    project.prd(1)
    project.agent("write('source', 'new'); complete()")
    result = project.ralph("run", "--json", "--worktree", "--check", "cp source generated && git diff --exit-code").json
    assert (result["verified"], project.git("show", f"{result['branch']}:generated")) == (True, "new")


def test_setup_runs_again_once_a_task_has_added_a_dependency(project):
    project.write(".gitignore", "installed\n")
    project.write("requirements.txt", "old\n")
    project.configure(setup="cp requirements.txt installed")
    project.prd(1, 2)
    project.agent("task == 'S1' and write('requirements.txt', 'new'); work()")
    check = 'test "$(cat installed)" = "$(cat requirements.txt)"'
    result = project.ralph("run", "--json", "--worktree", "--parallel", 2, "--check", check).json
    assert (result["status"], len(project.calls())) == ("complete", 2)


@pytest.mark.parametrize("prepared_by", ["setup", "the user's packages"])
def test_a_checkout_is_prepared_again_after_a_parked_task_has_removed_a_package(project, prepared_by):
    project.write(".gitignore", "node_modules\n")
    if prepared_by == "setup":
        project.configure(setup="mkdir -p node_modules/tool && touch node_modules/tool/main")
    else:
        project.write("node_modules/tool/main")
    project.prd(1, 2)
    project.agent("(sh('rm -r node_modules/tool'), blocked()) if task == 'S1' else work()")
    result = project.ralph("run", "--worktree", "--json", "--check", "test -e node_modules/tool/main").json
    assert (result["tasks"], len(project.calls())) == ({"done": 1, "open": 1, "parked": 1}, 2)


def test_that_keeps_what_a_finished_task_has_installed_beside_the_users_packages(project):
    project.write(".gitignore", "node_modules\n")
    project.write("node_modules/tool/main")
    project.prd(1, 2, story(3, checks=["test -e node_modules/added/main"]))
    project.agent("task == 'S1' and write('node_modules/added/main'); blocked() if task == 'S2' else work()")
    result = project.ralph("run", "--worktree", "--json").json
    assert (result["tasks"], len(project.calls())) == ({"done": 2, "open": 1, "parked": 1}, 3)


@pytest.mark.parametrize(
    "check",
    [
        "git diff --check",
        "git diff --exit-code -- api",
        "git diff --quiet HEAD api",
        "! git diff | grep TODO",
        "! git status --porcelain | grep api",
        "for file in $(git diff --name-only); do ! grep TODO $file || exit; done",
    ],
)
def test_a_check_that_looks_at_the_uncommitted_work_is_not_passed_on_a_commit(project, check):
    project.write("api", "old\n")
    project.prd(1)
    project.agent("write('api', 'TODO \\n'); complete()")
    assert (project.ralph("run", "--max-retries", 0, "--check", check).code, project.subjects()) == (4, [])


@pytest.mark.parametrize("place", [[], ["--worktree"], ["--parallel", 2]])
def test_a_file_that_a_parked_tasks_own_rule_had_hidden_goes_and_comes_back_with_its_work(project, place):
    project.prd(story(1, checks=["test -e lib/a"]))
    project.agent("""
        if call == 1:
            write("lib/a"); write(".gitignore", "lib\\n"); blocked()
        else:
            write(".gitignore", ""); complete()
    """)
    assert project.ralph("run", *place).code == 3 and project.dirty() == set()
    assert "Removed 0 runs" in project.ralph("gc", "--keep", 0, "--older-than", "0.001s").out
    assert (project.ralph("run", *place).code, len(project.calls())) == (0, 2)
    assert project.git("log", "--branches", "--format=%s", "--", "lib/a").startswith("feat: S1")


def test_a_file_stays_out_if_the_parked_tasks_own_rule_for_it_does_not_come_back(project):
    project.prd(1, 2)
    project.agent("""
        write("README.md", str(call))
        (write("cookie"), write(".gitignore", "cookie\\n"), blocked()) if call == 1 else complete()
    """)
    project.ralph("run")
    assert "no longer ignores them" in project.ralph("run").err
    assert (project.passes(), project.git("log", "--all", "--", "cookie")) == ({"S1": True, "S2": True}, "")


@pytest.mark.parametrize("place", [[], ["--worktree"], ["--parallel", 2]], ids=str)
def test_work_that_was_parked_while_a_checks_service_was_down_lands_with_no_further_call(project, place):
    project.prd(1)
    project.agent("(outside / 'down').touch(); work()")
    flags = "--max-retries", 1, "--check", f"test ! -e {project.outside}/down", *place
    assert "fails now even without this work" in project.ralph("run", *flags).out
    assert "ralph resume" in (report := project.ralph("report").out) and "ralph answer" not in report
    (project.outside / "down").unlink()
    assert (project.ralph("run", *flags).code, len(project.calls())) == (0, 2)
    assert project.git("log", "--branches", "--format=%s", "--", "S1.txt").startswith("feat: S1")
