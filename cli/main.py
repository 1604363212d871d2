"""The `gridledger` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from ..common.display_text import say
from ..common.errors import GridledgerError
from .commands import audit, cluster, results, run, serve, setup, simulate, status

app = typer.Typer(
    help="Run grids of LLM calls under a hard budget, never pay twice, and keep books that a stranger can audit.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they print local variables, and those may hold keys
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    setup.demo,
    setup.init,
    setup.plan,
    run.run,
    run.submit,
    run.resume,
    run.stop,
    status.runs,
    status.status,
    results.report,
    results.compare,
    results.show,
    audit.regrade,
    audit.reconcile,
    results.export,
    audit.verify,
    serve.serve,
    cluster.scheduler,
    cluster.worker,
    cluster.grader,
    cluster.health,
    simulate.simulate,
    setup.schema,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gridledger {version('gridledger')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Most of a short command's time goes on imports, and a sixth of that on collecting among objects that all stay.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gridledger")
    except GridledgerError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    finally:
        gc.freeze()
