"""From a grid's entries to the specs of all that is called: models, simulated users, judges and agents."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import quoted, suggestion
from ..case import texts_of
from ..cases.imported_answers import AnswerFile
from ..formats.yamlfile import KeyPath
from ..providers.built_in import resolve_provider
from ..specs import ALSO_PREFIX, AgentSpec, ModelSpec, Price, Provider, axes_suffix
from . import model_entries, schema
from .agent_entry import NOT_FOR_ALSO, NOT_FOR_AN_AGENT, agent_spec
from .effects import Effects
from .loaded import GridModel
from .loading import Loading
from .matrix import Combination
from .model_entries import NOT_FOR_A_JUDGE, TEMPLATE_KEYS
from .prompts import PromptEntries
from .templates import Template

_KINDS = ("model", "answers", "function", "http")


class _User(NamedTuple):
    spec: ModelSpec
    prompt: Template | None
    stop: str


class ModelLoader:
    def __init__(self, grid: Loading) -> None:
        self._grid, self._settings, self._add = grid, grid.settings, grid.add
        self.prompts, self.effects = PromptEntries(grid), Effects(grid)
        self._check_headers(grid.settings.defaults, ("defaults",))
        for name, provider in (grid.settings.providers or {}).items():
            self._check_headers(provider, ("providers", name))

    def model(self, combination: Combination) -> GridModel:
        entry, path, answers, user = combination.entry, combination.path, None, None
        if sum(getattr(entry, kind) is not None for kind in _KINDS) != 1 and "models" not in self._grid.invalid:
            kinds = "`model: provider/id`, `function`, `http` or `answers: FILE`"
            self._add(path, f"a `models` entry needs either {kinds}.")
        if kind := model_entries.own_system_kind(entry):
            spec = self._own_spec(entry, path, kind)
        elif entry.answers is not None:
            unused = entry.model_fields_set - TEMPLATE_KEYS - {"name", "answers", "retired", "model"}
            self._refuses(unused, path, "imported answers make no calls, so remove")
            whose = [text for values in entry.answers.where.values() for text in texts_of(values)]
            name = entry.name or ",".join(whose) or Path(entry.answers.path).stem
            spec = ModelSpec(name=name, retired=bool(entry.retired))
            file = self._grid.find(entry.answers.path, (*path, "answers"))
            answers = file and AnswerFile(file, entry.answers)
        else:
            user = self._user(entry, path)
            spec = self._spec(entry, path, user_stop=user and user.stop)
        if axes := combination.axes:
            spec = spec.model_copy(update={"name": spec.name + axes_suffix(axes)})
        prompt = self.prompts.index_of(combination, spec.tools_field, user and user.prompt)
        return GridModel(spec, self._grid.place(*path), prompt, answers, axes, user and user.spec)

    def _user(self, owner: schema.ModelEntry, path: KeyPath) -> _User | None:
        section, path = (owner, path) if "user" in owner.model_fields_set else (self._settings.defaults, ("defaults",))
        if section is None or section.user is None:
            return None
        path = (*path, "user")
        if not (given := self._grid.section(schema.UserEntry, section.user, path)):
            return None
        own = given.model_fields_set - {"stop", "prompt", "prompt_file"}
        entry = schema.ModelEntry.model_construct(own, **{key: getattr(given, key) for key in own})
        if not self._is_plain_model(entry, path, "a simulated user", "only talks, by its `prompt`: remove"):
            return None
        if given.prompt is None and given.prompt_file is None and not owner.rendered:
            self._add(path, 'a simulated user needs a `prompt`, such as "You are a customer who wants {{ goal }}."')
        elif not given.stop.strip():
            self._add((*path, "stop"), "`stop` is empty. Write what ends the job, or leave it out for ###STOP###.")
        else:
            spec = self._spec(entry, path, model_entries.JUDGE_DEFAULTS)
            self.effects.judge(entry, path, spec, "a simulated user")
            return _User(spec, self.prompts.user_template(given, path), given.stop.strip())
        return None

    def judge(self, value: Any, path: KeyPath) -> ModelSpec | None:
        if value is None:
            self._add(path, "a judge needs a `model`, as in `model: openai/MODEL`. No model judges by default.")
            return None
        entry = self._grid.section(schema.ModelEntry, {"model": value} if isinstance(value, str) else value, path)
        if not (entry and self._is_plain_model(entry, path, "a judge", "is called once, by its `rubric`, so remove")):
            return None
        spec = self._spec(entry, path, model_entries.JUDGE_DEFAULTS)
        self.effects.judge(entry, path, spec, "a judge")
        return spec

    def _is_plain_model(self, entry: schema.ModelEntry, path: KeyPath, role: str, why: str) -> bool:
        """A provider's, with no prompt or conversation of its own, as a judge and a simulated user must be."""
        if self._refuses(entry.model_fields_set & NOT_FOR_A_JUDGE, path, f"{role} {why}"):
            return False
        if is_other := entry.model is None or model_entries.own_system_kind(entry):
            self._add(path, f"{role} needs `model: provider/id`, and cannot be a `function` or `http`.")
        return not is_other

    def _refuses(self, unused: set[str], path: KeyPath, why: str) -> bool:
        if unused:
            self._add((*path, min(unused)), f"{why} {quoted(min(unused))}.")
        return bool(unused)

    def _merged(self, entry: schema.ModelEntry, path: KeyPath, inherited: set[str] | None) -> dict[str, Any]:
        """The entry's settings over those of `defaults`."""
        self._check_headers(entry, path)
        defaults = self._settings.defaults or schema.ModelSettings()
        merged = {key: getattr(defaults, key) for key in defaults.model_fields_set if key in (inherited or {key})}
        merged |= {key: getattr(entry, key) for key in entry.model_fields_set}
        return {key: merged[key] for key in merged.keys() - TEMPLATE_KEYS - {"name", *_KINDS}}

    def _own_spec(self, entry: schema.ModelEntry, path: KeyPath, kind: str) -> ModelSpec:
        taken = model_entries.OWN_SYSTEM_SETTINGS[kind]
        merged = {key: value for key, value in self._merged(entry, path, taken).items() if key in taken}
        for setting, message in model_entries.own_system_problems(entry, kind, merged.get("price")):
            if setting != "price" or "defaults" not in self._grid.invalid:
                self._add((*path, setting), message)
        merged |= model_entries.header_fields(merged.get("headers"))
        merged |= model_entries.own_system_fields(entry, merged, self._grid.folder)
        return ModelSpec(name=entry.name or merged["model"], **{k: v for k, v in merged.items() if v is not None})

    def _spec(
        self, entry: schema.ModelEntry, path: KeyPath, inherited: set[str] | None = None, user_stop: str | None = None
    ) -> ModelSpec:
        merged = self._merged(entry, path, inherited) | {"user": None, "user_stop": user_stop}
        turns = entry.rendered.turns if entry.rendered else len(merged.get("turns") or ())
        merged |= model_entries.conversation_fields(merged, turns)
        merged["agent"] = self._agent(entry, path, merged) if merged.get("agent") and entry.model else None
        if isinstance(seed := merged.get("seed"), schema.SeedEntry):
            merged |= {"seed": seed.per_repeat, "seed_per_repeat": True}
        if "file" in (merged.get("json_schema") or {}):
            at = _where_set(entry, path, "json_schema")
            merged["json_schema"] = self._grid.json_schema(merged["json_schema"], at)
        if isinstance(price := merged.pop("price", None), schema.CallPriceEntry):
            why = "`per_request` alone prices only a `function` or `http` entry."
            fix = "For a provider's model, add `input` and `output`, in US$ per million tokens."
            self._add(_where_set(entry, path, "price"), f"{why} {fix}")
        elif price:
            merged["price"] = Price(**price.model_dump())
        provider, _, model = (entry.model or "").partition("/")
        endpoint = (self._settings.providers or {}).get(provider)
        merged |= model_entries.header_fields(endpoint.headers if endpoint else None, merged.get("headers"))
        if endpoint and merged.get("concurrency") is None and not merged.get("batch"):
            merged["concurrency"] = endpoint.concurrency  # else the default could keep it below what was asked for
        if entry.model and not (provider and model):
            fix = "write provider/model, as in openai/MODEL."
            self._add((*path, "model"), f"{quoted(entry.model)} needs its provider: {fix}")
        elif entry.model and "providers" not in self._grid.invalid:
            merged["provider"] = self._provider(provider, path)
        name = entry.name or entry.model or self._grid.place(*path)
        spec = ModelSpec(name=name, model=model, **{key: value for key, value in merged.items() if value is not None})
        for setting, message in model_entries.conversation_problems(spec):
            self._add(_where_set(entry, path, setting), message)
        return spec

    def _agent(self, entry: schema.ModelEntry, path: KeyPath, merged: dict[str, Any]) -> AgentSpec:
        place = partial(_where_set, entry, path)
        given = merged | {"user": merged["user_stop"], "tools": merged["tools"] or merged["tools_field"]}
        for key, why in NOT_FOR_AN_AGENT.items():
            if given.get(key):
                self._add(place(key), f"{quoted(key)} does nothing for an `agent`, since {why}. Remove it.")
        agent, at = merged["agent"], place("agent")
        also = {name: spec for name, each in agent.also.items() if (spec := self._also(each, (*at, "also", name)))}
        spec, problems = agent_spec(agent, self._grid.folder, also, merged.get("concurrency"))
        for key, message in () if merged.get("retired") else problems:  # its files may have moved on
            self._add((*at, key), message)
        return spec

    def _also(self, written: dict[str, Any], path: KeyPath) -> ModelSpec | None:
        entry = self._grid.section(schema.ModelEntry, written, path)
        why = "the agent writes this model's requests: remove"
        if not entry or self._refuses(entry.model_fields_set & NOT_FOR_ALSO, path, why):
            return None
        if entry.model is None:
            self._add(path, "a model under `also` needs `model: provider/id`.")
            return None
        spec = self._spec(entry, path, schema.ModelSettings.model_fields.keys() - NOT_FOR_ALSO)
        return spec.model_copy(update={"name": ALSO_PREFIX + spec.name, "for_agents": True})

    def _provider(self, name: str, path: KeyPath) -> Provider | None:
        entries = self._settings.providers or {}
        own = entries.get(name)
        try:
            return resolve_provider(name, own.model_dump(exclude_unset=True) if own else {}, self._grid.env)
        except ValueError as error:
            self._add(("providers", name) if own else path, f"{error}{'' if own else suggestion(name, entries)}")
            return None

    def _check_headers(self, section: schema.ModelSettings | schema.ProviderEntry | None, path: KeyPath) -> None:
        for name, message in model_entries.header_problems(section.headers if section else None):
            self._add((*path, "headers", name), message)


def _where_set(entry: schema.ModelEntry, path: KeyPath, key: str) -> KeyPath:
    return (*path, key) if key in entry.model_fields_set else ("defaults", key)
