"""OpenSpec's `openspec/changes/NAME/tasks.md`."""

from collections.abc import Sequence

from msgspec import structs

from ralph.backlog.base import Listing
from ralph.backlog.format import Files
from ralph.backlog.markdown import MARKS, Document
from ralph.backlog.plans.family import skipped
from ralph.backlog.plans.numbered import NumberedPlan
from ralph.backlog.plans.steps import Step
from ralph.task import Task


class OpenSpec(NumberedPlan):
    places = ("openspec/changes/*/tasks.md",)
    companion_patterns = ("proposal.md", "specs/**/*.md", "design.md", "../../project.md")
    definition_patterns = ("openspec/changes/*/proposal.md", "openspec/changes/*/specs/*/spec.md")
    every_box_is_work = True

    def parse(self, files: Files) -> Listing:
        """OpenSpec counts the boxes in code blocks too. They are no work, but they keep the change unfinished."""
        document = self._outline(files).document
        return structs.replace(super().parse(files), other_boxes=document.open_boxes(sorted(document.hidden_lines)))

    def adjusted(self, task: Task, step: Step) -> Task:
        is_known = not step.sign or MARKS.get(step.sign) == "done"
        return task if is_known else skipped(task, f"marked [{step.sign}]")

    def stages(self, steps: dict[str, Step], document: Document) -> dict[str, float]:
        return {name: number for number, name in enumerate(steps)}

    def next_label(self, labels: Sequence[str]) -> str:
        return f"{super().next_label(labels)}1"
