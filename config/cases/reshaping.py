"""What `join`, `choices`, `fields` and a nested `expected` do to a row, before its fields get their roles."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from ...common import exact_json
from ...common.errors import FieldError, Problems, quoted
from ..formats.files import shown_path
from ..formats.header import Layout
from ..formats.read_rows import read_rows
from ..grid.schema import ChoicesEntry
from .case_files import CaseFile
from .field_roles import find_field, id_text, no_such_field

CHOICES = "choices"
Row = dict[str, Any]


def _field(row: Row, name: str) -> str:
    if (found := find_field(row, name)) is None:
        raise FieldError(no_such_field(name, row).replace("no case has the", "this row has no", 1))
    return found


class Joined:
    """The rows of other files, by their id."""

    def __init__(self, files: Iterable[CaseFile], id_field: str, notes: list[str], problems: Problems) -> None:
        self._id_field, self._rows, self.is_used = id_field, {}, False
        for file in files:
            for line, row in read_rows(file.path, Layout(), notes, problems):
                try:
                    if (key := id_text(row.pop(_field(row, id_field)), id_field)) in self._rows:
                        raise FieldError(f"the id {quoted(key)} is used twice under `join`. Keep one row.")
                    self._rows[key] = row
                except FieldError as error:
                    problems.add(f"{shown_path(file.path)}:{line}", str(error))

    def add_to(self, row: Row) -> Row:
        more = self._rows.get(id_text(row[_field(row, self._id_field)], self._id_field), {})
        self.is_used |= bool(more)
        for name, value in more.items():
            if (own := find_field(row, name)) and row[own] != value:
                raise FieldError(f"its {quoted(own)} differs from the one under `join`. Rename or remove one.")
        return row | {name: value for name, value in more.items() if find_field(row, name) is None}


def with_choices(row: Row, expected: str, entry: ChoicesEntry, case_id: str) -> Row:
    """The options in a seeded order, in place of their fields. The expected answer becomes the right one's letter."""
    names = [_field(row, name) for name in (expected, *entry.wrong)]
    if len(set(names)) < len(names):
        raise FieldError("`choices` names a field twice, or the expected answer among the `wrong`. Name each once.")
    if (own := find_field(row, CHOICES)) and own not in names:
        raise FieldError(f"the row has its own {quoted(own)}. Rename it, or remove `choices` from the grid.")
    texts = ["" if row[name] is None else exact_json.as_text(row[name]).strip() for name in names]
    if not all(texts):
        raise FieldError(f"the option {quoted(names[texts.index('')])} is empty. Fill it in.")
    # To choose a wrong option that reads as the right one would score 0 for the right answer.
    shown = (n for n, text in enumerate(texts) if n == 0 or text != texts[0])
    order = sorted(shown, key=lambda n: blake2b(exact_json.encode_text(f"{entry.seed} {case_id} {n}")).digest())
    rest = {name: value for name, value in row.items() if name not in names}
    return rest | {CHOICES: [texts[n] for n in order], names[0]: chr(ord("A") + order.index(0))}


def only_fields(row: Row, wanted: Iterable[str], also: Iterable[str | None]) -> Row:
    """`also` are kept where the row has them."""
    kept = {*(_field(row, name) for name in wanted), *(find_field(row, name) for name in also if name)}
    return {name: value for name, value in row.items() if name in kept}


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
