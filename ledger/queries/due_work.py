"""Finds the jobs and attempts that need something done. These queries see only what has been flushed."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, literal_column, select

from .. import money
from ..books import Books
from ..job_numbers import lane_span
from ..lane_counts import count_jobs
from ..states import Stage
from ..storage.row_io import PAGE, table_of
from ..tables import Attempt, CaseRow, GradeRow, Job, Lane

_job = table_of(Job).c
_attempt = table_of(Attempt).c
_case = table_of(CaseRow).c

_STAGED = (_job.run_id == bindparam("run"), _job.stage == bindparam("stage"))
# A planner would walk the primary key, past every job that is done, if this read another column or had an upper bound.
_NUMBERS = select(_job.number).where(*_STAGED, _job.number >= bindparam("first"))
_AT_STAGE = _NUMBERS.order_by(_job.number).limit(bindparam("most"))
_CANDIDATES = select(_job.number, _job.attempts, _job.not_before, _job.prompt_bytes).where(
    _job.run_id == bindparam("run"), _job.number.in_(_AT_STAGE)
)
_OPEN = select(table_of(Attempt)).where(_attempt.run_id == bindparam("run"), _attempt.line == literal_column("'held'"))


class Candidate(NamedTuple):
    number: int
    attempts: int
    not_before: float
    prompt_bytes: int

    @property
    def version(self) -> tuple[int, float]:
        """Changes whenever a worker deals with a message for the job, by admitting it or by handing it back."""
        return self.attempts, self.not_before


def _window(books: Books, stage: Stage, first: int, most: int) -> dict[str, int | str]:
    return {"run": books.run.id, "stage": str(stage), "first": first, "most": most}


def numbers_at(books: Books, stage: Stage, most: int = PAGE, lane: Lane | None = None) -> list[int]:
    first, most = (0, most) if lane is None else (lane_span(lane.number)[0], min(most, getattr(lane, stage)))
    return list(books.sql.execute(_AT_STAGE, _window(books, stage, first, most)).scalars()) if most else []


def jobs_to_ask(books: Books, lane: Lane, most: int, longest_prompt: int) -> list[Candidate]:
    """A lane's first waiting jobs whose prompts are no longer than this.

    While calls are open their money may come back, so the whole lane is searched only when none is.
    """
    may_search = not books.open_calls()
    first, last = lane_span(lane.number)
    found: list[Candidate] = []
    most = page_size = min(most, lane.to_ask)
    while longest_prompt >= 0 and len(found) < most:
        rows = books.sql.execute(_CANDIDATES, _window(books, Stage.TO_ASK, first, page_size)).fetchall()
        page = sorted(Candidate(*row) for row in rows if row[0] <= last)
        found += [job for job in page if job.prompt_bytes <= longest_prompt]
        if len(page) < page_size or not may_search:
            break
        first, page_size = page[-1].number + 1, PAGE
    return found[:most]


def open_attempts(books: Books) -> list[Attempt]:
    return books.sql.rows(Attempt, _OPEN, {"run": books.run.id})


def count_cases(books: Books) -> int:
    return books.sql.execute(select(func.max(_case.number)).where(_case.run_id == books.run.id)).scalar() or 0


class WorstCase(NamedTuple):
    jobs: int
    total_pico: int
    dearest_pico: int


def worst_case(books: Books, outcomes: list[str]) -> WorstCase:
    """What asking the wanted jobs with these outcomes would reserve."""
    jobs = total = dearest = 0
    for lane in books.lanes.values():
        if not lane.retired and count_jobs(lane, outcomes):
            sizes = select(func.count(), func.sum(_job.prompt_bytes), func.max(_job.prompt_bytes)).where(
                _job.run_id == books.run.id,
                _job.number.between(*lane_span(lane.number)),
                _job.outcome.in_(outcomes),
                _job.wanted,
            )
            count, all_bytes, most_bytes = books.sql.execute(sizes).one()
            if count:
                jobs += count
                total += money.reservation(lane, int(all_bytes), calls=count)
                dearest = max(dearest, money.reservation(lane, most_bytes))
    return WorstCase(jobs, total, dearest)


def first_grader_error(books: Books) -> str | None:
    views = {view.number: view.name for view in books.views}
    for grade in books.sql.among(GradeRow, books.run.id, "job", numbers_at(books, Stage.GRADER_FAILED, 1)):
        if grade.error and grade.view in views:
            return f"{views[grade.view]}, case {books.case(grade.job).id}: {grade.error}"
    return None
