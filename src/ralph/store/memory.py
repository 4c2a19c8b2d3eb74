"""What earlier runs learned about a project, and which of it bears on the task at hand."""

import json
import re
import time
from pathlib import Path
from typing import Literal, NamedTuple

from ralph.store.database import Database, storable
from ralph.util.masking import Secrets
from ralph.util.paths import work_trees_of
from ralph.util.text import one_line

MemoryKind = Literal["note", "lesson", "success", "failure"]
HEADINGS: dict[MemoryKind, str] = {
    "lesson": "Lessons learned",
    "success": "Successful patterns",
    "failure": "Failed approaches",
    "note": "Notes",
}
MAX_PROMPT_CHARS = 4000
MAX_ENTRY_CHARS = 1000
_MOST_RECALLED = 8
_MOST_KEPT = 2000  # Of what Ralph learned by itself; a person's notes are never dropped.
_OURS = "tree IN (SELECT value FROM json_each(?))"
_WORD = re.compile(r"[^\W_]+")
_STOP_WORDS = frozenset({"the", "and", "for", "that", "with", "this", "want", "from", "can", "are", "should"})


class MemoryEntry(NamedTuple):
    kind: MemoryKind
    text: str
    topic: str


class Memory:
    def __init__(self, database: Database, tree: Path) -> None:
        self._database = database
        trees = [storable(one) for one in work_trees_of(tree)]  # They are one project, and share one memory.
        self._tree, self._trees = trees[0], json.dumps(trees)
        self._secrets = Secrets()

    def add(self, kind: MemoryKind, text: str, topic: str = "") -> bool:
        """Stores an entry, and says whether it was new."""
        text = one_line(self._secrets.mask(text), MAX_ENTRY_CHARS)
        added = self._database.query(
            "INSERT OR IGNORE INTO memory (tree, kind, text, topic, gist, added) VALUES (?, ?, ?, ?, ?, ?) "
            "RETURNING id",
            *(self._tree, kind, text, one_line(self._secrets.mask(topic)), _duplicate_key(text), time.time()),
        )
        if added and added[0][0] % 100 == 0:
            self._database.query(
                "DELETE FROM memory WHERE id IN "
                "(SELECT id FROM memory WHERE tree = ? AND kind != 'note' ORDER BY id DESC LIMIT -1 OFFSET ?)",
                *(self._tree, _MOST_KEPT),
            )
        return bool(added)

    def entries(self) -> list[MemoryEntry]:
        rows = self._database.query(f"SELECT kind, text, topic FROM memory WHERE {_OURS} ORDER BY id", self._trees)
        return [MemoryEntry(*row) for row in rows]

    def recall(self, task: str, *, already_shown: str = "") -> list[str]:
        """The best matches for the task, then a person's newest notes, which may apply to any task."""
        words = [word for word in _WORD.findall(task.lower()) if len(word) > 2 and word not in _STOP_WORDS]
        query = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(words))[:40]) or '""'
        matches = self._database.query(
            "SELECT memory.text FROM memory_index CROSS JOIN memory ON memory.id = memory_index.rowid "
            f"WHERE memory_index MATCH ? AND {_OURS} ORDER BY rank LIMIT ?",
            *(query, self._trees, _MOST_RECALLED * 4),
        )
        notes = self._database.query(
            f"SELECT text FROM memory WHERE {_OURS} AND kind = 'note' ORDER BY id DESC LIMIT ?",
            *(self._trees, _MOST_RECALLED),
        )
        best = [text for (text,) in matches if text not in already_shown][:_MOST_RECALLED]
        recalled, room = [], MAX_PROMPT_CHARS
        for text in dict.fromkeys(best + [text for (text,) in notes]):
            if (size := len(f"- {text}\n")) <= room:
                recalled.append(text)
                room -= size
        return recalled

    def clear(self) -> int:
        return len(self._database.query(f"DELETE FROM memory WHERE {_OURS} RETURNING id", self._trees))

    def as_markdown(self) -> str:
        entries = self.entries()
        lines = ["# Ralph's memory"]
        for kind, heading in HEADINGS.items():
            if found := [entry for entry in entries if entry.kind == kind]:
                lines += ["", f"## {heading}", "", *(f"- {entry.text}" for entry in found)]
        return "\n".join(lines)


def _duplicate_key(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold())) or text
