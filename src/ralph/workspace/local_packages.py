"""Letting a checkout use the packages that are installed in the user's folder, without writing to them.

Whatever leads from those back to the user's own source is pointed at the checkout's, which is what must be checked.
"""

import os
import re
import shutil
from pathlib import Path

from ralph.util.files import is_behind_link, is_real_folder, remove
from ralph.util.paths import tree_folder

_LARGEST_SCRIPT_BYTES = 1 << 20


def layer_venv(user_folder: Path, own: Path, users_root: Path, own_root: Path) -> None:
    """Makes a virtual environment that sees the user's packages, and installs new ones into itself."""

    def repointed(file: Path) -> bytes:
        places = {bytes(user_folder): bytes(own), bytes(users_root): bytes(own_root)}
        either = b"(%s)(?![\\w.-])" % b"|".join(map(re.escape, places))
        return re.sub(either, lambda found: places[found[0]], file.read_bytes())

    remove(own)
    (own / "bin").mkdir(parents=True)
    (own / ".gitignore").write_text("*\n")
    for file in [*user_folder.glob("pyvenv.cfg"), *user_folder.glob("lib64"), *(user_folder / "bin").iterdir()]:
        copy = own / file.relative_to(user_folder)
        if file.is_symlink():
            copy.symlink_to(file.readlink())
        elif file.is_file() and file.stat().st_size < _LARGEST_SCRIPT_BYTES and b"\0" not in file.read_bytes():
            copy.write_bytes(repointed(file))
            shutil.copymode(file, copy)
        elif file.name.startswith("python"):
            shutil.copy(file, copy)  # Through a link, it would find the user's environment.
        else:
            copy.symlink_to(file)
    for packages in user_folder.glob("lib/*/site-packages"):
        (layer := own / packages.relative_to(user_folder)).mkdir(parents=True)
        (layer / f"00-{tree_folder(user_folder).name}.pth").write_bytes(bytes(packages) + b"\n")
        for file in (*packages.glob("*.pth"), *packages.glob("_*editable*.py")):
            (layer / file.name).write_bytes(repointed(file))


def link_node_modules(user_folder: Path, own: Path, users_root: Path, own_root: Path) -> None:
    """Makes a node_modules of links: to the user's installed packages, and to the checkout's workspace packages."""
    remove(own)
    add_missing_links(user_folder, own, users_root, own_root)


def add_missing_links(user_folder: Path, own: Path, users_root: Path, own_root: Path) -> None:
    """Links those of the user's packages that a node_modules lacks."""
    if os.path.lexists(own) and not is_real_folder(own):
        return
    own.mkdir(exist_ok=True)
    for entry in user_folder.iterdir():
        if not entry.is_symlink() and (entry.name.startswith("@") or entry.name == ".bin"):
            add_missing_links(entry, own / entry.name, users_root, own_root)
        elif not (entry.name.startswith(".") or os.path.lexists(own / entry.name)):  # Hidden ones are tools' caches.
            (own / entry.name).symlink_to(_counterpart(entry, users_root, own_root) or entry)


def repoint_node_modules(own: Path, users_root: Path, own_root: Path) -> None:
    """Mends a node_modules, however it was made, whose workspace packages resolve to the user's folder."""
    entries = [*own.glob("*"), *own.glob("@*/*")] if not is_behind_link(own) else []
    leading_back = {entry: target for entry in entries if (target := _counterpart(entry, users_root, own_root))}
    if leading_back and own.is_symlink():
        link_node_modules(own.resolve(), own, users_root, own_root)
    elif leading_back:
        for entry, target in leading_back.items():
            if entry.is_symlink() and not is_behind_link(entry):
                entry.unlink()
                entry.symlink_to(target)


def _counterpart(entry: Path, users_root: Path, own_root: Path) -> Path | None:
    """The checkout's version of what the entry resolves to, if that is the user's own source."""
    target = Path(os.path.realpath(entry))
    if not target.is_relative_to(users_root) or target.is_relative_to(own_root):
        return None
    inside = target.relative_to(users_root)
    return None if "node_modules" in inside.parts else own_root / inside
