"""`verify`, `regrade` and `reconcile`."""

from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from ...common.commands import Commands, with_db
from ...common.display_text import counted, say
from ...common.errors import STOPPED_EARLY
from ...common.usd import parse_amount
from ...config.settings import database_url
from ..options import Db, GridFile, Json, Models, Name, RunName, RunOrBundle, Settings, given_grid, grid_flags, reading
from ..output import show, show_json


def verify(
    run: RunOrBundle = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="SIZE:HASH", help="One that was kept elsewhere. The chain must extend it.")
    ] = None,
    regrade: Annotated[
        Path | None, typer.Option(metavar="GRID", help="Also grade every answer afresh with this grid, and compare.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Audit a run or a bundle, and name the first bad entry."""
    from ...reporting.bundle_report import check_report
    from ...scheduler.runs.verify_grades import audit

    found = audit(database_url(db), run, checkpoint, regrade, check_report)
    if as_json:
        show_json(asdict(found))
    elif not found.ok:
        show(f"FAILED at {found.problem}")
    else:
        show(f"{found.run} verifies: every link, blob and admission, and the totals. Checkpoint {found.checkpoint}")
        if found.report_checked:
            show("Its report.html is what the ledger gives.")
        elif found.report_checked is not None:
            report = Commands(run or "").reading("report")
            show(f"Its report.html was not checked: another version drew it. Read `{report}` in its place.")
        if changed := found.changed_by_rules:
            again = Commands(found.run or "", db, grid=[str(regrade)]).regrade()
            show(
                f"The rules that it was graded under give the recorded scores. They have since been corrected, which "
                f"changes {counted(changed, 'grade')}: see `{again}`."
            )
        elif regrade:
            show(f"Grading every answer afresh with {regrade} gives the recorded scores.")
        if after := found.entries_after_checkpoint:
            later = counted(after, "later entry", "later entries")
            show(f"It extends the checkpoint that you gave, which does not vouch for its {later}.")
        elif checkpoint:
            show("It extends the checkpoint that you gave by 0 entries: that one vouches for the whole chain.")
        else:
            show("A cut tail or a full rewrite shows only against a checkpoint kept elsewhere: add --checkpoint.")
    raise typer.Exit(0 if found.ok else 1)


def regrade(
    grid: GridFile,
    model: Models = None,
    settings: Settings = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. Kept in the ledger and in reports.")] = None,
    name: Name = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Grade stored answers afresh. Uses the grid's present graders and answer key, and calls no model."""
    from ...reporting.build import build_report
    from ...reporting.next_steps import first_grader_error
    from ...scheduler.runs.regrade import regrade_run
    from ..terminal.run_summary import print_report

    given = given_grid(grid, model, settings)
    name = regrade_run(database_url(db), given, name, note, lambda said: say(with_db(said, db)))
    with reading(db, name) as (ledger, state):
        report, error = build_report(ledger.database, state), first_grader_error(state)
    commands = Commands(name, db, grid=[grid, *grid_flags(model, settings)])
    print_report(report, as_json, commands)
    if error:
        answers = counted(report["jobs"]["ungraded"], "answer")
        say(f"Ungraded, not 0: {answers}. The first error: {commands.filled(error)}")
        raise typer.Exit(STOPPED_EARLY)


def reconcile(
    run: RunName = None,
    billed: Annotated[
        str | None, typer.Option(metavar="USD", help="What the provider's bill says that this run cost in all.")
    ] = None,
    settle: Annotated[
        bool, typer.Option("--settle", help="Vouch that --billed is final, and free the unresolved money above it.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Check the ledger's costs against the provider's own figures."""
    from ...ledger.receipt import SHOWN_STATUSES
    from ...ledger.store import Ledger
    from ...reporting.render.number_text import marked
    from ...reporting.status.snapshot import overview
    from ...scheduler.runs.reconcile import reconcile_run

    billed_pico = parse_amount("--billed", billed)
    with Ledger(database_url(db)) as ledger:
        name = ledger.find(run).name
        calls = reconcile_run(ledger, name, billed_pico, say, settle=settle)
        with ledger.read(name) as state:
            found = overview(ledger.database, state)
    if as_json:
        show_json({**found, "calls": asdict(calls)})
        return
    cost = found["cost"]
    if calls.settled:
        show(f"The provider gave the cost of {counted(calls.settled, 'unresolved call')}.")
    if calls.not_found and not cost["billed_final"]:
        show(f"It has no figure yet for {counted(calls.not_found, 'call')}: try again in a few minutes.")
    if calls.cannot_look_up and billed is None:
        show(f"{counted(calls.cannot_look_up, 'unresolved call')} cannot be looked up: give the bill with --billed.")
    if (difference := cost["billed_difference_usd"]) is not None:
        if difference == "0":
            against = "equals the receipts."
        elif difference.startswith("-"):
            against = f"is US$ {difference[1:]} below the receipts. The receipts stand."
        else:
            against = f"is US$ {difference} above the receipts. The difference is unresolved."
        show(f"The bill of US$ {cost['billed_usd']} {against}")
    if cost["billed_final"]:
        show(f"On your word that it is final, US$ {cost['freed_usd']} is freed. US$ {cost['left_usd']} is left.")
    elif billed is not None and Decimal(cost["unresolved_usd"]) > max(0, Decimal(difference or 0)):
        show("More is unresolved than this bill leaves room for. If the bill is final, --settle frees the rest.")
    lines = ", ".join(f"{line} {cost[f'{line}_usd']}" for line in SHOWN_STATUSES)
    show(f"{marked(name, {'simulated': found['simulated']})}, in US$: {lines}. Checkpoint {found['checkpoint']}")
