"""JSON and server-sent events, with exact decimals and text that is not valid Unicode."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import orjson

Json = dict[str, Any]


def loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
        return json.loads(data)


def dumps(value: Any) -> bytes:
    """A `Decimal` is written as a JSON number, digit for digit."""
    try:
        return orjson.dumps(value, default=_number)
    except orjson.JSONEncodeError:
        return orjson.dumps(_escaped(value), default=_number)


def event(data: Any, name: str | None = None) -> bytes:
    heading = b"event: %s\n" % name.encode() if name else b""
    return b"%sdata: %s\n\n" % (heading, dumps(data))


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decimal_text(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def _number(value: Any) -> orjson.Fragment:
    if isinstance(value, Decimal):
        return orjson.Fragment(decimal_text(value))
    raise TypeError(f"{type(value).__name__} is not JSON")


def _escaped(value: Any) -> Any:
    """orjson refuses lone surrogates and very large integers; the standard library writes both."""
    if isinstance(value, str | int):
        return orjson.Fragment(json.dumps(value))
    if isinstance(value, Mapping):
        return {str(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return value
