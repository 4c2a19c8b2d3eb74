"""What calls of an agent have used, in tokens and money."""

from msgspec import Struct

from ralph.util.text import dollars


class UsageTotal(Struct, frozen=True, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None  # None when the agent reports no cost.
    at_least: bool = False  # A call was cut off before it reported, so the true figures are higher.
    estimated: bool = False  # Some of the cost was worked out from tokens and list prices.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cached_tokens

    @property
    def brief(self) -> str:
        """One figure: the cost if it is known, or else the tokens. It is empty if neither is."""
        tokens = f"{self.tokens:,} tokens" if self.tokens else ""
        figure = tokens if self.cost_usd is None else "≈" * self.estimated + dollars(self.cost_usd)
        return f"≥ {figure}" if figure and self.at_least else figure

    def __add__(self, other: "UsageTotal") -> "UsageTotal":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return UsageTotal(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            round(sum(costs), 9) if costs else None,
            self.at_least or other.at_least,
            self.estimated or other.estimated,
        )

    def __str__(self) -> str:
        figures = [] if self.cost_usd is None else [dollars(self.cost_usd) + " (estimated)" * self.estimated]
        figures += [f"{self.tokens:,} tokens"] if self.tokens else []
        return ("at least " if self.at_least and figures else "") + ", ".join(figures)
