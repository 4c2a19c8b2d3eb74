"""Running checks on a task's tree, and judging the work by their results."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph.changes import Candidate, Changes, between
from ralph.errors import Halt
from ralph.events import CheckEnded, CheckStarted
from ralph.log import Log
from ralph.outcomes import Failed, Passed
from ralph.process.commands import CommandRunner
from ralph.process.runner import Command
from ralph.process.sandbox import SandboxMounts
from ralph.process.slots import Slots
from ralph.util.patterns import lazy_compile
from ralph.util.text import keep_end, listed
from ralph.verify.check_set import Check
from ralph.verify.git_in_checks import GitInChecks
from ralph.verify.reported_tests import (
    REPORT_EACH_TEST,
    WITHOUT_CACHES,
    ListingFilter,
    ReportedTests,
    runs_go_tests,
    without_passing_tap,
)
from ralph.workspace.around_checks import checks_running
from ralph.workspace.environment import with_checkouts_paths
from ralph.workspace.git import restore_command
from ralph.workspace.saved_work import is_all_undone, save_work
from ralph.workspace.task_tree import TaskTree

MAX_DETAILS_CHARS = 6000
_REMEMBERED_PASSES = 500
_PORT_IN_USE = lazy_compile(r"(address|port)( \d+)?( is| was)? already (in use|allocated)|EADDRINUSE|AddrInUse", re.I)

PassedChecks = dict[tuple[str, str], CheckEnded]  # By command, and the fingerprint of the tree.
RunnerFor = Callable[[str], CommandRunner]  # By command, since some get further variables.


class CheckResult(NamedTuple):
    exit_code: int | None  # None if it ran out of time.
    output: str
    tests: ReportedTests

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


def run_check(
    commands: CommandRunner,
    line: str,
    folder: Path,
    mounts: Callable[[], SandboxMounts],
    log: Log,
    *,
    report_each_test: bool,
) -> CheckResult:
    """Runs a shell command. It may run an agent's code, so the sandbox applies."""
    results, listing, sandbox = ReportedTests(folder), ListingFilter(), commands.sandbox

    def read(text: str) -> str:
        results.read(text)
        return listing.feed(text) if report_each_test else text

    command = Command(["/bin/sh", "-c", REPORT_EACH_TEST + line if report_each_test else line], folder)
    with sandbox.confined(command, mounts(), log) if sandbox else nullcontext(command) as confined:
        exit_code, output, _ = commands.run(confined, log, read)
    return CheckResult(exit_code, output + listing.rest(), results)


def run_in_a_slot(slots: Slots, check: Callable[[], CheckResult], log: Log) -> tuple[CheckResult, float]:
    """Gives the result and its seconds. A check that may have found its port taken by another runs again, alone."""
    while True:
        may_overlap = slots.size > 1
        with slots.held(log):
            started = time.monotonic()
            result = check()
        if result.passed or not (may_overlap and _PORT_IN_USE.search(result.output)):
            return result, time.monotonic() - started
        if slots.reduce_to_one():
            log.warn(
                "A check found its port in use, so checks now run one at a time. "
                "To have them run at once, let each choose its port by RALPH_WORKER."
            )


class _RunOfChecks(NamedTuple):
    """How each check ended, and what changed while they ran."""

    ended: list[CheckEnded]
    rewritten: Changes  # Of the task's work.
    regenerated: set[str]  # The other tracked files that they changed.
    undid_work: bool
    user_committed: bool

    @property
    def calls_for_another(self) -> bool:
        """Even a failure may, since pre-commit fails just to say that a hook has changed files."""
        may_end_differently = not self.undid_work and all(result.exit_code is not None for result in self.ended)
        if may_end_differently and (self.regenerated or self.rewritten):
            return True
        return not _failures(self.ended) and bool(self.user_committed or self.rewritten)


