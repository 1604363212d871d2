"""Lets a reader see an older schema as the present one, without migrating it.

Each query is given a WITH clause that adds the missing columns, filled in as their migration would. Unlike a
view or a copy, that needs no right to write and costs nothing on a large ledger, and a live run stays live.
"""

from typing import Any

from sqlalchemy import Column, Connection, cast, event, inspect, literal

from ..job_numbers import lane_span
from ..tables import Row
from .row_io import defaults_of, table_of

# The others take their defaults.
_DERIVED = {
    ("jobs", "step_lane"): f"number / {lane_span(1)[0]}",
    ("attempts", "lane"): f"job / {lane_span(1)[0]}",
    ("lanes", "replies"): "answered + truncated + empty + filtered",
}


def stand_ins(connection: Connection) -> str:
    """The WITH clause for this database's tables as they are now."""
    dialect, inspector, clauses = connection.dialect, inspect(connection), []
    schema = "main." if dialect.name == "sqlite" else ""  # SQLite would take the bare name for a recursion
    models: list[Any] = Row.__subclasses__()
    tables = inspector.get_table_names()
    for model in models:
        table, defaults = table_of(model), defaults_of(model)
        present = {column["name"] for column in inspector.get_columns(table.name)} if table.name in tables else set()
        if missing := [column for column in table.c if column.name not in present]:
            columns = [f'"{name}"' for name in sorted(present)]
            for each in missing:
                default = None if each.primary_key else defaults[each.name]
                value = _DERIVED.get((table.name, each.name)) or _constant(connection, each, default)
                columns.append(f'{value} AS "{each.name}"')
            source = f"FROM {schema}{table.name}" if present else "WHERE 1 = 0"
            clauses.append(f"{table.name} AS (SELECT {', '.join(columns)} {source})")
    return f"WITH {', '.join(clauses)} " if clauses else ""


def _constant(connection: Connection, column: Column[Any], value: object) -> str:
    constant = cast(literal(value, column.type), column.type)
    return str(constant.compile(connection, compile_kwargs={"literal_binds": True}))


def read_through(connection: Connection, clause: str) -> None:
    """For the rest of this connection's transaction."""

    @event.listens_for(connection, "before_cursor_execute", retval=True)
    def prefix(_connection: Any, _cursor: Any, statement: str, values: Any, *_: Any) -> tuple[str, Any]:
        return clause + statement, values
