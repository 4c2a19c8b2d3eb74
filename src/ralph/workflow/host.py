"""Running a workflow's process under a keeper, in the foreground or as a job."""

import contextlib
import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ralph.calls.control import Control
from ralph.jobs.supervisor import STOPPED, TICK_SECONDS, Ending, JobWork, Supervisor
from ralph.process.awake import kept_awake
from ralph.process.identity import identify
from ralph.process.messages import python_command
from ralph.process.output import Lines
from ralph.process.runner import Command, Runner
from ralph.util.text import one_line
from ralph.workflow.script import Script


@dataclass(frozen=True)
class WorkflowWork(JobWork):
    kind = "workflow"
    script: Script

    @property
    def label(self) -> str:
        return self.script.name

    def run(self, supervisor: Supervisor) -> Ending:
        supervisor.mark_started()
        printer = ProgressPrinter(supervisor.narrate, supervisor.show_progress)
        return run_workflow(self.script, supervisor.job.id, supervisor.logs, supervisor.control, printer)


class ProgressPrinter:
    """Turns the messages from a workflow's process into lines of narration."""

    def __init__(self, narrate: Callable[[str], None], show_progress: Callable[[str], None] = lambda _: None) -> None:
        self.narrate = narrate
        self._show_progress = show_progress
        self._working: list[str] = []

    def read_messages(self, lines: str) -> None:
        for line in lines.splitlines():
            with contextlib.suppress(ValueError):  # An overlong line arrives cut.
                self._handle(json.loads(line))

    def report_cancelled(self) -> None:
        while self._working:
            self.narrate(f"{self._working.pop(0)} cancelled")

    def _handle(self, message: dict[str, str]) -> None:
        match message:
            case {"line": line}:
                self.narrate(line)
            case {"phase": title}:
                self.narrate(f"▸ {title}")
                self._show_progress(f"▸ {title}")
            case {"agent": name, "state": "started"}:
                self._working.append(name)
                self.narrate(f"{name} started")
            case {"agent": name, "state": state, "why": why}:
                self._working.remove(name)
                self.narrate(f"{name} {state}" + (f"\n  {one_line(why, 500)}" if why else ""))


def run_workflow(script: Script, name: str, logs: Path, control: Control, printer: ProgressPrinter) -> Ending:
    """Runs a workflow in its own process. When this returns, nothing that it or its agents started is left."""
    owner, ending_file = str(identify()), logs / "ending"
    pickled = pickle.dumps((script, name, owner, logs, ending_file))
    command = Command(python_command("ralph.workflow.child"), script.folder, stdin=pickled)
    # Ignore messages after a stop, or the agents that it ended would be reported as failed.
    messages = Lines(lambda lines: None if control.stopped else printer.read_messages(lines))
    printed = Lines(lambda lines: printer.narrate(lines.removesuffix("\n")))
    with kept_awake(), contextlib.closing(Runner(owner, tick=TICK_SECONDS)) as runner:
        exit_code = runner.run(command, messages.feed, printed.feed, lambda _: control.stopped)
    printed.flush()
    printer.report_cancelled()
    try:
        ending: Ending = pickle.loads(ending_file.read_bytes())
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        died = Ending("failed", f"The workflow's process ended with code {exit_code} before `main` returned.")
        return STOPPED if exit_code is None else died
    ending_file.unlink()  # It may hold unmasked secrets.
    return ending
