"""A grid as it was written: its values, where each one stands, and what is wrong with its shape."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ...common import exact_json
from ...common.errors import Problems, error_at, fold, listing, quoted, suggestion
from ..formats.files import decode, read_bytes, shown_path
from ..formats.jsonfile import load_json
from ..formats.special_cells import image_cell
from ..formats.yamlfile import KeyPath, load_yaml
from ..limits import MAX_JOBS, MAX_NESTING, TOO_DEEP
from . import schema
from .model_entries import NOT_FOR_A_JUDGE, keys_of_entry
from .value_types import as_setting_text

_MOST_EXPLAINED = 1000
_SECRET_KEYS = {"apikey", "xapikey", "authorization", "accesstoken", "secretkey"}
_SECTIONS: dict[str, type[BaseModel]] = {
    "cases": schema.CasesEntry,
    "sample": schema.SampleEntry,
    "join": schema.JoinEntry,
    "choices": schema.ChoicesEntry,
    "fewshot": schema.FewshotEntry,
    "answers": schema.AnswersEntry,
    "aggregate": schema.AggregateEntry,
    "matrix": schema.ModelSettings,
    "rendered": schema.RenderedEntry,
    "seed": schema.SeedEntry,
    "providers": schema.ProviderEntry,
    "defaults": schema.ModelSettings,
    "models": schema.ModelEntry,
    "graders": schema.GraderEntry,
    "model": schema.ModelEntry,
    "tools": schema.ToolEntry,
    "user": schema.UserEntry,
    "http": schema.HttpEntry,
    "headers": schema.KeyHeaderEntry,
    "price": schema.PriceEntry,
    "tiers": schema.TierEntry,
}
_MUST_BE = {
    **dict.fromkeys(("dict_type", "model_type"), "must be a mapping of keys and values"),
    "list_type": "must be a list",
    "string_type": "must be text",
    "string_unicode": "must be valid Unicode text",
    "string_too_short": "is empty",
    "too_short": "needs at least one entry",
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    "float_type": "must be a number",
    "float_parsing": "must be a number, written like 0.5",
}
_INSTEAD = {"limit": "For a pilot, run with --limit. For a fixed part of the cases, give `cases` a `sample`."}
_FROM_PROMPTFOO = (
    "this is a promptfoo config, which gridledger does not read. In a grid its `tests` are `cases`, its `prompts` the "
    '`prompt`, its `providers` the `models`, and its `assert` the `graders`. See "Coming from another tool" in the '
    "manual (docs/reference/other-tools.md); `gridledger init` writes a grid to start from."
)
_MOST_LISTED, _NEAREST = 10, 4
KEY_IN_GRID = (
    "a key must not stand in the grid file, which is stored in the ledger. "
    "Put it in an environment variable or .env, and name the variable in the provider's `api_key_env`."
)


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    source: bytes
    name: str  # as shown in messages
    path: Path | None
    lines: dict[KeyPath, int] | None  # a mapping has none
    origins: dict[KeyPath, KeyPath] = field(default_factory=dict)  # for an entry that `matrix` made, and its keys
    edits: dict[KeyPath, str] = field(default_factory=dict)  # the place of each key that stands in no file
    bundled: dict[str, Path] = field(default_factory=dict)  # a suite's own files, by the names in its grid

    @property
    def file_name(self) -> str:
        return self.path.name if self.path else self.name

    @property
    def run_name(self) -> str:
        name = self.values.get("name")
        return str(as_setting_text(name)) if name is not None else self.path.stem if self.path else "grid"

    def place(self, *path: str | int) -> str:
        """`file:line` of the key, or of the nearest key above it."""
        if known := next((path[:size] for size in (3, 2) if path[:size] in self.origins), None):
            path = (*self.origins[known], *path[len(known) :])
        for size in range(len(path), -1, -1) if self.edits else ():
            if path[:size] in self.edits:
                return self.edits[path[:size]]
        if self.lines is None:
            return "grid" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return f"{self.name}:{self.line(*path)}"

    def line(self, *path: str | int) -> int:
        lines = self.lines or {}
        while path and path not in lines:
            path = path[:-1]
        return lines.get(path, 1)


def read_document(source: str | os.PathLike[str] | Mapping[str, Any], notes: list[str], problems: Problems) -> Document:
    if isinstance(source, Mapping):
        values = grid_values(source)
        return Document(values, exact_json.dump_bytes(values), "grid.json", None, None)
    path = Path(source).absolute()
    return parse_document(read_bytes(path), shown_path(path), path, notes, problems)


def parse_document(data: bytes, name: str, path: Path | None, notes: list[str], problems: Problems) -> Document:
    text = decode(data, name, notes)
    is_json = name.lower().endswith(".json") and text.strip()
    values, lines = (load_json if is_json else load_yaml)(text, name, problems)
    if not isinstance(values, dict):
        what = "the file is empty" if values is None else "this is not a grid file"
        fix = "A grid sets `cases`, `models` and `budget`; `gridledger init` writes one."
        raise error_at(f"{name}:1", f"{what}. {fix}")
    signs = values.keys() & {"prompts", "tests", "defaultTest", "scenarios", "targets", "redteam"}
    if len(signs) + isinstance(values.get("providers"), list | str) >= 2 and not {"cases", "models"} <= values.keys():
        raise error_at(f"{name}:1", _FROM_PROMPTFOO)
    return Document(values, data, name, path, lines)


def check_shape(document: Document, problems: Problems) -> tuple[schema.GridFile, set[str | int]]:
    """The settings, and the invalid top-level keys. Those are left out, so that the rest can still be checked."""
    secrets = list(_secret_paths(document.values, ()))
    for path in secrets:
        problems.add(document.place(*path), KEY_IN_GRID)
    values = {key: value for key, value in document.values.items() if key.isascii()}
    for key in document.values.keys() - values.keys():  # pydantic stops at a key that is not valid Unicode
        problems.add(document.place(key), _unknown_key(document, key, (key,)))
    try:
        return schema.GridFile.model_validate(values), set()
    except ValidationError as error:
        details = error.errors(include_url=False)
    details.sort(key=lambda detail: document.line(*detail["loc"]))
    explain_errors(document, [each for each in details if each["loc"] not in secrets], (), problems)
    invalid = {detail["loc"][0] for detail in details}
    valid = {key: value for key, value in values.items() if key not in invalid}
    return schema.GridFile.model_validate({"cases": [], "budget": 0, "models": [{}]} | valid), invalid


def explain_errors(document: Document, details: list[ErrorDetails], within: KeyPath, problems: Problems) -> None:
    for detail in details[:_MOST_EXPLAINED]:
        path = (*within, *detail["loc"])
        problems.add(document.place(*path), _message(document, detail, path))


def _secret_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    """Settings that hold a key. Cases, variables and schemas are data, where any word may be a name."""
    if path == ("cases",) or path[-1:] in (("vars",), ("where",), ("json_schema",), ("schema",), ("parameters",)):
        return
    match path:
        case ("defaults", "headers") | ("providers" | "models", _, "headers") | ("graders", _, "model", "headers"):
            return  # model_entries.py has a stricter rule for these
        case ("matrix", "headers") | ("matrix", _, _, "headers") | (*_, "user", "headers"):
            return
        case ("graders", *_, "of", _, "model", "headers") | ("graders", *_, "value"):
            return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(key, str) and fold(key) in _SECRET_KEYS:
            yield (*path, key)
        else:
            yield from _secret_paths(item, (*path, key))


def _section_keys(path: KeyPath) -> dict[str, str]:
    """The keys that may stand beside this one, with what each is for."""
    steps = [str(step) for step in (path[:1] if path[0] == "providers" and 1 < len(path) < 4 else path[:-1])]
    section = next((_SECTIONS[step] for step in reversed(steps) if step in _SECTIONS), schema.GridFile)
    section = schema.CaseToolsEntry if steps[-1:] == ["tools"] else section
    return {field.alias or name: field.description or "" for name, field in section.model_fields.items()}


def _message(document: Document, detail: ErrorDetails, path: KeyPath) -> str:
    """Our own words: pydantic's would repeat the value, which may be a key."""
    kind = detail["type"]
    key = next((step for step in reversed(path) if isinstance(step, str)), "grid")
    if kind == "extra_forbidden":
        return _unknown_key(document, key, path)
    if kind == "missing":
        return f"{quoted(key)} is missing. Add it: {_lower(_section_keys(path).get(key, ''))}"
    if kind == "value_error":
        what = detail["msg"].removeprefix("Value error, ")
    elif kind == "string_type" and isinstance(detail["input"], list | dict):
        what = f"must be one text, not a {'list' if isinstance(detail['input'], list) else 'mapping'}"
        if key in schema.ModelSettings.model_fields:
            what += ". To try several, put them under `matrix`"
    else:
        what = _MUST_BE.get(kind) or re.sub(r"^\w+ should", "must", detail["msg"]).split(" after validation")[0]
    return f"{'an entry of ' if path and isinstance(path[-1], int) else ''}{quoted(key)} {what}."


