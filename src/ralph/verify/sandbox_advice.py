"""Reading from a command's output what the sandbox kept it from writing."""

import json
import re
from pathlib import Path

from ralph.util.text import listed

_DENIED = re.compile(r"read-only file system|\bEROFS\b", re.I)
_ABSOLUTE_PATH = re.compile(r"""(?<![\w./-])/[^\s'"`‘’:,()]+""")
_SHARED_FOLDERS = (".cache", ".config", ".local", "share", "state")  # Each tool has a folder of its own in these.


def sandbox_access_advice(output: str, tree: Path) -> str:
    """The sentences that say which folders to make writable, or nothing if the output shows no such need."""
    denied = (_ABSOLUTE_PATH.findall(line)[-1:] for line in output.splitlines() if _DENIED.search(line))
    paths = [Path(path) for found in denied for path in found if not Path(path).is_relative_to(tree)]
    if not (folders := list(dict.fromkeys(map(_folder_to_open, paths)))):
        return ""
    setting = json.dumps({"writable": folders}, ensure_ascii=False)
    missing = [folder for folder in folders if not Path(folder).expanduser().exists()]
    create = f" Create {listed(missing)} first." if missing else ""
    return f'The sandbox does not let it write to {listed(folders)}. Put "sandbox": {setting} in the config.{create}'


def _folder_to_open(path: Path) -> str:
    if Path.home() not in path.parents:
        return str(path if path.is_dir() else path.parent)
    parts = path.relative_to(Path.home()).parts
    depth = next((depth for depth, part in enumerate(parts, 1) if part not in _SHARED_FOLDERS), len(parts))
    return "/".join(("~", *parts[:depth]))
