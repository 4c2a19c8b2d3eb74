"""What all the workers of a run share, and what each has for its own attempts."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ralph.backlog.guard import EditGuard
from ralph.calls.client import AgentClient
from ralph.config import Config
from ralph.errors import Halt
from ralph.log import Log
from ralph.options import Options
from ralph.process.commands import CommandRunner
from ralph.process.lock import TREE_VARIABLE
from ralph.prompts import Prompts
from ralph.store.state import State
from ralph.util.text import keep_end
from ralph.verify.check_set import CheckSet
from ralph.verify.checks import CheckRunner, PassedChecks
from ralph.workspace.editable import python_path_for
from ralph.workspace.task_tree import TaskTree


@dataclass(frozen=True)
class RunContext:
    options: Options
    config: Config
    calls: AgentClient  # With the run's policy, its budget, and the user's orders to stop or pause.
    prompts: Prompts
    checks: CheckSet
    state: State
    log: Log


class Slot(NamedTuple):
    """Which of a run's workers this is."""

    number: int  # 0 is the one in the user's folder.
    main_root: Path | None = None  # That folder, for a worker in a worktree of it.
    passed: PassedChecks | None = None  # Shared by all the workers of a parallel run.


MAIN_SLOT = Slot(0)


class AttemptContext:
    """The tree in which a worker's attempts happen, and the means that they have there."""

    def __init__(
        self, tree: TaskTree, calls: AgentClient, prompts: Prompts, guard_edits: EditGuard, slot: Slot = MAIN_SLOT
    ) -> None:
        self.tree, self.calls, self.prompts, self.guard_edits = tree, calls, prompts, guard_edits
        worker, main_root, passed = slot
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
        seconds = calls.settings.config.check_timeout_ms / 1000
        self.commands = CommandRunner(calls.runner, seconds, self.env, calls.sandbox, calls.control.raise_if_stopped)
        self.checks = CheckRunner(tree, self.commands, passed)

    def set_up(self, log: Log) -> None:
        """Runs the config's `setup`, in a tree that is new."""
        if (setup := self.calls.settings.config.setup) and (ran := self.checks.shell(setup, log)).exit_code != 0:
            raise Halt("failed", f"The setup command `{setup}` failed.\n{keep_end(ran.output.strip(), 2000)}")
