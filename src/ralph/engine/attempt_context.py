"""Fitting a workspace out as a site: with agents, a shell, and the sandbox if there is one."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec import Struct

from ralph.agents.registry import BUILT_IN
from ralph.backlog.files import Watch
from ralph.calls.client import AgentClient
from ralph.config import Config
from ralph.engine.attempt import AttemptContext, Watching
from ralph.errors import Halt
from ralph.log import Log
from ralph.options import Options
from ralph.process.lock import TREE_VARIABLE
from ralph.process.sandbox import Sandbox, SandboxSettings
from ralph.prompts import Prompts
from ralph.task import Task
from ralph.util.masking import Secrets
from ralph.util.text import keep_end
from ralph.verify.checks import Shell, Verdicts
from ralph.workspace.base import Workspace
from ralph.workspace.editable import python_path_for


def sandbox_for(project: Path, options: Options, config: Config) -> Sandbox | None:
    settings = SandboxSettings(config.sandbox) if isinstance(config.sandbox, bool) else config.sandbox
    if not (options.sandbox or settings.enabled):
        return None
    return Sandbox(settings, project, [path for kind in BUILT_IN.values() for path in kind.state_paths])


def unwatched(task: Task, log: Log) -> AbstractContextManager[Watch]:
    """For a work tree that holds no copy of the backlog."""
    return nullcontext(Watch())


def prepare_tree(setup: str | None, site: AttemptContext, log: Log) -> None:
    """Runs the config's `setup` in a new work tree."""
    if setup:
        exit_code, output = site.shell.script(setup, site.workspace, log)
        if exit_code != 0:
            raise Halt("failed", f"The setup command `{setup}` failed.\n{keep_end(output.strip(), 2000)}")


class Outfit(Struct, frozen=True):
    run_id: str
    tree: Path  # The work tree that the run holds.
    caller: AgentClient
    prompts: Prompts
    check_timeout_ms: int
    verdicts: Verdicts | None = None

    def site(self, workspace: Workspace, watching: Watching, worker: int = 0) -> AttemptContext:
        caller = self.caller
        env: dict[str, str | None] = {
            "RALPH_RUN_ID": self.run_id,
            "RALPH_WORKER": str(worker),
            TREE_VARIABLE: str(self.tree),
        }
        if worker:  # The one would lead out of the worktree, and the other is not an agent's to use.
            env |= {"TICKETS_DIR": None, "TEMPORAL_API_KEY": None}
        if workspace.root != self.tree:
            project = self.tree / workspace.project.relative_to(workspace.root)
            env["PYTHONPATH"] = python_path_for(workspace.root, self.tree, project)
        timeout = self.check_timeout_ms / 1000
        shell = Shell(caller.runner, timeout, env, caller.control.check, Secrets(), caller.sandbox, self.verdicts)
        return AttemptContext(workspace, caller, shell, self.prompts, watching, caller.logs)
