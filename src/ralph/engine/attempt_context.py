"""The tree in which a worker's attempts happen, and the means that they have there."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from ralph.backlog.guard import EditGuard
from ralph.calls.client import AgentClient
from ralph.engine.set_up import SetUp
from ralph.events import CheckEnded
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.lock import TREE_VARIABLE
from ralph.process.slots import Slots
from ralph.prompts import Prompts
from ralph.verify.backlog_and_config import complaint_about_backlog_or_config
from ralph.verify.check_set import Check
from ralph.verify.checks import CheckRunner, PassedChecks
from ralph.verify.clean_checkout_runner import CleanCheckoutRunner
from ralph.verify.clean_tree_checks import asks_for_a_clean_tree
from ralph.verify.command_text import text_run_by
from ralph.verify.current_output import run_on_current_output
from ralph.verify.detect import detect_checks
from ralph.verify.detect_optional import detect_optional_checks
from ralph.workspace.environment import checkout_variables, venv_variables
from ralph.workspace.generated_files import WrittenByChecks
from ralph.workspace.task_tree import TaskTree


class SharedChecks(NamedTuple):
    """What the workers of a parallel run share, so that they run no check twice and not too many at once."""

    remembered_passes: PassedChecks  # A lone worker remembers none, since a second run is what shows a flaky check.
    slots: Slots
    output: WrittenByChecks


class AttemptContext:
    def __init__(
        self,
        tree: TaskTree,
        client: AgentClient,
        prompts: Prompts,
        guard_edits: EditGuard,
        worker_number: int,
        shared: SharedChecks | None = None,
    ) -> None:
        """`worker_number` is 0 in the user's folder."""
        passed, self.check_slots, check_output = shared or (None, Slots(1), WrittenByChecks(set(), {}))
        tree.files.generated.check_output.share(check_output)
        self.tree, self.client, self.prompts, self.guard_edits = tree, client, prompts, guard_edits
        config, users_root = client.settings.config, tree.git.user_git.root
        self.env: dict[str, str | None] = {
            "RALPH_RUN_ID": tree.git.run_id,
            "RALPH_WORKER": str(worker_number),
            TREE_VARIABLE: str(users_root),
        }
        if worker_number:  # TICKETS_DIR points at the user's folder. Agents must not get the Temporal key.
            self.env |= {"TICKETS_DIR": None, "TEMPORAL_API_KEY": None}
        if tree.git.is_ralphs_checkout:
            checks = client.settings.options.checks or config.checks or ["make test"]  # Or whichever is detected.
            commands = text_run_by("\n".join([*checks, *(config.optional_checks or ())]), tree.users_project)
            self.env |= checkout_variables(tree.root, users_root, tree.users_project, commands)
        seconds = config.check_timeout_ms / 1000
        self.commands = CommandRunner(client.runner, seconds, self.env, client.sandbox, client.control.raise_if_stopped)
        self.check_runner = CheckRunner(tree, self._runner_for, passed, self.check_slots)
        self.clean_checkout_runner = CleanCheckoutRunner(tree, self._runner_for, self.check_slots)
        self._is_detected: dict[str, bool] = {}
        self.set_up = SetUp(tree, self.check_runner, config.setup, client.sandbox) if worker_number else None

    def set_up_if_needed(self, log: Log) -> None:
        """Installs what a checkout needs, if that has changed. The user's own folder is theirs to prepare."""
        if self.set_up:
            self.set_up.run_if_needed(log)
            if self.tree.git.is_ralphs_checkout:
                self.env |= venv_variables(self.tree.project / ".venv", self.env.get("PATH"))

    def check(self, checks: Sequence[Check], log: Log, *, report_each_test: bool = False) -> list[CheckEnded]:
        self.set_up_if_needed(log)
        if checks and self.tree.makes_commits:
            output = self.clean_checkout_runner.build_output
            results = run_on_current_output(checks, self.check_runner, output, log, report_each_test=report_each_test)
        else:
            results = self.check_runner.run(checks, log, report_each_test=report_each_test)
        results = [self._advisory_if_backlog_or_config_fails_it(self._as_on_a_commit(one, log), log) for one in results]
        self.clean_checkout_runner.order.record(results)
        if not (failure := self.set_up and self.set_up.failure):
            return results
        return [r if r.passed else structs.replace(r, output=f"{r.output}\nBefore that, {failure}") for r in results]

    def complaint_about_backlog_or_config(self, result: CheckEnded, log: Log) -> str:
        can_tell = self.tree.task_key and self.tree.in_git and not result.passed
        return complaint_about_backlog_or_config(result, self.tree, self.clean_checkout_runner, log) if can_tell else ""

    def _as_on_a_commit(self, result: CheckEnded, log: Log) -> CheckEnded:
        """Passes a check such as `go mod tidy && git diff --exit-code`, if it fails only on uncommitted work."""
        tree, runner, command = self.tree, self.clean_checkout_runner, result.command
        if result.passed or not (tree.task_key and tree.uncommitted and asks_for_a_clean_tree(result)):
            return result
        committed = runner.tree_variant_with("once the work is committed", {}, with_edits_by_checks=True)
        again = runner.run(committed, [command], log)[command]
        if again.passed:
            log.needs_user(f"`{command}` passes only once the work is committed, so that is the result which counts.")
            self.check_runner.results[command], tests = again.tests, again.tests.stated_total
            log(result := structs.replace(result, passed=True, exit_code=0, output=again.output, tests_passed=tests))
        return result

    def _advisory_if_backlog_or_config_fails_it(self, result: CheckEnded, log: Log) -> CheckEnded:
        """A check that fails only on Ralph's own files leaves the work unverified, and does not fail it."""
        if not (result.fails_the_attempt and (fault := self.complaint_about_backlog_or_config(result, log))):
            return result
        log.needs_user(fault)
        return structs.replace(result, gates=False)

    def _runner_for(self, command: str) -> CommandRunner:
        """The runner for a check. One that Ralph would detect gets CI=1, or it may watch for changes and never end.

        That holds for the same command in the config too, since `ralph init` writes it there.
        """
        if "CI" in os.environ or self.client.settings.options.checks is not None:
            return self.commands
        if command not in self._is_detected:
            project = self.tree.project
            self._is_detected[command] = command in (*detect_checks(project), *detect_optional_checks(project))
        env = self.env | {"CI": "1"} if self._is_detected[command] else self.env
        return structs.replace(self.commands, env=env)
