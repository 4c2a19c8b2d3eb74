"""One fresh agent as a job."""

from dataclasses import dataclass

from ralph.errors import Halt
from ralph.jobs.agents import Agents, narrator, require_prompt
from ralph.jobs.supervisor import STOPPED, Ending, JobWork, Supervisor
from ralph.options import Options
from ralph.outcomes import Failed
from ralph.process.awake import kept_awake
from ralph.task import Task
from ralph.util.text import gist


@dataclass(frozen=True)
class SubagentWork(JobWork):
    kind = "subagent"
    prompt: str
    options: Options

    @property
    def label(self) -> str:
        return self.prompt

    def run(self, supervisor: Supervisor) -> Ending:
        require_prompt(self.prompt)
        job = supervisor.job
        with kept_awake(), supervisor.runner() as runner:
            agents = Agents(job.id, supervisor.folder, self.options, supervisor.control, runner, supervisor.logs)
            supervisor.mark_started()
            try:
                answer = agents.ask(
                    self.prompt, Task(job.id, job.id, job.label), narrator(supervisor.narrate, activity=True)
                )
            except Halt as halt:
                return STOPPED if halt.status == "cancelled" else Ending("failed", halt.reason)
        if isinstance(answer, Failed):
            return Ending("failed", gist(answer.details), answer.details)
        return Ending("completed", result=answer.message)
