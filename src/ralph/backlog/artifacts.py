"""A task's research, plan and summary: files that people review, and that say which phases are done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ralph.util.files import prose, read_limited, write_atomically
from ralph.util.text import keep_start

Preparation = Literal["research", "plan"]
NAMES = frozenset(
    f"{name}.{ending}" for name in ("research", "plan", "summary") for ending in ("md", "draft", "previous.md")
)
_MAX_PROMPT_CHARS = 60_000


class Artifacts:
    """A phase is finished when its file exists and no `.draft` marker lies beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.md"

    def is_finished(self, phase: Preparation) -> bool:
        return self.file(phase).exists() and not self._marker(phase).exists()

    def expect(self, phases: Sequence[Preparation]) -> None:
        """Marks them unfinished ahead of time, so that a file that an agent writes itself is only a draft."""
        for phase in phases:
            if not self.is_finished(phase):
                write_atomically(self._marker(phase), b"")

    def text(self, phase: Preparation) -> str:
        file = self.file(phase)
        text = prose(read_limited(file), file) if file.exists() else ""
        return keep_start(text.strip(), _MAX_PROMPT_CHARS)

    def finished_texts(self, phases: Sequence[Preparation]) -> dict[str, str]:
        return {phase: self.text(phase) for phase in phases if self.is_finished(phase)}

    def save(self, phase: Preparation, text: str, *, finished: bool) -> None:
        self.expect([phase])
        if text or not self.file(phase).exists():  # A bare marker accepts the draft as it stands.
            write_atomically(self.file(phase), f"{text}\n".encode(errors="replace"))
        if finished:
            self._marker(phase).unlink(missing_ok=True)

    def _marker(self, phase: Preparation) -> Path:
        return self.folder / f"{phase}.draft"
