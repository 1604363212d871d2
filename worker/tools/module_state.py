"""Notices when a tool changes what its modules hold. One process serves many jobs, and they would all see that."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ...common.user_code import CodeError
from .fingerprint import Namespace, database_state, fingerprint, public


class SharedStateError(CodeError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"it changed {what}, which every job in its process would see. Keep what changes in `job.state`: give the "
            'tool a parameter `job: gridledger.Job`, and write job.state["name"] = value. To load something once, '
            "return it from a function with @functools.cache"
        )


class ModuleState:
    """The globals of one tool's own modules, and what their cached functions have returned in this call."""

    _active: "ModuleState | None" = None

    def __init__(self) -> None:
        self._is_loaded = False
        self._modules: set[str] = set()
        self._seen: list[tuple[Namespace, dict[str, bytes]]] = []
        self._cached: dict[int, tuple[str, Any, bytes]] = {}
        self._databases: dict[Any, tuple[str, Any]] = {}  # by connection: what holds it, and its first state

    def watch(self, namespace: Namespace) -> None:
        if not any(namespace is each for each, _ in self._seen):
            self._modules.add(namespace.get("__name__", ""))
            self._seen.append((namespace, self._fingerprints(namespace) if self._is_loaded else {}))

    def loaded(self) -> None:
        """While they load, modules may fill each other."""
        self._is_loaded = True
        self._seen = [(namespace, self._fingerprints(namespace)) for namespace, _ in self._seen]
        self._watch_duckdb(is_first=True)

    def begin_call(self) -> None:
        ModuleState._active = self

    def end_call(self) -> None:
        """Raises SharedStateError."""
        ModuleState._active, cached, self._cached = None, self._cached, {}
        for namespace, before in self._seen:
            now = self._fingerprints(namespace, is_first=False)
            for name in (name for name in before | now if before.get(name) != now.get(name)):
                raise SharedStateError(_a_global(name, namespace))
        for what, value, before in cached.values():
            if self._fingerprint(value, what, is_first=False) != before:
                raise SharedStateError(what)
        self._watch_duckdb(is_first=False)
        for connection, (what, before) in self._databases.items():
            if database_state(connection) != before:
                raise SharedStateError(what)

    def _fingerprints(self, namespace: Namespace, *, is_first: bool = True) -> dict[str, bytes]:
        named = public(namespace).items()
        return {name: self._fingerprint(value, _a_global(name, namespace), is_first=is_first) for name, value in named}

    def _fingerprint(self, value: Any, what: str, *, is_first: bool = True) -> bytes:
        sha256, connections = fingerprint(value, self._modules)
        for connection in connections:
            self._watch_database(connection, what, is_first=is_first)
        return sha256

    def _watch_database(self, connection: Any, what: str, *, is_first: bool) -> None:
        """One that turns up only after a call must still be empty."""
        if connection not in self._databases:
            self._databases[connection] = what, database_state(connection) if is_first else None

    def _watch_duckdb(self, *, is_first: bool) -> None:
        if duckdb := sys.modules.get("duckdb"):  # which is itself a connection
            self._watch_database(duckdb, "the database of `duckdb.sql`", is_first=is_first)

    @classmethod
    def watch_caches(cls) -> None:
        """Once in a process, before users' code loads. A cache may grow, but what it hands out must not change."""
        lru_cache = functools.lru_cache

        def watched(cached: Any) -> Callable[..., Any]:
            @functools.wraps(cached)
            def function(*arguments: Any, **keywords: Any) -> Any:
                value, self = cached(*arguments, **keywords), cls._active
                if self and cached.__module__ in self._modules and id(value) not in self._cached:
                    what = f"what `{cached.__name__}` has cached"
                    self._cached[id(value)] = what, value, self._fingerprint(value, what)
                return value

            vars(function).update(cache_info=cached.cache_info, cache_clear=cached.cache_clear)
            return function

        def watching(maxsize: Any = 128, typed: bool = False) -> Any:
            def decorate(function: Any, size: int | None = maxsize) -> Any:
                cached, file = lru_cache(size, typed)(function), getattr(function, "__globals__", {}).get("__file__")
                return watched(cached) if file and not is_library(file) else cached

            return decorate(maxsize, 128) if callable(maxsize) else decorate

        functools.lru_cache = watching  # `functools.cache` calls it


def _a_global(name: str, namespace: Namespace) -> str:
    return f"`{name}`, a global of {str(namespace.get('__file__') or 'its module').rpartition('/')[2]}"


def is_library(file: str) -> bool:
    return "-packages/" in file or file.startswith(functools.__file__.rpartition("/")[0] + "/")
