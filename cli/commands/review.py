"""`review`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...common.display_text import counted, say
from ...common.errors import InputError
from ...config.settings import database_url
from ..options import Db, Json, NearMisses, RunOrBundle, reading
from ..output import destination, show, show_json


def review(
    run: RunOrBundle = None,
    out: Annotated[Path | None, typer.Option(metavar="SHEET.csv", help="Write a blind sheet to score.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only N answers, chosen at random.")] = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only answers that this view scored, or only its near misses.")
    ] = None,
    near_misses: NearMisses = False,
    disagree: Annotated[
        tuple[str, str] | None, typer.Option(metavar="VIEW VIEW", help="Only answers that one passes and one fails.")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option("--import", metavar="SHEET", help="Append a filled sheet's scores to the run.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who gave the imported scores.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The imported sheet's, if not UTF-8.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a blind sheet for people to score, or import their scores."""
    from ...reporting.review_sheet import Choice, check_destination, chosen_jobs, write_sheet

    choice = Choice(sample, view, near_misses, disagree)
    if sheet is not None:
        if out is not None or choice != Choice():
            raise InputError(
                "--import reads a whole sheet. Drop --out, --sample, --view, --near-misses and --disagree."
            )
        _import(database_url(db), run, sheet, by or "", encoding, as_json)
        return
    if out is None or by is not None or encoding is not None:
        raise InputError("Give `--out sheet.csv` to write a sheet, or `--import sheet.csv --by NAME` to read one.")
    check_destination(out)
    with reading(db, run) as (_, state):
        name, is_simulated, jobs = state.run.name, bool(state.run.simulated), chosen_jobs(state, choice)
        with destination(out) as file:
            write_sheet(state, jobs, file)
    say(f"Wrote {counted(len(jobs), 'simulated answer' if is_simulated else 'answer')} to {out}.")
    if jobs:
        command = ["gridledger", "review", name, "--import", str(out), "--by", "NAME"]
        say(f"Fill in `score`, from 0 (wrong) to 1 (right), and `note`. Then: {shlex.join(command)}")
    if as_json:
        show_json({"run": name, "simulated": is_simulated, "out": str(out), "jobs": len(jobs)})


def _import(db: str, run: str | None, sheet: Path, by: str, encoding: str | None, as_json: bool) -> None:
    from ...scheduler.runs.import_reviews import import_reviews

    done = import_reviews(db, run, sheet, by, encoding, say)
    if as_json:
        show_json(asdict(done))
        return
    others = {"in place of an earlier one": done.replaced, "more were there already": done.unchanged}
    more = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    show(f"Imported {counted(done.imported, 'score')} by {done.by}{more}. Checkpoint {done.checkpoint}")
    show(f"See the reviewed scores: gridledger report {shlex.quote(done.run)}")
