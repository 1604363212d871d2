"""Loading a grid: its models and graders with defaults filled in, and a stream of its cases."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from ...common.errors import InputError, Problems, quoted, suggestion
from ..cases.file_names import first_file_name
from ..cases.reader import CaseReader, CaseSource, GridCase
from ..formats.encoding import shown_path
from ..formats.yamlfile import Bare, KeyPath
from ..keys_in_input import Keys
from ..providers.built_in import resolve_provider
from ..specs import GraderSpec, ModelSpec, Price, Provider, key_variables
from . import conversation, headers, own_system, schema
from .document import Document, check_shape, judge_entry, read_document
from .named_files import NamedFiles
from .prompts import Prompt
from .templates import Template

_CASES_LOOKED_AT = 5000
_TEMPLATE_KEYS = {"system", "prompt", "prompt_file"}
# How the models under test are to answer is no concern of a judge's, so it takes only these from `defaults`.
_JUDGE_DEFAULTS = {"price", "concurrency", "rpm", "tpm", "timeout", "retry_overloaded", "stream", "headers"}
_NOT_FOR_A_JUDGE = {*_TEMPLATE_KEYS, "answers", "tools", "turns", "max_turns", "retired"}
_KINDS = ("model", "answers", "function", "http")
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class GridModel:
    spec: ModelSpec  # its price is the grid's own, or None
    place: str
    prompt_index: int
    answers: Path | None


@dataclass(frozen=True)
class GridGrader:
    spec: GraderSpec
    place: str
    key_places: dict[str, str]
    judge: ModelSpec | None = None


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
    on_failure: Literal["zero", "withhold"]
    models: list[GridModel]
    graders: list[GridGrader]
    notes: list[str]  # what was guessed; reading the cases may add to it
    keys: Keys = field(repr=False)  # which no file that is stored may hold
    _cases: CaseSource = field(repr=False)

    def key_variables(self) -> list[str]:
        return _key_variables(self.models, self.graders)

    def cases(self) -> Iterator[GridCase]:
        """Stream the good cases, then raise one InputError for all that was wrong. Each call reads the file anew."""
        return CaseReader(self._cases, self.notes, Problems()).cases()


def _key_variables(models: list[GridModel], graders: list[GridGrader]) -> list[str]:
    return key_variables([*(model.spec for model in models), *(each.judge for each in graders if each.judge)])


def load_grid(source: str | os.PathLike[str] | Mapping[str, Any], env: Mapping[str, str]) -> Grid:
    """Read and check a grid file, or a mapping of the same shape. Raises InputError with all the problems found."""
    notes: list[str] = []
    problems = Problems()
    document = read_document(source, notes, problems)
    settings, faulty = check_shape(document, problems)
    grid = _Loader(document, settings, faulty, env, notes, problems).grid()
    if problems.count and "cases" not in faulty and (grid._cases.path or not settings.cases):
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
        faulty: set[str | int],
        env: Mapping[str, str],
        notes: list[str],
        problems: Problems,
    ) -> None:
        self._document, self._settings, self._env = document, settings, env
        self._faulty, self._notes, self._problems = faulty, notes, problems
        self._files = NamedFiles(document, notes, problems)
        self._templates: dict[str, Template | None] = {}
        self._prompts: list[Prompt | None] = []

    def grid(self) -> Grid:
        document, settings = self._document, self._settings
        self._check_headers(settings.defaults, ("defaults",))
        for name, provider in (settings.providers or {}).items():
            self._check_headers(provider, ("providers", name))
        models = [self._model(entry, ("models", index)) for index, entry in enumerate(settings.models)]
        graders = [self._grader(entry, ("graders", index)) for index, entry in enumerate(settings.graders or [])]
        self._refuse_repeated_names(models, "model")
        self._refuse_repeated_names(graders, "grader")
        keys = Keys(self._env, _key_variables(models, graders))
        cases = self._case_source(keys)
        self._files.refuse_keys(keys)
        return Grid(
            name=settings.name or (document.path.stem if document.path else "grid"),
            folder=self._files.folder,
            source=document.source,
            source_name=document.path.name if document.path else document.name,
            budget=settings.budget,
            repeats=settings.repeats,
            breakdown=list(dict.fromkeys(settings.breakdown or [])),
            cluster_by=settings.cluster_by,
            on_failure=settings.on_failure,
            models=models,
            graders=graders,
            notes=self._notes,
            keys=keys,
            _cases=cases,
        )

    def _add(self, path: KeyPath, message: str) -> None:
        self._problems.add(self._document.place(*path), message)

    def _check_headers(self, section: schema.ModelSettings | schema.ProviderEntry | None, path: KeyPath) -> None:
        for name, message in headers.faults(section.headers if section else None):
            self._add((*path, "headers", name), message)

    def _case_source(self, keys: Keys) -> CaseSource:
        settings = self._settings
        groupings: dict[str, KeyPath] = {name: ("breakdown", i) for i, name in enumerate(settings.breakdown or [])}
        if settings.cluster_by:
            groupings[settings.cluster_by] = ("cluster_by",)
        if isinstance(rows := self._document.values.get("cases"), list):
            self._refuse_file_names(rows)
        return CaseSource(
            document=self._document,
            entry=settings.cases or schema.CasesEntry.model_construct(),
            path=self._files.find(settings.cases.path, ("cases", "path")) if settings.cases else None,
            prompts=self._prompts,
            variables={
                name: self._files.variable(value, ("vars", name)) for name, value in (settings.vars or {}).items()
            },
            groupings=groupings,
            jobs_per_case=len(settings.models) * settings.repeats,
            keys=keys,
            own_graders={entry.type for entry in settings.graders or []} == {"python"},
        )

    def _refuse_file_names(self, rows: list[Any]) -> None:
        if (index := first_file_name(rows, self._files.folder)) is not None:
            self._add(
                ("cases", index),
                f"{quoted(rows[index])} is a file's name, but a list under `cases` holds the cases themselves. "
                "Put all the rows in one file, and write `cases: FILE`. If this is a prompt, write `{input: ...}`.",
            )

    def _model(self, entry: schema.ModelEntry, path: KeyPath) -> GridModel:
        place = self._document.place(*path)
        if sum(getattr(entry, kind) is not None for kind in _KINDS) != 1 and "models" not in self._faulty:
            self._add(
                path, "a `models` entry needs either `model: provider/id`, `function`, `http` or `answers: FILE`."
            )
        if kind := own_system.kind_of(entry):
            return GridModel(self._own_spec(entry, path, kind), place, self._prompt_index(entry, path), None)
        if entry.answers is not None:
            if unused := sorted(entry.model_fields_set - _TEMPLATE_KEYS - {"name", "answers", "retired", "model"}):
                self._add((*path, unused[0]), f"imported answers make no calls, so remove {quoted(unused[0])}.")
            spec = ModelSpec(name=entry.name or Path(entry.answers).stem, retired=bool(entry.retired))
            return GridModel(
                spec, place, self._prompt_index(entry, path), self._files.find(entry.answers, (*path, "answers"))
            )
        return GridModel(self._spec(entry, path), place, self._prompt_index(entry, path), None)

    def _merged(self, entry: schema.ModelEntry, path: KeyPath, inherited: set[str] | None) -> dict[str, Any]:
        """The entry's settings over those of `defaults`."""
        self._check_headers(entry, path)
        defaults = self._settings.defaults or schema.ModelSettings()
        merged = {key: getattr(defaults, key) for key in defaults.model_fields_set if key in (inherited or {key})}
        merged |= {key: getattr(entry, key) for key in entry.model_fields_set}
        return {key: merged[key] for key in merged.keys() - _TEMPLATE_KEYS - {"name", *_KINDS}}

    def _own_spec(self, entry: schema.ModelEntry, path: KeyPath, kind: str) -> ModelSpec:
        taken = own_system.settings_of(kind)
        merged = {key: value for key, value in self._merged(entry, path, taken).items() if key in taken}
        for setting, message in own_system.faults(entry, kind, merged.get("price")):
            if setting != "price" or "defaults" not in self._faulty:
                self._add((*path, setting), message)
        merged |= headers.spec_fields(merged.get("headers"))
        merged |= own_system.spec_fields(entry, merged, self._files.folder)
        return ModelSpec(name=entry.name or merged["model"], **{k: v for k, v in merged.items() if v is not None})

    def _spec(self, entry: schema.ModelEntry, path: KeyPath, inherited: set[str] | None = None) -> ModelSpec:
        merged = self._merged(entry, path, inherited)
        merged |= conversation.spec_fields(merged)
        if "file" in (merged.get("json_schema") or {}):
            owner = path if "json_schema" in entry.model_fields_set else ("defaults",)
            merged["json_schema"] = self._files.json_schema(merged["json_schema"], (*owner, "json_schema"))
        if isinstance(price := merged.pop("price", None), schema.CallPriceEntry):
            self._add(
                (*path, "price") if entry.price else ("defaults", "price"),
                "`per_request` alone prices only a `function` or `http` entry. For a provider's model, add `input` and "
                "`output`, in US$ per million tokens.",
            )
        elif price:
            merged["price"] = Price(**price.model_dump())
        provider, _, model = (entry.model or "").partition("/")
        endpoint = (self._settings.providers or {}).get(provider)
        merged |= headers.spec_fields(endpoint.headers if endpoint else None, merged.get("headers"))
        if entry.model and not (provider and model):
            self._add(
                (*path, "model"), f"{quoted(entry.model)} needs its provider: write provider/model, as in openai/MODEL."
            )
        spec = ModelSpec(
            name=entry.name or entry.model or self._document.place(*path),
            provider=self._provider(provider, path) if provider and model and "providers" not in self._faulty else None,
            model=model,
            **{key: value for key, value in merged.items() if value is not None},
        )
        for setting, message in conversation.faults(spec):
            self._add((*path, setting) if setting in entry.model_fields_set else ("defaults", setting), message)
        return spec

    def _judge(self, value: Any, path: KeyPath) -> ModelSpec | None:
        if value is None:
            self._add(path, "a judge needs a `model`, as in `model: openai/MODEL`. No model judges by default.")
        elif entry := judge_entry(self._document, value, path, self._problems):
            if unused := sorted(entry.model_fields_set & _NOT_FOR_A_JUDGE):
                self._add((*path, unused[0]), f"a judge is asked once, by its `rubric`, so remove {quoted(unused[0])}.")
            elif entry.model is None or own_system.kind_of(entry):
                self._add(path, "a judge needs `model: provider/id`, and cannot be a `function` or `http`.")
            else:
                return self._spec(entry, path, _JUDGE_DEFAULTS)
        return None

    def _provider(self, name: str, path: KeyPath) -> Provider | None:
        entries = self._settings.providers or {}
        try:
            return resolve_provider(
                name, entries[name].model_dump(exclude_unset=True) if name in entries else {}, self._env
            )
        except ValueError as error:
            self._add(
                ("providers", name) if name in entries else path,
                f"{error}{'' if name in entries else suggestion(name, entries)}",
            )
            return None

    def _prompt_index(self, entry: schema.ModelEntry, path: KeyPath) -> int:
        if entry.http:
            chosen = Prompt(None, None, body=self._body(entry.http.body, (*path, "http", "body")))
            if not chosen.templates:
                fix = 'Put a field in it, as in {q: "{{ question }}"}.'
                self._add((*path, "http", "body"), f"every case would be sent the same body. {fix}")
        else:
            chosen = self._prompt(entry, path)
        if chosen not in self._prompts:
            self._prompts.append(chosen)
        return self._prompts.index(chosen)

    def _body(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._body(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._body(item, (*path, index)) for index, item in enumerate(value)]
        is_template = isinstance(value, str) and "{" in value
        return self._template(value, self._document.place(*path)) if is_template else value

    def _prompt(self, entry: schema.ModelEntry, path: KeyPath) -> Prompt | None:
        sections = [(entry, path), (self._settings.defaults, ("defaults",)), (self._settings, ())]
        system = next(((s, p) for s, p in sections if s and "system" in s.model_fields_set), None)
        user = next(((s, p) for s, p in sections if s and {"prompt", "prompt_file"} & s.model_fields_set), None)
        turns = next(((s, p) for s, p in sections[:2] if s and "turns" in s.model_fields_set), None)
        prompt = Prompt(
            turns=self._turns(*turns) if turns and entry.model else (),
            system=self._template(system[0].system, self._document.place(*system[1], "system")) if system else None,
            user=self._user_template(*user) if user else None,
            holds_case=entry.function is not None,
        )
        return None if entry.answers is not None and not user else prompt

    def _turns(self, section: Any, path: KeyPath) -> tuple[Template, ...]:
        places = [(text, self._document.place(*path, "turns", index)) for index, text in enumerate(section.turns or ())]
        for text, place in places:
            if not text.strip():
                self._problems.add(place, "this turn is empty. Write it, or remove it.")
        return tuple(filter(None, (self._template(*each) for each in places)))

    def _user_template(self, section: schema.ModelSettings | schema.GridFile, path: KeyPath) -> Template | None:
        if section.prompt_file is None:
            place, text, is_file = self._document.place(*path, "prompt"), section.prompt, False
        else:
            if section.prompt is not None:
                self._add((*path, "prompt_file"), "both `prompt` and `prompt_file` are set. Keep one.")
            file = self._files.find(section.prompt_file, (*path, "prompt_file"))
            place, text, is_file = shown_path(file) if file else "", self._files.text_of(file), True
        if text is not None and not text.strip():
            self._problems.add(place, "the prompt is empty. Write one, or leave it out to send each case's `input`.")
        return self._template(text, place, is_file)

    def _template(self, text: str | None, place: str, is_file: bool = False) -> Template | None:
        if text and text not in self._templates:
            self._templates[text] = None
            with self._problems.collecting():
                self._templates[text] = Template(text, place, is_file)
        return self._templates[text] if text else None

    def _grader(self, entry: schema.GraderEntry, path: KeyPath) -> GridGrader:
        options, written = {}, dict(entry.model_extra or {})
        judge = self._judge(written.pop("model", None), (*path, "model")) if entry.type == "judge" else None
        if entry.type == "judge" and isinstance(written.get("rubric"), dict):
            written["rubric"] = self._files.variable(written["rubric"], (*path, "rubric")) or " "
        for key, value in written.items():
            try:
                is_switch = isinstance(value, Bare) and value.lower() in _SWITCHES
                options[key] = _SWITCHES[value.lower()] if is_switch else schema.as_setting(value)
            except ValueError as error:
                self._add((*path, key), f"{quoted(key)} {error}.")
        if entry.type == "json" and "schema" in options:
            options["schema"] = self._files.grader_schema(options["schema"], (*path, "schema"))
        common = entry.model_dump(include={"extract", "grade_truncated", "timeout", "thinking"}, exclude_none=True)
        spec = GraderSpec(name=entry.name or entry.type, type=entry.type, options=options, **common)
        key_places = {key: self._document.place(*path, key) for key in (*entry.model_fields_set, *options)}
        return GridGrader(spec, self._document.place(*path), key_places, judge)

    def _refuse_repeated_names(self, entries: list[GridModel] | list[GridGrader], kind: str) -> None:
        places: dict[str, str] = {}
        for entry in entries:
            if (name := entry.spec.name) in places:
                message = f"the {kind} at {places[name]} is also called {quoted(name)}. Give one of them a `name`."
                self._problems.add(entry.place, message)
            places.setdefault(name, entry.place)
