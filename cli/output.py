"""Results go to stdout; progress, notes and errors to stderr. Outside text is never taken for markup."""

import json
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from ..common.display_text import printable

if TYPE_CHECKING:
    from rich.console import Console

WIDTH_IN_A_FILE = 120


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else WIDTH_IN_A_FILE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(message: str) -> None:
    print(printable(message, lines=True), flush=True)


def show_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), flush=True)
