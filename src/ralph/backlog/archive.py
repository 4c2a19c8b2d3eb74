"""When a PRD for a new branch replaces the last one, the last one and its log go to an archive."""

import itertools
from datetime import date
from pathlib import Path

from ralph.backlog import progress_log
from ralph.backlog.files import LAST_BRANCH_FILE
from ralph.backlog.prd import Prd
from ralph.errors import Refusal
from ralph.log import Log
from ralph.store.keys import LAST_PRD
from ralph.store.tree_store import TreeStore
from ralph.util.files import without_bom, write_atomically
from ralph.util.text import slug
from ralph.workspace.git import Git


def remember_prd(prd: Path, store: TreeStore) -> None:
    """Stores the PRD for archiving later. The user may overwrite it before the next run, unseen by git."""
    if prd.is_file():
        store.set(LAST_PRD.of(prd), prd.read_bytes())


def archive_if_replaced(prd: Path, branch: str, git: Git, store: TreeStore, log: Log) -> None:
    last_branch_file = prd.with_name(LAST_BRANCH_FILE)
    previous = (
        without_bom(last_branch_file.read_text("utf-8", errors="replace")).strip() if last_branch_file.is_file() else ""
    )
    if previous == branch:
        return
    if previous:
        content = _previous_prd(prd, previous, git, store)
        if content is None:
            log.warn(f"Neither Ralph's history nor git has the PRD for {previous}, so only its log is archived.")
        if folder := archive(prd, previous, content):
            log.info(f"Archived the run on {previous} in {folder}.")
    write_atomically(last_branch_file, f"{branch}\n".encode())


def archive(prd: Path, branch: str, content: bytes | None) -> Path | None:
    """Stores a PRD with the log beside it, and starts a new log. Doing it twice makes one archive."""
    log_file = prd.with_name(progress_log.NAME)
    log = log_file.read_bytes() if log_file.is_file() else progress_log.FRESH
    files = ({prd.name: content} if content else {}) | ({} if log == progress_log.FRESH else {progress_log.NAME: log})
    if not files:
        return None
    name = f"{date.today()}-{_folder_name(branch)}"
    folders = (prd.with_name("archive") / (name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
    folder = next(folder for folder in folders if _is_new_or_same(folder, files))
    for file_name, data in files.items():
        write_atomically(folder / file_name, data)
    write_atomically(log_file, progress_log.FRESH)
    return folder


def _folder_name(branch: str) -> str:
    name = branch.removeprefix("ralph/").replace("/", "-")
    return name if name.isprintable() and len(name) < 100 else slug(name)


def _is_new_or_same(folder: Path, files: dict[str, bytes]) -> bool:
    """Whether the folder is new, or holds part of this same archive from a run that died while writing it."""
    present = {name: (folder / name).read_bytes() for name in files if (folder / name).is_file()}
    return not folder.exists() or (bool(present) and present.items() <= files.items())


def _previous_prd(prd: Path, branch: str, git: Git, store: TreeStore) -> bytes | None:
    history = []
    if prd.is_relative_to(git.root) and git.resolve("HEAD"):
        history = git("rev-list", "--max-count=50", "HEAD", "--", f":(literal){prd.relative_to(git.root)}").split()
    in_git = (git.file_at(commit, prd) for commit in (f"refs/heads/{branch}", *history))
    for content in itertools.chain([store.get(LAST_PRD.of(prd))], in_git):
        try:
            if content and Prd(prd).parse({prd: content}).branch == branch:
                return content
        except Refusal:
            continue
    return None
