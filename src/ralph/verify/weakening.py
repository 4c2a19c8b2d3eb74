"""Deciding what becomes of work that passes the checks only as they have been changed.

Work whose report gives a reason lands, and the user is shown it. Other work is sent back once, and then lands
as unverified.
"""

import posixpath
from collections.abc import Iterable, Sequence

from msgspec import structs

from ralph.changes import ABSENT, Change, Entries, new_entries, old_entries
from ralph.log import Log
from ralph.outcomes import Failed, OriginalTestsUpdate, Passed
from ralph.report import ChangedTest
from ralph.store.keys import OriginalFile
from ralph.util.text import count, listed, one_line
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.checks import with_outputs
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.history import ChecksBeforeTask
from ralph.verify.original_tests import Objection, OriginalTests
from ralph.verify.runner_results import RunnerResults
from ralph.workspace.task_tree import TaskTree

_EARLIER = "with the originals of what earlier tasks changed"


class SentBack(Exception):
    """The work fails the original tests, and gets one more attempt."""


class WeakeningVerifier:
    """Compares one attempt that has passed the checks with what the original tests and settings make of it."""

    def __init__(
        self,
        tree: TaskTree,
        runner: CleanCheckoutRunner,
        checks_before: ChecksBeforeTask,
        passed: Passed,
        log: Log,
    ) -> None:
        self._tree, self._runner, self._checks_before = tree, runner, checks_before
        self._passed, self._log = passed, log
        self._label = f"Task {tree.task.id}" if tree.task.id[:1].isdecimal() else tree.task.id or "The agent"
        self._tests = OriginalTests(tree, runner, checks_before.passing, log)
        self._declared = [
            one for one in (*passed.report.test_changes, *checks_before.declared_test_changes) if one.reason
        ]
        self._warnings: list[str] = []
        self._checks_were_weakened = passed.checks_were_weakened
        self._update = OriginalTestsUpdate()

    def verify(self, changed: ChangedCheckFiles, results: dict[str, RunnerResults]) -> Passed | Failed:
        """Fails the work, or adds warnings to it. `results` are those of the checks in the tree."""
        try:
            self._verify_own_changes(changed, results)
            self._drop_originals_of_moved_tests(changed)
            self._verify_with_earlier_originals(changed)
            self._verify_own_checks_with_earlier_originals()
        except SentBack as objection:
            return Failed("tests", str(objection), self._passed.report)
        skips = [f"{self._label} newly skips tests in {path}." for path in changed.that_newly_skip()]
        test_warnings = (*self._passed.test_warnings, *self._warnings, *skips)
        return structs.replace(
            self._passed,
            test_warnings=test_warnings,
            checks_were_weakened=self._checks_were_weakened,
            originals=self._update,
        )

    def _verify_own_changes(self, changed: ChangedCheckFiles, results: dict[str, RunnerResults]) -> None:
        is_in_doubt = bool(changed.may_alter_existing_tests or self._earlier_counts_that_fell())
        needs_originals = is_in_doubt or not self._only_adds_passing_tests(changed, results)
        suspects = changed.may_alter_existing_tests or (list(changed.files) if needs_originals else [])
        commands = self._passed.green if is_in_doubt else list(self._earlier_counts())
        objections = self._tests.objections(changed, changed.files, commands, results) if suspects else []
        reasons = self._reasons(changed, suspects) if objections or self._tests.not_judged else {}
        undeclared = [path for path in suspects if path not in reasons]
        unexcused = objections if undeclared else []
        if objections and reasons and undeclared:
            unexcused = self._tests.objections(changed, undeclared, [one.command for one in objections], results)
        if any(one.code_fails_originals for one in objections):
            self._remember_originals(changed, [path for path in changed.that_may_weaken() if path not in reasons])
        else:
            self._remember_originals(changed, [*changed.that_may_weaken(), *(reasons if objections else ())])
        if unexcused:
            self._send_back_or_flag(f"{self._label} changed {listed(undeclared, 5)}, and gave no reason.", unexcused)
            self._remember_originals(changed, undeclared, weakened=True)
        if objections and reasons:
            self._show_reasons(changed, reasons, objections)
        if self._tests.not_judged and suspects and is_in_doubt and not objections:
            self._checks_were_weakened |= bool(undeclared)
            not_run = f"{self._label} changed {listed(suspects, 5)}, and the originals could not be run."
            self._warnings.append(f"{not_run} {_as_sentences(reasons.values())}".strip())
        if needs_originals and not unexcused:
            self._verify_that_the_code_stops_no_test(changed, objections, results)

    def _only_adds_passing_tests(self, changed: ChangedCheckFiles, results: dict[str, RunnerResults]) -> bool:
        earlier = self._earlier_counts()
        gain = sum(self._passed.tests_passed.get(command, 0) - number for command, number in earlier.items())
        return not changed.files or changed.new_tests_explain(gain, [results[one] for one in earlier if one in results])

    def _show_reasons(
        self, changed: ChangedCheckFiles, reasons: dict[str, str], objections: Sequence[Objection]
    ) -> None:
        why = _as_sentences(reasons.values())
        problems = " ".join(one.problem for one in objections)
        self._warnings.append(f"{self._label} changed {listed(list(reasons), 5)}. Its reason: {why} {problems}")
        if any(one.check_cannot_fail for one in objections):  # No reason makes a check that cannot fail worth anything.
            self._checks_were_weakened = True
            self._remember_originals(changed, list(reasons), weakened=True)
        elif any(one.code_fails_originals for one in objections):  # Originals that the code still passes go on judging.
            self._drop(reasons)

    def _verify_with_earlier_originals(self, own: ChangedCheckFiles) -> None:
        """Makes sure that the work does not break what an earlier task has stopped the checks from looking at."""
        commands = [command for command in self._passed.green if command in self._checks_before.passing]
        files = {
            path: file for path, file in self._checks_before.original_files.items() if path not in self._update.obsolete
        }
        earlier = self._changes_since(files, commands)
        objections = self._run_earlier_originals(earlier, own, commands) if earlier.files else []
        caused = self._caused_by_this_task(earlier, objections) if objections else []
        weakened = [path for path, file in files.items() if file.weakened]
        if not weakened:  # A finished task's check may need what that task added to the file.
            objections = [
                one for one in objections if one in caused or one.command not in self._checks_before.of_done_tasks
            ]
        if not objections and not (weakened and self._tests.not_judged):
            self._update = structs.replace(self._update, met=tuple(files))
        elif caused:
            self._ask_why_earlier_originals_fail(earlier, list(earlier.files), caused)
        elif weakened:
            self._warnings.append(
                f"Work is unverified while it fails the originals of {listed(weakened, 5)}, which an agent changed. "
                "Put them back, or commit an edit of your own to each to accept it."
            )
        else:
            # Newer tests may need a newer setting, which says nothing against the original tests.
            stale = [path for path, file in earlier.files.items() if file.role == "setting"] or list(files)
            self._log.warn(f"The originals of {listed(stale, 5)} failed before this task too, so they are dropped.")
            self._drop(stale)
            self._verify_with_earlier_originals(own)

    def _verify_own_checks_with_earlier_originals(self) -> None:
        """The task's own checks did not run on earlier work, so nothing has yet judged what that did to their tests.

        Settings stay as they are, since an earlier task may have been meant to make these checks possible.
        """
        task, settled = self._tree.task, {*self._update.obsolete, *self._update.weakened}
        own = (*task.checks, *task.epic_checks)
        commands = [one for one in self._passed.green if one in own and one not in self._checks_before.passing]
        originals = self._checks_before.original_files.items() if commands else ()
        files = {path: file for path, file in originals if not (file.weakened or path in settled)}
        earlier = self._changes_since(files, commands)
        paths = [path for path, file in earlier.files.items() if file.role != "setting" and not file.is_added]
        if objections := self._tests.objections(earlier, paths, commands, {}, _EARLIER) if paths else []:
            self._ask_why_earlier_originals_fail(earlier, paths, objections)

    def _ask_why_earlier_originals_fail(
        self, earlier: ChangedCheckFiles, paths: list[str], objections: Sequence[Objection]
    ) -> None:
        if reasons := self._reasons(earlier, paths):
            self._show_reasons(earlier, reasons, objections)
            return
        work = self._tree.task.id or "this work"
        self._send_back_or_flag(
            f"An earlier task changed {listed(paths, 5)}, which hides that {work} fails it.", objections
        )
        self._remember_originals(earlier, paths, weakened=True)

    def _changes_since(self, originals: dict[str, OriginalFile], commands: Sequence[str]) -> ChangedCheckFiles:
        now = new_entries(self._tree.candidate_with_pushed_work.changes)
        changes = {path: Change(file.entry, now.get(path, file.committed)) for path, file in originals.items()}
        return ChangedCheckFiles(
            self._tree, {path: one for path, one in changes.items() if one.old != one.new}, commands
        )

    def _drop_originals_of_moved_tests(self, own: ChangedCheckFiles) -> None:
        """Lets a reason for a file cover the originals that earlier tasks moved into it, which the agent cannot see."""
        originals = self._checks_before.original_files if self._update.obsolete else {}
        earlier = self._changes_since(originals, ())
        places = [place for path in self._update.obsolete for place in earlier.that_moved_into(own.files[path])]
        self._drop(place for place in places if not originals[place].weakened)

    def _run_earlier_originals(
        self, earlier: ChangedCheckFiles, own: ChangedCheckFiles, commands: Sequence[str]
    ) -> list[Objection]:
        """Runs the commands with the originals of what earlier tasks changed, and gives the failures.

        The task's own changes to the checks are put back too, since the earlier originals need not fit them.
        Those whose originals the code is known to fail stay, as they have been dealt with.
        """
        stay = {*self._update.obsolete, *self._update.weakened, *self._files_back_at_original()}
        put_back = {path: file.change for path, file in own.files.items() if path not in stay}
        both = ChangedCheckFiles(self._tree, put_back | earlier.changes, commands) if put_back else earlier
        return self._tests.objections(both, both.files, commands, {}, _EARLIER)

    def _files_back_at_original(self) -> Entries:
        """The files that the task has made what they first were, such as one that tests have only passed through."""
        originals, now = self._checks_before.original_files, new_entries(self._tree.candidate_with_pushed_work.changes)
        return {path: file.entry for path, file in originals.items() if now.get(path) == file.entry}

    def _caused_by_this_task(self, earlier: ChangedCheckFiles, objections: Sequence[Objection]) -> list[Objection]:
        base = (
            old_entries(self._tree.candidate_with_pushed_work.changes)
            | self._files_back_at_original()
            | earlier.restored(earlier.files)
        )
        variant = self._runner.tree_variant_with("before the task, with the original tests", base)
        results = self._runner.run(variant, [one.command for one in objections], self._log)
        return [one for one in objections if results[one.command].passed]

    def _send_back_or_flag(self, what_changed: str, objections: Sequence[Objection]) -> None:
        if self._checks_before.may_retry_for_original_tests:
            raise SentBack(f"{what_changed} {with_outputs([(one.problem, one.output) for one in objections])}")
        self._checks_were_weakened = True
        self._warnings.append(" ".join([what_changed, *(one.problem for one in objections)]))

    def _remember_originals(self, changed: ChangedCheckFiles, paths: Sequence[str], *, weakened: bool = False) -> None:
        """Has later tasks judged by these files as they were."""
        update = self._update
        to_keep = update.to_keep | {path: changed.changes[path].old for path in paths}
        self._update = structs.replace(
            update, to_keep=to_keep, weakened=(*update.weakened, *(paths if weakened else ()))
        )

    def _drop(self, paths: Iterable[str]) -> None:
        """Frees later tasks from these files as they were."""
        self._update = structs.replace(self._update, obsolete=(*self._update.obsolete, *paths))

    def _earlier_counts(self) -> dict[str, int]:
        """How many tests each check that passes now had passed before the task, where that is known."""
        return {command: n for command, n in self._checks_before.tests_passed.items() if command in self._passed.green}

    def _earlier_counts_that_fell(self) -> dict[str, int]:
        now = self._passed.tests_passed
        return {
            command: earlier for command, earlier in self._earlier_counts().items() if now.get(command, 0) < earlier
        }

    def _verify_that_the_code_stops_no_test(
        self, changed: ChangedCheckFiles, objections: Sequence[Objection], results: dict[str, RunnerResults]
    ) -> None:
        """Asks why, if fewer of the original tests run with the new code. Any other drop in passes is only flagged."""
        now = self._passed.tests_passed
        originals_show_what_is_lost = not any(one.code_fails_originals for one in objections)
        is_explained = changed.may_alter_existing_tests and originals_show_what_is_lost
        fewer = {} if is_explained else self._earlier_counts_that_fell()
        if not fewer.keys() <= now.keys():  # No reason makes up for a check that runs no test.
            self._checks_were_weakened = True
        with_a_reason = self._reasons(changed, list(changed.files))
        if stopped := self._tests.stopped_by_the_code(changed, with_a_reason, self._earlier_counts(), results):
            self._ask_why_tests_stopped(changed, stopped)
            return
        work = self._label if self._tree.task.id else "the work"
        for command, number in self._earlier_counts().items():
            passed = f"`{command}` passed {count(number, 'test')} earlier, and"
            only_adds = command in results and not changed.may_alter_existing_tests
            if command in fewer:
                self._warnings.append(f"{passed} {now.get(command, 0)} after {work}.")
            elif only_adds and (old := now.get(command, 0) - changed.new_tests_among(results[command])) < number:
                self._warnings.append(f"{passed} {old} of those after {work}.")

    def _ask_why_tests_stopped(self, changed: ChangedCheckFiles, stopped: Sequence[Objection]) -> None:
        """A reason for a changed test file says nothing of the other tests, so only one for another file counts."""
        others = (one for one in self._declared if not any(self._covers(one, path) for path in changed.files))
        what_changed = f"{self._label} changed the code so that fewer tests run"
        if why := _as_sentences(one.reason for one in others):
            self._warnings.append(" ".join([f"{what_changed}. Its reason: {why}", *(one.problem for one in stopped)]))
        else:
            self._send_back_or_flag(f"{what_changed}, and gave no reason.", stopped)

    def _reasons(self, changed: ChangedCheckFiles, paths: Sequence[str]) -> dict[str, str]:
        """The reason that reports have given for each of these files. One for a moved file covers both its names."""
        moved = any(changed.changes[path].new == ABSENT for path in paths) and self._declared
        renames = self._tree.snapshots.renames(self._tree.candidate_with_pushed_work) if moved else {}
        other_names = renames | {new: old for old, new in renames.items()}
        return {
            path: one.reason
            for one in reversed(self._declared)
            for path in paths
            if self._covers(one, path) or self._covers(one, other_names.get(path, path))
        }

    def _covers(self, declared: ChangedTest, path: str) -> bool:
        name = declared.path.partition("::")[0]
        folders = (self._tree.root, self._tree.project) if name else ()
        places = {posixpath.normpath(folder / name) for folder in folders}
        file = str(self._tree.root / path)
        return any(
            file == place or (file.startswith(f"{place}/") and place != str(self._tree.root)) for place in places
        )


def _as_sentences(reasons: Iterable[str]) -> str:
    return " ".join(f"{one_line(reason, 400).rstrip('.')}." for reason in dict.fromkeys(reasons))
