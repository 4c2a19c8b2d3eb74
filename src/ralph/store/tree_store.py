"""Reading and writing the values that outlive a run. `keys.py` lists them."""

import json
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ralph.store.database import Database, storable

T = TypeVar("T")
# Unlike REPLACE, this leaves the index's page alone.
_UPSERT = "INSERT INTO state VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"


class Key(NamedTuple, Generic[T]):
    name: str
    kind: type[T]

    def of(self, subject: object) -> "Key[T]":
        """The key of one task's or one file's value."""
        return Key(f"{self.name}:{subject}", self.kind)


class TreeStore:
    """The stored values of one work tree."""

    def __init__(self, database: Database, root: Path) -> None:
        self.database = database
        self.root = root
        self._tree = storable(root)

    def get(self, key: Key[T]) -> T | None:
        rows = self.database.query("SELECT value FROM state WHERE tree = ? AND key = ?", self._tree, key.name)
        if not rows:
            return None
        return _decoded(rows[0][0], key)

    def get_all(self, key: Key[T]) -> dict[Key[T], T]:
        """Every value that is stored under `key.of(...)`."""
        rows = self.database.query("SELECT key FROM state WHERE tree = ? AND key GLOB ?", self._tree, f"{key.name}:*")
        return {found: value for (name,) in rows if (value := self.get(found := Key(name, key.kind)))}

    def set(self, key: Key[T], value: T | None) -> None:
        """None removes the value."""
        if value is None:
            self.database.query("DELETE FROM state WHERE tree = ? AND key = ?", self._tree, key.name)
            return
        # The standard encoder, because it carries file names that are not UTF-8 there and back.
        encoded = value if isinstance(value, bytes) else json.dumps(msgspec.to_builtins(value))
        self.database.query(_UPSERT, self._tree, key.name, encoded)

    def remove(self, *keys: Key[Any]) -> None:
        for key in keys:
            self.set(key, None)

    def move(self, key: Key[T], subject: str, new_subject: str | None) -> None:
        """Gives the value of `key.of(subject)`, if there is one, to another subject. None removes it."""
        if value := self.get(key.of(subject)):
            if new_subject:
                self.set(key.of(new_subject), value)
            self.remove(key.of(subject))

    def is_empty(self) -> bool:
        return not self.database.query("SELECT 1 FROM state WHERE tree = ? LIMIT 1", self._tree)

    def clear(self) -> None:
        self.database.query("DELETE FROM state WHERE tree = ?", self._tree)


def values_everywhere(database: Database, key: Key[T]) -> list[T]:
    """Every value that is stored under `key.of(...)`, for any work tree."""
    return [
        _decoded(value, key) for (value,) in database.query("SELECT value FROM state WHERE key GLOB ?", f"{key.name}:*")
    ]


def trees_with(database: Database, key: Key[T]) -> list[Path]:
    """The work trees that have a value under `key.of(...)`."""
    rows = database.query("SELECT DISTINCT tree FROM state WHERE key GLOB ? ORDER BY tree", f"{key.name}:*")
    return [Path(tree) for (tree,) in rows]


def _decoded(value: str | bytes, key: Key[T]) -> T:
    return msgspec.convert(value if isinstance(value, bytes) else json.loads(value), key.kind)
