"""A backlog as a branch has it."""

import os
from collections.abc import Collection
from pathlib import Path

from ralph.backlog.format import BacklogFormat, Files, read_listing, reopened
from ralph.errors import Refusal
from ralph.task import Task
from ralph.workspace.git import Git, nul_split

TASK_TRAILER = "Ralph-Task"  # In a checkout's commits, for a backlog that git ignores.
REOPENED_TRAILER = "Ralph-Reopened"


def files_at(git: Git, commit: str | None, backlog: BacklogFormat) -> Files:
    """The backlog's list as a commit has it. It is empty if the commit has none."""
    if not (commit and backlog.path.is_relative_to(git.root)):
        return {}
    if not backlog.is_folder:
        return {} if (content := git.file_at(commit, backlog.path)) is None else {backlog.path: content}
    listing = git("--literal-pathspecs", "ls-tree", "-z", commit, "--", f"{backlog.path.relative_to(git.root)}/")
    rows = ((about.split(), git.root / name) for about, _, name in (row.partition("\t") for row in nul_split(listing)))
    blobs = {path: about[2] for about, path in rows if about[0].startswith("100") and backlog.is_part(path)}
    contents = git.read_blobs(blobs.values())
    return {path: contents[name] for path, name in blobs.items()}


def done_at(git: Git, commit: str, backlog: BacklogFormat, *, since: str | None = None) -> set[str]:
    """The keys of the tasks that are done as of a commit. If it has no list, the commits after `since` say."""
    if tasks := tasks_in(backlog, files_at(git, commit, backlog)):
        return {task.key for task in tasks if task.mark == "done"}
    return done_since(git, since, commit)


def done_since(git: Git, since: str | None, commit: str) -> set[str]:
    """The keys of the tasks that a checkout's commits have closed after `since`, and not opened again."""
    trailers = f"--format=%(trailers:key={TASK_TRAILER},key={REOPENED_TRAILER})"
    options = ("--no-show-signature", "--ignore-missing", "--topo-order", "--reverse", trailers, "--grep=^Ralph-")
    words = os.fsdecode(git.run("log", *options, commit, *([f"^{since}"] if since else []), "--")[1]).split()
    last_trailer = dict(zip(words[1::2], words[::2], strict=False))
    return {key for key, trailer in last_trailer.items() if trailer == f"{TASK_TRAILER}:"}


def tasks_in(backlog: BacklogFormat, files: Files) -> list[Task] | None:
    """None if the files are no backlog that can be read."""
    try:
        return read_listing(backlog, files).tasks
    except Refusal:
        return None


def with_done(backlog: BacklogFormat, files: Files, done: Collection[str], *, reopen: bool = False) -> Files:
    """The files with these tasks done. With `reopen`, no other is, except an epic, which follows its children."""
    tasks = {task.id: task for task in backlog.parse(files).tasks}
    for task in tasks.values():
        if task.mark == "open" and task.key in done:
            files = backlog.marked(files, task, done=True)
        elif reopen and task.mark == "done" and task.key not in done and not task.is_epic:
            files = reopened(backlog, files, task, tasks)
    return files


def moved(files: Files, old_root: Path, new_root: Path) -> Files:
    return {new_root / path.relative_to(old_root): content for path, content in files.items()}
