"""The reference solver: the contract of prompt.txt."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

from .table import INTEGER, MAX_BYTES, NEW, Fatal, Row, Table, read_tables, write_table

CURRENT = "On hand (current)"
PACKED = [f"Variant Packed {name}" for name in ("Length", "Width", "Height", "Dimension Unit")]
_REQUIRED = {"Handle", "Option1 Value", "SKU", "Location", CURRENT, NEW}
_ALIASES = {f"Option {n} {part}": f"Option{n} {part}" for n in (1, 2, 3) for part in ("Name", "Value")}
_MAPPED = {"sku": "SKU", "location": "Location", "quantity": "quantity"}
_DECIMAL = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,9})?")


def solve(given: dict[str, Any]) -> dict[str, Any]:
    try:
        return _reconcile(*_read(given))
    except Fatal as error:
        return {"candidate_csv": None, "issues": [], "error": str(error)}


def _read(given: dict[str, Any]) -> tuple[Table, list[Row]]:
    """The export, and the counts under fixed column names."""
    if given.get("quantity_kind") != "absolute-on-hand":
        raise Fatal("QUANTITY_SEMANTICS")
    mapping = given.get("mapping")
    if not isinstance(mapping, dict) or mapping.keys() != _MAPPED.keys():
        raise Fatal("MAPPING")
    columns = {name for name in mapping.values() if isinstance(name, str) and name}
    if len(columns) < len(_MAPPED):
        raise Fatal("MAPPING")
    export, counts = read_tables(given["export_csv"], given["count_csv"])
    if not columns.issubset(counts.headers):
        raise Fatal("MAPPING")
    headers = {_ALIASES.get(header, header) for header in export.headers}
    if not _REQUIRED.issubset(headers):
        raise Fatal("SCHEMA")
    if len(headers) < len(export.headers):
        raise Fatal("ALIAS_COLLISION")
    return export, [{ours: row[mapping[role]] for role, ours in _MAPPED.items()} for row in counts.rows]


def _reconcile(export: Table, counts: list[Row]) -> dict[str, Any]:
    rows = [{_ALIASES.get(header, header): cell for header, cell in row.items()} for row in export.rows]
    index = _Index(rows, counts)
    codes = {"export": [index.export_codes(row) for row in rows], "counts": [index.count_codes(row) for row in counts]}
    clean = [row for row, found in zip(export.rows, codes["export"], strict=True) if not found]
    filled = [row | {NEW: index.counts[_key(row)][0]["quantity"]} for row in clean]
    candidate = write_table(Table(export.headers, filled))
    if len(candidate.encode()) > MAX_BYTES:
        raise Fatal("OUTPUT_LIMIT")
    issues = [
        {"source": source, "record": record, "codes": found}
        for source, records in codes.items()
        for record, found in enumerate(records, 2)
        if found
    ]
    return {"candidate_csv": candidate, "issues": issues, "error": None}


class _Index:
    def __init__(self, export: list[Row], counts: list[Row]) -> None:
        self.exports = _grouped(export, _key)
        self.counts = _grouped(counts, _key)
        self.products = _grouped(export, lambda row: row["Handle"])
        self.variants = _grouped(export, _variant)

    def export_codes(self, row: Row) -> list[str]:
        counts, variant = self.counts[_key(row)], self.variants[_variant(row)]
        repeated = len(self.exports[_key(row)]) > 1
        not_stocked = row[CURRENT].lower() == "not stocked"
        packed_columns = sum(name in row for name in PACKED)
        packings = {tuple(each[name] for name in PACKED) for each in variant if packed_columns == len(PACKED)}
        return _those_that_hold(
            BLANK_EXPORT_KEY=_any_blank(*_key(row)),
            DUPLICATE_EXPORT_KEY=repeated,
            IDENTIFIER_INCOMPLETE=_any_blank(row["Handle"], row["Option1 Value"]),
            OPTION_INCOMPLETE=_options_incomplete(self.products[row["Handle"]]),
            DUPLICATE_VARIANT_LOCATION=sum(each["Location"] == row["Location"] for each in variant) > 1,
            NEW_VALUE_CONFLICT=row[NEW] != "",
            NOT_STOCKED=not_stocked,
            INVALID_CURRENT=not not_stocked and not INTEGER.fullmatch(row[CURRENT]),
            PACKED_SCHEMA_INCOMPLETE=0 < packed_columns < len(PACKED),
            PACKED_INVALID=not all(map(_packing_is_valid, packings)),
            PACKED_INCONSISTENT=len(packings) > 1,
            UNMATCHED_EXPORT=not counts,
            DUPLICATE_COUNT_KEY=len(counts) > 1,
            INVALID_COUNT=len(counts) == 1 and not repeated and bool(self.count_codes(counts[0])),
        )

    def count_codes(self, row: Row) -> list[str]:
        return _those_that_hold(
            BLANK_COUNT_KEY=_any_blank(*_key(row)),
            DUPLICATE_COUNT_KEY=len(self.counts[_key(row)]) > 1,
            INVALID_QUANTITY=not INTEGER.fullmatch(row["quantity"]),
            UNMATCHED_COUNT=not self.exports[_key(row)],
            AMBIGUOUS_EXPORT_MATCH=len(self.exports[_key(row)]) > 1,
        )


def _those_that_hold(**conditions: bool) -> list[str]:
    return [code for code, holds in conditions.items() if holds]


def _grouped(rows: list[Row], key: Callable[[Row], Hashable]) -> defaultdict[Hashable, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _key(row: Row) -> tuple[str, str]:
    return row["SKU"], row["Location"]


def _variant(row: Row) -> tuple[str, ...]:
    return row["Handle"], *(row.get(f"Option{n} Value", "") for n in (1, 2, 3))


def _any_blank(*cells: str) -> bool:
    return not all(cell.strip() for cell in cells)


def _options_incomplete(product: list[Row]) -> bool:
    used = {n for n in (1, 2, 3) for row in product if row.get(f"Option{n} Name") or row.get(f"Option{n} Value")}
    values = (row.get(f"Option{n} Value", "") for n in used for row in product)
    return (3 in used and 2 not in used) or _any_blank(*values)


def _packing_is_valid(cells: tuple[str, ...]) -> bool:
    if not "".join(cells).strip():
        return True
    *sizes, unit = cells
    return unit in ("cm", "in") and all(_DECIMAL.fullmatch(size.strip()) and Decimal(size) > 0 for size in sizes)
