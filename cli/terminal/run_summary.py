"""The end of `run` or `resume`: the report, why the run stopped if it did, and the command that continues it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ...common.commands import Commands
from ...common.display_text import counted, say
from ...common.errors import CHECK_FAILED, STOPPED_EARLY
from ...config.settings import database_url
from ...ledger.storage.database import LedgerUnavailable
from ...reporting.gates import Gates
from ...reporting.gather import closing_report
from ...reporting.render.blocks import with_commands
from ...reporting.render.report_sections import summary
from ...result_types import Report
from ..output import show_document, show_json

if TYPE_CHECKING:
    from ...scheduler.runs.run_and_resume import RunResult


def print_summary(result: "RunResult", commands: Commands, as_json: bool, gates: Gates | None = None) -> int:
    """Returns the exit status."""
    report, gates = None, gates or Gates()
    try:
        report, gates, lines = closing_report(database_url(commands.db), result.run, gates, commands)
        report["new_calls"] = result.new_calls
        with suppress(OSError):  # after a hang-up there is no terminal to print on
            print_report(report, as_json, commands)
    except LedgerUnavailable as error:
        lines = [str(error), f"Then continue with: {commands.resume()}"]
    say("\n".join([f"{counted(result.new_calls, 'new call')}.", *lines]))
    if result.signal is not None:
        return 128 + result.signal
    if report is None or report["state"] != "complete":
        return STOPPED_EARLY
    if failures := gates.failures(report):
        say(commands.filled("\n".join(failures)))
        return CHECK_FAILED
    if gates.are_set and not result.new_calls and any(model["model"] for model in report["models"]):
        remedy = "To test the models as they are, add --fresh."
        say(f"Warning: the gate passed with no new call, on stored answers. {remedy}")
    return 0


def print_report(report: Report, as_json: bool, commands: Commands) -> None:
    if as_json:
        show_json(report)
    else:
        show_document(with_commands(summary(report), commands.when(report["state"])), is_brief=True)
