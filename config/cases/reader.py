"""Reading a grid's cases: checking the chosen rows and rendering their prompts, one at a time."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...common.errors import FieldError, Problems, fold, kind_of, listing, note, quoted, suggestion
from ..case import STATE_ROLE, Case, Message
from ..grid.prompts import Prompt, as_rendered, hidden_fields
from ..grid.schema import SampleEntry
from ..grid.templates import FileText, Template, TemplateOverLimit, UnknownVariable, function_name
from ..limits import MAX_JOBS
from .chosen_rows import Chosen, ChosenRows, RowSource
from .field_roles import Columns
from .images import Image, Images
from .reshaping import CHOICES
from .sampling import Shots, ShotSource, first_ranked, group_of


@dataclass(frozen=True, slots=True)
class GridCase:
    case: Case
    place: str
    prompts: list[list[Message]]  # indexed by a model's `prompt_index`
    images: dict[str, Image]  # of all of them, by hash
    answer_fields: Collection[str] = ()  # those of its fields that hold its expected answer too


@dataclass(frozen=True)
class CaseSource:
    """All that a grid says about its cases."""

    rows: RowSource
    sample: SampleEntry | None
    shots: ShotSource | None
    prompts: list[Prompt | None]  # None for imported answers that have no prompt
    variables: dict[str, Any]
    folder: Path
    jobs_per_case: int


class CaseReader:
    """One pass over the cases."""

    def __init__(self, source: CaseSource, notes: list[str], problems: Problems) -> None:
        self._source, self._notes, self._problems = source, notes, problems
        self._place = source.rows.document.place
        self._prompts = [prompt for prompt in source.prompts if prompt]
        self._needs_input = any(prompt.takes_input and not prompt.holds_case for prompt in self._prompts)
        self._shows_cases = any(prompt.holds_case for prompt in self._prompts)
        self._reads_files = any(each.functions for prompt in self._prompts for each in prompt.templates)
        self._variables = {name for prompt in self._prompts for name in prompt.names}
        self._functions = {function_name("file"): FileText(source.folder)}
        self._images = Images(source.folder)
        self._rows = self._open(source.rows, problems)
        self._shots: Shots | None = None
        # The rows that lack a field, or for None their input. Whose error that is, is known only at the end.
        self._missing: defaultdict[str | None, list[str]] = defaultdict(list)
        self._count = 0
        self._noted_blank = False

    def _open(self, rows: RowSource, problems: Problems) -> ChosenRows:
        takes_input = any(prompt.takes_input for prompt in self._prompts)
        return ChosenRows(rows, self._variables, takes_input, self._notes, problems)

    def cases(self) -> Iterator[GridCase]:
        source, problems, last = self._source, self._problems, None
        if source.shots and (most := max((prompt.shots for prompt in self._prompts), default=0)):
            rows = self._open(source.shots.rows, problems)
            self._shots = Shots(source.shots, rows, most, self._values, self._notes, problems)
        for chosen in self._sampled(source.sample) if source.sample else self._rows:
            self._count += 1
            if self._count * source.jobs_per_case > MAX_JOBS:
                message = f"models x cases x repeats is over the limit of {MAX_JOBS:,} jobs. Split the grid."
                problems.add(self._place("cases"), message)
                problems.raise_if_any()
            if chosen.columns is not last:
                self._check_variables(last := chosen.columns)
            try:
                case = self._case(chosen)
            except FieldError as error:
                problems.add(chosen.place, str(error), kind_of(str(error)))
                if isinstance(error, TemplateOverLimit):
                    problems.raise_if_any()
                continue
            if case:
                yield case
        self._check_after_pass()
        problems.raise_if_any()

    def _sampled(self, sample: SampleEntry) -> Iterator[Chosen]:
        """In the files' own order, which takes a pass before this one."""
        every, group = self._open(self._source.rows, Problems()), partial(group_of, per=sample.per)
        ranked = first_ranked(every, sample.n, sample.seed, group, lambda chosen: chosen.id)
        if short := [name for name, ids in ranked.items() if len(ids) < sample.n]:
            among = f" for {listing(short, 5)}" if sample.per else ""
            place = self._place("cases", "sample")
            note(self._notes, f"{place}: there are under {sample.n:,} cases{among}; all are kept.")
        kept = {case_id for ids in ranked.values() for _, case_id in ids}
        return (chosen for chosen in self._rows if chosen.id in kept)

    def _check_variables(self, columns: Columns) -> None:
        for name in columns.variables.keys() & self._source.variables.keys():
            what = f"the cases' own {quoted(name)} is used in place of the one in `vars`"
            note(self._notes, f"{self._rows.file}: {what}.")
        for name in columns.variables.keys() & {name for prompt in self._prompts for name in prompt.variables}:
            what = f"{quoted(name)} is a field of the cases, and also a variable of a model or of `matrix`"
            self._problems.add(self._place("cases"), f"{what}. Rename one.")

    def _case(self, chosen: Chosen) -> GridCase | None:
        case_id, row, columns, place, _ = chosen
        if self._needs_input and columns.input is None:
            return self._missing[None].append(place)
        expected = row[columns.expected] if columns.expected else None
        fields = {to: row[name] for name, to in columns.kept.items()}
        # Its fields hold its expected answer too, if the grid breaks scores down by it.
        answers = [columns.kept[name] for name in (columns.expected, *columns.assertions) if name in columns.kept]
        shown = None
        if self._shows_cases:
            shown = {"id": case_id, "fields": {name: value for name, value in fields.items() if name not in answers}}
        try:
            prompts = [self._messages(prompt, chosen, shown) if prompt else [] for prompt in self._source.prompts]
        except UnknownVariable as error:
            return self._missing[error.name].append(place)
        prompts = self._with_images(prompts, chosen)
        if self._reads_files:
            self._source.rows.keys.check_row(prompts)
        if columns.variables and not self._noted_blank and all(_is_blank(row[f]) for f in columns.variables.values()):
            self._noted_blank = True
            fix = "Remove the row if it is not a case."
            note(self._notes, f"{place}: every field that the prompt uses is empty. {fix}")
        for prompt in self._prompts:
            if prompt.rendered:
                fields.pop(prompt.rendered, None)
        images = self._images.found
        fields = self._images.without_data(fields) if images else fields
        case = Case(case_id, None if _is_blank(expected) else expected, fields)
        for messages in (each for each in prompts if each and each[-1]["role"] == STATE_ROLE):  # as `unpack` writes it
            answers += hidden_fields(messages.pop())
        return GridCase(case, place, prompts, images, answers)

    def _with_images(self, prompts: list[list[Message]], chosen: Chosen) -> list[list[Message]]:
        self._images.begin_case()
        try:
            return [[self._images.resolved(message, chosen.folder) for message in each] for each in prompts]
        except FieldError as error:
            raise FieldError(f"case {chosen.id!r}: {error}") from None

    def _values(self, prompt: Prompt, chosen: Chosen) -> dict[str, Any]:
        values = {"id": chosen.id, **self._functions, **self._source.variables, **prompt.variables}
        if self._reads_files:
            values[function_name("image")] = self._images.mark(chosen.folder)
        for name, field in chosen.columns.variables.items():
            values[name] = chosen.row[field]
        return values

    def _messages(self, prompt: Prompt, chosen: Chosen, shown: dict[str, Any] | None) -> list[Message]:
        if prompt.rendered:
            return as_rendered(chosen.row.get(prompt.rendered), prompt.rendered)
        values, input_field = self._values(prompt, chosen), chosen.columns.input
        own = prompt.case_messages(values, chosen.row[input_field] if input_field else None)
        shots = self._shots.before(chosen, prompt, own) if self._shots and prompt.shots else []
        return prompt.messages(values, own, shots, shown)

    def _check_after_pass(self) -> None:
        for field, places in self._missing.items():
            self._report_missing(field, places)
        self._rows.check_after_pass()
        for prompt in self._prompts if self._rows.names else ():
            if prompt.is_constant(self._rows.names):
                for template in [prompt.user] if prompt.user else prompt.templates:
                    self._report_constant(template)
        if self._source.rows.entry.choices and not all(prompt.shows(CHOICES) for prompt in self._prompts):
            fix = "{% for text in choices %}{{ 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'[loop.index0] }}. {{ text }} {% endfor %}"
            message = f"a model would be graded on options that it is not shown. Add to its `prompt`: {fix}"
            self._problems.add(self._place("cases", "choices"), message)

    def _report_constant(self, template: Template) -> None:
        if name := next(filter(self._rows.has, re.findall(r"\{ *(\w+) *\}", template.source)), None):
            message = f"every case would get the same prompt. Write {{{{ {name} }}}}, with double braces."
            self._problems.add(template.place, message)
        elif self._count > 1:
            note(self._notes, f"{template.place}: the prompt uses no field, so every case gets the same one.")

    def _is_answer(self, name: str) -> bool:
        return fold(name) in map(fold, self._rows.answer_names)

    def _report_missing(self, field: str | None, places: list[str]) -> None:
        rows = self._rows
        if field is None and len(places) == self._count:
            fields = listing(rows.names)
            message = f"the cases have no `input`, so the grid needs a `prompt` template. The fields are {fields}."
            self._problems.add(self._place("cases"), message + rows.no_header_hint())
        elif field and any(field == prompt.tools_field for prompt in self._prompts):
            near = suggestion(field, rows.names) or " Add it: [] declares none."
            for place in places if rows.has(field) else [self._place("cases")]:
                self._problems.add(place, f"there is no field {quoted(field)}, which `tools` names.{near}")
        elif field and (self._is_answer(field) or not rows.has(field)):
            for template in (each for prompt in self._prompts for each in prompt.templates if field in each.variables):
                self._problems.add(template.place, self._unknown_variable(field) + rows.no_header_hint())
        else:
            fix = f"Add it, or write {{{{ {field} | default('') }}}}." if field in self._variables else "Add it."
            for place in places:
                self._problems.add(place, f"this case has no {quoted(field or 'input')}. {fix}")

    def _unknown_variable(self, name: str) -> str:
        if self._is_answer(name):
            return f"{quoted(name)} is the expected answer, which templates do not see. Remove it from the template."
        if any(name in prompt.variables for prompt in self._prompts):
            return f"only some models have the variable {quoted(name)}. Give the others one, in the grid's `vars`."
        known = [each for each in (*self._rows.names, *self._source.variables) if each not in self._rows.answer_names]
        return f"unknown variable {quoted(name)}.{suggestion(name, known)} The variables are {listing(known)}."


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and (not value or value.isspace())
