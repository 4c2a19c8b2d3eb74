"""Adding up what one call uses while it runs."""

from ralph.agents.base import Usage
from ralph.agents.prices import estimate
from ralph.usage import UsageTotal


class Meter:
    def __init__(self, model: str | None, usual_model: str | None) -> None:
        """Tokens are priced as the model that they name, else `model`, else `usual_model`. Without that, none are."""
        self._model = model
        self._usual_model = usual_model
        self._reported = UsageTotal()
        self._without_cost: dict[str | None, UsageTotal] = {}  # By model.

    def add(self, usage: Usage) -> None:
        added = UsageTotal(usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost)
        self._reported += added
        if usage.cost is not None:
            self._without_cost.clear()
        elif added.tokens:
            model = usage.model or self._model
            self._without_cost[model] = self._without_cost.get(model, UsageTotal()) + added

    def total(self) -> UsageTotal:
        """What the agent has reported, and an estimate for the tokens whose cost it has not."""
        if not (self._usual_model and self._without_cost):
            return self._reported
        dollars = sum(
            (model and estimate(tokens, model)) or estimate(tokens, self._usual_model) or 0
            for model, tokens in self._without_cost.items()
        )
        return self._reported + UsageTotal(cost_usd=dollars, estimated=True)
