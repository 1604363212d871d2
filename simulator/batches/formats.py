"""A batch, and each line of its results, in each API's format."""

from collections import Counter
from datetime import UTC, datetime

from ..wire import Json
from .store import Batch, File, Result

_DAY = 86400
QUEUE_IS_FULL = {"code": "token_limit_exceeded", "message": "Too many tokens are enqueued. Try again when batches end."}
_INVALID = {"code": "invalid_request", "message": "The file did not pass validation."}
_GRPC_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 429: 8, 503: 14}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def openai_file(name: str, file: File) -> Json:
    facts = {"object": "file", "purpose": "batch", "created_at": 0, "filename": "batch.jsonl", "bytes": len(file.data)}
    status = "pending" if file.pending_polls else "processed"
    return facts | {"id": name, "status": status, "expires_at": file.expires_after}


def gemini_file(name: str, file: File) -> Json:
    return {"name": f"files/{name}", "state": "PROCESSING" if file.pending_polls else "ACTIVE"}


def openai_batch(batch: Batch, _origin: str) -> Json:
    error = {"over_the_limit": QUEUE_IS_FULL, "invalid": _INVALID}.get(batch.state)
    failed = len({each.key for each in batch.results if each.status != 200})
    return {
        "endpoint": batch.path,
        "input_file_id": "file-0",
        "completion_window": "24h",
        **batch.params,
        "id": batch.id,
        "object": "batch",
        "created_at": int(batch.created),
        "status": "failed" if error else {"waiting": "in_progress", "done": "completed"}.get(batch.state, batch.state),
        "errors": error and {"object": "list", "data": [error]},
        "output_file_id": f"{batch.id}.output" if batch.successes and not batch.late_polls else None,
        "error_file_id": f"{batch.id}.errors" if failed else None,
        "request_counts": {"total": len(batch.requests), "completed": batch.successes, "failed": failed},
    }


def openai_line(batch: Batch, result: Result) -> Json:
    line = {"id": f"req_{result.key}", "custom_id": result.key, "response": None, "error": None}
    if result.status is None:
        return line | {"error": {"code": f"batch_{batch.state}", "message": "The request was not run."}}
    return line | {"response": {"status_code": result.status, "request_id": line["id"], "body": result.body}}


def _anthropic_kind(batch: Batch, result: Result) -> str:
    if result.status is None:
        return "canceled" if batch.state == "cancelled" else "expired"
    return "succeeded" if result.status == 200 else "errored"


def anthropic_batch(batch: Batch, origin: str) -> Json:
    has_ended = batch.state != "waiting"
    counts = Counter(_anthropic_kind(batch, each) for each in {each.key: each for each in batch.results}.values())
    counts["succeeded" if has_ended else "processing"] += len(batch.requests) - counts.total()
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": "ended" if has_ended else "in_progress",
        "request_counts": dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0) | counts,
        "created_at": _time(batch.created),
        "expires_at": _time(batch.created + _DAY),
        "results_url": f"{origin}/v1/messages/batches/{batch.id}/results" if has_ended else None,
    }


def anthropic_line(batch: Batch, result: Result) -> Json:
    content: Json = {"type": _anthropic_kind(batch, result)}
    if result.status == 200:
        usage = {"usage": result.body["usage"] | {"service_tier": "batch"}} if "usage" in result.body else {}
        content["message"] = result.body | usage
    elif result.status:
        content["error"] = result.body
    return {"custom_id": result.key, "result": content}


def gemini_batch(batch: Batch, _origin: str) -> Json:
    """One that expired or was cancelled has no results."""
    state = {"waiting": "running", "done": "succeeded", "invalid": "failed"}.get(batch.state, batch.state)
    counts = {"requestCount": (size := len(batch.requests))}
    if batch.state == "done":
        counts |= {"successfulRequestCount": batch.successes, "failedRequestCount": size - batch.successes}
    metadata = {
        "name": f"batches/{batch.id}",
        "displayName": batch.params.get("displayName", ""),
        "inputConfig": batch.params.get("inputConfig", {}),
        "state": f"BATCH_STATE_{state.upper()}",
        "createTime": _time(batch.created),
        "batchStats": {name: str(count) for name, count in counts.items() if count},
    }
    operation = {"name": metadata["name"], "metadata": metadata, "done": batch.state != "waiting"}
    if batch.state == "done" and not batch.late_polls:
        operation["response"] = metadata["output"] = {"responsesFile": f"files/{batch.id.replace('_', '')}"}
    return operation | ({"error": _INVALID | {"code": 3}} if batch.state == "invalid" else {})


def gemini_line(_batch: Batch, result: Result) -> Json:
    if result.status == 200:
        usage = result.body.get("usageMetadata")
        tier = {"usageMetadata": usage | {"serviceTier": "SERVICE_TIER_STANDARD"}} if usage else {}
        return {"key": result.key, "response": result.body | tier}
    error = {"code": _GRPC_CODES.get(result.status or 0, 13), "message": result.body["error"]["message"]}
    return {"key": result.key, "error": error}


BATCH = {"openai": openai_batch, "anthropic": anthropic_batch, "gemini": gemini_batch}
FILE = {"openai": openai_file, "gemini": gemini_file}
LINE = {"openai": openai_line, "anthropic": anthropic_line, "gemini": gemini_line}
