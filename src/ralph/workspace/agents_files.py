"""Finding every file that an agent has written, also where git does not look."""

import math
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from ralph.changes import ABSENT, Changes, between, is_file
from ralph.log import Log
from ralph.store.keys import IgnoredFile
from ralph.util.files import MAX_FILE_BYTES, changed_between, small_content
from ralph.util.paths import make_private, run_folder
from ralph.util.text import listed, slug
from ralph.workspace.caches import is_in_cache
from ralph.workspace.known_secrets import recognise_keys
from ralph.workspace.private_file_search import is_named_like_a_secret
from ralph.workspace.submodules import submodules_of
from ralph.workspace.task_tree import TaskTree

_MOST_COPIES = 1000


def scan_after_agent(tree: TaskTree, log: Log, last_alive: float = math.inf) -> None:
    """Scans the tree, and notes the files that the agent wrote and no commit can hold."""
    earlier, generated, writes = tree.uncommitted, tree.files.generated, tree.files.ignored_writes
    if not tree.in_git:
        return
    writes.forget(tree.files.private.release_rewritten())
    tree.snapshots.include(tree.work_filter.named_in_caches())
    ignored_before = tree.snapshots.last_ignored_listing
    now = tree.files.scan(tree.candidate.base, with_ignored=True, with_patch=not tree.checkpoint.user_changes)
    save_replaced_output(tree, now, log)
    generated.check_output.written_by_agent(between(earlier, now).keys() & now.keys())
    regenerated = _regenerated_files(tree, now, last_alive)
    no_longer_ignored = [path for path, change in now.items() if change.old == ABSENT and path in generated.ignored]
    submodules = tuple(f"{path}/" for path in submodules_of(tree.git))
    ignored = tree.snapshots.last_ignored_listing or []
    written = writes.written_in_call([*ignored, *no_longer_ignored, *submodules], last_alive)
    written = [
        path for path in written if not (tree.work_filter.is_backlog_file(path) or tree.files.private.is_log(path))
    ]
    if fixtures := _unignored_fixtures(tree, [path for path in written if not path.startswith(submodules)]):
        tree.snapshots.include(fixtures)
        now = tree.files.scan(tree.candidate.base)
    record_written_by_agent(tree, [path for path in written if path not in fixtures], log)
    if written and ignored_before is not None:
        record_written_by_agent(tree, _new_folders(ignored_before, ignored, writes.files.keys() & written), log)
    tree.set_uncommitted(now)
    if regenerated and tree.is_working:
        tree.adopt(regenerated)
    others = tree.candidate.changes.keys() | tree.checkpoint.user_changes.keys()
    if newly_ignored := [path for path in now.keys() - others if tree.work_filter.is_work(path, now[path])]:
        tree.snapshots.forget(newly_ignored)
        record_written_by_agent(tree, newly_ignored, log)
        tree.rescan()


def _regenerated_files(tree: TaskTree, now: Changes, last_alive: float) -> Changes:
    """The tracked files that are as a check has edited them, and that the agent has written again.

    Their content shows no change, so they would otherwise stay out of the commit whatever the agent did. In a checkout,
    where no edit can be the user's, it is enough that the task names them.
    """
    began = tree.files.ignored_writes.call_began or math.inf
    return {
        path: change
        for path, change in tree.files.generated.check_output.edits_among(now).items()
        if changed_between(tree.root / path, began, last_alive)
        or (tree.git.is_ralphs_checkout and tree.work_filter.is_named(path))
    }


def flag_moved_files(
    tree: TaskTree, work: Changes, restored_backlog: Collection[Path], call_began: float, log: Log
) -> None:
    """Names the new files of the work that were the backlog's, or that git ignored, until the agent moved them."""
    for path in (path for path, change in work.items() if change.old == ABSENT):
        file = tree.root / path
        likeness, origin = max(((_share_of_words(one, file), one) for one in restored_backlog), default=(0, file))
        if likeness > 0.5:  # An archived list often gets a new name, and its tasks ticked.
            first = os.path.relpath(origin, tree.root)
            log.needs_user(f"The agent archived {first} as {path}. Ralph has put the first back, so there are both.")
        elif _is_older(file, call_began) and (name := tree.files.generated.ignored.missing_with_name(file.name)):
            log.needs_user(f"The agent moved {name}, which git ignored, to {path}, where it is part of the work.")


