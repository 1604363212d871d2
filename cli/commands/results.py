"""`report`, `compare` and `show`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal

import typer

from ...common.display_text import say
from ...common.errors import CHECK_FAILED, InputError
from ...config.settings import database_url
from .. import output
from ..options import (
    AggregateName,
    BaselineName,
    Db,
    FailOnDrop,
    FailUnder,
    Json,
    RunOrBundle,
    View,
    commands_for,
    reading,
)
from ..output import by_ending, destination, json_pieces, refuse_unknown_ending, show_document, show_json

if TYPE_CHECKING:
    from ...ledger.run_state import RunState
    from ...result_types import Report


ReportFormat = Literal["text", "markdown", "html", "json", "latex", "csv", "junit"]
_ENDINGS: dict[str, ReportFormat] = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".tex": "latex",
    ".csv": "csv",
    ".xml": "junit",
}


def report(
    run: RunOrBundle = None,
    form: Annotated[
        ReportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the ending of --out, else text."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it here, in place of stdout.")] = None,
    view: View = None,
    cases: Annotated[
        bool, typer.Option("--cases", help="Add the case-by-model table, and the failed answers.")
    ] = False,
    detail: Annotated[bool, typer.Option("--detail", help="Add every figure for each breakdown value.")] = False,
    split: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Read this breakdown field as a comma-separated list.")
    ] = None,
    baseline: BaselineName = None,
    aggregate: AggregateName = None,
    fail_under: FailUnder = None,
    fail_on_drop: FailOnDrop = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show a run's scores, with their intervals, its failures and its cost."""
    from ...reporting.gates import Gates
    from ...reporting.gather import ReportOptions, gather
    from ...reporting.render.report_sections import full
    from ..own_files import refuse_own_file

    gates, url = Gates(fail_under, fail_on_drop, aggregate, baseline), database_url(db)
    is_by_ending = form is None
    form = form or by_ending(out, _ENDINGS, "json" if as_json else "text")
    if as_json and out is None and form != "json":
        raise InputError(f"--json and --format {form} would both print. Drop one, or add --out.")
    with reading(db, run) as (ledger, state):
        refuse_own_file(out, url, run, ledger, baseline)
        refuse_unknown_ending(out if is_by_ending else None, _ENDINGS)
        found = gather(url, ledger.database, state, ReportOptions(view, cases, split or (), aggregate, baseline))
        commands = commands_for(found["run"], db, run)
        if form in ("latex", "csv") and not found["views"]:
            remedy = f"Add `graders`, then run `{commands.regrade()}`."
            raise InputError(f"{found['run']} has no scores for a table. {remedy}")
        if out is not None or form != "text":
            with destination(out) as file:
                _write(state, found, form, detail, file)
    if out is None and form == "text":
        show_document(full(found, detail=detail, commands=commands))
    if out is not None:
        say(f"Wrote {out}.")
        if as_json:
            show_json(found)
    if failures := gates.failures(found):
        say(commands.filled("\n".join(failures)))
        raise typer.Exit(CHECK_FAILED)


def _write(state: "RunState", found: "Report", form: ReportFormat, detail: bool, file: BinaryIO) -> None:
    from ...reporting.export import write_csv
    from ...reporting.gather import failed_images
    from ...reporting.render import markdown, paper_tables
    from ...reporting.render.report_sections import full
    from ...reporting.render.terminal import Document

    pieces: Iterable[str] = ()
    match form:
        case "junit":
            from ...reporting.render.junit import write_junit

            write_junit(state, found, file)
        case "csv":
            write_csv(paper_tables.csv_rows(found), file)
        case "html":
            from ...reporting.render.html import html_pieces

            pieces = html_pieces(found, failed_images(state, found))
        case "json":
            pieces = json_pieces(found)
        case "markdown":
            pieces = markdown.markdown_lines(full(found, detail=detail))
        case "latex":
            pieces = paper_tables.latex_lines(found)
        case "text":
            pieces = Document(full(found, detail=detail)).lines(output.WIDTH_IN_A_FILE)
    file.writelines(piece.encode() for piece in pieces)


def _run_and_two(db: str, words: list[str], usage: str) -> tuple[str | None, str, str]:
    if len(words) not in (2, 3):
        raise InputError(f"Give two or three names, not {len(words)}: gridledger {usage}")
    if len(words) == 2 and _is_only_a_run(db, words[0]):
        raise InputError(f"{words[0]!r} is a run, so one more name must follow: gridledger {usage}")
    return words[0] if len(words) == 3 else None, words[-2], words[-1]


def _is_only_a_run(db: str, word: str) -> bool:
    """And not also a model of the latest run."""
    from ...audit.open_run_or_bundle import bundle_at
    from ...reporting.find_by_name import find_side

    is_run = False
    with suppress(InputError):
        is_run = bundle_at(db, word) is not None
    with suppress(InputError), reading(db, None) as (ledger, state):
        is_run = is_run or word in [run.name for run in ledger.runs()]
        find_side(state, word)
        return False
    return is_run


def compare(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="[RUN] A B", help="A run or a bundle (default: the latest), and two models or AXIS=VALUE."
        ),
    ],
    view: View = None,
    aggregate: AggregateName = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Compare two models case by case, and say whether the difference is clear."""
    from ...reporting.compare import compare_models
    from ...reporting.render.blocks import with_commands
    from ...reporting.render.comparison_tables import comparison_outline

    run, a, b = _run_and_two(database_url(db), names, "compare [RUN] A B")
    with reading(db, run) as (ledger, state):
        found = compare_models(ledger.database, state, a, b, view, aggregate)
    commands = commands_for(found["run"], db, run).when(found["state"])
    output.show_result(found, as_json, lambda found: with_commands(comparison_outline(found), commands))


def show(
    names: Annotated[
        list[str],
        typer.Argument(metavar="[RUN] MODEL CASE", help="A run or a bundle (default: the latest), a model, a case id."),
    ],
    repeat: Annotated[int, typer.Option(metavar="N", help="Which repeat.")] = 1,
    raw: Annotated[bool, typer.Option("--raw", help="Add the bodies sent and received, and the entries.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show one job: its prompt, attempts, reply, receipts and grades."""
    from ...reporting.export import json_bytes
    from ...reporting.find_by_name import find_job
    from ...reporting.job_detail import job_detail
    from ...reporting.render.blocks import with_commands
    from ...reporting.render.job_sections import job_outline
    from ...reporting.status.snapshot import dead_holders

    run, model, case = _run_and_two(database_url(db), names, "show [RUN] MODEL CASE")
    with reading(db, run) as (ledger, state):
        job = job_detail(state, find_job(state, model, case, repeat), dead_holders(ledger.database, state))
    if as_json:
        with destination(None) as file:
            file.write(json_bytes(job, indent=True) + b"\n")
    else:
        show_document(with_commands(job_outline(job, raw=raw), commands_for(job["run"], db, run)))
