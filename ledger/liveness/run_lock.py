"""The OS lock that an embedded engine holds on its run. It dies with its holder, however that ends."""

import fcntl
import os
import socket
from pathlib import Path

from tenacity import Retrying, stop_after_delay, wait_fixed

from ...common.errors import InputError
from ...config.settings import state_folder
from ..books import Books
from ..chain import digest
from ..states import LIVE_STATES
from ..storage.database import Database
from ..tables import WorkerRow
from .worker_leases import live

# A reader holds the lock for an instant, to see whether it is free.
_patiently = Retrying(wait=wait_fixed(0.02), stop=stop_after_delay(0.5), reraise=True)


def side_folder(database: Database) -> Path:
    """Where this machine keeps the files that go with a ledger."""
    if database.path:
        return database.path.with_name(database.path.name + ".files")
    url = database.url
    return state_folder() / digest(f"{url.host}:{url.port}/{url.database}".encode())[:16]


def _lock_path(database: Database, run: str) -> Path:
    return side_folder(database) / f"{digest(run.encode())[:24]}.lock"


def acquire(database: Database, run: str) -> int | None:
    """A descriptor that holds the lock until its last copy is closed, or None if another process has it."""
    path = _lock_path(database, run)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}. Make it writable.") from None
    try:
        _patiently(fcntl.flock, descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_held(database: Database, run: str) -> bool:
    try:
        descriptor = os.open(_lock_path(database, run), os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)


def is_local_engine(database: Database, worker: WorkerRow, run_id: int) -> bool:
    """Whether the run's lock, rather than a lease, tells if this worker lives. A SQLite file is on one machine."""
    return worker.run_id == run_id and (database.path is not None or worker.host == socket.gethostname())


def serving(database: Database, books: Books) -> list[WorkerRow]:
    """The live processes that work on this run."""
    run = books.run
    workers = live(books.sql, books.now)
    if run.driver == "cluster":
        return [worker for worker in workers if worker.run_id is None]
    engines = [worker for worker in workers if worker.run_id == run.id]
    return [each for each in engines if not is_local_engine(database, each, run.id) or is_held(database, run.name)]


def is_interrupted(database: Database, books: Books) -> bool:
    """The chain says that the run is going on, but its embedded engine is dead."""
    run = books.run
    if run.state not in LIVE_STATES or run.driver == "cluster":
        return False
    return not is_held(database, run.name) and not serving(database, books)
