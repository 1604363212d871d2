"""A map on disk, from a key to any number of values, for work that would else hold a whole run in memory."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any


class ScratchIndex:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file, which goes with the connection
        self._db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE kept (key, value); CREATE INDEX keys ON kept (key)"
        )

    def close(self) -> None:
        self._db.close()

    def add(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self._db.executemany("INSERT INTO kept VALUES (?, ?)", ((key, marshal.dumps(value)) for key, value in pairs))

    def values(self, key: str) -> Iterator[tuple[int, Any]]:
        """In the order that they were added, each with the number by which it is removed."""
        rows = self._db.execute("SELECT rowid, value FROM kept WHERE key = ? ORDER BY rowid", (key,))
        return ((number, marshal.loads(value)) for number, value in rows)

    def __contains__(self, key: str) -> bool:
        return next(self.values(key), None) is not None

    def remove(self, number: int) -> None:
        self._db.execute("DELETE FROM kept WHERE rowid = ?", (number,))

    def remove_keys(self, keys: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM kept WHERE key = ?", ((key,) for key in keys))

    def distinct_keys(self) -> Iterator[str]:
        return (key for (key,) in self._db.execute("SELECT DISTINCT key FROM kept"))
