"""ralphex's `docs/plans/NAME.md`, whose tasks are sections, and whose other sections are meant for every task."""

import re
from pathlib import Path

from msgspec import structs

from ralph.backlog.base import Listing
from ralph.backlog.checklist import Checklist
from ralph.backlog.format import Files
from ralph.backlog.markdown import Document
from ralph.backlog.outline import Outline
from ralph.backlog.plans.sequence import in_stages, unique
from ralph.util.files import content_of, prose
from ralph.util.text import LIST_MARKER, keep_start, single_spaced

_SECTION = re.compile(r"^### +(Task|Iteration) [^:\n]+:", re.M)
_VALIDATION = re.compile(r"^#+ +Validation Commands", re.M | re.I)
_COMMAND = re.compile(rf"\s*(?:{LIST_MARKER}\s+(?:\[.\]\s+)?)?[^`\n]{{0,40}}?`(?P<command>[^`\n]+)`")
_MOST_CONTEXT_CHARS = 100_000


class Ralphex(Checklist):
    places = ("docs/plans/*.md",)
    task_heading = re.compile(
        r"[\W_]*(?:Task|Iteration)\s*#?(?P<number>\d+[a-z]?(?:\.\d+)*|(?<= )[^:]{1,20}(?=:))"
        r"[*_]*[\s:.)–—-]*(?P<title>.*)",
        re.I,
    )

    @classmethod
    def reads(cls, path: Path) -> bool:
        """It has such sections, and has validation commands or has boxes and lies in the usual place."""
        text = prose(content_of(path) or b"", path) if path.suffix == ".md" and path.is_file() else ""
        has_boxes = super().reads(path) and re.search(r"- \[[ xX]\]", text)
        return bool(_SECTION.search(text) and (has_boxes or _VALIDATION.search(text)))

    def read(self, document: Document) -> Outline:
        outline = super().read(document)
        rest = keep_start(document.text(outline.other_lines).strip(), _MOST_CONTEXT_CHARS)
        labels = (self.task_heading.match(entry.heading.text) if entry.heading else None for entry in outline.entries)
        ids = unique(label["number"] if label else str(number) for number, label in enumerate(labels, 1))
        by_position = {entry.task.id: name for entry, name in zip(outline.entries, ids, strict=True)}
        tasks = [
            structs.replace(
                task,
                id=by_position[task.id],
                context=f"### The rest of the plan\n\n{rest}",
                failing_test_fixed_by=tuple(by_position[name] for name in task.failing_test_fixed_by),
            )
            for task in (entry.task for entry in outline.entries)
        ]
        tasks = in_stages(tasks, {task.id: n for n, task in enumerate(tasks) if task.mark != "skipped"})
        entries = [structs.replace(entry, task=task) for entry, task in zip(outline.entries, tasks, strict=True)]
        return Outline(document, entries, has_own_ids=True)

    def parse(self, files: Files) -> Listing:
        document = self._outline(files).document
        title = next((single_spaced(heading.text) for heading in document.headings if heading.level == 1), "")
        return structs.replace(super().parse(files), description="", title=title, checks=_validation_commands(document))


def _validation_commands(document: Document) -> tuple[str, ...]:
    """The first code span of each line in that section, and each line of its code blocks."""
    commands: list[str] = []
    for heading, lines in document.sections():
        for n in lines if _VALIDATION.match(f"# {heading.text}") else ():
            line = document.clean[n].strip()
            if n not in document.hidden_lines:
                commands += [found["command"]] if (found := _COMMAND.match(line)) else []
            elif commands and commands[-1].endswith("\\"):
                commands[-1] += f"\n{line}"
            elif line and not line.startswith(("#", "```", "~~~", "<!--")):
                commands.append(line)
    return tuple(dict.fromkeys(commands))
