"""Recording what a job prints, in bounded memory, and reading it back. A position counts all bytes ever written."""

import codecs
import contextlib
import io
import sqlite3
import threading
from collections.abc import Callable
from typing import Literal

from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.text import one_line, printable

Stream = Literal["output", "narration"]  # Narration is for people, and never goes to a model.
GAP = "… earlier output dropped …"
_LAST_LINES_BYTES = 4096


def read_tail(database: Database, job_id: str, stream: Stream, after: int = 0) -> tuple[str, int]:
    """The printable text since a position, and the position to pass next time. It changes nothing.

    If some of that text is no longer kept, it opens with a line that holds `GAP`.
    """
    rows = database.query(
        "SELECT up_to, piece, tail_bytes FROM job_text JOIN jobs ON job = id"
        " WHERE job = ? AND stream = ? AND up_to > ? ORDER BY up_to",
        *(job_id, stream, after),
    )
    if not rows:
        return "", after
    end, _, limit = rows[-1]
    kept = b"".join(piece for _, piece, _ in rows)[-min(limit, end - after) :]
    text = printable(kept.decode(errors="ignore"))  # All that is stored is UTF-8: only a cut character is lost.
    return (f"{GAP}\n{text}" if len(kept) < end - after else text), end


def last_lines(database: Database, job_id: str, stream: Stream, count: int) -> list[str]:
    """The newest few lines that are not blank, each shortened. It reads only the end of what is kept."""
    [(end,)] = database.query("SELECT max(up_to) FROM job_text WHERE job = ? AND stream = ?", job_id, stream)
    text, _ = read_tail(database, job_id, stream, max((end or 0) - _LAST_LINES_BYTES, 0))
    return [one_line(line) for line in text.splitlines() if line.strip()][-count:]


def extend_tail(database: Database, job_id: str, stream: Stream, piece: bytes, up_to: int) -> None:
    """Stores the newest bytes, which end on a whole character at `up_to`, and drops what they push out."""
    with database.transaction():
        database.query("INSERT INTO job_text VALUES (?, ?, ?, ?)", job_id, stream, up_to, piece)
        database.query(
            "DELETE FROM job_text WHERE job = ? AND stream = ?"
            " AND up_to <= ? - (SELECT tail_bytes FROM jobs WHERE id = ?)",
            *(job_id, stream, up_to, job_id),
        )


_SAVE_EVERY_SECONDS = 0.1


class Decoder:
    """Passes bytes on as masked text, holding back half a character or half a secret until the rest comes."""

    def __init__(self, deliver: Callable[[str], None], secrets: Secrets) -> None:
        self._deliver = deliver
        self._secrets = secrets
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
        self._held = ""

    def feed(self, chunk: bytes, *, final: bool = False) -> None:
        text = self._secrets.mask(self._held + self._decoder.decode(chunk, final))
        safe = len(text) - (0 if final else self._secrets.partial_secret_length(text))
        self._held = text[safe:]
        if safe:
            self._deliver(text[:safe])

    def flush(self) -> None:
        self.feed(b"", final=True)


class Recorder:
    """Writes one stream of a job to its tail, a few times a second at most. Any thread may add to it."""

    def __init__(self, database: Database, job_id: str, stream: Stream, limit: int) -> None:
        self._database = database
        self._job_id = job_id
        self._stream: Stream = stream
        self._limit = limit
        self._unsaved = bytearray()
        self._total = 0
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def add(self, text: str) -> None:
        encoded = storable(text).encode()
        with self._lock:
            self._total += len(encoded)
            self._unsaved += encoded
            del self._unsaved[: -self._limit]
            if not self._timer:
                self._timer = threading.Timer(_SAVE_EVERY_SECONDS, self.save)
                self._timer.daemon = True
                self._timer.start()

    def save(self) -> None:
        # A full disk must not end the job: the text waits for the next save.
        with self._lock, contextlib.suppress(sqlite3.Error):
            self._timer = None
            if self._unsaved:
                extend_tail(self._database, self._job_id, self._stream, bytes(self._unsaved), self._total)
                self._unsaved.clear()
