"""Writes that start, drain, end and repair a run."""

from collections.abc import Collection

from ...common.usd import usd_text
from ...config.limits import MAX_JOBS
from .. import money
from ..apply_entry import append
from ..books import Books
from ..chain import storable
from ..job_numbers import lane_of
from ..lane_counts import count_jobs, has_jobs_to_ask, has_work
from ..queries.due_work import jobs_to_ask, numbers_at, open_attempts
from ..receipt import ANSWERS, FAILURES, MoneyLine
from ..states import CANCEL, JUDGE, LIVE_STATES, Stage
from ..storage.row_io import chunks
from ..tables import Attempt, Batch, Job, Lane

ORPHAN_WARNING = (
    "a reply arrived whose request is not in the ledger, as happens when a database is restored from an older "
    "copy. Calls made since that copy may have been paid for, and would be asked again: check the provider's bill"
)


def set_budget(books: Books, budget_pico: int) -> None:
    if budget_pico != books.run.budget_pico:
        append(books, "budget", {"budget_usd": usd_text(budget_pico)})


def start(books: Books, driver: str) -> None:
    """Start or resume the run: parked models and failed graders are tried again."""
    append(books, "start", {"driver": driver})


def _is_waiting(books: Books) -> bool:
    return books.run.state == "running" or (books.run.state, books.run.reason) == ("draining", CANCEL)


def drain(books: Books, reason: str) -> bool:
    """It also ends the wait for cancelled batches."""
    if not _is_waiting(books):
        return False
    append(books, "drain", {"reason": reason})
    return True


def cancel(books: Books) -> None:
    """Drain a live run until its batches are cancelled, and what came back is booked."""
    append(books, "cancel", {})
    drain(books, CANCEL)


def awaited_batches(books: Books) -> list[Batch]:
    """Those that the run stays for. The others are left with the provider until it goes on."""
    if not _is_waiting(books):
        return []
    return [each for each in books.open_batches() if each.state != "missing" and books.lanes[each.lane].parked is None]


def ending(books: Books) -> tuple[str, str | None] | None:
    """The state and reason that the run should end with now, or None while it can go on."""
    run = books.run
    if books.live_calls() or awaited_batches(books):
        return None
    if run.state == "draining" and run.reason == "orphan":
        return "stopped", run.reason
    if not has_work(books):
        return "complete", None
    if run.state == "draining":
        return "stopped", run.reason
    waiting = [lane for lane in books.lanes.values() if has_jobs_to_ask(lane) or lane.batched]
    unparked = [lane for lane in waiting if lane.parked is None]
    if books.answers_to_grade() or any(
        jobs_to_ask(books, lane, 1, money.longest_affordable_prompt(run, lane)) for lane in unparked
    ):
        return None
    return "stopped", "budget" if unparked else "parked" if waiting else "ungraded"


def conclude(books: Books, states: Collection[str] = LIVE_STATES) -> None:
    """End a run that is in one of these states, if it cannot go on."""
    books.flush()
    end = ending(books) if books.run.state in states else None
    if end is not None and end != (books.run.state, books.run.reason):
        append(books, "stop", {"state": end[0], "reason": end[1]})


def mark_lost(books: Books, alive: Collection[str], why: str) -> int:
    """Give up on the open calls of every worker but these. A late receipt still replaces the verdict."""
    books.flush()
    gone = [attempt for attempt in open_attempts(books) if attempt.worker not in alive]
    books.load(attempt.job for attempt in gone)
    for attempt in gone:
        append(books, "lost", {"job": attempt.job, "attempt": attempt.id, "error": why})
    return len(gone)


def reask(
    books: Books, outcomes: Collection[str], alive: Collection[str], corrected: Collection[int] = ()
) -> tuple[int, int]:
    """Return failed jobs to pending: those that will be asked, or all those of the `corrected` lanes.

    Gives how many were returned, and how many were not because a live worker may yet answer.
    """
    if not set(outcomes) <= set(FAILURES):
        raise ValueError("only a job with no answer may be asked again")
    books.flush()
    lanes = corrected or [lane.number for lane in books.tested.values() if not lane.retired]
    if not any(count_jobs(books.lanes[lane], outcomes) for lane in lanes):
        return 0, 0
    failed = [
        job.number
        for page in books.sql.pages(Job, books.run.id)
        for job in page
        if job.outcome in outcomes and lane_of(job.number) in lanes and (job.wanted or corrected)
    ]
    returned = 0
    for numbers in chunks(failed):
        books.load(numbers)
        awaited = (each for n in numbers for each in books.attempts(n).values() if each.receipt_seq is None)
        free = sorted(set(numbers) - {each.job for each in awaited if each.worker in alive})
        if free:
            append(books, "reask", {"outcomes": sorted(map(str, outcomes)), "jobs": free})
        returned += len(free)
        books.flush()
    return returned, len(failed) - returned


def reask_judges(books: Books, alive: Collection[str], only: Collection[int] = ()) -> tuple[int, int]:
    """Let judges be asked again where a call of theirs gave no verdict. Gives the same counts as `reask`."""
    books.flush()
    returned = awaited = 0
    for stage in (Stage.GRADER_FAILED, Stage.TO_GRADE):
        for numbers in chunks(numbers_at(books, stage, MAX_JOBS) if books.judges else ()):
            books.load(numbers)
            calls = {number: _fruitless_calls(books, books.job(number), only) for number in numbers}
            held = {n for n in numbers if any(each.receipt_seq is None and each.worker in alive for each in calls[n])}
            if free := sorted(number for number in numbers if calls[number] and number not in held):
                append(books, "reask", {"outcomes": [JUDGE], "jobs": free})
            returned, awaited = returned + len(free), awaited + len(held)
            books.flush()
    return returned, awaited


def _fruitless_calls(books: Books, job: Job, only: Collection[int]) -> list[Attempt]:
    """Only a grader can say that an answer holds no verdict."""
    lanes = {view.judge for view in books.due_views(job) if not only or view.judge in only}
    results = (*FAILURES, *ANSWERS) if job.stage == Stage.GRADER_FAILED else FAILURES
    calls = (each for each in books.attempts(job.number).values() if each.lane in lanes and each.prompt)
    return [each for each in calls if each.result in results and each.request_seq > job.rejudged_seq]


def settle_call(books: Books, job: int, attempt_id: str, cost_pico: int) -> None:
    """Book what the provider says that an unresolved call cost."""
    attempt = books.attempts(job)[attempt_id]
    if attempt.line == MoneyLine.UNRESOLVED and attempt.generation_id:
        append(books, "reconcile", {"job": job, "attempt": attempt_id, "cost_usd": usd_text(cost_pico)})


def settle_bill(books: Books, billed_pico: int, *, final: bool = False) -> None:
    """Book the total for every call so far, in place of any earlier one. No call may be open."""
    append(books, "reconcile", {"billed_usd": usd_text(billed_pico), "final": final or None})


def park(books: Books, lane: Lane, reason: str, remedy: str) -> None:
    if lane.parked is None:
        data = {"lane": lane.number, "model": lane.name, "reason": storable(reason), "remedy": storable(remedy)}
        append(books, "park", data)
