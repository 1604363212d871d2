"""The two writes around a call: admission before it, and the receipt after. Each is safe to repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...common.exact_json import encode_text
from ...common.usd import to_pico, usd_text
from ...config.specs import ModelSpec
from .. import money
from ..apply_entry import append
from ..books import Books
from ..chain import storable
from ..job_numbers import Stage, repeat_of
from ..pacing import Pacing
from ..receipt import ANSWERS, MoneyLine, Receipt, Result
from ..tables import Attempt, Job, Lane

MAX_FAILURES_IN_A_ROW = 5
MAX_SECONDS_OF_429S = 600
MAX_SECONDS_OF_FAILED_DIALS = 60
MAX_SECONDS_OF_FIRST_DIALS = 5
_SECONDS_FOR_ANOTHER_WORKER = 0.05
_BYTES_PER_TOKEN = 3  # errs toward more tokens than English needs


@dataclass(frozen=True, slots=True)
class Ticket:
    """Names an attempt, with what the ledger would need to book its receipt if the request entry were gone."""

    run: str
    run_uid: str
    job: int
    attempt: str
    worker: str
    model_sha256: str = ""
    prompt_sha256: str = ""
    request_sha256: str = ""
    reserved_usd: str = "0"


@dataclass(frozen=True, slots=True)
class Admission:
    ticket: Ticket
    model: ModelSpec
    body: bytes


def tokens_to_pace(lane: Lane, model: ModelSpec, prompt_bytes: int) -> int:
    return prompt_bytes // _BYTES_PER_TOKEN + (model.max_tokens if lane.cap_counts_toward_tpm else 0)


def is_asking(books: Books, lane: Lane) -> bool:
    return books.run.state == "running" and not lane.retired and lane.parked is None


def fits_budget(books: Books, reserved_pico: int) -> bool:
    return reserved_pico <= money.left(books.run)


def admit(
    books: Books, number: int, attempt_id: str, worker: str, build: Callable[[ModelSpec, bytes], bytes | None]
) -> Admission | None:
    """Reserve the money and append the request, or return None. `build` gives None if this worker cannot ask."""
    job = books.find_job(number)
    if job is None or job.prompt is None:
        return None
    if attempt := books.attempts(number).get(attempt_id):
        return _admit_again(books, job, attempt)
    if job.stage != Stage.TO_ASK:
        return None
    lane = books.lane(number)
    model, pacing, now = books.model(lane), books.pacing(lane), books.now
    reserved = money.reservation(lane, job.prompt_bytes)
    if not (
        is_asking(books, lane)
        and fits_budget(books, reserved)
        and lane.open < pacing.open_limit(model, now)
        and pacing.ready_at() <= now
    ):
        return _hand_back(books, job, now)
    body = build(model, books.blob(job.prompt))
    if body is None:
        return _hand_back(books, job, now + _SECONDS_FOR_ANOTHER_WORKER)
    case = books.case(number)
    request = {
        "job": number,
        "attempt": attempt_id,
        "worker": worker,
        "model": lane.name,
        "case": case.id,
        "repeat": repeat_of(number),
        "case_sha256": case.sha256,
        "expected_sha256": case.expected_sha256,
        "prompt_sha256": job.prompt,
        "request_sha256": books.put_blob(body),
        "reserved_usd": usd_text(reserved),
    }
    append(books, "request", request)
    pacing.admit(model, now, tokens_to_pace(lane, model, job.prompt_bytes))
    return Admission(_ticket(books, job, books.attempts(number)[attempt_id]), model, body)


def _hand_back(books: Books, job: Job, not_before: float) -> None:
    """A changed time tells the scheduler that the job's message is spent."""
    job.not_before = max(not_before, job.not_before + 1e-6)
    books.keep_job(job)


def _admit_again(books: Books, job: Job, attempt: Attempt) -> Admission | None:
    """The first commit had succeeded, though the worker could not know it."""
    ticket = _ticket(books, job, attempt)
    if attempt.line == MoneyLine.HELD and books.run.state == "running":
        return Admission(ticket, books.model(books.lane(job.number)), books.blob(ticket.request_sha256))
    record(books, ticket, Receipt(Result.UNSENT, MoneyLine.RELEASED))
    return None


def _ticket(books: Books, job: Job, attempt: Attempt) -> Ticket:
    return Ticket(
        books.run.name,
        books.run.uid,
        job.number,
        attempt.id,
        attempt.worker or "",
        books.lane(job.number).spec,
        job.prompt or "",
        attempt.request_sha256 or "",
        usd_text(attempt.reserved_pico),
    )


def record(books: Books, ticket: Ticket, receipt: Receipt) -> float:
    """Book a receipt, once. Returns how many seconds the lane must now wait."""
    attempt = books.attempts(ticket.job).get(ticket.attempt)
    if attempt is None:
        if receipt.result != Result.UNSENT:
            _record_orphan(books, ticket, receipt)
        return 0.0
    if attempt.origin == "orphan":
        return 0.0
    lane = books.lane(ticket.job)
    pacing = books.pacing(lane)
    if attempt.receipt_seq is None:
        was_open = attempt.line == MoneyLine.HELD
        misfit = {} if was_open or _fits_job(books, ticket) else {"fits_job": False}
        append(books, "receipt", _receipt_data(books, ticket, receipt) | misfit)
        if was_open:
            _learn(books, lane, pacing, attempt, receipt)
    return max(0.0, pacing.ready_at() - books.now)


