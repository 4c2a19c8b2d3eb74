"""The latest replies that had an ETag, so that asking again for an unchanged one costs no quota."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple


class Reply(NamedTuple):
    value: Any  # Decoded, which is a small part of what was sent.
    etag: str
    size: int  # As it was sent.
    next_link: str


class ReplyCache:
    """Drops the least recently used, so that a watcher's memory does not grow with each new issue and commit."""

    def __init__(self, most_replies: int = 2048, most_bytes: int = 32 << 20) -> None:
        self._most_replies, self._most_bytes = most_replies, most_bytes
        self._replies: OrderedDict[Hashable, Reply] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Reply | None:
        with self._lock:
            if key in self._replies:
                self._replies.move_to_end(key)
            return self._replies.get(key)

    def put(self, key: Hashable, reply: Reply) -> None:
        with self._lock:
            if old := self._replies.pop(key, None):
                self._bytes -= old.size
            if reply.etag and reply.size <= self._most_bytes:
                self._replies[key] = reply
                self._bytes += reply.size
            while len(self._replies) > self._most_replies or self._bytes > self._most_bytes:
                self._bytes -= self._replies.popitem(last=False)[1].size
