"""Finding the files that Ralph's own output goes to."""

import contextlib
import os
from pathlib import Path

import psutil


def output_files() -> set[Path]:
    """The files that Ralph, its pipeline or its parent is writing, as after `2> run.log` or `| tee run.log`."""
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if pid == os.getppid() or os.getpgid(pid) == os.getpgrp():
                # Only Linux says how a file was opened.
                files = (file for file in psutil.Process(pid).open_files() if getattr(file, "mode", "w") != "r")
                found |= {Path(file.path) for file in files}
    return found
