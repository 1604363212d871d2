"""Writes the rows of a run as JSON lines, CSV or Parquet, a batch at a time."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, count
from typing import Any, BinaryIO

import orjson

from ..common import exact_json
from ..common.display_text import printable, say
from ..common.errors import InputError
from ..ledger.chain import Checkpoint
from ..ledger.queries.job_records import all_cases
from ..ledger.run_state import RunState
from ..ledger.storage.row_io import chunks
from ..result_types import Row
from .totals.case_walk import read_cases

# JSON allows these bare, but terminals obey them and some readers take them for line ends.
_BARE_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@＝＋－＠]")
_LONGEST_CELL = 32_767  # in UTF-16 units. Excel spills the rest of a longer one into further rows
_CUT = " [cut: the jsonl export has it all]"
_WRITTEN_AS_TEXT = {str, dict, list, bool}
_MOST_FIELDS = 500
_PARQUET_GROUP_BYTES = 2**24

_NOT_PLAIN = {"expected", "fields", "scores", "valid", "reasons", "metrics", "extracted", "axes", "near_miss"}
_FIRST_COLUMNS = 22  # scripts may read columns by position, so the row's further keys go after the views and fields
_KINDS_BY_VIEW = {"scores": float, "valid": bool, "reasons": str, "metrics": str}


def json_bytes(document: Any, *, indent: bool = False) -> bytes:
    """Numbers from a case file stay as they were written."""
    try:
        data = orjson.dumps(document, lambda number: orjson.Fragment(number.text), orjson.OPT_INDENT_2 if indent else 0)
    except orjson.JSONEncodeError:  # a lone surrogate, or a whole number beyond 64 bits
        data = exact_json.dump_bytes(document)
    if data.isascii() and b"\x7f" not in data:
        return data
    return _BARE_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def write_rows(state: RunState, rows: Iterable[Row], form: str, out: BinaryIO) -> int:
    """Returns how many there were."""
    counter = count()
    rows = (row for row, _ in zip(rows, counter, strict=False))
    if form == "parquet":
        _write_parquet(state, rows, out)
    elif form == "csv":
        columns = _columns(state)
        write_csv(chain([[column.name for column in columns]], _flat_rows(rows, columns)), out)
    elif form == "jsonl":
        out.writelines(json_bytes(row) + b"\n" for row in rows)
    else:
        out.write(b"[")
        out.writelines((b",\n" if index else b"\n") + json_bytes(row) for index, row in enumerate(rows))
        out.write(b"\n]\n")
    return next(counter)


@dataclass(frozen=True)
class _Column:
    key: str
    part: str | None  # the view or field, within that key
    kind: type

    @property
    def name(self) -> str:
        return self.key if self.part is None else f"{self.key}.{self.part}"


def _columns(state: RunState) -> list[_Column]:
    """A case's values keep their type where every case agrees on it. Anything else is text, as it was written."""
    expected: set[type] = set()
    fields: dict[str, set[type]] = {}
    for _, case in read_cases(state, all_cases(state)):
        expected.add(_kind(case.expected))
        for name, value in case.fields.items() if len(fields) <= _MOST_FIELDS else ():
            fields.setdefault(name, set()).add(_kind(value))
    by_field = [_Column("fields", name, _shared(kinds)) for name, kinds in fields.items()]
    plain = [_Column(key, None, _declared(key)) for key in Row.__annotations__ if key not in _NOT_PLAIN]
    return [
        *plain[:_FIRST_COLUMNS],
        *(_Column(key, view.name, kind) for view in state.reported_views for key, kind in _KINDS_BY_VIEW.items()),
        _Column("expected", None, _shared(expected)),
        *(by_field if len(fields) <= _MOST_FIELDS else [_Column("fields", None, str)]),
        *(_Column("extracted", view.name, str) for view in state.reported_views),
        *plain[_FIRST_COLUMNS:],
        *(_Column("axes", name, str) for name in dict.fromkeys(name for axes in state.axes.values() for name in axes)),
        *(_Column("near_miss", view.name, bool) for view in state.reported_views),
    ]


def _declared(key: str) -> type:
    numbers = (kind for kind in (int, float, bool) if Row.__annotations__[key] in (kind, kind | None))
    return Decimal if key.endswith("_usd") else next(numbers, str)


def _kind(value: Any) -> type:
    return str if isinstance(value, int) and abs(value) >= 2**63 else type(value)


def _shared(kinds: set[type]) -> type:
    kinds = kinds - {type(None)}
    return kinds.pop() if kinds in ({int}, {bool}) else str


def _flat_rows(rows: Iterable[Row], columns: list[_Column]) -> Iterator[list[Any]]:
    places = [(column.key, column.part) for column in columns]
    for row in rows:
        values: dict[str, Any] = {**row, "metrics": {view: each or None for view, each in row["metrics"].items()}}
        values["tool_calls"] = row["tool_calls"] or None
        yield [values[key] if part is None else values[key].get(part) for key, part in places]


class _Sheet:
    """Cells that a spreadsheet shows as they are."""

    def __init__(self) -> None:
        self.cut = 0

    def cells(self, values: Iterable[Any]) -> list[Any]:
        return [self._text(value) if type(value) in _WRITTEN_AS_TEXT else value for value in values]

    def _text(self, value: Any) -> str:
        text = exact_json.as_text(value)
        if not text.isprintable():
            text = "\r\n".join(printable(part, lines=True) for part in text.split("\r\n"))
        if not text[:1].isalnum() and _FORMULA.match(text):
            text = f"'{text}"
        if len(text) > _LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
            self.cut += 1
            return units[: 2 * (_LONGEST_CELL - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
        return text


def write_csv(rows: Iterable[Iterable[Any]], out: BinaryIO) -> None:
    sheet = _Sheet()
    out.write(codecs.BOM_UTF8)  # without it, Excel reads the file in the machine's own code page
    text = io.TextIOWrapper(out, encoding="utf-8", newline="")
    try:
        csv.writer(text).writerows(map(sheet.cells, rows))
    finally:
        text.detach()
    if sheet.cut:
        say(f"Cells cut to the {_LONGEST_CELL:,} characters that Excel holds: {sheet.cut:,}. jsonl keeps them whole.")


def _write_parquet(state: RunState, rows: Iterable[Row], out: BinaryIO) -> None:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError("Writing Parquet needs an extra: pip install 'gridledger[parquet]'.") from None
    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    types[Decimal] = pyarrow.decimal128(20, 12)
    columns = _columns(state)
    about = {"gridledger.checkpoint": str(Checkpoint.of(state.run))}
    schema = pyarrow.schema([(_utf8(column.name), types[column.kind]) for column in columns], about)
    with pyarrow.parquet.ParquetWriter(out, schema, compression="zstd") as writer:
        group = []
        for batch in chunks(_flat_rows(rows, columns)):
            arrays = [_typed(*each) for each in zip(columns, zip(*batch, strict=True), strict=True)]
            group.append(pyarrow.record_batch(arrays, schema=schema))
            if sum(each.nbytes for each in group) > _PARQUET_GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))


def _typed(column: _Column, values: tuple[Any, ...]) -> list[Any]:
    if column.kind is str:
        return [each if each is None or (type(each) is str and each.isascii()) else _utf8(each) for each in values]
    return [each and Decimal(each) for each in values] if column.kind is Decimal else list(values)


def _utf8(value: Any) -> bytes:
    return exact_json.as_text(value).encode("utf-8", "backslashreplace")
