"""Values made of lists and mappings, as grids and cases hold them."""

from collections.abc import Callable
from typing import Any


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested lists and mappings, with every other value in them changed."""
    if isinstance(value, dict):
        return {key: with_leaves(item, change) for key, item in value.items()}
    return [with_leaves(item, change) for item in value] if isinstance(value, list) else change(value)
