"""Which version of the project each candidate in the merge queue is to be checked on. It knows nothing of git."""

from typing import Generic, TypeVar

from msgspec import Struct

Version = TypeVar("Version")


class QueueEntry(Struct, Generic[Version], eq=False):
    """One candidate's place in the queue."""

    base: Version | None = None  # What it was last put on top of.
    result: Version | None = None  # That with its work. None if it conflicts or fails there.


class QueueOrder(Generic[Version]):
    """Each candidate goes on top of those ahead of it, less any that are known to fail."""

    def __init__(self, start: Version) -> None:
        self.start = start  # What the first one goes on top of.
        self.entries: list[QueueEntry[Version]] = []

    def is_first(self, entry: QueueEntry[Version]) -> bool:
        return self.entries[0] is entry

    def base_for(self, entry: QueueEntry[Version]) -> Version | None:
        """None while one ahead of it has yet to be put in its own place."""
        base = self.start
        for ahead in self.entries[: self.entries.index(entry)]:
            if ahead.base != base:
                return None
            base = base if ahead.result is None else ahead.result
        return base

    def needs_rebase(self, entry: QueueEntry[Version]) -> bool:
        return self.base_for(entry) not in (None, entry.base)

    def leave(self, entry: QueueEntry[Version], *, landed: bool) -> None:
        """Takes a candidate out. If it has landed, those behind it stay where they are."""
        self.entries.remove(entry)
        if landed and entry.result is not None:
            self.start = entry.result
