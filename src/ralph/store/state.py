"""Small typed values that outlive a run: what recovery reads after a crash."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from ralph.store.database import Database, storable
from ralph.util.paths import tree_folder

T = TypeVar("T")


class State:
    def __init__(self, database: Database, tree: Path) -> None:
        self.database = database
        self.folder = tree_folder(tree)  # For what is too big to put through the database in every round.
        self._tree = storable(tree)

    def get(self, key: str, kind: type[T]) -> T | None:
        rows = self.database.query("SELECT value FROM state WHERE tree = ? AND key = ?", self._tree, key)
        if not rows:
            return None
        [(value,)] = rows
        return msgspec.convert(value if isinstance(value, bytes) else json.loads(value), kind)

    def set(self, key: str, value: object) -> None:
        # The standard encoder, because it carries file names that are not UTF-8 there and back.
        encoded = value if isinstance(value, bytes) else json.dumps(msgspec.to_builtins(value))
        self.database.query("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", self._tree, key, encoded)

    def clear(self, key: str) -> None:
        self.database.query("DELETE FROM state WHERE tree = ? AND key = ?", self._tree, key)

    def clear_all(self) -> None:
        self.database.query("DELETE FROM state WHERE tree = ?", self._tree)

    def keys(self, prefix: str) -> list[str]:
        rows = self.database.query("SELECT key FROM state WHERE tree = ? AND key GLOB ?", self._tree, f"{prefix}*")
        return [key for (key,) in rows]