def _unknown_key(document: Document, key: str, path: KeyPath) -> str:
    known = [name for name in _section_keys(path) if name not in ("$schema", "rendered")]
    match path:
        case ("models", int(index), _):
            known = keys_of_entry(known, document.values["models"][index])
        case ("graders", *_, "model", _):
            known = [name for name in keys_of_entry(known, {"model": None}) if name not in NOT_FOR_A_JUDGE]
    if len(path) == 1 and key in schema.ModelSettings.model_fields:
        return f"unknown key {quoted(key)}. It is a model setting: put it under `defaults` or in a `models` entry."
    if key in _INSTEAD:
        return f"unknown key {quoted(key)}. {_INSTEAD[key]}"
    if "pass_all" in known and key.lower().startswith(("pass", "all")):  # the nearest spelling may be its opposite
        return f"unknown key {quoted(key)}. Write `pass_all` for pass^k (all k repeats pass), or `pass_at` for pass@k."
    if not (near := suggestion(key, known)):
        nearest = sorted(known, key=lambda name: -SequenceMatcher(None, fold(key[:100]), fold(name)).ratio())[:_NEAREST]
        near = f" The nearest keys here are {listing(nearest)}; `gridledger schema` has them all."
        near = f" The keys here are {listing(known)}." if len(known) <= _MOST_LISTED else near
    return f"unknown key {quoted(key)}.{near}"


