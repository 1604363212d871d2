"""Results go to stdout or to `--out`; progress, notes and errors to stderr. Outside text is never taken for markup."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from ..common.display_text import printable
from ..common.errors import InputError
from .standard_streams import until_stdout_fails

if TYPE_CHECKING:
    from rich.console import Console

    from ..reporting.render.blocks import Section

WIDTH_IN_A_FILE = 120
F = TypeVar("F")


def console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else WIDTH_IN_A_FILE)


def show(message: str) -> None:
    print(printable(message, lines=True), flush=True)


def json_pieces(document: Any) -> Iterator[str]:
    yield from json.JSONEncoder(indent=2, allow_nan=False).iterencode(document)
    yield "\n"


def show_json(document: Any) -> None:
    sys.stdout.writelines(json_pieces(document))
    sys.stdout.flush()


def show_document(sections: "Sequence[Section]", *, is_brief: bool = False) -> None:
    from ..reporting.render.terminal import Document

    terminal, document = console(), Document(sections, is_brief)
    if terminal.is_terminal:
        terminal.print(document)
    else:
        sys.stdout.writelines(document.lines(terminal.width))
        sys.stdout.flush()


def show_result(found: F, as_json: bool, outline: "Callable[[F], Sequence[Section]]") -> None:
    if as_json:
        show_json(found)
    else:
        show_document(outline(found))


def by_ending(out: Path | None, endings: Mapping[str, F], default: F) -> F:
    return endings.get(out.suffix.lower(), default) if out else default


def refuse_unknown_ending(out: Path | None, endings: Mapping[str, F]) -> None:
    if out and out.suffix and out.suffix.lower() not in endings:
        raise InputError(f"The ending of {out} names no format. Use one of {', '.join(endings)}, or add --format.")


@contextmanager
def destination(out: Path | None) -> Iterator[BinaryIO]:
    """Stdout, or a file that appears whole or not at all."""
    try:
        if out is None:
            with until_stdout_fails():
                yield sys.stdout.buffer
                sys.stdout.buffer.flush()
        elif out.exists() and not out.is_file():  # a pipe or a device; a folder fails here
            with out.open("wb") as file:
                yield file
        else:
            with _replacing(out.resolve()) as file:
                yield file
    except BrokenPipeError:
        pass  # its reader has all that it wants
    except OSError as error:
        raise InputError(f"Cannot write {out or 'to stdout'}: {error.strerror}. Choose another --out.") from None


@contextmanager
def _replacing(out: Path) -> Iterator[BinaryIO]:
    out.parent.mkdir(parents=True, exist_ok=True)
    part = out.with_name(f".gridledger-{os.getpid()}.part")
    try:
        with part.open("wb") as file:
            yield file
        if out.exists():
            part.chmod(out.stat().st_mode)
        part.replace(out)
    finally:
        part.unlink(missing_ok=True)