class CheckRunner:
    def __init__(self, tree: TaskTree, runner_for: RunnerFor, remembered: PassedChecks | None, slots: Slots) -> None:
        """With `remembered`, which workers share, no check that has passed runs again on the same files."""
        self._tree = tree
        self._runner_for = runner_for
        self._remembered = remembered
        self._slots = slots
        self._git_in_checks = GitInChecks(tree)
        self._always_regenerated: set[str] = set()  # Tracked files that differ after each run, as by a time stamp.
        self._prefix = ""  # For each command's line.
        self.results: dict[str, ReportedTests] = {}  # Of the commands that really ran in the last `run`.
        self.periods: dict[str, tuple[float, float]] = {}  # When each of those began and ended.

    def run(self, checks: Sequence[Check], log: Log, *, report_each_test: bool = False) -> list[CheckEnded]:
        """Runs them all, even after a failure, so that one retry can mend everything.

        If the files change meanwhile, some checks have seen other files, so they all run a second time.
        """
        self.results = {}
        if not checks:
            return []
        first = self._run_once(checks, log, report_each_test=report_each_test)
        if not first.calls_for_another:
            return first.ended
        second = self._run_once(checks, log, report_each_test=report_each_test)
        self._always_regenerated |= first.regenerated & second.regenerated
        if _failures(second.ended):
            return second.ended
        if second.user_committed:
            raise Halt("blocked", "A commit was made while the checks ran once more. `ralph resume` carries on.")
        if second.rewritten and self._tree.makes_commits:  # What is committed must be what a passing run began with.
            self._undo(second.rewritten, log)
        return second.ended

    def _run_once(self, checks: Sequence[Check], log: Log, *, report_each_test: bool) -> _RunOfChecks:
        tree = self._tree
        (base, work, done_report), earlier_edits = tree.candidate, tree.edits_by_checks
        ended = self._run_in_turn(checks, tree.fingerprint(), log, report_each_test=report_each_test)
        if rewritten := self._rewritten(work):  # A remembered pass would not rewrite the work again.
            self._forget_passes()
        return _RunOfChecks(
            ended,
            rewritten,
            regenerated=between(earlier_edits, tree.edits_by_checks).keys() - self._always_regenerated,
            undid_work=bool(rewritten.keys() - tree.candidate.changes.keys()),
            user_committed=bool(done_report) and tree.candidate.base != base,
        )

    def _run_in_turn(
        self, checks: Sequence[Check], fingerprint: str, log: Log, *, report_each_test: bool
    ) -> list[CheckEnded]:
        ended = []
        with checks_running(self._tree, log) as under_check:
            for check in checks:
                under_check.stage_only(self._git_in_checks.to_stage_for(check.command, under_check.stageable))
                ended.append(self.run_one(check, fingerprint, log, report_each_test=report_each_test))
                if ended[-1].exit_code is None:
                    self._tree.head.require_branch()
                    under_check.after_interrupted_check()
        return ended

    @contextmanager
    def without_caches(self) -> Iterator[None]:
        """Has checks really run, although Ralph or Go remembers that they passed on the same files."""
        self._forget_passes()
        earlier, self._prefix = self._prefix, WITHOUT_CACHES
        try:
            yield
        finally:
            self._prefix = earlier

    def _forget_passes(self) -> None:
        if self._remembered:
            self._remembered.clear()

    def _undo(self, rewritten: Changes, log: Log) -> None:
        tree, ref = self._tree, save_work(self._tree)
        undone = f"{listed(list(rewritten), 5)} changed during both runs of the checks. The last change is undone."
        if tree.git.is_ralphs_checkout:
            log.warn(f"{undone} It is saved as {ref}.")
        else:
            log.needs_user(f"{undone} If it was yours, get it back with: {restore_command(ref, rewritten)}")
        tree.apply(between(rewritten, {}), tree.candidate.done_report)

    def _rewritten(self, work: Changes) -> Changes:
        """How checks have changed or undone the work. Their own output, such as a log, is no part of it."""
        now, generated = self._tree.candidate.changes, self._tree.files.generated
        changes = between(work, now).items()
        return {path: change for path, change in changes if path in now or work[path].old or path not in generated}

    def shell(self, line: str, log: Log, *, report_each_test: bool = False) -> CheckResult:
        tree, runner = self._tree, self._runner_for(line)
        return run_check(runner, self._prefix + line, tree.project, tree.mounts, log, report_each_test=report_each_test)

    def run_one(self, check: Check, fingerprint: str, log: Log, *, report_each_test: bool = False) -> CheckEnded:
        remembered, command = {} if self._remembered is None else self._remembered, check.command
        if not report_each_test and (known := remembered.get((command, fingerprint))):
            ended = structs.replace(known, gates=check.gates, seconds=0)
        else:
            line = with_checkouts_paths(command, self._tree.git)

            def run() -> CheckResult:
                log(CheckStarted(command))
                return self.shell(line, log, report_each_test=report_each_test or runs_go_tests(line))

            (exit_code, output, results), seconds = run_in_a_slot(self._slots, run, log)
            self.results[command], self.periods[command] = results, (time.time() - seconds, time.time())
            tests = (runs_go_tests(line) and results.passed_count) or results.stated_total
            ended = CheckEnded(
                command, exit_code == 0, check.gates, exit_code, seconds, output, fingerprint, tests, results.skipped
            )
            if ended.passed:  # A failure may be mended where git does not look, as by installing something.
                remembered[command, fingerprint] = ended
            for oldest in list(remembered)[:-_REMEMBERED_PASSES]:
                remembered.pop(oldest, None)
        log(ended)
        return ended


