"""The worker of `ralph review`. After its agent's call, it runs the command of each finding, which should fail."""

import re

from ralph.calls.client import RewritePrompt
from ralph.engine.context import AttemptSpec
from ralph.engine.read_only_worker import ReadOnlyWorker
from ralph.errors import Refusal
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.outcomes import AttemptOutcome, Drafted, Failed
from ralph.task import Task
from ralph.util.files import remove
from ralph.util.text import one_line
from ralph.verify.check_set import Check
from ralph.work.findings import MAX_COMMAND_CHARS, MAX_FINDINGS, decode_findings, encode_findings
from ralph.workspace.git import nul_split

# What shells, interpreters and test runners print when they never reach the project's code.
_DID_NOT_START = re.compile(
    r"^\S*sh: .*(not found|[Ss]yntax error|cannot open).*|^.*(No module named|can't open file|Cannot find module).*"
    r"|^.*(file or directory not found|no tests ran|No test files found|Missing script|No rule to make target).*"
    r'|^  File "<(string|stdin)>", line \d+$|^[= ]*\d+ deselected in .*',
    re.M,
)


class BranchReviewer(ReadOnlyWorker):
    _installed: frozenset[str] = frozenset()  # The untracked paths that the set-up made.

    def prepare_for_task(self, log: Log) -> None:
        super().prepare_for_task(log)
        self._installed = self._untracked()

    def attempt(self, spec: AttemptSpec, log: Log, rewrite_prompt: RewritePrompt) -> AttemptOutcome:
        """Gives the agent's findings, with the `why_unconfirmed` of each filled in."""
        if not isinstance(outcome := super().attempt(spec, log, rewrite_prompt), Drafted):
            return outcome
        try:
            findings = decode_findings(outcome.text)
        except Refusal as refusal:
            return Failed("report", str(refusal))
        for finding in findings[:MAX_FINDINGS]:
            finding.why_unconfirmed = self._why_unconfirmed(finding.command, spec.assignment.task, log)
        if self.set_up_failure and not all(finding.why_unconfirmed for finding in findings[:MAX_FINDINGS]):
            log.needs_user(
                "An install in the reviewed copy failed, so a finding's command may fail for that reason.", "review"
            )
        return Drafted(encode_findings(findings), finished=True)

    def _why_unconfirmed(self, command: str | None, task: Task, log: Log) -> str:
        if not command:
            return "The reviewer gave no command that shows it."
        if len(command) > MAX_COMMAND_CHARS:
            return f"Its command is over the limit of {MAX_COMMAND_CHARS:,} characters."
        if self.set_up_failure and self.context.client.settings.config.setup:
            return f"The setup command failed, so Ralph did not run `{one_line(command)}`."
        if str(self.tree.root) in command:
            return "Its command names the path of the copy, which is now removed."
        self._restore(task, log)
        [result] = self.check([Check.advisory(command)], log)
        return _why_result_proves_nothing(result, self.set_up_failure)

    def _restore(self, task: Task, log: Log) -> None:
        """Undoes what the agent or an earlier command has left, with the files that git ignores."""
        self.tree.end_task()
        self.tree.git("reset", "--quiet", "--hard", self.commit)
        for path in self._untracked() - self._installed:
            remove(self.tree.root / path)
        self.tree.begin_task(task, log)

    def _untracked(self) -> frozenset[str]:
        return frozenset(nul_split(self.tree.git("ls-files", "-z", "--others", "--directory")))


def _why_result_proves_nothing(result: CheckEnded, set_up_failure: str) -> str:
    command = f"`{one_line(result.command)}`"
    if result.passed:
        return f"{command} passes on the branch."
    if result.exit_code is None:
        return f"{command} ran past checkTimeoutMs."
    own_output = result.output.removesuffix(set_up_failure)
    if sign := _DID_NOT_START.search(own_output):
        return f"{command} could not run: {one_line(sign[0])}"
    return f"{command} could not run, and exited with {result.exit_code}." if result.exit_code in (126, 127) else ""
