"""Turns all that Ralph and git have stored for a project into JSON, and back into files in another place.

It uses none of Ralph's code, since where and how the release stored things is what the tests hold fixed.
"""

import contextlib
import hashlib
import json
import os
import sqlite3
import subprocess
import zlib
from pathlib import Path

import msgspec

from tests.support.project import wait_until

_BYTES = "bytes:"
_LEFT_OUT = (
    # Recorded in other forms.
    "state/history.*",
    "project/.git/objects/*/*",
    # Made again when needed.
    "state/trees/*/bin/git",
    "project/.git/hooks/*.sample",
    "project/.git/info/exclude",
    "project/.git/description",
    "project/.git/config",
)


def tree_folder(project, tree=None):
    """Gives the folder in RALPH_HOME that belongs to a work tree."""
    return project.base / "state/trees" / hashlib.sha256(bytes(tree or project.path)).hexdigest()[:16]


def history_of(project):
    return contextlib.closing(sqlite3.connect(project.base / "state/history.db", isolation_level=None))


def dump(project):
    files = sorted(file for top in ("project", "state") for file in (project.base / top).rglob("*") if file.is_file())
    files = {str(file.relative_to(project.base)): file for file in files if not any(map(file.match, _LEFT_OUT))}
    objects = _dump_objects(project)
    assert str(project.base) not in json.dumps(objects), "An object that holds a path cannot move."
    text = json.dumps(
        _dump_history(project)
        | {"files": {name: _dump_file(project, file) for name, file in files.items()}, "objects": objects}
    )
    for placeholder, real in _git_dirs(project).items():
        text = text.replace(real, placeholder)
    return json.loads(text)


def restore(project, recording):
    text = json.dumps(recording)
    for placeholder, real in _git_dirs(project).items():
        text = text.replace(placeholder, real)
    recording = json.loads(text)
    project.git("init", "-q", "-b", "trunk")
    for name, content in recording["objects"].items():
        _restore_object(project, name, content)
    for name, content in recording["files"].items():
        _restore_file(project, project.base / name, content)
    _restore_history(project, recording)
    stamp_lease(project)


def stamp_lease(project):
    """Makes the lease newer than every file, and older than any later change.

    Recovery takes what changed after the lease's time for a person's work, and the clock of files moves in steps.
    """
    newest = max(file.lstat().st_ctime for file in project.base.rglob("*"))
    for file in (tree_folder(project) / "lease", project.outside / "clock"):
        newest = wait_until(lambda file=file, newest=newest: _touch_after(file, newest))


def _touch_after(file, moment):
    file.touch()
    now = file.stat().st_mtime
    return now if now > moment + 0.001 else None


def _git_dirs(project):
    """Maps each placeholder to what it stands for: the scratch folder, and the names that derive from its path."""
    main = tree_folder(project)
    workers = {f"<worker-{n}>": tree_folder(project, main / f"worktrees/ralph-worker-{n}").name for n in (1, 2)}
    return {"<base>": str(project.base), "<project>": main.name} | workers


def _dump_history(project):
    with history_of(project) as history:
        history.row_factory = sqlite3.Row
        names = [row["name"] for row in history.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {
            name: [{key: _dump_cell(cell) for key, cell in dict(row).items()} for row in rows]
            for name in names
            if not name.startswith(("sqlite_", "memory_index"))
            and (rows := list(history.execute(f"SELECT * FROM {name}")))
        }
        return {"version": history.execute("PRAGMA user_version").fetchone()[0], "tables": tables}


def _dump_cell(cell):
    return json.loads(cell) if isinstance(cell, str) and cell.startswith(("{", "[")) else _without_bytes(cell)


def _restore_history(project, recording):
    version = recording["version"]
    schema = json.loads(Path(__file__).with_name(f"history-{version}.json").read_text())["schema"]
    with history_of(project) as history:
        history.executescript(";".join(["PRAGMA journal_mode = WAL", "BEGIN", *schema]))
        for table, rows in recording["tables"].items():
            for row in rows:
                cells = [
                    json.dumps(cell) if isinstance(cell, dict | list) else _with_bytes(cell) for cell in row.values()
                ]
                history.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", cells)
        history.executescript(f"PRAGMA user_version = {version}")


def _dump_file(project, file):
    if file.name == "index":
        return _git(project, "ls-files", "--stage", index=file).decode().splitlines()
    if file.name == "held":
        return _without_bytes(msgspec.msgpack.decode(file.read_bytes()))
    return file.read_text()


def _restore_file(project, file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.name == "index":
        _git(project, "update-index", "--index-info", index=file, stdin="".join(f"{line}\n" for line in content))
    elif file.name == "held":
        file.write_bytes(msgspec.msgpack.encode(_with_bytes(content)))
    else:
        file.write_text(content)


def _dump_objects(project):
    """Takes every object, since a stored claim names blobs that no ref reaches."""
    objects, stream = {}, _git(project, "cat-file", "--batch-all-objects", "--batch")
    while stream:
        header, _, stream = stream.partition(b"\n")
        name, kind, size = header.decode().split()
        content, stream = stream[: int(size)], stream[int(size) + 1 :]
        objects[f"{kind} {name}"] = _tree_entries(content) if kind == "tree" else content.decode()
    return dict(sorted(objects.items()))


def _tree_entries(content):
    entries = []
    while content:
        mode_and_name, _, content = content.partition(b"\0")
        entries.append(f"{content[:20].hex()} {mode_and_name.decode()}")
        content = content[20:]
    return entries


def _restore_object(project, label, content):
    kind, name = label.split()
    if kind == "tree":
        body = b"".join(f"{entry[41:]}\0".encode() + bytes.fromhex(entry[:40]) for entry in content)
    else:
        body = content.encode()
    whole = f"{kind} {len(body)}\0".encode() + body
    assert hashlib.sha1(whole).hexdigest() == name, f"The recording of {label} was changed."
    project.write(f".git/objects/{name[:2]}/{name[2:]}", zlib.compress(whole))


def _git(project, *arguments, index=None, stdin=""):
    env = project.env | ({"GIT_INDEX_FILE": os.fspath(index)} if index else {})
    return subprocess.check_output(["git", *arguments], cwd=project.path, env=env, input=stdin.encode())


def _without_bytes(value):
    return _mapped(value, lambda leaf: _BYTES + leaf.decode() if isinstance(leaf, bytes) else leaf)


def _with_bytes(value):
    return _mapped(value, lambda leaf: leaf.removeprefix(_BYTES).encode() if str(leaf).startswith(_BYTES) else leaf)


def _mapped(value, change):
    if isinstance(value, dict):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)
