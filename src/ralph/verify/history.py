"""What a run remembers of the checks as they were, so that one task's changes to them cannot excuse the next."""

from typing import NamedTuple

from msgspec import Struct, structs

from ralph.changes import ABSENT, Change, Changes, Entries, combined
from ralph.outcomes import Continued, Landed, Passed
from ralph.report import ChangedTest
from ralph.store.keys import COMMITTED_SO_FAR, ORIGINAL_FILES, WEAKENED_FILE, OriginalFile, WeakenedFile
from ralph.store.tree_store import Key, TreeStore
from ralph.task import Task
from ralph.workspace.task_tree import TaskTree

_REMEMBERED_COMMITS = 200


class ChecksBeforeTask(Struct, frozen=True):
    """What is known of the checks from before the task, against which its work is compared."""

    passing: tuple[str, ...] = ()  # The checks that passed before the task.
    of_done_tasks: tuple[str, ...] = ()  # Those of them that belong to finished tasks.
    later_tasks_have_checks: bool = False  # Of their own, which cannot judge this task's changes to their files yet.
    tests_passed: dict[str, int] = {}  # How many tests each of them passed, where that is known.
    tests_skipped: dict[str, int] = {}
    original_files: dict[str, OriginalFile] = {}  # Of those that earlier tasks may have weakened.
    committed_by_earlier_rounds: Changes = {}  # Of this task.
    declared_test_changes: tuple[ChangedTest, ...] = ()  # By the task's earlier reports.
    may_retry_for_original_tests: bool = False

    def all_changes_of_task(self, tree: TaskTree) -> Changes:
        """Those that it has committed or pushed, and those in its tree."""
        return combined(self.committed_by_earlier_rounds, tree.candidate_with_kept_agent_commits.changes)


class _Counts(NamedTuple):
    """Of one commit's tests, by command."""

    passed: dict[str, int]
    skipped: dict[str, int]


