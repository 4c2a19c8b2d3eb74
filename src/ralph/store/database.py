"""The one SQLite database, and its numbered migrations."""

import contextlib
import fcntl
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from ralph.errors import Refusal
from ralph.util.paths import make_private, state_folder

_MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_OLDEST_SQLITE = (3, 35)  # For RETURNING.
_NEEDED_PARTS = "SELECT json(0), fts5(NULL)"  # SQLite can be built without either.
# Pages are small because most events are, and each rewrites a page of the table and of every index.
_NEW_FILE_SETTINGS = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
_CONNECTION_SETTINGS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000"


class Database:
    """A connection that threads can share. Each statement commits by itself, outside `transaction`."""

    def __init__(self, *, create: bool = True) -> None:
        """Opens and migrates the database. Without `create`, a missing one reads as empty and is not made."""
        _require_sqlite()
        self.path = state_folder() / "history.db"
        self._lock = threading.RLock()
        self.on_replaced: Callable[[], None] = lambda: None  # Called once a corrupt history has been set aside.
        self._on_disk = create or self.path.exists()
        try:
            try:
                self._connect()
            except sqlite3.DatabaseError as error:
                self._set_aside_if_corrupt(error)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise Refusal(
                f"Cannot use Ralph's history at {self.path}: {cause}. "
                "Make that folder writable, free some space, or set RALPH_HOME to another."
            ) from error

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                self._set_aside_if_corrupt(error)
                return self._connection.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Within another one, it is part of that."""
        with self._lock, contextlib.ExitStack() as stack:
            if not self._connection.in_transaction:
                stack.enter_context(self._connection).execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> None:
        if self._on_disk:
            make_private(self.path.parent)
        self._connection = sqlite3.connect(
            self.path if self._on_disk else ":memory:", timeout=30, isolation_level=None, check_same_thread=False
        )
        self._inode = self.path.stat().st_ino if self._on_disk else 0
        self._connection.executescript(_CONNECTION_SETTINGS)
        if self._version() != len(_MIGRATIONS):
            self._migrate()

    def _set_aside_if_corrupt(self, error: sqlite3.DatabaseError) -> None:
        """Goes on with a new history, and with whatever can still be read of unfinished work and memory."""
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise error
        saved: dict[str, list[Any]] = {"state": [], "memory": []}
        for table, rows in saved.items():
            with contextlib.suppress(sqlite3.Error):
                rows.extend(self._connection.execute(f"SELECT * FROM {table}"))
        self._connection.close()
        aside = self.path.with_name(f"history.corrupt-{time.strftime('%Y%m%d-%H%M%S')}.db")
        with contextlib.suppress(FileNotFoundError):
            if self.path.stat().st_ino == self._inode:  # Or else another process has done this already.
                for ending in ("", "-wal", "-shm"):
                    Path(f"{self.path}{ending}").rename(f"{aside}{ending}")
        self._connect()
        for table, rows in saved.items():
            for row in rows:
                self._connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        self.on_replaced()
        import logging  # Slow to import. With no handler configured, it prints to stderr.

        lost = "" if saved["state"] else " Files that an earlier run has left in your folder now count as yours."
        logging.getLogger("ralph").warning(
            f"Ralph's history is corrupt ({error}). It is set aside as {aside}, and a new one is begun. "
            f"Commits, branches and saved work in git are not affected.{lost}"
        )

    def _version(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self) -> None:
        with contextlib.ExitStack() as stack:
            if self._on_disk:  # Two first runs may start together.
                fcntl.flock(stack.enter_context(self.path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
                self.path.chmod(0o600)
            if (version := self._version()) > len(_MIGRATIONS):
                raise Refusal(f"{self.path} was written by a newer Ralph. Upgrade Ralph to read it.")
            self._connection.executescript(_NEW_FILE_SETTINGS)
            for number, migration in enumerate(_MIGRATIONS[version:], version + 1):
                script = migration.read_text(encoding="utf-8")
                self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


def _require_sqlite() -> None:
    """Refuses a library that would fail only in the middle of a run."""
    with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(sqlite3.connect(":memory:")) as trial:
        trial.execute(_NEEDED_PARTS)
        if sqlite3.sqlite_version_info >= _OLDEST_SQLITE:
            return
    raise Refusal(
        f"Ralph needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later with JSON and FTS5, and this Python has "
        f"{sqlite3.sqlite_version}. Install Ralph with a Python that brings its own, such as uv's or conda-forge's."
    )


def storable(text: str | Path) -> str:
    """The text with invalid characters escaped. SQLite and JSON reject those of file names that are not UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()
