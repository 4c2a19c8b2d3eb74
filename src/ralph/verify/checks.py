"""Running checks in the work tree."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from msgspec import structs

from ralph.events import CheckEnded, CheckStarted
from ralph.log import Log
from ralph.outcomes import Failed
from ralph.process.output import Lines, Tail
from ralph.process.runner import Command, Runner
from ralph.process.sandbox import Sandbox
from ralph.util.masking import Secrets
from ralph.util.text import keep_end, printable
from ralph.verify.check_set import Check
from ralph.workspace.base import Workspace

MAX_DETAILS_CHARS = 6000
_KEPT_OUTPUT_CHARS = 20_000
_NO_TEST_RAN = re.compile(
    r"no tests ran|\bRan 0 tests|collected 0 items|No tests? (files )?found|\b0 passing|^(#|ℹ) tests 0$"
    r"|running 0 tests|\[no test files\]",
    re.M,
)
_SOME_TEST_RAN = re.compile(r"\b[1-9]\d* (passed|passing)|\bRan [1-9]|^ok\s", re.M)
_REMEMBERED_VERDICTS = 500

Verdicts = dict[tuple[str, str], CheckEnded]


@dataclass(frozen=True)
class Shell:
    """Runs commands that the project supplies: checks, hooks and set-up."""

    runner: Runner
    timeout: float
    env: dict[str, str | None]
    interrupt: Callable[[Log], None]  # Raises if the run or the task has been stopped.
    secrets: Secrets
    sandbox: Sandbox | None
    verdicts: Verdicts | None  # If given, no check that has passed runs again on the same tree.

    def run(self, command: Command, log: Log) -> tuple[int | None, str]:
        """The exit code, or None after the time limit, and the end of the output."""
        deadline = time.monotonic() + self.timeout
        output = Tail(_KEPT_OUTPUT_CHARS)
        lines = Lines(lambda text: output.add(self.secrets.mask(text)))

        def overdue(_: int) -> bool:
            self.interrupt(log)
            return time.monotonic() > deadline

        exit_code = self.runner.run(replace(command, env=self.env | dict(command.env)), lines.feed, None, overdue)
        lines.flush()
        return exit_code, printable(str(output))

    def script(self, line: str, workspace: Workspace, log: Log) -> tuple[int | None, str]:
        """A shell command, which may run code that an agent wrote."""
        command = Command(["/bin/sh", "-c", line], workspace.project)
        with self.sandbox.confined(command, workspace.mounts()) if self.sandbox else nullcontext(command) as started:
            return self.run(started, log)

    def check(self, checks: Sequence[Check], workspace: Workspace, log: Log) -> list[CheckEnded]:
        """Runs them all, even after a failure, so that one retry can mend everything."""
        if not checks:
            return []
        for _ in range(2):  # If a check mends the work, as a formatter does, the others saw something else.
            tree, work = workspace.fingerprint(), workspace.work
            with workspace.checking(log):
                results = [self._one(check, tree, workspace, log) for check in checks]
            if failure_of(results) or workspace.work.items() <= work.items():
                break
        return results

    def _one(self, check: Check, tree: str, workspace: Workspace, log: Log) -> CheckEnded:
        verdicts = {} if self.verdicts is None else self.verdicts
        if known := verdicts.get((check.command, tree)):
            result = structs.replace(known, gates=check.gates, seconds=0)
        else:
            log(CheckStarted(check.command))
            started = time.monotonic()
            exit_code, output = self.script(check.command, workspace, log)
            seconds = time.monotonic() - started
            result = CheckEnded(check.command, exit_code == 0, check.gates, exit_code, seconds, output, tree)
            if result.passed:  # A failure may be mended where git does not look, as by installing something.
                verdicts[check.command, tree] = result
            for stale in list(verdicts)[:-_REMEMBERED_VERDICTS]:
                verdicts.pop(stale, None)
        log(result)
        return result


def failure_of(results: Sequence[CheckEnded]) -> Failed | None:
    red = [result for result in results if result.gates and not result.passed]
    if not red:
        return None
    share = max(MAX_DETAILS_CHARS // len(red), 500)
    details = "\n\n".join(f"{describe(result)}\n{keep_end(result.output.strip(), share)}".strip() for result in red)
    return Failed("checks", details, red=tuple(result.command for result in red))


def describe(result: CheckEnded) -> str:
    ending = "ran past checkTimeoutMs" if result.exit_code is None else f"failed with exit code {result.exit_code}"
    return f"The check `{result.command}` {ending}."


def ran_no_test(result: CheckEnded) -> bool:
    return bool(_NO_TEST_RAN.search(result.output)) and not _SOME_TEST_RAN.search(result.output)
