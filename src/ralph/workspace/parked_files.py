"""Taking a parked task's new ignored files out of the tree, and putting them back. No saved ref can hold them."""

import os
import shutil
from pathlib import Path

from ralph.log import NO_LOG, Log
from ralph.store.keys import PARKED_FILES, IgnoredFile
from ralph.store.tree_store import TreeStore
from ralph.util.files import has_room_for_file, is_real_folder
from ralph.util.paths import make_private, run_folder
from ralph.util.text import listed
from ralph.workspace.agents_files import record_written_by_agent
from ralph.workspace.git import nul_split
from ralph.workspace.ignored_files import files_in
from ralph.workspace.task_tree import TaskTree


def take_out_ignored_files(tree: TaskTree, store: TreeStore, task_key: str, log: Log, *, reapply_later: bool) -> None:
    """Moves them out of a checkout, where they could make other tasks' checks fail. `store` is the main tree's.

    From the user's folder it moves those that only the task's own rule had hidden, which would pass for the user's.
    """
    written = (path for path, about in tree.files.ignored_writes.files.items() if about == IgnoredFile(task_key, True))
    private = tree.files.private
    own = sorted(path for path in written if not (path in private or _has_any_of(path, private.paths)))
    if own and not tree.git.is_ralphs_checkout:
        own = sorted(set(own).intersection(nul_split(tree.git("ls-files", "-z", "--others", "--exclude-standard"))))
    if not own:
        return
    folder = run_folder(tree.git.run_id) / "ignored" / f"parked-{os.urandom(3).hex()}"
    store.set(PARKED_FILES.of(task_key), str(folder) if reapply_later else None)
    for path in (path for path in own if os.path.lexists(tree.root / path)):  # It may have gone with its folder.
        shutil.move(tree.root / path, make_private((folder / path).parent))
    say = log.info if tree.git.is_ralphs_checkout or reapply_later else log.needs_user
    say(f"Took the agent's ignored files out of the tree, and put them in {folder}: {listed(own, 5)}.")


def put_back_ignored_files(tree: TaskTree, store: TreeStore, log: Log) -> None:
    """Gives the tree's task those that were taken out with its work, if git still ignores them and there is room."""
    if not (stored := store.get(key := PARKED_FILES.of(tree.task_key))):
        return
    folder = Path(stored)
    saved = sorted(path for place in folder.glob("*") for path in files_in(folder, place.name))
    free = [path for path in saved if _is_free(tree.root / path)]
    ignored = tree.git.ignored(free)
    if paths := [path for path in free if path in ignored or is_real_folder(folder / path)]:
        for path in paths:
            (tree.root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder / path, tree.root / path)
        record_written_by_agent(tree, paths, NO_LOG)
        log.info(f"Put the agent's ignored files back: {listed(paths, 5)}.")
    if left := sorted(set(saved).difference(paths)):
        log.warn(f"These stay in {folder}, as git no longer ignores them or their place is taken: {listed(left, 5)}.")
    store.remove(key)


def _has_any_of(folder: str, paths: list[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)


def _is_free(file: Path) -> bool:
    return not os.path.lexists(file) and has_room_for_file(file)
