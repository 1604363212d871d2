"""One job's score in a view, and what the job cost."""

from typing import NamedTuple

from ..ledger.books import Books
from ..ledger.queries.job_records import JobRecord
from ..ledger.receipt import MoneyLine
from ..ledger.states import ADOPTED
from ..ledger.tables import ViewRow


class Score(NamedTuple):
    score: float | None  # None while the job is pending, in flight or ungraded
    valid: bool = False
    reason: str = ""  # the grader's, or the outcome where the view does not grade it
    detail_sha256: str | None = None
    error: str | None = None  # why the grader failed
    extracted: str | None = None

    @property
    def perfect(self) -> bool:
        return self.valid and self.score == 1


class Cost(NamedTuple):
    known_pico: int
    unsettled_pico: int  # reservations that are held or unresolved
    is_whole: bool  # False when a call is unsettled, or the answer was paid for elsewhere


_NO_SCORE = Score(None)


def score_job(books: Books, record: JobRecord, view: ViewRow) -> Score:
    return score_ending(books, record, view, record.job.outcome)


def score_ending(books: Books, record: JobRecord, view: ViewRow, outcome: str) -> Score:
    """With the outcome that the job had while this view was in force."""
    if (grade := record.grades.get(view.number)) is not None:
        return Score(grade.score, bool(grade.valid), grade.reason, grade.detail_sha256, grade.error, grade.extracted)
    return Score(0.0, reason=outcome) if outcome in books.scores_zero(view) else _NO_SCORE


def job_cost(record: JobRecord) -> Cost:
    known = unsettled = 0
    is_whole = True
    for attempt in record.attempts:
        if attempt.cost_pico is not None:
            known += attempt.cost_pico
        elif attempt.line in (MoneyLine.HELD, MoneyLine.UNRESOLVED):
            unsettled += attempt.reserved_pico
            is_whole = False
        elif attempt.origin in ADOPTED:
            is_whole = False
    return Cost(known, unsettled, is_whole)
