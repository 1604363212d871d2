"""Rows in and out of one transaction, with Core statements: the ORM would double the cost of a job."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import islice
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import orjson
from sqlalchemy import (
    ARRAY,
    Boolean,
    Column,
    Connection,
    Dialect,
    Executable,
    Select,
    Table,
    bindparam,
    func,
    literal_column,
    select,
    true,
    tuple_,
)

from ..tables import Blob, Entry, Row
from . import deltas

R = TypeVar("R", bound=Row)
T = TypeVar("T")
Query = Select[*tuple[Any, ...]]

PAGE = 1000
_BYTES_IN_JSON = 8 * 2**20  # of blobs, which double in size there


def table_of(model: type[Row]) -> Table:
    return cast(Any, model).__table__


def chunks(items: Iterable[T], size: int = PAGE) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


@cache
def defaults_of(model: Any) -> dict[str, Any]:
    return {name: field.default for name, field in model.model_fields.items()}


def new_row(model: type[R], **values: Any) -> R:
    """A plain object with the model's columns, which costs a fiftieth of an instance."""
    return cast(R, SimpleNamespace(**(defaults_of(cast(Any, model)) | values)))


@cache
def _of_run(table: Table) -> Query:
    return select(table).where(table.c.run_id == bindparam("run"))


@cache
def _all_of_run(table: Table) -> Query:
    return _of_run(table).order_by(*table.primary_key)


def _in_values(column: Column[Any], dialect: str) -> Any:
    """SQLite is given one JSON list, so that it prepares one statement for lists of any length."""
    if dialect == "sqlite":
        return column.in_(select(literal_column("value")).select_from(func.json_each(bindparam("values"))))
    return column.in_(bindparam("values", expanding=True))


@cache
def _among(table: Table, column: str, dialect: str) -> Query:
    if dialect == "sqlite":
        return _of_run(table).where(_in_values(table.c[column], dialect))
    # PostgreSQL takes a new run to have few rows, and would answer an IN by reading them all. OFFSET keeps each lookup.
    wanted = func.unnest(bindparam("values", type_=ARRAY(table.c[column].type))).table_valued("key").render_derived()
    found = _of_run(table).where(table.c[column] == wanted.c.key).offset(literal_column("0")).lateral()
    return select(found).select_from(wanted.join(found, true()))


@cache
def _page(table: Table) -> Query:
    key = list(table.primary_key)[1:]
    after = tuple_(*(bindparam(column.name, type_=column.type) for column in key))
    return _all_of_run(table).where(tuple_(*key) > after).limit(PAGE)


_blobs = table_of(Blob)


@cache
def _blobs_among(dialect: str) -> Query:
    return select(_blobs).where(_in_values(_blobs.c.sha256, dialect))


@cache
def _blobs_with_bases(dialect: str) -> Query:
    """Subqueries keep each step a lookup by key, however few rows PostgreSQL takes the table to have."""

    def of(row: Any, column: str) -> Any:
        return select(_blobs.c[column]).where(_blobs.c.sha256 == row.c.sha256).scalar_subquery()

    chain = _blobs_among(dialect).with_only_columns(_blobs.c.sha256).cte("chain", recursive=True)
    chain = chain.union(select(of(chain, "base")).where(chain.c.sha256.is_not(None)))
    return select(chain.c.sha256, of(chain, "data"), of(chain, "base"))


@lru_cache(maxsize=256)
def _columns(query: Query) -> tuple[list[str], list[str]]:
    """The names of all, and of the booleans. An attribute is found faster by its interned name."""
    columns = {sys.intern(str(name)): column for name, column in query.selected_columns.items()}
    return [*columns], [name for name, column in columns.items() if isinstance(column.type, Boolean)]


@lru_cache(maxsize=256)
def _compiled(query: Query, dialect: Dialect) -> tuple[str, list[tuple[str, Any]]]:
    """Its text, and each parameter with the value that the query itself gives it."""
    compiled = query.compile(dialect=dialect)
    expanded = compiled.construct_expanded_state(compiled.params)
    return expanded.statement, [*zip(expanded.positiontup or (), expanded.positional_parameters, strict=True)]


