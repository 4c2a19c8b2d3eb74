"""Running checks on a task's tree, and judging the work by their results."""

import re
import time
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec import structs

from ralph.events import CheckEnded, CheckStarted
from ralph.log import Log
from ralph.outcomes import Failed, Verified
from ralph.process.commands import CommandRunner, Finished
from ralph.process.runner import Command
from ralph.util.text import keep_end
from ralph.verify.check_set import Check
from ralph.workspace.side_effects import checks_running
from ralph.workspace.task_tree import TaskTree

MAX_DETAILS_CHARS = 6000
_NO_TEST_RAN = re.compile(
    r"no tests ran|\bRan 0 tests|collected 0 items|No tests? (files )?found|\b0 passing|^(#|ℹ) tests 0$"
    r"|running 0 tests|\[no test files\]",
    re.M,
)
_SOME_TEST_RAN = re.compile(r"\b[1-9]\d* (passed|passing)|\bRan [1-9]|^ok\s", re.M)
_REMEMBERED_PASSES = 500

PassedChecks = dict[tuple[str, str], CheckEnded]  # By command, and the fingerprint of the tree.


class CheckRunner:
    def __init__(self, tree: TaskTree, commands: CommandRunner, passed: PassedChecks | None) -> None:
        """With `passed`, which workers share, no check that has passed runs again on the same files."""
        self._tree = tree
        self._commands = commands
        self._passed = passed

    def run(self, checks: Sequence[Check], log: Log) -> list[CheckEnded]:
        """Runs them all, even after a failure, so that one retry can mend everything."""
        if not checks:
            return []
        for _ in range(2):  # If a check rewrites the work, as a formatter does, the others saw something else.
            fingerprint, work = self._tree.fingerprint(), self._tree.candidate.changes
            with checks_running(self._tree, log):
                results = [self.run_one(check, fingerprint, log) for check in checks]
            if _failures(results) or self._tree.candidate.changes.items() <= work.items():
                break
        return results

    def shell(self, line: str, log: Log) -> Finished:
        """Runs a shell command in the project. It may run an agent's code, so the sandbox applies."""
        command, sandbox = Command(["/bin/sh", "-c", line], self._tree.project), self._commands.sandbox
        with sandbox.confined(command, self._tree.mounts()) if sandbox else nullcontext(command) as confined:
            return self._commands.run(confined, log)

    def run_one(self, check: Check, fingerprint: str, log: Log) -> CheckEnded:
        passed = {} if self._passed is None else self._passed
        if known := passed.get((check.command, fingerprint)):
            result = structs.replace(known, gates=check.gates, seconds=0)
        else:
            log(CheckStarted(check.command))
            started = time.monotonic()
            exit_code, output, _ = self.shell(check.command, log)
            seconds = time.monotonic() - started
            result = CheckEnded(check.command, exit_code == 0, check.gates, exit_code, seconds, output, fingerprint)
            if result.passed:  # A failure may be mended where git does not look, as by installing something.
                passed[check.command, fingerprint] = result
            for oldest in list(passed)[:-_REMEMBERED_PASSES]:
                passed.pop(oldest, None)
        log(result)
        return result


def judge(work: Verified, results: Sequence[CheckEnded], tree: TaskTree) -> Verified | Failed:
    """Adds the results to `work`. If a check that gates has failed, the agent's report of completion is dropped."""
    if failures := _failures(results):
        tree.record_completion(None)
        share = max(MAX_DETAILS_CHARS // len(failures), 500)
        details = "\n\n".join(f"{describe(one)}\n{keep_end(one.output.strip(), share)}".strip() for one in failures)
        return Failed("checks", details, work.report, reported=True, red=tuple(one.command for one in failures))
    green = tuple(result.command for result in results if result.passed)
    red = tuple(result.command for result in results if not result.passed)
    no_tests = [f"The check `{result.command}` ran no test." for result in results if _ran_no_test(result)]
    return Verified(work.report, green, red, tuple(dict.fromkeys((*work.flags, *no_tests))))


def describe(result: CheckEnded) -> str:
    ending = "ran past checkTimeoutMs" if result.exit_code is None else f"failed with exit code {result.exit_code}"
    return f"The check `{result.command}` {ending}."


def _failures(results: Sequence[CheckEnded]) -> list[CheckEnded]:
    return [result for result in results if result.gates and not result.passed]


def _ran_no_test(result: CheckEnded) -> bool:
    return bool(_NO_TEST_RAN.search(result.output)) and not _SOME_TEST_RAN.search(result.output)
