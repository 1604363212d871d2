"""Connections and transactions, on SQLite and PostgreSQL."""

import operator
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, Engine, NullPool, StaticPool, create_engine, event, exc, make_url
from tenacity import retry, retry_if_exception_message, stop_after_delay, wait_fixed

from ...common.display_text import printable
from ...common.errors import STOPPED_EARLY, GridledgerError, InputError
from ...config.settings import lease_seconds
from .file_reader import FileReader, is_writable, open_reader
from .file_watch import FileWatch
from .one_host import Claim, other_host
from .row_io import Sql

_BUSY_SECONDS = 5
_LOCK_TIMED_OUT = "55P03"
_BRIEF = "gridledger writer"
# PostgreSQL's own idle limit misses a client that freezes in the middle of a batch of statements.
_EVICT_FROZEN_WRITERS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = '{_BRIEF}'
      AND wait_event_type = 'Client' AND state_change < clock_timestamp() - %(millis)s * interval '1 millisecond'
"""


class LedgerUnavailable(GridledgerError):
    """The database is locked, read-only, full or out of reach. A commit that raises this may still have happened."""


class LedgerGone(LedgerUnavailable):
    """A SQLite ledger's files were deleted, moved or replaced. For this process it does not come back."""

    exit_status = STOPPED_EARLY


