"""Finding and ending the processes that Ralph started, and no others."""

import contextlib
import os
import time
from collections.abc import Callable

import psutil

from ralph.process.identity import TAG_VARIABLE

GRACE_SECONDS = 2.0
_GIVE_UP_SECONDS = 10.0  # Another user's process, or one stuck in the kernel, cannot be ended.


def end_all(find: Callable[[], list[psutil.Process]], after: float = 0) -> None:
    """Sends TERM, then KILL, until `find` finds nothing alive. It is asked again because processes fork.

    A process that was found once is not forgotten, since ending its parent can make it impossible to find. A search
    that finds nothing is repeated, since it misses the child of a process that forks and exits meanwhile.
    """
    started = time.monotonic() + after
    warned: set[psutil.Process] = set()
    alive: list[psutil.Process] = []
    while alive := _living([*alive, *find()]) or _living(find()):
        waited = time.monotonic() - started
        if waited > _GIVE_UP_SECONDS:
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if waited > GRACE_SECONDS:
                    process.kill()
                elif waited >= 0 and process not in warned:
                    warned.add(process)
                    process.terminate()
                    process.resume()  # A stopped process would not see the signal.
        time.sleep(0.01)


def tagged(prefix: str) -> list[psutil.Process]:
    """Processes that inherited a tag with this prefix, whoever their parent is by now."""
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(TAG_VARIABLE, "").startswith(prefix) and process.pid != os.getpid()
    ]


def end_tagged(prefix: str, after: float = 0) -> None:
    """Ends the processes with this tag that have not exited by themselves `after` some seconds."""
    end_all(lambda: tagged(prefix), after)


def end_descendants(has_children: Callable[[], bool]) -> None:
    """Ends all below a process that adopts orphans. `has_children` asks the kernel, which misses none."""
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    while has_children() and time.monotonic() < deadline:
        end_all(lambda: psutil.Process().children(recursive=True))


def end_command(session: int | None, tag: str | None = None) -> None:
    """Ends all that a command has started, where its orphans do not become a keeper's children.

    The tag finds those that have left its session. The session, which holds its process group, finds those whose
    environment cannot be read, such as Apple's own programs on macOS.
    """

    def find() -> list[psutil.Process]:
        found = [process for process in psutil.process_iter() if session and _is_in(session, process)]
        found += tagged(tag) if tag else []
        for process in found.copy():
            with contextlib.suppress(psutil.Error):
                found += process.children(recursive=True)
        return found

    end_all(find)


def children_cpu_seconds(pid: int) -> float:
    """CPU time used by everything below a process, whether still running or finished."""
    total = 0.0
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        total += sum(parent.cpu_times()[2:4])
        for child in parent.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += sum(child.cpu_times()[:4])
    return total


def _is_in(session: int, process: psutil.Process) -> bool:
    try:
        return process.pid != 0 and os.getsid(process.pid) == session  # To `getsid`, 0 means this process.
    except OSError:
        return False


def _living(processes: list[psutil.Process]) -> list[psutil.Process]:
    return list(filter(_is_alive, dict.fromkeys(processes)))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
