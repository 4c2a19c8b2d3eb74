"""Spec Kit's `specs/NNN-name/tasks.md`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from ralph.backlog.markdown import BOXED_ITEM, Document, Heading
from ralph.backlog.outline import Outline, read_outline
from ralph.backlog.plans.numbered import NumberedPlan
from ralph.backlog.plans.steps import Step
from ralph.backlog.plans.tool_state import read_json_object
from ralph.task import Task
from ralph.util.paths import is_repository, work_tree_of
from ralph.workspace.git import Git, short_name

_ID = r"T-?\d{2,}[a-z]*(?:\.\d+[a-z]*)*"
_MARKER = re.compile(r"[*_]*\[(?P<name>[\w -]{1,20})\](?!\()[*_]*\s*")
_NEEDS = re.compile(
    rf"\b(?:depends?(?: on)?|dependencies|requires|blocked by|after)\W*(?P<ids>(?:{_ID}(?:[\s,+/&–-]|and|to)*)+)", re.I
)
_FILE = re.compile(r"(?:[\w.@-]+/)+[\w.@-]+\.\w+")
_TEST_FILE = re.compile(r"(?<![a-z])(tests?|__tests__)/|(?<![a-z])test_\w+\.|[._](test|spec)\.\w|Tests?\.\w")
_ABOUT_TESTS = re.compile(r"\b(tests?|TDD)\b", re.I)
_COMES_FIRST = re.compile(r"^\W*tests for\b|\b(first|TDD|fail)\b", re.I)
_IMPLEMENTATION = re.compile(r"\bimplementation\b", re.I)


class SpecKit(NumberedPlan):
    """A `tasks.md` without such ids is a plain checklist."""

    places = ("specs/*/tasks.md", ".specify/specs/*/tasks.md")
    companion_patterns = (
        *("spec.md", "plan.md", "data-model.md", "research.md", "quickstart.md", "contracts/**/*"),
        *("../../.specify/memory/constitution.md", "../../memory/constitution.md"),
    )
    label = re.compile(rf"[*_`]{{0,2}}(?P<id>{_ID})\b[*_`]{{0,2}}(?:[.:]|\s+[-–—](?=\s))?\s*")
    definition_patterns = (".specify/feature.json", "specs/*/spec.md", "memory/constitution.md")
    headings_may_be_steps = True

    @classmethod
    def reads(cls, path: Path) -> bool:
        return path.name == "tasks.md"

    @classmethod
    def current(cls, project: Path, found: Sequence[Path]) -> Path | None:
        """The feature that the variable names, else the one on record, else the one with the branch's name."""
        on_record = read_json_object(project / ".specify/feature.json").get("feature_directory")
        paths = [os.environ.get("SPECIFY_FEATURE"), on_record, _branch_of(project)]
        names = (Path(path).name for path in paths if isinstance(path, str))
        folders = {path.parent.name: path for path in found}
        return next((folders[name] for name in names if name in folders), None)

    def read(self, document: Document) -> Outline:
        outline = super().read(document)
        return structs.replace(outline, tick="X") if outline.has_own_ids and outline.entries else read_outline(document)

    def adjusted(self, task: Task, step: Step) -> Task:
        markers = _markers(step)
        needs = (name for ids in _NEEDS.findall(f"{step.title}\n{task.description}") for name in _ids_in(ids))
        return structs.replace(
            task,
            title=re.sub(rf"^(?:{_MARKER.pattern})+", "", task.title) or task.title,
            tags=tuple(name for name in markers if name != "P"),
            depends_on=tuple(dict.fromkeys(needs)),
        )

    def stages(self, steps: dict[str, Step], document: Document) -> dict[str, float]:
        """Neighbours that are marked `[P]` share a stage, unless they name the same file."""
        stages: dict[str, float] = {}
        stage, files, last = 0, set[str](), None
        for name, step in steps.items():
            own = set(_FILE.findall(step.title[:2000]))
            may_share = last and last.headings == step.headings and _is_parallel(last) and _is_parallel(step)
            if own & files or not may_share:
                stage, files = stage + 1, set()
            stages[name], files, last = stage, files | own, step
        return stages

    def tests_section(self, step: Step, document: Document) -> Heading | None:
        """Tests come first if their heading says so, or if the next section of their phase is the implementation.

        In other languages they are known as a part of a phase, not its last, in which each step names a file of tests.
        """
        for heading in (one for one in step.headings if one.level > 1):
            later = (other for other in document.headings if other.lines.start > heading.lines.start)
            following = next((other for other in later if other.level <= heading.level), None)
            sibling = following if following and following.level == heading.level else None
            if _ABOUT_TESTS.search(heading.text):
                if _COMES_FIRST.search(heading.text) or (sibling and _IMPLEMENTATION.search(sibling.text)):
                    return heading
            elif sibling and heading.level > 2 and _TEST_FILE.search(step.title[:2000]):
                boxes = filter(BOXED_ITEM.match, document.clean[heading.lines.stop : sibling.lines.start])
                if all(_TEST_FILE.search(line[:2000]) for line in boxes):
                    return heading
        return None

    def next_label(self, labels: Sequence[str]) -> str:
        numbers = [int(number[0]) for label in labels if (number := re.search(r"\d{1,9}", label))]
        return f"T{max(numbers, default=0) + 1:03}"


def _markers(step: Step) -> list[str]:
    """What stands in brackets before the title, such as `P` and `US1`."""
    names, position = [], 0
    while marker := _MARKER.match(step.title, position):
        names.append(marker["name"])
        position = marker.end()
    return names


def _is_parallel(step: Step) -> bool:
    return "[P]" in step.title


def _ids_in(text: str) -> list[str]:
    """With those that a range such as `T012-T015` stands for."""
    ranges = re.findall(r"T(\d{2,4})\s*(?:-|–|to)\s*T(\d{2,4})", text)
    between = (f"T{n:0{len(first)}}" for first, last in ranges for n in range(int(first), int(last)))
    return [*between, *re.findall(_ID, text)]


def _branch_of(project: Path) -> str | None:
    return short_name(Git(root).branch()) if is_repository(root := work_tree_of(project)) else None
