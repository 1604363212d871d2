"""Rows in and out of one transaction, with Core statements: the ORM would double the cost of a job."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from sqlalchemy import Connection, Executable, Select, Table, bindparam, select, tuple_

from ..tables import Blob, Entry, Row
from . import deltas

R = TypeVar("R", bound=Row)
T = TypeVar("T")

PAGE = 1000
_LONGEST_CHAIN_OF_BASES = 100  # so that a damaged ledger cannot lead round in a circle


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
def _of_run(table: Table) -> Select[Any]:
    return select(table).where(table.c.run_id == bindparam("run"))


@cache
def _all_of_run(table: Table) -> Select[Any]:
    return _of_run(table).order_by(*table.primary_key)


@cache
def _among(table: Table, column: str) -> Select[Any]:
    return _of_run(table).where(table.c[column].in_(bindparam("values", expanding=True)))


@cache
def _page(table: Table) -> Select[Any]:
    key = list(table.primary_key)[1:]
    after = tuple_(*(bindparam(column.name, type_=column.type) for column in key))
    return _all_of_run(table).where(tuple_(*key) > after).limit(PAGE)


_BLOBS = select(table_of(Blob)).where(table_of(Blob).c.sha256.in_(bindparam("values", expanding=True)))
_upserts: dict[tuple[str, type[Row]], tuple[str, Callable[[dict[str, Any]], Any]]] = {}


class Sql:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Any:
        return self.connection.execute(statement, values)

    def rows(self, model: type[R], statement: Executable, values: Mapping[str, Any] | None = None) -> list[R]:
        result = self.connection.execute(statement, values)
        names = tuple(result.keys())
        rows = []
        for found in result.fetchall():
            row = SimpleNamespace()
            vars(row).update(zip(names, found, strict=True))
            rows.append(row)
        return cast(list[R], rows)

    def all(self, model: type[R], run_id: int) -> list[R]:
        return self.rows(model, _all_of_run(table_of(model)), {"run": run_id})

    def among(self, model: type[R], run_id: int, column: str, values: Iterable[Any]) -> list[R]:
        statement = _among(table_of(model), column)
        return [
            row for chunk in chunks(values) for row in self.rows(model, statement, {"run": run_id, "values": chunk})
        ]

    def pages(self, model: type[R], run_id: int) -> Iterator[list[R]]:
        """A run's rows in key order, a page at a time."""
        key = list(table_of(model).primary_key)[1:]
        after: dict[str, Any] = {column.name: -(2**62) if column.type.python_type is int else "" for column in key}
        while page := self.rows(model, _page(table_of(model)), {"run": run_id, **after}):
            after = {name: getattr(page[-1], name) for name in after}
            yield page

    def blobs(self, hashes: Iterable[str], depth: int = 0) -> dict[str, bytes]:
        """Whole. One that cannot be rebuilt from its base is left out, like one that is missing."""
        rows = [row for chunk in chunks(hashes) for row in self.execute(_BLOBS, {"values": chunk}).fetchall()]
        found = {sha256: data for sha256, data, base in rows if base is None}
        if len(found) < len(rows) and depth < _LONGEST_CHAIN_OF_BASES:
            bases = found | self.blobs({base for *_, base in rows if base and base not in found}, depth + 1)
            for sha256, delta, base in rows:
                if base in bases and (data := deltas.unpacked(delta, bases[base])) is not None:
                    found[sha256] = data
        return found

    def save(self, model: type[R], rows: Collection[R]) -> None:
        """Insert or update. Blobs and entries are only ever inserted."""
        if rows:
            statement, parameters = self._upsert(model)
            self.connection.exec_driver_sql(statement, [parameters(vars(row)) for row in rows])

    def _upsert(self, model: type[Row]) -> tuple[str, Callable[[dict[str, Any]], Any]]:
        dialect = self.connection.dialect
        if (dialect.name, model) not in _upserts:
            if dialect.name == "sqlite":
                from sqlalchemy.dialects.sqlite import insert
            else:
                from sqlalchemy.dialects.postgresql import insert
            table = table_of(model)
            statement: Any = insert(table)
            if model is Blob:
                statement = statement.on_conflict_do_nothing()
            elif model is not Entry:
                changing = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
                statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changing)
            compiled = statement.compile(dialect=dialect, column_keys=list(table.c.keys()))
            parameters = itemgetter(*compiled.positiontup) if compiled.positional else dict
            _upserts[dialect.name, model] = str(compiled), parameters
        return _upserts[dialect.name, model]
