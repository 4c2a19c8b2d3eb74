"""What private files hold, so that an agent's copy of one, or of a key in one, is known under any name."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

from ralph.util.patterns import lazy_compile

_SMALLEST_BYTES, _LARGEST_BYTES = 8, 1 << 16
# A match fails an attempt, so this is far narrower than what is masked: the name must end in the telling word.
_ASSIGNMENT = lazy_compile(
    r"""(?m)^(?:export )?(\w*(?:KEY|TOKEN|SECRET|PASSWORD|PASS)) *= *["']?([\w+/=.~-]{16,})["']?\s*(?:#.*)?$"""
)
_FOR_PUBLISHING = lazy_compile(r"PUBLIC|PUBLISHABLE")


def small_content(file: Path) -> bytes:
    """What the file holds, or nothing if it is a link, or too large to be a secret."""
    with contextlib.suppress(OSError):
        if file.is_file() and not file.is_symlink() and file.stat().st_size < _LARGEST_BYTES:
            return file.read_bytes()
    return b""


class KnownSecrets:
    def __init__(self) -> None:
        self._digests: set[bytes] = set()
        self.keys: dict[str, str] = {}  # Generated keys, tokens and passwords, each with the name of its variable.

    def learn(self, content: bytes) -> None:
        if len(content) > _SMALLEST_BYTES:
            self._digests.add(hashlib.sha256(content).digest())
        for name, value in _ASSIGNMENT.findall(os.fsdecode(content)):
            if _looks_generated(value) and not _FOR_PUBLISHING.search(name):
                self.keys[value] = name

    def is_copy(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() in self._digests

    def keys_in(self, content: bytes) -> set[str]:
        return {key for key in self.keys if os.fsencode(key) in content}


def _looks_generated(value: str) -> bool:
    """Whether letters and digits alternate in it, as they do not in `your-api-key-here` or `dev-password-123`."""
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 3
