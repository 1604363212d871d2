"""`matrix`: makes a `models` entry for every model under every combination of the axes' values."""

from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ...common import exact_json
from ...common.errors import note, quoted
from ..cases.field_roles import CONTROL_CHARACTER
from ..formats.yamlfile import KeyPath
from ..limits import MAX_MODELS, MAX_NAME_CHARS
from ..specs import axes_suffix
from . import model_entries
from .loading import Loading
from .schema import ModelEntry, ModelSettings
from .value_types import as_setting

_LONGEST_LABEL = 40
_TAKE_MAPPINGS = {"json_schema", "extra_body", "route", "price", "headers", "seed", "vars", "agent", "tools"}
_PROMPT_KEYS = {"prompt", "prompt_file"}


class _Condition(NamedTuple):
    label: Any
    settings: ModelSettings
    path: KeyPath


@dataclass(frozen=True)
class Combination:
    entry: ModelEntry
    index: int  # of the `models` entry
    path: KeyPath
    axes: dict[str, Any] = field(default_factory=dict)
    swept: dict[str, KeyPath] = field(default_factory=dict)  # where the axes set each of `setting_names`


class Matrix:
    def __init__(self, grid: Loading) -> None:
        self._grid, self._add = grid, grid.add
        self._axes = {name: self._conditions(name, values) for name, values in (grid.settings.matrix or {}).items()}
        setters: dict[str, str] = {}
        for name, conditions in self._axes.items():
            for key in sorted({key for each in conditions for key in setting_names(each.settings)}):
                if (other := setters.setdefault(key, name)) != name:
                    self._add(("matrix", name), f"the axis {quoted(other)} sets {quoted(key)} too. Keep it in one.")

    def _conditions(self, name: str, values: list[Any] | dict[str, Any]) -> list[_Condition]:
        is_setting, conditions = _is_setting(name, [*values.values()] if isinstance(values, dict) else values), []
        if not name.isidentifier():
            self._add(("matrix", name), "an axis needs a name of letters, digits and _.")
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            path: KeyPath = ("matrix", name, key)
            written = {name: value} if is_setting else {"vars": {name: value}}
            if isinstance(key, str) and isinstance(value, dict) and _holds_settings(name, value, is_setting):
                written = value
            settings = self._grid.section(ModelSettings, written, path)
            is_text = isinstance(value, str) and not is_setting
            label = key if isinstance(key, str) else value if is_text else as_setting(value)
            text, labels = exact_json.as_text(label), [each.label for each in conditions]
            if len(text) > _LONGEST_LABEL or not text.strip() or CONTROL_CHARACTER.search(text):
                fix = f"Give each value a short name, as in `{name}: {{first: ..., second: ...}}`."
                self._add(path, f"this value cannot stand in a model's name. {fix}")
            elif text in map(exact_json.as_text, labels) or (type(label) is not bool and label in labels):
                self._add(path, f"the axis has {quoted(text)} twice. Keep one.")
            elif settings:
                conditions.append(_Condition(str(label) if isinstance(label, str) else label, settings, path))
        return conditions

    def combinations(self, entries: list[ModelEntry]) -> list[Combination]:
        taken = [self._axes_for(entry, ("models", index)) for index, entry in enumerate(entries)]
        if sum(prod(map(len, axes.values())) for axes in taken) > MAX_MODELS:
            self._add(("matrix",), f"models x combinations is over the limit of {MAX_MODELS:,}. Split the grid.")
            taken = [{} for _ in entries]
        return [
            self._combined(entry, index, dict(zip(axes, conditions, strict=True)))
            for index, (entry, axes) in enumerate(zip(entries, taken, strict=True))
            for conditions in product(*axes.values())
        ]

    def _axes_for(self, entry: ModelEntry, path: KeyPath) -> dict[str, list[_Condition]]:
        """Answers made elsewhere take none, and the user's own system only those whose settings it has."""
        kind, place, taken = model_entries.own_system_kind(entry), self._grid.place(*path), {}
        for name, conditions in self._axes.items():
            keys = {key for each in conditions for key in each.settings.model_fields_set}
            if entry.answers or (kind and not keys <= model_entries.OWN_SYSTEM_SETTINGS[kind]):
                note(self._grid.notes, f"{place}: the axis {quoted(name)} does not apply to this entry.")
            elif conditions:
                taken[name] = conditions
        return taken

    def _combined(self, entry: ModelEntry, index: int, conditions: dict[str, _Condition]) -> Combination:
        if not conditions:
            return Combination(entry, index, ("models", index), entry.axes or {})
        origins = self._grid.document.origins
        path: KeyPath = ("combinations", len(origins))
        origins[path] = ("models", index)
        settings = {key: getattr(entry, key) for key in entry.model_fields_set}
        swept: dict[str, KeyPath] = {}
        for _, given, origin in conditions.values():
            if given.model_fields_set & _PROMPT_KEYS:
                settings = {key: settings[key] for key in settings.keys() - _PROMPT_KEYS}
            for key in given.model_fields_set:
                origins[*path, key] = (*origin, key)
                settings[key] = getattr(given, key) if key != "vars" else (settings.get(key) or {}) | (given.vars or {})
            swept |= dict.fromkeys(setting_names(given), origin)
        axes = (entry.axes or {}) | {name: condition.label for name, condition in conditions.items()}
        if len((entry.name or entry.model or "") + axes_suffix(axes)) > MAX_NAME_CHARS:
            self._add(path, f"with its axes, this model's name is over {MAX_NAME_CHARS} characters. Shorten some.")
        return Combination(ModelEntry.model_construct(set(settings), **settings), index, path, axes, swept)


def _holds_settings(axis: str, value: dict[str, Any], is_setting: bool) -> bool:
    """Whether a named value of an axis is a mapping of settings, and not the axis's own value."""
    if (not is_setting and value.keys() == {"file"}) or (axis == "user" and "model" in value):
        return False
    return not (value and axis in _TAKE_MAPPINGS and value.keys().isdisjoint(ModelSettings.model_fields))


def _is_setting(name: str, values: list[Any]) -> bool:
    """`state` and `user` are likely names for a variable too, so their values decide."""
    if name == "state":
        return any(isinstance(each, str) and ".py:" in each for each in values)
    if name == "user":
        return any(isinstance(each, dict) and "model" in each for each in values)
    return name in ModelSettings.model_fields


def setting_names(settings: ModelSettings | None, *, given: bool = False) -> list[str]:
    """Each variable is `vars.NAME`, and either form of the prompt `prompt`. `given` leaves out what is set to null."""
    if settings is None:
        return []
    keys = (settings.model_fields_set & ModelSettings.model_fields.keys()) - {"vars"}
    keys = {key for key in keys if not given or getattr(settings, key) is not None}
    named = {"prompt" if key in _PROMPT_KEYS else key for key in keys}
    return [*sorted(named), *(f"vars.{name}" for name in settings.vars or ())]
