"""What an agent is told of its task: the task itself, and a bounded share of everything else."""

import os
from pathlib import Path

from ralph.backlog import progress_log
from ralph.backlog.artifacts import Artifacts
from ralph.backlog.files import BacklogFiles
from ralph.backlog.format import BacklogFormat
from ralph.prompts import Prompts
from ralph.report import COMPLETE_PROMISE
from ralph.store.memory import Memory
from ralph.util.files import prose, read_limited
from ralph.util.text import keep_start
from ralph.work.source import Assignment

_LOOP_PROMPT_FILES = ("prompt.md", "CLAUDE.md")


def loop_prompts(task_list: BacklogFormat) -> dict[str, str]:
    """The prompts of an existing ralph.sh set-up, by file name."""
    files = (task_list.path.with_name(name) for name in _LOOP_PROMPT_FILES if task_list.keeps_progress)
    contents = {file: read_limited(file) for file in files if file.is_file()}
    return {
        file.name: prose(content, file).strip()
        for file, content in contents.items()
        if COMPLETE_PROMISE.encode() in content
    }


class PromptBuilder:
    def __init__(self, project: Path, ledger: BacklogFiles, prompts: Prompts, memory: Memory, *, alone: bool) -> None:
        """An agent that is not `alone` works in a copy of the tree, whose progress log is not kept."""
        self._ledger = ledger
        self._prompts = prompts
        self._memory = memory
        self._loop_prompts = loop_prompts(ledger.list)
        self.list_name = os.path.relpath(ledger.list.path, project)
        self._progress_name = alone and ledger.progress_file and os.path.relpath(ledger.progress_file, project)

    def prompt(self, assignment: Assignment, agent_prompt_file: str | None, values: dict[str, object]) -> str:
        task, phase = assignment.task, assignment.phase
        artifacts = Artifacts(self._ledger.list.artifacts(task))
        if phase in ("research", "plan"):
            earlier = artifacts.finished_texts(["research"] if phase == "plan" else [])
            return self._prompts.render(phase, artifacts=earlier, draft=artifacts.text(phase), **values)
        if phase == "classify":
            return self._prompts.render(phase, **values)
        # An agent that ralph.sh never ran still profits from the user's instructions.
        names = [agent_prompt_file] if agent_prompt_file else _LOOP_PROMPT_FILES
        recent = progress_log.excerpt(self._ledger.progress())
        return self._prompts.render(
            "implement",
            **values | {"purpose": keep_start(str(values["purpose"]), 2000)},
            backlog=True,
            loop_prompt=next((self._loop_prompts[name] for name in names if name in self._loop_prompts), ""),
            list_name=self.list_name,
            progress_name=self._progress_name,
            progress=recent,
            memory=self._memory.recall(task.text, already_shown=recent),
            artifacts=artifacts.finished_texts(["research", "plan"]),
        )
