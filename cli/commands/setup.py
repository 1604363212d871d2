"""`demo`, `benchmarks`, `init` and `plan`."""

import os
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

from ...common.commands import Commands
from ...common.display_text import say
from ...common.errors import InputError
from ...common.usd import parse_amount
from ...config.settings import database_url
from ..options import Budget, Db, GridFile, Json, Limit, Models, Name, Settings, Until, given_grid
from ..output import show, show_json, show_result
from .run import runner_with_progress


def demo(
    race: Annotated[bool, typer.Option("--race", help="Run only the race, and keep it in the ledger.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Run a bundled suite, and then a race, on simulated models: no key, no network."""
    from ..demo_grid import demo_grid

    if race:
        raise typer.Exit(_race(db, as_json))
    say("PixRecon on five simulated models, one of them also with a tool, scored by its rules and by a judge.")
    say("The judge is simulated too. Nothing leaves this machine, and no money is real.")
    status, commands = _run_demo(demo_grid(), db, as_json)
    if not status and not as_json:
        with tempfile.TemporaryDirectory(prefix="gridledger-demo-") as scratch:  # the suite stays the latest run
            status = _race(f"sqlite:///{scratch}/ledger.db", as_json)
        say("That race was not kept: `gridledger demo --race` keeps one.")
    say(f"Next, `{commands.reading('report')}` shows all of the suite, and `{commands.reading('verify')}` audits it.")
    say("For a grid of your own: `gridledger init`.")
    raise typer.Exit(status)


def _race(db: str | None, as_json: bool) -> int:
    from ..demo_grid import RACE_CASES, race_grid

    say(f"A race: with `until: best`, five simulated models take {RACE_CASES:,} sums only until the best is known.")
    return _run_demo(race_grid(), db, as_json)[0]


def _run_demo(simulated: AbstractContextManager[Any], db: str | None, as_json: bool) -> tuple[int, Commands]:
    with simulated as grid, runner_with_progress(db, "embedded") as runner:
        from ...scheduler.planning.read_grid import GridOptions
        from ..terminal.run_summary import print_summary

        result = runner.run(grid, GridOptions(fresh=True))
    return print_summary(result, Commands(result.run, db, "embedded"), as_json), Commands(result.run, db)


def benchmarks(as_json: Json = False) -> None:
    """List the benchmarks and suites that run by name."""
    from ...suites.catalog import listed
    from ..terminal.benchmarks_view import benchmarks_outline

    show_result(listed(), as_json, benchmarks_outline)


def init(
    suite: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One that `gridledger benchmarks` lists.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Generates other cases for the suite.")] = None,
    size: Annotated[int | None, typer.Option(min=1, help="How many cases to generate.")] = None,
    long_statements: Annotated[bool, typer.Option("--long-statements", help="pixrecon: add 200-line ones.")] = False,
    as_json: Json = False,
) -> None:
    """Write a starter grid, or a benchmark's, into this folder."""
    from importlib.resources import files

    from ...suites.by_name import known_name
    from ...suites.catalog import DEFAULT_SEED, suite_files

    if suite is not None:
        seed = DEFAULT_SEED if seed is None else seed
        texts = suite_files(known_name(suite) or suite, seed=seed, size=size, long_statements=long_statements)
    elif seed is not None or size is not None or long_statements:
        raise InputError("--seed, --size and --long-statements are for a suite, as in `gridledger init pixrecon`.")
    else:
        starter = files(__package__ or "") / "starter"
        texts = {name: (starter / name).read_text(encoding="utf-8") for name in ("grid.yaml", "cases.csv")}
    if taken := [name for name in texts if os.path.lexists(name)]:
        raise InputError(f"This folder already has {', '.join(taken)}. Nothing was written: use another folder.")
    try:
        for name, text in texts.items():
            Path(name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename} here: {error.strerror}.") from None
    grid, *experiments = (name for name in texts if name.endswith(".yaml"))
    if as_json:
        show_json({"grid": grid, "files": list(texts), "experiments": experiments})
    else:
        show(f"Wrote {', '.join(texts)}. Choose your models in {grid}, then:")
        show(f"  gridledger plan {grid}    # checks it and shows the worst-case cost\n  gridledger run {grid}")
        if experiments:
            show(f"To compare two conditions on the same cases, run {' or '.join(experiments)} in the same way.")


def plan(
    grid: GridFile,
    model: Models = None,
    settings: Settings = None,
    name: Name = None,
    budget: Budget = None,
    limit: Limit = None,
    until: Until = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Check a grid, and show its jobs and worst-case cost. Calls no model."""
    from ...scheduler.planning.preview import preview
    from ...scheduler.planning.read_grid import GridOptions
    from ..terminal.plan_view import plan_outline

    given = given_grid(grid, model, settings)
    options = GridOptions(name, None, parse_amount("--budget", budget), limit, until=until)
    show_result(preview(database_url(db), given, options), as_json, plan_outline)


def schema() -> None:
    """Print the grid file's JSON Schema, for editors."""
    from ...config.grid.schema import grid_json_schema

    show_json(grid_json_schema())
