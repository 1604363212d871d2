"""Stdout and stderr that never fail a command: what cannot be written is dropped, and the command runs to its end."""

import errno
import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Stream(io.FileIO):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "wb", closefd=False)
        self.was_terminal = self.isatty()
        self.fault: OSError | None = None
        self.stops_the_writer = False

    def write(self, data: Any, /) -> int:
        try:
            while self.fault is None:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # another program left it non-blocking
        except OSError as error:
            self.fault = error
        if self.stops_the_writer:
            self.stops_the_writer = False
            raise self.fault
        return len(data)


_guarded: dict[str, _Stream] = {}


def guard() -> None:
    # The next file to be opened would take a closed one's number, and be written to by mistake.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        old = getattr(sys, name)
        if old is getattr(sys, f"__{name}__"):  # not one that a caller has put in its place
            _guarded[name] = _Stream(descriptor)
            encoding, by_line = (old.encoding, old.line_buffering or old.write_through) if old else ("utf-8", False)
            buffer = io.BufferedWriter(_guarded[name])
            setattr(sys, name, io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=by_line))


@contextmanager
def until_stdout_fails() -> Iterator[None]:
    """Ends the block there, so that `export | head` does not work through every row."""
    stdout = _guarded.get("stdout")
    if stdout is None:
        yield
        return
    stdout.stops_the_writer = True
    try:
        yield
    except OSError:
        if stdout.fault is None:
            raise
    finally:
        stdout.stops_the_writer = False


def lost_output() -> OSError | None:
    """Why stdout could not take it all, unless only because its reader left."""
    sys.stdout.flush()
    stdout = _guarded.get("stdout")
    if stdout is None or stdout.fault is None:
        return None
    has_left = isinstance(stdout.fault, ConnectionError) or (stdout.was_terminal and stdout.fault.errno == errno.EIO)
    return None if has_left else stdout.fault
