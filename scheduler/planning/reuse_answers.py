"""Answers that cost this run nothing: imported from a file, or reused from another run."""

from pathlib import Path
from typing import Any

from ...common import exact_json
from ...common.display_text import counted
from ...common.errors import InputError, Problem
from ...common.usd import usd_text
from ...config.cases.imported_answers import ImportedAnswer, read_answers
from ...ledger.apply_entry import RECEIPT_FIELDS, append
from ...ledger.books import Books
from ...ledger.chain import Checkpoint, digest, storable
from ...ledger.job_numbers import PENDING, job_number, repeat_of
from ...ledger.queries.job_records import JobRecord, cases_by_id, pages_by_model, records
from ...ledger.receipt import ANSWERS, Result
from ...ledger.storage.row_io import chunks
from ...ledger.tables import Lane
from ...worker.request_body import build_body

_CUT_AT_THE_CAP = {"length", "max_tokens", "max_output_tokens"}


def import_answers(books: Books, lane: Lane, path: Path) -> list[str]:
    """Returns notes for the user."""
    repeats, matched, passed_over = books.plan()["repeats"], 0, 0
    for answers in chunks(read_answers(path, [])):
        cases = cases_by_id(books, [answer.case for answer in answers])
        planned = {
            job_number(lane.number, answer.repeat, cases[answer.case].number): answer
            for answer in answers
            if answer.case in cases and answer.repeat <= repeats
        }
        books.load(planned)
        for number, answer in planned.items():
            _import(books, number, answer)
        books.flush()
        matched, passed_over = matched + len(planned), passed_over + len(answers) - len(planned)
    if not matched:
        raise InputError(Problem(path.name, "no row's `case` is the id of one of the grid's cases."))
    notes = []
    if passed_over:
        notes.append(f"{path.name}: passed over {counted(passed_over, 'answer')} for cases or repeats not in the grid.")
    if lane.pending:
        notes.append(f"{path.name} has no answer for {lane.pending:,} of {lane.name}'s jobs, which stay pending.")
    return notes


def _import(books: Books, number: int, answer: ImportedAnswer) -> None:
    job, text = books.job(number), exact_json.encode_text(answer.text)
    if job.outcome != PENDING:
        if books.attempts(number)[job.attempt or ""].text_sha256 != digest(text):
            message = f"the run already holds another answer for case {answer.case!r}. Import it under a new `name`."
            raise InputError(Problem(answer.place, message))
        return
    was_cut = (answer.finish_reason or "").lower() in _CUT_AT_THE_CAP
    result = Result.EMPTY if not answer.text.strip() else Result.TRUNCATED if was_cut else Result.ANSWERED
    finish_reason = answer.finish_reason and storable(answer.finish_reason)
    data = {"result": str(result), "finish_reason": finish_reason, "text_sha256": books.put_blob(text)}
    _adopt(books, number, "imported", data)


def _adopt(books: Books, number: int, origin: str, data: dict[str, Any]) -> None:
    names = {"model": books.lane(number).name, "case": books.case(number).id, "repeat": repeat_of(number)}
    append(books, "adopt", {"job": number, "attempt": origin, "origin": origin, **names, **data})


Offers = dict[tuple[str, int], list[tuple[int, str]]]  # the old run's jobs and case ids, by request and repeat


def reuse_answers(books: Books, old: Books) -> int:
    """Adopt each of the old run's answers, at most once, for a job with the same request and repeat."""
    offers: Offers = {}
    taken = _already_reused(books)
    for page in pages_by_model(old):
        answers = [
            (record, request)
            for record in page
            if record.job.outcome in ANSWERS and (attempt := record.attempt) and (request := attempt.request_sha256)
            if (request, record.repeat, attempt.text_sha256, attempt.generation_id) not in taken
        ]
        bodies = old.fetch_blobs(request for _, request in answers)
        for record, request in answers:
            offers.setdefault((_request_key(bodies[request]), record.repeat), []).append(
                (record.job.number, record.case.id)
            )
    # Exact namesakes choose first, so that two ids with one prompt each keep their own answer.
    return sum(_take_offers(books, old, offers, namesakes_only) for namesakes_only in (True, False))


def _request_key(body: bytes) -> str:
    """OpenRouter is sent the price as a ceiling, and a price that has moved makes no other request."""
    if b'"max_price"' in body:
        request = exact_json.loads(body)
        if isinstance(request.get("provider"), dict):
            request["provider"].pop("max_price", None)
        body = exact_json.dump_bytes(request)
    return digest(body)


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
        for source in records(old, matches):
            _reuse(books, old, source, matches[source.job.number])
        adopted += len(matches)
        books.flush()
    return adopted


def _match(books: Books, old: Books, record: JobRecord, offers: Offers, namesakes_only: bool) -> int | None:
    model = books.model(record.lane)
    body = build_body(model, exact_json.loads(books.blob(record.job.prompt or "")))
    candidates = offers.get((_request_key(body), record.repeat), [])
    for index, (number, case_id) in enumerate(candidates):
        lane = old.lane(number)
        is_namesake = (lane.name, case_id) == (record.lane.name, record.case.id)
        if (is_namesake or not namesakes_only) and old.model(lane).source() == model.source():
            del candidates[index]
            return number
    return None


def _reuse(books: Books, old: Books, source: JobRecord, number: int) -> None:
    attempt = source.attempt
    assert attempt is not None
    data = {name: getattr(attempt, name) for name in (*RECEIPT_FIELDS, "request_sha256")}
    data["simulated"] = bool(old.run.simulated) or None
    data["from"] = {"run": old.run.name, "checkpoint": str(Checkpoint.of(old.run)), "job": attempt.job}
    if attempt.cost_pico is not None:
        data["from"]["cost_usd"] = usd_text(attempt.cost_pico)
    _adopt(books, number, "reused", data)
