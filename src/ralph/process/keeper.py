"""The keeper: a small process that runs one command at a time and leaves nothing of it behind.

It stands between Ralph and each agent, check and hook, in a session of its own. On Linux it adopts
every orphan below it, so no descendant can slip away. When its connection to Ralph closes, as it does
even after SIGKILL, it ends them all, and Ralph's own git commands too, and exits.

It stamps a file as it exits, which tells recovery when the run's last process ended. Keepers are reused, so that a
command does not pay for starting Python.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import time

from ralph.process.identity import TAG_VARIABLE, git_tag
from ralph.process.messages import receive, send

TYPE_CHECKING = False  # Not from `typing`, which is slow to import.
if TYPE_CHECKING:
    from typing import Any

START = b"s"
STOP = b"x"
QUIT = b"q"
_LEASE_SECONDS = 2.0
_GIT_GRACE_SECONDS = 1.0  # Most git commands finish in this time, and none is then cut off halfway.
_PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self, connection: socket.socket, tag: str, lease: int | None) -> None:
        self.connection = connection
        self.tag = tag
        self.lease = lease
        self.child: subprocess.Popen[bytes] | None = None
        self.adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1) == 0
        self.child_ended, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Only Ralph's going ends a keeper: an agent's `pkill python` must not free its processes.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def serve(self) -> None:
        self._handle_requests()
        self._renew_lease(0)

    def _handle_requests(self) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                request, streams, _, _ = socket.recv_fds(self.connection, 1, 3)
                if request == QUIT:
                    return
                if not request:
                    break
                if request == START:  # A STOP that crossed with the command's own end means nothing.
                    send(self.connection, self._run(receive(self.connection), streams))
        grace_ends = time.monotonic() + _GIT_GRACE_SECONDS
        from ralph.process.reap import end_tagged  # Slow to import, and needed only now that Ralph has died.

        end_tagged(git_tag(self.tag.partition("/")[0]), after=max(grace_ends - time.monotonic(), 0))

    def _run(self, command: dict[str, Any], streams: list[int]) -> dict[str, Any]:
        try:
            child = self.child = subprocess.Popen(
                command["argv"],
                cwd=command["cwd"],
                env=command["env"] | {TAG_VARIABLE: self.tag},
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return {"error": getattr(error, "strerror", None) or str(error)}
        finally:
            for stream in streams:
                os.close(stream)
        try:
            send(self.connection, {"pid": child.pid})
            self._wait_for(child)
        finally:
            if self._collect() or not self.adopts:
                from ralph.process import reap  # Slow to import, and seldom needed.

                if self.adopts:
                    reap.end_descendants(self._collect)
                else:
                    reap.end_command(child.pid, self.tag)
                self._collect()
        return {"exit": -signal.SIGKILL if child.returncode is None else child.returncode}

    def _wait_for(self, child: subprocess.Popen[bytes]) -> None:
        while self._collect() and child.returncode is None:
            self._renew_lease(_LEASE_SECONDS)
            until_renewal = None if self.lease is None else _LEASE_SECONDS / 2
            ready, _, _ = select.select([self.connection.fileno(), self.child_ended], [], [], until_renewal)
            if self.connection.fileno() in ready:
                return
            if ready:
                os.read(self.child_ended, 4096)

    def _collect(self) -> bool:
        """Reaps the children that have ended, and says whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self.child and ended[0] == self.child.pid:
                    self.child.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _renew_lease(self, seconds: float) -> None:
        if self.lease is not None:
            until = time.time() + seconds
            with contextlib.suppress(OSError):
                os.utime(self.lease, (until, until))


if __name__ == "__main__":
    _connection, _tag, *_lease = sys.argv[1:]
    Keeper(socket.socket(fileno=int(_connection)), _tag, int(_lease[0]) if _lease else None).serve()
    os._exit(0)  # Ralph is waiting, and there is nothing to tidy.
