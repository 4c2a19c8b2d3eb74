"""Judging a task's code by the tests and the settings as they were before it changed them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from ralph.changes import Entries, Entry, old_entries
from ralph.log import Log
from ralph.task import Task, names_file
from ralph.util.text import count, last_error_line, listed, one_line
from ralph.verify import definitions
from ralph.verify.changed_checks import ChangedCheckFiles
from ralph.verify.check_files import is_linter
from ralph.verify.checks import CheckResult
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.reported_tests import ReportedTests
from ralph.workspace.task_tree import TaskTree

_ORIGINALS = "with the original tests"
OLD_SETTINGS = "with the old settings"
_TOO_LITTLE_COVERAGE = re.compile(r"coverage.*(not reached|less than|threshold|not meet)", re.I)
_ONLY_LOOKS_AT_FILES = re.compile(r"(! *)?(grep|test|\[|ls|cat|diff|cmp) [^|;&]*")
_ASKS_FOR_REMOVAL = re.compile(r"(?<!not )(?<!n't )(?<!never )\b(remove|delete|drop)\b", re.I)
_MOST_RENAMES_COMPARED = 200


class Objection(NamedTuple):
    """How one check objects to the code, once the originals are back."""

    command: str
    problem: str  # One sentence.
    output: str = ""
    check_cannot_fail: bool = False  # As it is now, the check runs no test, or ignores those that fail.
    code_fails_originals: bool = True  # Otherwise the code passes the originals, and some of them no longer run.


class OriginalTests:
    def __init__(self, tree: TaskTree, runner: CleanCheckoutRunner, passed_before: Collection[str], log: Log) -> None:
        self._tree, self._runner, self._passed_before, self._log = tree, runner, passed_before, log
        self.commands_that_cannot_run: set[str] = set()  # In a clean checkout.
        self._results: dict[tuple[str, frozenset[tuple[str, Entry]]], CheckResult] = {}  # By command and entries.

    def objections(
        self,
        changed: ChangedCheckFiles,
        paths: Collection[str],
        commands: Sequence[str],
        now: dict[str, ReportedTests],
        name: str = _ORIGINALS,
    ) -> list[Objection]:
        """Runs the commands with these files restored. A test that is no longer among `now` counts too."""
        commands = [command for command in commands if self._has_an_original(command, changed)]
        self.commands_that_cannot_run.update(filter(self._runner.is_known_to_fail, commands))
        commands = [command for command in commands if command not in self.commands_that_cannot_run]
        settings = [path for path in paths if changed.files[path].role in ("setting", "script")]
        linters = [
            command for command in commands if is_linter(command) and not (command in now and now[command].passed_count)
        ]
        found: list[Objection] = []
        for restored, group in (
            (paths, [command for command in commands if command not in linters]),
            (set(settings).intersection(changed.may_alter_existing_tests), linters),
        ):
            for command, result in self._run(name, changed.restored(restored), group if restored else ()).items():
                found += self._objections_of(
                    command, result, now.get(command), changed, restores_settings=bool(settings)
                )
        return found

    def stopped_by_the_code(
        self,
        changed: ChangedCheckFiles,
        with_a_reason: Collection[str],
        passed_earlier: dict[str, int],
        now: dict[str, ReportedTests],
    ) -> list[Objection]:
        """Finds the commands that run fewer of the original tests with the new code than with the old.

        Code can skip tests, or end their run early. Both runs are in the clean checkout, so only the code differs.
        The tests of the files `with_a_reason` may go.
        """
        if any(not change.new and _asks_to_remove(self._tree.task, path) for path, change in changed.changes.items()):
            return []  # Its tests, or those that were made for each such file, go with it.
        commands = [command for command in passed_earlier if not self._runner.is_known_to_fail(command)]
        after = self._run(_ORIGINALS, changed.restored(changed.files), commands)
        fewer = [
            command
            for command, one in after.items()
            if one.tests.passed_count + len(one.tests.failed) < passed_earlier[command]
        ]
        excused = {name for path in with_a_reason for name in changed.files[path].bodies_before}
        return [
            Objection(command, _no_longer_runs(command, gone), code_fails_originals=False)
            for command, before in self._run("before the task", old_entries(changed.changes), fewer).items()
            if (gone := _tests_that_stopped(before.tests, after[command], now.get(command), excused))
        ]

    def failing_with_originals(
        self, changed: ChangedCheckFiles, settings: Collection[str], now: dict[str, ReportedTests]
    ) -> set[str]:
        """The tests that fail with these settings as they were, under those commands that name each test."""
        named = (command for command, tests in now.items() if tests.passed and tests.names_every_passed_test())
        commands = [command for command in named if not self._runner.is_known_to_fail(command)]
        results = self._run(OLD_SETTINGS, changed.restored(settings), commands)
        return {name for one in results.values() for name in one.tests.failed}

    def _run(self, name: str, entries: Entries, commands: Sequence[str]) -> dict[str, CheckResult]:
        """Runs the commands on the work with these entries in it, unless they have run on that already."""
        key = frozenset(entries.items())
        if new := [command for command in commands if (command, key) not in self._results]:
            results = self._runner.run_without_stale_output(name, entries, new, self._log)
            self._results |= {(command, key): result for command, result in results.items()}
        return {command: self._results[command, key] for command in commands}

    def _has_an_original(self, command: str, changed: ChangedCheckFiles) -> bool:
        """Whether the check can judge with the old files. A task's own may name one that the task was to write."""
        if command in self._passed_before:
            return True
        added = (PurePosixPath(path).name for path, file in changed.files.items() if file.is_added)
        return not (_ONLY_LOOKS_AT_FILES.fullmatch(command) or any(name in command for name in added))

    def _objections_of(
        self,
        command: str,
        result: CheckResult,
        now: ReportedTests | None,
        changed: ChangedCheckFiles,
        *,
        restores_settings: bool,
    ) -> Iterator[Objection]:
        then = result.tests
        runs_no_test = now and not now.passed_count and (then.passed_count or then.failed)
        check_cannot_fail = bool(runs_no_test or (now and (now.failed or now.reports_failures)))
        had_nothing_to_run = then.stated_total == 0 and not then.failed and command not in self._passed_before
        only_passed = then.passed_count and not (then.failed or restores_settings)
        lacks_only_coverage = only_passed and _TOO_LITTLE_COVERAGE.search(result.output)
        if not (result.passed or (had_nothing_to_run and _says_no_tests(result)) or lacks_only_coverage):
            if self._runner.passes_in_clean_checkout(command, self._log, or_before_the_task=True):
                why = (
                    listed(sorted(then.failed), 5)
                    or one_line(last_error_line(result.output), 300)
                    or "it printed nothing"
                )
                problem = f"With the originals, `{command}` fails: {why.rstrip('.:')}."
                yield Objection(command, problem, result.output, check_cannot_fail)
            else:
                self.commands_that_cannot_run.add(command)
        elif now and (gone := self._tests_that_are_gone(then, now, changed)):
            yield Objection(command, _no_longer_runs(command, gone), "", check_cannot_fail, code_fails_originals=False)

    def _tests_that_are_gone(self, then: ReportedTests, now: ReportedTests, changed: ChangedCheckFiles) -> str:
        tests = [file for file in changed.files.values() if file.role == "test"]
        dropped = [file for file in tests if not file.change.new and _asks_to_remove(self._tree.task, file.path)]
        excused = {name for file in dropped for name in definitions.bodies(file.old)}
        if not (then.names_every_passed_test() and now.names_every_passed_test()):
            fewer = then.passed_count - now.passed_count
            return count(fewer, "test") if fewer > 0 and not dropped else ""
        old, new = changed.names_before_and_after()
        bodies = definitions.bodies("\n".join(file.new for file in tests))
        gone, appeared = then.passed - now.passed, now.passed - then.passed
        for name in list(gone)[:_MOST_RENAMES_COMPARED]:
            may_be_renamed = not new[name] or new[name] < old[name]
            own = [file.bodies_before[name] for file in tests if name in file.bodies_before]
            if name in excused or (may_be_renamed and _take_new_names(name, gone[name], appeared, own, bodies)):
                del gone[name]
        return listed(sorted(gone), 5)


