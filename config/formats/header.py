"""Turning the cells of a CSV file or a sheet into rows: finding the header, and refusing ragged rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...common.display_text import counted
from ...common.errors import Problems, error_at, fold, note, quoted

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells
Row = tuple[int, dict[str, Any]]  # the line, and the fields

HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    named: frozenset[str] = frozenset()  # folded names of the columns that the grid uses
    customary: frozenset[str] = frozenset()  # folded names that such files often have
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    columns: Sequence[str] | None = None  # the names, where the file has none
    range_index: bool = True  # whether a Parquet file's named pandas index is read from its metadata
    spare_cells: bool = True  # whether all the rows may end in more empty cells than the header does

    def familiarity(self, cells: Sequence[str]) -> tuple[int, int]:
        """How many of the cells are names that the grid uses, and how many are customary ones."""
        names = {fold(cell) for cell in cells if len(cell) < 200}
        return len(names & self.named), len(names & self.customary)


def filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell and not cell.isspace())


def find_header(sample: Sequence[Record], layout: Layout, name: str) -> Record | None:
    """The row that names the columns. What stands above it is a title. Line 0 stands for a file with no header."""
    if layout.columns and not layout.header_row:
        return 0, list(layout.columns)
    rows = [record for record in sample if filled(record[1])]
    if layout.header_row:
        if stated := next((record for record in rows if record[0] == layout.header_row), None):
            return (stated[0], list(layout.columns)) if layout.columns else stated
        message = f"no header starts here. Set `header_row` to the line of one of the first {HEADER_SEARCH_ROWS} rows."
        raise error_at(f"{name}:{layout.header_row}", message)
    header, best = None, (0, 0)
    for record in rows:
        score = layout.familiarity(record[1])
        # A row of data may hold the word "answer" too, but it is no wider than its header.
        if score > best and (header is None or score[0] > best[0] or len(record[1]) > len(header[1])):
            header, best = record, score
    return header or next((record for record in rows if filled(record[1]) > 1), rows[0] if rows else None)


def table_rows(
    records: Iterator[Record],
    header: Record,
    name: str,
    notes: list[str],
    problems: Problems,
    *,
    ends_early: bool = False,
    spare_cells: bool = True,
) -> Iterator[Row]:
    """The rows below the header. With `ends_early`, as in a sheet, a row may leave out its last cells."""
    header_line, header_cells = header
    names = [cell.strip().lstrip("\ufeff") for cell in header_cells]
    refuse_repeated_headers(names, f"{name}:{header_line}")
    while names and not names[-1]:
        names.pop()
    unnamed = [index for index, column in enumerate(names) if not column and index]  # the first may be a row index
    below = _below(header_line, records, name, notes)
    widths = {len(names), len(header_cells)}  # they differ if the header ends with a delimiter
    own_names = {*map(_as_name, names)} - {""}
    for line, cells in below if ends_early else _even(below, widths, header_line, name, problems, spare_cells):
        cells += [""] * (len(names) - len(cells))
        if (len(cells) > len(names) and filled(cells[len(names) :])) or (unnamed and filled(cells[i] for i in unnamed)):
            where = f"on line {header_line}" if header_line else "in `columns`"
            problems.add(f"{name}:{line}", f"a value stands in a column with no name. Name it {where}.")
        elif names and _as_name(cells[len(names) - 1]) in own_names and {*map(_as_name, cells)} - {""} == own_names:
            again = f"repeats the header (line {header_line}). Remove it, or rename a column if it is a case"
            first = f"is a header, but `columns` is for a file with none. Remove `columns`, or set `header_row: {line}`"
            problems.add(f"{name}:{line}", f"this row {again if header_line else first}.")
        else:
            row = dict(zip(names, cells, strict=False))
            row.pop("", None)
            yield line, row


def _as_name(cell: str) -> str:
    """Where files were joined, a byte-order mark may stand before the next header, and keep its quotes from closing."""
    return cell[:1000].strip().strip('\ufeff"').casefold()


def _below(header_line: int, records: Iterator[Record], name: str, notes: list[str]) -> Iterator[Record]:
    for line, cells in records:
        if line != header_line and any(map(str.strip, cells)):
            if line > header_line:
                yield line, cells
            else:
                note(notes, f"{name}: line {header_line} was taken as the header, and the lines above it were skipped.")


def _even(
    records: Iterator[Record], widths: set[int], header_line: int, name: str, problems: Problems, spare_cells: bool
) -> Iterator[Record]:
    """The rows as wide as the header. Spare empty cells pass only if every row has them; else a cell was split."""
    columns = min(widths)
    padded: Record | None = None
    for number, (line, cells) in enumerate(records):
        has_spare_value = len(cells) > columns and filled(cells[columns:])
        if spare_cells and number == 0 and len(cells) > max(widths) and not has_spare_value:
            padded = line, cells
        if has_spare_value or (len(cells) not in widths and not (padded and len(cells) == len(padded[1]))):
            problems.add(f"{name}:{line}", _ragged(len(cells), columns, header_line))
            continue
        if padded and len(cells) in widths:
            problems.add(f"{name}:{padded[0]}", _ragged(len(padded[1]), columns, header_line))
            padded = None
        yield line, cells


def _ragged(cells: int, columns: int, header_line: int) -> str:
    fix = "Add the missing cells" if cells < columns else "Put double quotes around a cell that holds the delimiter"
    header = f"the header (line {header_line})" if header_line else "`columns`"
    return f"this row has {counted(cells, 'cell')}, but {header} has {columns}. {fix}."


def refuse_repeated_headers(names: list[str], place: str) -> None:
    seen: set[str] = set()
    for column in filter(None, names):
        key = column.casefold() if len(column) > 1 else column  # `a` and `A` may well be two variables
        if key in seen:
            raise error_at(place, f"the header {quoted(column)} is repeated. Rename or remove one of the columns.")
        seen.add(key)
