"""Which functions a cluster's worker runs. Anyone who can submit a grid can name any file, so by default none."""

import os
from collections.abc import Mapping
from pathlib import Path

from ...common.errors import InputError
from ...config.specs import Code
from ...ledger.chain import digest

VARIABLE = "GRIDLEDGER_FUNCTIONS"


class Permission:
    def __init__(self, env: Mapping[str, str]) -> None:
        folder = env.get(VARIABLE, "").strip()
        self._folder = Path(os.path.realpath(os.path.expanduser(folder))) if folder else None
        if self._folder and not os.path.isdir(self._folder):
            raise InputError(f"--functions, or {VARIABLE}, must name the folder that holds the functions' files.")

    def covers(self, code: Code) -> bool:
        return self._folder is not None and Path(os.path.realpath(code.path)).is_relative_to(self._folder)


def lack_of(code: Code) -> str:
    """What a worker that may not run this file lists among its missing keys, where the scheduler looks."""
    return f"function:{digest(os.fsencode(code.path))[:16]}"


def how_to_allow(code: Code) -> str:
    return f"`gridledger worker --functions {Path(code.path).parent}`"
