"""Telling whether a recorded process is still that process, although ids are reused."""

import os
import sys

TAG_VARIABLE = "RALPH_PROCESS_TAG"  # Inherited by all that a keeper starts, so that orphans can be found.
_START_FIELD = 18  # Of /proc/PID/stat, counted from the one after the state.


def git_tag(owner: str) -> str:
    """The tag of Ralph's git commands. It starts them itself, for speed, and its keepers end them if it dies."""
    return f"{owner}/git/"


def identify(pid: int | None = None) -> str | None:
    """A name for a live process that no later one will have, and that setting the clock does not change.

    None if it is gone.
    """
    pid = pid or os.getpid()
    started = _seconds_after_boot(pid) if sys.platform == "linux" else _recorded_start(pid)
    return None if started is None else f"{pid}@{started:.2f}"


def _seconds_after_boot(pid: int) -> float | None:
    """Reads the kernel's own figure. Psutil adds the time of the boot to it, which moves with the clock."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123 - Keepers import this, and pathlib is slow to.
            state, *fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if state == b"Z" else int(fields[_START_FIELD]) / os.sysconf("SC_CLK_TCK")


def _recorded_start(pid: int) -> float | None:
    """The start time as the kernel recorded it. `create_time` shifts that by any step since psutil was imported."""
    import psutil  # Commands that only read history seldom need it, and must start quickly.

    try:
        process = psutil.Process(pid)
        _, unshifted = getattr(process, "_ident", (pid, None))  # What psutil itself tells processes apart by.
        return None if process.status() == psutil.STATUS_ZOMBIE else unshifted or process.create_time()
    except psutil.Error:
        return None


def pid_of(identity: str) -> int:
    return int(identity.partition("@")[0])


def is_running(identity: str) -> bool:
    return identify(pid_of(identity)) == identity