def with_outputs(failures: Sequence[tuple[str, str]]) -> str:
    """Each failure's sentence, and the end of its output. Together they fit a prompt."""
    share = max(MAX_DETAILS_CHARS // len(failures), 500)
    ends = ((sentence, keep_end(without_passing_tap(output).strip(), share)) for sentence, output in failures)
    return "\n\n".join(f"{sentence}\n{end}".strip() for sentence, end in ends)


def judge_work(passed: Passed, checked: Candidate, results: Sequence[CheckEnded], tree: TaskTree) -> Passed | Failed:
    """Adds the results of checks that began on `checked`."""
    if failures := _failures(results):
        details = with_outputs([(describe(one), one.output) for one in failures])
        failing = tuple(one.command for one in failures)
        names = listed([f"`{command}`" for command in failing])
        headline = f"{len(failing)} checks failed: {names}.\n\n" if failing[1:] else ""
        return Failed("checks", headline + details, passed.report, failing_checks=failing)
    if tree.candidate.base == checked.base and is_all_undone(tree, checked.changes):
        return Failed("checks", "All of the work was undone while the checks ran.", passed.report)
    passing = tuple(result.command for result in results if result.passed)
    failing = tuple(result.command for result in results if not result.passed)
    no_tests = [f"The check `{one.command}` ran no test." for one in results if one.passed and one.tests_passed == 0]
    warnings = tuple(dict.fromkeys((*passed.test_warnings, *no_tests)))
    return structs.replace(
        passed,
        passing_checks=passing,
        failing_checks=failing,
        test_warnings=warnings,
        tests_passed=tests_passed(results),
        tests_skipped=tests_skipped(results),
    )


def tests_passed(results: Sequence[CheckEnded]) -> dict[str, int]:
    return {result.command: result.tests_passed for result in results if result.tests_passed}


def tests_skipped(results: Sequence[CheckEnded]) -> dict[str, int]:
    return {result.command: result.tests_skipped for result in results if result.tests_skipped}


def describe(result: CheckEnded) -> str:
    ending = "ran past checkTimeoutMs" if result.exit_code is None else f"failed with exit code {result.exit_code}"
    return f"The check `{result.command}` {ending}."


def _failures(results: Sequence[CheckEnded]) -> list[CheckEnded]:
    return [result for result in results if result.fails_the_attempt]
