"""Finding a project's backlog."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ralph.backlog.base import NoTasks
from ralph.backlog.find_plans import choose_plan, find_plans, has_open_tasks
from ralph.backlog.format import BacklogFormat, read_listing
from ralph.backlog.registry import open_format
from ralph.config import load_config
from ralph.errors import Refusal
from ralph.report import COMPLETE_PROMISE
from ralph.util.files import prose, read_limited
from ralph.util.paths import work_tree_of
from ralph.util.text import listed

if TYPE_CHECKING:
    from ralph.backlog.tickets.single import SingleTicket

PRD_FOLDERS = (".", "scripts/ralph", "ralph", ".ralph", "tasks", "plans")
CHECKLISTS = ("fix_plan.md", "IMPLEMENTATION_PLAN.md", "PRD.md")
_BEADS_EXPORT = ".beads/issues.jsonl"
_TICKETS_STATUS = re.compile(rb"\A.{0,3}(---|\+\+\+)\s*\n(\w.*\n)*status\b")


class NoBacklog(Refusal):
    pass


def project_of(folder: Path) -> Path:
    """The project that a command in `folder` is for. In a PRD's usual folder it is the repository, as in ralph.sh."""
    folder, root = folder.resolve(), work_tree_of(folder)
    holds_prd = (folder / "prd.json").exists() and any(folder == root / name for name in PRD_FOLDERS)
    return root if holds_prd else folder


def find_backlog(
    project: Path, chosen: str | None = None, tags: Sequence[str] = (), *, only_own_kinds: bool = False
) -> BacklogFormat:
    """The backlog that `chosen` or the config names; else one of Ralph's own kinds; else another tool's plan."""
    chosen = load_config(project).tasks if chosen is None and not only_own_kinds else chosen
    if chosen is not None:
        return _named(project, project / chosen).with_tags(tags)
    if found := _own_kind(project) if only_own_kinds else _search(project):
        return found.with_tags(tags)
    root = work_tree_of(project)
    if root != project and (found := _own_kind(root) or next(iter(find_plans(root)), None)):
        raise NoBacklog(f"There is no backlog in {project}. There is one at {found.path}: run Ralph in {root}.")
    if (project / _BEADS_EXPORT).exists():
        raise NoBacklog(f"There is no backlog in {project}. {_about_beads(_BEADS_EXPORT)}")
    if not only_own_kinds and (finished := [os.path.relpath(plan.path, project) for plan in find_plans(project)]):
        raise NoBacklog(f"No plan in {project} has an open task. Ralph found {listed(finished)}.")
    raise NoBacklog(
        f"There is no backlog in {project}: Ralph looked for prd.json, .tickets/, {', '.join(CHECKLISTS)}, and other "
        'tools\' plans. Write one with `ralph prd "IDEA"`, or name one with --tasks.'
    )


def backlog_to_add_to(project: Path, chosen: str | None) -> BacklogFormat:
    """The project's backlog. If it has none, new tasks become tickets, as for `ralph do`."""
    try:
        return find_backlog(project, chosen)
    except NoBacklog:
        if _search(work_tree_of(project)):
            raise
        return open_format(project / ".tickets")


def plans_checks(project: Path) -> Sequence[str]:
    """The checks that the project's backlog gives, if it has one that can be read."""
    try:
        return read_listing(find_backlog(project)).checks
    except Refusal:
        return ()


def other_open_plans(project: Path, backlog: BacklogFormat) -> list[str]:
    """The paths of the plans that also have open tasks, for a user who has not said which backlog they mean."""
    plans = find_plans(project, plugins=backlog.is_a_plan)
    return [os.path.relpath(plan.path, project) for plan in plans if plan.path != backlog.path and has_open_tasks(plan)]


def single_ticket(project: Path, text: str) -> "SingleTicket":
    """The project's tickets, narrowed to the one for this text."""
    from ralph.backlog.tickets.single import SingleTicket

    return SingleTicket(tickets_folder(project), text)


def tickets_folder(project: Path) -> Path:
    """Where `ralph do` puts the project's tickets."""
    from ralph.backlog.tickets.store import FOLDER_NAME, find_folder

    folder = find_folder(project)
    # A folder above the repository is another project's, unless the user points to it.
    ours = folder and (folder.is_relative_to(work_tree_of(project)) or "TICKETS_DIR" in os.environ)
    return folder if folder and ours else project / FOLDER_NAME


def find_prd(project: Path) -> Path | None:
    return next((prd for folder in PRD_FOLDERS if (prd := project / folder / "prd.json").is_file()), None)


def find_ralph_sh_prompts(backlog: BacklogFormat) -> dict[str, str]:
    """The prompts of an existing ralph.sh set-up beside the backlog, by file name."""
    files = (backlog.path.with_name(name) for name in ("prompt.md", "CLAUDE.md") if backlog.keeps_progress)
    contents = {file: read_limited(file) for file in files if file.is_file()}
    promise = COMPLETE_PROMISE.encode()
    return {file.name: prose(content, file).strip() for file, content in contents.items() if promise in content}


def _named(project: Path, path: Path) -> BacklogFormat:
    """The backlog at the path, or the plan that lies in that folder."""
    if not path.exists():
        raise Refusal(f"{path} does not exist.")
    if path.suffix == ".jsonl":
        raise Refusal(_about_beads(os.path.relpath(path, project)))
    backlog = open_format(path)
    if not path.is_dir() or backlog.is_a_plan or path.name == ".tickets":
        return backlog
    inside = [plan for plan in find_plans(project) if plan.path.is_relative_to(path.resolve())]
    if inside and (plan := choose_plan(project, inside)):
        return plan
    if (file := path / "tasks.md").is_file() and not _TICKETS_STATUS.search(read_limited(file)):
        return open_format(file)
    return backlog


def _search(project: Path) -> BacklogFormat | None:
    """A `PRD.md` that is only prose gives way, since that is what other tools make their plans from."""
    if (own := _own_kind(project)) and not (own.path.name in CHECKLISTS and _is_only_prose(own)):
        return own
    return choose_plan(project, find_plans(project)) or own


def _is_only_prose(checklist: BacklogFormat) -> bool:
    try:
        read_listing(checklist)
    except Refusal as refusal:
        return isinstance(refusal, NoTasks)
    return False


def _own_kind(project: Path) -> BacklogFormat | None:
    if prd := find_prd(project):
        return open_format(prd)
    from ralph.backlog.tickets.store import find_folder

    own = find_folder(project) or next((project / name for name in CHECKLISTS if (project / name).is_file()), None)
    return open_format(own) if own else None


def _about_beads(path: str) -> str:
    return f"{path} is an export of Beads, which an edit would not change. `ralph ticket import` makes tickets of it."
