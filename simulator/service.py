"""Answers each HTTP request, and records every call before any byte of its reply."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from types import MappingProxyType
from typing import Any

from aiohttp import web

from .answer import ModelRequest
from .apis.base import Api, Invalid, Url
from .apis.chat import Chat
from .apis.validation import read_images
from .batches.routes import serve_batches
from .batches.store import BatchStore
from .delivery import deliver, respond, respond_with, sends_nothing
from .faults import ERRORS, plain_error
from .lookups import Generations, model_list
from .provider import Provider, Reply, refuse, refuse_invalid
from .record import Call, Record
from .routes import find_api, find_lookup
from .scenario import Scenario
from .wire import dumps, loads, utf8

_NO_HEADERS: Mapping[str, str] = MappingProxyType({})


class Gate:
    """Where replies marked `hold` wait. Belongs to the serving thread."""

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.is_open = False

    async def wait(self) -> None:
        if not self.is_open:
            waiter = asyncio.get_running_loop().create_future()
            self._waiting.append(waiter)
            await waiter

    def release(self, count: int | None) -> None:
        if count is None:
            self.is_open, count = True, len(self._waiting)
        while self._waiting and count > 0:
            waiter = self._waiting.popleft()
            if not waiter.cancelled():  # Its client hung up.
                waiter.set_result(None)
                count -= 1


class Service:
    """Belongs to the serving thread, except for its record."""

    def __init__(self, scenario: Scenario, on_request: Callable[[Call], None]) -> None:
        self.record = Record()
        self.gate = Gate()
        self._on_request = on_request
        self._generations = Generations()
        self._id_prefix = f"gen-sim-{secrets.token_hex(4)}-"
        self._provider = Provider(scenario, self._id_prefix)
        self.batch_store = BatchStore(scenario, self._run_line, self.record.announce)

    def configure(self, scenario: Scenario) -> None:
        self._provider = Provider(scenario, self._id_prefix)
        self.batch_store.configure(scenario)
        self.gate.is_open = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "POST" and (route := find_api(request.path, request.query_string)):
            return await self._serve_call(request, *route)
        if (response := await serve_batches(self.batch_store, request)) is not None:
            return response
        if request.method == "GET" and (response := self._serve_page(request)) is not None:
            return response
        return respond_with(plain_error("openai", 404, f"Nothing answers {request.method} {request.path}."))

    async def _serve_call(self, request: web.BaseRequest, api: type[Api], url: Url) -> web.StreamResponse:
        try:
            body = await request.content.read()
        except (ConnectionError, web.RequestPayloadError):
            return respond_with(plain_error(api.family, 400, "The body did not arrive whole."))
        call, reply = self._decide(request.raw_path, request.headers, body, api, url)
        try:
            self._announce(call)
            return await deliver(request, reply, partial(self._work, reply))
        except asyncio.CancelledError:
            call.abandoned = True
            raise
        except ConnectionError:
            call.abandoned = True
            return respond(b"")
        finally:
            self.record.close(call)

    def _run_line(self, batch: str, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, Any]:
        """One request of a batch: its status and its reply."""
        route = find_api(path, "")
        assert route is not None
        call, reply = self._decide(path, headers, body, *route, batch=batch)
        self._announce(call)
        self.record.close(call)
        return reply.status, loads(reply.content) if isinstance(reply.content, bytes) else reply.whole()

    def _decide(
        self, path: str, headers: Mapping[str, str], body: bytes, api: type[Api], url: Url, batch: str | None = None
    ) -> tuple[Call, Reply]:
        request, problem = _read(body, api, headers, url)
        request.is_batched = batch is not None
        step = request.replies_since()
        prompt_sha256 = conversation_sha256 = sha256(utf8(request.prompt)).hexdigest()
        if step or request.images:
            content = dumps([turn.content for turn in request.turns]) if step else utf8(request.prompt)
            conversation_sha256 = sha256(content + "".join(request.images).encode()).hexdigest()
        call = Call(
            number=len(self.record.calls) + 1,
            api=api.name,
            path=path,
            model=request.model,
            prompt=request.prompt,
            prompt_sha256=prompt_sha256,
            step=step,
            conversation_sha256=conversation_sha256,
            body=body,
            body_sha256=sha256(body).hexdigest(),
            headers=headers,
            images=tuple(request.images),
            batch=batch,
            stream=request.stream,
            arrived=time.time(),
        )
        if not self._provider.accepts(api.key(headers)):
            reply = refuse(call, api, "bad_key")
        elif problem:
            reply = refuse_invalid(api, problem)
        else:
            reply = self._provider.decide(call, api, request, self.record.open_by_model[request.model])
        reply.headers.setdefault(api.request_id_header, f"req_sim_{call.number}")
        call.status = None if sends_nothing(reply) else reply.status
        call.fault = reply.fault
        if answer := reply.work:
            call.served, call.cost, call.generation_id = True, answer.bill.total, answer.id
            call.input_tokens, call.output_tokens = answer.usage.input, answer.usage.output
            call.cached_tokens, call.cache_write_tokens = answer.usage.cached, answer.usage.cache_write
            self._generations.add(call, answer)
        self.record.open(call)
        return call, reply

    def _announce(self, call: Call) -> None:
        self._on_request(call)
        if not self._provider.scenario.keep_bodies:
            call.prompt, call.body, call.headers = "", b"", _NO_HEADERS
        self.record.announce()

    async def _work(self, reply: Reply) -> None:
        if reply.hold:
            await self.gate.wait()
        if reply.latency:
            await asyncio.sleep(reply.latency)
        for entry in reply.cache_entries:
            entry.is_ready = True

    def _serve_page(self, request: web.BaseRequest) -> web.Response | None:
        match find_lookup(request.path) or request.path:
            case "models":
                return respond(model_list(self._provider.scenario))
            case "generation":
                return self._serve_generation(request)
            case "/health":
                return respond({"status": "ok"})
            case "/_simulator/summary":
                return respond(self.record.summary())
            case "/_simulator/batches":
                return respond([batch.as_json() for batch in self.batch_store.own_batches()])
            case "/_simulator/record":
                return respond([call.as_json() for call in self.record.calls])

    def _serve_generation(self, request: web.BaseRequest) -> web.Response:
        key = Chat.key(request.headers)
        if not self._provider.accepts(key):
            return respond_with(ERRORS["bad_key"]["openai"], key)
        found = self._generations.look_up(request.query.get("id", ""), self._provider.scenario.generation_misses)
        if found is None:
            return respond({"error": {"code": 404, "message": "Generation not found."}}, 404)
        return respond({"data": found})


def _read(body: bytes, api: type[Api], headers: Mapping[str, str], url: Url) -> tuple[ModelRequest, str | None]:
    """The request, and what is wrong with it if anything is."""
    try:
        data = loads(body)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        return ModelRequest(""), "The body must be a JSON object."
    try:
        request = api.read(data, headers, url)
        request.body = data
        read_images(request, data, api.name)
        return request, None
    except Invalid as problem:
        model = data.get("model")
        return ModelRequest(model if isinstance(model, str) else ""), str(problem)
