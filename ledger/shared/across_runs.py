"""How a transaction learns that other runs bear on it, and the lock that then keeps them out.

Locks are taken in one order: the table of runs, one run's row, the ledger's lock, and last the blobs that are inserted.
"""

from typing import NamedTuple

from sqlalchemy import bindparam, func, literal_column, or_, select, text

from ..storage.row_io import Sql, table_of
from ..tables import CapRow, Run, WorkerRow

_runs, _others, _workers = table_of(Run), table_of(Run).alias("others"), table_of(WorkerRow).c
_LIVE = literal_column("('running', 'draining')")  # spelt out, as a partial index needs it

# These ride on the query for a run's row, so that a run with no cap and no limited provider makes no further query.
RIDERS = (
    select(table_of(CapRow).c.cap_pico).scalar_subquery().label("cap_pico"),
    select(func.aggregate_strings(_others.c.limited, " "))
    .where(_others.c.limited != literal_column("''"), _others.c.state.op("IN")(_LIVE))
    .scalar_subquery()
    .label("limited_by_any"),
)
_LOCK = text(f"SELECT extract(epoch FROM clock_timestamp()) FROM pg_advisory_xact_lock({0x677269646C656469})")
_ALIVE = select(_workers.id).where(_workers.lease_until > bindparam("now"))
_SERVED = select(_runs).where(
    _runs.c.state.op("IN")(_LIVE),
    _runs.c.id != bindparam("run"),
    or_(
        (_runs.c.driver != "cluster") & _ALIVE.where(_workers.run_id == _runs.c.id).exists(),
        # Workers make calls with no scheduler, and whatever serves one of a cluster's runs serves them all.
        (_runs.c.driver == "cluster") & (_runs.c.driver == bindparam("asker")),
        (_runs.c.driver == "cluster")
        & _ALIVE.where(_workers.role == "worker").exists()
        & _ALIVE.where(_workers.role == "scheduler").exists(),
    ),
)


class Riders(NamedTuple):
    cap_pico: int | None
    limited: set[str]  # the accounts on which this run, or any that is live, states a limit


def take_riders(run: Run) -> Riders:
    """Leaves the row with its own columns."""
    cap_pico, limited = (vars(run).pop(each.name, None) for each in RIDERS)  # pyright: ignore
    return Riders(cap_pico, {*(limited or "").split(), *run.limited.split()})


def lock_ledger(sql: Sql) -> float:
    """On PostgreSQL, until the transaction ends. Returns the time once it is held."""
    return float(sql.execute(_LOCK).scalar_one())


def others_served(sql: Sql, run: Run, now: float) -> list[Run]:
    """The other live runs that some process works for. One that has crashed drops out when its lease ends."""
    return sql.rows(Run, _SERVED, {"run": run.id, "asker": run.driver, "now": now})
