"""`ralph watch` as a job."""

from dataclasses import dataclass

from ralph.jobs.supervisor import STOPPED, Ending, JobWork, Supervisor
from ralph.watch.context import open_context
from ralph.watch.request import WatchRequest
from ralph.watch.watcher import Watcher, line_about


@dataclass(frozen=True)
class WatchWork(JobWork):
    kind = "loop"
    request: WatchRequest

    @property
    def label(self) -> str:
        return "ralph watch"

    def run(self, supervisor: Supervisor) -> Ending:
        def stopped() -> bool:
            return supervisor.control.stopped

        def say(text: str) -> None:
            supervisor.output.add(f"{supervisor.secrets.mask(text)}\n")
            supervisor.show_progress(text)

        with open_context(self.request, stopped, say) as context:
            supervisor.mark_started()
            issues, faults = Watcher(context, self.request, stopped).run()
        if stopped():
            return STOPPED
        return Ending("failed" if faults else "completed", " ".join(faults), "\n".join(map(line_about, issues)))
