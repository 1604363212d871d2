"""Admission: the one write before a call, which checks the budget, reserves the money and appends the request."""

from dataclasses import dataclass
from typing import Literal

from ...common import exact_json
from ...common.usd import usd_text
from ...config.case import Message
from ...config.limits import MAX_JOBS
from ...config.providers.beyond_cap import allowance
from ...config.specs import ModelSpec
from .. import finishing, money
from ..apply_entry import append
from ..books import Books, live_prompt
from ..chain import digest, timestamp
from ..images import inlined
from ..job_numbers import repeat_of
from ..pacing import Pacing
from ..receipt import MoneyLine, Receipt, Result, Ticket
from ..states import Stage
from ..tables import Attempt, Job, Lane
from .receipts import record
from .run_control import park

_SECONDS_FOR_ANOTHER_WORKER = 0.05
_BYTES_PER_TOKEN = 3  # errs toward more tokens than English needs

Obstacle = Literal["not asking", "lane full", "budget", "pace"]


@dataclass(frozen=True, slots=True)
class Admission:
    ticket: Ticket
    model: ModelSpec
    body: bytes


@dataclass(slots=True)
class Rehearsal:
    """Admissions that the scheduler expects in a lane, and that the books do not hold yet."""

    pacing: Pacing
    calls: int = 0
    reserved_pico: int = 0  # in every lane of the run


def is_asking(books: Books, lane: Lane) -> bool:
    return books.run.state == "running" and not lane.retired and lane.parked is None


def fits_budget(books: Books, reserved_pico: int) -> bool:
    return reserved_pico <= money.left(books.run)


def open_limit(books: Books, lane: Lane, pacing: Pacing) -> int:
    """A model that the token cap does not bound gets one call, until a receipt shows what a call costs."""
    model = books.model(lane)
    # A reused conversation brings several replies, and none of them is a receipt.
    has_replied = lane.replies > lane.reused and lane.attempts > lane.open + lane.rate_limited
    is_untried = not (lane.known_pico or lane.unresolved_pico or has_replied)
    if is_untried and allowance(model):
        return 1
    return MAX_JOBS if model.batch else lane.batched + pacing.open_limit(model, books.now)


def claim(books: Books, lane: Lane, prompt_bytes: int, step: int) -> int:
    """A step's reservation, and for a job's first, what the rest of the job is likely to need."""
    return money.reservation(lane, prompt_bytes) + (0 if step else finishing.to_finish(books, lane, prompt_bytes))


def why_not(
    books: Books, lane: Lane, prompt_bytes: int, step: int = 0, ahead: Rehearsal | None = None
) -> Obstacle | None:
    """The rule of admission. The scheduler and `status` ask it too; only the audit states it a second time."""
    ahead = ahead or Rehearsal(books.pacing(lane))
    if not is_asking(books, lane):
        return "not asking"
    if lane.open + ahead.calls >= open_limit(books, lane, ahead.pacing):
        return "lane full"
    owed = 0 if step else finishing.owed(books, prompt_bytes)
    if not fits_budget(books, ahead.reserved_pico + claim(books, lane, prompt_bytes, step) + owed):
        return "budget"
    return "pace" if ahead.pacing.ready_at() > books.now else None


def count_toward_pace(books: Books, lane: Lane, pacing: Pacing, prompt_bytes: int) -> None:
    model = books.model(lane)
    if not model.batch:
        tokens = prompt_bytes // _BYTES_PER_TOKEN + (model.max_tokens if lane.cap_counts_toward_tpm else 0)
        pacing.admit(model, books.now, tokens)


def question(books: Books, number: int) -> tuple[ModelSpec, list[Message]] | None:
    """Whom a job asks and what, if it could be admitted now: no body is built for a job that must wait."""
    job = books.find_job(number)
    if job is None or job.stage != Stage.TO_ASK or (prompt := live_prompt(job)) is None:
        return None
    lane = books.lanes[job.step_lane]
    if why_not(books, lane, job.prompt_bytes, job.step):
        return None
    return books.model(lane).for_repeat(repeat_of(number)), exact_json.loads(books.blob(prompt))


