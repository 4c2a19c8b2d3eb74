"""Reading, writing and restoring files that belong to the user."""

import codecs
import contextlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ralph.errors import Refusal

MAX_FILE_BYTES = 16 * 1024 * 1024
UNFINISHED_SUFFIX = ".ralph-tmp"

IsUsers = Callable[[Path], bool]  # Whether the user has changed a file, so that no guard may put it back.


def none_is_users(_: Path) -> bool:
    return False


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise Refusal(f"{path} is over the limit of 16 MB.")
            return file.read()
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from error


def without_bom(text: str) -> str:
    return text.removeprefix(codecs.BOM_UTF8.decode())


def decode(content: bytes, source: Path | str) -> str:
    """The text without its byte order mark. Refuses what is not UTF-8. To write an edit back, use `encode_like`."""
    try:
        return without_bom(content.decode())
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{source}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes edited text, with a byte order mark if the original had one."""
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8", errors="replace")


def prose(content: bytes, source: Path | str) -> str:
    """Decodes text that is only read, and turns every line end into LF."""
    return re.sub(r"\r\n?", "\n", decode(content, source))


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces a file so that either the old or the new one is left, even if the process dies or the disk fills."""
    target = path.resolve() if path.is_symlink() else path  # A link stays a link.
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".{target.name}{UNFINISHED_SUFFIX}")
    try:
        unfinished.unlink(missing_ok=True)  # A link left under this name must not be followed.
        unfinished.write_bytes(content)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except BaseException:
        unfinished.unlink(missing_ok=True)
        raise


def changed_since(path: Path, moment: float) -> bool:
    try:
        return path.lstat().st_ctime > moment
    except OSError:
        return False


def changed_between(path: Path, start: float, end: float) -> bool:
    return changed_since(path, start) and not changed_since(path, end)


def nearest_existing(path: Path) -> Path:
    """The path, or if that is gone its folder, whose time then says when it went."""
    return next(filter(os.path.lexists, (path, *path.parents)))


def has_only_lost_its_end(old: bytes, new: bytes) -> bool:
    """Whether it is as a program leaves a file that it was rewriting when it was cut short."""
    return old != new and old.startswith(new)


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def small_content(file: Path, limit: int = 1 << 16) -> bytes:
    """What the file holds, or nothing if it is a link or too large. The default limit suits a key or a script."""
    with contextlib.suppress(OSError):
        if file.is_file() and not file.is_symlink() and file.stat().st_size < limit:
            return file.read_bytes()
    return b""


def save_copy(content: bytes, copies: Path, kind: str, path: Path) -> Path:
    """Writes a version of the file at `path` into `copies`, under a name that no earlier copy has."""
    write_atomically(copy := copies / f"{kind}-{os.urandom(3).hex()}-{path.name}", content)
    return copy


def restore_files(
    wanted: Mapping[Path, bytes | None], copies: Path, is_users: IsUsers = none_is_users, links: Collection[Path] = ()
) -> dict[Path, Path | None]:
    """Gives each file its wanted content, or removes it for None, unless `is_users` says that the user changed it.

    Returns the files that differed, each with the copy that was saved in `copies`. Only `links` may be written
    through: any other symbolic link is replaced, since an agent may have pointed it anywhere.
    """
    restored: dict[Path, Path | None] = {}
    for path, content in sorted(wanted.items()):
        if (found := content_of(path)) == content or is_users(path):
            continue
        restored[path] = None if found is None else save_copy(found, copies, "changed", path)
        if content is None or (path.is_symlink() and path not in links):
            path.unlink()
        if content is not None:
            write_atomically(path, content)
    return restored


def is_spelled_so(root: Path, path: str) -> bool:
    """Whether the file exists under exactly this name, even on a disk that ignores case."""
    parts = path.split("/")
    folders = (root.joinpath(*parts[:depth]) for depth in range(len(parts)))
    return all(
        folder.is_dir() and part in (child.name for child in folder.iterdir())
        for folder, part in zip(folders, parts, strict=True)
    )


def remove(path: Path) -> None:
    """Removes a folder with all that is in it, a file, or a link but not what it leads to."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        _remove_folder(path)


def _remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # Some build tools make their output read-only.
        for path in (path for path in folder.rglob("*") if is_real_folder(path)):
            with contextlib.suppress(OSError):
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def is_behind_link(path: Path) -> bool:
    """Whether a folder above it is a symbolic link. Writing there could change a file outside the tree."""
    return path.parent.resolve() != path.parent


def has_room_for_file(path: Path) -> bool:
    """False if a folder has its place, or a file or link has its folder's. Ralph writes through no agent's link."""
    return not (is_behind_link(path) or path.is_dir() or any(map(Path.is_file, path.parents)))


def is_executable_script(path: Path) -> bool:
    """It must begin with `#!`, since on some disks every file is executable."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(path.stat().st_mode & stat.S_IXUSR) and file.read(2) == b"#!"
    return False


def is_real_folder(path: Path) -> bool:
    """Whether it is a folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()
