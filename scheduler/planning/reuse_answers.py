"""`--reuse`: gives a run the answers that another run got to identical requests."""

from collections.abc import Iterator

from ...common import exact_json
from ...ledger.books import Books
from ...ledger.chain import digest
from ...ledger.queries.job_records import JobRecord, pages_by_model, records
from ...ledger.receipt import ANSWERS
from ...ledger.states import PENDING
from ...ledger.tables import Attempt
from ...ledger.writes import plans
from ...worker.request_body import build_body, what_it_asks

Offers = dict[tuple[str, int], list[tuple[int, str]]]  # the old run's jobs and case ids, by request and repeat


def reuse_answers(books: Books, old: Books) -> int:
    """Adopt each of the old run's answers, at most once, for a job with the same request and repeat."""
    offers: Offers = {}
    taken = _already_reused(books)
    for page in pages_by_model(old):
        answers = [record for record in page if record.job.outcome in ANSWERS and record.job.prompt]
        for record, attempt, body in _with_requests(old, answers):
            if (digest(body), record.repeat, attempt.text_sha256, attempt.generation_id) not in taken:
                offers.setdefault((_request_key(body), record.repeat), []).append((record.job.number, record.case.id))
    # Exact namesakes choose first, so that two ids with one prompt each keep their own answer.
    return sum(_take_offers(books, old, offers, namesakes_only) for namesakes_only in (True, False))


def _with_requests(old: Books, answers: list[JobRecord]) -> Iterator[tuple[JobRecord, Attempt, bytes]]:
    """An orphan's request was lost with its entry. But it is a job's answer only if it asked what the job asks."""
    pairs = [(record, attempt) for record in answers if (attempt := record.attempt)]
    bodies = old.read_blobs(attempt.request_sha256 for _, attempt in pairs)
    for record, attempt in pairs:
        yield record, attempt, bodies[attempt.request_sha256] if attempt.request_sha256 else _body(old, record)


def _body(books: Books, record: JobRecord) -> bytes:
    return build_body(books.model(record.lane), exact_json.loads(books.blob(record.job.prompt or "")))


def _request_key(body: bytes) -> str:
    return digest(what_it_asks(body))


def _already_reused(books: Books) -> set[tuple[str | None, int, str | None, str | None]]:
    if not any(lane.reused for lane in books.lanes.values()):
        return set()
    return {
        (attempt.request_sha256, record.repeat, attempt.text_sha256, attempt.generation_id)
        for page in pages_by_model(books)
        for record in page
        if (attempt := record.attempt) and attempt.origin == "reused"
    }


def _take_offers(books: Books, old: Books, offers: Offers, namesakes_only: bool) -> int:
    adopted = 0
    books.flush()
    for page in pages_by_model(books):
        waiting = [record for record in page if record.job.outcome == PENDING and record.job.prompt]
        books.load_blobs(record.job.prompt or "" for record in waiting)
        matches: dict[int, int] = {}
        for record in waiting:
            source = _match(books, old, record, offers, namesakes_only)
            if source is not None:
                matches[source] = record.job.number
        books.load(matches.values())
        books.load_cases(matches.values())
        for source, attempt, body in _with_requests(old, records(old, matches)):
            request_sha256 = attempt.request_sha256 or books.put_blob(body)
            plans.adopt_reused(books, matches[source.job.number], old.run, attempt, request_sha256)
        adopted += len(matches)
        books.flush()
    return adopted


def _match(books: Books, old: Books, record: JobRecord, offers: Offers, namesakes_only: bool) -> int | None:
    model = books.model(record.lane)
    candidates = offers.get((_request_key(_body(books, record)), record.repeat), [])
    for index, (number, case_id) in enumerate(candidates):
        lane = old.lane(number)
        is_namesake = (lane.name, case_id) == (record.lane.name, record.case.id)
        if (is_namesake or not namesakes_only) and old.model(lane).source() == model.source():
            del candidates[index]
            return number
    return None
