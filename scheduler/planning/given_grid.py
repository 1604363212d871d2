"""A grid as a command is given it: a file, a mapping or a benchmark's name, with `--model` and `--set`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import InputError, Problems, listing, quoted
from ...common.exact_json import WrittenNumber
from ...common.usd import usd_text
from ...config.grid.document import Document, parse_document, read_document
from ...config.grid.edits import Setting, entry_name, with_models, with_more_models, with_setting, written_again
from ...config.grid.load import load_document
from ...config.grid.loaded import Grid
from ...config.providers.reply_json import as_object
from ...ledger.store import Ledger, NoSuchRun
from ...suites.by_name import check_named, named_document, resolve_name
from .compare_with_run import is_unused


@dataclass(frozen=True)
class GivenGrid:
    source: str | os.PathLike[str] | Mapping[str, Any]
    models: Sequence[Any] = ()
    settings: Sequence[Setting] = ()

    @property
    def benchmark(self) -> str | None:
        """Or the suite, that it names."""
        return None if isinstance(self.source, Mapping) else resolve_name(os.fspath(self.source))

    @property
    def lacks_budget(self) -> bool:
        return self.benchmark is not None and "budget" not in dict(self.settings)


GridSource = str | os.PathLike[str] | Mapping[str, Any] | GivenGrid


def as_given(source: GridSource) -> GivenGrid:
    return source if isinstance(source, GivenGrid) else GivenGrid(source)


@dataclass(frozen=True)
class _Recorded:
    """Of the run that the grid would continue."""

    values: dict[str, Any]  # of its grid
    lanes: dict[str, bool]  # its models' names, and whether each has answers or costs
    commits: dict[str, str]

    def lanes_of(self, entry: Any) -> list[str]:
        name = entry_name(entry)
        return [lane for lane in self.lanes if name and (lane == name or lane.startswith(f"{name}["))]


def load_given(
    source: GridSource,
    env: Mapping[str, str],
    db: str | None,
    run_name: Callable[[str], str],
    budget_pico: int | None = None,
    *,
    asks: bool = True,
    retire_others: bool = False,
) -> tuple[Grid, list[str]]:
    """Also gives the run's models that `--model` left out. They stay in the grid, since no job may be dropped.

    `run_name` is given the grid's own name.
    """
    given, notes, problems = as_given(source), [], Problems()
    benchmark = given.benchmark
    document = named_document(benchmark, notes) if benchmark else read_document(given.source, notes, problems)
    if given.models:
        if "models" in dict(given.settings):
            raise InputError("--model and --set models both give the models. Choose one.")
        document = with_models(document, given.models)
    for dotted, value in given.settings:
        document = with_setting(document, dotted, value)
    others: list[str] = []
    if benchmark or given.models:
        recorded = _recorded(db, run_name(document.run_name))
        if recorded:
            for entry in () if asks else _entries(document.values):
                if (name := entry_name(entry)) and not recorded.lanes_of(entry):
                    has = listing(recorded.lanes)
                    raise InputError(f"The run has no model {quoted(name)}, and `regrade` adds none. It has {has}.")
            document, others = _with_earlier_models(document, recorded, retire_others, notes)
        if benchmark:
            document = _with_budget(document, budget_pico, recorded)
            if not asks and "models" not in document.values:  # as when a bundle is checked
                document = replace(document, values=document.values | {"models": ["ollama/none"]})
            check_named(benchmark, document)
    if benchmark or given.models or given.settings:
        document = written_again(document)

    def pins(name: str) -> dict[str, str]:
        return found.commits if (found := _recorded(db, run_name(name), with_grid=False)) else {}

    return load_document(document, env, pins, notes, problems), others if given.models else []


def _recorded(db: str | None, name: str, *, with_grid: bool = True) -> _Recorded | None:
    if db is not None:
        with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read(name) as state:
            plan, values = state.plan(), {}
            if with_grid:
                values = parse_document(state.blob(plan["grid_sha256"]), plan["grid_name"], None, [], Problems()).values
            lanes = {lane.name: not is_unused(lane) for lane in state.tested.values()}
            return _Recorded(values, lanes, {source["path"]: source["commit"] for source in plan.get("sources", ())})
    return None


def _with_budget(document: Document, budget_pico: int | None, recorded: _Recorded | None) -> Document:
    """With none, the grid is only looked at."""
    if budget_pico is not None:
        budget = WrittenNumber(usd_text(budget_pico))
    else:
        budget = document.values.get("budget", recorded.values.get("budget") if recorded else 0)
    return replace(document, values=document.values | {"budget": budget})


def _entries(values: dict[str, Any]) -> list[Any]:
    return values["models"] if isinstance(values.get("models"), list) else []


def _providers_of(entries: list[Any]) -> set[str]:
    return {str(each.get("model") if isinstance(each, dict) else each).partition("/")[0] for each in entries}


def _with_earlier_models(
    document: Document, recorded: _Recorded, retire: bool, notes: list[str]
) -> tuple[Document, list[str]]:
    values, old = document.values, recorded.values
    named = {entry_name(entry) for entry in _entries(values)}
    others = [entry for entry in _entries(old) if entry_name(entry) is None or entry_name(entry) not in named]
    others = [entry for entry in others if entry not in _entries(values)]
    # One that was never answered or paid for, as when its name was misspelt, gives its place to a new one.
    unused = [each for each in others if (lanes := recorded.lanes_of(each)) and not any(map(recorded.lanes.get, lanes))]
    for entry in unused[: sum(not recorded.lanes_of(entry) for entry in _entries(values))]:
        others.remove(entry)
    defaults = as_object(old.get("defaults")), as_object(values.get("defaults"))
    kept, own = [_as_it_ran(entry, *defaults, retire) for entry in others], as_object(values.get("providers"))
    used = _providers_of(kept)
    if providers := {name: each for name, each in as_object(old.get("providers")).items() if name in used}:
        if shared := (providers.keys() - own) & _providers_of(_entries(values)):
            notes.append(f"The provider {listing(sorted(shared))} is set up as it was for the run's earlier models.")
        values = values | {"providers": providers | own}
    # In the run's own order, so that to name one of its models again amends nothing.
    order = [*map(entry_name, _entries(old))]
    document = with_more_models(replace(document, values=values), kept, order)
    return document, [lane for entry in others for lane in recorded.lanes_of(entry)]


def _as_it_ran(entry: Any, before: dict[str, Any], now: dict[str, Any], retire: bool) -> Any:
    """Where `defaults` have changed since, it takes the old ones as its own."""
    own = entry if isinstance(entry, dict) else {"model": entry}
    changed = [key for key in before | now if before.get(key) != now.get(key) and key not in own and "model" in own]
    more = {key: before.get(key) for key in changed} | ({"retired": True} if retire else {})
    return own | more if more else entry
