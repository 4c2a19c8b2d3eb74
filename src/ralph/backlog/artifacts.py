"""A task's research, plan and summary: files that people review, and that say which phases are done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ralph.outcomes import Passed
from ralph.task import Task
from ralph.usage import UsageTotal
from ralph.util.commit_lock import CommitLock
from ralph.util.files import prose, read_limited, write_atomically
from ralph.util.text import keep_start, printable

Preparation = Literal["research", "plan"]
ARTIFACT_FILES = frozenset(
    f"{name}.{ending}" for name in ("research", "plan", "summary") for ending in ("md", "draft", "previous.md")
)
_MAX_PROMPT_CHARS = 60_000


class TaskResult(NamedTuple):
    """How a task was done, for its summary and the progress log."""

    passed: Passed
    files: Sequence[str]
    rounds: int
    spent: UsageTotal


class Artifacts:
    """A phase is finished when its file exists and no `.draft` marker lies beside it."""

    def __init__(self, folder: Path, lock: CommitLock[Any]) -> None:
        """`lock` keeps writes out of the way of a commit that another thread is making."""
        self.folder = folder
        self._lock = lock

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.md"

    def is_finished(self, phase: Preparation) -> bool:
        return self.file(phase).exists() and not self._draft_file(phase).exists()

    def mark_unfinished(self, phases: Sequence[Preparation]) -> None:
        """Marks them unfinished ahead of time, so that a file that an agent writes itself is only a draft."""

        def mark() -> None:
            for phase in phases:
                if not self.is_finished(phase):
                    write_atomically(self._draft_file(phase), b"")

        self._lock.now_or_after_commit(mark)

    def reopen(self, phase: Preparation) -> None:
        """Makes a finished phase's file a draft again."""
        with self._lock:
            write_atomically(self._draft_file(phase), b"")

    def text(self, phase: Preparation) -> str:
        file = self.file(phase)
        text = prose(read_limited(file), file) if file.exists() else ""
        return keep_start(text.strip(), _MAX_PROMPT_CHARS)

    def finished_texts(self, phases: Sequence[Preparation]) -> dict[str, str]:
        return {phase: self.text(phase) for phase in phases if self.is_finished(phase)}

    def save(self, phase: Preparation, text: str, *, finished: bool) -> None:
        with self._lock:
            self.mark_unfinished([phase])
            if text or not self.file(phase).exists():  # An answer that is only the marker accepts the draft.
                write_atomically(self.file(phase), f"{text}\n".encode(errors="replace"))
            if finished:
                self._draft_file(phase).unlink(missing_ok=True)

    def summary(self, task: Task, result: TaskResult) -> dict[Path, bytes]:
        """The summary's file and its content. It is written together with the task's commit."""
        passed, files, rounds, spent = result
        checks = [f"`{command}` passed" for command in passed.passing_checks]
        checks += [f"`{command}` was failing before, and still is" for command in passed.failing_checks]
        sections = {
            "Evidence": passed.report.evidence,
            "Files changed": [f"`{path}`" for path in files] or ["None"],
            "Checks": checks or ["None ran: this work is unverified"],
            "Artifacts": [f"[{name}]({name}.md)" for name in self.finished_texts(["research", "plan"])],
        }
        lines = [f"# {task.id}: {task.title}", "", passed.report.summary, ""]
        lines += ["- Outcome: complete", f"- Rounds: {rounds}", f"- Cost: {str(spent) or 'not reported'}"]
        for heading, items in sections.items():
            lines += ["", f"## {heading}", "", *(f"- {item}" for item in items)] if items else []
        return {self.file("summary"): printable("\n".join(lines) + "\n").encode()}

    def _draft_file(self, phase: Preparation) -> Path:
        return self.folder / f"{phase}.draft"
