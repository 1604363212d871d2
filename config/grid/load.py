"""Loading a grid: its sections are read in turn, and all their problems are raised together."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ...common import exact_json
from ...common.errors import InputError, Problems, quoted
from ..cases.case_files import CaseFiles, first_file_name
from ..cases.chosen_rows import RowSource
from ..cases.reader import CaseReader, CaseSource
from ..cases.sampling import ShotSource
from ..formats.downloads import is_address
from ..formats.read_rows import format_of
from ..formats.yamlfile import KeyPath
from ..keys_in_input import Keys
from ..specs import Shown, key_variables
from .aggregates import MACRO, aggregate_names
from .declared_keys import declared_keys
from .document import Document, read_document
from .effects import Effects
from .grader_entries import GridGrader
from .load_graders import GraderLoader, refuse_repeated_names
from .load_models import ModelLoader
from .loaded import Grid, GridModel
from .loading import Loading
from .matrix import Combination, Matrix
from .prompts import PromptEntries
from .schema import LAYOUT_KEYS, CasesEntry, FewshotEntry, GridFile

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
    grid = Loading(document, env, notes, problems)
    settings, of_models = grid.settings, ModelLoader(grid)
    combinations = Matrix(grid).combinations(settings.models)
    models, of_graders = [of_models.model(each) for each in combinations], GraderLoader(grid, of_models)
    graders = [of_graders.grader(entry, ("graders", index)) for index, entry in enumerate(settings.graders or [])]
    refuse_repeated_names(problems, models, "model")
    refuse_repeated_names(problems, graders, "grader")
    name = settings.name or (document.path.stem if document.path else "grid")
    others = [*(leaf.judge for each in graders for leaf in each.leaves), *(model.user for model in models)]
    called = [*(each for model in models for each in model.spec.with_also), *filter(None, others)]
    variables = [*key_variables(called), *declared_keys(document.values)]
    keys, files = Keys(env, variables), CaseFiles(grid, lambda: pins(name))
    aggregate = {} if "repeats" in grid.invalid else aggregate_names(grid)
    cases = _case_source(files, of_models.prompts, keys, _groupings(settings, aggregate, graders), len(models))
    shown = Shown(imported=True, **of_models.prompts.shared_texts()) if any(m.answers for m in models) else Shown()
    _weigh(of_models.effects, zip(combinations, models, strict=True), cases, shown)
    of_models.effects.providers(called)
    grid.refuse_keys(keys)
    if problems.count and "cases" not in grid.invalid:
        # Spare the user a second round of errors. The prompts may be what is broken, so none is rendered.
        with suppress(InputError):  # it holds what `problems` already has
            deque(islice(CaseReader(replace(cases, prompts=[]), notes, problems).cases(), _CASES_LOOKED_AT), maxlen=0)
    problems.raise_if_any()
    return Grid(
        name=name,
        folder=grid.folder,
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
        notes=notes,
        ignored=of_models.effects.ignored(),
        shown=shown,
        keys=keys,
        _key_variables=variables,
        _cases=cases,
    )


def _weigh(effects: Effects, models: Iterable[tuple[Combination, GridModel]], cases: CaseSource, shown: Shown) -> None:
    for combination, model in models:
        prompt = cases.prompts[model.prompt_index]
        of_shots = cases.shots.reply.variables if cases.shots and prompt and prompt.shots else set()
        names = exact_json.loads(shown.variables) if model.answers else (prompt.names if prompt else set()) | of_shots
        effects.model(combination, model.spec, names)
        if answers := model.answers:
            effects.layout(answers.entry, (*combination.path, "answers"), [answers.path.name])
    effects.layout(cases.rows.entry, ("cases",), (file.path.name for file in cases.rows.files or ()))
    if shots := cases.shots:
        effects.layout(shots.entry, ("fewshot",), (file.path.name for file in shots.rows.files or ()))


def _groupings(settings: GridFile, aggregate: dict[str, KeyPath], graders: list[GridGrader]) -> dict[str, KeyPath]:
    """The fields that reports, graders and seeded choices look up in a case."""
    named: dict[str, KeyPath] = {name: ("breakdown", i) for i, name in enumerate(settings.breakdown or [])}
    named |= {settings.cluster_by: ("cluster_by",)} if settings.cluster_by else {}
    named |= {name.removeprefix(MACRO): path for name, path in aggregate.items() if name.startswith(MACRO)}
    named |= {name: ("graders", i, "where") for i, each in enumerate(graders) for name in each.spec.where if name}
    sample = settings.cases and settings.cases.sample
    for entry, path in (sample, ("cases", "sample")), (settings.fewshot, ("fewshot",)):
        named |= {entry.per: (*path, "per")} if entry and entry.per else {}
    return named


def _case_source(
    files: CaseFiles, prompts: PromptEntries, keys: Keys, groupings: dict[str, KeyPath], models: int
) -> CaseSource:
    grid, settings = files.grid, files.grid.settings
    entry, inline = settings.cases or CasesEntry.model_construct(), grid.document.values.get("cases")
    if isinstance(inline, list) and (index := first_file_name(inline, grid.folder)) is not None:
        why = f"{quoted(inline[index])} is a file's name, but a list under `cases` holds the cases themselves."
        fix = "For several files, write `cases: {path: [FILE, FILE]}`. If this is a prompt, write `{input: ...}`."
        grid.add(("cases", index), f"{why} {fix}")
    found = files.find(entry, ("cases",)) if settings.cases else None
    joined = files.find(entry.join, ("cases", "join"))
    own_graders = {each.type for each in settings.graders or []} == {"python"}
    rows = RowSource(grid.document, "cases", entry, found, groupings, keys, own_graders, joined)
    shots = _shot_source(files, prompts, settings.fewshot, rows) if settings.fewshot else None
    if not grid.problems.count:  # else a template may be missing
        prompts.refuse_unused_axes(shots and shots.reply)
    variables = grid.variables(settings, ())
    return CaseSource(rows, entry.sample, shots, prompts.prompts, variables, grid.folder, models * settings.repeats)


def _shot_source(files: CaseFiles, prompts: PromptEntries, entry: FewshotEntry, cases: RowSource) -> ShotSource | None:
    """Files of the cases' own format are read as those are, unless the entry says otherwise."""
    if is_address(entry.path) and not any(prompt and prompt.shots for prompt in prompts.prompts):
        found = []  # not fetched until a model is to be shown some
    else:
        found = cases.files if entry.path is None else files.find(entry, ("fewshot",))
    if entry.path is None and entry.sha256:
        files.grid.add(("fewshot", "sha256"), "`sha256` is for an https:// `path`. Add one, or remove it.")
    joined = cases.joined if entry.path is None and not entry.join else files.find(entry.join, ("fewshot", "join"))
    formats = [{format_of(each.path.name) for each in some or ()} for some in (found, cases.files)]
    shared = {"expected", "file_field", "choices", *(LAYOUT_KEYS if formats[0] == formats[1] else ())}
    shared |= {"id", "where", "exclude", "fields"} if entry.path is None else set()
    filled = entry.model_copy(update={key: getattr(cases.entry, key) for key in shared - entry.model_fields_set})
    groupings: dict[str, KeyPath] = {entry.per: ("fewshot", "per")} if entry.per else {}
    reply = prompts.template(entry.reply or " ", files.grid.place("fewshot", "reply"))
    rows = replace(cases, section="fewshot", entry=filled, files=found, groupings=groupings, joined=joined)
    return reply and ShotSource(rows, entry, reply)
