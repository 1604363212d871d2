"""The price of a model that the grid does not price.

A plan holds one price, so where the price varies with the time of day the dearest one is taken.
"""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import Any
from urllib.parse import urlsplit

from ...common.errors import GridledgerError
from ..specs import ModelSpec, Price, Provider, Rates, Tier
from .beyond_cap import searches
from .built_in import REGIONAL_OPENAI, vendor_of
from .reply_json import as_amount, as_count, as_object, as_objects, as_text, parse
from .service_tiers import BATCH, STANDARD, Choices, asked_choices, priced, tier_name

_LIST_TIMEOUT_SECONDS = 5
_LIST_KEPT_SECONDS = 60
_MILLION = 1_000_000
_IN_A_REGION = Decimal("1.1")
# OpenRouter lists its cheapest host. With that as max_price, no other could stand in for it.
_DEARER_HOSTS = 3

# Each source's names for our rates.
_OPENROUTER_RATES = {
    "input": "prompt",
    "output": "completion",
    "cached_input": "input_cache_read",
    "cache_write": "input_cache_write",
}
_PACKAGED_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
# The dearest choice that an account's own settings can make for a request that makes none.
_ACCOUNT_MAY_CHOOSE = {"openai": {"service_tier": "priority"}, "anthropic": {"inference_geo": "us"}}

_openrouter_lists: dict[str, tuple[float, dict[str, Any]]] = {}  # when fetched, and pricing by model id; by base URL

_RateTable = dict[str, Decimal]


def find_price(model: ModelSpec, env: Mapping[str, str]) -> Price | None:
    """None when no source knows it. A price is never guessed from a like name at another provider."""
    vendor = model.provider and vendor_of(model.provider)
    if model.provider is None or vendor is None or vendor == "kaggle":
        return None
    if vendor == "ollama":
        in_cloud = model.model.endswith((":cloud", "-cloud")) or _host(model.provider).endswith("ollama.com")
        return None if in_cloud else Price(input=Decimal(0), output=Decimal(0), source="local")
    if vendor == "openrouter":
        return _openrouter_price(model, model.provider, env)
    # A search fee is in no token count, and only OpenRouter reports it.
    known = None if searches(model) else _packaged_model(vendor, model.model)
    return known and _price_in_every_tier(model, model.provider, vendor, known)


def _host(provider: Provider) -> str:
    return urlsplit(provider.base_url).hostname or ""


def _openrouter_price(model: ModelSpec, provider: Provider, env: Mapping[str, str]) -> Price | None:
    # These endings only sort the hosts, and max_price keeps out the dearer ones.
    model_id = model.model.removesuffix(":nitro").removesuffix(":floor")
    listed, choices = _openrouter_list(provider, env), priced(model, asked_choices(model))
    if model_id in listed and not choices:
        price = _listed_price(as_object(listed[model_id]))
    else:
        known = _packaged_model("openrouter", model_id)
        price = known and _packaged_price(known, choices, Decimal(1))
    if price is None or not (price.input or price.output) or model.model.endswith(":floor"):
        return price
    return price.model_copy(update={"ceiling": _ceiling([price], _DEARER_HOSTS)})


def _openrouter_list(provider: Provider, env: Mapping[str, str]) -> dict[str, Any]:
    from .proxy_and_tls import Network

    fetched_at, listed = _openrouter_lists.get(provider.base_url, (None, {}))
    if fetched_at is None or time.monotonic() - fetched_at > _LIST_KEPT_SECONDS:
        try:
            document = parse(Network(env).get(provider, "/models", _LIST_TIMEOUT_SECONDS).content)
        except GridledgerError:
            document = None
        listed = {as_text(each.get("id")): each.get("pricing") for each in as_objects(as_object(document).get("data"))}
        _openrouter_lists[provider.base_url] = time.monotonic(), listed
    return listed


def _listed_price(pricing: dict[str, Any]) -> Price | None:
    """None for a router such as openrouter/auto, which lists -1."""
    base = _listed_rates(pricing)
    if "input" not in base or "output" not in base:
        return None
    overrides = as_objects(pricing.get("overrides"))
    lengths = [as_count(each.get("min_prompt_tokens")) or 0 for each in overrides]
    tables = {
        above: _dearest([base, *(_listed_rates(o) for o, n in zip(overrides, lengths, strict=True) if n <= above)])
        for above in {0, *lengths}
    }
    if (reasoning := as_amount(pricing.get("internal_reasoning"))) is not None:
        tables = {above: _dearest([table, {"output": _times(reasoning, _MILLION)}]) for above, table in tables.items()}
    return _price(tables, as_amount(pricing.get("request")) or Decimal(0), "openrouter")


def _listed_rates(pricing: dict[str, Any]) -> _RateTable:
    amounts = {ours: as_amount(pricing.get(theirs)) for ours, theirs in _OPENROUTER_RATES.items()}
    return {name: _times(amount, _MILLION) for name, amount in amounts.items() if amount is not None}


