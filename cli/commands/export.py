"""`export` and `unpack`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...common.display_text import counted, say
from ...common.errors import InputError
from ...config.settings import database_url
from ..options import Db, Json, NearMisses, RunOrBundle, reading
from ..output import by_ending, destination, refuse_unknown_ending, show, show_json

ExportFormat = Literal["jsonl", "csv", "parquet", "bundle"]
_ENDINGS: dict[str, ExportFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".zip": "bundle",
}


def export(
    run: RunOrBundle = None,
    form: Annotated[
        ExportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the ending of --out, else jsonl."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Default: stdout, or for a bundle the folder RUN-bundle.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this model's rows, or those with AXIS=VALUE.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only jobs that score under 1 in the primary view.")] = False,
    near_misses: NearMisses = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a row for every job, or the bundle that lets anyone audit the run."""
    from ...audit.bundle import REPORT, write_bundle
    from ...reporting.bundle_report import drawn
    from ...reporting.export import write_rows
    from ...reporting.find_by_name import find_side
    from ...reporting.job_rows import rows
    from ...reporting.status.snapshot import overview
    from ..own_files import refuse_own_file

    is_by_ending = form is None
    form = form or by_ending(out, _ENDINGS, "jsonl")
    if out is None and form in ("csv", "parquet") and as_json:
        raise InputError(f"--json and --format {form} would both print. Drop one, or add --out.")
    if out is None and form == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal. Name a file with --out.")
    if form == "bundle" and (model or failed or near_misses):
        raise InputError(
            "A bundle holds the whole run, or it would not verify. Drop --model, --failed and --near-misses."
        )
    with reading(db, run) as (ledger, state):
        refuse_own_file(out, database_url(db), run, ledger)
        refuse_unknown_ending(out if is_by_ending else None, _ENDINGS)
        found = overview(ledger.database, state)
        if form == "bundle":
            out, jobs = out or Path(f"{state.run.name.replace('/', '-')}-bundle"), found["jobs"]["total"]
            write_bundle(state, out, {REPORT: drawn(state)})
        else:
            lanes = {lane for name in model or () for lane in find_side(state, name).lanes.values()}
            with destination(out) as file:
                is_array = as_json and out is None
                chosen = rows(state, lanes, only_failed=failed, only_near_misses=near_misses)
                jobs = write_rows(state, chosen, "json" if is_array else form, file)
    if out is not None:
        kept = {name: found[name] for name in ("run", "state", "simulated", "checkpoint")}
        say(f"Wrote {counted(jobs, 'simulated job' if found['simulated'] else 'job')} to {out}.")
        if form == "bundle":
            say(f"Publish its checkpoint apart from it: {found['checkpoint']}")
        if as_json:
            show_json(kept | {"format": form, "out": str(out), "jobs": jobs})


def unpack(
    bundle: Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle, or a run's name.", show_default=False)],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.", show_default=False)],
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a grid, with its cases and graders, that regrades or repeats a run. Runs no code."""
    from ...reporting.unpack import GRID
    from ...reporting.unpack import unpack as write_grid

    with reading(db, bundle) as (_, state):
        found = write_grid(state, folder)
    grid, source = shlex.quote(str(folder / GRID)), shlex.quote(bundle)
    for file in found["missing"]:
        say(f"The run holds only the hash of {file}. Get it from the run's author, and put it in {folder}.")
    if as_json:
        show_json({"grid": str(folder / GRID), **found})
        return
    show(f"Wrote {', '.join(found['files'])} in {folder}.")
    show(f"Read {grid} and any .py file first: they can spend your keys, and run as you. Then:")
    show(f"  gridledger verify {source} --regrade {grid}    # grades the stored answers afresh")
    show(f"  gridledger run {grid} --fork --reuse {source}    # a run of your own, with the same answers")
    show(f"  gridledger run {grid} --fresh --baseline {source}    # sends, and pays for, every request again")
