"""A value inside a row's field, named with dots: `answers.text`."""

from collections.abc import Iterator
from typing import Any

from .field_roles import find_field


def lifted(row: dict[str, Any], name: str) -> dict[str, Any]:
    """The row with that value moved out to a field of its own, so that no template finds it inside another."""
    if find_field(row, name) is None and (taken := _take(row, name.split("."))):
        value, rest = taken
        return {**rest, name: value}
    return row


def _take(holder: Any, steps: list[str]) -> tuple[Any, Any] | None:
    """The value at these steps, and a copy of the holder without it. YAML's aliases share the original."""
    if not steps:
        return holder, None
    if isinstance(holder, list):
        return _take_from_list(holder, steps)
    for count in range(len(steps), 0, -1) if isinstance(holder, dict) else ():  # a name with a dot in it wins
        key = find_field(holder, ".".join(steps[:count]))
        if key is not None and (taken := _take(holder[key], steps[count:])):
            rest = {**holder, key: taken[1]}
            if count == len(steps):
                del rest[key]
            return taken[0], rest
    return None


def _take_from_list(items: list[Any], steps: list[str]) -> tuple[Any, Any] | None:
    """A number picks an item, from 0. A name is taken from every item."""
    if steps[0].isdecimal():
        index = int(steps[0])
        taken = _take(items[index], steps[1:]) if index < len(items) else None
        return taken and (taken[0], [*items[:index], taken[1], *items[index + 1 :]])
    parts = [taken for item in items if (taken := _take(item, steps))]
    return ([value for value, _ in parts], [rest for _, rest in parts]) if len(parts) == len(items) else None


def dotted_names(row: dict[str, Any]) -> Iterator[str]:
    """The names of the nested values, for a message."""
    for key, value in row.items():
        inner = value[0] if value and isinstance(value, list) else value
        if isinstance(inner, dict):
            yield from (f"{key}.{name}" for name in (*inner, *dotted_names(inner)))
