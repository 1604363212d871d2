"""The loopback server that agents take for their provider. It speaks HTTP, and leaves each decision to the job."""

import logging
import re
import secrets
import select
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.client import responses
from itertools import chain
from typing import TYPE_CHECKING, Any

from gevent.pywsgi import WSGIHandler, WSGIServer

from ...common import exact_json
from ...config.limits import MAX_NESTING, mebibytes
from ...config.providers.reply_json import as_object
from ...config.specs import Api
from ..providers.replies.scrub import starts_like_json
from .reply import EVENT, Reply, error_body
from .requests import Body, Refusal

if TYPE_CHECKING:
    from .agent_job import AgentJob

log = logging.getLogger(__name__)

Environ = dict[str, Any]
StartResponse = Callable[[str, list[tuple[str, str]]], Any]

_ROUTES: dict[str, Api] = {"/chat/completions": "openai", "/responses": "openai-responses", "/messages": "anthropic"}
_MOST_REQUEST_BYTES = 64 << 20
_SOCKET = "gridledger.socket"
_ONLY_USAGE = re.compile(rb'(?s)(?=.*"choices": *\[\]).*"usage": *\{')


class _Handler(WSGIHandler):
    def handle(self) -> None:
        with suppress(OSError):  # a program that is killed leaves in any state
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            super().handle()

    def get_environ(self) -> Any:
        return super().get_environ() | {_SOCKET: self.socket}

    def log_error(self, msg: str, *args: Any) -> None:
        """The client is sent a 400, and its words may hold anything."""


class Proxy:
    def __init__(self) -> None:
        self._jobs: dict[str, AgentJob] = {}
        self._server = WSGIServer(("127.0.0.1", 0), self._respond, backlog=1024, log=None, handler_class=_Handler)
        self._server.start()
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    @contextmanager
    def serving(self, job: "AgentJob") -> Iterator[str]:
        """Gives the job's token, which works until the block ends."""
        self._jobs[token := f"gl-{secrets.token_hex(24)}"] = job
        try:
            yield token
        finally:
            del self._jobs[token]

    def _respond(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        path = re.sub(r"^(/+v1)*/+", "/", environ["PATH_INFO"]).rstrip("/")
        api = _ROUTES.get(path) or ("anthropic" if "HTTP_ANTHROPIC_VERSION" in environ else "openai")
        tokens = environ.get("HTTP_AUTHORIZATION", "").rpartition(" ")[2], environ.get("HTTP_X_API_KEY", "")
        if (job := next(filter(None, map(self._jobs.get, tokens)), None)) is None:
            why = "This is not the key of a running job. Use the one in OPENAI_API_KEY or ANTHROPIC_API_KEY."
            return _whole(start, 401, error_body(api, 401, why))
        try:
            if (environ["REQUEST_METHOD"], path) == ("GET", "/models"):
                listed = [{"id": name, "object": "model", "type": "model"} for name in job.targets]
                return _whole(start, 200, exact_json.dump_bytes({"object": "list", "data": listed, "has_more": False}))
            if environ["REQUEST_METHOD"] != "POST" or path not in _ROUTES:
                served = "Only chat completions, Responses and Anthropic's messages are."
                raise Refusal(f"{environ['REQUEST_METHOD'][:10]} {path[:100]} is not served. {served}", 404)
            asked = _body(environ, job)
            is_retry = environ.get("HTTP_X_STAINLESS_RETRY_COUNT", "0") != "0"  # as both official SDKs say
            reply = job.ask(api, asked, is_retry=is_retry, beta=environ.get("HTTP_ANTHROPIC_BETA"))
        except Refusal as refusal:
            job.note_refusal(refusal)
            return _whole(start, refusal.status, error_body(api, refusal.status, str(refusal)))
        except Exception:
            log.exception("An agent's request could not be read.")  # the server would print it with no key taken out
            return _whole(start, 500, error_body(api, 500, "A fault in gridledger kept this request from being sent."))
        hides_usage = api == "openai" and not as_object(asked.get("stream_options")).get("include_usage")
        return _deliver(reply, start, environ[_SOCKET], hides_usage=hides_usage)


def _body(environ: Environ, job: "AgentJob") -> Body:
    too_large = Refusal(f"The request is over the limit of {mebibytes(_MOST_REQUEST_BYTES)}.", 413)
    try:
        if int(environ.get("CONTENT_LENGTH") or 0) > _MOST_REQUEST_BYTES:
            raise too_large
        if len(data := environ["wsgi.input"].read(_MOST_REQUEST_BYTES + 1)) > _MOST_REQUEST_BYTES:
            raise too_large
        asked = exact_json.loads(job.without_secrets(data))
    except (OSError, ValueError, RecursionError):
        asked = None
    if not isinstance(asked, dict) or exact_json.is_too_deep(asked, MAX_NESTING):
        raise Refusal(f"The request's body must be a JSON object in UTF-8, at most {MAX_NESTING} levels deep.")
    return asked


def _start(start: StartResponse, status: int, *headers: tuple[str, str]) -> None:
    # A retry would only be given the same error.
    start(f"{status} {responses.get(status, 'Error')}", [*headers, ("x-should-retry", "false")])


def _whole(start: StartResponse, status: int, body: bytes) -> list[bytes]:
    _start(start, status, ("Content-Type", "application/json"), ("Content-Length", str(len(body))))
    return [body]


def _deliver(reply: Reply, start: StartResponse, client: socket.socket, *, hides_usage: bool) -> Iterator[bytes]:
    """`hides_usage` leaves out the chunk that only we asked for, on which `chunk.choices[0]` would fail."""
    pieces = reply.pieces()
    first = next(pieces)
    reply.was_begun |= _is_there(client)
    is_stream = reply.status == 200 and not starts_like_json(first)
    if is_stream:
        _start(start, 200, ("Content-Type", "text/event-stream"), ("Cache-Control", "no-cache"))
    else:
        _whole(start, reply.status, first)
    for piece in chain([first], pieces):
        # Before the last piece leaves, since the client may ask the same again as soon as it has it.
        reply.was_delivered |= reply.is_whole and _is_there(client)
        if is_stream and hides_usage:
            piece = b"".join(event for event in EVENT.findall(piece) if not _ONLY_USAGE.match(event))
        yield piece


def _is_there(client: socket.socket) -> bool:
    try:
        poller = select.poll()
        poller.register(client, select.POLLIN)
        return not poller.poll(0) or bool(client.recv(1, socket.MSG_PEEK))
    except (OSError, ValueError):
        return False
