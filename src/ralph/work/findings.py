"""The answer of the agent that reviews a branch."""

import msgspec

from ralph.report import STRING, strict_object
from ralph.util.text import keep_start, one_line, printable
from ralph.work.read_only_source import decode_answer

MAX_FINDINGS = 20  # Ralph runs the commands of no more than these.
MAX_COMMAND_CHARS = 2000

FINDINGS_SCHEMA = strict_object(
    findings={"type": "array", "items": strict_object(title=STRING, description=STRING, command=STRING)}
)


class Finding(msgspec.Struct):
    title: str
    description: str = ""
    command: str | None = None
    why_unconfirmed: str = ""  # Why the command shows no bug, if it does not. Ralph fills it in.

    def __post_init__(self) -> None:
        """Bounds the agent's text, and removes control codes, which could hide part of a command from the user."""
        self.description = keep_start(printable(self.description).strip(), 2000)
        self.title = one_line(self.title, 150) or one_line(self.description, 150) or "A finding of the review"
        self.command = printable(self.command or "").strip()


class _Answer(msgspec.Struct):
    findings: list[Finding]


def decode_findings(answer: str) -> list[Finding]:
    return decode_answer(answer, _Answer).findings


def encode_findings(findings: list[Finding]) -> str:
    return msgspec.json.encode(_Answer(findings)).decode()
