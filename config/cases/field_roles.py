"""Which of a row's fields is its id, its expected answer and its input, however its header spells them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ...common.errors import FieldError, fold, listing, note, quoted, suggestion
from ..formats.header import Layout
from ..limits import MAX_NAME_CHARS

INPUT_NAMES = ("input", "messages", "question", "prompt")
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_fold = lru_cache(maxsize=4096)(fold)
_OTHER_EXPECTED_NAMES = ("target", "ideal", "answer", "expected_answer", "expected_output")
_CUSTOMARY = frozenset(map(fold, ("id", "expected", *INPUT_NAMES, *_OTHER_EXPECTED_NAMES)))
# promptfoo's columns, whose values may be assertions and not answers.
_PROMPTFOO_COLUMN = re.compile(r"__expected\d*", re.IGNORECASE)
# These are not ordinary words, so they count even with no value after them.
_COMPOUNDS = (
    r"(?:i?contains|is|context|model-graded|perplexity|rouge|trace|tool-call)-[a-z0-9-]+"
    r"|(?:answer|conversation)-relevance|(?:llm|search)-rubric"
)
_BARE = r"is-(?:json|sql|xml|html|refusal|valid-[a-z-]+)|contains-(?:json|sql|xml|html)|(?:answer|context)-relevance"
_WORDS = (
    "i?contains|equals|starts-with|regex|similar|levenshtein|bleu|gleu|meteor|javascript|fn|eval|python|ruby|webhook|"
    "grade|g-eval|factuality|classifier|moderation|guardrails|pi|cost|latency|perplexity|finish-reason|word-count|"
    "select-best|max-score|skill-used|trajectory"
)
_ASSERTION = re.compile(rf"(?:not-)?(?:(?:{_WORDS}|{_COMPOUNDS})(?:\([\d.]+\)(?::|$)|:)|(?:{_BARE})$)|file://")


@dataclass(frozen=True, slots=True)
class Columns:
    """The roles of one set of field names, each as the row spells it."""

    id: str | None
    expected: str | None
    input: str | None
    variables: dict[str, str]  # a template's variable, to its field
    where: dict[str, str]
    kept: dict[str, str]  # each of the case's fields, to the name it is stored under
    assertions: list[str]  # promptfoo's columns, if the expected answer is in one; that one comes first

    @property
    def used(self) -> list[str]:
        return [name for name in (self.id, self.expected, self.input, *self.variables.values()) if name]


@dataclass
class ColumnFinder:
    """Works the roles out once for each distinct set of names, which in most files is once."""

    file: str
    notes: list[str]
    id: str | None
    expected: str | None
    where: Collection[str]
    needs_input: bool
    variables: Collection[str]
    groupings: Collection[str]
    _guessed: str | None = None
    _known: dict[tuple[str, ...], Columns] = field(default_factory=dict)

    def layout(self) -> Layout:
        named = [self.id, self.expected, *self.variables, *self.where, *self.groupings]
        return Layout(frozenset(fold(name) for name in named if name), _CUSTOMARY)

    def columns(self, names: tuple[str, ...]) -> Columns:
        if (columns := self._known.get(names)) is None:
            if len(self._known) > 1000:
                self._known.clear()
            columns = self._known[names] = self._find(names)
        return columns

    def _find(self, names: tuple[str, ...]) -> Columns:
        case_id = find_field(names, self.id or "id")
        expected = find_field(names, self.expected) if self.expected else self._usual_expected(names)
        visible = [name for name in names if name != expected]
        variables = _found(visible, self.variables)
        if case_id and "id" in self.variables:
            variables.setdefault("id", case_id)
        # Reports look a grouping up among the fields, under the grid's spelling of it.
        grouped = {found: name for name, found in _found(names, self.groupings).items()}
        kept = {name: grouped.get(name, name) for name in names if name in grouped or name not in (case_id, expected)}
        return Columns(
            id=case_id,
            expected=expected,
            input=self._input(visible) if self.needs_input else None,
            variables=variables,
            where=_found(names, self.where),
            kept=kept,
            assertions=self._assertions(names, expected),
        )

    def _assertions(self, names: tuple[str, ...], expected: str | None) -> list[str]:
        columns = assertion_columns(names)
        if expected is None or expected not in columns:
            return []
        return [expected] if self.expected else [expected, *(name for name in columns if name != expected)]

    def _usual_expected(self, names: tuple[str, ...]) -> str | None:
        if found := find_field(names, "expected"):
            self._guessed = "expected"
            return found
        if self._guessed:
            return find_field(names, self._guessed)
        # A field that a template shows to the model is not the answer key.
        shown = {fold(name) for name in self.variables}
        found = [*_found(names, [name for name in _OTHER_EXPECTED_NAMES if fold(name) not in shown]).values()]
        found = found or assertion_columns(names)[:1]
        if len(found) > 1:
            fix = f"cases: {{path: ..., expected: {found[0]}}}"
            raise FieldError(f"the expected answer could be any of {listing(found)}. Name it: `{fix}`.")
        if found:
            self._guessed = found[0]
            note(self.notes, f"{self.file}: {quoted(found[0])} was taken as the expected answer.")
        return self._guessed

    def _input(self, names: list[str]) -> str | None:
        found = [*_found(names, INPUT_NAMES).values()]
        if len(found) > 1 and fold(found[0]) != "input":
            note(self.notes, f"{self.file}: of {listing(found)}, the first was taken as the input.")
        return found[0] if found else None


def _found(names: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    return {name: found for name in wanted if (found := find_field(names, name)) is not None}


def no_such_field(name: str, present: Collection[str]) -> str:
    return f"no case has the field {quoted(name)}.{suggestion(name, present)} The fields are {listing(present)}."


def find_field(names: Collection[str], wanted: str) -> str | None:
    """The name as the row spells it. An exact match wins."""
    if wanted in names:
        return wanted
    folded = _fold(wanted)
    matches = [name for name in names if len(name) <= MAX_NAME_CHARS and _fold(name) == folded]
    if len(matches) > 1:
        raise FieldError(f"{quoted(wanted)} could be any of {listing(matches)}. Rename or remove all but one.")
    return matches[0] if matches else None


def id_text(value: Any, field: str) -> str:
    if isinstance(value, dict | list):
        raise FieldError(f"{quoted(field)} must be text or a number, not a list or a mapping.")
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if not text or text.isspace():
        raise FieldError(f"{quoted(field)} is empty. Give every row an id.")
    if len(text) > MAX_NAME_CHARS:
        raise FieldError(f"{quoted(field)} is over the limit of {MAX_NAME_CHARS} characters. Use a shorter id.")
    if CONTROL_CHARACTER.search(text):
        raise FieldError(f"the id {quoted(text)} holds a control character. Remove it.")
    return text


def assertion_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if _PROMPTFOO_COLUMN.fullmatch(name)]


def refuse_assertions(row: dict[str, Any], columns: list[str]) -> None:
    """The first of the columns is the expected answer's. No grader would see the others."""
    for column in columns:
        for value in row[column] if isinstance(row[column], list) else [row[column]]:
            if isinstance(value, str) and (found := _ASSERTION.match(value.strip())):
                raise FieldError(
                    f"{quoted(column)} holds a promptfoo assertion, {quoted(found[0])}, and those are not run. "
                    "Leave only the expected answer there, and choose the check under `graders`."
                )
    if more := [column for column in columns[1:] if row[column] is not None and str(row[column]).strip()]:
        raise FieldError(
            f"{quoted(more[0])} holds a further promptfoo assertion, but a case has one expected answer. "
            f"Remove that column, or name the one to use: `cases: {{path: ..., expected: {columns[0]}}}`."
        )
