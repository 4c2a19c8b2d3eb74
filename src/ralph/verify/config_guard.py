"""Putting back Ralph's config and prompts if an agent changes them.

They decide what the next run checks and executes, so they are put back after a crash as well. They are compared by
their bytes, since git may ignore them, or there may be no git.
"""

from collections.abc import Callable, Container
from pathlib import Path

from ralph.config import PROJECT_CONFIG, PROJECT_PROMPTS
from ralph.log import Log
from ralph.store.keys import SETTINGS_BACKUP, SettingsBackup
from ralph.store.tree_store import TreeStore
from ralph.util.files import IsUsers, restore_files, save_copy
from ralph.util.text import listed


def back_up_config(project: Path, store: TreeStore) -> None:
    files = {str(file.relative_to(project)): file.read_bytes() for file in _settings_files(project)}
    store.set(SETTINGS_BACKUP, SettingsBackup(str(project), files))


def restore_config(store: TreeStore, copies: Path, is_users: IsUsers, pulled: Container[Path] = ()) -> list[str]:
    """Says what had to be put back, if anything, except what the agent had only `pulled`."""
    if not (backup := store.get(SETTINGS_BACKUP)) or not store.root.exists():  # It has been moved.
        return []
    project = Path(backup.project)
    wanted = dict.fromkeys(_settings_files(project)) | {project / name: data for name, data in backup.files.items()}
    restored = {path: copy for path, copy in restore_files(wanted, copies, is_users).items() if path not in pulled}
    store.remove(SETTINGS_BACKUP)
    names, saved = [str(path.relative_to(project)) for path in restored], [str(c) for c in restored.values() if c]
    kept = f"; its version is saved as {listed(saved)}" if saved else ""
    return [f"The attempt changed Ralph's settings ({listed(names)}). They have been put back{kept}."] if names else []


def flag_changed_config(store: TreeStore, copies: Path, is_in_doubt: Callable[[Path], bool], log: Log) -> None:
    """After a crash, names the changed files that cannot be put back, since the user may have changed them too."""
    if not (backup := store.get(SETTINGS_BACKUP)):
        return
    project = Path(backup.project)
    for file in filter(is_in_doubt, _settings_files(project)):
        name = str(file.relative_to(project))
        if (earlier := backup.files.get(name)) != file.read_bytes():
            before = f"Before the call: {save_copy(earlier, copies, 'earlier', file)}" if earlier else "It is new."
            log.needs_user(f"{name} changed during or since the interrupted call, and is taken for yours. {before}")


def _settings_files(project: Path) -> list[Path]:
    return [file for file in (project / PROJECT_CONFIG, *(project / PROJECT_PROMPTS).glob("*")) if file.is_file()]
