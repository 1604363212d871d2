"""The end of `run` or `resume`: the report, why the run stopped if it did, and the command that continues it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ...common.display_text import counted, say
from ...common.errors import STOPPED_EARLY
from ...config.settings import database_url
from ...ledger.storage.database import LedgerAway
from ...ledger.store import Ledger
from ...reporting.build import build_report
from ...reporting.next_steps import Commands, advice
from ...result_types import Report
from ..output import console, show_json

if TYPE_CHECKING:
    from ...scheduler.runs.run_and_resume import RunResult


def print_summary(result: "RunResult", db: str | None, broker: str | None, as_json: bool, grid: str = "GRID") -> int:
    """Returns the exit status."""
    state, commands = None, Commands(result.run, db, broker, grid)
    try:
        with Ledger(database_url(db)) as ledger, ledger.read(result.run) as books:
            report: Report = {**build_report(ledger.database, books), "new_calls": result.new_calls}
            state, lines = report["state"], advice(books, report, commands)
        with suppress(OSError):  # after a hang-up there is no terminal to print on
            print_report(report, as_json)
    except LedgerAway as away:
        lines = [str(away), f"Then go on with: {commands.resume()}"]
    say("\n".join([f"{counted(result.new_calls, 'new call')}.", *lines]))
    if result.signal is not None:
        return 128 + result.signal
    return 0 if state == "complete" else STOPPED_EARLY


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        show_json(report)
    else:
        from ...reporting.render.terminal import render_summary

        console().print(render_summary(report))
