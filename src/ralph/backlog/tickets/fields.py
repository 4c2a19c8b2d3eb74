"""What the two dialects of front matter have in common."""

from typing import Any

Fields = dict[str, Any]  # Scalars are always text, as tk has them: the id `0123` is no number.
Value = str | list[str]


class BadLine(Exception):
    """A fault in front matter, at a line counted from 0 within it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line
