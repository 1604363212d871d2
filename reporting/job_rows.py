"""A row for every planned job, as `export` writes them."""

from collections.abc import Iterator, Sequence
from itertools import chain

from ..common.exact_json import decode_text
from ..common.thinking import part_thinking
from ..common.usd import usd_text
from ..ledger.books import Books
from ..ledger.queries.job_records import JobRecord, all_cases, pages_by_case
from ..ledger.storage.row_io import chunks, new_row
from ..ledger.tables import Attempt
from ..result_types import Row
from .job_score import job_cost, score_job
from .totals.case_walk import BLOBS_AT_ONCE, read_cases
from .totals.grader_metrics import read_detail

_NO_ATTEMPT = new_row(Attempt, origin=None)


def rows(books: Books) -> Iterator[Row]:
    """By case, then model, then repeat."""
    for page in pages_by_case(books, (case.number for case in all_cases(books))):
        for records in chunks(chain.from_iterable(page), BLOBS_AT_ONCE):
            yield from rows_of(books, records)


def rows_of(books: Books, records: Sequence[JobRecord]) -> Iterator[Row]:
    distinct = {record.case.number: record.case for record in records}
    cases = {row.number: case for row, case in read_cases(books, distinct.values())}
    attempts = [record.attempt or _NO_ATTEMPT for record in records]
    scores = [{view.name: score_job(books, record, view) for view in books.views} for record in records]
    texts = books.read_blobs(sha256 for each in attempts for sha256 in (each.text_sha256, each.thinking_sha256))
    details = books.read_blobs(score.detail_sha256 for by_view in scores for score in by_view.values())
    metrics = {sha256: read_detail(stored)["metrics"] for sha256, stored in details.items()}
    for record, attempt, by_view in zip(records, attempts, scores, strict=True):
        job, case, cost = record.job, cases[record.case.number], job_cost(record)
        known_usd = usd_text(cost.known_pico)
        text, apart = (each and decode_text(texts[each]) for each in (attempt.text_sha256, attempt.thinking_sha256))
        yield {
            "model": record.lane.name,
            "case": case.id,
            "repeat": record.repeat,
            "outcome": job.outcome,
            "attempts": job.attempts,
            "reasked": job.reasked,
            "text": text,
            "finish_reason": attempt.finish_reason,
            "error": attempt.error,
            "generation_id": attempt.generation_id,
            "input_tokens": attempt.input_tokens,
            "output_tokens": attempt.output_tokens,
            "reasoning_tokens": attempt.reasoning_tokens,
            "served_model": attempt.served_model,
            "served_by": attempt.served_by,
            "origin": attempt.origin,
            "seconds": attempt.millis / 1000 if attempt.millis is not None else None,
            "cost_usd": known_usd if cost.is_whole else None,
            "known_usd": known_usd,
            "prompt_sha256": job.prompt,
            "run": books.run.name,
            "simulated": bool(books.run.simulated),
            "expected": case.expected,
            "fields": dict(case.fields),
            "scores": {name: score.score for name, score in by_view.items()},
            "valid": {name: None if score.score is None else score.valid for name, score in by_view.items()},
            "reasons": {name: score.reason or None for name, score in by_view.items()},
            "metrics": {name: dict(metrics.get(score.detail_sha256 or "", ())) for name, score in by_view.items()},
            "extracted": {name: score.extracted for name, score in by_view.items()},
            "thinking": apart or part_thinking(text or "").thinking,
            "sent_at": attempt.sent_at if attempt.origin == "asked" else None,
        }