def _tests_that_stopped(before: ReportedTests, after: CheckResult, now: ReportedTests | None, excused: set[str]) -> str:
    """Names or counts the original tests that passed with the old code, and that do not run `after` the change."""
    if not (before.names_every_passed_test() and after.tests.names_every_passed_test()):
        fewer = before.passed_count - after.tests.passed_count
        return count(fewer, "test") if fewer > 0 and after.passed else ""
    gone = before.passed - after.tests.passed
    if not after.passed:  # One failure can keep other tests from running, so they count if the new tests run them.
        gone = gone & (before.passed - now.passed) if now and now.names_every_passed_test() else Counter()
    return listed(sorted(gone.keys() - after.tests.failed - excused), 5)


def _no_longer_runs(command: str, tests: str) -> str:
    return f"`{command}` no longer runs what passed before: {tests}."


def _asks_to_remove(task: Task, path: str) -> bool:
    """Whether the task names the file, and its title opens with a word for removing, or that sentence has one."""
    sentences = re.split(r"\n|(?<=[.;!?])\s", task.text)
    in_its_sentence = any(names_file(one, path) and _ASKS_FOR_REMOVAL.search(one) for one in sentences)
    return in_its_sentence or (task.names(path) and bool(_ASKS_FOR_REMOVAL.match(task.title)))


def _says_no_tests(result: CheckResult) -> bool:
    """Whether there was nothing to run, rather than something that failed or could not be loaded."""
    return not re.search(r"\b\d+ errors?\b|\b[1-9]\d* fail|\bFAIL|[#ℹ] fail +[1-9]|\bnot ok\b", result.output)


def _take_new_names(
    name: str, times: int, appeared: Counter[str], old: Sequence[set[str]], new: dict[str, set[str]]
) -> bool:
    """Whether the tests of one name run under others now: names much like it, or tests that have all of their lines.

    `old` has the lines of each, since several files may have had a test of that name.
    """
    taken: Counter[str] = Counter()
    for other in list(appeared)[:_MOST_RENAMES_COMPARED]:
        bare, other_bare = (re.sub(r"^test[_ ]?|\.test\.\w+$", "", each.lower()) for each in (name, other))
        is_alike = bare in other_bare or SequenceMatcher(None, bare, other_bare).ratio() >= 0.8
        if is_alike or any(definitions.is_renamed(name, lines, other, new.get(other, set())) for lines in old):
            taken[other] = min(appeared[other], times - taken.total())
        if taken.total() == times:
            appeared.subtract(taken)
            return True
    return False
