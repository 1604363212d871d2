"""What a call cost: the provider's own figure, or else its token counts at the plan's price."""

from decimal import Decimal
from typing import Any

from ....common.usd import MAX_BUDGET_USD
from ....config.providers.rates import price_at
from ....config.providers.reply_json import MAX_CALL_USD, as_amount, as_object
from ....config.specs import ModelSpec, Price, Rates
from ....ledger.receipt import Usage

_NANO_PER_USD = 10**9
_TICKS_PER_USD = 10**10
_MOST_PRICES = 256

_prices: dict[tuple[int, str | None], tuple[ModelSpec, Price | None]] = {}


def settle(reported: dict[str, Any], usage: Usage | None, price: Price | None) -> tuple[Decimal, str] | None:
    """The cost and its source, given the reply's usage object and the counts read from it. None if unknown."""
    cost = _reported_cost(reported)
    own_key = reported.get("is_byok") is True
    if cost is not None and not own_key:
        return cost, "reported"
    # With the user's own upstream key, `cost` is only OpenRouter's fee and the host bills the rest.
    upstream = as_amount(as_object(reported.get("cost_details")).get("upstream_inference_cost")) if own_key else None
    if upstream:
        return (cost or 0) + upstream, "reported"
    computed = _computed_cost(usage, price) if usage and price else None
    if computed is None:
        return None
    return (computed, "computed") if cost is None else (cost + computed, "reported+computed")


def price_of(model: ModelSpec, tier: str | None) -> Price | None:
    """`price_at`, which is slow to repeat for each reply. A model has no hash, so it is known by its id."""
    if (key := (id(model), tier)) not in _prices:
        if len(_prices) >= _MOST_PRICES:
            _prices.clear()
        _prices[key] = model, price_at(model, tier)
    return _prices[key][1]


def cache_saving(usage: Usage, price: Price) -> Decimal | None:
    """What its reads saved, less the extra that its writes cost. None if it has neither, or if a rate is unknown."""
    cached, written = usage.cached_tokens, usage.cache_write_tokens
    if not (cached or written) or (cached and _rates_for(usage.input_tokens, price).cached_input is None):
        return None
    plain, paid = (_computed_cost(each, price) for each in (Usage(usage.input_tokens, usage.output_tokens), usage))
    return None if plain is None or paid is None else plain - paid


def _reported_cost(reported: dict[str, Any]) -> Decimal | None:
    """OpenRouter's is a number or a string, Perplexity's and Kaggle's an object, and xAI's in ticks."""
    cost = reported.get("cost")
    if cost is None:
        ticks = as_amount(reported.get("cost_in_usd_ticks"), MAX_CALL_USD * _TICKS_PER_USD)
        return ticks and ticks / _TICKS_PER_USD
    if not isinstance(cost, dict):
        return as_amount(cost)
    if (total := as_amount(cost.get("total_cost"))) is not None:
        return total
    most = MAX_CALL_USD * _NANO_PER_USD
    paid_in = as_amount(cost.get("input_tokens_cost_nanodollars"), most)
    paid_out = as_amount(cost.get("output_tokens_cost_nanodollars"), most)
    if paid_in is None or paid_out is None or paid_in + paid_out > most:
        return None
    return (paid_in + paid_out) / _NANO_PER_USD


def _computed_cost(usage: Usage, price: Price) -> Decimal | None:
    rates = _rates_for(usage.input_tokens, price)
    cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    if cached + written > usage.input_tokens:
        cached = written = 0  # they cannot be parts of the input, so no discount is assumed
    per_million = (
        (usage.input_tokens - cached - written) * rates.input
        + cached * (rates.input if rates.cached_input is None else rates.cached_input)
        + written * (rates.input if rates.cache_write is None else rates.cache_write)
        + usage.output_tokens * rates.output
    )
    cost = per_million / 1_000_000 + price.per_request
    return cost if cost <= MAX_BUDGET_USD else None


def _rates_for(input_tokens: int, price: Price) -> Rates:
    crossed = [tier for tier in price.tiers if input_tokens > tier.above_input_tokens]
    return max(crossed, key=lambda tier: tier.above_input_tokens) if crossed else price
