"""Which of the user's notes each round gets."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from ralph.store.user_instructions import UserInstructions


class RoundNotes:
    """A note belongs to the next round that starts. Rounds that are under way see it meanwhile, if they call again."""

    def __init__(self, user_instructions: UserInstructions) -> None:
        self._user_instructions = user_instructions
        self._taken: list[str] = []  # By the rounds that are open.
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def for_round(self) -> Iterator[Callable[[], list[str]]]:
        """Gives a function for the notes of each prompt. A round that is cut short leaves its own to the next."""
        with self._lock:
            own = self._untaken()
            self._taken += own
        seen: dict[str, None] = {}

        def for_prompt() -> list[str]:
            with self._lock:
                seen.update(dict.fromkeys([*own, *self._untaken()]))
            return list(seen)

        try:
            yield for_prompt
            if own and seen:
                self._user_instructions.remove_notes(own)
        finally:
            with self._lock:
                self._taken = [note for note in self._taken if note not in own]

    def _untaken(self) -> list[str]:
        return [note for note in self._user_instructions.notes() if note not in self._taken]
