"""A grid as it is loaded: its models and graders with defaults filled in, and a stream of its cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from ...common.errors import Problems
from ..cases.case_files import Source
from ..cases.imported_answers import AnswerFile
from ..cases.reader import CaseReader, CaseSource, GridCase
from ..keys_in_input import Keys
from ..specs import ModelSpec, Shown
from . import schema
from .effects import Ignored
from .grader_entries import GridGrader


@dataclass(frozen=True)
class GridModel:
    spec: ModelSpec  # its price is the grid's own, or None
    place: str
    prompt_index: int
    answers: AnswerFile | None
    axes: dict[str, Any]
    user: ModelSpec | None = None  # a simulated one


@dataclass
class Grid:
    name: str
    folder: Path
    source: bytes
    source_name: str
    budget: Decimal
    repeats: int
    breakdown: list[str]
    cluster_by: str | None
    aggregate: list[str]
    sources: list[Source]
    on_failure: Literal["zero", "withhold"]
    until: schema.Until | None
    models: list[GridModel]
    graders: list[GridGrader]
    notes: list[str]  # what was guessed; reading the cases may add to it
    ignored: list[Ignored]  # which planning refuses, unless a release began the run with them
    shown: Shown  # to a judge of imported answers
    keys: Keys = field(repr=False)  # which no file that is stored may hold
    _key_variables: list[str]
    _cases: CaseSource = field(repr=False)

    def key_variables(self) -> list[str]:
        return self._key_variables

    def variables_for(self, model: GridModel) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that a function gets in `case.fields`: the grid's that its templates lack, and its own."""
        prompt = self._cases.prompts[model.prompt_index]
        if not (prompt and prompt.holds_case):
            return {}, {}
        if prompt.for_agent:  # it gets them all, apart from the fields
            return self._cases.variables, prompt.variables
        unused = self._cases.variables.keys() - prompt.names
        return {name: each for name, each in self._cases.variables.items() if name in unused}, prompt.variables

    def without_range_index(self) -> "Grid":
        """As earlier releases read a Parquet file."""
        rows, shots = self._cases.rows, self._cases.shots
        shots = shots and replace(shots, rows=replace(shots.rows, range_index=False))
        return replace(self, _cases=replace(self._cases, rows=replace(rows, range_index=False), shots=shots))

    def cases(self) -> Iterator[GridCase]:
        """Stream the good cases, then raise one InputError for all that was wrong. Each call reads the file anew."""
        return CaseReader(self._cases, self.notes, Problems()).cases()
