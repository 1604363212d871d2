"""A row for every planned job, as `export` writes them."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..common.exact_json import decode_text
from ..common.usd import usd_text
from ..ledger.books import Books
from ..ledger.queries.job_records import JobRecord, all_cases, pages_by_case
from ..ledger.storage.row_io import chunks
from .job_score import job_cost, score_job
from .totals.case_walk import BLOBS_AT_ONCE, read_cases
from .totals.grader_metrics import read_detail

_FROM_THE_RECEIPT = (
    "finish_reason",
    "error",
    "generation_id",
    "input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "served_model",
    "served_by",
    "origin",
)


def rows(books: Books) -> Iterator[dict[str, Any]]:
    """By case, then model, then repeat."""
    for page in pages_by_case(books, all_cases(books)):
        for records in chunks((record for _, jobs in page for record in jobs), BLOBS_AT_ONCE):
            yield from rows_of(books, records)


def rows_of(books: Books, records: Sequence[JobRecord]) -> Iterator[dict[str, Any]]:
    distinct = {record.case.number: record.case for record in records}
    cases = {row.number: case for row, case in read_cases(books, distinct.values())}
    attempts = [record.attempt for record in records]
    scores = [{view.name: score_job(books, record, view) for view in books.views} for record in records]
    texts = books.read_blobs(attempt.text_sha256 for attempt in attempts if attempt)
    details = books.read_blobs(score.detail_sha256 for by_view in scores for score in by_view.values())
    metrics = {sha256: read_detail(stored)["metrics"] for sha256, stored in details.items()}
    for record, attempt, by_view in zip(records, attempts, scores, strict=True):
        job, case, cost = record.job, cases[record.case.number], job_cost(record)
        receipt = vars(attempt) if attempt else {}
        known_usd = usd_text(cost.known_pico)
        yield {
            "model": record.lane.name,
            "case": case.id,
            "repeat": record.repeat,
            "outcome": job.outcome,
            "attempts": job.attempts,
            "reasked": job.reasked,
            "text": decode_text(texts[attempt.text_sha256]) if attempt and attempt.text_sha256 else None,
            **{name: receipt.get(name) for name in _FROM_THE_RECEIPT},
            "seconds": attempt.millis / 1000 if attempt and attempt.millis is not None else None,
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
        }
