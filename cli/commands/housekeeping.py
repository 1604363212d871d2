"""`spend` and `delete`."""

import shlex
from typing import Annotated, Literal

import typer

from ...common.display_text import counted, say
from ...common.errors import InputError
from ...common.usd import parse_amount
from ...config.settings import database_url
from ..options import Db, Json
from ..output import show, show_json, show_result


def spend(
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Only the calls of this month, in UTC.")] = None,
    by: Annotated[
        Literal["run", "model", "day"], typer.Option(case_sensitive=False, help="What the rows are.")
    ] = "run",
    cap: Annotated[
        str | None, typer.Option(metavar="USD", help="Set a monthly cap on all the ledger's runs; none lifts it.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what all runs have cost, the deleted ones too, or set a monthly cap."""
    from ...ledger.shared.monthly_cap import set_cap
    from ...ledger.store import Ledger
    from ...reporting import spend as spending

    spending.check_month(month)
    cap_pico = _parse_cap(cap)
    with Ledger(database_url(db), create=cap_pico is not None, read_only=cap is None) as ledger:
        if cap is not None:
            set_cap(ledger.database, cap_pico)
        found = spending.spend(ledger, month, by)
    show_result(found, as_json, spending.spend_outline)


def _parse_cap(given: str | None) -> int | None:
    try:
        return None if given is None or given.strip().lower() == "none" else parse_amount("--cap", given)
    except InputError as error:
        raise InputError(f"{error} `--cap none` lifts the cap.") from None


def delete(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's name.", show_default=False)],
    yes: Annotated[bool, typer.Option("--yes", help="Confirm it. It cannot be undone.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Remove a run's prompts, answers and entries for good. Its checkpoint and its spend are kept."""
    from ...ledger.store import Ledger
    from ...scheduler.runs.delete import delete_run

    with Ledger(database_url(db), read_only=not yes) as ledger:
        name = ledger.find(run).name
        if not yes:
            copy = f"gridledger export {shlex.quote(name)} --out run.zip"
            raise InputError(f"This would remove {name} and its answers for good. Add --yes. To keep a copy: `{copy}`.")
        found = delete_run(ledger, name, say)
    if not found["wiped"]:
        say("Warning: the ledger was in use, so the text may linger in its files until the next `delete` or VACUUM.")
    if as_json:
        show_json(found)
    else:
        texts = found["shared_blobs"]
        shared = f" Other runs name {counted(texts, 'text')} of it, which stay." if texts else ""
        show(f"Deleted {name}. `spend` still counts its money.{shared} Its last checkpoint: {found['checkpoint']}")
