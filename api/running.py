"""The functions that plan a run or change it."""

import os
import signal
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import Context, ContextVar
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from ..common.commands import Commands
from ..common.display_text import say
from ..common.errors import InputError
from ..common.usd import parse_amount
from ..config.settings import broker_url, database_url
from ..ledger.store import Ledger
from ..reporting.gates import Gates
from ..result_types import Report
from ..scheduler.processes.signals import Interrupts
from .callables import with_files_for_callables
from .keywords import as_python, in_keywords
from .reading import Target, report, shown_as_a_table, target_text

if TYPE_CHECKING:
    from ..scheduler.planning.given_grid import GivenGrid
    from ..scheduler.planning.read_grid import GridOptions
    from ..scheduler.runs.run_and_resume import Runner, RunResult

Grid = str | os.PathLike[str] | Mapping[str, Any]
Models = str | Mapping[str, Any] | Sequence[Any]  # in place of the grid's `models`
Settings = Mapping[str, Any] | Sequence[str] | None  # values by their dotted paths, or KEY=VALUE as `--set` takes it
Amount = Decimal | int | float | str

_SECONDS_BETWEEN_LINES = 10
_interrupts: ContextVar[Interrupts] = ContextVar("interrupts")  # set for the thread of an `arun`


@in_keywords
def run(
    grid: Grid,
    *,
    model: Models = (),
    set: Settings = None,
    name: str | None = None,
    reuse: Target = None,
    fresh: bool = False,
    fork: bool = False,
    budget: Amount | None = None,
    limit: int | None = None,
    until: str | None = None,
    reask: Collection[str] = (),
    baseline: Target = None,
    aggregate: str | None = None,
    fail_under: float | None = None,
    fail_on_drop: float | None = None,
    db: str | None = None,
    broker: str | None = None,
    quiet: bool = False,
) -> Report:
    """Plan a grid, or amend its run, and run it. Returns the report, whose `state` says whether it is complete.

    Raises InputError, with nothing sent, for a bad grid, and GateFailed if `fail_under` or `fail_on_drop` fails.
    A KeyboardInterrupt drains the run and is then raised again.
    """
    from ..reporting.gates_before_paying import check_grid

    runner, gates = _runner(db, broker, quiet), Gates(fail_under, fail_on_drop, aggregate, target_text(baseline))
    check = partial(check_grid, runner.db, gates)
    source = {"reuse": target_text(reuse), "fresh": fresh, "fork": fork}
    options = _options(name, budget, limit, **source, reask=_outcomes(reask), check=check, until=until)
    result = runner.run(_given(grid, model, set, is_embedded=runner.broker is None), options)
    return _conclude(runner, result, db, broker, gates)


@in_keywords
def resume(
    name: str | None = None,
    *,
    budget: Amount | None = None,
    reask: Collection[str] = (),
    baseline: Target = None,
    aggregate: str | None = None,
    fail_under: float | None = None,
    fail_on_drop: float | None = None,
    db: str | None = None,
    broker: str | None = None,
    quiet: bool = False,
) -> Report:
    """Continue a run, by default the latest. `budget` is the new total; `reask` names failed outcomes, or judge."""
    from ..reporting.gates_before_paying import check_run

    runner, gates = _runner(db, broker, quiet), Gates(fail_under, fail_on_drop, aggregate, target_text(baseline))
    result = runner.resume(name, parse_amount("budget", budget), _outcomes(reask), partial(check_run, runner.db, gates))
    return _conclude(runner, result, db, broker, gates)


async def arun(grid: Grid, **keywords: Any) -> Report:
    """`run`, without blocking the event loop. Cancelling it drains the run, and a second time abandons it."""
    return await _draining_if_cancelled(partial(run, grid, **keywords))


async def aresume(name: str | None = None, **keywords: Any) -> Report:
    """`resume`, as `arun` is `run`."""
    return await _draining_if_cancelled(partial(resume, name, **keywords))


