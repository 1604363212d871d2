"""Gemini's batch API, always through a file: inline batches are small, and their results can time out."""

import os
from collections.abc import Iterator
from typing import IO, Any

import httpx

from ...config.providers.reply_json import as_count, as_object, as_objects, as_text
from ...ledger.tables import Batch
from ..providers.replies.read_receipt import Reply, adapter_of
from .base import BatchApi, Line, Remote, Unreadable, Upload, as_reply, id_in, in_path, unusable_file, with_member

_ENDED = ("succeeded", "failed", "cancelled", "expired")
_NOT_READY = ("PROCESSING", "FAILED")
_CANCELLED = 1
# By gRPC's code, the status with which a live call gets that error.
_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 14: 503, 16: 401}


class Gemini(BatchApi):
    def _url(self, provider_id: str) -> str:
        """Of a batch or a file, whose name says which."""
        return f"{self.base}/{in_path(provider_id)}"

    def _media_url(self, direction: str) -> str:
        root, _, version = self.base.rpartition("/")
        return f"{root}/{direction}/{version}"

    def write(self, file: IO[bytes], requests: Iterator[tuple[str, bytes]]) -> None:
        file.writelines(with_member({"key": key}, "request", body) + b"\n" for key, body in requests)

    def upload(self, file: IO[bytes], batch: Batch) -> Upload:
        start = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Command": "start",
            "X-Goog-Upload-Header-Content-Length": str(os.fstat(file.fileno()).st_size),
            "X-Goog-Upload-Header-Content-Type": "application/jsonl",
        }
        named = {"file": {"displayName": _label(batch)}}
        started = self.send("POST", f"{self._media_url('upload')}/files", headers=start, json=named)
        finish = {"X-Goog-Upload-Command": "upload, finalize", "X-Goog-Upload-Offset": "0"}
        stored = as_object(self.json("POST", _upload_url(started), headers=finish, content=file).get("file"))
        return Upload(name := id_in(stored, "name"), self._url(name), stored.get("state") not in _NOT_READY)

    def is_ready(self, upload: Upload) -> bool:
        stored = self.json("GET", upload.url)
        if stored.get("state") == "FAILED":
            raise unusable_file(as_object(stored.get("error")).get("message"))
        return stored.get("state") not in _NOT_READY

    def create(self, file: IO[bytes], uploaded: str, batch: Batch) -> Remote:
        path = adapter_of(self.model).path(self.model).replace(":generateContent", ":batchGenerateContent")
        order = {"batch": {"displayName": _label(batch), "inputConfig": {"fileName": uploaded}}}
        return self._remote(self.json("POST", self.base + path, json=order))

    def find(self, batch: Batch, taken: set[str | None]) -> Remote | None:
        query: dict[str, Any] = {"pageSize": 100}
        while True:
            page = self.json("GET", f"{self.base}/batches", params=query)
            for each in as_objects(page.get("operations")):
                if as_object(each.get("metadata")).get("displayName") == _label(batch):
                    return self._remote(each)
            if not (token := as_text(page.get("nextPageToken"))) or token == query.get("pageToken"):
                return None
            query["pageToken"] = token

    def cancel(self, provider_id: str) -> None:
        self.send("POST", f"{self._url(provider_id)}:cancel", json={})

    def _remote(self, batch: dict[str, Any]) -> Remote:
        metadata, error = as_object(batch.get("metadata")), as_object(batch.get("error"))
        state = as_text(metadata.get("state")).rpartition("_")[2].lower()
        output = as_object(metadata.get("output")) or as_object(batch.get("response"))
        names = [id_in(output, "responsesFile")] if output.get("responsesFile") else []
        files = [f"{self._media_url('download')}/{in_path(name)}:download?alt=media" for name in names]
        count = str(as_object(metadata.get("batchStats")).get("successfulRequestCount"))  # an int64 comes as text
        successes = int(count) if count.isdecimal() and len(count) < 19 else 0
        source, name = as_object(metadata.get("inputConfig")), id_in(batch, "name")
        return Remote(
            name,
            state,
            state in _ENDED,
            files,
            failure=_error_reply(error) if state == "failed" and error and not successes else None,
            successes=max(successes, state == "succeeded" and not files),
            inputs=[self._url(id_in(source, "fileName"))] if source.get("fileName") else [],
            outputs=[self._url(name)],  # the name of its file of results is too long for the route that deletes files
        )

    @staticmethod
    def read_line(line: dict[str, Any]) -> Line:
        key, error = as_text(line.get("key")), as_object(line.get("error") or line.get("status"))
        if "response" in line:
            return Line(key, as_reply(200, line["response"]))
        return Line(key, None if error.get("code") == _CANCELLED else _error_reply(error))


def _upload_url(started: httpx.Response) -> str:
    """Always at the host that was asked. A gateway passes on Google's address, which lacks the gateway's prefix too."""
    if not (header := started.headers.get("x-goog-upload-url")):
        raise Unreadable("the reply gives no address for the upload")
    named, asked = httpx.URL(header), started.request.url
    return str(asked.copy_with(path=asked.path if asked.path.endswith(named.path) else named.path, query=named.query))


def _label(batch: Batch) -> str:
    return f"gridledger-{batch.id}"


def _error_reply(error: dict[str, Any]) -> Reply:
    code = as_count(error.get("code")) or 0
    return as_reply(code if 400 <= code < 600 else _STATUSES.get(code, 500), {"error": error})
