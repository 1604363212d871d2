"""`runs` and `status`."""

import signal
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...common.display_text import printable
from ...common.usd import dollars
from ...config.settings import database_url
from ..options import Broker, Db, Json, RunOrBundle
from ..output import console, show, show_json

if TYPE_CHECKING:
    from ...ledger.store import Ledger
    from ...result_types import Overview

_LOOK_SECONDS = 0.25
_LOOKS_PER_CHECK = 4


def runs(db: Db = None, broker: Broker = None, as_json: Json = False) -> None:
    """List the ledger's runs, the latest first."""
    from ...ledger.store import Ledger, NoSuchRun
    from ...reporting.status.snapshot import overviews

    found = []
    try:
        with Ledger(database_url(db)) as ledger:
            found = overviews(ledger)
    except NoSuchRun:
        if db:
            raise
    if as_json:
        show_json(found)
    elif found:
        _print_runs(found)
    else:
        show("No runs yet. Try `gridledger demo`, or start one with `gridledger run GRID`.")


def _print_runs(found: "list[Overview]") -> None:
    from rich.table import Table
    from rich.text import Text

    from ...reporting.status import status_text
    from ..terminal.status_view import STATE_STYLES

    table = Table(box=None, pad_edge=False)
    for heading in ("run", "state"):
        table.add_column(heading, overflow="fold")
    for heading in ("jobs", "US$", "budget", "updated"):
        table.add_column(heading, justify="right", no_wrap=True)
    for run in found:
        table.add_row(
            Text.assemble(printable(run["run"]), (" (simulated)" * run["simulated"], "magenta")),
            Text(printable(status_text.state_of(run)), STATE_STYLES.get(run["state"], "")),
            f"{status_text.jobs_ended(run):,}/{run['jobs']['total']:,}",
            dollars(run["cost"]["known_usd"]),
            dollars(run["cost"]["budget_usd"]),
            f"{datetime.fromisoformat(run['updated_at']).astimezone():%Y-%m-%d %H:%M}",
        )
    console().print(table)


def status(
    run: RunOrBundle = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow the run until it ends or stops.")] = False,
    db: Db = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Show a run's progress, money and rate limits, model by model."""
    from ...ledger.audit.open_run_or_bundle import bundle_at, open_source

    with open_source(database_url(db), run) as (ledger, name):
        was_interrupted = False
        if watch:
            try:
                _follow(ledger, name, as_json)
            except KeyboardInterrupt:
                was_interrupted = True
        _print_status(ledger, name, db, as_json, is_bundle=bool(bundle_at(database_url(db), run)))
    if was_interrupted:
        raise typer.Exit(128 + signal.SIGINT)


def _follow(ledger: "Ledger", name: str, as_json: bool) -> None:
    from ...ledger.storage.database import LedgerAway
    from ..terminal.progress import Progress

    with Progress(sys.stderr if as_json else sys.stdout) as progress:
        is_away = False
        while not progress.is_gone:
            try:
                if not _is_going_on(ledger, name):
                    return
                is_away = False
            except LedgerAway as away:
                if not is_away:
                    progress.notice(f"{away} Still trying.")
                is_away = True
            for _ in range(_LOOKS_PER_CHECK):
                if not is_away:
                    with suppress(LedgerAway):
                        progress.look(ledger, name)
                time.sleep(_LOOK_SECONDS)


def _is_going_on(ledger: "Ledger", name: str) -> bool:
    from ...ledger.liveness import run_lock
    from ...ledger.states import LIVE_STATES

    with ledger.read(name) as books:
        if books.run.state == "planned":
            return run_lock.is_held(ledger.database, name)
        return books.run.state in LIVE_STATES and not run_lock.is_interrupted(ledger.database, books)


def _print_status(ledger: "Ledger", name: str, db: str | None, as_json: bool, is_bundle: bool) -> None:
    from ...ledger.states import LIVE_STATES
    from ...reporting.status.snapshot import status

    with ledger.read(name) as books:
        found = status(ledger.database, books)
        if as_json:
            show_json(found)
            return
        from ...reporting.next_steps import Commands, advice
        from ..terminal.status_view import render_status

        console().print(render_status(found, console().width), no_wrap=True, overflow="crop")
        if found["state"] in LIVE_STATES:
            parked = [model for model in found["models"] if model["state"] == "parked" and model["remedy"]]
            lines = [f"{model['name']}: {model['remedy']}" for model in parked]
        else:
            lines = [] if is_bundle else advice(books, found, Commands(name, db))
    if lines:
        show("\n".join(["", *lines]))
