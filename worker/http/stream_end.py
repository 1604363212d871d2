"""Spots a stream's last event without parsing it, since some servers leave the connection open after it."""

import re
from typing import NamedTuple

from ...config.specs import Api, OwnApi


class _Ending(NamedTuple):
    mark: re.Pattern[bytes]
    counts: bytes = b""  # the usage, where that may come in the marked event or after it
    linger_seconds: float = 0.5  # for the body's own end, which lets the connection be used again


# No answer can pass for a mark: inside JSON text, quotes and line breaks are escaped.
_ENDINGS: dict[Api | OwnApi, _Ending] = {
    "openai": _Ending(re.compile(rb"data: *\[DONE\] *\r?\n")),
    "openai-responses": _Ending(re.compile(rb'"type": *"response\.(?:completed|incomplete|failed)"')),
    "anthropic": _Ending(re.compile(rb'"type": *"(?:message_stop|error)"')),
    # No event is named as the last, so more is waited for longer.
    "gemini": _Ending(re.compile(rb'Reason": *"(?!FINISH_REASON_UNSPECIFIED)\w'), b'"promptTokenCount"', 2),
}


class StreamEnd:
    def __init__(self, api: Api | OwnApi) -> None:
        self._mark, self._counts, self.linger_seconds = _ENDINGS[api]
        self._searched = 0  # whole lines only
        self._is_marked = False

    def has_come(self, received: bytearray, new_bytes: int) -> bool:
        """Whether the bytes just added to `received` complete the last event."""
        start, end = self._searched, received.rfind(b"\n", len(received) - new_bytes) + 1
        if not end:
            return False
        self._searched = end
        for found in self._mark.finditer(received, start, end):
            line = received.rfind(b"\n", 0, found.start()) + 1
            if received.startswith(b"data:", line):
                start, self._is_marked = line, True
        if self._is_marked and received.find(self._counts, start, end) >= 0:
            self._is_marked = False
            return True
        return False
