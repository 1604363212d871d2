"""The embedded engine's broker. It uses kombu's private methods, so pyproject.toml bounds kombu's minor version."""

import threading
from contextlib import suppress
from queue import Empty
from typing import Any, ClassVar

from kombu.transport import memory


class WakingChannel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        WakingTransport.arrivals.setdefault(queue, threading.Event()).set()


class WakingTransport(memory.Transport):
    """Kombu's in-memory transport, woken by a message instead of polling, so that an idle engine uses no CPU."""

    Channel = WakingChannel
    arrivals: ClassVar[dict[str, threading.Event]] = {}

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        (queue,) = self._callbacks or (None,)
        arrival = self.arrivals.setdefault(queue or "", threading.Event())
        while True:
            arrival.clear()
            with suppress(Empty):
                return self.cycle.get(self._deliver, timeout=timeout)  # pyright: ignore
            if not arrival.wait(timeout):
                raise TimeoutError
