"""Text for people to read. What comes from users and models is made harmless to a terminal."""

import re
import sys
from contextlib import suppress

# Control characters, direction overrides, line separators and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, lines: bool = False) -> str:
    """Each such character is shown as its escape. With `lines`, line feeds and tabs are kept."""
    kept = "\n\t" if lines else ""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def say(message: str) -> None:
    with suppress(OSError):  # a terminal that has closed must not stop a drain
        print(printable(message, lines=True), file=sys.stderr, flush=True)