class Database:
    def __init__(self, url: str, *, read_only: bool = False, scratch: bool = False) -> None:
        """A scratch database gives up durability."""
        self.url = _parse(url)
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self.name = str(self.path or self.url.set(drivername="postgresql", query={}).render_as_string())
        self.read_only = read_only
        self._watch: FileWatch | None = None
        self._claim: Claim | None = None
        if self.path is None:
            self._engine = _postgres(self.url)
        elif read_only:
            self._engine = _sqlite_for_reading(self.url, self.path)
        elif self.path.exists() and not is_writable(self.path):
            raise self._unavailable("it is read-only")
        else:
            self._engine = _sqlite(self.url, scratch)
        # A frozen process must lose its lock on a run well before its lease runs out.
        self._lock_millis = round(1000 * min(max(lease_seconds() / 3, 2), 10))
        # SQLite waits for locks and fsync without yielding, so a gevent process sets this to use a native thread.
        self.wait_with: Callable[[Callable[[], Any]], Any] = operator.call

    def close(self) -> None:
        self._engine.dispose()
        if self._watch:
            self._watch.close()
        if self._claim:
            self._claim.close()

    def claim(self) -> None:
        """Before the first write: makes a new file for its owner alone, and keeps other hosts out until `close`."""
        if self.path:
            self._refuse_a_second_host()
            with suppress(OSError):  # SQLite gives its other files the same mode
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
            with suppress(OSError):  # a full disk must not keep a run from being deleted
                self._claim = Claim(self.path)
            self._refuse_a_second_host()  # it may have come at the same moment

    def _refuse_a_second_host(self) -> None:
        if self.path and (host := other_host(self.path)):
            raise LedgerUnavailable(
                f"The ledger at {self.name} is in use on another host, {printable(host)}, and SQLite would be damaged "
                "by two. Give this command there, wait for it to finish, or share a PostgreSQL ledger with --db."
            )

    def watch_files(self) -> None:
        """From now on, no transaction succeeds unless it went to the files that bear the ledger's name."""
        if self.path:
            with self._explaining():
                self._watch = FileWatch(self.path)

    def gone(self) -> LedgerGone | None:
        loss = self._watch and self._watch.loss()
        return LedgerGone(f"The ledger at {self.name} is gone: {loss} while in use.") if loss else None

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        """One consistent snapshot."""
        begin = "BEGIN" if self.path else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._transaction(begin) as connection:
            raw = connection.connection.driver_connection
            if isinstance(raw, FileReader):
                raw.take_snapshot()
            try:
                yield Sql(connection)
            finally:
                if isinstance(raw, FileReader) and raw.is_torn():
                    raise LedgerUnavailable(
                        f"The ledger at {self.name} was written to while it was being read. Try again."
                    )

    @contextmanager
    def writing(self, *, patient: bool = False) -> Iterator[Sql]:
        """Durable once the block has ended. A patient transaction may pause for long between its statements."""
        if self.read_only:
            raise GridledgerError(f"The ledger at {self.name} was opened only for reading, and cannot be written to.")
        if self.path:
            with self._transaction(None) as connection:
                driver: Any = connection.connection.driver_connection
                if not _began_at_once(driver):
                    self.wait_with(lambda: driver.execute("BEGIN IMMEDIATE"))
                yield Sql(connection)
                self.wait_with(driver.commit)
            if gone := self.gone():
                raise gone
        else:
            with self._transaction(self._begin_writing(patient)) as connection:
                yield Sql(connection)
                connection.exec_driver_sql("COMMIT")

    @contextmanager
    def session(self) -> Iterator[Sql]:
        """A connection outside the pool and outside any transaction, closed with the block."""
        with self._explaining(), self._connect("SELECT 1") as connection:
            connection.detach()
            yield Sql(connection)

    def _begin_writing(self, patient: bool) -> str:
        if patient:
            return "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0"
        return (
            f"BEGIN; SET LOCAL application_name = '{_BRIEF}'; SET LOCAL lock_timeout = {self._lock_millis}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {self._lock_millis}"
        )

    def now(self, sql: Sql) -> float:
        """The one clock that all of a ledger's processes share."""
        if sql.is_sqlite:
            return time.time()
        return float(sql.connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[Connection]:
        if gone := self.gone():
            raise gone
        if not self._claim:
            self._refuse_a_second_host()
        driver: Any = self._engine.dialect.dbapi
        with self._explaining(), self._connect(begin) as connection:
            raw: Any = connection.connection.driver_connection
            try:
                yield connection
            finally:
                with suppress(driver.Error):
                    raw.rollback()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        driver: Any = self._engine.dialect.dbapi
        try:
            yield
        except (exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            if isinstance(cause, driver.IntegrityError | driver.DataError):
                raise
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            if getattr(cause, "sqlstate", None) == _LOCK_TIMED_OUT:
                self._evict_frozen_writers()
                reason = "another process has kept a run locked"
            raise self.gone() or self._unavailable(reason) from None

    def _unavailable(self, reason: str) -> LedgerUnavailable:
        return LedgerUnavailable(
            f"The ledger at {self.name} cannot be used: {reason}. {_remedy(reason, self.read_only)}"
        )

    def _connect(self, begin: str | None, *, may_be_stale: bool = True) -> Connection:
        """After a restart the pool's connections are dead. The first to be tried shows it, and all are replaced."""
        connection = self._engine.connect()
        try:
            if begin and self.path:
                cast(Any, connection.connection.driver_connection).execute(begin)
            elif begin:
                connection.exec_driver_sql(begin)
        except BaseException as error:
            connection.close()
            if may_be_stale and isinstance(error, exc.DBAPIError) and error.connection_invalidated:
                return self._connect(begin, may_be_stale=False)
            raise
        return connection

    def _evict_frozen_writers(self) -> None:
        with suppress(exc.DBAPIError), self._engine.connect() as connection:
            connection.exec_driver_sql(_EVICT_FROZEN_WRITERS, {"millis": self._lock_millis // 2})


class TemporaryDatabase(Database):
    """SQLite unlinks its file at once, so nothing is left however the process ends. It has one connection."""

    def __init__(self, copy_of: str) -> None:
        super().__init__("temporary", scratch=True)
        self.name = copy_of
        connect = partial(sqlite3.connect, "", check_same_thread=False)
        self._engine = create_engine(self.url, creator=connect, poolclass=StaticPool, **_OPTIONS)
        weakref.finalize(self, self._engine.dispose)

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        """With no transaction, so that threads can share it once it is no longer written to."""
        with self._explaining(), self._connect(None) as connection:
            yield Sql(connection)

    def _unavailable(self, reason: str) -> LedgerUnavailable:
        return LedgerUnavailable(
            f"The ledger at {self.name} is from an earlier release, and a temporary copy of it cannot be read: "
            f"{reason}. Set TMPDIR to a folder with room for it, or migrate it with a command that writes."
        )


def _remedy(reason: str, read_only: bool) -> str:
    if "locked" in reason:
        return "Close the program that holds it open for writing."
    if "deadlock" in reason:
        return "Nothing was written: try again."
    if "permission denied for" in reason or "must be owner" in reason:
        return f"Give --db a role that may {'read' if read_only else 'change'} its tables."
    if any(word in reason for word in ("readonly", "read-only", "unable to open", "permission denied")):
        if read_only:
            return "Make it readable (its -wal and -shm files too), or choose another with --db."
        return "Make it writable (a file's folder too), or choose another with --db."
    if any(word in reason for word in ("full", "I/O", "No space")):
        return "Free some space on its disk."
    if "not a database" in reason or "malformed" in reason:
        return "Restore it from a backup, or choose another with --db."
    return "Check that the server is running and that --db or GRIDLEDGER_DB is right."


def _parse(text: str) -> URL:
    usage = "Give --db as sqlite:///path/to/ledger.db or postgresql://user:password@host/database."
    try:
        url = make_url(text) if "://" in text else URL.create("sqlite", database=text)
    except (exc.ArgumentError, ValueError):
        raise InputError(f"The database URL cannot be read. {usage}") from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        if "@" in f"{url.host}{url.database}":  # the rest of a password, which must not be printed as a host's name
            raise InputError("The database URL cannot be read. Write an @ in its password as %40.")
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"The ledger needs a SQLite file or a PostgreSQL database. {usage}")
    return URL.create("sqlite", database=str(Path(url.database or "").expanduser().resolve()))


# Transactions are begun by hand, since neither driver's own BEGIN is the one we need.
_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True, "pool_reset_on_return": None}


def _sqlite(url: URL, scratch: bool) -> Engine:
    """A connection loses its cache of pages when another one writes, so the latest is the first to be used again."""
    arguments = {"timeout": _BUSY_SECONDS, "check_same_thread": False}
    engine = create_engine(url, connect_args=arguments, max_overflow=-1, pool_use_lifo=True, **_OPTIONS)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA page_size = 8192")
        _choose_journal(connection, "MEMORY" if scratch else "WAL")
        connection.execute(f"PRAGMA synchronous = {'OFF' if scratch else 'FULL'}")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
        connection.execute("PRAGMA cache_size = -8000")
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
        connection.execute("PRAGMA journal_size_limit = 67108864")

    return engine


def _began_at_once(connection: sqlite3.Connection) -> bool:
    """With no hop to another thread, so that the work which is ready is left to be done during the commit's fsync."""
    connection.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):
        connection.execute("BEGIN IMMEDIATE")
    connection.execute(f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}")
    return connection.in_transaction


def _sqlite_for_reading(url: URL, path: Path) -> Engine:
    """Each transaction opens the file anew, since the way to open it changes as writers come and go."""
    return create_engine(url, creator=lambda: open_reader(path, _BUSY_SECONDS), poolclass=NullPool, **_OPTIONS)


@retry(
    retry=retry_if_exception_message(match=".*locked"),
    wait=wait_fixed(0.02),
    stop=stop_after_delay(_BUSY_SECONDS),
    reraise=True,
)
def _choose_journal(connection: Any, mode: str) -> None:
    """Two processes that create one file at once can be refused here with no busy wait."""
    connection.execute(f"PRAGMA journal_mode = {mode}")


def _postgres(url: URL) -> Engine:
    patience = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 20_000}
    arguments = {name: value for name, value in patience.items() if name not in url.query}
    try:
        engine = create_engine(url, connect_args=arguments, pool_size=4, max_overflow=4, pool_timeout=None, **_OPTIONS)
    except ImportError:
        raise InputError("PostgreSQL needs its driver: install gridledger with the `postgres` extra.") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        # "Written before sent" needs a commit to be on disk. Any other setting already waits for that, or more.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        # Every query is written to follow an index, however few rows the planner expects.
        connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off")
        connection.commit()

    return engine
