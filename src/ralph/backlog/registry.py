"""The formats of backlogs, built in or from plugins, and which of them reads a given file."""

import functools
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from ralph.backlog.format import BacklogFormat
from ralph.backlog.issue_file import FILE_NAME, IssueFile
from ralph.backlog.prd import Prd
from ralph.errors import Refusal

ENTRY_POINTS = "ralph.backlogs"
# Other tools' plans, each with the names that show a project to use it. Few do, so they are imported only then.
BUILT_IN = {
    "kiro:Kiro": (".kiro",),
    "openspec:OpenSpec": ("openspec",),
    "spec_kit:SpecKit": ("specs", ".specify"),
    "task_master:TaskMaster": (".taskmaster",),
    "backlog_md:BacklogMd": ("backlog", ".backlog"),
    "ralphex:Ralphex": ("docs/plans",),
    "fix_plan:FixPlan": (".ralph/fix_plan.md",),
    "feature_list:FeatureList": ("feature_list.json",),
}


def open_format(path: Path) -> BacklogFormat:
    """The format that reads this file or folder. A format's libraries load only for those who use it."""
    path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
    if path.name == FILE_NAME:
        return IssueFile(path)
    if path.name not in ("prd.json", ".tickets"):
        for kind in (*_plugins(), *map(_built_in, BUILT_IN)):
            if kind.reads(path):
                return kind(path)
    if path.is_dir() or path.name == ".tickets":
        from ralph.backlog.tickets.queue import TicketQueue

        return TicketQueue(path)
    if path.suffix.lower() in (".md", ".markdown"):
        from ralph.backlog.checklist import Checklist

        return Checklist(path)
    return Prd(path)


def plan_formats(project: Path, *, plugins: bool) -> Iterator[type[BacklogFormat]]:
    """The formats that may have plans in this project."""
    yield from _plugins() if plugins else ()
    yield from (_built_in(name) for name, signs in BUILT_IN.items() if any((project / s).exists() for s in signs))


def _built_in(name: str) -> type[BacklogFormat]:
    return cast(type[BacklogFormat], pkgutil.resolve_name(f"ralph.backlog.plans.{name}"))


@functools.cache
def _plugins() -> list[type[BacklogFormat]]:
    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    kinds = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            kinds.append(kind := entry.load())
        except Exception as error:
            raise Refusal(f'The plugin for the backlog format "{entry.name}" failed to load: {error!r}') from error
        if not (isinstance(kind, type) and issubclass(kind, BacklogFormat)):
            raise Refusal(f'The plugin for the backlog format "{entry.name}" is not a BacklogFormat subclass.')
    return kinds
