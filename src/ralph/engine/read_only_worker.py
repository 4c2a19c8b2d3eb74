"""The worker of `ralph prd` and `ralph review`, whose agent only reads and runs things in a copy of the project."""

from ralph.engine.attempt_context import AttemptContext
from ralph.engine.worker import CheckoutWorker, Worker
from ralph.errors import Halt
from ralph.log import Log


class ReadOnlyWorker(CheckoutWorker):
    """Works in a checkout of one fixed commit. Nothing that it changes lands."""

    def __init__(self, context: AttemptContext, main_worker: Worker, commit: str) -> None:
        super().__init__(context, main_worker, lambda: commit)
        self.commit = commit

    def prepare_for_task(self, log: Log) -> None:
        """Goes on if the set-up fails, since the agent can still read the code."""
        try:
            super().prepare_for_task(log)
        except Halt as halt:
            if halt.reason != self.set_up_failure:
                raise
            log.warn(halt.reason)

    @property
    def set_up_failure(self) -> str:
        return self.context.set_up.failure if self.context.set_up else ""
