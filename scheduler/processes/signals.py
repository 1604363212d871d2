"""SIGINT, SIGTERM and SIGHUP: the first drains, and a second abandons."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DRAINING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 0.05  # wrappers such as `timeout` deliver one signal twice


class Interrupts:
    def __init__(self, on_change: Callable[[], object] = lambda: None) -> None:
        self.first: int | None = None
        self.insisted = False
        self._first_at = 0.0
        self._on_change = on_change

    def add(self, number: int, _frame: object = None) -> None:
        if self.first is None:
            self.first, self._first_at = int(number), time.monotonic()
        # A closing terminal hangs up more than once, and nobody there means to abandon paid calls.
        elif number != signal.SIGHUP and time.monotonic() - self._first_at > _ECHO_SECONDS:
            self.insisted = True
        self._on_change()

    def catch(self) -> dict[int, Any]:
        """From now on, so that a process which is ending cannot be killed by one. Gives the earlier handlers."""
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        caught = [number for number in DRAINING_SIGNALS if not (number == signal.SIGHUP and under_nohup)]
        earlier: dict[int, Any] = {number: signal.signal(number, self.add) for number in caught}
        signal.pthread_sigmask(signal.SIG_UNBLOCK, DRAINING_SIGNALS)
        return earlier

    @contextmanager
    def catching(self) -> Iterator[None]:
        earlier = self.catch()
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
