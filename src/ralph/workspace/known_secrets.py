"""What private files hold, so that an agent's copy of one is known under any name, even with further lines."""

import contextlib
import hashlib
import os
from pathlib import Path

from ralph.util.masking import is_a_word, looks_secret
from ralph.util.patterns import lazy_compile

_SMALLEST_BYTES, _LARGEST_BYTES = 8, 1 << 16
_ASSIGNMENT = lazy_compile(r"""(?m)^(?:export )?((\w+)=["']?([^\s"']+))""")


def small_content(file: Path) -> bytes:
    """What the file holds, or nothing if it is a link, or too large to be a secret."""
    with contextlib.suppress(OSError):
        if file.is_file() and not file.is_symlink() and file.stat().st_size < _LARGEST_BYTES:
            return file.read_bytes()
    return b""


class KnownSecrets:
    def __init__(self) -> None:
        self._digests: set[bytes] = set()
        self._lines: set[str] = set()  # Such as `API_KEY=abc12345`.

    @property
    def has_lines(self) -> bool:
        return bool(self._lines)

    def learn(self, content: bytes) -> None:
        """A password such as `postgres` is no secret, and may well stand in an example too."""
        if len(content) > _SMALLEST_BYTES:
            self._digests.add(hashlib.sha256(content).digest())
        assignments = _ASSIGNMENT.findall(os.fsdecode(content))
        self._lines |= {line for line, name, value in assignments if looks_secret(name, value) and not is_a_word(value)}

    def is_copy(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() in self._digests

    def lines_in(self, content: bytes) -> set[str]:
        return self._lines.intersection(line for line, _, _ in _ASSIGNMENT.findall(os.fsdecode(content)))
