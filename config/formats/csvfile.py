"""Reading CSV and TSV as spreadsheets and people write them. Every cell is text."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TextIO

from ...common.errors import InputError, Problems, error_at, note
from ..limits import MAX_CASE_CHARS, TOO_LARGE
from .files import bounded_lines
from .header import HEADER_SEARCH_ROWS, Layout, Record, Row, filled, find_header, table_rows

_MOST_NOTED = 5
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    has_sep_line: bool
    spaced: bool = False  # a space follows each delimiter
    quoted: bool = True


def csv_rows(
    file: TextIO, name: str, delimiters: str, layout: Layout, notes: list[str], problems: Problems
) -> Iterator[Row]:
    """`delimiters` are those to try, the likeliest first."""
    dialect, header = _find_dialect(file, name, delimiters, layout)
    if header is None:
        return
    if len(header[1]) > 1 and all(cell.startswith(" ") for cell in header[1][1:]):
        note(notes, f"{name}: the header has a space after each delimiter, so such spaces were skipped in every row.")
        dialect = replace(dialect, spaced=True)
        header = find_header(_sample(file, name, dialect), layout, name) or header
    if dialect.delimiter == "\t" and _has_bare_quotes(file, name, dialect, header):
        note(notes, f"{name}: its double quotes do not enclose cells, so they were read as part of the text.")
        dialect = replace(dialect, quoted=False)
    records = _noting_joined_rows(_records(file, name, dialect, problems), dialect.delimiter, name, notes)
    yield from table_rows(records, header, name, notes, problems, spare_cells=layout.spare_cells)


def _noting_joined_rows(records: Iterator[Record], delimiter: str, name: str, notes: list[str]) -> Iterator[Record]:
    """Two stray quotes make one valid cell of the rows between them. Each of its lines is then as wide as a row."""
    noted = 0
    for line, cells in records:
        if noted < _MOST_NOTED and len(cells) > 1 and ("\n" in (text := delimiter.join(cells)) or "\r" in text):
            lines = re.split(r"\r\n?|\n", text)
            widths = [each.count(delimiter) + 1 for each in lines if each.strip()]
            if len(widths) > 1 and set(widths) == {len(cells)}:
                noted += 1
                what = f"double quotes join lines {line} to {line + len(lines) - 1} into one row"
                fix = 'If they are stray, enclose each such cell in "..." and double the " inside.'
                note(notes, f"{name}:{line}: {what}, though each looks like a row. {fix}")
        yield line, cells


def _find_dialect(file: TextIO, name: str, delimiters: str, layout: Layout) -> tuple[_Dialect, Record | None]:
    declared = _SEP_LINE.fullmatch(file.readline(1000))
    stated = layout.delimiter or (declared[1] if declared else None)
    dialects = [_Dialect(delimiter, bool(declared)) for delimiter in stated or delimiters]
    samples = {dialect: _sample(file, name, dialect) for dialect in dialects}
    if layout.columns:
        dialect = max(dialects, key=lambda each: _fit(samples[each], len(layout.columns or ())))
        return dialect, find_header(samples[dialect], layout, name)
    headers = {dialect: find_header(sample, layout, name) for dialect, sample in samples.items()}
    return max(headers.items(), key=lambda guess: _plausibility(guess[1], layout))


def _fit(sample: list[Record], columns: int) -> tuple[int, int]:
    """How many rows have that many cells, and how many are split at all. One column tells nothing of the delimiter."""
    widths = [len(cells) for _, cells in sample if columns > 1 and len(cells) > 1]
    return widths.count(columns), len(widths)


def _plausibility(header: Record | None, layout: Layout) -> tuple[int, ...]:
    """The right delimiter splits a header into names that we know, or else splits the earliest row."""
    line, cells = header or (0, [])
    is_split = filled(cells) > 1
    return *layout.familiarity(cells), is_split, -line if is_split else 0, filled(cells)


def _sample(file: TextIO, name: str, dialect: _Dialect) -> list[Record]:
    """The first rows, read leniently, since the dialect is only a guess."""
    sample: list[Record] = []
    records = (record for record in _records(file, name, dialect, None) if filled(record[1]))
    try:
        for line, cells in islice(records, HEADER_SEARCH_ROWS):
            sample.append((line, [cell[:1000] for cell in cells]))
    except InputError:
        if not sample:
            raise
    return sample


def _has_bare_quotes(file: TextIO, name: str, dialect: _Dialect, header: Record) -> bool:
    """Whether this is the kind of TSV that has no quoting: it fails with quotes, and is regular without."""
    problems = Problems()
    for _ in _records(file, name, dialect, problems):
        if problems.count:
            break
    if not problems.count:
        return False
    records = _records(file, name, replace(dialect, quoted=False), problems)
    return all(len(cells) == len(header[1]) for line, cells in records if line > header[0] and filled(cells))


def _records(file: TextIO, name: str, dialect: _Dialect, problems: Problems | None) -> Iterator[Record]:
    file.seek(0)
    start, size = 1, 0

    def lines() -> Iterator[str]:
        nonlocal size
        for line in bounded_lines(file, name):
            size += len(line)
            if size > MAX_CASE_CHARS:
                raise error_at(f"{name}:{start}", TOO_LARGE)
            yield line

    reader = csv.reader(
        lines(),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.spaced,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        strict=problems is not None,
    )
    while True:
        start, size = reader.line_num + 1, 0
        # The limit is the whole process's, so it is put back before any other code runs.
        usual_limit = csv.field_size_limit(MAX_CASE_CHARS)
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = []
            if problems is not None:
                fix = 'Enclose the whole cell in "..." and double each " inside.'
                problems.add(f"{name}:{start}", f"a quoted cell is not closed properly. {fix}")
        finally:
            csv.field_size_limit(usual_limit)
        if cells is None:
            return
        if start > 1 or not dialect.has_sep_line:
            yield start, cells
