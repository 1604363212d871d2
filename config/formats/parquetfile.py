"""Reading a Parquet file, a batch of rows at a time, as the values that JSON would give."""

import datetime
import io
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from ...common.errors import FieldError, Problems, error_at, quoted
from ...common.exact_json import WrittenNumber, is_too_deep
from ..limits import MAX_CASE_CHARS, MAX_JOBS, MAX_NESTING, MAX_UNPACKED_BYTES, TOO_DEEP, TOO_LARGE, refuse_swelling
from .header import Layout, Row, refuse_repeated_headers
from .special_cells import image_cell

_BATCH_BYTES = 256 * 2**20


def parquet_rows(file: BinaryIO, name: str, layout: Layout, problems: Problems) -> Iterator[Row]:
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        refuse_repeated_headers(table.schema_arrow.names, name)
        batch_rows = _batch_rows(table.metadata, file.seek(0, io.SEEK_END), name)
        indexes = _range_indexes(table, name) if layout.range_index else {}
        for number, stored in enumerate(_stored_rows(table, batch_rows), 1):
            if stored is None:
                raise error_at(f"{name}:{number}", TOO_LARGE)
            try:
                row = {column: values[number - 1] for column, values in indexes.items()}
                yield number, row | {column: _cell(column, value) for column, value in stored.items()}
            except FieldError as error:
                problems.add(f"{name}:{number}", str(error))
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        fix = "See whether it was cut short, or write it again."
        raise error_at(name, f"this is not a readable Parquet file. {fix}") from None


def _range_indexes(table: Any, name: str) -> dict[str, range]:
    """pandas writes an index of evenly spaced numbers, such as the ids 0 to 19, as metadata and not as a column."""
    schema, rows = table.schema_arrow, table.metadata.num_rows
    try:
        indexes = {
            str(each["name"]): range(each["start"], each["stop"], each["step"])
            for each in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(each, dict) and each["name"] is not None and each["name"] not in schema.names
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise error_at(name, "its pandas metadata cannot be read. Write the file again.") from None
    for column, values in indexes.items():
        if len(values) != rows:
            why = f"its pandas index {quoted(column)} is for {len(values):,} rows, and it has {rows:,}"
            raise error_at(name, f"{why}. Write it again, after `reset_index()`.")
    return indexes


def _batch_rows(footer: Any, packed: int, name: str) -> int:
    """How many rows to unpack at once. Raises InputError if the footer shows the file to be over a limit."""
    if footer.num_rows > MAX_JOBS:
        raise error_at(name, f"its {footer.num_rows:,} rows are over the limit of {MAX_JOBS:,}. Split the file.")
    sizes = [footer.row_group(index).total_byte_size for index in range(footer.num_row_groups)]
    refuse_swelling(name, sum(sizes), packed, MAX_UNPACKED_BYTES, "Split it.")
    # One value, stored once, may be most of its row group and stand in every row.
    return min(256, max(1, _BATCH_BYTES // (max(sizes, default=0) + 1)))


def _stored_rows(table: Any, batch_rows: int) -> Iterator[dict[str, Any] | None]:
    """None stands for a row that is too large."""
    narrow = [field.name for field in table.schema_arrow if field.type == pyarrow.float32()]
    for batch in table.iter_batches(batch_rows, use_threads=False):
        for column in narrow:  # through text, so that 0.1 does not become 0.10000000149
            widened = batch[column].cast(pyarrow.string()).cast(pyarrow.float64())
            batch = batch.set_column(batch.schema.get_field_index(column), column, widened)
        parts = [batch] if batch.nbytes <= MAX_CASE_CHARS else [batch.slice(i, 1) for i in range(len(batch))]
        for part in parts:
            yield from part.to_pylist(maps_as_pydicts="strict") if part.nbytes <= MAX_CASE_CHARS else [None]


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, dict | list) and is_too_deep(value, MAX_NESTING):
        raise FieldError(TOO_DEEP)
    try:
        return _json_value(value)
    except UnicodeDecodeError:
        raise FieldError(f"{quoted(column)} holds binary data, not text. Drop that column.") from None


def _json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if image := image_cell(value):
        return image
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, float):
        # pandas writes a missing number as NaN.
        return WrittenNumber(repr(value)) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Decimal):
        return WrittenNumber(f"{value:f}")
    if isinstance(value, bytes):
        return value.decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
