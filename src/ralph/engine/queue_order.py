"""Which version of the project each candidate in the merge queue is to be checked on. It knows nothing of git."""

from typing import Generic, TypeVar

from msgspec import Struct

Version = TypeVar("Version")


class Place(Struct, Generic[Version], eq=False):
    """One candidate's place in the queue."""

    base: Version | None = None  # What it was last put on top of.
    result: Version | None = None  # That with its work. None if it conflicts or fails there.


class QueueOrder(Generic[Version]):
    """Each candidate goes on top of those ahead of it, less any that are known to fail."""

    def __init__(self, start: Version) -> None:
        self.start = start  # What the first one goes on top of.
        self.places: list[Place[Version]] = []

    def is_first(self, place: Place[Version]) -> bool:
        return self.places[0] is place

    def base_for(self, place: Place[Version]) -> Version | None:
        """None while one ahead of it has yet to be put in its own place."""
        base = self.start
        for ahead in self.places[: self.places.index(place)]:
            if ahead.base != base:
                return None
            base = base if ahead.result is None else ahead.result
        return base

    def must_move(self, place: Place[Version]) -> bool:
        return self.base_for(place) not in (None, place.base)

    def leave(self, place: Place[Version], *, landed: bool) -> None:
        """Takes a candidate out. If it has landed, those behind it stay where they are."""
        self.places.remove(place)
        if landed and place.result is not None:
            self.start = place.result
