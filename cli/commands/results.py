"""`report`, `compare`, `show` and `export`."""

import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, TypeVar

import typer

from ...common.display_text import counted, say
from ...common.errors import InputError
from ...config.settings import database_url
from ..options import Db, Json, RunOrBundle, UnusedBroker
from ..output import WIDTH_IN_A_FILE, console, show_json
from ..output_file import destination

if TYPE_CHECKING:
    from ...ledger.books import Books
    from ...ledger.store import Ledger
    from ...reporting.render.blocks import Section
    from ...result_types import Report

F = TypeVar("F", bound=StrEnum)
View = Annotated[str | None, typer.Option(metavar="NAME", help="One grader's view, in place of the primary one.")]

CHECK_FAILED = 1


class ReportFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    HTML = "html"
    JSON = "json"


class ExportFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"
    BUNDLE = "bundle"


_REPORT_ENDINGS = {
    ".md": ReportFormat.MARKDOWN,
    ".html": ReportFormat.HTML,
    ".htm": ReportFormat.HTML,
    ".json": ReportFormat.JSON,
}
_EXPORT_ENDINGS = {".csv": ExportFormat.CSV, ".parquet": ExportFormat.PARQUET}


def report(
    run: RunOrBundle = None,
    form: Annotated[
        ReportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the ending of --out, else text."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it here, in place of stdout.")] = None,
    view: View = None,
    cases: Annotated[bool, typer.Option("--cases", help="Add the case-by-model table, hardest first.")] = False,
    detail: Annotated[bool, typer.Option("--detail", help="Add every figure for each breakdown value.")] = False,
    split: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Read this breakdown field as a comma-separated list.")
    ] = None,
    fail_under: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Exit with 1 if a model scores less, or has no score.")
    ] = None,
    db: Db = None,
    broker: UnusedBroker = None,
    as_json: Json = False,
) -> None:
    """Show a run's scores, with their intervals, its failures and its cost."""
    from ...audit.open_run_or_bundle import read_source

    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under must be a score from 0 to 1, such as 0.9, not {fail_under:g}.")
    form = form or _by_ending(out, _REPORT_ENDINGS, ReportFormat.JSON if as_json else ReportFormat.TEXT)
    if as_json and out is None and form != ReportFormat.JSON:
        raise InputError(f"--json and --format {form} would both print. Drop one, or add --out.")
    with read_source(database_url(db), run) as (ledger, books):
        found = _gather(ledger, books, view, cases, split or [])
        if out is not None:
            with destination(out, ledger) as file:
                file.write(_rendered(found, form, detail))
            say(f"Wrote {out}.")
    if as_json or (out is None and form == ReportFormat.JSON):
        show_json(found)
    elif out is None and form == ReportFormat.TEXT:
        from ...reporting.render.report_sections import full

        _print(full(found, detail=detail))
    elif out is None:
        with destination(None, ledger) as file:
            file.write(_rendered(found, form, detail))
    if fail_under is not None:
        _hold_to(found, fail_under)


def _by_ending(out: Path | None, endings: Mapping[str, F], default: F) -> F:
    return endings.get(out.suffix.lower(), default) if out else default


def _gather(ledger: "Ledger", books: "Books", view: str | None, cases: bool, split: list[str]) -> "Report":
    from ...reporting.build import build_report, only_view
    from ...reporting.compare import case_table
    from ...reporting.find_by_name import find_view, no_such

    for field in split:
        if field not in books.plan()["breakdown"]:
            raise no_such(books, "breakdown by", field, books.plan()["breakdown"])
    chosen = find_view(books, view) if cases or view is not None else None
    found = build_report(ledger.database, books, split=split)
    if view is not None:
        found = only_view(found, view)
    return {**found, "cases": case_table(books, chosen)} if chosen and cases else found


def _rendered(found: "Report", form: ReportFormat, detail: bool) -> bytes:
    from ...reporting.export import json_bytes
    from ...reporting.render.markdown import render_markdown
    from ...reporting.render.report_sections import full
    from ...reporting.render.terminal import Document

    if form == ReportFormat.JSON:
        return json_bytes(found, indent=True) + b"\n"
    if form == ReportFormat.HTML:
        from ...reporting.render.html import render_html

        return render_html(found).encode()
    if form == ReportFormat.MARKDOWN:
        return render_markdown(full(found, detail=detail)).encode()
    return "".join(f"{line}\n" for line, _ in Document(full(found, detail=detail)).lines(WIDTH_IN_A_FILE)).encode()


def _hold_to(found: "Report", least: float) -> None:
    """Retired models are not held to it."""
    failures = [
        f"{model['name']} " + ("has no score" if model["mean_score"] is None else f"scores {model['mean_score']}")
        for view in found["views"][:1]
        for model in view["models"]
        if not model["retired"] and (model["mean_score"] is None or model["mean_score"] < least)
    ]
    if failures or not found["views"]:
        why = "; ".join(failures) or "the grid has no graders, so there are no scores"
        say(f"Failed --fail-under {least:g}: {why}.")
        raise typer.Exit(CHECK_FAILED)


