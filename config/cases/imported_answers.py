"""Answers that were made elsewhere, to be graded without a call."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from ...common.errors import FieldError, Problems, fold, kind_of, listing, note, quoted
from ...common.usd import MAX_BUDGET_USD
from ..case import meets, texts_of
from ..formats.files import shown_path
from ..formats.header import Layout
from ..formats.read_rows import TABLES, format_of, read_rows
from ..formats.special_cells import refuse_errors
from ..grid.schema import LAYOUT_KEYS, AnswersEntry
from ..grid.templates import as_text
from ..keys_in_input import Keys
from ..limits import MAX_REPEATS
from .field_roles import find_field, id_text
from .reshaping import lifted

# By role, the fields that are looked for unless the entry names one.
_USUAL = {
    "case": ("case", "case_id", "id"),
    "text": ("text",),
    "repeat": ("repeat",),
    "finish_reason": ("finish_reason",),
    "cost_usd": ("cost_usd", "elsewhere_usd", "cost"),
    "seconds": ("seconds",),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "reasoning_tokens": ("reasoning_tokens",),
}
_LARGEST = {"cost_usd": MAX_BUDGET_USD, "seconds": 10**9} | {role: 10**12 for role in _USUAL if "tokens" in role}
_CUSTOMARY = frozenset({"repeat", "finishreason", "caseid", "id"})
_KEYS_OF_A_REPLY = ("content", "text", "choices", "message", "completion")
_OUR_EXPORT = {"outcome", "prompt_sha256", "known_usd"}
_SHEET_GUARD = re.compile(r"^'(?=[\t\r]|[\s\ufeff]*[=+\-@＝＋－＠])")  # as our CSV export adds it
_SHEET_CUT = " [cut: the jsonl export has it all]"
_MOST_VALUES_KEPT = 200


@dataclass(frozen=True, slots=True)
class ImportedAnswer:
    case: str
    text: str
    repeat: int
    finish_reason: str | None
    place: str
    outcome: str | None  # only our own export says
    figures: dict[str, Decimal]  # its cost, time and tokens, where the file has them


@dataclass(frozen=True)
class AnswerFile:
    path: Path
    entry: AnswersEntry
    as_json: bool = False  # a list is taken as JSON text, as in a run that began so


def read_answers(source: AnswerFile, notes: list[str], keys: Keys | None = None) -> Iterator[ImportedAnswer]:
    """Stream the good rows of a file, then raise one InputError for the bad ones."""
    return _Reader(source, notes, keys).answers()


class _Reader:
    def __init__(self, source: AnswerFile, notes: list[str], keys: Keys | None) -> None:
        self._path, self._entry, self._notes, self._keys = source.path, source.entry, notes, keys
        self._name, self._as_json = shown_path(source.path), source.as_json
        self._named: dict[str, str] = source.entry.model_dump(include=set(_USUAL), exclude_none=True)
        self._where = {name: set(texts_of(values)) for name, values in source.entry.where.items()}
        self._values: dict[str, dict[str, None]] = {name: {} for name in self._where}
        self._first_lines: dict[tuple[str, int], int] = {}
        self._rows_of: Counter[str] = Counter()
        self._models: dict[str, None] = {}

    def answers(self) -> Iterator[ImportedAnswer]:
        problems, named = Problems(), {"case": "case", "text": "text"} | self._named
        layout = Layout(frozenset(map(fold, (*named.values(), *self._where))), _CUSTOMARY)
        layout = replace(layout, **self._entry.model_dump(include=LAYOUT_KEYS))
        for line, row in read_rows(self._path, layout, self._notes, problems):
            try:
                if answer := self._is_chosen(row) and self._answer(row, line):
                    yield answer
            except FieldError as error:
                problems.add(f"{self._name}:{line}", str(error), kind_of(str(error)))
        if not self._first_lines and not problems.count:
            values = "".join(f" Its {name} values are {listing(present)}." for name, present in self._values.items())
            none = "the file has no answers. Add rows with `case` and `text`."
            problems.add(self._name, f"no row meets `where`.{values}" if values else none)
        problems.raise_if_any()

    def _is_chosen(self, row: dict[str, Any]) -> bool:
        values = {name: row[field] for name in self._where if (field := find_field(row, name))}
        for name, value in values.items():
            if len(self._values[name]) < _MOST_VALUES_KEPT:
                self._values[name].update(dict.fromkeys(texts_of(value)))
        return meets(values, self._where)

    def _roles(self, row: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for role, usual in _USUAL.items():
            name = self._named.get(role)
            holder = lifted(row, name) if name and "." in name else row
            fields = [field for each in ((name,) if name else usual) if (field := find_field(holder, each))]
            if not fields and (name or role in ("case", "text")):
                fix = f"Name the field that holds it: `answers: {{path: ..., {role}: FIELD}}`."
                raise FieldError(f"an answer needs {quoted(name or role)}, but this row has {listing(row)}. {fix}")
            values = (holder[field] for field in fields)
            found[role] = next((each for each in values if role not in _LARGEST or each not in (None, "")), None)
        return found

    def _answer(self, row: dict[str, Any], line: int) -> ImportedAnswer | None:
        found, outcome = self._roles(row), row["outcome"] if row.keys() >= _OUR_EXPORT else None
        refuse_errors((found["case"], found["text"], found["finish_reason"]))
        case, text = id_text(found["case"], "case"), self._text(found["text"])
        if outcome and format_of(self._path.name) in TABLES:
            case, text = _SHEET_GUARD.sub("", case), _SHEET_GUARD.sub("", text)
            if text.endswith(_SHEET_CUT):
                raise FieldError("this answer was cut to fit a sheet. Import the jsonl export.")
        if self._keys:
            self._keys.check_row([text, found["finish_reason"]])
        repeat = self._repeat(case, found["repeat"], row, line)
        if outcome in ("pending", "in_flight", "prompt_cut", "user_failed", "skipped"):
            return None
        reason, place = found["finish_reason"], f"{self._name}:{line}"
        figures = {role: figure for role in _LARGEST if (figure := self._figure(role, found[role])) is not None}
        return ImportedAnswer(case, text, repeat, as_text(reason) if reason else None, place, outcome, figures)

    def _text(self, value: Any) -> str:
        """Harnesses keep an answer in a list, or in the reply that it came in. A mapping may also be the answer."""
        if self._as_json or value is None:
            return "" if value is None else as_text(value)
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
            return value[0]
        if isinstance(value, list) or (isinstance(value, dict) and value.keys() & _KEYS_OF_A_REPLY):
            field, kind = self._named.get("text", "text"), "list" if isinstance(value, list) else "mapping"
            step = "0" if isinstance(value, list) else next(key for key in _KEYS_OF_A_REPLY if key in value)
            raise FieldError(
                f"{quoted(field)} is a {kind}, and an answer is one text. Name the part that holds it, as in "
                f"`answers: {{path: ..., text: {field}.{step}}}`, or write an answer that is JSON as a string."
            )
        return as_text(value)

    def _repeat(self, case: str, stated: Any, row: dict[str, Any], line: int) -> int:
        if (model := find_field(row, "model")) and len(self._models) < _MOST_VALUES_KEPT:
            self._models[as_text(row[model])] = None
        self._rows_of[case] += 1
        text = str(self._rows_of[case]) if stated in (None, "") else as_text(stated).strip().removesuffix(".0")
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_REPEATS):
            raise FieldError(f"`repeat` must be a whole number from 1 to {MAX_REPEATS:,}, not {quoted(text)}.")
        first = self._first_lines.setdefault((case, int(text)), line)
        is_repeated = first != line or (stated in (None, "") and int(text) > 1)
        if is_repeated and len(self._models) > 1 and "model" not in map(fold, self._where):
            fix = f"answers: {{path: ..., where: {{model: {next(iter(self._models))[:60]}}}}}"
            raise FieldError(f"the file holds the answers of {listing(self._models, 5)}. Give each an entry: `{fix}`.")
        if first != line:
            raise FieldError(f"case {quoted(case)} already has an answer for this repeat, on line {first}. Keep one.")
        return int(text)

    def _figure(self, role: str, value: Any) -> Decimal | None:
        if value is None:
            return None
        try:
            figure = Decimal(as_text(value).strip().removeprefix("$"))
            if 0 <= figure <= _LARGEST[role] and (not role.endswith("tokens") or figure == int(figure)):
                return figure
        except InvalidOperation:
            pass
        note(self._notes, f"{self._name}: some values for {role} are not plain numbers, so those count as unknown.")
        return None
