"""Finding other tools' plans in a project, and choosing among them."""

import os
from collections.abc import Sequence
from pathlib import Path

from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.registry import plan_formats
from ralph.errors import Refusal

_MOST_NAMED = 30


def find_plans(project: Path, *, plugins: bool = True) -> list[BacklogFormat]:
    found: dict[Path, BacklogFormat] = {}
    for kind in plan_formats(project, plugins=plugins):
        for path in (path for pattern in kind.places for path in sorted(project.resolve().glob(pattern))):
            if path.is_dir() == kind.is_folder and kind.reads(path):
                found.setdefault(path, kind(path))
    return list(found.values())


def has_open_tasks(plan: BacklogFormat) -> bool:
    """One that cannot be read counts, so that it is named and not passed over."""
    try:
        listing = read_listing(plan)
    except Refusal:
        return True
    return bool(listing.unreadable) or any(task.mark == "open" and not task.is_epic for task in listing.tasks)


def choose_plan(project: Path, plans: Sequence[BacklogFormat]) -> BacklogFormat | None:
    """The only plan, or else the only open one of those that their tools call current. Refuses to guess."""
    kinds = {type(plan) for plan in plans}
    current = {kind: kind.current(project, [plan.path for plan in plans if type(plan) is kind]) for kind in kinds}
    candidates = [plan for plan in plans if current[type(plan)] in (None, plan.path)]
    if len(candidates) > 1:
        candidates = [plan for plan in candidates if has_open_tasks(plan)]
    if len(candidates) < 2:
        return next(iter(candidates), None)
    choices = "".join(f"\n  {os.path.relpath(plan.path, project)}" for plan in candidates[:_MOST_NAMED])
    more = f"\n  and {len(candidates) - _MOST_NAMED} more" if candidates[_MOST_NAMED:] else ""
    raise SeveralPlans(
        f'Several plans have open tasks. Choose one with --tasks, or set "tasks" in the config:{choices}{more}',
        [plan.path for plan in candidates],
    )


class SeveralPlans(Refusal):
    def __init__(self, message: str, paths: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.paths = paths
