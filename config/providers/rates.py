"""Which of a price's rates apply to a call: by its service tier, speed and region, and by its time."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from ..specs import ModelSpec, Period, Price, Rates
from .built_in import vendor_of

STANDARD = "standard"

Choices = dict[str, str]  # by option; one that is left to the account's settings is absent

BATCH: Choices = {"processing": "batch"}

_SPELLINGS = {name: name for name in ("service_tier", "speed", "inference_geo")} | {"serviceTier": "service_tier"}
_OPEN = ("auto", "unspecified", "")
_STANDARD_CHOICES = ("default", "standard", "standard_only", "global", "not_available", "on_demand")
BATCH_SECONDS = 86_400  # within which providers promise to run a batch
CACHING_VENDORS = ("anthropic", "openai", "openrouter")
_CACHE_WRITE = Decimal("1.25")
_CACHE_READ = Decimal("0.1")  # at most, for the models that bill writes
_BILLS_CACHE_WRITES = re.compile(r"claude|gpt-(5\.([6-9]|\d\d)|[6-9])", re.IGNORECASE)

R = TypeVar("R", bound=Rates)


def choices_in(fields: Mapping[str, Any]) -> Choices:
    """Requests and replies use the same names. Gemini's batches spell `standard` as `SERVICE_TIER_STANDARD`."""
    given = {option: str(fields[name]) for name, option in _SPELLINGS.items() if fields.get(name) is not None}
    named = {option: choice.lower().removeprefix("service_tier_") for option, choice in given.items()}
    return {option: STANDARD if c in _STANDARD_CHOICES else c for option, c in named.items() if c not in _OPEN}


def asked_choices(model: ModelSpec) -> Choices:
    return choices_in(model.extra_body or {}) | (BATCH if model.batch else {})


def priced(model: ModelSpec, choices: Choices) -> Choices:
    """Those that are not billed at the standard rates. Groq's flex tier is."""
    is_groq = model.provider is not None and vendor_of(model.provider) == "groq"
    return {option: c for option, c in choices.items() if c != STANDARD and not (is_groq and c == "flex")}


def tier_name(model: ModelSpec, choices: Choices) -> str:
    return " ".join(sorted(set(priced(model, choices).values()))) or STANDARD


def other_tier(model: ModelSpec, served: Choices) -> str | None:
    """The tier that a reply names, unless it is the one that the model's price is for."""
    if not served:
        return None
    asked = asked_choices(model)
    name = tier_name(model, asked | served)
    return None if name == tier_name(model, asked) else name


def price_at(model: ModelSpec, tier: str | None) -> Price | None:
    """None for a tier that has no known price. A typed price also stands for any tier that cannot cost more."""
    price = model.price
    if price and tier and tier in price.variants:
        price = price.variants[tier]
    elif price and tier and (price.input or price.output) and (price.is_looked_up or _may_cost_more(model, tier)):
        return None
    if price is None or price.is_looked_up:
        return price
    if model.provider and vendor_of(model.provider) in CACHING_VENDORS and bills_cache_writes(model):
        price = with_read_rates(price)
    return with_write_rates(price)


def _may_cost_more(model: ModelSpec, tier: str) -> bool:
    asked, served = set(tier_name(model, asked_choices(model)).split()), set(tier.split())
    return bool(served - asked - {STANDARD, "flex", "batch"}) or "flex" in asked - served


def bills_cache_writes(model: ModelSpec) -> bool:
    return bool(_BILLS_CACHE_WRITES.search(model.model))


def with_write_rates(price: Price, factor: Decimal = _CACHE_WRITE) -> Price:
    """With a rate for writing to the cache wherever it has none: by default, what OpenAI and Anthropic charge."""
    return _with_rate(price, "cache_write", factor)


def with_read_rates(price: Price, factor: Decimal = _CACHE_READ) -> Price:
    return _with_rate(price, "cached_input", factor)


def _with_rate(price: Price, rate: str, factor: Decimal) -> Price:
    def filled(rates: R) -> R:
        return rates if getattr(rates, rate) is not None else rates.model_copy(update={rate: rates.input * factor})

    inner = {
        "tiers": tuple(map(filled, price.tiers)),
        "ceiling": price.ceiling and filled(price.ceiling),
        "variants": {name: _with_rate(each, rate, factor) for name, each in price.variants.items()},
    }
    return filled(price).model_copy(update=inner)


def is_scheduled(model: ModelSpec) -> bool:
    return bool(_periods(model))


def priced_during(model: ModelSpec, began: float, ended: float) -> ModelSpec:
    """The model at the rates of that time. Across a change they are the higher, since the provider may bill either."""
    if not is_scheduled(model):
        return model
    assert model.price is not None
    return model.model_copy(update={"price": _during(model.price, list(_changes(model, began, ended)))})


def each_pricing(model: ModelSpec, began: float, ended: float) -> list[ModelSpec]:
    """All that `priced_during` can give for a part of that time."""
    return [priced_during(model, at.timestamp(), at.timestamp()) for at in _changes(model, began, ended)]


def _periods(model: ModelSpec) -> list[Period]:
    prices = (model.price, *model.price.variants.values()) if model.price else ()
    return [period for price in prices for period in price.schedule]


def _changes(model: ModelSpec, began: float, ended: float) -> Iterator[datetime]:
    """The beginning, and each later moment at which a rate may change."""
    first, last = datetime.fromtimestamp(began, UTC), datetime.fromtimestamp(ended, UTC)
    yield first
    for start in {period.start for period in _periods(model)}:
        moment = datetime.combine(first, start, UTC)
        while moment <= last:
            if moment > first:
                yield moment
            moment += timedelta(days=1)


def _during(price: Price, moments: list[datetime]) -> Price:
    update: dict[str, object] = {"variants": {name: _during(each, moments) for name, each in price.variants.items()}}
    if price.schedule:
        period = max((_period_at(price, at) for at in moments), key=lambda each: (each.output, each.input))
        update |= {name: value for name, value in period if name in Price.model_fields} | {"schedule": ()}
    return price.model_copy(update=update)


def _period_at(price: Price, at: datetime) -> Period:
    """Each day's first period starts at midnight, so the last that has begun is in force."""
    begun = [each for each in price.schedule if each.start <= at.time() and (each.since or at.date()) <= at.date()]
    return begun[-1]
