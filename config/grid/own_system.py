"""A `function` or `http` entry, as its spec holds it."""

import os
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...common.errors import quoted
from ..specs import Code, Price, Provider, ReplyPaths
from .schema import CallPriceEntry, ModelEntry, PriceEntry

_SHARED = {"price", "concurrency", "rpm", "timeout", "retired", "vars"}
_SETTINGS = {
    "function": _SHARED | {"system", "prompt", "prompt_file", "shots"},
    "http": _SHARED | {"headers", "retry_overloaded"},
}
_PROCESSES = 4  # each open call of a function is a process, with its own copy of the app
_INSTEAD = {"function": "Set it in the function's own code", "http": "What the service takes goes in `http.body`"}


def kind_of(entry: ModelEntry) -> str | None:
    return "http" if entry.http else "function" if entry.function else None


def settings_of(kind: str) -> set[str]:
    """The rest are refused in its entry, and passed over in `defaults`."""
    return _SETTINGS[kind]


def spec_fields(entry: ModelEntry, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    price = settings.get("price")
    fields: dict[str, Any] = {
        "price": price and Price(input=Decimal(0), output=Decimal(0), per_request=price.per_request)
    }
    if http := entry.http:
        address = urlsplit(http.url)
        return fields | {
            "provider": Provider(name="http", api="http", base_url=http.url),
            "model": f"{address.hostname}{address.path}",
            "reply_paths": ReplyPaths(text=http.text, data=http.data),
        }
    function = entry.function or ""
    return fields | {
        "provider": Provider(name="function", api="function", base_url=""),
        "model": function,
        "concurrency": settings.get("concurrency") or _PROCESSES,
        "code": Code(path=os.path.abspath(folder / os.path.expanduser(function.rpartition(":")[0]))),
    }


def faults(entry: ModelEntry, kind: str, price: PriceEntry | CallPriceEntry | None) -> Iterator[tuple[str, str]]:
    """Each with the setting that it is about. `price` may be that of `defaults`."""
    for key in sorted(
        entry.model_fields_set - _SETTINGS[kind] - {"name", "model", "function", "http", "axes", "rendered"}
    ):
        if getattr(entry, key) is not None:
            yield key, f"{quoted(key)} does nothing for a model with `{kind}`, so remove it. {_INSTEAD[kind]}."
    by_token = isinstance(price, PriceEntry) and any(price.model_dump(exclude={"per_request"}).values())
    is_meant_for_it = price is not None and ("per_request" in price.model_fields_set or entry.price is not None)
    if by_token or not is_meant_for_it:
        yield (
            "price",
            f"a model with `{kind}` needs a price for each call, not by the token, to be kept within the budget. "
            "Write `price: {per_request: 0.01}` with the most that one call can cost in US$; 0 will do if it is free.",
        )
