"""The keys that a grid names, whether or not a model uses them. Users' code is given none of them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ...common.errors import InputError, Problems
from ..providers.reply_json import as_object


def declared_keys(grid: Mapping[str, Any]) -> list[str]:
    """The variables under `providers` and `defaults`. Each model knows its own."""
    entries = [*map(as_object, as_object(grid.get("providers")).values()), as_object(grid.get("defaults"))]
    names = [entry.get("api_key_env") for entry in entries]
    names += [as_object(header).get("env") for entry in entries for header in as_object(entry.get("headers")).values()]
    return [str(name) for name in names if name]


@lru_cache(maxsize=16)
def declared_in_file(name: str, source: bytes) -> list[str]:
    if b"env" in source.replace(b"\0", b""):  # which spares most grids the parser
        from .document import parse_document

        with suppress(InputError):  # an earlier release may have read what this one does not
            return declared_keys(parse_document(source, name, None, [], Problems()).values)
    return []
