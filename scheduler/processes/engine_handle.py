"""Starts the embedded engine and talks to it. Only that process is patched by gevent, never the caller's."""

import json
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

from .signals import DRAINING_SIGNALS

Order = Literal["drain", "abandon"]


def boot_command(*arguments: str) -> list[str]:
    # -P keeps the working folder, with the user's own config.py or json.py, off the import path.
    return [sys.executable, "-P", "-m", f"{__package__}.boot", *arguments]


class EngineProcess:
    """Made early, so that the engine imports while its parent plans. It does nothing until it is given a run."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._unread = b""
        self._has_orders = False
        # The child inherits the mask, so a signal waits until its handlers are in place.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, DRAINING_SIGNALS)
        try:
            self._process = subprocess.Popen(
                boot_command("engine", str(theirs.fileno())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """An engine that is still at work drains."""
        if not self._has_orders:
            self._process.kill()
        self._channel.close()
        self._process.wait()

    def begin(self, lock: int, orders: Mapping[str, Any], notify: Callable[[str], None]) -> None:
        data = json.dumps(orders).encode()
        self._has_orders, self._notify = True, notify
        with suppress(OSError):  # an engine that has died is found by `wait`
            socket.send_fds(self._channel, [len(data).to_bytes(8)], [lock])
            self._channel.sendall(data)

    def tell(self, order: Order) -> None:
        with suppress(OSError):
            self._channel.sendall(order.encode())

    def wait(self, seconds: float) -> bool:
        """Passes on what the engine says within this time. Returns whether it is still there."""
        self._channel.settimeout(seconds)
        try:
            data = self._channel.recv(1 << 16)
        except OSError as error:
            return isinstance(error, TimeoutError)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            with suppress(json.JSONDecodeError):  # cut short while we were not reading
                self._notify(json.loads(line))
        return bool(data)

    def status(self) -> int:
        return self._process.wait()
