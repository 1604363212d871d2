"""The choices that change a call's rates: its service tier, speed and region, as asked for and as served."""

from collections.abc import Mapping
from typing import Any

from ..specs import ModelSpec, Price
from .built_in import vendor_of

STANDARD = "standard"

Choices = dict[str, str]  # by option; one that is left to the account's settings is absent

BATCH: Choices = {"processing": "batch"}

_SPELLINGS = {"service_tier": "service_tier", "serviceTier": "service_tier"} | {
    n: n for n in ("speed", "inference_geo")
}
_OPEN = ("auto", "unspecified", "")
_STANDARD_CHOICES = ("default", "standard", "standard_only", "global", "not_available", "on_demand")


def choices_in(fields: Mapping[str, Any]) -> Choices:
    """Requests and replies use the same names."""
    named = {option: str(fields[name]).lower() for name, option in _SPELLINGS.items() if fields.get(name) is not None}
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


def price_at(price: Price | None, tier: str | None) -> Price | None:
    """A price that the user typed is taken at their word. One that was looked up may not know the tier."""
    if price is None or tier is None or price.source in ("grid", "local"):
        return price
    return price.variants.get(tier)
