"""The Python API. The engine runs in a process of its own, so these work inside an event loop and patch nothing."""

import os
import time
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from .audit.open_run_or_bundle import read_source
from .audit.verify import Verification
from .common.display_text import say
from .common.errors import InputError
from .common.usd import parse_amount
from .config.settings import broker_url, database_url
from .ledger.store import Ledger
from .result_types import Report, Row

if TYPE_CHECKING:
    from .scheduler.runs.run_and_resume import RunResult

Grid = str | os.PathLike[str] | Mapping[str, Any]
Amount = Decimal | int | float | str
Target = str | os.PathLike[str] | None

_SECONDS_BETWEEN_LINES = 10


def run(
    grid: Grid,
    *,
    name: str | None = None,
    reuse: str | None = None,
    budget: Amount | None = None,
    limit: int | None = None,
    db: str | None = None,
    broker: str | None = None,
    quiet: bool = False,
) -> Report:
    """Plan a grid, or amend its run, and run it. Returns the report, whose `state` says whether it is complete.

    Raises InputError, with nothing sent, for a bad grid. A KeyboardInterrupt drains the run and is then raised again.
    """
    from .scheduler.planning.read_grid import GridOptions
    from .scheduler.runs.run_and_resume import Runner

    if limit is not None and limit < 1:
        raise InputError(f"limit must be 1 or more, not {limit}.")
    options = GridOptions(name, reuse, parse_amount("budget", budget), limit)
    watcher = _Lines(quiet)
    return _conclude(Runner(database_url(db), broker_url(broker), watcher).run(grid, options), db, broker, watcher)


def resume(
    name: str | None = None,
    *,
    budget: Amount | None = None,
    reask: Collection[str] = (),
    db: str | None = None,
    broker: str | None = None,
    quiet: bool = False,
) -> Report:
    """Go on with a run, by default the latest. `budget` is the new total; `reask` names failed outcomes, or judge."""
    from .scheduler.runs.run_and_resume import Runner

    outcomes = [outcome.strip() for outcome in reask.split(",")] if isinstance(reask, str) else reask
    watcher = _Lines(quiet)
    result = Runner(database_url(db), broker_url(broker), watcher).resume(
        name, parse_amount("budget", budget), outcomes
    )
    return _conclude(result, db, broker, watcher)


def report(name: Target = None, *, db: str | None = None) -> Report:
    """What `report --json` prints, for a run or a bundle."""
    from .reporting.build import build_report

    with read_source(database_url(db), _text(name)) as (ledger, books):
        return build_report(ledger.database, books)


def rows(name: Target = None, *, db: str | None = None) -> list[Row]:
    """A row for every job, as `export` writes them. `pandas.json_normalize(rows)` gives a column for each score."""
    from .reporting.job_rows import rows as job_rows

    with read_source(database_url(db), _text(name)) as (_, books):
        return list(job_rows(books))


def verify(
    name: Target = None, *, checkpoint: str | None = None, regrade: Grid | None = None, db: str | None = None
) -> Verification:
    """Audit a run or a bundle. The result is true if it passed, and otherwise names the first bad place."""
    from .scheduler.runs.verify_grades import audit

    return audit(database_url(db), _text(name), checkpoint, regrade)


def _text(name: Target) -> str | None:
    return os.path.abspath(name) if isinstance(name, os.PathLike) else name


class _Lines:
    """Progress as plain lines on stderr."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._shown_at = time.monotonic()

    def notice(self, message: str) -> None:
        if not self._quiet:
            say(message)

    def look(self, ledger: Ledger, run: str) -> None:
        from .reporting.status.snapshot import status

        if not self._quiet and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            with ledger.read(run) as books:
                found = status(ledger.database, books)
            ended, wanted = (sum(model[count] for model in found["models"]) for count in ("ended", "wanted"))
            self.notice(f"{run}: {ended:,} of {wanted:,} jobs, US$ {found['cost']['known_usd']}")


def _conclude(result: "RunResult", db: str | None, broker: str | None, watcher: _Lines) -> Report:
    from .reporting.build import build_report
    from .reporting.next_steps import Commands, advice

    with Ledger(database_url(db), read_only=True) as ledger, ledger.read(result.run) as books:
        found = build_report(ledger.database, books)
        for line in advice(books, found, Commands(result.run, db, broker)):
            watcher.notice(line)
    if result.signal is not None:
        raise KeyboardInterrupt
    return {**found, "new_calls": result.new_calls}
