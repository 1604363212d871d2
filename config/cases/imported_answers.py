"""Answers that were made elsewhere, to be graded without a call."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...common.errors import FieldError, Problems, listing, quoted
from ..formats.encoding import shown_path
from ..formats.error_cells import refuse_errors
from ..formats.header import Layout
from ..formats.read_rows import read_rows
from ..grid.templates import as_text
from ..keys_in_input import Keys
from ..limits import MAX_REPEATS
from .field_roles import find_field, id_text

_LAYOUT = Layout(named=frozenset({"case", "text"}), customary=frozenset({"repeat", "finishreason", "caseid", "id"}))


@dataclass(frozen=True, slots=True)
class ImportedAnswer:
    case: str
    text: str
    repeat: int
    finish_reason: str | None
    place: str


def read_answers(path: Path, notes: list[str], keys: Keys | None = None) -> Iterator[ImportedAnswer]:
    """Stream the good rows of a file, then raise one InputError for the bad ones."""
    name, problems = shown_path(path), Problems()
    first_lines: dict[tuple[str, int], int] = {}
    for line, row in read_rows(path, _LAYOUT, notes, problems):
        place = f"{name}:{line}"
        try:
            answer = _answer(row, place)
            if keys:
                keys.check_row(answer.text)
        except FieldError as error:
            problems.add(place, str(error))
            continue
        if (key := (answer.case, answer.repeat)) in first_lines:
            problems.add(
                place,
                f"case {quoted(answer.case)} already has an answer on line {first_lines[key]}. "
                "Keep one model's answers in a file, and number a case's further answers with `repeat`.",
            )
            continue
        first_lines[key] = line
        yield answer
    if not first_lines and not problems.count:
        problems.add(name, "the file has no answers. Add rows with `case` and `text`.")
    problems.raise_if_any()


def _answer(row: dict[str, Any], place: str) -> ImportedAnswer:
    case = find_field(row, "case") or find_field(row, "case_id") or find_field(row, "id")
    text = find_field(row, "text")
    if case is None or text is None:
        raise FieldError(f"an answer needs `case` and `text`, but this row has {listing(row)}.")
    reason = row.get(find_field(row, "finish_reason") or "")
    refuse_errors((row[case], row[text], reason))
    return ImportedAnswer(
        case=id_text(row[case], case),
        text="" if row[text] is None else as_text(row[text]),
        repeat=_repeat(row.get(find_field(row, "repeat") or "")),
        finish_reason=as_text(reason) if reason else None,
        place=place,
    )


def _repeat(value: Any) -> int:
    if value is None or value == "":
        return 1
    text = as_text(value).strip().removesuffix(".0")
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_REPEATS):
        raise FieldError(f"`repeat` must be a whole number from 1 to {MAX_REPEATS:,}, not {quoted(text)}.")
    return int(text)
