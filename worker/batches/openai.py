"""OpenAI's batch API, which Azure, Groq and gateways share."""

from collections.abc import Iterator
from typing import IO, Any

from ...config.providers.built_in import vendor_of
from ...config.providers.reply_json import as_count, as_object, as_objects, as_text
from ...ledger.tables import Batch
from ..providers.replies.read_receipt import adapter_of
from .base import BatchApi, Line, Refused, Remote, Upload, as_reply, id_in, in_path, listed, unusable_file, with_member

_ENDED = ("completed", "failed", "expired", "cancelled", "canceled")
_NEVER_RAN = ("batch_expired", "batch_cancelled")
_EXPIRY = {"anchor": "created_at", "seconds": 30 * 86400}  # the longest that OpenAI and Azure take


class OpenAi(BatchApi):
    _has_expiry = False  # whether the server took one for the upload

    def _vendor(self) -> str | None:
        return self.model.provider and vendor_of(self.model.provider)

    def _file_url(self, file_id: str) -> str:
        return f"{self.base}/files/{in_path(file_id)}"

    def _endpoint(self) -> str:
        return f"/v1{adapter_of(self.model).path(self.model)}"

    def write(self, file: IO[bytes], requests: Iterator[tuple[str, bytes]]) -> None:
        call = {"method": "POST", "url": self._endpoint()}
        file.writelines(with_member({"custom_id": key, **call}, "body", body) + b"\n" for key, body in requests)

    def upload(self, file: IO[bytes], batch: Batch) -> Upload:
        try:
            stored = self._store(file, batch, {} if self._vendor() == "groq" else _EXPIRY)
        except Refused as refused:
            if refused.reply.status not in (400, 422) or b"expires_after" not in refused.reply.body:
                raise
            stored = self._store(file, batch, {})  # not every server, nor every region of Azure, has expiries
        return Upload(file_id := id_in(stored, "id"), self._file_url(file_id), self._is_processed(stored))

    def _store(self, file: IO[bytes], batch: Batch, expiry: dict[str, Any]) -> dict[str, Any]:
        fields = {"purpose": "batch"} | {f"expires_after[{name}]": value for name, value in expiry.items()}
        files = {"file": (f"gridledger-{batch.id}.jsonl", file, "application/jsonl")}
        stored = self.json("POST", f"{self.base}/files", data=fields, files=files)
        self._has_expiry = bool(expiry and (self._vendor() or stored.get("expires_at")))
        return stored

    def is_ready(self, upload: Upload) -> bool:
        stored = self.json("GET", upload.url)
        if stored.get("status") == "error":
            raise unusable_file(stored.get("status_details"))
        return self._is_processed(stored)

    def _is_processed(self, stored: dict[str, Any]) -> bool:
        """Other servers than Azure leave a file `uploaded` for good."""
        status = stored.get("status")
        return status not in ("pending", "running", "error") and (status, self._vendor()) != ("uploaded", "azure")

    def create(self, file: IO[bytes], uploaded: str, batch: Batch) -> Remote:
        order = {"input_file_id": uploaded, "endpoint": self._endpoint(), "completion_window": "24h"}
        expiry = {"output_expires_after": _EXPIRY} if self._has_expiry else {}
        order |= {"metadata": {"gridledger": batch.id}} | expiry
        return self._remote(self.json("POST", f"{self.base}/batches", json=order))

    def find(self, batch: Batch, taken: set[str | None]) -> Remote | None:
        place: dict[str, str] = {}
        while True:
            page = self.json("GET", f"{self.base}/batches", params={"limit": 100, **place})
            for each in (batches := listed(page, "data")):
                if as_object(each.get("metadata")).get("gridledger") == batch.id:
                    return self._remote(each)
            following = place
            if cursor := as_text(as_object(page.get("paging")).get("next_cursor")):  # Groq's
                following = {"cursor": cursor}
            elif batches and page.get("has_more"):
                following = {"after": id_in(batches[-1], "id")}
            if following == place:
                return None
            place = following

    def _url(self, provider_id: str) -> str:
        return f"{self.base}/batches/{in_path(provider_id)}"

    def _remote(self, batch: dict[str, Any]) -> Remote:
        def urls(*names: str) -> list[str]:
            return [self._file_url(id_in(batch, name)) for name in names if batch.get(name)]

        state, outputs = as_text(batch.get("status")).lower(), urls("output_file_id", "error_file_id")
        successes = as_count(as_object(batch.get("request_counts")).get("completed")) or 0
        errors = as_objects(as_object(batch.get("errors")).get("data"))
        is_refused = state == "failed" and not successes and (errors or not batch.get("in_progress_at"))
        return Remote(
            id_in(batch, "id"),
            state,
            state in _ENDED,
            [f"{url}/content" for url in outputs],
            failure=as_reply(400, {"error": errors[0] if errors else "the batch failed"}) if is_refused else None,
            successes=max(successes, state == "completed" and not outputs),
            inputs=urls("input_file_id"),
            outputs=outputs,
        )

    @staticmethod
    def read_line(line: dict[str, Any]) -> Line:
        key, response = as_text(line.get("custom_id")), as_object(line.get("response"))
        if as_object(line.get("error")).get("code") in _NEVER_RAN:
            return Line(key, None)
        status = as_count(response.get("status_code")) or 500
        return Line(key, as_reply(status, response.get("body") or {"error": line.get("error")}))
