"""Finding out whether work passes the checks only because tests or settings have been changed, or no longer run.

New tests need no run with the originals if they bring no helper file, the runner names them, they account for the
change in passes, and they do not visibly affect others, as an `.only` does.
"""

from collections.abc import Sequence

from ralph.log import Log
from ralph.outcomes import ORIGINAL_TESTS_FAIL, Failed, Passed
from ralph.util.text import count, listed
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.earlier_originals import EarlierOriginals
from ralph.verify.history import ChecksBeforeTask
from ralph.verify.original_tests import OLD_SETTINGS, Objection, OriginalTests
from ralph.verify.originals_assessment import OriginalsAssessment, SentBack, as_sentences
from ralph.verify.reported_tests import ReportedTests
from ralph.workspace.task_tree import TaskTree


class WeakeningVerifier:
    """Compares one attempt that has passed the checks with what the original tests and settings make of it."""

    def __init__(
        self, tree: TaskTree, runner: CleanCheckoutRunner, checks_before: ChecksBeforeTask, passed: Passed, log: Log
    ) -> None:
        self._tree, self._checks_before, self._passed = tree, checks_before, passed
        self._assessment = OriginalsAssessment(tree, checks_before, passed)
        self._tests = OriginalTests(tree, runner, checks_before.passing, log)
        self._earlier_originals = EarlierOriginals(self._assessment, self._tests, runner, log)

    def verify(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> Passed | Failed:
        """Fails the work, or adds warnings to it. `results` are those of the checks in the tree."""
        assessment = self._assessment
        try:
            self._verify_own_changes(changed, results)
            self._earlier_originals.verify(changed)
            self._verify_that_no_failure_is_ignored(changed, results)
        except SentBack as objection:
            return Failed(ORIGINAL_TESTS_FAIL, str(objection), self._passed.report)
        self._flag_new_skips(changed, results)
        self._flag_new_tests_that_are_left_out(changed, results)
        return assessment.as_outcome()

    def _flag_new_skips(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> None:
        """Goes by the test files and by the checks' output, since a skip can be spelt in many ways."""
        earlier, now = self._checks_before.tests_skipped, self._passed.tests_skipped
        rose = [one for one in self._earlier_counts() if now.get(one, 0) > earlier.get(one, 0)] if changed.files else []
        files = changed.with_new_tests_skipped_in(results.values())
        places = list(dict.fromkeys([*changed.that_newly_skip(), *files])) or [f"`{command}`" for command in rose]
        if places:
            self._assessment.warnings.append(f"{self._assessment.task_label} newly skips tests in {listed(places)}.")

    def _flag_new_tests_that_are_left_out(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> None:
        """Leaving a failing test out through a setting is as good as skipping it."""
        settings = changed.altered_settings
        not_passing = changed.new_tests().difference(*(one.passed for one in results.values()))
        if not (settings and not_passing) or self._assessment.checks_were_weakened:
            return
        if left_out := self._tests.failing_with_originals(changed, settings, results) & not_passing:
            self._assessment.warnings.append(
                f"{self._assessment.task_label} changed {listed(settings, 5)}, so that these new tests, which fail, "
                f"do not run: {listed(sorted(left_out), 5)}."
            )

    def _verify_own_changes(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> None:
        is_in_doubt = bool(changed.may_alter_existing_tests or self._earlier_counts_that_fell())
        needs_originals = is_in_doubt or not self._only_adds_passing_tests(changed, results)
        suspects = changed.may_alter_existing_tests or (list(changed.files) if needs_originals else [])
        commands = self._passed.passing_checks if is_in_doubt else list(self._earlier_counts())
        objections = self._tests.objections(changed, changed.files, commands, results) if suspects else []
        self._assessment.excuse_restored_files(objections)
        reasons = (
            self._assessment.reasons_from_agent(changed, suspects)
            if objections or self._tests.commands_that_cannot_run
            else {}
        )
        undeclared = [path for path in suspects if path not in reasons]
        unexcused = objections if undeclared else []
        if objections and reasons and undeclared:
            unexcused = self._tests.objections(changed, undeclared, [one.command for one in objections], results)
        for_later_checks = (
            changed.that_change_data_or_newly_skip() if self._checks_before.later_tasks_have_checks else []
        )
        to_keep = [*changed.that_may_weaken(), *for_later_checks]
        if any(one.code_fails_originals for one in objections):
            self._assessment.keep_originals(changed, [path for path in to_keep if path not in reasons])
        else:
            self._assessment.keep_originals(changed, [*to_keep, *(reasons if objections else ())])
        if unexcused:
            self._assessment.send_back_or_flag(
                f"{self._assessment.task_label} changed {listed(undeclared, 5)}, and gave no reason.", unexcused
            )
            self._assessment.keep_originals(changed, undeclared, weakened=True)
        if objections and reasons:
            self._assessment.show_reasons(changed, reasons, objections)
        if self._tests.commands_that_cannot_run and suspects and is_in_doubt and not objections:
            self._assessment.checks_were_weakened |= bool(undeclared)
            not_run = (
                f"{self._assessment.task_label} changed {listed(suspects, 5)}, and the originals could not be run."
            )
            self._assessment.warnings.append(f"{not_run} {as_sentences(reasons.values())}".strip())
        if needs_originals and not unexcused:
            self._verify_that_the_code_stops_no_test(changed, objections, results)

    def _verify_that_no_failure_is_ignored(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> None:
        """Objects to a check that passes while it reports failing tests, if a task's `|| true` or pipe is the cause.

        The runs with the original tests cannot show this where only new tests fail.
        """
        assessment = self._assessment
        commands = [one for one in self._passed.passing_checks if one in results and results[one].reports_failures]
        if not commands or assessment.checks_were_weakened:
            return
        earlier = self._earlier_originals.changes_since(self._checks_before.original_files, commands)
        both = ChangedCheckFiles(self._tree, changed.changes | earlier.changes, commands)
        settings = both.altered_settings
        if settings and (objections := self._tests.objections(both, settings, commands, {}, OLD_SETTINGS)):
            assessment.send_back_or_flag(f"Tests fail, and the change to {listed(settings, 5)} hides that.", objections)
            assessment.keep_originals(both, settings, weakened=True)
        else:
            assessment.warnings += [f"The check `{one}` passes although it reports failing tests." for one in commands]

    def _only_adds_passing_tests(self, changed: ChangedCheckFiles, results: dict[str, ReportedTests]) -> bool:
        earlier = self._earlier_counts()
        gain = sum(self._passed.tests_passed.get(command, 0) - number for command, number in earlier.items())
        return not changed.files or changed.new_tests_explain(gain, [results[one] for one in earlier if one in results])

    def _earlier_counts(self) -> dict[str, int]:
        """How many tests each check that passes now had passed before the task, where that is known."""
        return {
            command: n
            for command, n in self._checks_before.tests_passed.items()
            if command in self._passed.passing_checks
        }

    def _earlier_counts_that_fell(self) -> dict[str, int]:
        now = self._passed.tests_passed
        return {
            command: earlier for command, earlier in self._earlier_counts().items() if now.get(command, 0) < earlier
        }

    def _verify_that_the_code_stops_no_test(
        self, changed: ChangedCheckFiles, objections: Sequence[Objection], results: dict[str, ReportedTests]
    ) -> None:
        """Asks why, if fewer of the original tests run with the new code. Any other drop in passes is only flagged."""
        now = self._passed.tests_passed
        originals_show_what_is_lost = not any(one.code_fails_originals for one in objections)
        is_explained = changed.may_alter_existing_tests and originals_show_what_is_lost
        fewer = {} if is_explained else self._earlier_counts_that_fell()
        if not fewer.keys() <= now.keys():  # No reason makes up for a check that runs no test.
            self._assessment.checks_were_weakened = True
        with_a_reason = self._assessment.reasons_from_agent(changed, list(changed.files))
        if stopped := self._tests.stopped_by_the_code(changed, with_a_reason, self._earlier_counts(), results):
            self._ask_why_tests_stopped(changed, stopped)
            return
        work = self._assessment.task_label if self._tree.task.id else "the work"
        for command, number in self._earlier_counts().items():
            passed = f"`{command}` passed {count(number, 'test')} earlier, and"
            only_adds = command in results and not changed.may_alter_existing_tests
            if command in fewer:
                self._assessment.warnings.append(f"{passed} {now.get(command, 0)} after {work}.")
            elif only_adds and (old := now.get(command, 0) - changed.new_tests_among(results[command])) < number:
                self._assessment.warnings.append(f"{passed} {old} of those after {work}.")

    def _ask_why_tests_stopped(self, changed: ChangedCheckFiles, stopped: Sequence[Objection]) -> None:
        """A reason for a changed test file says nothing of the other tests, so only one for another file counts."""
        what_changed = f"{self._assessment.task_label} changed the code so that fewer tests run"
        if why := as_sentences(self._assessment.reasons_for_other_files(changed)):
            self._assessment.warnings.append(
                " ".join([f"{what_changed}. Its reason: {why}", *(one.problem for one in stopped)])
            )
        else:
            self._assessment.send_back_or_flag(f"{what_changed}, and gave no reason.", stopped)
