"""The batch APIs' routes. A request that is not of the right form gets a 400, and one for what is not there a 404."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import BodyPartReader, web

from ..apis.anthropic import Anthropic
from ..apis.base import Api
from ..apis.chat import Chat
from ..apis.gemini import Gemini
from ..delivery import respond, respond_with
from ..faults import ERRORS, Family, plain_error
from ..routes import BASE, find_api
from ..wire import Json, dumps, loads
from .formats import BATCH, FILE, LINE, QUEUE_IS_FULL
from .store import Batch, BatchStore, File

_KEY = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class _Missing(Exception):
    """There is no such batch or file."""


class _Handler:
    def __init__(self, store: BatchStore, request: web.BaseRequest, api: type[Api], named: Json) -> None:
        self.store, self.request, self.named = store, request, named
        self.family: Family = api.family
        self.origin = store.rules.names_origin or str(request.url.origin())

    def _batch(self) -> Batch:
        batch = self.store.batches.get(f"batch_{self.named['number']}")
        if batch is None or batch.family != self.family or batch.deleted & {"batch", self.named.get("kind")}:
            raise _Missing
        return batch

    def _formatted(self, batch: Batch) -> Json:
        return BATCH[self.family](batch, self.origin)

    def _file(self, name: str) -> File:
        if name not in self.store.files:
            raise _Missing
        return self.store.files[name]

    def _formatted_file(self, name: str) -> Json:
        return FILE[self.family](name, self._file(name))

    def _lines(self, name: str) -> list[Any]:
        if self._file(name).pending_polls:
            raise ValueError
        return [loads(line) for line in self._file(name).data.split(b"\n") if line.strip()]

    def _error(self, status: int, message: str) -> web.StreamResponse:
        return respond_with(plain_error(self.family, status, message))

    async def openai_upload(self) -> web.StreamResponse:
        fields, reader = {}, await self.request.multipart()
        while isinstance(part := await reader.next(), BodyPartReader):
            fields[part.name] = data = bytearray()
            while chunk := await part.read_chunk(2**16):
                data += chunk
        if fields["purpose"] != b"batch":
            raise ValueError
        seconds = int(fields.get("expires_after[seconds]", 0))
        if seconds and not self.store.rules.has_expiry:
            return self._error(400, "Unknown field: expires_after.")
        if seconds and (fields["expires_after[anchor]"] != b"created_at" or not 3600 <= seconds <= 30 * 86400):
            raise ValueError
        return respond(self._formatted_file(self.store.add_file(bytes(fields["file"]), seconds or None)))

    async def gemini_upload(self) -> web.StreamResponse:
        data = await self.request.content.read()
        if self.request.headers["X-Goog-Upload-Command"] == "start":
            return respond(b"{}", headers={"x-goog-upload-url": f"{self.origin}{self.request.path}?upload_id=1"})
        file = {"file": self._formatted_file(self.store.add_file(data))}
        return respond(file, headers={"x-goog-upload-status": "final"})

    async def file(self) -> web.StreamResponse:
        file = self._file(self.named["file"])
        file.pending_polls = max(0, file.pending_polls - 1)
        return respond(self._formatted_file(self.named["file"]))

    async def delete(self) -> web.StreamResponse:
        store = self.store
        store.deletes += 1
        store.announce()
        if store.rules.deletes == "stall":
            await asyncio.Event().wait()
        if store.rules.deletes == "error":
            return self._error(500, "The server failed.")
        if name := self.named.get("file"):
            self._file(name)
            del store.files[name]
        else:
            self._batch().deleted.add(self.named.get("kind", "batch"))
        return respond({"id": self.request.path.rpartition("/")[2], "object": "file", "deleted": True})

    async def openai_create(self) -> web.StreamResponse:
        params = loads(await self.request.content.read())
        lines = self._lines(params["input_file_id"])
        calls = {(line["method"], line["url"], line["body"]["model"]) for line in lines}
        if params["completion_window"] != "24h" or [call[:2] for call in calls] != [("POST", params["endpoint"])]:
            raise ValueError
        if "output_expires_after" in params and not self.store.rules.has_expiry:
            raise ValueError
        if self.store.rules.dialect == "azure" and not self.store.has_room(len(lines)):
            return respond({"error": QUEUE_IS_FULL}, 400)
        return await self._create(params["endpoint"], [(line["custom_id"], line["body"]) for line in lines], params)

    async def anthropic_create(self) -> web.StreamResponse:
        requests = loads(await self.request.content.read())["requests"]
        return await self._create("/v1/messages", [(each["custom_id"], each["params"]) for each in requests], {})

    async def gemini_create(self) -> web.StreamResponse:
        params = loads(await self.request.content.read())["batch"]
        lines = self._lines(params["inputConfig"]["fileName"].removeprefix("files/"))
        path = f"/v1beta/models/{self.named['model']}:generateContent"
        return await self._create(path, [(line["key"], line["request"]) for line in lines], params)

    async def _create(self, path: str, requests: list[tuple[str, Any]], params: Json) -> web.StreamResponse:
        store, keys = self.store, {key for key, _ in requests if _KEY.fullmatch(key)}
        if not 0 < len(keys) == len(requests) or not find_api(path, ""):
            raise ValueError
        outcome = next(store.creates, "ok")
        if outcome == "invalid":
            raise ValueError
        if outcome == "rate_limit" or (self.family != "openai" and not store.has_room(len(requests))):
            return respond(ERRORS["rate_limit"][self.family].body(), 429, {"retry-after": "0"})
        if outcome != "lost_request":
            bodies = [(key, dumps(body)) for key, body in requests]
            formatted = self._formatted(store.create(self.family, path, bodies, params, self.request.headers))
            if outcome == "ok":
                just_made = {"status": "validating", "errors": None} if self.family == "openai" else {}
                return respond(formatted | just_made)
        if outcome == "stall":
            await asyncio.Event().wait()
        if outcome != "error_after":
            self._hang_up()
        return self._error(500, "The server failed.")

    def _hang_up(self) -> None:
        if self.request.transport:
            self.request.transport.close()

    async def listing(self) -> web.StreamResponse:
        query = self.request.query
        is_groq = self.family == "openai" and self.store.rules.dialect == "groq"
        after = query.get("cursor" if is_groq else "after") or query.get("after_id") or query.get("pageToken")
        batches, has_more = self.store.page(self.family, after, query.get("limit") or query.get("pageSize"))
        formatted, ids = [*map(self._formatted, batches)], [batch.id for batch in batches] or [None]
        if self.family == "gemini":
            return respond({"operations": formatted} | ({"nextPageToken": ids[-1]} if has_more else {}))
        ends = {"first_id": ids[0], "last_id": ids[-1], "has_more": has_more}
        if is_groq:
            ends = {"paging": {"next_cursor": ids[-1]} if has_more else {}}
        return respond({"object": "list", "data": formatted, **ends})

    async def poll(self) -> web.StreamResponse:
        batch = self._batch()
        batch.polls, batch.late_polls = batch.polls + 1, max(0, batch.late_polls - 1)
        self.store.announce()
        return respond(self._formatted(batch))

    async def cancel(self) -> web.StreamResponse:
        self.store.run(self._batch(), is_cancelled=True)
        return respond(self._formatted(self._batch()))

    async def download(self) -> web.StreamResponse:
        batch, kind = self._batch(), self.named.get("kind")
        if batch.state == "waiting":
            raise _Missing
        results = [each for each in batch.lines if kind in (None, "output" if each.status == 200 else "errors")]
        data = b"".join(dumps(LINE[self.family](batch, each)) + b"\n" for each in results)
        self.store.downloads += 1
        if self.store.downloads > self.store.rules.cuts_downloads:
            return respond(data, headers={"content-type": "application/octet-stream"})
        response = web.StreamResponse(headers={"content-length": str(len(data))})
        await response.prepare(self.request)
        await response.write(data[: len(data) // 2])
        self._hang_up()
        return response


_ID = r"batch_?(?P<number>\d+)"
_FILE = r"(?P<file>file-\d+)"
_RESULTS = rf"{_ID}\.(?P<kind>output|errors)"
_ROUTES: list[tuple[str, type[Api], Callable[[_Handler], Awaitable[web.StreamResponse]]]] = [
    (r"POST /upload/v1(beta)?/files", Gemini, _Handler.gemini_upload),
    (rf"POST {BASE}/models/(?P<model>.+):batchGenerateContent", Gemini, _Handler.gemini_create),
    (rf"GET {BASE}/batches", Gemini, _Handler.listing),
    (rf"GET {BASE}/batches/{_ID}", Gemini, _Handler.poll),
    (rf"POST {BASE}/batches/{_ID}:cancel", Gemini, _Handler.cancel),
    (rf"GET (/download)?/v1(beta)?/files/{_ID}:download", Gemini, _Handler.download),
    (rf"GET {BASE}/files/{_FILE}", Gemini, _Handler.file),
    (rf"DELETE {BASE}/(files/{_FILE}|batches/{_ID})", Gemini, _Handler.delete),
    (rf"DELETE {BASE}/messages/batches/{_ID}", Anthropic, _Handler.delete),
    (rf"POST {BASE}/messages/batches", Anthropic, _Handler.anthropic_create),
    (rf"GET {BASE}/messages/batches", Anthropic, _Handler.listing),
    (rf"GET {BASE}/messages/batches/{_ID}", Anthropic, _Handler.poll),
    (rf"POST {BASE}/messages/batches/{_ID}/cancel", Anthropic, _Handler.cancel),
    (rf"GET {BASE}/messages/batches/{_ID}/results", Anthropic, _Handler.download),
    (rf"POST {BASE}/files", Chat, _Handler.openai_upload),
    (rf"POST {BASE}/batches", Chat, _Handler.openai_create),
    (rf"GET {BASE}/batches", Chat, _Handler.listing),
    (rf"GET {BASE}/batches/{_ID}", Chat, _Handler.poll),
    (rf"POST {BASE}/batches/{_ID}/cancel", Chat, _Handler.cancel),
    (rf"GET {BASE}/files/{_RESULTS}/content", Chat, _Handler.download),
    (rf"GET {BASE}/files/{_FILE}", Chat, _Handler.file),
    (rf"DELETE {BASE}/files/({_FILE}|{_RESULTS})", Chat, _Handler.delete),
]


async def serve_batches(store: BatchStore, request: web.BaseRequest) -> web.StreamResponse | None:
    """None if it is no batch route."""
    line = f"{request.method} {request.path}"
    found = [(match, api, serve) for route, api, serve in _ROUTES if (match := re.fullmatch(route, line))]
    if not found:
        return None
    match, api, serve = found[0 if _is_geminis(store, request) else -1]
    key = api.key(request.headers)
    if store.api_key not in (None, key):
        return respond_with(ERRORS["bad_key"][api.family], key)
    try:
        return await serve(_Handler(store, request, api, match.groupdict()))
    except _Missing:
        return respond_with(plain_error(api.family, 404, "There is no such batch or file."))
    except (LookupError, TypeError, ValueError):
        return respond_with(plain_error(api.family, 400, "The batch is not of the right form."))


def _is_geminis(store: BatchStore, request: web.BaseRequest) -> bool:
    """Under one base URL, it shares some routes with OpenAI."""
    named = store.batches.get(request.path.rpartition("/")[2])
    return named.family == "gemini" if named else Gemini.key_header in request.headers or "pageSize" in request.query
