"""A stream that a live view is drawn on. Whatever becomes of the stream, the caller neither waits nor fails."""

import os
import select
import threading
from collections import deque
from contextlib import suppress
from typing import TextIO

_MOST_WAITING_MESSAGES = 1000
_SECONDS_TO_CLOSE = 2


class Screen:
    """Messages scroll by, above a frame that is drawn again in place. A thread of its own does the writing."""

    def __init__(self, stream: TextIO | None) -> None:
        self._descriptor, self._encoding = -1, "utf-8"
        if stream is not None:
            with suppress(OSError, ValueError):
                self._descriptor, self._encoding = stream.fileno(), stream.encoding
        self.is_terminal = os.isatty(self._descriptor) and os.environ.get("TERM") not in ("dumb", "unknown")
        self.is_gone = False
        self._messages: deque[str] = deque(maxlen=_MOST_WAITING_MESSAGES)
        self._frame = ""
        self._is_closing = False
        self._changed = threading.Event()
        self._writer = threading.Thread(target=self._write_changes, name="screen", daemon=True)
        self._writer.start()

    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        with suppress(OSError):
            columns, rows = os.get_terminal_size(self._descriptor)
            return columns or 80, rows or 24
        return 80, 24

    def say(self, message: str) -> None:
        self._messages.append(message + "\n")
        self._changed.set()

    def draw(self, frame: str) -> None:
        """Each of its lines ends with a line feed, and all fit the terminal."""
        if frame != self._frame:
            self._frame = frame
            self._changed.set()

    def close(self) -> None:
        """Erases the frame."""
        self._frame, self._is_closing = "", True
        self._changed.set()
        self._writer.join(_SECONDS_TO_CLOSE)

    def _write_changes(self) -> None:
        rows_drawn, is_last = 0, False
        while not is_last:
            self._changed.wait()
            self._changed.clear()
            is_last, frame = self._is_closing, self._frame
            messages = [self._messages.popleft() for _ in range(len(self._messages))]
            erase = f"\r\x1b[{rows_drawn}A\x1b[J" if rows_drawn else ""
            rows_drawn = frame.count("\n")
            try:
                self._write("".join([erase, *messages, frame]))
            except OSError:
                self.is_gone = True
                return

    def _write(self, text: str) -> None:
        # Not through the stream's buffer: a write stalled there would hold its lock while the interpreter exits.
        data = text.encode(self._encoding, "backslashreplace")
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
