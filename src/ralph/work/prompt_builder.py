"""What an agent is told of its task: the task itself, and a bounded share of everything else."""

from collections.abc import Callable

from msgspec import Struct

from ralph.backlog.base import Backlog
from ralph.store.keys import TaskProgress
from ralph.store.memory import Memory
from ralph.task import Task
from ralph.util.text import keep_start
from ralph.work.source import Assignment, Prompt


class PromptBuilder(Struct, frozen=True):
    backlog: Backlog
    memory: Memory
    backlog_name: str
    progress_name: str | None  # The progress log, if the agent's edits to it are kept.
    ralph_sh_prompt: Callable[[Task], str]  # The user's own instructions from a ralph.sh set-up, if there are any.

    def build(self, assignment: Assignment, progress: TaskProgress, purpose: str) -> Prompt:
        task, phase = assignment.task, assignment.phase
        artifacts = self.backlog.artifacts(task)
        values: dict[str, object] = {
            "handoff": progress.last_report,
            "parked_for": progress.park_reason,
            "purpose": purpose,
        }
        if phase in ("research", "plan"):
            earlier = artifacts.finished_texts(["research"] if phase == "plan" else [])
            values |= {"artifacts": earlier, "draft": artifacts.text(phase)}
        elif phase == "implement":
            recent = self.backlog.recent_progress()
            values |= {
                "purpose": keep_start(purpose, 2000),
                "backlog": True,
                "loop_prompt": self.ralph_sh_prompt(task),
                "list_name": self.backlog_name,
                "progress_name": self.progress_name,
                "progress": recent,
                "memory": self.memory.recall(task.text, already_shown=recent),
                "artifacts": artifacts.finished_texts(["research", "plan"]),
            }
        return Prompt(phase, values)
