"""A shell command as a job."""

from dataclasses import dataclass

from ralph.errors import Refusal
from ralph.jobs.recorder import Decoder
from ralph.jobs.supervisor import STOPPED, Ending, JobWork, Supervisor
from ralph.process.runner import CannotStart, Command


@dataclass(frozen=True)
class ShellWork(JobWork):
    kind = "shell"
    command: str

    @property
    def label(self) -> str:
        return self.command

    def run(self, supervisor: Supervisor) -> Ending:
        if not self.command.strip() or "\0" in self.command:
            raise Refusal("The command must be a non-empty string, with no NUL character.")
        command = Command(["/bin/sh", "-c", self.command], supervisor.folder)
        decoder = Decoder(supervisor.output.add, supervisor.secrets)
        with supervisor.runner() as runner:
            supervisor.mark_started()
            try:
                exit_code = runner.run(command, decoder.feed, None, lambda _: supervisor.control.stopped)
            except CannotStart as error:
                return Ending("failed", f"cannot start {error}")
        decoder.flush()
        if exit_code is None:
            return STOPPED
        return Ending("completed", f"exit code: {exit_code if exit_code >= 0 else 128 - exit_code}")  # As shells do.
