"""The stored tail of a job's output or narration. A position counts the bytes of all that was ever written."""

from typing import Literal

from ralph.store.database import Database
from ralph.util.text import printable

Stream = Literal["output", "narration"]  # Narration is for people, and never goes to a model.
GAP = "… earlier output dropped …"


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


def extend_tail(database: Database, job_id: str, stream: Stream, piece: bytes, up_to: int) -> None:
    """Stores the newest bytes, which end on a whole character at `up_to`, and drops what they push out."""
    with database.transaction():
        database.query("INSERT INTO job_text VALUES (?, ?, ?, ?)", job_id, stream, up_to, piece)
        database.query(
            "DELETE FROM job_text WHERE job = ? AND stream = ?"
            " AND up_to <= ? - (SELECT tail_bytes FROM jobs WHERE id = ?)",
            *(job_id, stream, up_to, job_id),
        )
