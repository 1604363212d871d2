"""Finding a row's field by name, however its header was capitalised or spaced."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from ...common.problems import fold, listing, quoted
from ..limits import MAX_NAME_CHARS

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class FieldError(Exception):
    """What is wrong with one row, and the fix. The reader adds the place."""


_fold = lru_cache(maxsize=4096)(fold)


def find_field(names: Collection[str], wanted: str) -> str | None:
    """The name as the row spells it. An exact match wins."""
    if wanted in names:
        return wanted
    folded = _fold(wanted)
    matches = [name for name in names if len(name) <= MAX_NAME_CHARS and _fold(name) == folded]
    if len(matches) > 1:
        raise FieldError(f"{quoted(wanted)} could be any of {listing(matches)}. Rename or remove all but one.")
    return matches[0] if matches else None


def id_text(value: Any, field: str) -> str:
    if isinstance(value, dict | list):
        raise FieldError(f"{quoted(field)} must be text or a number, not a list or a mapping.")
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if not text or text.isspace():
        raise FieldError(f"{quoted(field)} is empty. Give every row an id.")
    if len(text) > MAX_NAME_CHARS:
        raise FieldError(f"{quoted(field)} is over the limit of {MAX_NAME_CHARS} characters. Use a shorter id.")
    if CONTROL_CHARACTER.search(text):
        raise FieldError(f"the id {quoted(text)} holds a control character. Remove it.")
    return text
