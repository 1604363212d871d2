"""`--model` and `--set`: changes to a grid as it was written. What they give is the grid that the ledger records."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import yaml

from ...common import exact_json
from ...common.errors import InputError, Problems, error_at, quoted
from ..formats.yamlfile import Bare, KeyPath, load_yaml
from ..limits import MAX_NESTING, TOO_DEEP
from ..nested import with_leaves
from .document import Document
from .value_types import as_setting

Setting = tuple[str, Any]  # a dotted path, and its value

# Where text is short for a mapping: the key that it stands for there.
_SHORT_FOR = {"cases": "path", "answers": "path", "join": "path", "models": "model", "model": "model", "sample": "n"}
_SHORT_FOR |= dict.fromkeys(("graders", "of"), "type")


def parse_setting(text: str) -> Setting:
    """No message repeats the value, which may be a key."""
    path, is_given, written = text.partition("=")
    if not (is_given and path.strip()):
        raise InputError("--set takes KEY=VALUE, as in --set defaults.temperature=0.")
    problems = Problems()
    try:
        value, _ = load_yaml(written, "", problems)
        problems.raise_if_any()
    except InputError as error:
        raise error_at(f"--set {path}", error.problems[0].message) from None
    except UnicodeError:
        raise error_at(f"--set {path}", "the value is not valid UTF-8.") from None
    if re.search(r"(^|\s)#", written) and not isinstance(value, dict | list) and "#" not in str(value):
        raise error_at(f"--set {path}", "YAML would drop what follows the `#`. Put the value in double quotes.")
    return path.strip(), value


def entry_name(entry: Any) -> str | None:
    """What a `models` entry is called, if it says so itself."""
    name = entry.get("name") or entry.get("model") if isinstance(entry, dict) else entry
    return None if name is None else str(name)


def with_models(document: Document, models: Sequence[Any]) -> Document:
    """A model that the grid has an entry for keeps that entry's settings."""
    written = document.values.get("models")
    entries = list(enumerate(written)) if isinstance(written, list) else []
    chosen: list[tuple[Any, str]] = []
    for model in models:
        named = [(n, each) for n, each in entries if entry_name(each) == model]
        named = named or [(n, each) for n, each in entries if isinstance(each, dict) and each.get("model") == model]
        found = [(each, document.place("models", n)) for n, each in named] or [(model, "--model")]
        chosen += [each for each in found if each not in chosen]
    places: dict[KeyPath, str] = {("models", index): place for index, (_, place) in enumerate(chosen)}
    values = document.values | {"models": [entry for entry, _ in chosen]}
    return replace(document, values=values, edits=document.edits | {("models",): "--model"} | places)


def with_more_models(document: Document, more: list[Any], order: list[str | None]) -> Document:
    """Those whose names are in `order` come first, in that order."""
    own = document.values.get("models", [])
    if not isinstance(own, list):
        return document
    entries = [*own, *more]
    ranks = [order.index(name) if name in order else len(order) for name in map(entry_name, entries)]
    was = sorted(range(len(entries)), key=ranks.__getitem__)
    edits = {path: place for path, place in document.edits.items() if path[:1] != ("models",) or len(path) == 1}
    for index, old in enumerate(was):
        edits["models", index] = document.place("models", old) if old < len(own) else "the run's earlier models"
        within = {path[2:]: at for path, at in document.edits.items() if path[:2] == ("models", old)}
        edits |= {("models", index, *path): at for path, at in within.items()}
    return replace(document, values=document.values | {"models": [entries[old] for old in was]}, edits=edits)


def with_setting(document: Document, dotted: str, value: Any) -> Document:
    place, steps = f"--set {dotted}", [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", dotted)]
    if not all(steps):
        raise error_at(place, "write the key's path with single dots, as in defaults.temperature or graders.0.model.")
    if len(steps) > MAX_NESTING:
        raise error_at(place[:80], TOO_DEEP)
    edits = dict(document.edits)

    def changed(holder: Any, path: KeyPath) -> Any:
        """A copy, since YAML's aliases share their values."""
        if holder is None or len(path) == len(steps):
            edits[path] = place
        if len(path) == len(steps):
            return value
        step, above = steps[len(path)], ".".join(steps[: len(path)])
        if isinstance(holder, list):
            if not (step.isascii() and step.isdecimal() and len(step) < 9 and int(step) <= len(holder)):
                fix = "Name an entry by its number, from 0."
                raise error_at(place, f"{quoted(above)} is a list of {len(holder)}. {fix}")
            index = int(step)
            item = changed(holder[index] if index < len(holder) else None, (*path, index))
            return [*holder[:index], item, *holder[index + 1 :]]
        if holder is not None and not isinstance(holder, dict):
            section = next(each for each in reversed(path) if isinstance(each, str))
            if section not in _SHORT_FOR:
                raise error_at(place, f"{quoted(above)} is one value, and has no keys. Set it whole.")
            holder = {_SHORT_FOR[section]: holder}
        return {**(holder or {}), step: changed((holder or {}).get(step), (*path, step))}

    return replace(document, values=changed(document.values, ()), edits=edits)


def written_again(document: Document) -> Document:
    """With a source that reads back as its values."""
    if document.file_name.lower().endswith(".json"):
        values = with_leaves(document.values, lambda each: as_setting(each) if isinstance(each, Bare) else each)
        return replace(document, values=values, source=exact_json.dump_bytes(values))
    start, end = (yaml.StreamStartEvent(), yaml.DocumentStartEvent()), (yaml.DocumentEndEvent(), yaml.StreamEndEvent())
    text = yaml.emit([*start, *_events(document.values), *end], allow_unicode=True, width=2**30)
    return replace(document, source=text.encode())


def _events(value: Any) -> Iterator[yaml.Event]:
    """Only what stood without quotes does so again, and numbers stay as they were written."""
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, item in value.items():
            yield from _events(key if key == "<<" else Bare(key))
            yield from _events(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    else:
        is_quoted = isinstance(value, str) and not isinstance(value, Bare)
        yield yaml.ScalarEvent(None, None, (True, True), exact_json.as_text(value), style='"' if is_quoted else None)
