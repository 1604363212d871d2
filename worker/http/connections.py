"""Connections to one provider: one for each open call, reused while it is fresh.

A shared httpx pool rescans every connection for every request. So each call borrows a transport of its own, which
also leaves out the client's cookies, redirects and logging.
"""

import socket
import time
from collections import deque
from typing import Any

import httpx

# Servers close idle connections after as little as 2 s, and a request sent just as they do is lost.
_IDLE_SECONDS = 1.5
_CONNECT_SECONDS = 15
_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS)

# Probes keep a long, silent call alive through NATs, and notice a dead peer. macOS calls the first TCP_KEEPALIVE.
_PROBE_TIMING = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 8}
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value) for name, value in _PROBE_TIMING.items() if hasattr(socket, name)
]


class Connections:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._idle: deque[tuple[float, httpx.HTTPTransport]] = deque()  # the longest idle first
        self.extensions: dict[str, Any] = {"timeout": {"connect": _CONNECT_SECONDS}}  # for every request
        if settings["proxy"]:
            self.extensions["trace"] = _keep_proxy_connection_alive

    def borrow(self) -> httpx.HTTPTransport:
        if self._idle:
            return self._idle.pop()[1]
        return httpx.HTTPTransport(limits=_LIMITS, socket_options=_KEEP_ALIVE, **self._settings)

    def give_back(self, transport: httpx.HTTPTransport) -> None:
        self._idle.append((time.monotonic(), transport))

    def close_idle(self, longer_than: float = _IDLE_SECONDS) -> None:
        since = time.monotonic() - longer_than
        while self._idle and self._idle[0][0] <= since:
            self._idle.popleft()[1].close()


def _keep_proxy_connection_alive(event: str, info: dict[str, Any]) -> None:
    """httpcore does not apply `socket_options` to a connection with a proxy."""
    if event.endswith("connect_tcp.complete"):
        for option in _KEEP_ALIVE:
            info["return_value"].get_extra_info("socket").setsockopt(*option)
