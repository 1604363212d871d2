"""Anthropic's batch API. A batch takes no label, so only the keys in its results prove whose it is."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from ...config.providers.reply_json import as_count, as_object, as_text, parse
from ...ledger.chain import seconds_of
from ...ledger.tables import Batch
from .base import BatchApi, Line, Refused, Remote, Undecided, as_reply, id_in, in_path, job_of, listed, with_member

_CLOCKS_MAY_DIFFER_SECONDS = 3600
# The status with which a live call gets each kind of error.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class Anthropic(BatchApi):
    def _url(self, provider_id: str = "") -> str:
        return f"{self.base}/messages/batches{provider_id and '/'}{in_path(provider_id)}"

    def write(self, file: IO[bytes], requests: Iterator[tuple[str, bytes]]) -> None:
        file.write(b'{"requests":[')
        for number, (key, body) in enumerate(requests):
            file.write((b"," if number else b"") + with_member({"custom_id": key}, "params", body))
        file.write(b"]}")

    def create(self, file: IO[bytes], uploaded: str, batch: Batch) -> Remote:
        return self._remote(self.json("POST", self._url(), content=file, headers={"Content-Type": "application/json"}))

    def find(self, batch: Batch, taken: set[str | None]) -> Remote | None:
        alike = [self._remote(each) for each in self._every_batch() if _is_alike(each, batch)]
        candidates = [each for each in alike if each.id not in taken]
        for remote in candidates:
            if remote.has_ended and job_of(self._first_key(remote), batch.id) is not None:
                return remote
        if not all(each.has_ended for each in candidates):
            raise Undecided
        return None

    def _first_key(self, remote: Remote) -> str:
        try:
            return self.read_line(as_object(parse(next(self.lines(remote.files[0]))))).key
        except Refused as refused:
            if refused.reply.status != 404:
                raise
            return ""  # its owner has deleted it since it was listed

    def _every_batch(self) -> Iterator[dict[str, Any]]:
        query: dict[str, Any] = {"limit": 1000}
        while True:
            page = self.json("GET", self._url(), params=query)
            yield from (batches := listed(page, "data"))
            if not (batches and page.get("has_more")) or query.get("after_id") == id_in(batches[-1], "id"):
                return
            query["after_id"] = batches[-1]["id"]

    def _remote(self, batch: dict[str, Any]) -> Remote:
        """`results_url` is not used, as it could name any host."""
        provider_id, state = id_in(batch, "id"), as_text(batch.get("processing_status"))
        url, successes = self._url(provider_id), as_count(as_object(batch.get("request_counts")).get("succeeded")) or 0
        return Remote(provider_id, state, state == "ended", [f"{url}/results"], successes=successes, outputs=[url])

    @staticmethod
    def read_line(line: dict[str, Any]) -> Line:
        key, result = as_text(line.get("custom_id")), as_object(line.get("result"))
        if result.get("type") in ("canceled", "expired"):
            return Line(key, None)
        if result.get("type") == "succeeded":
            return Line(key, as_reply(200, result.get("message")))
        error = as_object(result.get("error"))
        status = _STATUSES.get(as_text(as_object(error.get("error")).get("type")), 500)
        return Line(key, as_reply(status, error), is_unbilled=result.get("type") == "errored")


def _is_alike(remote: dict[str, Any], batch: Batch) -> bool:
    with suppress(ValueError):
        if seconds_of(as_text(remote.get("created_at"))) < seconds_of(batch.sealed_at) - _CLOCKS_MAY_DIFFER_SECONDS:
            return False
    return sum(as_count(each) or 0 for each in as_object(remote.get("request_counts")).values()) == batch.calls
