"""A list's files as they were before an agent or a commit, in case the run dies before that is over."""

import os
from pathlib import Path

import msgspec

from ralph.backlog.format import Files
from ralph.store.state import State
from ralph.util.files import write_atomically

_NAME = "held"


class BacklogBackup(msgspec.Struct, frozen=True):
    list_path: Path
    task_key: str
    closing: bool
    listed: Files
    beside: dict[Path, bytes | None]
    links: list[Path]  # Which of them were symbolic links.

    def store(self, state: State) -> None:
        write_atomically(state.folder / _NAME, msgspec.msgpack.encode(self, enc_hook=os.fsencode))

    @classmethod
    def stored(cls, state: State) -> "BacklogBackup | None":
        file = state.folder / _NAME
        packed = file.read_bytes() if file.exists() else b""  # A power cut can leave it empty.
        return msgspec.msgpack.decode(packed, type=cls, dec_hook=_path) if packed else None

    @staticmethod
    def clear(state: State) -> None:
        (state.folder / _NAME).unlink(missing_ok=True)


def _path(_: type, name: bytes) -> Path:
    return Path(os.fsdecode(name))
