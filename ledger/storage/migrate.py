"""Brings a database to this version's schema, once, however many processes start together."""

from pathlib import Path

from ...common.errors import InputError
from ..tables import Row
from .database import Database
from .row_io import Sql

REVISIONS = ("0001", "0002", "0003", "0004")  # listed here so that an up-to-date ledger opens without importing Alembic
VERSION_TABLE = "gridledger_version"
_MIGRATION_LOCK = 0x677269646C656467


def revision(database: Database, sql: Sql) -> str | None:
    exists = (
        f"SELECT count(*) FROM sqlite_master WHERE name = '{VERSION_TABLE}'"
        if database.path
        else f"SELECT count(*) FROM pg_tables WHERE tablename = '{VERSION_TABLE}' AND schemaname = current_schema()"
    )
    if not sql.connection.exec_driver_sql(exists).scalar():
        return None
    found = sql.connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if found is not None and found not in REVISIONS:
        raise InputError(
            f"The ledger at {database.name} was written by a newer gridledger (schema {found}; "
            f"this one knows up to {REVISIONS[-1]}). Upgrade gridledger."
        )
    return found


def migrate(database: Database) -> None:
    with database.reading() as sql:
        if revision(database, sql) == REVISIONS[-1]:
            return
    from alembic import command
    from alembic.config import Config

    with database.writing(patient=True) as sql:
        if not database.path:
            sql.connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        found = revision(database, sql)
        if found != REVISIONS[-1]:
            if found and not database.path:
                # Every transaction on a run begins with this table, so taking it first cannot deadlock with one.
                sql.connection.exec_driver_sql("LOCK TABLE runs")
            config = Config(attributes={"connection": sql.connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            command.upgrade(config, "head")
            if not database.path:
                _keep_no_statistics_on_keys(sql)


def _keep_no_statistics_on_keys(sql: Sql) -> None:
    """They are always out of date for a new run, which PostgreSQL would then take for empty and scan at each query."""
    for table in Row.metadata.tables.values():
        if "run_id" in table.primary_key.columns:
            keys = {column.name for key in (table.primary_key, *table.indexes) for column in key.columns}
            changes = ", ".join(f'ALTER "{name}" SET STATISTICS 0' for name in sorted(keys))
            sql.connection.exec_driver_sql(f"ALTER TABLE {table.name} {changes}")
