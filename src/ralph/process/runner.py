"""Running a command to its end, with its output streamed and nothing of it left afterwards."""

import contextlib
import itertools
import os
import selectors
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct, field

from ralph.process import keeper, messages
from ralph.process.reap import end_command

_TICK_SECONDS = 0.05
_CHUNK_BYTES = 1 << 16

# Set when Ralph runs inside a git hook or alias; they would point every git call at the wrong place.
_GIT_LOCATION_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
)

Sink = Callable[[bytes], None]
Watchdog = Callable[[int], bool]  # Given the process id, says whether to end the command now.


class CannotStart(Exception):
    """The program is missing, or is not one that can be run."""


class Command(Struct, frozen=True):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str | None] = field(default_factory=dict)  # Added to Ralph's own; None unsets.
    stdin: bytes = b""


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _GIT_LOCATION_VARIABLES}


@contextlib.contextmanager
def input_file(content: bytes) -> Iterator[IO[bytes]]:
    """A file for a command's stdin. Unlike a pipe, it cannot fill up or break."""
    with tempfile.TemporaryFile() if content else Path(os.devnull).open("w+b") as file:
        file.write(content)
        file.seek(0)
        yield file


class Runner:
    """Runs commands through keepers: one for each command that is running at the same time."""

    def __init__(self, owner: str, lease: int | None = None, *, tick: float = _TICK_SECONDS) -> None:
        self.owner = owner
        self._tick = tick  # How often the watchdog is asked.
        self.leases = [] if lease is None else [lease]
        self._numbers = itertools.count(1)
        self._environment = inherited_environment()
        self._idle: list[_KeeperHandle] = []

    def run(self, command: Command, stdout: Sink, stderr: Sink | None, watchdog: Watchdog) -> int | None:
        """The exit code, or None if the watchdog ended it. Without a sink, stderr joins stdout."""
        env = {**self._environment, "PWD": str(command.cwd), **command.env}
        request = {
            "argv": list(command.argv),
            "cwd": str(command.cwd),
            "env": {name: value for name, value in env.items() if value is not None},
        }
        with self._keeper() as handle, contextlib.ExitStack() as stack:
            connection = handle.connection
            stdin = stack.enter_context(input_file(command.stdin))
            pipes = [(*os.pipe(), sink) for sink in (stdout, stderr) if sink]
            for reading, writing, _ in pipes:
                stack.callback(os.close, reading)
                stack.callback(os.close, writing)
                os.set_blocking(reading, False)
            try:
                socket.send_fds(connection, [keeper.START], [stdin.fileno(), pipes[0][1], pipes[-1][1]])
                messages.send(connection, request)
                started = messages.receive(connection)
                if "error" in started:
                    raise CannotStart(f"{command.argv[0]}: {started['error']}")
                handle.session = started["pid"]
                sinks = {reading: sink for reading, _, sink in pipes}
                return _follow(connection, sinks, lambda: watchdog(started["pid"]), self._tick)
            except ConnectionError:
                connection.close()
                return -9  # Its keeper was killed, so the command is ended too.

    def start_keepers(self, commands: int) -> None:
        """Has this many keepers start up now, ahead of their first commands."""
        self._idle[:0] = [self._new_keeper() for _ in range(commands - len(self._idle))]

    def close(self) -> None:
        for handle in self._idle:
            handle.tell_to_quit()  # So that they all exit at once.
        while self._idle:
            self._idle.pop().stop()

    @contextlib.contextmanager
    def _keeper(self) -> Iterator["_KeeperHandle"]:
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._new_keeper()
        try:
            yield handle
        except BaseException:
            handle.stop()
            raise
        if handle.connection.fileno() < 0:
            handle.stop()
        else:
            handle.session = None
            self._idle.append(handle)

    def _new_keeper(self) -> "_KeeperHandle":
        return _KeeperHandle(f"{self.owner}/{next(self._numbers)}/", self.leases)


class _KeeperHandle:
    def __init__(self, tag: str, leases: list[int]) -> None:
        self._tag = tag
        self.session: int | None = None  # Of the command that is running.
        self.connection, far_end = socket.socketpair()
        with far_end:
            self._process = subprocess.Popen(
                messages.python_command(keeper.__name__, str(far_end.fileno()), tag, *map(str, leases)),
                pass_fds=[far_end.fileno(), *leases],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def tell_to_quit(self) -> None:
        """A keeper whose connection closes without this takes Ralph for dead."""
        with contextlib.suppress(OSError):
            self.connection.sendall(keeper.QUIT)
            self.connection.shutdown(socket.SHUT_WR)

    def stop(self) -> None:
        self.tell_to_quit()
        if self._process.wait() != 0:
            end_command(self.session, self._tag)
        self.connection.close()


def _follow(
    connection: socket.socket, sinks: dict[int, Sink], should_stop: Callable[[], bool], tick: float
) -> int | None:
    stopped = False
    next_look = time.monotonic() + tick
    with selectors.DefaultSelector() as selector:
        for stream in (connection.fileno(), *sinks):
            selector.register(stream, selectors.EVENT_READ)
        while connection.fileno() not in (ready := [key.fd for key, _ in selector.select(tick)]):
            for stream in ready:
                sinks[stream](os.read(stream, _CHUNK_BYTES))
            if not stopped and time.monotonic() >= next_look:
                next_look = time.monotonic() + tick
                if stopped := should_stop():
                    connection.sendall(keeper.STOP)
    exit_code: int = messages.receive(connection)["exit"]
    for stream, sink in sinks.items():
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):  # More than a pipe holds: only an unendable writer could go on.
                sink(os.read(stream, _CHUNK_BYTES))
    return None if stopped else exit_code
