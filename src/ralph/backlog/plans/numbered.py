"""What Spec Kit, Kiro and OpenSpec share: a `tasks.md` whose steps have ids, and are worked in order."""

import functools
import itertools
import re
import string
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from msgspec import structs

from ralph.backlog.base import Listing, NewTask
from ralph.backlog.checklist import MAX_INTRODUCTION_CHARS, Checklist, item_lines, text_with_check, under_added_heading
from ralph.backlog.format import Files, task_key
from ralph.backlog.markdown import BOX, MARKS, Document, Heading, Item
from ralph.backlog.outline import Outline, TaskEntry, mark_of
from ralph.backlog.plans.family import as_families, part_of, skipped
from ralph.backlog.plans.sequence import in_stages, unique
from ralph.backlog.plans.steps import Step, find_steps
from ralph.backlog.tests_first import asks_for_failing_test
from ralph.task import Mark, Task
from ralph.util.text import keep_start, one_line, single_spaced

DOTTED_NUMBER = re.compile(
    r"[*_`]{0,2}(?:task[- ]?)?(?P<id>\d+[a-z]?(?:\.\d+[a-z]*)*)(?![a-z\d%-])"
    r"\.?(?P<star>\\?\*(?!\*))?[*_`]{0,2}[.:)]*\s*",
    re.I,
)
MAX_PROSE_CHARS = 20_000
_CHANCE_LABELS = 0.25  # Up to this share of a list's titles may begin with a number that is no id.
_LAST_HEADINGS = re.compile(r"(^|\n+)(##+ .*\n*)+\Z")
_GENERIC_TITLE = re.compile(r"^(implementation )?(tasks?|plan)\b\W*", re.I)


