"""The `.ralph/fix_plan.md` of ralph-claude-code: a plain checklist, some of whose sections are optional."""

import re

from msgspec import structs

from ralph.backlog.checklist import Checklist
from ralph.backlog.markdown import Document
from ralph.backlog.outline import Outline, TaskEntry
from ralph.backlog.plans.family import skipped

_OPTIONAL = re.compile(r"\W*(optional|future( enhancements)?|nice to have)\W*", re.I)


class FixPlan(Checklist):
    places = (".ralph/fix_plan.md",)
    companion_patterns = ("specs/**/*.md", "AGENT.md")
    definition_patterns = (".ralph/specs/*.md",)

    def read(self, document: Document) -> Outline:
        outline = super().read(document)
        return structs.replace(outline, entries=list(map(_skipped_if_optional, outline.entries)))


def _skipped_if_optional(entry: TaskEntry) -> TaskEntry:
    is_optional = any(_OPTIONAL.fullmatch(heading.text) for box in entry.boxes[:1] for heading in box.headings)
    return (
        structs.replace(entry, task=skipped(entry.task, "optional"))
        if is_optional and entry.task.mark == "open"
        else entry
    )
