"""What tokens cost at a model's list price, for when an agent does not say."""

import functools

from ralph.usage import UsageTotal

_SAMPLE_TOKENS = 1000  # Some models charge more for a long request, and a call's total is not one request.


def estimate(tokens: UsageTotal, model: str) -> float | None:
    """In dollars. None if the model's price is not known."""
    if not (prices := _dollars_per_token(model)):
        return None
    counts = tokens.input_tokens, tokens.output_tokens, tokens.cached_tokens
    return sum(count * price for count, price in zip(counts, prices, strict=True))


@functools.cache
def _dollars_per_token(model: str) -> list[float] | None:
    """For input, output and cached input. The prices come with the package, and nothing is fetched."""
    from genai_prices import Usage, calc_price  # Slow to import, and seldom needed.

    samples = (
        Usage(input_tokens=_SAMPLE_TOKENS),
        Usage(output_tokens=_SAMPLE_TOKENS),
        Usage(input_tokens=_SAMPLE_TOKENS, cache_read_tokens=_SAMPLE_TOKENS),
    )
    try:
        return [float(calc_price(sample, model).total_price) / _SAMPLE_TOKENS for sample in samples]
    except LookupError:
        return None
