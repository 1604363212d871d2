"""Reading a grid's cases: choosing rows, checking them and rendering their prompts, one at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ...common.errors import FieldError, Problems, fold, listing, note, quoted, suggestion
from ..case import Case, Message
from ..formats.encoding import shown_path
from ..formats.error_cells import field_with_error, refuse_errors
from ..formats.header import Row
from ..formats.read_rows import NOT_A_ROW, TABLES, as_row, format_of, read_rows
from ..formats.yamlfile import KeyPath
from ..grid.document import Document
from ..grid.prompts import Prompt
from ..grid.schema import CasesEntry
from ..grid.templates import Runaway, Template, UnknownVariable, as_text
from ..keys_in_input import Keys
from ..limits import MAX_JOBS
from .field_roles import ColumnFinder, Columns, id_text, no_such_field
from .nested_field import dotted_names, lifted
from .promptfoo import refuse_assertions

_MOST_NAMES_KEPT = 200


@dataclass(frozen=True, slots=True)
class GridCase:
    case: Case
    place: str
    prompts: list[list[Message]]  # indexed by a model's `prompt_index`


@dataclass(frozen=True)
class CaseSource:
    """All that a grid says about its cases."""

    document: Document
    entry: CasesEntry
    path: Path | None  # None when the rows stand in the grid itself
    prompts: list[Prompt | None]  # None for imported answers that have no prompt
    variables: dict[str, Any]
    groupings: dict[str, KeyPath]  # the fields of `breakdown` and `cluster_by`, and where each is named
    jobs_per_case: int
    keys: Keys
    own_graders: bool  # all are the user's own code, which may read an expected answer in any way


class CaseReader:
    """One pass over the cases."""

    def __init__(self, source: CaseSource, notes: list[str], problems: Problems) -> None:
        self._source, self._notes, self._problems = source, notes, problems
        self._file = shown_path(source.path) if source.path else source.document.name
        self._is_table = source.path is not None and format_of(source.path.name) in TABLES
        self._prompts = [prompt for prompt in source.prompts if prompt]
        self._needs_input = any(prompt.takes_input and not prompt.holds_case for prompt in self._prompts)
        self._shows_cases = any(prompt.holds_case for prompt in self._prompts)
        self._where = {name: {as_text(v) for v in values} for name, values in source.entry.where.items()}
        self._finder = ColumnFinder(
            file=self._file,
            notes=notes,
            id=source.entry.id,
            expected=source.entry.expected,
            needs_input=any(prompt.takes_input for prompt in self._prompts),
            variables={name for prompt in self._prompts for each in prompt.templates for name in each.variables},
            where=self._where,
            groupings=source.groupings,
        )
        stated = source.entry.model_dump(include={"encoding", "delimiter", "header_row", "sheet", "columns"})
        self._layout = replace(self._finder.layout(), **stated)
        self._first_lines: dict[str, int] = {}
        self._names: dict[str, None] = {}  # every field seen, in order
        self._answer_names: set[str] = set()
        self._values: dict[str, dict[str, None]] = {name: {} for name in self._where}
        # Whether a lack is one row's fault or the grid's is known only at the end.
        self._lacking: dict[str | None, list[str]] = {}
        self._rows = 0
        self._noted_blank = self._noted_error = False
        self._nested_names: list[str] = []  # of the first row

    def cases(self) -> Iterator[GridCase]:
        rows, place_of = self._open()
        last: Columns | None = None
        for line, row in rows:
            self._rows += 1
            try:
                row = self._with_expected(row)
                columns = self._finder.columns(tuple(row))
                if columns is not last:
                    self._remember(row, last := columns)
                if self._where and not self._is_chosen(row, columns):
                    continue
                if self._source.path:  # rows in the grid were checked with it
                    self._source.keys.check_row(row)
                self._check_values(row, columns, line, place_of)
                case = self._case(row, columns, line, place_of)
            except FieldError as error:
                self._problems.add(place_of(line), str(error))
                if isinstance(error, Runaway):
                    self._problems.raise_if_any()
                continue
            if len(self._first_lines) * self._source.jobs_per_case > MAX_JOBS:
                message = f"models x cases x repeats is over the limit of {MAX_JOBS:,} jobs. Split the grid."
                self._problems.add(self._source.document.place("cases"), message)
                self._problems.raise_if_any()
            if case:
                yield case
        self._check_whole()
        self._problems.raise_if_any()

    def _open(self) -> tuple[Iterator[Row], Callable[[int], str]]:
        source = self._source
        if source.path is None:
            return self._inline_rows(), lambda index: source.document.place("cases", index)
        return read_rows(source.path, self._layout, self._notes, self._problems), lambda line: f"{self._file}:{line}"

    def _inline_rows(self) -> Iterator[Row]:
        document = self._source.document
        for index, value in enumerate(document.values["cases"]):
            if (row := as_row(as_written(value))) is None:
                self._problems.add(document.place("cases", index), NOT_A_ROW)
            else:
                yield index, row

    def _with_expected(self, row: dict[str, Any]) -> dict[str, Any]:
        name = self._source.entry.expected
        if not name or "." not in name:
            return row
        if self._rows == 1:
            self._nested_names = list(islice(dotted_names(row), _MOST_NAMES_KEPT))
        return lifted(row, name)

    def _check_values(self, row: dict[str, Any], columns: Columns, line: int, place_of: Callable[[int], str]) -> None:
        if columns.assertions and not self._source.own_graders:
            refuse_assertions(row, columns.assertions)
        if self._rows == 1 and self._layout.columns and self._layout.familiarity(list(row.values()))[1]:
            note(self._notes, f"{place_of(line)}: this case looks like a header. If it is, set `header_row: {line}`.")
        if self._is_table and (name := field_with_error(row)):
            refuse_errors(
                row[each] for each in row if each in columns.used or columns.kept.get(each) in self._source.groupings
            )
            if not self._noted_error:
                self._noted_error = True
                what = f"{quoted(name)} holds {quoted(row[name])}, as a formula that failed does"
                note(self._notes, f"{place_of(line)}: {what}. It was kept as text.")

    def _remember(self, row: dict[str, Any], columns: Columns) -> None:
        # A file whose every row has new names keeps only those that the grid asks about.
        has_room = len(self._names) < _MOST_NAMES_KEPT
        self._names.update({name: None for name in row if has_room or fold(name) in self._layout.named})
        for name in columns.variables.keys() & self._source.variables.keys():
            note(self._notes, f"{self._file}: the cases' own {quoted(name)} is used in place of the one in `vars`.")
        if columns.expected:
            self._answer_names.add(columns.expected)

    def _is_chosen(self, row: dict[str, Any], columns: Columns) -> bool:
        refuse_errors(row[field] for field in columns.where.values())
        chosen = len(columns.where) == len(self._where)
        for name, field in columns.where.items():
            value, wanted, present = row[field], self._where[name], self._values[name]
            texts = [as_text(each) for each in (value if isinstance(value, list) else [value])]
            present.update({text: None for text in texts if text in wanted or len(present) < _MOST_NAMES_KEPT})
            chosen = chosen and not wanted.isdisjoint(texts)
        return chosen

    def _case(
        self, row: dict[str, Any], columns: Columns, line: int, place_of: Callable[[int], str]
    ) -> GridCase | None:
        place = place_of(line)
        if columns.id is None and self._source.entry.id:
            return self._lacks(self._source.entry.id, place)
        case_id = str(self._rows) if columns.id is None else id_text(row[columns.id], columns.id)
        if case_id in self._first_lines:
            first = place_of(self._first_lines[case_id])
            raise FieldError(f"the id {quoted(case_id)} is already used at {first}. Give each case its own id.")
        self._first_lines[case_id] = line
        if self._needs_input and columns.input is None:
            return self._lacks(None, place)
        try:
            prompts = self._render(row, columns, case_id)
        except UnknownVariable as error:
            return self._lacks(error.name, place)
        if columns.variables and not self._noted_blank and all(_is_blank(row[f]) for f in columns.variables.values()):
            self._noted_blank = True
            note(self._notes, f"{place}: every field that the prompt uses is empty. Remove the row if it is no case.")
        return GridCase(_split(row, columns, case_id), place, prompts)

    def _render(self, row: dict[str, Any], columns: Columns, case_id: str) -> list[list[Message]]:
        values = {"id": case_id, **self._source.variables}
        for name, field in columns.variables.items():
            values[name] = row[field]
        case_input = row[columns.input] if columns.input else None
        case = {"id": case_id, "fields": _without_answers(row, columns)} if self._shows_cases else None
        return [prompt.messages(values, case_input, case) if prompt else [] for prompt in self._source.prompts]

    def _lacks(self, field: str | None, place: str) -> None:
        """Note a row without this field; None stands for its input."""
        self._lacking.setdefault(field, []).append(place)

    def _check_whole(self) -> None:
        place = self._source.document.place
        if not self._rows:
            if not self._problems.count:
                where = f"{self._file}:1" if self._source.path else place("cases")
                message = "there are no cases. Add at least one row (in a table, below a header)."
                self._problems.add(where, message + self._no_header_hint())
            return
        if not self._names:
            return
        for field, places in self._lacking.items():
            self._report_lack(field, places)
        named = {self._source.entry.expected: ("cases", "expected"), **self._source.groupings}
        for name, path in named.items():
            if name and name != "served_by" and not self._has(name):
                present = [*self._names, *(self._nested_names if path == ("cases", "expected") else ())]
                self._problems.add(place(*path), no_such_field(name, present) + self._no_header_hint())
        self._check_where()
        for prompt in self._prompts:
            if prompt.is_constant(self._names):
                for template in [prompt.user] if prompt.user else prompt.templates:
                    self._report_constant(template)

    def _no_header_hint(self) -> str:
        if not self._is_table or self._layout.columns or any(self._layout.familiarity(list(self._names))):
            return ""
        return " If the file has no header row, name its columns: `cases: {path: ..., columns: [question, answer]}`."

    def _report_constant(self, template: Template) -> None:
        if name := next(filter(self._has, re.findall(r"\{ *(\w+) *\}", template.source)), None):
            message = f"every case would get the same prompt. Write {{{{ {name} }}}}, with double braces."
            self._problems.add(template.place, message)
        elif len(self._first_lines) > 1:
            note(self._notes, f"{template.place}: the prompt uses no field, so every case gets the same one.")

    def _has(self, name: str) -> bool:
        return fold(name) in map(fold, self._names)

    def _is_answer(self, name: str) -> bool:
        return fold(name) in map(fold, self._answer_names)

    def _report_lack(self, field: str | None, places: list[str]) -> None:
        document, names = self._source.document, self._names
        if field is None and len(places) == len(self._first_lines):
            message = (
                f"the cases have no `input`, so the grid needs a `prompt` template. The fields are {listing(names)}."
            )
            self._problems.add(document.place("cases"), message + self._no_header_hint())
        elif field == self._source.entry.id and field and not self._has(field):
            self._problems.add(document.place("cases", "id"), no_such_field(field, names))
        elif field and (self._is_answer(field) or not self._has(field)):
            for template in (each for prompt in self._prompts for each in prompt.templates if field in each.variables):
                self._problems.add(template.place, self._unknown_variable(field) + self._no_header_hint())
        else:
            fix = f"Add it, or write {{{{ {field} | default('') }}}}." if field in self._finder.variables else "Add it."
            for place in places:
                self._problems.add(place, f"this case has no {quoted(field or 'input')}. {fix}")

    def _unknown_variable(self, name: str) -> str:
        if self._is_answer(name):
            return f"{quoted(name)} is the expected answer, which templates do not see. Remove it from the template."
        known = [each for each in (*self._names, *self._source.variables) if each not in self._answer_names]
        return f"unknown variable {quoted(name)}.{suggestion(name, known)} The variables are {listing(known)}."

    def _check_where(self) -> None:
        before = self._problems.count
        for name, wanted in self._where.items():
            place, present = self._source.document.place("cases", "where", name), self._values[name]
            if not self._has(name):
                self._problems.add(place, no_such_field(name, self._names))
                continue
            for value in sorted(wanted - present.keys()):
                self._problems.add(
                    place, f"no case has {quoted(value)} as its {name}. The values are {listing(present)}."
                )
        if not self._first_lines and not self._lacking and not before and not self._problems.count:
            place = self._source.document.place("cases", "where")
            self._problems.add(place, "no case meets all of these conditions at once. Loosen one.")


def _split(row: dict[str, Any], columns: Columns, case_id: str) -> Case:
    expected = row[columns.expected] if columns.expected else None
    return Case(
        case_id, None if _is_blank(expected) else expected, {to: row[name] for name, to in columns.kept.items()}
    )


def _without_answers(row: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """A case's own fields hold its expected answer too, if the grid tabulates by that."""
    return {to: row[name] for name, to in columns.kept.items() if name not in (columns.expected, *columns.assertions)}


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and (not value or value.isspace())


def as_written(value: Any) -> Any:
    """Data from the grid file, as a case file would give it."""
    if isinstance(value, dict):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return str(value) if isinstance(value, str) else value
