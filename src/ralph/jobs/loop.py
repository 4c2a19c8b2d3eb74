"""A run as a job."""

from dataclasses import dataclass

from ralph.events import Event, RoundStarted, RunStarted
from ralph.jobs.stopping import BY_THE_USER
from ralph.jobs.supervisor import Ending, JobWork, Supervisor
from ralph.launch.run import launch
from ralph.options import Request
from ralph.views.lines import text_for


@dataclass(frozen=True)
class LoopWork(JobWork):
    kind = "loop"
    request: Request

    @property
    def label(self) -> str:
        return self.request.text or f"ralph run {self.request.tasks or ''}"

    def run(self, supervisor: Supervisor) -> Ending:
        def follow(event: Event) -> None:
            if text := text_for(event):
                supervisor.narrate(text)
            if isinstance(event, RunStarted):
                supervisor.mark_started(run_id=event.run_id)
            elif isinstance(event, RoundStarted) and text:
                supervisor.show_progress(text)

        result = launch(self.request, supervisor.control, [follow])
        match result.status:
            case "cancelled":
                return Ending("killed", BY_THE_USER, result.message)
            case "failed":
                return Ending("failed", result.message.partition("\n")[0], result.message)
            case "complete":
                return Ending("completed", "verified" if result.verified else "unverified", result.message)
        return Ending("completed", "blocked" if result.status == "blocked" else "limit reached", result.message)
