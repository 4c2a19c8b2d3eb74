"""Finding a project's backlog."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ralph.backlog.format import BacklogFormat
from ralph.backlog.prd import Prd
from ralph.errors import Refusal
from ralph.report import COMPLETE_PROMISE
from ralph.util.files import prose, read_limited
from ralph.util.paths import work_tree_of

if TYPE_CHECKING:
    from ralph.backlog.tickets.single import SingleTicket

PRD_FOLDERS = (".", "scripts/ralph", "ralph", ".ralph", "tasks", "plans")
CHECKLISTS = ("fix_plan.md", "IMPLEMENTATION_PLAN.md", "PRD.md")


class NoBacklog(Refusal):
    pass


def project_of(folder: Path) -> Path:
    """The project that a command in `folder` is for. In a PRD's usual folder it is the repository, as in ralph.sh."""
    folder, root = folder.resolve(), work_tree_of(folder)
    holds_prd = (folder / "prd.json").exists() and any(folder == root / name for name in PRD_FOLDERS)
    return root if holds_prd else folder


def find_backlog(project: Path, chosen: str | None = None) -> BacklogFormat:
    if chosen is not None:
        if not (project / chosen).exists():
            raise Refusal(f"{project / chosen} does not exist.")
        return open_format(project / chosen)
    if path := _search(project):
        return open_format(path)
    root = work_tree_of(project)
    if root != project and (path := _search(root)):
        raise NoBacklog(f"There is no backlog in {project}. There is one at {path}: run Ralph in {root}.")
    raise NoBacklog(
        f"There is no backlog in {project}: Ralph looked for prd.json, .tickets/, {', '.join(CHECKLISTS)}. "
        'Write one with `ralph prd "IDEA"`, or name one with --tasks.'
    )


def backlog_to_add_to(project: Path, chosen: str | None) -> BacklogFormat:
    """The project's backlog. If it has none, new tasks become tickets, as for `ralph do`."""
    has_one = chosen is not None or _search(project) or _search(work_tree_of(project))
    return find_backlog(project, chosen) if has_one else open_format(project / ".tickets")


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


def open_format(path: Path, like: BacklogFormat | None = None) -> BacklogFormat:
    """The format that reads this file or folder. `like` gives the format of a copy that does not exist yet."""
    # The other formats' libraries load only for those who use them.
    path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
    if path.is_dir() or path.name == ".tickets" or (like and like.is_folder):
        from ralph.backlog.tickets.queue import TicketQueue

        return TicketQueue(path)
    if path.suffix.lower() in (".md", ".markdown"):
        from ralph.backlog.checklist import Checklist

        return Checklist(path)
    return Prd(path)


def find_prd(project: Path) -> Path | None:
    return next((prd for folder in PRD_FOLDERS if (prd := project / folder / "prd.json").is_file()), None)


def find_ralph_sh_prompts(backlog: BacklogFormat) -> dict[str, str]:
    """The prompts of an existing ralph.sh set-up beside the backlog, by file name."""
    files = (backlog.path.with_name(name) for name in ("prompt.md", "CLAUDE.md") if backlog.keeps_progress)
    contents = {file: read_limited(file) for file in files if file.is_file()}
    promise = COMPLETE_PROMISE.encode()
    return {file.name: prose(content, file).strip() for file, content in contents.items() if promise in content}


def _search(project: Path) -> Path | None:
    if prd := find_prd(project):
        return prd
    from ralph.backlog.tickets.store import find_folder

    return find_folder(project) or next((project / name for name in CHECKLISTS if (project / name).is_file()), None)