def _lower(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]


def grid_values(grid: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in grid.items():
        are_rows = key == "cases" and isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        values[str(key)] = _json_value(_rows(value) if are_rows else value, f"grid.{key}", 1, is_data=are_rows)
    return values


def _rows(cases: Any) -> list[Any]:
    if hasattr(cases, "iter_rows"):  # Polars
        return list(cases.iter_rows(named=True))
    if hasattr(cases, "to_pylist"):  # Arrow
        return cases.to_pylist()
    if hasattr(cases, "columns") and hasattr(cases, "reset_index"):  # pandas
        is_named = any(cases.index.names) and not set(cases.index.names) & set(cases.columns)
        frame = cases.reset_index() if is_named else cases
        if frame.columns.has_duplicates:
            raise error_at("grid.cases", "two columns have the same name. Rename one.")
        # By column, since `to_dict` would widen a float32's 0.1 to 0.10000000149.
        rows = zip(*(frame[name].array for name in frame.columns), strict=True)
        return [dict(zip(frame.columns, row, strict=True)) for row in rows]
    return list(islice(cases, MAX_JOBS + 1))


def _json_value(value: Any, place: str, depth: int, *, is_data: bool) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        value = _from_numpy(value, numpy)
    value = image_cell(value) or value
    if isinstance(value, Mapping | list | tuple):
        if depth >= MAX_NESTING:
            raise error_at(place[:80], TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(k): _json_value(item, f"{place}.{k}", depth + 1, is_data=is_data) for k, item in value.items()}
        return [_json_value(item, f"{place}[{n}]", depth + 1, is_data=is_data) for n, item in enumerate(value)]
    if isinstance(value, float | Decimal):
        if Decimal(value).is_finite():
            return exact_json.WrittenNumber(str(value))
        if is_data and Decimal(value).is_nan():
            return None
        raise error_at(place, "must be a finite number. For a missing value, use None.")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, os.PathLike | timedelta):
        return str(value) if isinstance(value, timedelta) else os.fspath(value)
    if value is None or isinstance(value, str | int):
        return value
    raise error_at(place, f"a {type(value).__name__} cannot be stored. Use text, numbers, lists and mappings.")


def _from_numpy(value: Any, numpy: Any) -> Any:
    if isinstance(value, numpy.ndarray):
        return list(value) if value.ndim else _from_numpy(value[()], numpy)
    if isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return None if numpy.isnat(value) else str(value)
    return float(str(value)) if isinstance(value, numpy.floating) else value.item()