def _print(sections: "Sequence[Section]") -> None:
    from ...reporting.render.terminal import Document

    terminal = console()
    if terminal.is_terminal:
        terminal.print(Document(sections))
    else:
        sys.stdout.writelines(f"{line}\n" for line, _ in Document(sections).lines(terminal.width))
        sys.stdout.flush()


def _run_and_two(words: list[str], usage: str) -> tuple[str | None, str, str]:
    if len(words) not in (2, 3):
        raise InputError(f"Give two or three names, not {len(words)}: gridledger {usage}")
    return words[0] if len(words) == 3 else None, words[-2], words[-1]


def compare(
    names: Annotated[
        list[str], typer.Argument(metavar="[RUN] A B", help="A run or a bundle (default: the latest), and two models.")
    ],
    view: View = None,
    db: Db = None,
    broker: UnusedBroker = None,
    as_json: Json = False,
) -> None:
    """Compare two models case by case, and say whether the difference is clear."""
    from ...audit.open_run_or_bundle import read_source
    from ...reporting.compare import compare_models, comparison_outline
    from ...reporting.find_by_name import find_lane, find_view

    run, a, b = _run_and_two(names, "compare [RUN] A B")
    with read_source(database_url(db), run) as (ledger, books):
        lanes = find_lane(books, a), find_lane(books, b)
        found = compare_models(ledger.database, books, find_view(books, view), *lanes)
    if as_json:
        show_json(found)
    else:
        _print(comparison_outline(found))


def show(
    names: Annotated[
        list[str],
        typer.Argument(metavar="[RUN] MODEL CASE", help="A run or a bundle (default: the latest), a model, a case id."),
    ],
    repeat: Annotated[int, typer.Option(metavar="N", help="Which repeat.")] = 1,
    raw: Annotated[bool, typer.Option("--raw", help="Add the bodies sent and received, and the entries.")] = False,
    db: Db = None,
    broker: UnusedBroker = None,
    as_json: Json = False,
) -> None:
    """Show one job: its prompt, attempts, reply, receipts and grades."""
    from ...audit.open_run_or_bundle import read_source
    from ...reporting.export import json_bytes
    from ...reporting.find_by_name import find_job
    from ...reporting.job_detail import job_detail, job_outline

    run, model, case = _run_and_two(names, "show [RUN] MODEL CASE")
    with read_source(database_url(db), run) as (ledger, books):
        job = job_detail(books, find_job(books, model, case, repeat))
    if as_json:
        with destination(None, ledger) as file:
            file.write(json_bytes(job, indent=True) + b"\n")
    else:
        _print(job_outline(job, raw=raw))


def export(
    run: RunOrBundle = None,
    form: Annotated[
        ExportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the ending of --out, else jsonl."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Default: stdout, or for a bundle the folder RUN-bundle.")
    ] = None,
    db: Db = None,
    broker: UnusedBroker = None,
    as_json: Json = False,
) -> None:
    """Write a row for every job, or the bundle that lets anyone audit the run."""
    from ...audit.open_run_or_bundle import read_source
    from ...reporting.status.snapshot import overview

    form = form or _by_ending(out, _EXPORT_ENDINGS, ExportFormat.JSONL)
    if out is None and form in (ExportFormat.CSV, ExportFormat.PARQUET) and as_json:
        raise InputError(f"--json and --format {form} would both print. Drop one, or add --out.")
    if out is None and form == ExportFormat.PARQUET and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal. Name a file with --out.")
    with read_source(database_url(db), run) as (ledger, books):
        found = overview(ledger.database, books)
        if form == ExportFormat.BUNDLE:
            out = out or Path(f"{books.run.name.replace('/', '-')}-bundle")
            _write_bundle(ledger, books, out)
        else:
            with destination(out, ledger) as file:
                _write_rows(books, form, file, as_array=as_json and out is None)
    if out is not None:
        jobs, kept = found["jobs"]["total"], {name: found[name] for name in ("run", "state", "simulated", "checkpoint")}
        say(f"Wrote {counted(jobs, 'simulated job' if found['simulated'] else 'job')} to {out}.")
        if form == ExportFormat.BUNDLE:
            say(f"Publish its checkpoint apart from it: {found['checkpoint']}")
        if as_json:
            show_json(kept | {"format": form, "out": str(out), "jobs": jobs})


def _write_bundle(ledger: "Ledger", books: "Books", out: Path) -> None:
    from ...audit.bundle import write_bundle
    from ...reporting.build import build_report
    from ...reporting.render.html import render_html

    write_bundle(books, out, {"report.html": render_html(build_report(ledger.database, books)).encode()})


def _write_rows(books: "Books", form: ExportFormat, file: BinaryIO, *, as_array: bool) -> None:
    from ...reporting.export import LONGEST_CELL, write_csv, write_json, write_jsonl, write_parquet

    if form == ExportFormat.PARQUET:
        write_parquet(books, file)
    elif form == ExportFormat.JSONL:
        (write_json if as_array else write_jsonl)(books, file)
    elif cut := write_csv(books, file):
        say(f"Cells cut to the {LONGEST_CELL:,} characters that Excel holds: {cut:,}. jsonl keeps them whole.")