def _record_orphan(books: Books, ticket: Ticket, receipt: Receipt) -> None:
    data = _receipt_data(books, ticket, receipt)
    data.update(worker=ticket.worker, reserved_usd=ticket.reserved_usd, fits_job=_fits_job(books, ticket))
    append(books, "orphan", data)


def _fits_job(books: Books, ticket: Ticket) -> bool:
    """Whether the job still asks what this call asked. Its model or prompt may since have been corrected."""
    job = books.find_job(ticket.job)
    if job is None or job.prompt != ticket.prompt_sha256:
        return False
    spec = books.fetch_blobs([ticket.model_sha256]).get(ticket.model_sha256)
    now_asked = books.model(books.lane(job.number)).what_is_asked()
    return spec is not None and ModelSpec.model_validate_json(spec).what_is_asked() == now_asked


def _receipt_data(books: Books, ticket: Ticket, receipt: Receipt) -> dict[str, Any]:
    data: dict[str, Any] = {
        "job": ticket.job,
        "attempt": ticket.attempt,
        "result": str(receipt.result),
        "line": str(receipt.line),
        "cost_usd": None if receipt.cost_usd is None else usd_text(to_pico(receipt.cost_usd)),
        "cost_source": receipt.cost_source,
        "status": receipt.status,
        "millis": _millis(receipt.seconds),
        "first_byte_millis": _millis(receipt.first_byte_seconds),
        "wait_millis": _millis(receipt.wait_seconds),
        "text_sha256": None if receipt.text is None else books.put_blob(encode_text(receipt.text)),
        "reply_sha256": None if receipt.reply is None else books.put_blob(receipt.reply),
        "rate_limits": _storable_headers(receipt) or None,
        "simulated": receipt.simulated or None,
    }
    for name in ("finish_reason", "generation_id", "served_model", "served_by", "error"):
        if (text := getattr(receipt, name)) is not None:
            data[name] = storable(text)
    if usage := receipt.usage:
        data.update((name, getattr(usage, name)) for name in usage.__slots__)
    return data


def _millis(seconds: float | None) -> int | None:
    return None if seconds is None else round(min(seconds, 1e9) * 1000)


def _storable_headers(receipt: Receipt) -> dict[str, str]:
    return {storable(name, 100): storable(value, 100) for name, value in receipt.rate_limits.items()}


def _learn(books: Books, lane: Lane, pacing: Pacing, attempt: Attempt, receipt: Receipt) -> None:
    """Slow the lane or park it, as this reply calls for."""
    now, result = books.now, receipt.result
    pacing.quota = _storable_headers(receipt) or pacing.quota
    why = receipt.error or str(result)
    if result == Result.RATE_LIMITED:
        hint = None if receipt.wait_seconds is None else min(receipt.wait_seconds, 1e9)
        if hint is not None and hint > MAX_SECONDS_OF_429S:
            park(books, lane, f"the provider asks for a wait of {hint / 60:,.0f} minutes: {why}", "Resume after that.")
            return
        pacing.throttled(now, hint, attempt.request_seq, books.run.size, lane.open)
        if now - pacing.only_429s_since >= MAX_SECONDS_OF_429S:
            park(books, lane, f"nothing but 429s for 10 minutes: {why}", "Check the account's limits, then resume.")
    elif result == Result.UNREACHABLE:
        pacing.not_reached(now, attempt.request_seq, books.run.size)
        patience = MAX_SECONDS_OF_FAILED_DIALS if pacing.has_connected else MAX_SECONDS_OF_FIRST_DIALS
        if now - pacing.undialled_since >= patience:
            park(books, lane, why, receipt.remedy or "Check the server and its base_url, then resume.")
    elif result == Result.REFUSED:
        park(books, lane, why, receipt.remedy or "Check the key, the credit and the model's name, then resume.")
    elif result != Result.UNSENT:
        pacing.replied(outage=False if result in ANSWERS else None if receipt.about_input else True)
        if receipt.usage and not lane.cap_counts_toward_tpm:
            pacing.spend_tokens(books.model(lane), now, receipt.usage.output_tokens)
        if pacing.failures_in_a_row >= MAX_FAILURES_IN_A_ROW and books.run.state == "running":
            remedy = receipt.remedy or "Check the provider's status and the model's settings, then resume."
            park(books, lane, f"{MAX_FAILURES_IN_A_ROW} failures in a row, the last: {why}", remedy)


def park(books: Books, lane: Lane, reason: str, remedy: str) -> None:
    if lane.parked is None:
        data = {"lane": lane.number, "model": lane.name, "reason": storable(reason), "remedy": storable(remedy)}
        append(books, "park", data)
