"""What grading reads from the ledger and writes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...common.exact_json import decode_text
from ...config.specs import GraderSpec
from ..apply_entry import append
from ..books import Books
from ..chain import storable
from ..receipt import Result
from ..states import Stage


@dataclass(frozen=True, slots=True)
class Verdict:
    score: float | None  # None when there is an error
    valid: bool
    reason: str
    detail: bytes | None  # JSON: {"metrics": {…}, "items": […]}
    error: str | None
    extracted: str | None = None


@dataclass(frozen=True, slots=True)
class Ungraded:
    job: int
    case: bytes
    text: str
    truncated: bool
    views: dict[int, GraderSpec]


def ungraded(books: Books, numbers: Sequence[int]) -> list[Ungraded]:
    books.load(numbers)
    jobs = [job for number in numbers if (job := books.find_job(number)) and job.stage == Stage.TO_GRADE]
    books.load_cases(job.number for job in jobs)
    texts = [books.attempts(job.number)[job.attempt or ""].text_sha256 or "" for job in jobs]
    cases = [books.case(job.number).sha256 for job in jobs]
    books.load_blobs(texts + cases)
    return [
        Ungraded(
            job.number,
            books.blob(case),
            decode_text(books.blob(text)) if text else "",
            job.outcome == Result.TRUNCATED,
            {view.number: books.grader(view) for view in books.due_views(job)},
        )
        for job, case, text in zip(jobs, cases, texts, strict=True)
    ]


def record_grades(books: Books, verdicts: Mapping[int, Mapping[int, Verdict]]) -> None:
    """Verdicts by job and view. Those that are no longer due are dropped, so this is safe to repeat."""
    books.load_jobs(verdicts)
    for number, by_view in verdicts.items():
        job = books.find_job(number)
        if job is None or job.stage != Stage.TO_GRADE:
            continue
        due = [view for view in books.due_views(job) if view.number in by_view]
        if due:
            grades = [{"view": view.number, "name": view.name, **_data(books, by_view[view.number])} for view in due]
            append(books, "grade", {"job": number, "attempt": job.attempt, "grades": grades})


def retry_failed(books: Books, note: str | None) -> None:
    """Make due again the answers whose grader failed, and keep the user's note."""
    if note or any(lane.grader_failed for lane in books.lanes.values()):
        append(books, "regrade", {"note": note})


def _data(books: Books, verdict: Verdict) -> dict[str, Any]:
    if verdict.score is None:
        return {"error": storable(verdict.error or "the grader gave no score")}
    data: dict[str, Any] = {"score": repr(float(verdict.score)), "valid": bool(verdict.valid)}
    if verdict.reason:
        data["reason"] = storable(verdict.reason)
    if verdict.extracted is not None:
        data["extracted"] = verdict.extracted
    if verdict.detail:
        data["detail_sha256"] = books.put_blob(verdict.detail)
    return data
