"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The ledger. Default: $GRIDLEDGER_DB, or sqlite:///.gridledger/ledger.db."),
]
Broker = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Redis, to use a cluster. Default: $GRIDLEDGER_BROKER, or the embedded engine."),
]
UnusedBroker = Annotated[str | None, typer.Option(hidden=True)]  # scripts give --broker wherever they give --db
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
GridFile = Annotated[Path, typer.Argument(metavar="GRID", help="The grid file.", show_default=False)]
RunName = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's name. Default: the latest run.")]
RunOrBundle = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's name, or a bundle's folder. Default: the latest run.")
]
