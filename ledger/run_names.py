"""Runs that follow one another under numbered names: weekly, weekly-2, weekly-3."""

import re
from collections.abc import Collection

from sqlalchemy import select

from .storage.row_io import Sql, table_of
from .tables import Run

_NUMBERED = re.compile(r"(.+)-([1-9][0-9]{0,5})")


def run_names(sql: Sql) -> list[str]:
    return list(sql.execute(select(table_of(Run).c.name)).scalars())


class Series:
    def __init__(self, name: str, taken: Collection[str]) -> None:
        """A number belongs to the name itself, as in gpt-4, unless a run has the name without it."""
        numbered = _NUMBERED.fullmatch(name)
        self._first = numbered[1] if numbered and numbered[1] in taken else name
        later = (found for each in taken if (found := _NUMBERED.fullmatch(each)) and found[1] == self._first)
        self._names = {int(found[2]): found[0] for found in later} | ({1: self._first} if self._first in taken else {})

    @property
    def names(self) -> list[str]:
        """The oldest first."""
        return [self._names[number] for number in sorted(self._names)]

    @property
    def next(self) -> str:
        return f"{self._first}-{max(self._names) + 1}" if self._names else self._first
