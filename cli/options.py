"""Arguments and options that several commands share."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from ..common.commands import Commands
from ..config.settings import database_url

if TYPE_CHECKING:
    from ..ledger.run_state import RunState
    from ..ledger.store import Ledger
    from ..scheduler.planning.given_grid import GivenGrid

Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The ledger. Default: $GRIDLEDGER_DB, or sqlite:///.gridledger/ledger.db."),
]
Broker = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Redis, to use a cluster. Default: $GRIDLEDGER_BROKER, or the embedded engine."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
GridFile = Annotated[
    str, typer.Argument(metavar="GRID", help="A grid file, or a benchmark's name.", show_default=False)
]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="PROVIDER/MODEL", help="In place of the grid's models. Repeat it."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key of the grid, as in defaults.temperature=0. Repeat it."),
]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's name. Default: the latest run.")]
RunOrBundle = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's name, or a bundle. Default: the latest run.")
]
View = Annotated[str | None, typer.Option(metavar="NAME", help="One grader's view, in place of the primary one.")]
AggregateName = Annotated[
    str | None, typer.Option("--aggregate", metavar="NAME", help="Judge by this, such as pass@5, in place of the mean.")
]
BaselineName = Annotated[
    str | None,
    typer.Option(
        "--baseline", metavar="OLD", help="Compare with this run or bundle, or with `previous` in its series."
    ),
]
FailUnder = Annotated[
    float | None, typer.Option(metavar="SCORE", help="Exit with 1 if a model scores less, or has no score.")
]
FailOnDrop = Annotated[
    float | None,
    typer.Option(metavar="DROP", help="Exit with 1 if a model has clearly fallen from the baseline by more than this."),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="GOAL", help="Stop once the `best` model is known, or the `gate` is decided. `none` asks every job."
    ),
]
NearMisses = Annotated[
    bool, typer.Option("--near-misses", help="Only answers that scored 0 but hold the expected one.")
]
Name = Annotated[str | None, typer.Option(help="The run's name, in place of the grid's.")]
Budget = Annotated[str | None, typer.Option(metavar="USD", help="The cap for the whole run, resumes included.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="A pilot: N cases, drawn from all over the file.")]


def grid_flags(models: list[str] | None, settings: list[str] | None) -> list[str]:
    given = (("--model", models), ("--set", settings))
    return [word for flag, values in given for value in values or () for word in (flag, value)]


def reading(db: str | None, target: str | None) -> "AbstractContextManager[tuple[Ledger, RunState]]":
    """The run or the bundle that a command is pointed at."""
    from ..audit.open_run_or_bundle import read_source

    return read_source(database_url(db), target)


def commands_for(run: str, db: str | None, target: str | None) -> Commands:
    """`target` is the run or the bundle as it was typed."""
    from ..audit.open_run_or_bundle import bundle_at

    return Commands(run, db, bundle=target if bundle_at(database_url(db), target) else None)


def given_grid(grid: str, models: list[str] | None, settings: list[str] | None) -> "GivenGrid":
    from ..config.grid.edits import parse_setting
    from ..scheduler.planning.given_grid import GivenGrid

    return GivenGrid(grid, models or (), [*map(parse_setting, settings or ())])