class Sql:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._dialect = connection.dialect.name
        self.is_sqlite = self._dialect == "sqlite"
        self._driver: Any = connection.connection.driver_connection

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Any:
        return self.connection.execute(statement, values)

    def tuples(self, query: Query, values: Mapping[str, Any]) -> Sequence[Any]:
        """For a query that is made often. SQLite answers one in less time than SQLAlchemy takes to send it."""
        if not self.is_sqlite:
            return self.connection.execute(query, values).fetchall()
        text, parameters = _compiled(query, self.connection.dialect)
        return self._driver.execute(text, [values.get(name, own) for name, own in parameters]).fetchall()

    def rows(self, model: type[R], query: Query, values: Mapping[str, Any] | None = None) -> list[R]:
        rows, (names, booleans) = [], _columns(query)
        for found in self.tuples(query, values or {}):
            rows.append(row := SimpleNamespace())
            (fields := vars(row)).update(zip(names, found, strict=True))
            for name in booleans:
                if fields[name] is not None:
                    fields[name] = bool(fields[name])
        return cast(list[R], rows)

    def all(self, model: type[R], run_id: int) -> list[R]:
        return self.rows(model, _all_of_run(table_of(model)), {"run": run_id})

    def among(self, model: type[R], run_id: int, column: str, values: Iterable[Any]) -> list[R]:
        query = _among(table_of(model), column, self._dialect)
        return [row for some in self._lists(values) for row in self.rows(model, query, {"run": run_id, "values": some})]

    def _lists(self, values: Iterable[Any]) -> Iterator[Any]:
        """As `_in_values` takes them. Bytes come only from a damaged row, and name none."""
        for some in chunks(dict.fromkeys(values)):
            yield orjson.dumps(some, default=lambda _: None).decode() if self.is_sqlite else some

    def pages(self, model: type[R], run_id: int) -> Iterator[list[R]]:
        """A run's rows in key order, a page at a time."""
        key = list(table_of(model).primary_key)[1:]
        after: dict[str, Any] = {column.name: -(2**62) if column.type.python_type is int else "" for column in key}
        while page := self.rows(model, _page(table_of(model)), {"run": run_id, **after}):
            after = {name: getattr(page[-1], name) for name in after}
            yield page

    def blobs(self, hashes: Iterable[str]) -> dict[str, bytes]:
        """Whole. One that cannot be rebuilt from its base is left out, like one that is missing."""
        wanted = self._blob_rows(_blobs_among(self._dialect), hashes)
        if not (bases := {base for _, base in wanted.values() if base is not None}):
            return {sha256: data for sha256, (data, _) in wanted.items()}
        rows = wanted | self._blob_rows(_blobs_with_bases(self._dialect), bases - wanted.keys())
        return dict(deltas.rebuilt(wanted, lambda sha256: deltas.from_row(*rows[sha256]) if sha256 in rows else None))

    def _blob_rows(self, query: Query, hashes: Iterable[str]) -> dict[str, tuple[bytes, str | None]]:
        rows = (row for some in self._lists(hashes) for row in self.tuples(query, {"values": some}))
        return {sha256: (data, base) for sha256, data, base in rows if data is not None}

    def save(self, model: type[R], rows: Collection[R]) -> None:
        """Insert or update. Blobs and entries are only ever inserted."""
        if not rows:
            return
        values, (statement, parameters) = [*map(vars, rows)], _upsert(table_of(model), self._dialect)
        if self.is_sqlite:
            self._driver.executemany(statement, map(parameters, values))
        # psycopg takes longer over each row's round trip than the server does over a whole list of them.
        elif model is not Blob or sum(len(row["data"]) for row in values) < _BYTES_IN_JSON:
            document = orjson.dumps(values, default=lambda data: f"\\x{data.hex()}").decode()
            self.connection.exec_driver_sql(_upsert_of_json(table_of(model)), (document,))
        else:
            self.connection.exec_driver_sql(statement, [*map(parameters, values)])

    def delete(self, model: type[R], rows: Collection[R]) -> None:
        if rows:
            self.connection.execute(_by_key(table_of(model)), [*map(vars, rows)])


@cache
def _by_key(table: Table) -> Executable:
    return table.delete().where(*(column == bindparam(column.name) for column in table.primary_key))


def _on_conflict(table: Table) -> str:
    if table is table_of(Entry):
        return ""
    if table is table_of(Blob):
        return "ON CONFLICT DO NOTHING"
    changing = ", ".join(f'"{each.name}" = excluded."{each.name}"' for each in table.c if not each.primary_key)
    return f"ON CONFLICT ({_names(table.primary_key)}) DO UPDATE SET {changing}"


def _names(columns: Iterable[Column[Any]]) -> str:
    return ", ".join(f'"{each.name}"' for each in columns)


@cache
def _upsert(table: Table, dialect: str) -> tuple[str, Callable[[dict[str, Any]], Any]]:
    marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(table.c))
    statement = f"INSERT INTO {table.name} ({_names(table.c)}) VALUES ({marks}) {_on_conflict(table)}"
    return statement, itemgetter(*table.c.keys())


@cache
def _upsert_of_json(table: Table) -> str:
    rows = f"SELECT {_names(table.c)} FROM json_populate_recordset(NULL::{table.name}, %s::json)"
    return f"INSERT INTO {table.name} ({_names(table.c)}) {rows} {_on_conflict(table)}"
