"""The place where attempts happen, and the means that they have there."""

from pathlib import Path

from ralph.backlog.guard import EditGuard
from ralph.calls.client import AgentClient
from ralph.config import Config
from ralph.errors import Halt
from ralph.log import Log
from ralph.process.commands import CommandRunner
from ralph.process.lock import TREE_VARIABLE
from ralph.prompts import Prompts
from ralph.util.text import keep_end
from ralph.verify.checks import CheckRunner, PassedChecks
from ralph.workspace.editable import python_path_for
from ralph.workspace.task_tree import TaskTree


class AttemptContext:
    def __init__(
        self,
        tree: TaskTree,
        calls: AgentClient,
        config: Config,
        prompts: Prompts,
        guard_edits: EditGuard,
        *,
        worker: int = 0,
        main_root: Path | None = None,
        passed: PassedChecks | None = None,
    ) -> None:
        """`worker` is 0 in the user's own folder. `main_root` is that folder, where `tree` is a worktree of it."""
        self.tree, self.calls, self.prompts, self.guard_edits = tree, calls, prompts, guard_edits
        self._setup = config.setup
        self.env: dict[str, str | None] = {
            "RALPH_RUN_ID": tree.git.run_id,
            "RALPH_WORKER": str(worker),
            TREE_VARIABLE: str(main_root or tree.root),
        }
        if worker:  # TICKETS_DIR points at the main tree. Agents must not get the Temporal key.
            self.env |= {"TICKETS_DIR": None, "TEMPORAL_API_KEY": None}
        if main_root:
            self.env["PYTHONPATH"] = python_path_for(
                tree.root, main_root, main_root / tree.project.relative_to(tree.root)
            )
        seconds = config.check_timeout_ms / 1000
        self.commands = CommandRunner(calls.runner, seconds, self.env, calls.sandbox, calls.control.check)
        self.checks = CheckRunner(tree, self.commands, passed)

    def set_up(self, log: Log) -> None:
        """Runs the config's `setup`, in a tree that is new."""
        if self._setup and (ran := self.checks.shell(self._setup, log)).exit_code != 0:
            raise Halt("failed", f"The setup command `{self._setup}` failed.\n{keep_end(ran.output.strip(), 2000)}")
