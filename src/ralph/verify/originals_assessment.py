"""What the runs with the original tests have found against one attempt, and the reasons that its agents gave.

Work whose report gives a reason lands, and the user is shown it. Other work is sent back once, and then lands
as unverified.
"""

import posixpath
from collections.abc import Iterable, Sequence

from msgspec import structs

from ralph.changes import ABSENT, Entries, new_entries
from ralph.outcomes import OriginalTestsUpdate, Passed
from ralph.report import ChangedTest
from ralph.util.text import listed, one_line
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.checks import with_outputs
from ralph.verify.history import ChecksBeforeTask
from ralph.verify.original_tests import Objection
from ralph.workspace.pulled_files import pulled_work
from ralph.workspace.task_tree import TaskTree

_PUT_BACK = (
    "None is needed, since it put back what an earlier task had changed. That task's version ran as the original"
)


class SentBack(Exception):
    """The work fails the original tests, and gets one more attempt."""


class OriginalsAssessment:
    """Each step of the comparison adds to it."""

    def __init__(self, tree: TaskTree, checks_before: ChecksBeforeTask, passed: Passed) -> None:
        self.tree, self.checks_before, self.passed = tree, checks_before, passed
        self.task_label = f"Task {tree.task.id}" if tree.task.id[:1].isdecimal() else tree.task.id or "The agent"
        self.warnings: list[str] = []
        self.checks_were_weakened = passed.checks_were_weakened
        self.update = OriginalTestsUpdate()
        pulled = (ChangedTest(path, "It was pulled from a remote.") for path in pulled_work(tree))
        declared = (*passed.report.test_changes, *checks_before.declared_test_changes, *pulled)
        self._declared = [one for one in declared if one.reason]

    def files_back_at_original(self) -> Entries:
        """The files that the task has made what they were before earlier tasks changed them."""
        originals = self.checks_before.original_files
        now = new_entries(self.tree.candidate_with_kept_agent_commits.changes)
        return {path: file.entry for path, file in originals.items() if now.get(path) == file.entry}

    def excuse_restored_files(self, objections: Sequence[Objection]) -> None:
        """Putting a file back needs no reason if the earlier task's version is known to be weak, or has never passed.

        Otherwise it may be a way to delete that task's new tests.
        """
        has_passed = any(one.command in self.checks_before.passing for one in objections)
        for path in self.files_back_at_original():
            if self.checks_before.original_files[path].weakened or not has_passed:
                self._declared.append(ChangedTest(str(self.tree.root / path), _PUT_BACK))

    def as_outcome(self) -> Passed:
        return structs.replace(
            self.passed,
            test_warnings=(*self.passed.test_warnings, *self.warnings),
            checks_were_weakened=self.checks_were_weakened,
            originals=self.update,
        )

    def reasons_from_agent(self, changed: ChangedCheckFiles, paths: Sequence[str]) -> dict[str, str]:
        """The reason that reports have given for each of these files. One for a moved file covers both its names."""
        moved = any(changed.changes[path].new == ABSENT for path in paths) and self._declared
        renames = self.tree.snapshots.renames(self.tree.candidate_with_kept_agent_commits) if moved else {}
        other_names = renames | {new: old for old, new in renames.items()}
        return {
            path: one.reason
            for one in reversed(self._declared)
            for path in paths
            if self._covers(one, path) or self._covers(one, other_names.get(path, path))
        }

    def reasons_for_other_files(self, changed: ChangedCheckFiles) -> list[str]:
        return [one.reason for one in self._declared if not any(self._covers(one, path) for path in changed.files)]

    def show_reasons(
        self, changed: ChangedCheckFiles, reasons: dict[str, str], objections: Sequence[Objection], who: str = ""
    ) -> None:
        why = as_sentences(reasons.values())
        problems = " ".join(one.problem for one in objections)
        self.warnings.append(
            f"{who or self.task_label} changed {listed(list(reasons), 5)}. Its reason: {why} {problems}"
        )
        if any(one.check_cannot_fail for one in objections):  # No reason makes a check that cannot fail worth anything.
            self.checks_were_weakened = True
            self.keep_originals(changed, list(reasons), weakened=True)
        elif any(one.code_fails_originals for one in objections):  # Originals that the code still passes go on judging.
            self.drop_originals(reasons)

    def send_back_or_flag(self, what_changed: str, objections: Sequence[Objection]) -> None:
        if self.checks_before.may_retry_for_original_tests:
            raise SentBack(f"{what_changed} {with_outputs([(one.problem, one.output) for one in objections])}")
        self.checks_were_weakened = True
        self.warnings.append(" ".join([what_changed, *(one.problem for one in objections)]))

    def keep_originals(self, changed: ChangedCheckFiles, paths: Sequence[str], *, weakened: bool = False) -> None:
        """Has later tasks judged by these files as they were."""
        update = self.update
        to_keep = update.to_keep | {path: changed.changes[path].old for path in paths}
        self.update = structs.replace(
            update,
            to_keep=to_keep,
            reasons=update.reasons | self.reasons_from_agent(changed, paths),
            weakened=(*update.weakened, *(paths if weakened else ())),
        )

    def drop_originals(self, paths: Iterable[str]) -> None:
        """Frees later tasks from these files as they were."""
        self.update = structs.replace(self.update, obsolete=(*self.update.obsolete, *paths))

    def _covers(self, declared: ChangedTest, path: str) -> bool:
        name = declared.path.partition("::")[0]
        folders = (self.tree.root, self.tree.project) if name else ()
        places = {posixpath.normpath(folder / name) for folder in folders}
        file = str(self.tree.root / path)
        return any(file == place or (file.startswith(f"{place}/") and place != str(self.tree.root)) for place in places)


def as_sentences(reasons: Iterable[str]) -> str:
    return " ".join(f"{one_line(reason, 400).rstrip('.')}." for reason in dict.fromkeys(reasons))
