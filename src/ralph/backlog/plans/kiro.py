"""Kiro's `.kiro/specs/NAME/tasks.md`."""

import re
from string import ascii_lowercase

import msgspec
from msgspec import structs

from ralph.backlog.markdown import MARKS, Document
from ralph.backlog.plans.family import skipped
from ralph.backlog.plans.numbered import NumberedPlan
from ralph.backlog.plans.steps import Step
from ralph.task import Task
from ralph.util.text import single_spaced

_PARALLEL = "(P)"
_NEEDS = re.compile(r"_Depends:(?P<ids>[^_\n]*)_", re.I)
_GRAPH = re.compile(r'^\s*```.*\n(?P<json>\s*\{\s*"waves"(?s:.*?))^\s*```', re.M)


class _Wave(msgspec.Struct):
    tasks: list[str | int]


class _Graph(msgspec.Struct):
    waves: list[_Wave]


class Kiro(NumberedPlan):
    places = (".kiro/specs/*/tasks.md", ".kiro/specs/*/*/tasks.md")
    companion_patterns = ("requirements.md", "bugfix.md", "design.md", "../../steering/*.md")
    definition_patterns = (".kiro/specs/*/requirements.md", ".kiro/specs/*/bugfix.md")
    marks = MARKS | {"-": "open"}  # It means "in progress".

    def adjusted(self, task: Task, step: Step) -> Task:
        needs = re.findall(r"\d+(?:\.\d+)*", " ".join(_NEEDS.findall(task.description)))
        title = single_spaced(task.title.replace(_PARALLEL, "")) or task.title
        task = structs.replace(task, title=title, depends_on=tuple(needs))
        return skipped(task, "optional") if step.is_starred and task.mark == "open" else task

    def stages(self, steps: dict[str, Step], document: Document) -> dict[str, float]:
        """By the waves of its dependency graph. Any other step follows all that is above it, unless it has `(P)`."""
        waves, stages = _waves(document), dict[str, float]()
        latest, last = 0.0, None
        for name, step in steps.items():
            names = [name, *(one.label for one in step.ancestors())]
            if listed := [waves[one] for one in names if one in waves]:
                stages[name] = listed[0]
            elif (whole := name.rstrip(ascii_lowercase)) in waves:  # It is a part that was split from that step.
                stages[name] = waves[whole] - 0.5 + len(stages) / 1e6
            else:
                together = last and last.parent is step.parent and all(_PARALLEL in one.title for one in (last, step))
                stages[name] = latest if together else latest + 1 / 1e6
            latest, last = max(latest, stages[name]), step
        return stages


def _waves(document: Document) -> dict[str, float]:
    """A graph that cannot be read is left out. The file's order is then kept, which is always safe."""
    graph = _GRAPH.search("".join(document.clean))
    try:
        waves = msgspec.json.decode(graph["json"], type=_Graph).waves if graph else []
    except msgspec.DecodeError:
        return {}
    return {str(name).rstrip("."): number for number, wave in enumerate(waves, 1) for name in wave.tasks}
