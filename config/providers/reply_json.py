"""Reading a provider's JSON, in which any field may be missing, or of any type or size."""

import json
import re
from decimal import Decimal
from typing import Any

MAX_CALL_USD = Decimal(10_000)
MAX_CALL_TOKENS = 100_000_000


class Numeral(str):
    """A JSON number as it was written: no amount passes through a float, and no length of digits is an error."""

    __slots__ = ()


_decode = json.JSONDecoder(parse_float=Numeral, parse_int=Numeral, strict=False).decode
_is_amount = re.compile(r"\d{1,20}(\.\d{1,60})?([eE][+-]?\d{1,2})?", re.ASCII).fullmatch


def parse(data: bytes) -> Any:
    """The document, or None if the bytes are not one."""
    try:
        return _decode(data.decode("utf-8", "replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_amount(value: Any, most: Decimal | int = MAX_CALL_USD) -> Decimal | None:
    """A number, or a string that holds one. None if it is negative, not finite or above `most`."""
    if not isinstance(value, str) or not _is_amount(value):
        return None
    amount = Decimal(value)
    return amount if amount <= most else None


def as_count(value: Any) -> int | None:
    if not isinstance(value, str):
        return None
    if len(value) < 9 and value.isascii() and value.isdigit():  # as nearly all are
        return int(value)
    amount = as_amount(value, MAX_CALL_TOKENS)
    return int(amount) if amount is not None and amount == int(amount) else None
