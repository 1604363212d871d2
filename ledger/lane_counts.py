"""What the lanes' counters say about the work that is done and left, with no query."""

from collections.abc import Iterable

from .books import Books
from .receipt import ANSWERS
from .states import OUTCOMES
from .tables import Lane


def count_jobs(lane: Lane, outcomes: Iterable[str] = OUTCOMES) -> int:
    return sum(getattr(lane, outcome) for outcome in outcomes)


def is_frozen(lane: Lane) -> bool:
    """Whether what it asks can no longer be corrected."""
    return bool(count_jobs(lane, ANSWERS) or lane.open)


def has_jobs_to_ask(lane: Lane) -> bool:
    return bool(lane.to_ask) and not lane.retired


def has_jobs_left(lane: Lane) -> bool:
    return bool(lane.to_grade) or has_jobs_to_ask(lane)


def has_work(books: Books) -> bool:
    """Whether `resume` would have anything to wait for, ask or grade."""
    return any(lane.open or lane.grader_failed or has_jobs_left(lane) for lane in books.lanes.values())
