"""Judging a task's code by the originals of the tests and settings that earlier tasks have changed.

An original judges the rest of the run once a task has moved or removed a test or changed a setting, or, if open tasks
have `checks`, changed test data or added a skip. That stops when a task's code fails it with a reason, or when it fails
even without a task's work.

A task's own `checks` also run with the tests, data and scripts that earlier tasks have changed, as they were, but not
with earlier settings. A failure there needs a reason from either task, and costs a call if the earlier one gave none.
Finished tasks' own `checks` also judge a task that changes tests or settings which they may use.
"""

from collections.abc import Sequence

from msgspec import structs

from ralph.changes import Change, new_entries, old_entries
from ralph.log import Log
from ralph.store.keys import OriginalFile
from ralph.util.text import listed
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.original_tests import Objection, OriginalTests
from ralph.verify.originals_assessment import OriginalsAssessment

_EARLIER = "with the originals of what earlier tasks changed"


class EarlierOriginals:
    def __init__(
        self, assessment: OriginalsAssessment, tests: OriginalTests, runner: CleanCheckoutRunner, log: Log
    ) -> None:
        self._assessment, self._tests, self._runner, self._log = assessment, tests, runner, log
        self._tree, self._checks_before, self._passed = assessment.tree, assessment.checks_before, assessment.passed

    def verify(self, own: ChangedCheckFiles) -> None:
        """`own` is what this task has changed."""
        self._drop_originals_of_moved_tests(own)
        self._verify_the_runs_checks(own)
        self._verify_the_tasks_checks()

    def _drop_originals_of_moved_tests(self, own: ChangedCheckFiles) -> None:
        """Lets a reason for a file cover the originals that earlier tasks moved into it, which the agent cannot see."""
        originals = self._checks_before.original_files if self._assessment.update.obsolete else {}
        earlier = self.changes_since(originals, ())
        places = [
            place for path in self._assessment.update.obsolete for place in earlier.that_moved_into(own.files[path])
        ]
        self._assessment.drop_originals(place for place in places if not originals[place].weakened)

    def _verify_the_runs_checks(self, own: ChangedCheckFiles) -> None:
        """Makes sure that the work does not break what an earlier task has stopped the checks from looking at."""
        commands = [command for command in self._passed.passing_checks if command in self._checks_before.passing]
        files = {
            path: file
            for path, file in self._checks_before.original_files.items()
            if path not in self._assessment.update.obsolete
        }
        earlier = self.changes_since(files, commands)
        objections = self._run_earlier_originals(earlier, own, commands) if earlier.files else []
        caused = self._caused_by_this_task(earlier, objections) if objections else []
        weakened = [path for path, file in files.items() if file.weakened]
        if not weakened:  # A finished task's check may need what that task added to the file.
            objections = [
                one for one in objections if one in caused or one.command not in self._checks_before.of_done_tasks
            ]
        if not objections and not (weakened and self._tests.commands_that_cannot_run):
            self._assessment.update = structs.replace(self._assessment.update, met=tuple(files))
        elif caused:
            self._require_a_reason(earlier, list(earlier.files), caused)
        elif weakened:
            self._assessment.warnings.append(
                f"Work is unverified while it fails the originals of {listed(weakened, 5)}, which an agent changed. "
                "Put them back, or commit an edit of your own to each to accept it."
            )
        else:
            # Newer tests may need a newer setting, which says nothing against the original tests.
            stale = [path for path, file in earlier.files.items() if file.role == "setting"] or list(files)
            self._log.warn(f"The originals of {listed(stale, 5)} failed before this task too, so they are dropped.")
            self._assessment.drop_originals(stale)
            self._verify_the_runs_checks(own)

    def _verify_the_tasks_checks(self) -> None:
        """The task's own checks did not run on earlier work, so nothing has yet judged what that did to their tests.

        Settings stay as they are, since an earlier task may have been meant to make these checks possible.
        """
        task, settled = self._tree.task, {*self._assessment.update.obsolete, *self._assessment.update.weakened}
        own = (*task.checks, *task.epic_checks)
        commands = [one for one in self._passed.passing_checks if one in own and one not in self._checks_before.passing]
        files = {path: file for path, file in self._checks_before.original_files.items() if path not in settled}
        if not (commands and files):
            return
        earlier = self.changes_since(files, commands)
        paths = [path for path, file in earlier.files.items() if file.role != "setting" and not file.is_added]

        def objections_with(restored: list[str]) -> list[Objection]:
            return self._tests.objections(earlier, restored, commands, {}, _EARLIER) if restored else []

        reasons = {path: files[path].reason for path in paths if files[path].reason and not files[path].weakened}
        unexplained = [path for path in paths if path not in reasons]
        if objections := objections_with(unexplained):
            self._require_a_reason(earlier, unexplained, objections)
        elif objections := objections_with(paths):
            self._assessment.show_reasons(earlier, reasons, objections, "An earlier task")

    def _require_a_reason(self, earlier: ChangedCheckFiles, paths: list[str], objections: Sequence[Objection]) -> None:
        if reasons := self._assessment.reasons_from_agent(earlier, paths):
            self._assessment.show_reasons(earlier, reasons, objections)
            return
        work = self._tree.task.id or "this work"
        self._assessment.send_back_or_flag(
            f"An earlier task changed {listed(paths, 5)}, which hides that {work} fails it.", objections
        )
        self._assessment.keep_originals(earlier, paths, weakened=True)

    def changes_since(self, originals: dict[str, OriginalFile], commands: Sequence[str]) -> ChangedCheckFiles:
        now = new_entries(self._tree.candidate_with_kept_agent_commits.changes)
        changes = {path: Change(file.entry, now.get(path, file.committed)) for path, file in originals.items()}
        return ChangedCheckFiles(
            self._tree, {path: one for path, one in changes.items() if one.old != one.new}, commands
        )

    def _run_earlier_originals(
        self, earlier: ChangedCheckFiles, own: ChangedCheckFiles, commands: Sequence[str]
    ) -> list[Objection]:
        """Runs the commands with the originals of what earlier tasks changed, and gives the failures.

        The task's own changes to the checks are put back too, since the earlier originals need not fit them.
        Those whose originals the code is known to fail stay, as they have been dealt with.
        """
        stay = {
            *self._assessment.update.obsolete,
            *self._assessment.update.weakened,
            *self._assessment.files_back_at_original(),
        }
        put_back = {path: file.change for path, file in own.files.items() if path not in stay}
        both = ChangedCheckFiles(self._tree, put_back | earlier.changes, commands) if put_back else earlier
        return self._tests.objections(both, both.files, commands, {}, _EARLIER)

    def _caused_by_this_task(self, earlier: ChangedCheckFiles, objections: Sequence[Objection]) -> list[Objection]:
        base = (
            old_entries(self._tree.candidate_with_kept_agent_commits.changes)
            | self._assessment.files_back_at_original()
            | earlier.restored(earlier.files)
        )
        variant = self._runner.tree_variant_with("before the task, with the original tests", base)
        results = self._runner.run(variant, [one.command for one in objections], self._log)
        return [one for one in objections if results[one.command].passed]