class VerificationHistory:
    """Records how many tests each commit passed, and the originals of test files that tasks have changed.

    An original holds only while its file is as Ralph last committed it. Any later edit is the user's decision.
    That of a weakened file holds on every branch that has the file so, wherever the run works.
    """

    def __init__(self, store: TreeStore | None) -> None:
        """Without `store`, it stores nothing."""
        self._store = store
        self._files = (store and store.get(ORIGINAL_FILES)) or {}
        self._counts: dict[str, _Counts] = {}  # By commit.
        self.any_checks_were_weakened = False

    def for_attempt(self, tree: TaskTree, task: Task) -> ChecksBeforeTask:
        base, committed = tree.candidate.base, self._committed(task)
        now, counts = _entries(tree, base, list(committed)), self._counts_at(base)
        return ChecksBeforeTask(
            tests_passed=counts.passed,
            tests_skipped=counts.skipped,
            original_files=self._still_as_committed(tree, base),
            committed_by_earlier_rounds={path: change for path, change in committed.items() if now[path] == change.new},
        )

    def record_counts(self, commit: str, passed: dict[str, int], skipped: dict[str, int]) -> None:
        self._counts[commit] = _Counts(passed, skipped)
        for oldest in list(self._counts)[:-_REMEMBERED_COMMITS]:
            del self._counts[oldest]

    def record_landed(self, landed: Landed, task: Task, tree: TaskTree, base: str) -> Landed:
        """Records work that has landed on `base`. It is unverified unless the originals of weakened checks pass."""
        accepted, commit = landed.accepted, landed.commit
        if isinstance(accepted, Continued):
            self._record_unfinished(task, tree, base, commit)
            return landed
        earlier = self._still_as_committed(tree, base)
        files = {path: file for path, file in earlier.items() if path not in accepted.originals.obsolete}
        unmet = [path for path, file in files.items() if file.weakened and path not in accepted.originals.met]
        accepted = structs.replace(accepted, checks_were_weakened=accepted.checks_were_weakened or bool(unmet))
        self.any_checks_were_weakened |= accepted.checks_were_weakened
        if commit:
            self._store_originals(self._with_changes_of(accepted, files, tree, commit))
            self._share_weakened({path: earlier[path] for path in earlier.keys() - files.keys()}, tree, commit)
            files_explain_it = unmet or accepted.originals.weakened  # Then their originals judge later tasks.
            counts = self._counts_at(base).passed if accepted.checks_were_weakened and not files_explain_it else {}
            self.record_counts(commit, accepted.tests_passed | counts, accepted.tests_skipped)
            self._store_committed(task, {})
        return structs.replace(landed, accepted=accepted)

    def run_completed(self) -> None:
        """Forgets the originals that no work has failed. The others hold until the user has dealt with them."""
        self._store_originals({path: file for path, file in self._files.items() if file.weakened})

    def _counts_at(self, commit: str) -> _Counts:
        return self._counts.get(commit) or _Counts({}, {})

    def _still_as_committed(self, tree: TaskTree, commit: str) -> dict[str, OriginalFile]:
        shared = tree.user_folder_store.get_all(WEAKENED_FILE).values() if self._store else ()
        # A file is absent from other branches too, and there that does not mean that it was deleted.
        files = [(path, file) for path, file, since in shared if file.committed or tree.git.is_ancestor(since, commit)]
        files += self._files.items()
        now = _entries(tree, commit, [path for path, _ in files])
        return {path: file for path, file in files if now[path] == file.committed}

    def _share_weakened(self, obsolete: dict[str, OriginalFile], tree: TaskTree, commit: str) -> None:
        store = tree.user_folder_store
        store.remove(*(_key_of(path, file) for path, file in obsolete.items()))
        for path, file in self._files.items() if self._store else ():
            if file.weakened and not store.get(key := _key_of(path, file)):
                store.set(key, WeakenedFile(path, file, commit))

    def _with_changes_of(
        self, accepted: Passed, files: dict[str, OriginalFile], tree: TaskTree, commit: str
    ) -> dict[str, OriginalFile]:
        originals = accepted.originals.to_keep | {path: file.entry for path, file in files.items()}
        weakened = {*accepted.originals.weakened, *(path for path, file in files.items() if file.weakened)}
        now = _entries(tree, commit, list(originals))
        changed = {path: entry for path, entry in originals.items() if entry != now[path]}
        reasons = {path: file.reason for path, file in files.items() if path not in accepted.originals.to_keep}
        reasons |= accepted.originals.reasons
        return {
            path: OriginalFile(entry, now[path], path in weakened, reasons.get(path, ""))
            for path, entry in changed.items()
        }

    def _record_unfinished(self, task: Task, tree: TaskTree, base: str, commit: str | None) -> None:
        if commit:
            changes = tree.snapshots.compare(base, commit)
            self._store_committed(task, combined(self._committed(task), changes))
            self.record_counts(commit, *self._counts_at(base))
            moved = {
                path: self._files[path]._replace(committed=changes[path].new) for path in changes.keys() & self._files
            }
            self._store_originals(self._files | moved)

    def _committed(self, task: Task) -> dict[str, Change]:
        return (self._store and not task.id and self._store.get(COMMITTED_SO_FAR.of(task.key))) or {}

    def _store_committed(self, task: Task, changes: Changes) -> None:
        if self._store and not task.id:
            self._store.set(COMMITTED_SO_FAR.of(task.key), changes or None)

    def _store_originals(self, files: dict[str, OriginalFile]) -> None:
        if self._store and files != self._files:
            self._store.set(ORIGINAL_FILES, files or None)
        self._files = files


def _entries(tree: TaskTree, commit: str, paths: list[str]) -> Entries:
    found = tree.snapshots.entries_in(commit, paths) if paths else {}
    return {path: found.get(path, ABSENT) for path in paths}


def _key_of(path: str, file: OriginalFile) -> Key[WeakenedFile]:
    return WEAKENED_FILE.of(ascii((path, file.committed)))
