"""Puts a reply on the wire, or fails to in the way its fault says."""

import asyncio
import struct
import zlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cache
from typing import Any

from aiohttp import web

from .apis.base import Api
from .faults import HALVED, SILENT, WIRE_FAULTS, Error
from .provider import Reply
from .wire import dumps

TRICKLE_SECONDS = 0.05
SWOLLEN_MEBIBYTES = 256
_MOST_DELTAS = 8
_FILLER = "and so on " * 1600
_UNREADABLE = b"\n \n<html><body>The gateway has no reply to give.</body></html>"
_HEADERS = {"x-gridledger-simulated": "1", "content-type": "application/json"}


def respond(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    """What is not yet bytes is sent as JSON."""
    content = body if isinstance(body, bytes) else dumps(body)
    return web.Response(body=content, status=status, headers={**_HEADERS, **(headers or {})})


def respond_with(error: Error, key: str = "") -> web.Response:
    return respond(error.body(key=key), error.status)


def sends_nothing(reply: Reply) -> bool:
    return reply.fault in SILENT and not reply.early_headers


async def deliver(request: web.BaseRequest, reply: Reply, work: Callable[[], Awaitable[None]]) -> web.StreamResponse:
    """Send a reply once `work` has ended. aiohttp ends the body after this returns."""
    content, is_faulty = reply.content, reply.fault in WIRE_FAULTS
    if not isinstance(content, Api) or not (content.answer.request.stream or reply.early_headers or is_faulty):
        await work()
        return respond(reply.whole(), reply.status, reply.headers)
    headers = _HEADERS | ({"content-type": "text/event-stream"} if content.answer.request.stream else {})
    headers |= {"content-encoding": "gzip"} if reply.fault == "swelling_gzip" else {}
    response = web.StreamResponse(headers=headers | reply.headers)
    if reply.early_headers:
        await response.prepare(request)
    await work()
    if not sends_nothing(reply):
        await response.prepare(request)
    await _write(response, content, reply.fault)
    if reply.fault in ("stall", "stall_mid_body", "left_open"):
        await asyncio.Event().wait()
    if reply.fault in ("drop", "drop_mid_body") and request.transport:
        request.transport.close()
    return response


async def _write(response: web.StreamResponse, api: Api, fault: str | None) -> None:
    keep_alive = api.keep_alive if api.answer.request.stream else b"\n"
    while fault == "trickle":
        await response.write(keep_alive)
        await asyncio.sleep(TRICKLE_SECONDS)
    for chunk in _chunks(api, fault, keep_alive):
        await response.write(chunk)
        await asyncio.sleep(0)  # An endless reply must not starve the other calls.


def _chunks(api: Api, fault: str | None, keep_alive: bytes) -> Iterator[bytes]:
    if fault == "padded":
        yield keep_alive * 3
    if fault in HALVED:
        yield _first_half(api)
    elif fault == "unreadable":
        yield _UNREADABLE
    elif fault == "swelling_gzip":
        yield _swelling_gzip(b"".join(_complete(api)))
    elif fault not in SILENT:
        yield from _endless(api) if fault == "endless" else _complete(api)


def _complete(api: Api) -> Iterator[bytes]:
    answer = api.answer
    if not answer.request.stream:
        yield dumps(api.whole())
        return
    if answer.started:
        yield api.opening()
    size = max(4, -(-len(answer.text) // _MOST_DELTAS))
    for start in range(0, len(answer.text), size):
        yield api.delta(answer.text[start : start + size])
    yield api.failure() if answer.error_status else api.closing()


def _first_half(api: Api) -> bytes:
    if api.answer.request.stream:
        text = api.answer.text
        return api.opening() + (api.delta(text[: -(-len(text) // 2)]) if text else b"")
    body = dumps(api.whole())
    return body[: len(body) // 2]


def _endless(api: Api) -> Iterator[bytes]:
    if api.answer.request.stream:
        yield api.opening()
        while True:
            yield api.delta(_FILLER)
    api.answer.text, filler = _FILLER, _FILLER.encode()
    yield dumps(api.whole()).partition(filler)[0]
    while True:
        yield filler


@cache
def _deflated_padding() -> tuple[bytes, int]:
    """Spaces, deflated, and their checksum. A fully flushed block stands alone, so it can be repeated."""
    mebibyte, checksum = b" " * 2**20, 0
    for _ in range(SWOLLEN_MEBIBYTES):
        checksum = zlib.crc32(mebibyte, checksum)
    deflater = zlib.compressobj(9, wbits=-15)
    return (deflater.compress(mebibyte) + deflater.flush(zlib.Z_FULL_FLUSH)) * SWOLLEN_MEBIBYTES, checksum


def _swelling_gzip(body: bytes) -> bytes:
    """A valid gzip of the true reply behind a line of spaces a thousand times its size on the wire."""
    padding, checksum = _deflated_padding()
    tail = b"\n" + body
    trailer = struct.pack("<II", zlib.crc32(tail, checksum), SWOLLEN_MEBIBYTES * 2**20 + len(tail))
    return b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" + padding + zlib.compress(tail, wbits=-15) + trailer
