"""`run`, `submit`, `resume` and `stop`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ...common.commands import Commands
from ...common.display_text import counted, say
from ...common.usd import parse_amount
from ...config.settings import broker_url, database_url
from ..options import (
    AggregateName,
    BaselineName,
    Broker,
    Budget,
    Db,
    FailOnDrop,
    FailUnder,
    GridFile,
    Json,
    Limit,
    Models,
    Name,
    RunName,
    Settings,
    Until,
    given_grid,
    grid_flags,
    reading,
)
from ..output import show, show_json

if TYPE_CHECKING:
    from ...scheduler.runs.run_and_resume import Runner

Reuse = Annotated[
    str | None, typer.Option(metavar="RUN", help="Adopt the answers that this run or bundle got to identical requests.")
]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Take the next free name (weekly-2), and send every request anew.")
]
Fork = Annotated[bool, typer.Option("--fork", help="Take the next free name, and reuse what is identical.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress. Notes and results still come.")]
Reask = Annotated[
    str | None,
    typer.Option(
        metavar="OUTCOMES",
        help="Send and pay again: lost,timeout,provider_error,prompt_cut,user_failed, or judge for missing verdicts.",
    ),
]


def _outcomes(reask: str | None) -> list[str]:
    return [] if reask is None else [outcome.strip() for outcome in reask.split(",")]


def run(
    grid: GridFile,
    model: Models = None,
    settings: Settings = None,
    name: Name = None,
    reuse: Reuse = None,
    fresh: Fresh = False,
    fork: Fork = False,
    budget: Budget = None,
    limit: Limit = None,
    until: Until = None,
    reask: Reask = None,
    baseline: BaselineName = None,
    aggregate: AggregateName = None,
    fail_under: FailUnder = None,
    fail_on_drop: FailOnDrop = None,
    quiet: Quiet = False,
    db: Db = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Plan a grid, or amend its run, and run it to the end."""
    budget_pico = parse_amount("--budget", budget)
    with runner_with_progress(db, broker, quiet=quiet) as runner:
        from ...reporting.gates import Gates
        from ...reporting.gates_before_paying import check_grid
        from ...scheduler.planning.read_grid import GridOptions
        from ..terminal.run_summary import print_summary

        given = given_grid(grid, model, settings)
        gates = Gates(fail_under, fail_on_drop, aggregate, baseline)
        check = partial(check_grid, runner.db, gates)
        options = GridOptions(name, reuse, budget_pico, limit, fresh, fork, _outcomes(reask), check, until)
        result = runner.run(given, options)
    commands = Commands(result.run, db, broker, [grid, *grid_flags(model, settings)], given.lacks_budget)
    raise typer.Exit(print_summary(result, commands, as_json, gates))


def resume(
    run: RunName = None,
    budget: Budget = None,
    reask: Reask = None,
    baseline: BaselineName = None,
    aggregate: AggregateName = None,
    fail_under: FailUnder = None,
    fail_on_drop: FailOnDrop = None,
    quiet: Quiet = False,
    db: Db = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Continue a run from the ledger. No grid or case file is needed."""
    budget_pico = parse_amount("--budget", budget)
    with runner_with_progress(db, broker, quiet=quiet) as runner:
        from ...reporting.gates import Gates
        from ...reporting.gates_before_paying import check_run
        from ..terminal.run_summary import print_summary

        gates = Gates(fail_under, fail_on_drop, aggregate, baseline)
        result = runner.resume(run, budget_pico, _outcomes(reask), partial(check_run, runner.db, gates))
    raise typer.Exit(print_summary(result, Commands(result.run, db, broker), as_json, gates))


@contextmanager
def runner_with_progress(db: str | None, broker: str | None, *, quiet: bool = False) -> Iterator["Runner"]:
    """The engine is started before the slow imports, so that it makes its own at the same time."""
    from ...scheduler.processes.engine_handle import EngineProcess

    url = broker_url(broker)
    with nullcontext() if url else EngineProcess() as engine:
        from ...scheduler.runs.run_and_resume import Runner
        from ..terminal.progress import Progress

        with Progress(quiet=quiet, db=db, broker=broker) as progress:
            yield Runner(database_url(db), url, progress, catch_signals=True, engine=engine)


def submit(
    grid: GridFile,
    model: Models = None,
    settings: Settings = None,
    name: Name = None,
    reuse: Reuse = None,
    fresh: Fresh = False,
    fork: Fork = False,
    budget: Budget = None,
    limit: Limit = None,
    until: Until = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Plan a grid and leave its run to the cluster's scheduler."""
    from ...reporting.gates import Gates
    from ...reporting.gates_before_paying import check_grid
    from ...reporting.status.snapshot import status
    from ...scheduler.planning.read_grid import GridOptions
    from ...scheduler.runs.run_and_resume import submit_grid

    check = partial(check_grid, database_url(db), Gates())
    options = GridOptions(name, reuse, parse_amount("--budget", budget), limit, fresh, fork, (), check, until)
    submitted = submit_grid(database_url(db), given_grid(grid, model, settings), options, say)
    with reading(db, submitted) as (ledger, state):
        found = status(ledger.database, state)
    if found["state"] == "running":
        for role in {"scheduler", "worker", "grader"} - {worker["role"] for worker in found["workers"]}:
            say(f"No {role} is live, so the run will wait for one. Start `gridledger {role}`.")
    if as_json:
        show_json(found)
    elif found["state"] == "running":
        show(f"Submitted {submitted}. Follow it with: {Commands(submitted, db).reading('status', '--watch')}")
    else:
        show(f"{submitted} has nothing left to do.")


def stop(
    run: RunName = None,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Cancel its batches too, and record what comes back.")
    ] = False,
    db: Db = None,
    broker: Broker = None,
    as_json: Json = False,
) -> None:
    """Drain a run from another terminal or machine. It makes no new calls, and open ones finish."""
    from ...ledger.store import Ledger
    from ...reporting.status.snapshot import status
    from ...scheduler.runs.run_and_resume import stop_run

    with Ledger(database_url(db)) as ledger:
        name = ledger.find(run).name
        open_calls = stop_run(ledger, name, cancel=cancel)
        with ledger.read(name) as state:
            batches = len(state.open_batches())
        if was_started := bool(cancel and batches and open_calls is None):
            with runner_with_progress(db, broker) as runner:
                runner.cancel(name)
        with ledger.read(name) as state:
            found = status(ledger.database, state)
    if as_json:
        show_json(found)
        return
    if was_started:
        show(f"{name} has {counted(len(found['batches']), 'batch', 'batches')} open, of {batches:,}.")
    elif open_calls is None:
        show(f"{name} is not running.")
    else:
        show(f"{name} makes no new calls, and stops after its {counted(open_calls, 'open call')}.")
    if batches and not was_started:
        fate = "and stops when what comes back is recorded" if cancel else "to be collected when it resumes"
        show(f"It {'cancels' if cancel else 'leaves'} {counted(batches, 'batch', 'batches')} at the provider, {fate}.")
    if open_calls is not None or (was_started and found["state"] != "complete"):
        show(f"To continue: {Commands(name, db, broker).resume()}")
