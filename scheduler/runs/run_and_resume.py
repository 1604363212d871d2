"""`run`, `submit`, `resume` and `stop`, for the commands and the Python API alike."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from ...config.environment import read_environment
from ...config.grid.load import load_grid
from ...ledger.liveness import run_lock
from ...ledger.storage.database import LedgerAway
from ...ledger.store import Ledger
from ...ledger.writes import run_control
from ..planning.draft import Draft
from ..processes.engine_handle import EngineProcess
from .follow import Sitting, Watcher, attempts_so_far, sit_embedded, sit_on_cluster
from .lock_and_recover import Held, Notify, check_reask, checked_name, holding, known_prices, plan_and_start, restart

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

    def run(self, source: GridSource, options: GridOptions) -> Sitting:
        planned = _planned(self.db, source, options, self._driver(), self.watcher.notice)
        with self._engine() as engine, planned as (held, has_work):
            return self._sit(held, engine) if has_work else Sitting(held.name)

    def resume(self, name: str | None, budget_pico: int | None = None, reask: Collection[str] = ()) -> Sitting:
        check_reask(reask)
        with self._engine() as engine, Ledger(self.db) as ledger:
            name = ledger.find(name).name
            with holding(ledger, name, self._driver(), read_environment(), self.watcher.notice) as held:
                return self._sit(held, engine) if restart(held, budget_pico, reask) else Sitting(name)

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

    def _sit(self, held: Held, engine: EngineProcess | None) -> Sitting:
        before = attempts_so_far(held.ledger, held.name)
        if engine is None:
            sitting = sit_on_cluster(held, self.broker or "", self.watcher, self.catch_signals)
        else:
            sitting = sit_embedded(held, engine, self.watcher, self.catch_signals)
        with suppress(LedgerAway):
            sitting.new_calls = attempts_so_far(held.ledger, held.name) - before
        return sitting


@contextmanager
def _planned(
    db: str, source: GridSource, options: GridOptions, driver: str, notify: Notify
) -> Iterator[tuple[Held, bool]]:
    env = read_environment()
    grid = load_grid(source, env)
    name = checked_name(grid.name if options.name is None else options.name)
    draft = Draft(grid, env, known_prices(db, name))
    with draft, Ledger(db, create=True) as ledger, holding(ledger, name, driver, env, notify) as held:
        has_work = plan_and_start(held, draft, options.budget_pico, options.limit, options.reuse)
        draft.close()
        yield held, has_work


def submit_grid(db: str, source: GridSource, options: GridOptions, notify: Notify) -> str:
    with _planned(db, source, options, "cluster", notify) as (held, _):
        return held.name


def stop_run(ledger: Ledger, name: str) -> int | None:
    """Ask a run to drain. Returns how many calls are open, or None if it was not running."""
    with ledger.write(name) as books:
        if books.run.state not in run_control.LIVE_STATES or run_lock.is_interrupted(ledger.database, books):
            return None
        run_control.drain(books, "stop")
        if books.run.driver == "cluster":
            run_control.conclude(books)  # no scheduler may be there to do it
        return run_control.open_calls(books)
