"""Keeping a program's output in bounded memory and on bounded disk, however much it prints."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

MAX_LINE_BYTES = 4 << 20
KEPT_LOG_CHARS = 1 << 20  # Of the start, and again of the end.


class Lines:
    """Passes bytes on as text in whole lines. Of an overlong line, only the end gets through."""

    def __init__(self, deliver: Callable[[str], None]) -> None:
        self._deliver = deliver
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> None:
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            self._pending += whole + newline
            self.flush()
        self._pending += rest
        if len(self._pending) > MAX_LINE_BYTES:
            self._pending[: MAX_LINE_BYTES // 2] = b"[...]"

    def flush(self) -> None:
        if self._pending:
            text = self._pending.decode(errors="replace")
            self._pending.clear()
            self._deliver(text)


class Tail:
    """The last `limit` characters of everything added."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pieces: deque[str] = deque()
        self._size = 0
        self.total = 0

    def add(self, text: str) -> None:
        self.total += len(text)
        self._pieces.append(text[-self._limit :])
        self._size += len(self._pieces[-1])
        while self._size - len(self._pieces[0]) >= self._limit:
            self._size -= len(self._pieces.popleft())

    def marked(self) -> str:
        """The text, after a line that says how much came before it, if any did."""
        dropped = self.total - len(text := str(self))
        return f"… {dropped:,} earlier characters dropped …\n{text}" if dropped else text

    def __str__(self) -> str:
        return "".join(self._pieces)[-self._limit :]


class CappedLog:
    """A file with the start and the end of some output. It is made when there is something to keep."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._room = KEPT_LOG_CHARS
        self._end = Tail(KEPT_LOG_CHARS)

    def add(self, text: str) -> None:
        start, rest = text[: self._room], text[self._room :]
        self._room -= len(start)
        self._append(start)
        if rest:
            self._end.add(rest)

    def close(self) -> None:
        end = str(self._end)
        if dropped := self._end.total - len(end):
            self._append(f"\n… {dropped:,} characters dropped …\n")
        self._append(end)

    def _append(self, text: str) -> None:
        if text:
            with self._path.open("ab") as file:
                file.write(text.encode())
