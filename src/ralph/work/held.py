"""A list's files as they were before an agent or a commit, in case the run dies before that is over."""

import os
from pathlib import Path

import msgspec

from ralph.history.state import State
from ralph.work.tasks import Files

_KEY = "held"


class Held(msgspec.Struct, frozen=True):
    list_path: Path
    task_key: str
    closing: bool
    listed: Files
    beside: dict[Path, bytes | None]
    links: list[Path]  # Which of them were symbolic links.

    def store(self, state: State) -> None:
        state.set(_KEY, msgspec.msgpack.encode(self, enc_hook=os.fsencode))  # Twice a round, and maybe megabytes.

    @classmethod
    def stored(cls, state: State) -> "Held | None":
        packed = state.get(_KEY, bytes)
        return msgspec.msgpack.decode(packed, type=cls, dec_hook=_path) if packed else None

    @staticmethod
    def clear(state: State) -> None:
        state.clear(_KEY)


def _path(_: type, name: bytes) -> Path:
    return Path(os.fsdecode(name))
