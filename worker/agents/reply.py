"""The reply to one of an agent's calls, which any number of its connections may be waiting for."""

import re
from collections.abc import Iterator, Sequence

from gevent.event import Event

from ...common import exact_json
from ...common.secrets import SHORTEST_IN_ANSWERS, scrub
from ...config.specs import Api
from ...ledger.receipt import STEP_ANSWERS, Result
from ..providers.replies.scrub import starts_like_json

EVENT = re.compile(rb"(?s).*?(?:\r?\n\r?\n|\r\r)|.+")
# The events that tell a client that it has the whole answer, or never will. Inside JSON text, quotes are escaped.
_ENDING = re.compile(
    rb'"finish_reason": *"[^"]|(?m:^data: *\[DONE\]|^error:)|"error": *[{"]'
    rb'|"type": *"(?:message_delta|message_stop|error|response\.(?:completed|incomplete|failed))"'
)
_ERROR_TYPES = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}


def error_body(api: Api, status: int, message: str) -> bytes:
    kind = "api_error" if status >= 500 else "invalid_request_error"
    if api == "anthropic":
        error = {"type": _ERROR_TYPES.get(status, kind), "message": f"gridledger: {message}"}
        return exact_json.dump_bytes({"type": "error", "error": error})
    error = {"message": f"gridledger: {message}", "type": kind, "param": None, "code": None}
    return exact_json.dump_bytes({"error": error})


class Reply:
    """A stream is passed on as it comes, but for its end, which waits until the receipt is in the ledger."""

    def __init__(self, api: Api, keys: Sequence[str] = ()) -> None:
        self.status = 200
        self.is_whole = self.has_failed = False
        self.was_begun = self.was_delivered = False  # its first piece and its last, to a client that was still there
        self._api: Api = api
        self._keys = keys
        self._pieces: list[bytes] = []
        self._held = bytearray()
        self._is_holding = False
        self._moved = Event()

    def receive(self, data: bytes) -> None:
        self._held += data
        if self._is_holding or not (b"\n" in data or b"\r" in data):
            return
        self._is_holding = not self._pieces and bool(starts_like_json(self._held))
        for event in [] if self._is_holding else EVENT.findall(bytes(self._held)):
            self._is_holding = bool(_ENDING.search(event))
            if self._is_holding or not event.endswith((b"\n\n", b"\n\r\n", b"\r\r")):
                break
            del self._held[: len(event)]
            self._add(self._scrubbed(event))

    def finish(self, result: str | None, status: int | None, raw: bytes | None, error: str | None) -> None:
        """With what the ledger holds of the call."""
        if result in STEP_ANSWERS:
            self._add(raw if raw is not None and not self._pieces else self._scrubbed(bytes(self._held)))
        elif status and status >= 400 and raw:
            self.status, self.has_failed = status, True
            self._add(raw)
        else:
            self.fail(504 if result == Result.TIMEOUT else 502, error or str(result))
        self._end()

    def fail(self, status: int, message: str) -> None:
        body = error_body(self._api, status, message)
        self.has_failed = True
        if not self._pieces:
            self.status = status
        elif self._api == "openai-responses":
            said = exact_json.loads(body)
            body = b"event: error\ndata: %b\n\n" % exact_json.dump_bytes(said | said["error"] | {"type": "error"})
        else:
            body = b"%bdata: %b\n\n" % (b"event: error\n" if self._api == "anthropic" else b"", body)
        self._add(body)
        self._end()

    def pieces(self) -> Iterator[bytes]:
        """Waits for each. `status` is settled once the first has come."""
        given = 0
        while given < len(self._pieces) or not self.is_whole:
            if given < len(self._pieces):
                ready, given = self._pieces[given:], len(self._pieces)
                yield b"".join(ready)
            else:
                self._moved.wait()

    def _scrubbed(self, data: bytes) -> bytes:
        return scrub(data.decode("latin-1"), self._keys, SHORTEST_IN_ANSWERS).encode("latin-1") if self._keys else data

    def _add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._wake()

    def _end(self) -> None:
        self.is_whole, self._held = True, bytearray()
        self._wake()

    def _wake(self) -> None:
        moved, self._moved = self._moved, Event()
        moved.set()
