"""`run`, `submit`, `resume` and `stop`, for the commands and the Python API alike."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from ...config.grid.load import load_grid
from ...config.settings import read_environment
from ...ledger.liveness import run_lock
from ...ledger.storage.database import LedgerAway
from ...ledger.store import Ledger
from ...ledger.writes import run_control
from ..planning.draft import Draft
from ..processes.engine_handle import EngineProcess
from .follow import RunResult, Watcher, attempts_so_far, follow_embedded, follow_on_cluster
from .lock_and_recover import (
    LockedRun,
    Notify,
    check_reask,
    checked_name,
    known_prices,
    lock_and_recover,
    plan_and_start,
    restart,
)

GridSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class GridOptions:
    name: str | None = None
    reuse: str | None = None
    budget_pico: int | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Runner:
    db: str
    broker: str | None  # None for the embedded engine
    watcher: Watcher
    catch_signals: bool = False
    engine: EngineProcess | None = None  # one that was started ahead of time

    def run(self, source: GridSource, options: GridOptions) -> RunResult:
        planned = _planned(self.db, source, options, self._driver(), self.watcher.notice)
        with self._engine() as engine, planned as (locked, has_work):
            return self._sit(locked, engine) if has_work else RunResult(locked.name)

    def resume(self, name: str | None, budget_pico: int | None = None, reask: Collection[str] = ()) -> RunResult:
        check_reask(reask)
        with self._engine() as engine, Ledger(self.db) as ledger:
            name = ledger.find(name).name
            with lock_and_recover(ledger, name, self._driver(), read_environment(), self.watcher.notice) as locked:
                return self._sit(locked, engine) if restart(locked, budget_pico, reask) else RunResult(name)

    def _driver(self) -> str:
        if self.broker is None:
            return "embedded"
        from ..queue.celery_app import Publisher

        publisher = Publisher(self.broker)
        publisher.connect()
        publisher.close()
        return "cluster"

    def _engine(self) -> AbstractContextManager[EngineProcess | None]:
        return nullcontext(self.engine) if self.broker or self.engine else EngineProcess()

    def _sit(self, locked: LockedRun, engine: EngineProcess | None) -> RunResult:
        before = attempts_so_far(locked.ledger, locked.name)
        if engine is None:
            result = follow_on_cluster(locked, self.broker or "", self.watcher, self.catch_signals)
        else:
            result = follow_embedded(locked, engine, self.watcher, self.catch_signals)
        with suppress(LedgerAway):
            result.new_calls = attempts_so_far(locked.ledger, locked.name) - before
        return result


@contextmanager
def _planned(
    db: str, source: GridSource, options: GridOptions, driver: str, notify: Notify
) -> Iterator[tuple[LockedRun, bool]]:
    env = read_environment()
    grid = load_grid(source, env)
    name = checked_name(grid.name if options.name is None else options.name)
    draft = Draft(grid, env, known_prices(db, name))
    with draft, Ledger(db, create=True) as ledger, lock_and_recover(ledger, name, driver, env, notify) as locked:
        has_work = plan_and_start(locked, draft, options.budget_pico, options.limit, options.reuse)
        draft.close()
        yield locked, has_work


def submit_grid(db: str, source: GridSource, options: GridOptions, notify: Notify) -> str:
    with _planned(db, source, options, "cluster", notify) as (locked, _):
        return locked.name


def stop_run(ledger: Ledger, name: str) -> int | None:
    """Ask a run to drain. Returns how many calls are open, or None if it was not running."""
    with ledger.write(name) as books:
        if books.run.state not in run_control.LIVE_STATES or run_lock.is_interrupted(ledger.database, books):
            return None
        run_control.drain(books, "stop")
        if books.run.driver == "cluster":
            run_control.conclude(books)  # no scheduler may be there to do it
        return run_control.open_calls(books)
