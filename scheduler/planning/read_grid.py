"""The first step of `plan`, `run` and `submit`: a grid and the flags beside it become a draft for a named run."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common.display_text import printable
from ...common.errors import InputError
from ...config.grid.load import load_grid
from ...config.limits import MAX_NAME_CHARS
from ...ledger.store import Ledger, NoSuchRun
from .draft import Draft, FrozenModels
from .pricing import as_frozen

GridSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class GridOptions:
    name: str | None = None
    reuse: str | None = None
    budget_pico: int | None = None
    limit: int | None = None


def read_grid(db: str, source: GridSource, options: GridOptions, env: Mapping[str, str]) -> tuple[Draft, str]:
    """The draft, which the caller closes, and the run's name."""
    grid = load_grid(source, env)
    name = grid.name if options.name is None else options.name
    if not name.strip() or len(name) > MAX_NAME_CHARS or printable(name) != name:
        raise InputError(f"A run's name is 1 to {MAX_NAME_CHARS} printable characters. Give another with --name.")
    return Draft(grid, env, frozen_models(db, name)), name


def frozen_models(db: str, name: str) -> FrozenModels:
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read(name) as books:
        return {lane.name: as_frozen(books, lane) for lane in books.lanes.values()}
    return {}
