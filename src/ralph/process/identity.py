"""Telling whether a recorded process is still that process, although ids are reused."""

import os
import sys

TAG_VARIABLE = "RALPH_PROCESS_TAG"  # Inherited by all that a keeper starts, so that orphans can be found.


def git_tag(owner: str) -> str:
    """The tag of Ralph's git commands. It starts them itself, for speed, and its keepers end them if it dies."""
    return f"{owner}/git/"


def identify(pid: int | None = None) -> str | None:
    """A name for a live process that no later one will have. None if it is gone."""
    import psutil  # Commands that only read history seldom need it, and must start quickly.

    try:
        process = psutil.Process(pid or os.getpid())
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # On Linux the start time moves when the clock is set; its distance from boot does not.
        origin = psutil.boot_time() if sys.platform == "linux" else 0
        return f"{process.pid}@{process.create_time() - origin:.2f}"
    except psutil.Error:
        return None


def pid_of(identity: str) -> int:
    return int(identity.partition("@")[0])


def is_running(identity: str) -> bool:
    return identify(pid_of(identity)) == identity
