"""`--reuse`: gives a run the answers that another run got to identical requests."""

from collections.abc import Iterator
from itertools import product

from ...common import exact_json
from ...ledger import transcript
from ...ledger.books import Books, is_started
from ...ledger.chain import digest
from ...ledger.job_numbers import lane_of
from ...ledger.queries.job_records import JobRecord, pages_by_model, records
from ...ledger.receipt import Result
from ...ledger.states import PENDING
from ...ledger.tables import Attempt
from ...ledger.writes import plans, steps
from ...worker.request_body import build_body, what_it_asks

Offers = dict[tuple[str, int], list[tuple[int, str]]]  # the old run's jobs and case ids, by request and repeat


def reuse_answers(books: Books, old: Books) -> int:
    """Adopt each of the old run's answers, at most once, for a job with the same request and repeat.

    A conversation comes with all the steps that it got to, and an answer with its judges' replies.
    """
    offers: Offers = {}
    taken = _already_reused(books)
    for page in pages_by_model(old):
        answers = [record for record in page if is_started(record.job) and record.job.prompt]
        for record, attempt, body in _with_requests(old, answers):
            if (digest(body), record.repeat, attempt.text_sha256, attempt.generation_id) not in taken:
                offers.setdefault(_key(old, record, body), []).append((record.job.number, record.case.id))
    # Exact namesakes choose first, so that two ids with one prompt each keep their own answer.
    return sum(_take_offers(books, old, offers, namesakes_only) for namesakes_only in (True, False))


def _with_requests(old: Books, answers: list[JobRecord]) -> Iterator[tuple[JobRecord, Attempt, bytes]]:
    """Of their first steps."""
    pairs = [(record, record.answers[0]) for record in answers]
    bodies = old.read_blobs(attempt.request_sha256 for _, attempt in pairs)
    for record, attempt in pairs:
        yield record, attempt, bodies.get(attempt.request_sha256 or "") or _body(old, record)


def _body(books: Books, record: JobRecord, step: Attempt | None = None) -> bytes:
    """An orphan's request was lost with its entry. But it is a job's answer only if it asked what the job asks."""
    lane, prompt = (books.lanes[step.lane], step.prompt) if step else (record.lane, None)
    return build_body(books.model(lane), exact_json.loads(books.blob(prompt or record.job.prompt or "")))


def _key(books: Books, record: JobRecord, body: bytes) -> tuple[str, int]:
    """The first request does not show what a conversation's later steps rest on."""
    model = books.model(record.lane)
    later = exact_json.dump_bytes([record.job.prompt, model.what_is_asked()]) if model.tools or model.turns else b""
    return digest(what_it_asks(body) + later), record.repeat


def _already_reused(books: Books) -> set[tuple[str | None, int, str | None, str | None]]:
    if not any(lane.reused for lane in books.lanes.values()):
        return set()
    return {
        (attempt.request_sha256, record.repeat, attempt.text_sha256, attempt.generation_id)
        for page in pages_by_model(books)
        for record in page
        for attempt in record.attempts
        if attempt.origin == "reused"
    }


def _take_offers(books: Books, old: Books, offers: Offers, namesakes_only: bool) -> int:
    adopted = 0
    books.flush()
    judges = {
        theirs.number: ours.number
        for theirs, ours in product(old.judges.values(), books.judges.values())
        if old.model(theirs).what_is_asked() == books.model(ours).what_is_asked()
    }
    for page in pages_by_model(books):
        waiting = [
            each for each in page if each.job.outcome == PENDING and each.job.prompt and not is_started(each.job)
        ]
        books.load_blobs(record.job.prompt or "" for record in waiting)
        matches: dict[int, int] = {}
        for record in waiting:
            source = _match(books, old, record, offers, namesakes_only)
            if source is not None:
                matches[source] = record.job.number
        books.load(matches.values())
        books.load_cases(matches.values())
        for source in records(old, matches):
            _adopt_steps(books, matches[source.job.number], old, source, judges)
        adopted += len(matches)
        books.flush()
    return adopted


def _adopt_steps(books: Books, job: int, old: Books, source: JobRecord, judges: dict[int, int]) -> None:
    def adopt(attempt: Attempt, lane: int) -> None:
        request_sha256 = attempt.request_sha256 or books.put_blob(_body(old, source, attempt))
        plans.adopt_reused(books, job, old.run, attempt, request_sha256, lane)

    for attempt in source.answers:
        if attempt.step:
            results = transcript.results_in(transcript.prompt_of(old.blob, source.job, attempt))
            steps.go_on(books, job, books.job(job).attempt or "", results)
        adopt(attempt, lane_of(job))
    replies = (each for each in source.attempts if each.lane in judges and each.result == Result.ANSWERED)
    # One with no prompt is the reply of a judge that was since corrected.
    for attempt in {(each.lane, each.prompt): each for each in replies if each.prompt}.values():
        adopt(attempt, judges[attempt.lane])


def _match(books: Books, old: Books, record: JobRecord, offers: Offers, namesakes_only: bool) -> int | None:
    model = books.model(record.lane)
    candidates = offers.get(_key(books, record, _body(books, record)), [])
    for index, (number, case_id) in enumerate(candidates):
        lane = old.lane(number)
        is_namesake = (lane.name, case_id) == (record.lane.name, record.case.id)
        if (is_namesake or not namesakes_only) and old.model(lane).source() == model.source():
            del candidates[index]
            return number
    return None