@in_keywords
def plan(
    grid: Grid,
    *,
    model: Models = (),
    set: Settings = None,
    name: str | None = None,
    budget: Amount | None = None,
    limit: int | None = None,
    until: str | None = None,
    db: str | None = None,
) -> dict[str, Any]:
    """What `plan --json` prints: the jobs, a prompt and the worst-case cost. It calls no model."""
    from ..scheduler.planning.preview import preview

    return preview(database_url(db), _given(grid, model, set), _options(name, budget, limit, until=until))


@in_keywords
def regrade(
    grid: Grid,
    *,
    model: Models = (),
    set: Settings = None,
    name: str | None = None,
    note: str | None = None,
    db: str | None = None,
    quiet: bool = False,
) -> Report:
    """Grade a run's stored answers with the grid's present graders and answer key. It calls no model."""
    from ..scheduler.runs.regrade import regrade_run

    return report(regrade_run(database_url(db), _given(grid, model, set), name, note, _Lines(quiet).notice), db=db)


def _given(grid: Grid, models: Models, settings: Settings, *, is_embedded: bool = True) -> "GivenGrid":
    from ..config.grid.document import grid_values
    from ..config.grid.edits import parse_setting
    from ..scheduler.planning.given_grid import GivenGrid

    def as_json(key: str, value: Any) -> Any:
        return grid_values(with_files_for_callables({key: value}, is_embedded=is_embedded))[key]

    if isinstance(settings, Mapping):
        changes = [(key, as_json(key, value)) for key, value in settings.items()]
    else:
        changes = [*map(parse_setting, [settings] if isinstance(settings, str) else settings or ())]
    entries = as_json("models", models if isinstance(models, list | tuple) else [models] if models else [])
    return GivenGrid(with_files_for_callables(grid, is_embedded=is_embedded), entries, changes)


def _options(name: str | None, budget: Amount | None, limit: int | None, **more: Any) -> "GridOptions":
    from ..scheduler.planning.read_grid import GridOptions

    if limit is not None and limit < 1:
        raise InputError(f"limit must be 1 or more, not {limit}.")
    return GridOptions(name, budget_pico=parse_amount("budget", budget), limit=limit, **more)


def _outcomes(reask: Collection[str]) -> Collection[str]:
    return [outcome.strip() for outcome in reask.split(",")] if isinstance(reask, str) else reask


def _runner(db: str | None, broker: str | None, quiet: bool) -> "Runner":
    from ..scheduler.runs.run_and_resume import Runner

    return Runner(database_url(db), broker_url(broker), _Lines(quiet), interrupts=_interrupts.get(Interrupts()))


async def _draining_if_cancelled(work: Callable[[], Report]) -> Report:
    import asyncio

    interrupts = Interrupts()

    def interruptibly() -> Report | None:
        _interrupts.set(interrupts)
        try:
            return work()
        except KeyboardInterrupt:  # in a future, it would end the event loop
            return None

    # No task, since a loop that is closing cancels every task, and would then wait for the whole run.
    working = asyncio.get_running_loop().run_in_executor(None, Context().run, interruptibly)
    while not working.done():
        try:
            await asyncio.wait([working])
        except asyncio.CancelledError:
            interrupts.add(signal.SIGINT)
    if (found := working.result()) is None or interrupts.first is not None:
        raise asyncio.CancelledError
    return found


class _Lines:
    """Progress as plain lines on stderr."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._shown_at = time.monotonic()

    def notice(self, message: str) -> None:
        if not self._quiet:
            say(as_python(message))

    def look(self, ledger: Ledger, run: str) -> None:
        from ..reporting.status.snapshot import status

        if not self._quiet and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            with ledger.read(run) as state:
                found = status(ledger.database, state)
            ended, wanted = (sum(model[count] for model in found["models"]) for count in ("ended", "wanted"))
            self.notice(f"{run}: {ended:,} of {wanted:,} jobs, US$ {found['cost']['known_usd']}")


def _conclude(runner: "Runner", result: "RunResult", db: str | None, broker: str | None, gates: Gates) -> Report:
    from ..reporting.gather import closing_report

    found, gates, advice = closing_report(runner.db, result.run, gates, Commands(result.run, db, broker))
    for line in advice:
        runner.watcher.notice(line)
    if result.signal is not None:
        raise KeyboardInterrupt
    return gates.enforce(shown_as_a_table({**found, "new_calls": result.new_calls}))
