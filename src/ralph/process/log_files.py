"""Finding the files that Ralph's own output goes to."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


def output_files() -> set[Path]:
    """The files that Ralph, its pipeline or its ancestors are writing, as with `2> run.log`, `tee` or `script`."""
    groups, ancestors, found = {os.getpgrp()}, set[int](), set[Path]()
    with contextlib.suppress(psutil.Error, OSError):
        ancestors = {process.pid for process in psutil.Process().parents()}
        leader = psutil.Process(os.getpgrp())
        if leader.name() in ("timeout", "gtimeout"):  # In a script, it leaves the group that has the pipeline's rest.
            groups.add(os.getpgid(leader.ppid()))
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if pid in ancestors or os.getpgid(pid) in groups:
                found.update(_written_by(pid))
    return found


def _written_by(pid: int) -> Iterator[Path]:
    """Only Linux says how a file was opened. There, psutil gives no file at all if it may not look at one of them."""
    if sys.platform != "linux":
        yield from (Path(file.path) for file in psutil.Process(pid).open_files())
        return
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR:
                yield link.readlink()
