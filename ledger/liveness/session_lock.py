"""A run's advisory lock on PostgreSQL. The server frees it when its holder's connection ends, however that happens.

Holders share it, so that a command and its engine can both hold it, but a newcomer must first get it alone.
"""

import threading

from sqlalchemy import text

from ...config.settings import lease_seconds
from ..storage.database import Database
from ..storage.row_io import Sql

SECONDS_TO_COME_BACK = 2.0  # that a holder is given after its connection has dropped
_CHECK_SECONDS = 0.4

# Advisory locks belong to the database, whose schemas may each hold a ledger.
_KEY = "('x' || left(md5('gridledger run ' || current_schema() || ' ' || :run), 15))::bit(60)::bigint"
_IS_HELD = text(f"""
    SELECT count(*) > 0 FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = {_KEY}
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")
_TAKE_ALONE = text(f"SELECT pg_try_advisory_lock({_KEY})")
_SHARE = text(f"SELECT pg_advisory_lock_shared({_KEY})")
_STOP_EXCLUDING = text(f"SELECT pg_advisory_unlock({_KEY})")
# A holder that is only suspended keeps the lock. One whose machine has gone silent loses it after about a lease.
_SET_PATIENCE = text("""
    SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
        ('idle_session_timeout', '0'), ('tcp_keepalives_idle', :third), ('tcp_keepalives_interval', :third),
        ('tcp_keepalives_count', '2'), ('tcp_user_timeout', :millis)
    ) AS wanted (name, value) USING (name)
""")


def is_held(sql: Sql, run: str) -> bool:
    return sql.execute(_IS_HELD, {"run": run}).scalar_one()


class Taken(Exception):
    """Another process holds the lock."""


class SessionLock:
    def __init__(self, database: Database, run: str, *, alone: bool) -> None:
        self._database, self._run = database, {"run": run}
        self._taken, self._released = threading.Event(), threading.Event()
        self._alone = alone
        self._failure: Exception | None = None
        self._keeper = threading.Thread(target=self._keep, name="run lock", daemon=True)
        self._keeper.start()
        try:
            self._taken.wait()
        except BaseException:
            self._released.set()
            raise
        if self._failure:
            raise self._failure

    def release(self) -> None:
        self._released.set()
        self._keeper.join(SECONDS_TO_COME_BACK)  # the database may hang

    def _keep(self) -> None:
        """Takes the lock again whenever its connection has dropped."""
        while True:
            try:
                self._hold()
            except Exception as error:
                if not self._taken.is_set():
                    self._failure = error
                    self._taken.set()
                    return
            if self._released.wait(_CHECK_SECONDS):
                return

    def _hold(self) -> None:
        term = lease_seconds()
        with self._database.session() as sql:
            sql.execute(_SET_PATIENCE, {"third": str(max(1, round(term / 3))), "millis": str(round(1000 * term))})
            must_be_alone = self._alone and not self._taken.is_set()
            if must_be_alone and not sql.execute(_TAKE_ALONE, self._run).scalar_one():
                raise Taken
            sql.execute(_SHARE, self._run)
            if must_be_alone:
                sql.execute(_STOP_EXCLUDING, self._run)
            self._taken.set()
            while not self._released.wait(_CHECK_SECONDS):
                sql.execute(text("SELECT 1"))
            sql.execute(text("SELECT pg_advisory_unlock_all()"))  # closing frees it too, but a moment later
