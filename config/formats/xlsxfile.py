"""Reading a sheet of an Excel workbook. Every cell becomes text, as it would in a CSV file."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...common.errors import InputError, Problems, fault, listing, note, quoted
from ..limits import MAX_CASE_CHARS, MAX_WORKBOOK_BYTES, TOO_LARGE, mebibytes
from .encoding import open_binary, shown_path
from .header import HEADER_SEARCH_ROWS, Layout, Record, Row, filled, find_header, table_rows

_LAST_ROW = 1_048_576
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_FORMAT_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_DIGIT_PLACES = re.compile(r"(0+)(?:\.(0*)#*)?(%?)")


def xlsx_rows(path: Path, layout: Layout, notes: list[str], problems: Problems) -> Iterator[Row]:
    name = shown_path(path)
    try:
        with ExitStack() as open_files:
            sheet = _choose_sheet(_workbook(path, open_files, formulas=False), name, layout, notes)
            formulas = _formula_rows(path, sheet.title, open_files)
            records = _records(sheet, formulas, name, problems)
            sample = list(islice(records, HEADER_SEARCH_ROWS))
            if header := find_header(sample, layout, name):
                yield from table_rows(chain(sample, records), header, name, notes, problems, ends_early=True)
    except InputError:
        raise
    except Exception:  # a damaged workbook fails in the zip, XML and openpyxl code alike, with any type of error
        message = "this is not a readable .xlsx workbook. Save it again as one, without a password, or as CSV."
        raise fault(name, message) from None


def _workbook(path: Path, open_files: ExitStack, formulas: bool) -> Any:
    try:
        import openpyxl
    except ImportError:
        message = "reading .xlsx needs an extra: pip install 'gridledger[xlsx]'. Or save the sheet as CSV."
        raise fault(shown_path(path), message) from None
    file = open_files.enter_context(open_binary(path))
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            limit = mebibytes(MAX_WORKBOOK_BYTES)
            raise fault(shown_path(path), f"unpacked, the workbook is over the limit of {limit}. Save it as CSV.")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not use
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
    return open_files.enter_context(closing(book))


def _choose_sheet(book: Any, name: str, layout: Layout, notes: list[str]) -> Any:
    if layout.sheet is not None:
        if layout.sheet not in book.sheetnames:
            raise fault(name, f"there is no sheet {quoted(layout.sheet)}. The sheets are {listing(book.sheetnames)}.")
        return book[layout.sheet]
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
    if len(visible) == 1:
        return visible[0]
    chosen = max(visible, key=lambda sheet: _promise(sheet, layout))
    note(notes, f"{name} has several sheets, and {quoted(chosen.title)} was read. `sheet` chooses another.")
    return chosen


def _promise(sheet: Any, layout: Layout) -> tuple[bool, bool]:
    """Whether the sheet starts with a header that we know, and with anything at all."""
    rows = [[_text(cell) for cell in row] for row in islice(_cells(sheet), HEADER_SEARCH_ROWS)]
    return any(any(layout.familiarity(row)) for row in rows), any(map(filled, rows))


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # many programs write a wrong size, which would cut the sheet short
    return islice(sheet.iter_rows(), _LAST_ROW)


def _formula_rows(path: Path, title: str, open_files: ExitStack) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The same sheet with formulas in place of their results. It is opened only if it is asked for."""
    yield from enumerate(_cells(_workbook(path, open_files, formulas=True)[title]), 1)


def _records(
    sheet: Any, formulas: Iterator[tuple[int, tuple[Any, ...]]], name: str, problems: Problems
) -> Iterator[Record]:
    for number, row in enumerate(_cells(sheet), 1):
        blanks = [
            i for i, cell in enumerate(row) if cell.value is None and cell.data_type == "n" and hasattr(cell, "row")
        ]
        if blanks:
            written = next(cells for line, cells in formulas if line == number)
            if unworked := [written[i].coordinate for i in blanks if written[i].data_type == "f"]:
                message = f"the formula in {unworked[0]} has no saved result. Open the workbook and save it again."
                problems.add(f"{name}:{number}", message)
                continue
        cells = [_text(cell) for cell in row]
        if sum(map(len, cells)) > MAX_CASE_CHARS:
            raise fault(f"{name}:{number}", TOO_LARGE)
        while cells and not cells[-1]:
            cells.pop()
        if filled(cells):
            yield number, cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda escape: chr(int(escape[1], 16)), value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format or "")
    if (
        isinstance(value, datetime.datetime)
        and value.time() == datetime.time()
        and "h" not in cell.number_format.lower()
    ):
        return value.date().isoformat()
    return str(value)


def _number_text(value: int | float, number_format: str) -> str:
    """The number with the zeros and percent sign that its format shows (`0005`, `1.10`, `5%`), and never rounded."""
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel keeps 15 digits
    pattern = _FORMAT_LITERALS.sub("", number_format).partition(";")[0].replace(",", "")
    places = None if "E" in pattern.upper() else _DIGIT_PLACES.search(pattern)
    whole_places, fraction_places, percent = places.groups("") if places else ("", "", "")
    whole, _, fraction = f"{(number.scaleb(2) if percent else number).copy_abs():f}".partition(".")
    fraction = fraction.rstrip("0").ljust(len(fraction_places), "0")
    return ("-" if number < 0 else "") + whole.zfill(len(whole_places)) + (f".{fraction}" if fraction else "") + percent
