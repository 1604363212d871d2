"""The price of a model that the grid does not price.

A plan freezes one price, so where the price varies with the time of day the dearest one is taken.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from ...common.errors import GridledgerError
from ..specs import ModelSpec, Price, Provider, Tier
from .built_in import vendor_of
from .reply_json import as_amount, as_count, as_object, as_objects, as_text, parse

_LIST_TIMEOUT_SECONDS = 5
_MILLION = 1_000_000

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

_PRICED_OPTIONS = ("service_tier", "serviceTier", "speed", "inference_geo")
_STANDARD_CHOICES = ("auto", "default", "standard", "standard_only", "global", None)

_openrouter_lists: dict[str, dict[str, Any]] = {}  # pricing by model id, by base URL

_RateTable = dict[str, Decimal]


def find_price(model: ModelSpec, env: Mapping[str, str]) -> Price | None:
    """None when no source knows it. A price is never guessed from a like name at another provider."""
    vendor = model.provider and vendor_of(model.provider)
    if model.provider is None or vendor in (None, "kaggle"):
        return None
    if vendor == "ollama":
        in_cloud = model.model.endswith((":cloud", "-cloud"))
        return None if in_cloud else Price(input=Decimal(0), output=Decimal(0), source="local")
    options = _priced_options(model)
    if vendor != "openrouter":
        return _packaged_price(vendor, model.model, options)
    # These endings only sort the hosts, and max_price keeps out the dearer ones.
    model_id = model.model.removesuffix(":nitro").removesuffix(":floor")
    listed = _openrouter_list(model.provider, env)
    if model_id in listed and not options:
        return _listed_price(as_object(listed[model_id]))
    return _packaged_price(vendor, model_id, options)


def _priced_options(model: ModelSpec) -> dict[str, str]:
    """What `extra_body` asks for that is billed at other rates, such as priority service."""
    extra = model.extra_body or {}
    return {
        name.replace("serviceTier", "service_tier"): str(extra[name])
        for name in _PRICED_OPTIONS
        if extra.get(name) not in _STANDARD_CHOICES
    }


def _openrouter_list(provider: Provider, env: Mapping[str, str]) -> dict[str, Any]:
    from .proxy_and_tls import Network

    if provider.base_url not in _openrouter_lists:
        try:
            document = parse(Network(env).get(provider, "/models", _LIST_TIMEOUT_SECONDS).content)
        except GridledgerError:
            document = None
        models = as_objects(as_object(document).get("data"))
        _openrouter_lists[provider.base_url] = {as_text(each.get("id")): each.get("pricing") for each in models}
    return _openrouter_lists[provider.base_url]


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
        tables = {above: _dearest([table, {"output": _per_million(reasoning)}]) for above, table in tables.items()}
    return _price(tables, as_amount(pricing.get("request")) or Decimal(0), "openrouter")


def _listed_rates(pricing: dict[str, Any]) -> _RateTable:
    amounts = {ours: as_amount(pricing.get(theirs)) for ours, theirs in _OPENROUTER_RATES.items()}
    return {name: _per_million(amount) for name, amount in amounts.items() if amount is not None}


def _per_million(per_token: Decimal) -> Decimal:
    return Decimal(f"{(per_token * _MILLION).normalize():f}")


def _packaged_price(vendor: str, model_id: str, options: dict[str, str]) -> Price | None:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, known = get_snapshot().find_provider_model(model_id.removeprefix("models/"), None, vendor, None)
    except LookupError:
        return None
    # An option that the package has no price for would silently get the standard rates.
    if any(
        {name: choice} not in [each.when for each in known.price_variants or ()] for name, choice in options.items()
    ):
        return None
    now = datetime.now(UTC)
    context: Any = options
    day = [known.get_prices(now + timedelta(minutes=30 * step), context) for step in range(48)]
    if any(each.input_mtok is None and vars(each) for each in day):
        return None  # sold by the minute or the image
    starts = {tier.start for each in day for rate in vars(each).values() for tier in getattr(rate, "tiers", ())}
    tables = {above: _dearest(_packaged_rates(each, above) for each in day) for above in {0, *starts}}
    per_request = max(_rate_above(each.requests_kcount, 0) or Decimal(0) for each in day) / 1000
    return _price(tables, per_request, f"genai-prices {genai_prices.__version__}")


def _packaged_rates(prices: Any, above: int) -> _RateTable:
    """The package lists no rates at all for a model that is free."""
    rates = {ours: _rate_above(getattr(prices, theirs), above) for ours, theirs in _PACKAGED_RATES.items()}
    return {"input": Decimal(0), "output": Decimal(0)} | {name: r for name, r in rates.items() if r is not None}


def _rate_above(rate: Any, tokens: int) -> Decimal | None:
    if rate is None or isinstance(rate, Decimal):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= tokens), rate.base)


def _dearest(tables: Iterable[_RateTable]) -> _RateTable:
    dearest: _RateTable = {}
    for table in tables:
        dearest |= {name: max(rate, dearest.get(name, rate)) for name, rate in table.items()}
    return dearest


def _price(tables: dict[int, Any], per_request: Decimal, source: str) -> Price:
    """`tables` holds the rates by the input length above which they apply."""
    tiers = tuple(Tier(above_input_tokens=above, **tables[above]) for above in sorted(tables) if above)
    return Price(**tables[0], per_request=per_request, tiers=tiers, source=source)