class NumberedPlan(Checklist):
    label: ClassVar[re.Pattern[str]] = DOTTED_NUMBER
    marks: ClassVar[dict[str, Mark]] = MARKS  # Any other sign in a box means that it is open.
    every_box_is_work: ClassVar[bool] = False  # So is one without an id, or under a finished parent.
    headings_may_be_steps: ClassVar[bool] = False  # Its ids cannot be mistaken for the numbers of sections.

    @property
    def name(self) -> str:
        return self.path.parent.name

    @abstractmethod
    def stages(self, steps: dict[str, Step], document: Document) -> dict[str, float]:
        """For the id of each step that is to be worked, a number. Steps with the same one may be worked at once."""

    def adjusted(self, task: Task, step: Step) -> Task:
        """The task with what only this format says of it. Dependencies may be any ids."""
        return task

    def tests_section(self, step: Step, document: Document) -> Heading | None:
        """The heading above the step that says that its tests come before their code, if one does."""
        return None

    def next_label(self, labels: Sequence[str]) -> str:
        numbers = [int(number[0]) for label in labels if (number := re.match(r"\d{1,9}", label))]
        return f"{max(numbers, default=0) + 1}."

    def read(self, document: Document) -> Outline:
        find = functools.partial(find_steps, document, self.label, headings_too=self.headings_may_be_steps)
        labelled, boxes = find(unlabelled_too=False), find(unlabelled_too=True)
        found = boxes if self.every_box_is_work or len(labelled) <= len(boxes) * _CHANCE_LABELS else labelled
        ids = unique(step.label or str(number) for number, step in enumerate(found, 1))
        steps = dict(zip(ids, found, strict=True))
        entries = self._entries(steps, document)
        tasks = as_families([entry.task for entry in entries], done_parent_ends_children=not self.every_box_is_work)
        to_work = {task.id: steps[task.id] for task in tasks if not task.is_epic and task.mark != "skipped"}
        fixed_by = self._failing_tests_fixed_by(to_work, document)
        tasks = [
            structs.replace(task, failing_test_fixed_by=fixed_by[task.id]) if task.id in fixed_by else task
            for task in tasks
        ]
        tasks = in_stages(tasks, self.stages(to_work, document))
        entries = [structs.replace(entry, task=task) for entry, task in zip(entries, tasks, strict=True)]
        return Outline(document, entries, has_own_ids=len(labelled) == len(found))

    def parse(self, files: Files) -> Listing:
        listing, headings = super().parse(files), self._outline(files).document.headings
        title = next((_GENERIC_TITLE.sub("", heading.text) for heading in headings if heading.level == 1), "")
        outline = self._outline(files)
        first = outline.entries[0]  # The sections above it are in its context, and are no other step's business.
        sections = (one.lines.start for one in first.boxes[0].headings if one.level > 1) if first.boxes else ()
        introduction = outline.document.text(range(min(sections, default=first.lines.start)))
        introduction = keep_start(_LAST_HEADINGS.sub("", introduction.strip()), MAX_INTRODUCTION_CHARS)
        return structs.replace(listing, title=single_spaced(title) or self.name, description=introduction)

    def part_lines(self, outline: Outline, whole: TaskEntry, number: int, title: str, description: str) -> list[str]:
        description = BOX.sub(r"\\\g<0>", description)  # A box with an id is a step, however it is nested.
        if not outline.has_own_ids:
            return super().part_lines(outline, whole, number, title, description)
        taken = {entry.task.id for entry in outline.entries}
        suffixes = (word for size in (1, 2, 3) for word in itertools.product(string.ascii_lowercase, repeat=size))
        free = (name for suffix in suffixes if (name := whole.task.id + "".join(suffix)) not in taken)
        label = f"{next(itertools.islice(free, number - 1, None))} "
        if whole.heading:
            item = item_lines("", title, description.splitlines())
            return [f"{'#' * whole.heading.level} {label}{title}", "", *item, ""]
        return item_lines(outline.document.clean[whole.lines.start], label + title, description.strip().splitlines())

    def lines_at_the_end(self, outline: Outline, new: NewTask) -> list[str]:
        if not outline.has_own_ids:
            return super().lines_at_the_end(outline, new)
        last, label = outline.entries[-1], self.next_label([entry.task.id for entry in outline.entries])
        if last.heading:
            return [f"{'#' * last.heading.level} {label} {new.title}", "", *text_with_check(new), "", "- [ ] Done"]
        return under_added_heading(last, item_lines("", f"{label} {new.title}", text_with_check(new)))

    def _entries(self, steps: dict[str, Step], document: Document) -> list[TaskEntry]:
        ids, seen = {step: name for name, step in steps.items()}, Counter[str]()
        prose = _section_prose(document, list(steps.values()))
        above_all = set(document.headings).intersection(*(step.headings for step in steps.values()))
        entries = []
        for name, step in steps.items():
            seen[step.text] += 1
            own = [step.line] if step.sign is not None else []
            boxes = [
                Item(range(n, n + 1), None, self._mark(document.clean[n]), step.headings) for n in (*own, *step.boxes)
            ]
            sections = [heading for heading in step.headings if heading.level > 1]
            context = [f"### {heading.text}\n\n{prose[heading]}".strip() for heading in sections]
            context += [part_of(ids[one], one.title, one.details(document)) for one in reversed([*step.ancestors()])]
            task = Task(
                id=name,
                key=task_key(step.text, str(seen[step.text])),  # As in a plain checklist, so that its runs carry on.
                title=one_line(step.title, 200),
                mark=mark_of(boxes if self.every_box_is_work or not own or boxes[0].mark == "open" else boxes[:1]),
                description="\n\n".join(filter(None, [step.title * (len(step.title) > 200), step.details(document)])),
                criteria=tuple(single_spaced(BOX.split(document.clean[n], 1)[-1]) for n in step.boxes),
                parent=ids[step.parent] if step.parent else None,
                section=next((one.text for one in sections if one not in above_all or _is_a_phase(one)), ""),
                context="\n\n".join(context),
            )
            is_struck_out = task.mark == "open" and step.title.startswith("~~")
            task = self.adjusted(skipped(task, "struck out") if is_struck_out else task, step)
            task = structs.replace(
                task, depends_on=tuple(one for one in task.depends_on if one in steps and one != name)
            )
            lines = range(step.line, step.end)
            entries.append(TaskEntry(task, lines, boxes, frozenset([step.line, *step.boxes]), step.heading))
        return entries

    def _mark(self, line: str) -> Mark:
        box = BOX.search(line)
        return self.marks.get(box["sign"].strip(), "open") if box else "open"

    def _failing_tests_fixed_by(self, steps: dict[str, Step], document: Document) -> dict[str, tuple[str, ...]]:
        """For each step that ends with a failing test, the steps after it up to the end of the code that follows."""
        fixed_by: dict[str, tuple[str, ...]] = {}
        sections = {step: self.tests_section(step, document) for step in steps.values()}
        runs = itertools.groupby(
            steps, lambda name: bool(sections[steps[name]] or asks_for_failing_test(steps[name].title))
        )
        for (are_tests, tests), (_, later) in itertools.pairwise((are_tests, list(names)) for are_tests, names in runs):
            if are_tests:
                place = _place_of(steps[later[0]], sections[steps[tests[-1]]])
                code = [name for name in later if place and place == _place_of(steps[name], sections[steps[tests[-1]]])]
                unit = [*tests, *(code or later[:1])]
                fixed_by |= {name: tuple(unit[index + 1 :]) for index, name in enumerate(tests)}
        return fixed_by


def _place_of(step: Step, tests_section: Heading | None) -> object:
    """What the steps that make the same tests pass have in common: their phase after a section of tests, else less."""
    sections = [heading for heading in step.headings if heading.level > 1 and not _is_whole_list(heading)]
    return step.parent or (sections[:1] if tests_section else sections[-1:])


def _is_a_phase(heading: Heading) -> bool:
    """For a heading that is above every step. Without a number, it is only the title of the list."""
    return any(char.isdecimal() for char in heading.text)


def _is_whole_list(heading: Heading) -> bool:
    return not _GENERIC_TITLE.sub("", heading.text)


def _section_prose(document: Document, steps: Sequence[Step]) -> dict[Heading, str]:
    """What stands under each heading and is no step's, with those of its subsections that have no step."""
    taken, prose = {n for step in steps for n in range(step.line, step.end)}, dict[Heading, str]()
    with_steps, holders = {heading for step in steps for heading in (*step.headings, step.heading)}, list[Heading]()
    for heading, lines in document.sections():
        holders = [outer for outer in holders if outer.level < heading.level]
        text = re.sub(r"\n{3,}", "\n\n", document.text(n for n in lines if n not in taken)).rstrip("\n -").strip()
        if heading in with_steps:
            prose[heading] = text
            holders.append(heading)
        elif holders and text:
            prose[holders[-1]] += f"\n\n#### {heading.text}\n\n{text}"
    return {heading: keep_start(text.strip(), MAX_PROSE_CHARS) for heading, text in prose.items()}
