"""A batch's writes. Its calls are ordinary requests and receipts; these say where the batch itself stands.

Each is safe to repeat, and to make from two workers at once.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ...config.providers.batching import MOST_BYTES, MOST_CALLS
from ..apply_entry import append
from ..books import Books
from ..chain import storable
from ..queries.due_work import jobs_open_in
from ..queries.entry_search import entry_at
from ..receipt import MoneyLine, Receipt, Result
from ..storage.row_io import chunks
from ..tables import Batch, Lane
from .admission import Admission, ticket_of
from .receipts import record

# Given a way to fetch its request, beside which an error is read.
ReadReceipt = Callable[[Callable[[], bytes]], Receipt]

_AT_ONCE = 200
_BYTES_AROUND_A_REQUEST = 200


def room(books: Books, lane: Lane) -> int:
    """How many calls its next batch may hold.

    No provider tells the size of its queue. Once it has turned a batch away they go one at a time: the next at half
    that size, and each later one twice as large.
    """
    since = books.run.started_at or ""
    own = [each for each in books.batches.values() if each.lane == lane.number]
    for later, batch in enumerate(reversed(own)):
        if batch.throttled and batch.sealed_at >= since:
            return 0 if lane.batched else min(MOST_CALLS, max(1, batch.calls // 2) << later)
    return MOST_CALLS


def seal(books: Books, batch_id: str, jobs: list[int], admit: Callable[[int], Admission | None]) -> bool:
    """Admit as many of these jobs, all of one lane, as fit. Returns whether there is a batch."""
    if batch_id not in books.batches:
        lane, size, largest = books.lanes[books.job(jobs[0]).step_lane], 0, 0
        for some in chunks(jobs[: room(books, lane)], _AT_ONCE):
            books.load(some, for_asking=some)
            for job in some:
                has_room = size + 2 * largest < MOST_BYTES
                if has_room and books.job(job).step_lane == lane.number and (admitted := admit(job)):
                    size += len(admitted.body) + _BYTES_AROUND_A_REQUEST
                    largest = max(largest, len(admitted.body))
            books.flush()
    return batch_id in books.batches


def claim(books: Books, batch_id: str) -> bool:
    """The last write before the one call that creates it. Only the task that sealed it may make this."""
    batch = books.batches[batch_id]
    if batch.state == "sealed" and (books.run.state != "running" or batch.cancelling):
        release(books, batch_id)
    elif batch.state == "sealed":
        _move(books, batch, "submitting")
    return batch.state == "submitting"


def release(books: Books, batch_id: str) -> None:
    """Nothing of a batch that is only sealed can be billed."""
    if books.batches[batch_id].state == "sealed":
        turn_away(books, batch_id, lambda _: Receipt(Result.UNSENT, MoneyLine.RELEASED))


def note_accepted(books: Books, batch_id: str, provider_id: str, provider_state: str) -> None:
    batch, state = books.batches[batch_id], storable(provider_state, 40)
    is_news = (batch.state, batch.provider_state) != ("accepted", state)
    if batch.state != "closed" and is_news and batch.provider_id in (None, provider_id):
        _move(books, batch, "accepted", provider_id=provider_id, provider_state=state)


def book(books: Books, batch_id: str, results: Iterable[tuple[int, ReadReceipt]]) -> None:
    """A result that is not this batch's, or that came before, is passed over."""
    batch, results = books.batches[batch_id], list(results)
    books.load(job for job, _ in results)
    for number, read in results:
        job = books.find_job(number)
        attempt = books.attempts(number).get(batch_id) if job else None
        if job and attempt and attempt.receipt_seq is None:
            ticket = replace(ticket_of(books, job, attempt), model_sha256=batch.spec)
            if attempt.line != MoneyLine.HELD:  # it was given up on, and its prompt may have been corrected since
                ticket = replace(ticket, prompt_sha256=entry_at(books, attempt.request_seq)["prompt_sha256"])
            record(books, ticket, read(lambda sha256=ticket.request_sha256: books.blob(sha256)))


def turn_away(books: Books, batch_id: str, read: ReadReceipt) -> None:
    """One failure stands for every call."""
    batch, throttled = books.batches[batch_id], False
    books.flush()
    for some in chunks(jobs_open_in(books, batch_id), _AT_ONCE):
        book(books, batch_id, ((job, read) for job in some))
        throttled = books.attempts(some[0])[batch_id].result == Result.RATE_LIMITED
        books.flush()
    if batch.state != "closed":
        _move(books, batch, "closed", throttled=throttled or None)


def close(books: Books, batch_id: str, why: str) -> None:
    """Every result has been booked. `why` tells of the calls that had none."""
    batch = books.batches[batch_id]
    if batch.state == "accepted":
        _lose_the_rest(books, batch, why)
        _move(books, batch, "closed")
        books.pacing(books.lanes[batch.lane]).replied(outage=False)


def note_missing(books: Books, batch_id: str) -> None:
    """That a list lacks it is no proof, so it is looked for again at each start."""
    batch = books.batches[batch_id]
    if batch.state == "submitting":
        _lose_the_rest(books, batch, "its batch may have been created, but is not in the provider's list")
        _move(books, batch, "missing")


def _lose_the_rest(books: Books, batch: Batch, why: str) -> None:
    books.flush()
    for some in chunks(jobs_open_in(books, batch.id), _AT_ONCE):
        books.load(some)
        for job in some:
            append(books, "lost", {"job": job, "attempt": batch.id, "error": storable(why)})
        books.flush()


def _move(books: Books, batch: Batch, state: str, **facts: object) -> None:
    append(books, "batch", {"batch": batch.id, "state": state, **facts})
