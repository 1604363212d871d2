"""Results go to stdout; progress, notes and errors to stderr. Outside text is never taken for markup."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ..common.display_text import printable
from ..common.spilled_rows import json_pieces

if TYPE_CHECKING:
    from rich.console import Console

    from ..reporting.render.blocks import Section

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
    sys.stdout.writelines(json_pieces(document))
    sys.stdout.flush()


def show_document(sections: "Sequence[Section]") -> None:
    from ..reporting.render.terminal import Document

    terminal = console()
    if terminal.is_terminal:
        terminal.print(Document(sections))
    else:
        sys.stdout.writelines(f"{line}\n" for line, _ in Document(sections).lines(terminal.width))
        sys.stdout.flush()