def _share_of_words(one: Path, other: Path) -> float:
    """The share of their words that both files have."""
    ones, others = (set(small_content(file, MAX_FILE_BYTES).split()) for file in (one, other))
    return len(ones & others) / (len(ones | others) or 1)


def flag_changed_ignore_rules(tree: TaskTree, work: Changes, call_began: float, last_alive: float, log: Log) -> None:
    """Flags new rules that hide an edited file, which linters such as ruff then skip, or that uncover a private one."""
    own_rules = tree.git.common_directory / "info/exclude"
    if not (any(path.endswith(".gitignore") for path in work) or changed_between(own_rules, call_began, last_alive)):
        return
    changed = f"{tree.checkpoint.label} changed git's ignore rules, and they"
    edited = [path for path, change in work.items() if is_file(change.old) and is_file(change.new)]
    if ignored := sorted(tree.git.ignored(edited, "--no-index")) if edited else []:
        log.needs_user(f"{changed} cover {listed(ignored, 5)}, which it edited. A linter may skip that.")
    private = {path for path in tree.files.private.paths if tree.files.generated.ignored.existed(path)}
    if uncovered := sorted(private - tree.git.ignored(private, "--no-index")) if private else []:
        log.needs_user(f"{changed} no longer cover {listed(uncovered, 5)}, so `git add -A` would take that.")


def save_replaced_output(tree: TaskTree, now: Changes, log: Log) -> None:
    if not tree.git.is_ralphs_checkout:
        output = tree.files.generated.check_output.among(tree.checkpoint.user_changes)
        tree.user_changes_backup.save_replaced_output(tree.candidate.base, output, now, log)


def record_written_by_agent(tree: TaskTree, paths: Collection[str], log: Log) -> None:
    """Records files that no commit can hold. In a checkout, which will be removed, each also gets a copy."""
    existed_at_start, private = tree.files.generated.ignored.existed, tree.files.private
    files = {path: IgnoredFile(tree.checkpoint.key, not (existed_at_start(path) or path in private)) for path in paths}
    tree.files.ignored_writes.add(files)
    for path in filter(is_named_like_a_secret, paths):
        recognise_keys(small_content(tree.root / path))
    recorded = sorted(tree.files.ignored_writes.files.keys() & files) if tree.git.is_ralphs_checkout else []
    small = [path for path in recorded if _can_be_copied(tree, path)][:_MOST_COPIES]
    folder = run_folder(tree.git.run_id) / "ignored" / slug(tree.checkpoint.label)
    for path in small:
        shutil.copy(tree.root / path, make_private((folder / path).parent))
    if small:
        log.info(f"Git does not see {listed(small, 5)}, which the agent wrote. There is a copy in {folder}.")


def _new_folders(ignored_before: list[str], ignored: list[str], written: Collection[str]) -> list[str]:
    """The folders that the agent made for these files. A check may need one just in order to write there."""
    older = tuple(place for place in ignored_before if place.endswith("/"))
    new = (place for place in ignored if place.endswith("/") and not place.startswith(older))
    return [place.removesuffix("/") for place in new if any(path.startswith(place) for path in written)]


def _unignored_fixtures(tree: TaskTree, written: list[str]) -> set[str]:
    """The files in a node_modules that was written by hand. Scans skip every folder of that name."""
    found = [path for path in written if "/node_modules/" in path and not is_in_cache(tree.root, path)]
    return set(found) - tree.git.ignored(found) if found else set()


def _can_be_copied(tree: TaskTree, path: str) -> bool:
    file = tree.root / path
    return (
        os.access(file, os.R_OK) and file.is_file() and file.resolve() == file and file.stat().st_size <= MAX_FILE_BYTES
    )


def _is_older(file: Path, moment: float) -> bool:
    """A file keeps this time when it is moved."""
    return file.is_file() and file.stat().st_mtime <= moment