def admit(
    books: Books, number: int, attempt_id: str, worker: str, body: bytes | None, *, batched: bool = False
) -> Admission | None:
    """None if the body may not be sent. With no body, the job is left for another worker. Safe to repeat.

    The calls of a batch all have its id, and the first of them seals it.
    """
    job = books.find_job(number)
    if job is None or (prompt := live_prompt(job)) is None:
        return None
    if attempt := books.attempts(number).get(attempt_id):
        return _admit_again(books, job, attempt)
    if job.stage != Stage.TO_ASK:
        return None
    lane, case = books.lanes[job.step_lane], books.case(number)
    if why_not(books, lane, job.prompt_bytes, job.step) or batched != books.model(lane).batch:
        return _hand_back(books, job, books.now)
    if (price := books.model(lane).price) and price.until and timestamp(books.now) >= price.until.isoformat():
        park(books, lane, f"its listed price changed on {price.until}", "Resume, which looks the price up again.")
        return _hand_back(books, job, books.now)
    if body is None:
        return _hand_back(books, job, books.now + _SECONDS_FOR_ANOTHER_WORKER)
    if batched and attempt_id not in books.batches:
        append(books, "batch", {"batch": attempt_id, "state": "sealed", "lane": lane.number, "worker": worker})
    sent = inlined(body, prompt, books.blob)
    request = {
        "batch": attempt_id if batched else None,
        "sent_sha256": None if sent is body else digest(sent),
        "job": number,
        "attempt": attempt_id,
        "worker": worker,
        "model": lane.name,
        "case": case.id,
        "repeat": repeat_of(number),
        "case_sha256": case.sha256,
        "expected_sha256": case.expected_sha256,
        "prompt_sha256": prompt,
        "request_sha256": books.put_blob(body, prompt),
        "reserved_usd": usd_text(money.reservation(lane, job.prompt_bytes)),
    }
    append(books, "request", request | ({"step": job.step, "lane": lane.number} if job.step else {}))
    if job.step_view:
        _hand_back(books, job, 0)  # a judge's tries are not among the job's `attempts`, so this tells of them
    count_toward_pace(books, lane, books.pacing(lane), job.prompt_bytes)
    return Admission(ticket_of(books, job, books.attempts(number)[attempt_id]), books.model(lane), sent)


def _hand_back(books: Books, job: Job, not_before: float) -> None:
    """The time always moves, since that changes `Candidate.version`, by which the scheduler knows to queue it again."""
    job.not_before = max(not_before, job.not_before + 1e-6)
    books.keep_job(job)


def _admit_again(books: Books, job: Job, attempt: Attempt) -> Admission | None:
    """The first commit had succeeded, though the worker could not know it."""
    ticket = ticket_of(books, job, attempt)
    if attempt.line == MoneyLine.HELD and books.run.state == "running":
        return Admission(ticket, books.model(books.lanes[attempt.lane]), sent_body(books, ticket))
    record(books, ticket, Receipt(Result.UNSENT, MoneyLine.RELEASED))
    return None


def sent_body(books: Books, ticket: Ticket) -> bytes:
    return inlined(books.blob(ticket.request_sha256), ticket.prompt_sha256, books.blob)


def ticket_of(books: Books, job: Job, attempt: Attempt) -> Ticket:
    return Ticket(
        books.run.name,
        books.run.uid,
        job.number,
        attempt.id,
        attempt.worker or "",
        books.lanes[attempt.lane].spec,
        attempt.prompt or job.prompt or "",
        attempt.request_sha256 or "",
        usd_text(attempt.reserved_pico),
        attempt.step,
        attempt.step and attempt.lane,
    )