def _times(rate: Decimal, factor: Decimal | int) -> Decimal:
    return rate if factor == 1 else Decimal(f"{(rate * factor).normalize():f}")


def _packaged_model(vendor: str, model_id: str) -> Any:
    """The package would also give Azure the price that another maker charges, though only OpenAI's is the same."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot, model_id = get_snapshot(), model_id.removeprefix("models/")
    sellers = [each for each in snapshot.providers if each.id == vendor]
    sellers += [each for each in snapshot.providers if (vendor, each.id) == ("azure", "openai")]
    return next(filter(None, (each.find_model(model_id) for each in sellers)), None)


def _price_in_every_tier(model: ModelSpec, provider: Provider, vendor: str, known: Any) -> Price | None:
    """The price of what is asked for, with those of the other tiers that a reply could name."""
    others = (each.when for each in known.price_variants or () if vendor != "azure")
    on_demand = [each for each in others if each.keys() <= {"service_tier", "speed"} and "default" not in each.values()]
    tiers = [BATCH] if model.batch else [{}, *on_demand]
    regions = [{}, {"inference_geo": "us"}] if vendor == "anthropic" else [{}]
    prices: dict[str, Price] = {}
    for tier, region in product(tiers, regions):
        factor = _IN_A_REGION if region or _host(provider).endswith(REGIONAL_OPENAI) else Decimal(1)
        if price := _packaged_price(known, tier, factor):
            prices[tier_name(model, tier | region)] = price
    asked = asked_choices(model)
    price = prices.pop(tier_name(model, asked), None)
    if price is None:
        return None
    may_be_served = {STANDARD, tier_name(model, _ACCOUNT_MAY_CHOOSE.get(vendor, {}) | asked)}
    dearer = [prices[name] for name in may_be_served & prices.keys() if prices[name].output > price.output]
    ceiling = _ceiling(dearer, 1) if dearer else None
    return price.model_copy(update={"variants": prices, "ceiling": ceiling, "until": _next_change(known)})


def _packaged_price(known: Any, choices: Choices, factor: Decimal) -> Price | None:
    import genai_prices

    now = datetime.now(UTC)
    # A choice that the package has no price for would silently get the standard rates.
    offered = [v.when for v in known.price_variants or () if v.constraint is None or v.constraint.active(now)]
    if choices and choices not in offered:
        return None
    day = [known.get_prices(now + timedelta(minutes=30 * step), choices) for step in range(49)]
    if any(map(_sells_more_than_text, day)):
        return None
    starts = {tier.start for each in day for rate in vars(each).values() for tier in getattr(rate, "tiers", ())}
    tables = {above: _dearest(_packaged_rates(each, above, factor) for each in day) for above in {0, *starts}}
    per_request = max(_rate_above(each.requests_kcount, 0) or Decimal(0) for each in day) / 1000
    return _price(tables, per_request, f"genai-prices {genai_prices.__version__}")


def _sells_more_than_text(prices: Any) -> bool:
    """By the minute or the image, or with output such as pictures that is dearer than its text."""
    rates = vars(prices)
    has_pictures = any(rates.get(f"output_{kind}_mtok") is not None for kind in ("image", "video"))
    return has_pictures or (prices.input_mtok is None and bool(rates))


def _next_change(known: Any) -> date | None:
    """The first announced change that lies beyond the day whose dearest rates were taken."""
    dated = [*(known.prices if isinstance(known.prices, list) else ()), *(known.price_variants or ())]
    starts = (getattr(each.constraint, "start_date", None) for each in dated)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).date()
    return min((start for start in starts if start and start > tomorrow), default=None)


def _packaged_rates(prices: Any, above: int, factor: Decimal) -> _RateTable:
    """The package lists no rates at all for a model that is free."""
    rates = {ours: _rate_above(getattr(prices, theirs), above) for ours, theirs in _PACKAGED_RATES.items()}
    listed = {name: _times(rate, factor) for name, rate in rates.items() if rate is not None}
    return {"input": Decimal(0), "output": Decimal(0)} | listed


def _rate_above(rate: Any, tokens: int) -> Decimal | None:
    if rate is None or isinstance(rate, Decimal):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= tokens), rate.base)


def _dearest(tables: Iterable[_RateTable]) -> _RateTable:
    dearest: _RateTable = {}
    for table in tables:
        dearest |= {name: max(rate, dearest.get(name, rate)) for name, rate in table.items()}
    return dearest


def _ceiling(prices: list[Price], factor: int) -> Rates:
    every = (rates for price in prices for rates in (price, *price.tiers))
    dearest = _dearest(rates.model_dump(include=set(Rates.model_fields), exclude_none=True) for rates in every)
    return Rates(**{name: _times(rate, factor) for name, rate in dearest.items()})


def _price(tables: dict[int, Any], per_request: Decimal, source: str) -> Price:
    """`tables` holds the rates by the input length above which they apply."""
    tiers = tuple(Tier(above_input_tokens=above, **tables[above]) for above in sorted(tables) if above)
    return Price(**tables[0], per_request=per_request, tiers=tiers, source=source)
