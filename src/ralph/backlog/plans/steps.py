"""Finding the steps of a Markdown plan that gives each an id, such as `T014` or `2.1`.

It goes by lines and ids, and not by Markdown's nesting, since real plans indent as they please.
"""

import re
from collections.abc import Iterator
from textwrap import dedent

from msgspec import Struct, field

from ralph.backlog.markdown import BOX, Document, Heading
from ralph.util.text import LIST_MARKER, single_spaced

# What may stand before a step's id: a bullet or a heading's marks, a box, and the star of an optional step.
_START = re.compile(rf"(?P<indent>\s*)(?:(?P<hashes>#+)\s+|(?P<bullet>{LIST_MARKER})\s*)?(?P<box>{BOX.pattern})?")
_STAR = re.compile(r"\\?\*(?=[\s\d])")
_RULE = re.compile(r"\s{0,3}([-*_])(\s*\1){2,}\s*$")


class Step(Struct, eq=False):
    line: int
    indent: int
    sign: str | None  # What its box holds. None for a heading without a box.
    text: str  # All that follows the box.
    label: str  # Its id as it is written, if it has one.
    title: str
    headings: tuple[Heading, ...]  # Those above it, outermost first.
    heading: Heading | None  # Its own, if it is a section.
    is_starred: bool
    end: int = 0  # The line after its last.
    boxes: list[int] = field(default_factory=list)  # The lines of the boxes under it that are no steps.
    parent: "Step | None" = None

    def details(self, document: Document) -> str:
        """The text under it, less its boxes."""
        return dedent(document.text(n for n in range(self.line + 1, self.end) if n not in self.boxes)).strip()

    def ancestors(self) -> Iterator["Step"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


def find_steps(document: Document, label: re.Pattern[str], *, unlabelled_too: bool, headings_too: bool) -> list[Step]:
    """A step is a box with an id, which `label` matches in the group `id`.

    With `unlabelled_too`, so is any box that is not under a step. With `headings_too`, so is a heading with an id and
    no box, in a file where no box has an id.
    """
    found = list(_candidates(document, label, headings_too=False))
    if headings_too and not any(step.label for step in found):
        found = list(_candidates(document, label, headings_too=True))
    steps: list[Step] = []
    for step in found:
        last = steps[-1] if steps else None
        if last:
            last.end = _end_of(last, document, step.line + 1)
        is_nested = last and last.end > step.line and (last.heading or step.indent > last.indent)
        if step.label or (unlabelled_too and not is_nested):
            if last:
                last.end = min(last.end, step.line)
            step.parent = next((one for one in (last, *last.ancestors()) if _holds(one, step)), None) if last else None
            steps.append(step)
        elif last and last.end > step.line:
            last.boxes.append(step.line)
    if steps:
        steps[-1].end = _end_of(steps[-1], document, len(document.lines))
    return steps


def _candidates(document: Document, label: re.Pattern[str], *, headings_too: bool) -> Iterator[Step]:
    """Each line with a box in a list or before an id, and with `headings_too` each heading with an id."""
    headings = {heading.lines.start: heading for heading in document.headings}
    above: tuple[Heading, ...] = ()
    for number, line in enumerate(document.clean):
        if heading := headings.get(number):
            above = tuple(outer for outer in above if outer.level < heading.level)
        start = _START.match(line)
        assert start
        text = single_spaced(line[start.end() :])
        star = _STAR.match(line, start.end()) if start["box"] else None
        rest = single_spaced(line[star.end() :]) if star else text
        named = label.match(rest)
        is_step = (start["box"] and start["bullet"] and text) or (
            named and (start["box"] or (heading and headings_too))
        )
        if is_step and number not in document.hidden_lines:
            sign, indent = start["sign"].strip() if start["box"] else None, len(start["indent"].expandtabs(4))
            name, title = (named["id"], rest[named.end() :]) if named else ("", rest)
            is_starred = bool(star or (named and named.groupdict().get("star")))
            yield Step(number, indent, sign, text, name, _unwrapped(title) or rest, above, heading, is_starred)
        elif heading:
            above = (*above, heading)


def _unwrapped(title: str) -> str:
    """Drops the half of a pair of `**` whose other half stood before the id."""
    return title.replace("**", "", 1).strip() if title.count("**") % 2 else title


def _holds(outer: Step, step: Step) -> bool:
    if outer.label[:1].isdigit() and step.label.startswith(f"{outer.label}."):
        return True
    is_numbered_apart = outer.label[:1].isdigit() and step.label.count(".") <= outer.label.count(".")
    return outer.headings == step.headings and outer.indent + 1 < step.indent and not is_numbered_apart


def _end_of(step: Step, document: Document, limit: int) -> int:
    """Where the step's text ends, looking no further than `limit`. It goes on from where an earlier look ended."""
    for n in range(max(step.line + 1, step.end), limit):
        line = document.clean[n]
        if (n in document.hidden_lines and n - 1 in document.hidden_lines) or not line.strip():
            continue
        level = len(line) - len(line.lstrip("#")) if re.match("#+ ", line) else 0
        if step.heading:
            is_outside = 0 < level <= step.heading.level
        else:
            start = _START.match(line)
            assert start
            is_flush = len(start["indent"].expandtabs(4)) <= step.indent
            is_outside = bool(level or (is_flush and (start["box"] or not document.clean[n - 1].strip())))
        if is_outside or _RULE.match(line):
            return n
    return limit
