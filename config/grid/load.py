"""Loading a grid: its sections are read in turn, and all their problems are raised together."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ...common import exact_json
from ...common.errors import InputError, Problems, quoted
from ..cases.case_files import CaseFile, CaseFiles, first_file_name
from ..cases.chosen_rows import RowSource
from ..cases.reader import CaseReader, CaseSource
from ..cases.sampling import ShotSource
from ..formats.downloads import is_address
from ..formats.read_rows import format_of
from ..formats.yamlfile import KeyPath
from ..keys_in_input import Keys
from ..specs import (
    Shown,
    key_variables,
)
from . import schema
from .aggregates import MACRO, aggregate_names
from .declared_keys import declared_keys
from .document import Document, check_shape, read_document
from .effects import Effects
from .grader_entries import GridGrader
from .load_graders import GraderLoader, refuse_repeated_names
from .load_models import ModelLoader
from .loaded import Grid, GridModel, called_specs
from .matrix import Combination, Matrix
from .named_files import NamedFiles
from .prompts import PromptEntries
from .schema import LAYOUT_KEYS, CasesEntry, FewshotEntry

Pins = Callable[[str], Mapping[str, str]]  # by the grid's name: the commits that its run has, by `path` as written

_CASES_LOOKED_AT = 5000


def load_grid(
    source: str | os.PathLike[str] | Mapping[str, Any], env: Mapping[str, str], pins: Pins = lambda _: {}
) -> Grid:
    """Read and check a grid file, or a mapping of the same shape. Raises InputError with all the problems found."""
    notes: list[str] = []
    problems = Problems()
    return load_document(read_document(source, notes, problems), env, pins, notes, problems)


def load_document(document: Document, env: Mapping[str, str], pins: Pins, notes: list[str], problems: Problems) -> Grid:
    settings, invalid = check_shape(document, problems)
    grid = _Loader(document, settings, invalid, env, notes, problems).grid(pins)
    if problems.count and "cases" not in invalid:
        _look_at_first_cases(grid._cases, notes, problems)
    problems.raise_if_any()
    return grid


def _look_at_first_cases(source: CaseSource, notes: list[str], problems: Problems) -> None:
    """Spare the user a second round of errors. The prompts may be what is broken, so none is rendered."""
    with suppress(InputError):  # it holds what `problems` already has
        for _ in islice(CaseReader(replace(source, prompts=[]), notes, problems).cases(), _CASES_LOOKED_AT):
            pass


class _Loader:
    def __init__(
        self,
        document: Document,
        settings: schema.GridFile,
        invalid: set[str | int],
        env: Mapping[str, str],
        notes: list[str],
        problems: Problems,
    ) -> None:
        self._document, self._settings, self._env = document, settings, env
        self._invalid, self._notes, self._problems = invalid, notes, problems
        self._files = NamedFiles(document, env, notes, problems)
        self._prompts = PromptEntries(document, settings, self._files, problems)
        self._effects = Effects(document, settings)

    def grid(self, pins: Pins) -> Grid:
        document, settings = self._document, self._settings
        of_models = ModelLoader(
            document, settings, self._invalid, self._env, self._files, self._prompts, self._effects, self._problems
        )
        of_graders = GraderLoader(document, settings, self._files, of_models, self._problems)
        of_models.check_headers(settings.defaults, ("defaults",))
        for name, provider in (settings.providers or {}).items():
            of_models.check_headers(provider, ("providers", name))
        matrix = Matrix(document, settings.matrix or {}, self._notes, self._problems)
        combinations = matrix.combinations(settings.models)
        models = [of_models.model(each) for each in combinations]
        graders = [of_graders.grader(entry, ("graders", index)) for index, entry in enumerate(settings.graders or [])]
        refuse_repeated_names(self._problems, models, "model")
        refuse_repeated_names(self._problems, graders, "grader")
        name = settings.name or (document.path.stem if document.path else "grid")
        declared = declared_keys(document.values)
        keys = Keys(self._env, [*key_variables(called_specs(models, graders)), *declared])
        files = CaseFiles(self._files, self._env, lambda: pins(name))
        aggregate = {} if "repeats" in self._invalid else aggregate_names(settings, self._files)
        cases = self._case_source(files, keys, self._groupings(aggregate, graders), len(models))
        shown = (
            Shown(imported=True, **self._prompts.shared_texts()) if any(each.answers for each in models) else Shown()
        )
        self._weigh(combinations, models, graders, cases, shown)
        self._files.refuse_keys(keys)
        return Grid(
            name=name,
            folder=self._files.folder,
            source=document.source,
            source_name=document.file_name,
            budget=settings.budget,
            repeats=settings.repeats,
            breakdown=list(dict.fromkeys(settings.breakdown or [])),
            cluster_by=settings.cluster_by,
            aggregate=list(aggregate),
            sources=files.sources,
            on_failure=settings.on_failure,
            until=settings.until,
            models=models,
            graders=graders,
            notes=self._notes,
            ignored=self._effects.ignored(),
            shown=shown,
            declared_keys=declared,
            keys=keys,
            _cases=cases,
        )

    def _weigh(
        self,
        combinations: list[Combination],
        models: list[GridModel],
        graders: list[GridGrader],
        cases: CaseSource,
        shown: Shown,
    ) -> None:
        for combination, model in zip(combinations, models, strict=True):
            prompt = cases.prompts[model.prompt_index]
            of_shots = cases.shots.reply.variables if cases.shots and prompt and prompt.shots else set()
            names = (
                exact_json.loads(shown.variables) if model.answers else (prompt.names if prompt else set()) | of_shots
            )
            self._effects.model(combination, model.spec, names)
            if answers := model.answers:
                self._effects.layout(answers.entry, (*combination.path, "answers"), [answers.path.name])
        for entry, rows in (
            (self._settings.cases, cases.rows),
            (self._settings.fewshot, cases.shots and cases.shots.rows),
        ):
            if entry and rows:
                self._effects.layout(entry, (rows.section,), (file.path.name for file in rows.files or ()))
        self._effects.providers(called_specs(models, graders))

    def _groupings(self, aggregate: dict[str, KeyPath], graders: list[GridGrader]) -> dict[str, KeyPath]:
        """The fields that reports and graders look up in a case."""
        settings = self._settings
        named: dict[str, KeyPath] = {name: ("breakdown", i) for i, name in enumerate(settings.breakdown or [])}
        named |= {settings.cluster_by: ("cluster_by",)} if settings.cluster_by else {}
        named |= {name.removeprefix(MACRO): path for name, path in aggregate.items() if name.startswith(MACRO)}
        return named | {
            name: ("graders", i, "where") for i, each in enumerate(graders) for name in each.spec.where if name
        }

    def _case_source(self, files: CaseFiles, keys: Keys, groupings: dict[str, KeyPath], models: int) -> CaseSource:
        settings = self._settings
        entry = settings.cases or CasesEntry.model_construct()
        if isinstance(inline := self._document.values.get("cases"), list):
            self._refuse_file_names(inline)
        for per, path in (entry.sample, ("cases", "sample", "per")), (settings.fewshot, ("fewshot", "per")):
            groupings |= {per.per: path} if per and per.per else {}
        found = files.find(entry.path, ("cases", "path"), entry.sha256) if settings.cases else None
        own_graders = {each.type for each in settings.graders or []} == {"python"}
        rows = RowSource(self._document, "cases", entry, found, groupings, keys, own_graders)
        rows = replace(rows, joined=self._joined(entry, "cases", files))
        shots = self._shot_source(settings.fewshot, rows, files) if settings.fewshot else None
        if not self._problems.count:  # else a template may be missing
            self._prompts.refuse_unused_axes(shots and shots.reply)
        return CaseSource(
            rows=rows,
            sample=entry.sample,
            shots=shots,
            prompts=self._prompts.prompts,
            variables={
                name: self._files.variable(value, ("vars", name)) for name, value in (settings.vars or {}).items()
            },
            folder=self._files.folder,
            jobs_per_case=models * settings.repeats,
        )

    def _joined(self, entry: schema.RowsEntry, section: str, files: CaseFiles) -> list[CaseFile]:
        return files.find(entry.join.path, (section, "join", "path"), entry.join.sha256) if entry.join else []

    def _shot_source(self, entry: FewshotEntry, cases: RowSource, files: CaseFiles) -> ShotSource | None:
        """Files of the cases' own format are read as those are, unless the entry says otherwise."""
        if is_address(entry.path) and not any(prompt and prompt.shots for prompt in self._prompts.prompts):
            found = []  # not fetched until a model is to be shown some
        else:
            found = cases.files if entry.path is None else files.find(entry.path, ("fewshot", "path"), entry.sha256)
        if entry.path is None and entry.sha256:
            self._files.add(("fewshot", "sha256"), "`sha256` is for an https:// `path`. Add one, or remove it.")
        joined = cases.joined if entry.path is None and not entry.join else self._joined(entry, "fewshot", files)
        formats = [{format_of(each.path.name) for each in some or ()} for some in (found, cases.files)]
        shared = {"expected", "file_field", "choices", *(LAYOUT_KEYS if formats[0] == formats[1] else ())}
        shared |= {"id", "where", "exclude", "fields"} if entry.path is None else set()
        entry = entry.model_copy(update={key: getattr(cases.entry, key) for key in shared - entry.model_fields_set})
        groupings: dict[str, KeyPath] = {entry.per: ("fewshot", "per")} if entry.per else {}
        reply = self._prompts.template(entry.reply or " ", self._document.place("fewshot", "reply"))
        rows = replace(cases, section="fewshot", entry=entry, files=found, groupings=groupings, joined=joined)
        return reply and ShotSource(rows, entry, reply)

    def _refuse_file_names(self, rows: list[Any]) -> None:
        if (index := first_file_name(rows, self._files.folder)) is not None:
            self._files.add(
                ("cases", index),
                f"{quoted(rows[index])} is a file's name, but a list under `cases` holds the cases themselves. "
                "For several files, write `cases: {path: [FILE, FILE]}`. If this is a prompt, write `{input: ...}`.",
            )
