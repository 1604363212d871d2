"""A hash of the data that an object holds, and the databases in memory behind it."""

import functools
import gc
import hashlib
import pickle
import queue
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import CellType, FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import orjson

Namespace = dict[str, Any]

_CONTAINERS = (dict, list, tuple, set, frozenset)
_PYDANTIC_DATA = ("__pydantic_private__", "__pydantic_extra__")
_ONLY_PLAIN = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_SUBCLASS
_CONNECTIONS = {"sqlite3": "Connection", "duckdb": "DuckDBPyConnection"}
_MOST_SEARCHED = 5000  # objects behind one global, the nearest first
_SQLITE_FACTS = ("database_list", "schema_version")
_DUCKDB_TABLES = "SELECT database_name, schema_name, table_name, sql FROM duckdb_tables() "
_DUCKDB_TABLES += "JOIN duckdb_databases() USING (database_name) WHERE path IS NULL ORDER BY ALL"


def fingerprint(value: Any, own_modules: set[str]) -> tuple[bytes, list[Any]]:
    """With the connections that it holds. A client that is made on first use is the same as the None it replaces."""
    if type(value) in (dict, list, tuple):
        with suppress(orjson.JSONEncodeError):  # most large constants are JSON, and this is ten times as fast
            return hashlib.sha256(orjson.dumps(value, option=_ONLY_PLAIN)).digest(), []
    pickler = _Fingerprinter(own_modules)
    with suppress(Exception):  # as when it is nested too deeply: then as far as it was read
        pickler.dump(pickler.data_in(value))
    return pickler.hash.digest(), list(_connections_behind(pickler.passed_over))


class _Fingerprinter(pickle.Pickler):
    """Pickle walks plain data at the speed of C, and asks only about the rest."""

    def __init__(self, own_modules: set[str]) -> None:
        self.hash, self._own = hashlib.sha256(), own_modules
        self.passed_over: list[Any] = []
        self._packages: set[str] = set()  # of the collections so far, whose parts are data too
        sink: Any = SimpleNamespace(write=self.hash.update)
        super().__init__(sink, pickle.HIGHEST_PROTOCOL)

    def reducer_override(self, obj: Any) -> Any:
        # `tuple` stands for any type, and what it holds goes in as its state, so that cycles end.
        return NotImplemented if obj is tuple else (tuple, (), [self._contents(obj)])

    def data_in(self, value: Any) -> Any:
        return (
            value if type(value) in (*_CONTAINERS, str, bytes, bytearray, int, float, bool) else self._contents(value)
        )

    def _contents(self, value: Any) -> Any:
        """None for what is not looked into."""
        kind = type(value)
        if kind is FunctionType:
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            is_own = value.__module__ in self._own
            return [value.__defaults__, value.__kwdefaults__, cells, public(vars(value))] if is_own else None
        if kind is MethodType:
            return value.__self__
        if kind is functools.partial:
            return [value.func, value.args, value.keywords]
        if kind is GeneratorType:
            return value.gi_frame and [value.gi_frame.f_lasti, dict(value.gi_frame.f_locals)]
        if kind is ContextVar:
            return self.data_in(value.get(None))
        if issubclass(kind, type):
            return public(vars(value)) if value.__module__ in self._own else None
        if issubclass(kind, defaultdict):  # to read a missing key adds it
            return {key: item for key, item in value.items() if type(item) not in (*_CONTAINERS, int) or item}
        if issubclass(kind, threading.local):  # where clients are often kept
            return {name: each for name, each in vars(value).items() if self.data_in(each) is not None}
        if issubclass(kind, queue.Queue):
            return value.queue
        if kind.__name__ == "ElementTree":
            return value.getroot()
        if base := next((base for base in _CONTAINERS if issubclass(kind, base)), None):
            return [base(value), _attributes(value) if kind.__module__ in self._own else None]
        return _attributes(value) if kind.__module__ in self._own else self._library_data(value)

    def _library_data(self, value: Any) -> Any:
        """What pickle would save of a collection, an iterator, or an object that is compared by its value.

        A library's other objects, such as clients and loggers, change by themselves and hold nothing of a job.
        """
        kind: Any = type(value)
        package = str(kind.__module__).partition(".")[0]
        is_collection = hasattr(kind, "__len__") or (hasattr(kind, "__getitem__") and hasattr(kind, "__iter__"))
        if is_collection and package not in sys.stdlib_module_names:
            self._packages.add(package)
        with suppress(Exception):  # pickle cannot save it
            if is_collection or package in self._packages or hasattr(kind, "__next__") or _is_a_value(value):
                attributes = getattr(value, "__dict__", ())
                _, *saved = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
                if len(saved) > 1 and saved[1] is attributes:
                    saved[1] = {name: each for name, each in _attributes(value).items() if "cache" not in name}
                return [*saved[:2], *(list(items or ()) for items in saved[2:4])]
        self.passed_over.append(value)
        return None


def _is_a_value(value: Any) -> bool:
    """A query builder's `==` gives an expression. NumPy has a `bool` of its own."""
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and type(value == value).__name__.startswith("bool")


def public(names: Any) -> Namespace:
    """Less what Python keeps there itself, and the modules that an import adds."""
    return {
        name: value
        for name, value in names.items()
        if name in _PYDANTIC_DATA
        or (not str(name).startswith(("__", "_value2member")) and type(value) is not ModuleType)
    }


def _attributes(value: Any) -> Namespace:
    """Less those that a `cached_property`, or a library's like of it, has filled in."""
    kind = type(value)
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    held = {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}
    return {name: each for name, each in public(held).items() if not _is_computed_once(getattr(kind, name, None))}


def _is_computed_once(member: Any) -> bool:
    return hasattr(type(member), "__get__") and not hasattr(type(member), "__set__")


def _connections_behind(level: list[Any]) -> Iterator[Any]:
    """Whatever holds them, such as the pool of an engine or an ORM's session."""
    kinds = tuple(filter(None, (getattr(sys.modules.get(name), kind, None) for name, kind in _CONNECTIONS.items())))
    seen: set[int] = set()
    while kinds and level and len(seen) < _MOST_SEARCHED:
        new = {id(each): each for each in level[:_MOST_SEARCHED] if id(each) not in seen}
        seen.update(new)
        yield from (each for each in new.values() if issubclass(type(each), kinds))
        holders = (each for each in new.values() if not issubclass(type(each), (type, ModuleType, FunctionType)))
        level = gc.get_referents(*holders)


def database_state(connection: Any) -> Any:
    """None while it is empty, and for a file, which is outside the process as any other database is."""
    with suppress(Exception):  # it is closed
        if hasattr(connection, "total_changes"):
            cursor = connection.cursor()
            cursor.row_factory = None
            file, version = (cursor.execute(f"PRAGMA {name}").fetchall()[0][-1] for name in _SQLITE_FACTS)
            return None if file or not (version or connection.total_changes) else [version, connection.total_changes]
        state = []
        for *path, columns in connection.execute(_DUCKDB_TABLES).fetchall():
            table = ".".join('"{}"'.format(name.replace('"', '""')) for name in path)
            rows = connection.execute(f"SELECT count(*), sum(hash(one_row)) FROM {table} AS one_row").fetchall()
            state.append([columns, rows])
        return state or None
    return None
