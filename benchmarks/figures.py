"""What a measure gives, and the table that shows it."""

from collections.abc import Iterable
from dataclasses import dataclass


class NotMeasured(Exception):
    """The work was not done, so there is no figure."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


@dataclass(frozen=True)
class Figure:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None  # None for a figure that is only there for comparison.


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def table(figures: Iterable[Figure]) -> str:
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [("Measure", "Figure", "Target", "Verdict")]
    rows += [(figure.measure, figure.value, figure.target, verdicts[figure.met]) for figure in figures]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
