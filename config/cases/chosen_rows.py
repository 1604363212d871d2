"""The rows that a section of the grid chooses from its files, each with its id and the roles of its fields."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import FieldError, Problems, fold, kind_of, listing, note, quoted, suggestion
from ..case import meets, texts_of
from ..formats.files import shown_path
from ..formats.header import Row
from ..formats.read_rows import NOT_A_ROW, TABLES, as_row, format_of, read_rows
from ..formats.special_cells import field_with_error, refuse_errors
from ..formats.yamlfile import KeyPath
from ..grid.document import Document
from ..grid.schema import LAYOUT_KEYS, RowsEntry
from ..keys_in_input import Keys
from ..nested import with_leaves
from .case_files import CaseFile
from .field_roles import ColumnFinder, Columns, find_field, id_text, no_such_field, refuse_assertions
from .reshaping import CHOICES, Joined, dotted_names, lifted, only_fields, with_choices

_MOST_NAMES_KEPT = 200


@dataclass(frozen=True)
class RowSource:
    document: Document
    section: str  # "cases" or "fewshot"
    entry: RowsEntry
    files: list[CaseFile] | None  # None when the rows stand in the grid itself
    groupings: dict[str, KeyPath]  # the fields that a case must keep, and where each is named
    keys: Keys
    own_graders: bool  # all are the user's own code, which may read an expected answer in any way
    joined: Sequence[CaseFile]
    range_index: bool = True  # see `Layout`


class Chosen(NamedTuple):
    id: str
    row: dict[str, Any]
    columns: Columns
    place: str
    folder: Path | None  # of its file


class ChosenRows:
    """One pass over them."""

    def __init__(
        self, source: RowSource, variables: Collection[str], needs_input: bool, notes: list[str], problems: Problems
    ) -> None:
        entry = source.entry
        self._source, self._notes, self._problems = source, notes, problems
        self._where = {name: set(texts_of(values)) for name, values in entry.where.items()}
        self._finder = ColumnFinder(
            source.document.name, notes, entry.id, entry.expected, entry.where, needs_input, variables, source.groupings
        )
        written = entry.model_dump(include=LAYOUT_KEYS)
        self._layout = replace(self._finder.layout(), range_index=source.range_index, **written)
        self.names: dict[str, None] = {}  # every field seen, in order
        self.answer_names: set[str] = set()
        self.count = 0
        self._values: dict[str, dict[str, None]] = {name: {} for name in self._where}
        self._excluded = dict.fromkeys(entry.exclude, False)  # whether it was seen
        self._first_ids: list[str] = []
        self._without_id: list[str] = []
        self._is_table = self._noted_error = False
        self._nested_names: list[str] = []  # of the first row
        self._joined = Joined(source.joined, entry.id or "id", notes, problems) if source.joined else None
        self._is_reshaped = bool(source.joined or entry.file_field or entry.expected) or entry.fields is not None
        if entry.choices and not entry.expected:
            message = "`choices` needs `expected` beside it, to name the field that holds the right option."
            problems.add(source.document.place(source.section, "choices"), message)

    @property
    def file(self) -> str:
        return self._finder.file

    def __iter__(self) -> Iterator[Chosen]:
        first_notes: dict[str, str] = {}
        repeats: Counter[str] = Counter()
        for file in [None] if self._source.files is None else self._source.files:
            guesses: list[str] = []
            yield from self._rows_of(file, guesses)
            for guess in guesses:
                what = guess.partition(": ")[2] if file and file.is_one_of_several else guess
                repeats[what] += 1
                first_notes.setdefault(what, guess)
        for what, guess in first_notes.items():
            note(self._notes, f"{guess} (The same in {repeats[what] - 1:,} more.)" if repeats[what] > 1 else guess)

    def _rows_of(self, file: CaseFile | None, guesses: list[str]) -> Iterator[Chosen]:
        source, problems, before = self._source, self._problems, self._problems.count
        if file:
            self._finder.file, self._is_table = shown_path(file.path), format_of(file.path.name) in TABLES
        rows = read_rows(file.path, self._layout, guesses, problems) if file else self._inline_rows()
        first_lines: dict[str, int] = {}
        folder, last, number = file and file.path.parent, None, 0

        def place_of(line: int) -> str:
            return f"{self.file}:{line}" if file else source.document.place("cases", line)

        for number, (line, row) in enumerate(rows, 1):
            place = place_of(line)
            try:
                row = self._completed(row, file, number) if self._is_reshaped else row
                if (columns := self._finder.columns(tuple(row))) is not last:
                    self._remember(row, last := columns)
                if self._excluded and (case_id := self._id(row, columns, file, number)) in self._excluded:
                    self._excluded[case_id] = True
                    continue
                if self._where and not self._is_chosen(row, columns):
                    continue
                if file:  # rows in the grid were checked with it
                    source.keys.check_row(row)
                self._check_values(row, columns, number, line, place)
                if columns.id is None and source.entry.id:
                    self._without_id.append(place)
                    continue
                if (case_id := self._id(row, columns, file, number)) in first_lines:
                    first = place_of(first_lines[case_id])
                    raise FieldError(f"the id {quoted(case_id)} is already used at {first}. Give each case its own id.")
            except FieldError as error:
                problems.add(place, str(error), kind_of(str(error)))
                continue
            first_lines[case_id] = line
            self.count += 1
            yield Chosen(case_id, row, columns, place, folder)
        if not number and problems.count == before:
            message = "there are no cases. Add at least one row (in a table, below a header)."
            problems.add(f"{self.file}:1" if file else source.document.place("cases"), message + self.no_header_hint())

    def _inline_rows(self) -> Iterator[Row]:
        document = self._source.document
        for index, value in enumerate(document.values["cases"]):
            # Its text is plain, as a case file would give it.
            if (row := as_row(with_leaves(value, lambda each: str(each) if isinstance(each, str) else each))) is None:
                self._problems.add(document.place("cases", index), NOT_A_ROW)
            else:
                yield index, row

    def _completed(self, row: dict[str, Any], file: CaseFile | None, number: int) -> dict[str, Any]:
        """With its file's stem, and a nested expected answer, as fields of its own."""
        entry = self._source.entry
        name, file_field = entry.expected, entry.file_field
        row = self._joined.add_to(row) if self._joined else row
        if file and file_field:
            if row.get(own := find_field(row, file_field) or file_field, file.stem) != file.stem:
                raise FieldError(f"the row has its own {quoted(own)}. Give `file_field` another name, or remove it.")
            row = {**row, own: file.stem}
        if name and "." in name:
            if number == 1:
                self._nested_names = list(islice(dotted_names(row), _MOST_NAMES_KEPT))
            row = lifted(row, name)
        if name and entry.choices:
            case_id = row.get(find_field(row, entry.id or "id") or "", number)
            seed = f"{file.stem}/{case_id}" if file and file.is_one_of_several else str(case_id)
            row = with_choices(row, name, entry.choices, seed)
        if entry.fields is not None:
            named = entry.id or "id", name or "expected", file_field, entry.choices and CHOICES
            row = only_fields(row, entry.fields, (*named, *entry.where, *self._source.groupings))
        return row

    def _id(self, row: dict[str, Any], columns: Columns, file: CaseFile | None, number: int) -> str:
        case_id = str(number) if columns.id is None else id_text(row[columns.id], columns.id)
        if file and file.is_one_of_several:
            case_id = id_text(f"{file.stem}/{case_id}", "id")
        if len(self._first_ids) < _MOST_NAMES_KEPT:
            self._first_ids.append(case_id)
        return case_id

    def _check_values(self, row: dict[str, Any], columns: Columns, number: int, line: int, place: str) -> None:
        if columns.assertions and not self._source.own_graders:
            refuse_assertions(row, columns.assertions)
        if number == 1 and self._layout.columns and self._layout.familiarity(list(row.values()))[1]:
            note(self._notes, f"{place}: this case looks like a header. If it is, set `header_row: {line}`.")
        if self._is_table and (name := field_with_error(row)):
            groupings = self._source.groupings
            refuse_errors(row[each] for each in row if each in columns.used or columns.kept.get(each) in groupings)
            if not self._noted_error:
                self._noted_error = True
                what = f"{quoted(name)} holds {quoted(row[name])}, as a formula that failed does"
                note(self._notes, f"{place}: {what}. It was kept as text.")

    def _remember(self, row: dict[str, Any], columns: Columns) -> None:
        # A file whose every row has new names keeps only those that the grid names.
        has_room = len(self.names) < _MOST_NAMES_KEPT
        self.names.update({name: None for name in row if has_room or fold(name) in self._layout.named})
        if columns.expected:
            self.answer_names.add(columns.expected)

    def _is_chosen(self, row: dict[str, Any], columns: Columns) -> bool:
        values = {name: row[field] for name, field in columns.where.items()}
        refuse_errors(values.values())
        for name, value in values.items():
            wanted, present = self._where[name], self._values[name]
            present.update({t: None for t in texts_of(value) if t in wanted or len(present) < _MOST_NAMES_KEPT})
        return meets(values, self._where)

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.names)

    def no_header_hint(self) -> str:
        if not self._is_table or self._layout.columns or any(self._layout.familiarity(list(self.names))):
            return ""
        return " If the file has no header row, name its columns: `cases: {path: ..., columns: [question, answer]}`."

    def check_after_pass(self) -> None:
        """After the pass: what the section names, and no row has."""
        source, problems = self._source, self._problems
        place, section, entry = source.document.place, source.section, source.entry
        if not self.names:
            return
        if self._joined and not self._joined.is_used and not problems.count:
            problems.add(place(section, "join"), "none of its rows has a case's id. Check the files, and `id`.")
        if entry.id and not self.has(entry.id):
            problems.add(place(section, "id"), no_such_field(entry.id, self.names))
        elif entry.id:
            for each in self._without_id:
                problems.add(each, f"this case has no {quoted(entry.id)}. Add it.")
        for name, path in {entry.expected: (section, "expected"), **source.groupings}.items():
            if name and not self.has(name) and (name != "served_by" or path[0] not in ("breakdown", "cluster_by")):
                present = [*self.names, *(self._nested_names if path == (section, "expected") else ())]
                problems.add(place(*path), no_such_field(name, present) + self.no_header_hint())
        for index, case_id in enumerate(entry.exclude):
            if not self._excluded[case_id] and not problems.count:
                first = dict.fromkeys(self._first_ids)
                hint = f"{suggestion(case_id, first)} The ids begin with {listing(first, 3)}"
                problems.add(place(section, "exclude", index), f"no case has the id {quoted(case_id)}.{hint}")
        for name, wanted in self._where.items():
            at, present = place(section, "where", name), self._values[name]
            if not self.has(name):
                problems.add(at, no_such_field(name, self.names))
            for value in sorted(wanted - present.keys()) if self.has(name) else ():
                problems.add(at, f"no case has {quoted(value)} as its {name}. The values are {listing(present)}.")
        if not self.count and not problems.count:
            problems.add(place(section, "where"), "no case meets all of these conditions at once. Loosen one.")
