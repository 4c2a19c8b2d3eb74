"""The guards around an agent's call."""

import contextlib
import functools
from collections.abc import Iterator

from ralph.backlog.guard import AgentEdits
from ralph.calls.client import CallEnvironment
from ralph.engine.attempt_context import AttemptContext
from ralph.engine.context import AttemptSpec
from ralph.log import Log
from ralph.process.sandbox import SandboxMounts
from ralph.verify.config_guard import back_up_config, restore_config
from ralph.verify.tamper_guard import TamperGuard
from ralph.workspace.around_agent import agent_running, changed_by_git
from ralph.workspace.pulled_files import files_just_pulled


class GuardedEnvironment(CallEnvironment):
    """Puts back what an agent may not change, as soon as its call ends and however it ends."""

    def __init__(self, spec: AttemptSpec, context: AttemptContext, log: Log, *, read_only: bool) -> None:
        super().__init__(context.tree.project, context.tree.git_dirs)
        self._task = spec.assignment.task
        self._tamper_guard = TamperGuard(spec.protect)
        self._context = context
        self._log = log
        self._read_only = read_only
        self.marked_done = False
        self.violations: list[str] = []
        # A read-only agent has no attempt to fail, and the change may have been the user's.
        self._on_violation = log.needs_user if read_only else self.violations.append

    def mounts(self) -> SandboxMounts:
        return self._context.tree.mounts()

    @contextlib.contextmanager
    def during_call(self) -> Iterator[None]:
        tree, log = self._context.tree, self._log
        back_up_config(tree.project, tree.store)
        # These two are known only once the call has ended.
        edits, by_git = AgentEdits(), functools.cache(lambda: changed_by_git(tree))
        try:
            with agent_running(tree, lambda: edits.put_back, self._on_violation, log, read_only=self._read_only):
                try:
                    with self._context.guard_edits(self._task, log, lambda path: by_git()(path)) as edits:
                        yield
                    self.marked_done |= edits.marked_done
                finally:
                    pulled = files_just_pulled(tree, only_staying=False)
                    for put_back in restore_config(tree.store, self._context.client.logs, by_git(), pulled):
                        self._on_violation(put_back)
        finally:
            if not tree.is_suspended:
                for put_back in self._tamper_guard.enforce(tree, self._task):
                    self._on_violation(put_back)

    @contextlib.contextmanager
    def while_waiting(self) -> Iterator[None]:
        self._context.tree.suspend_task()  # It may be hours, and the user may edit files meanwhile.
        try:
            yield
        finally:
            self._context.tree.begin_task(self._task, self._log)
