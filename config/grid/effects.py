"""Finds the settings that would be accepted and then have no effect, on any of the entries that they reach."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from ...common.errors import quoted, suggestion
from ..formats.read_rows import LAYOUT_FORMATS, format_of
from ..formats.yamlfile import KeyPath
from ..providers.caching import why_not_cached
from ..specs import LIMITS, ModelSpec
from . import schema
from .loading import Loading
from .matrix import Combination, setting_names
from .model_entries import JUDGE_DEFAULTS, OWN_SYSTEM_SETTINGS, own_system_kind

_PROMPT = {"system", "prompt", "vars"}
_AS_A_MODELS = {"system": "system", "prompt": "prompt", "prompt_file": "prompt", "fewshot": "shots"}  # a grid's keys
_FOR_TOOLS = {"max_turns", "max_tool_bytes", "tool_timeout"}
_SHELL_VARIABLE = re.compile(r"\$\{\w+(:?-[^}]*)?\}|(?<![^/=\s])\$[A-Z][A-Z0-9_]+")


@dataclass
class Ignored:
    place: str
    message: str
    # If a run has these models already, to remove it would change or drop them.
    frozen_in: set[str] = field(default_factory=set)


def why_ignored(name: str, spec: ModelSpec) -> str | None:
    """Of a provider's model, or a judge."""
    if name in LIMITS and spec.batch:
        return "a batch is sent whole, at no pace"
    if name == "cache" and spec.cache:
        return why_not_cached(spec)
    if name == "max_turns" and spec.user_stop:
        return None
    if name in (*_FOR_TOOLS, "state") and not spec.runs_tools:
        return "it is for `tools` that are run"
    return None


class Effects:
    def __init__(self, grid: Loading) -> None:
        self._place, self._settings = grid.place, grid.settings
        self._ignored: dict[Hashable, Ignored] = {}
        self._used: set[Hashable] = set()

    def ignored(self) -> list[Ignored]:
        return [each for setting, each in self._ignored.items() if setting not in self._used]

    def weigh(self, path: KeyPath, name: str, why: str | None, frozen_in: str | None = None, within: int = -1) -> None:
        """One use of a setting is enough. An axis needs one `within` each entry, which it would else only repeat."""
        if why is None:
            self._used.add((path, name, within))
        else:
            self._add((path, name, within), (*path, *name.split(".", 1)), f"{quoted(name)} has no effect: {why}.")
            self._ignored[path, name, within].frozen_in |= {frozen_in} if frozen_in else set()

    def _add(self, setting: Hashable, path: KeyPath, message: str) -> None:
        fix = "" if message.endswith("?") else " Remove it."
        self._ignored.setdefault(setting, Ignored(self._place(*path), message + fix))

    def model(self, combination: Combination, spec: ModelSpec, variables: Collection[str]) -> None:
        """`variables` are those of its templates."""
        entry, index, settings = combination.entry, combination.index, self._settings
        kind = own_system_kind(entry)

        def why(name: str, *, is_its_own: bool) -> str | None:
            key, _, variable = name.partition(".")
            if entry.answers and key != "retired" and (is_its_own or key not in _PROMPT):
                return "imported answers make no calls, and their judge sees the grid's own prompt"
            if entry.rendered:  # `unpack` writes all that a run had
                return "`rendered` is the whole prompt" if key in {*_PROMPT, "shots", "turns"} else None
            if kind and key not in OWN_SYSTEM_SETTINGS[kind]:
                return f"a model with `{kind}` does not take it"
            if variable and kind != "function" and not spec.agent and variable not in variables:
                return f"no template of {spec.name} has {{{{ {variable} }}}}"
            return why_ignored(key, spec)

        frozen_in = dict.fromkeys(_FOR_TOOLS, spec.name).get
        for name in setting_names(settings.models[index], given=True):
            axis = combination.swept.get(name)
            reason = f"the axis {quoted(str(axis[1]))} replaces it" if axis else why(name, is_its_own=True)
            self.weigh(("models", index), name, reason, frozen_in(name))
        for name, axis in combination.swept.items():
            if name in setting_names(entry, given=True):
                self.weigh(axis[:2], name, why(name, is_its_own=True), spec.name, within=index)
        for name in setting_names(settings.defaults, given=True):
            self.weigh(("defaults",), name, why(name, is_its_own=False), frozen_in(name))
        for axis in settings.matrix or ():
            self.weigh(("matrix",), axis, None if axis in combination.axes else "it applies to no entry of `models`")
        for name, setting in _AS_A_MODELS.items():
            if getattr(settings, name) is not None:
                self.weigh((), name, why(setting, is_its_own=False))
        self._refuse_shell_variables(combination.path, spec)

    def judge(self, entry: schema.ModelEntry, path: KeyPath, spec: ModelSpec, what: str) -> None:
        """Or a simulated user."""
        for name in setting_names(entry, given=True):
            self.weigh(path, name, why_ignored(name, spec), f"judge:{spec.name}" if name in _FOR_TOOLS else None)
        for name in setting_names(self._settings.defaults, given=True):
            why = why_ignored(name, spec) if name in JUDGE_DEFAULTS else f"{what} takes it only from its own `model`"
            self.weigh(("defaults",), name, why)
        self._refuse_shell_variables(path, spec)

    def layout(self, entry: schema.TableEntry, path: KeyPath, files: Iterable[str]) -> None:
        formats = set(map(format_of, files))
        for name, taken_by in LAYOUT_FORMATS.items():
            if getattr(entry, name) is not None and formats and formats.isdisjoint(taken_by):
                self.weigh(path, name, f"it is for {', '.join(taken_by)} files")

    def providers(self, specs: Iterable[ModelSpec]) -> None:
        """A whole endpoint may wait for its models. Less than that is a change to one whose name is misspelt."""
        used: set[str] = set()
        for spec in specs:
            if provider := spec.provider:
                used.add(provider.name)
                for limit in (each for each in LIMITS if getattr(provider, each)):
                    self.weigh(("providers", provider.name), limit, why_ignored(limit, spec))
        for name, entry in (self._settings.providers or {}).items():
            if name not in used and not (entry.api and entry.base_url) and (near := suggestion(name, used)):
                self._add(("providers", name), ("providers", name), f"no model has the provider {quoted(name)}.{near}")

    def _refuse_shell_variables(self, path: KeyPath, spec: ModelSpec) -> None:
        for key, text in _sent_as_written(spec):
            if found := _SHELL_VARIABLE.search(text):
                fix = "Write `{env: NAME}`" if key == "headers" else "Write the value, or have a script write the grid"
                message = f"{quoted(found[0])} would stand as it is: a grid reads no environment variable. {fix}."
                ignored = self._ignored.setdefault(found[0], Ignored(self._place(*path, key), message))
                ignored.frozen_in.add(spec.name)


def _sent_as_written(spec: ModelSpec) -> Iterator[tuple[str, str]]:
    yield "model", spec.model
    yield "name", spec.name
    yield "reasoning_effort", spec.reasoning_effort or ""
    yield "model", spec.provider.base_url if spec.provider else ""
    yield from (("headers", text) for text in spec.headers.values())
