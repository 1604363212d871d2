"""Filtered pages of a run's jobs and cases. The database does the sifting, so only one page is ever read."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, case, func, literal_column, null, select

from ..books import Books
from ..job_numbers import job_number, lane_span
from ..storage.row_io import table_of
from ..tables import CaseRow, GradeRow, Job, ViewRow

ScoreFilter = Literal["perfect", "imperfect", "invalid", "unscored"]

_jobs, _grades, _cases = table_of(Job), table_of(GradeRow), table_of(CaseRow)
_job, _grade, _case = _jobs.c, _grades.c, _cases.c
# A literal, since PostgreSQL groups by an expression only if it is written the same way twice.
_CASE_OF_JOB = _job.number % literal_column(str(job_number(0, 2, 0)))


@dataclass(frozen=True)
class Filter:
    view: ViewRow | None = None
    lane: int | None = None
    outcome: str | None = None
    verdict: ScoreFilter | None = None
    case_text: str = ""  # a part of the case's id, in either letter case; in double quotes, the whole id


class Page(NamedTuple):
    numbers: list[int]
    total: int


def find_jobs(books: Books, wanted: Filter, offset: int, limit: int) -> Page:
    """By model, then repeat, then case."""
    query = _from_jobs(books, wanted, _job.number, scored=bool(wanted.verdict)).where(*_matches(books, wanted))
    return _page(books, query, query.order_by(_job.number), offset, limit)


def find_cases(books: Books, wanted: Filter, offset: int, limit: int, *, hardest_first: bool = False) -> Page:
    """The cases with a job that passes the filter. The hardest has the lowest mean over the chosen models."""
    if wanted.outcome or wanted.verdict:
        matches = _matches(books, wanted)
        matching = _from_jobs(books, wanted, _CASE_OF_JOB.label("number"), scored=bool(wanted.verdict))
        counted = matching.where(*matches).group_by(_CASE_OF_JOB)
        ordered = counted.order_by(_CASE_OF_JOB)
    else:
        matches = []
        counted = _named(books, wanted.case_text)
        ordered = counted.order_by(_case.number)
    if hardest_first and wanted.view:
        ordered = _from_jobs(books, wanted, _CASE_OF_JOB, scored=True).group_by(_CASE_OF_JOB)
        if matches:
            ordered = ordered.having(func.max(case((and_(*matches), 1), else_=0)) == 1)
        ordered = ordered.order_by(func.avg(_score(books, wanted.view)).nulls_last(), _CASE_OF_JOB)
    return _page(books, counted, ordered, offset, limit)


def _page(books: Books, counted: Select[Any], ordered: Select[Any], offset: int, limit: int) -> Page:
    numbers = list(books.sql.execute(ordered.offset(offset).limit(limit)).scalars())
    if len(numbers) < limit and (numbers or not offset):
        return Page(numbers, offset + len(numbers))
    return Page(numbers, books.sql.execute(select(func.count()).select_from(counted.subquery())).scalar_one())


def _named(books: Books, text: str) -> Select[Any]:
    query = select(_case.number).where(_case.run_id == books.run.id)
    if len(text) > 2 and text[0] == text[-1] == '"':
        return query.where(_case.id == text[1:-1])
    return query.where(_case.id.icontains(text, autoescape=True)) if text else query


def _from_jobs(books: Books, wanted: Filter, column: ColumnElement[int], *, scored: bool) -> Select[Any]:
    source = _jobs
    if scored and wanted.view:
        its_grade = and_(_grade.run_id == _job.run_id, _grade.job == _job.number, _grade.view == wanted.view.number)
        source = _jobs.outerjoin(_grades, its_grade)
    query = select(column).select_from(source).where(_job.run_id == books.run.id)
    if wanted.lane is not None:
        query = query.where(_job.number.between(*lane_span(wanted.lane)))
    if wanted.case_text:
        query = query.where(_CASE_OF_JOB.in_(_named(books, wanted.case_text)))
    return query


def _matches(books: Books, wanted: Filter) -> list[ColumnElement[bool]]:
    matches = [_job.outcome == wanted.outcome] if wanted.outcome else []
    if wanted.verdict and wanted.view:
        score, is_valid = _score(books, wanted.view), func.coalesce(_grade.valid, False)
        verdicts = {
            "perfect": and_(score == 1, is_valid),
            "imperfect": and_(score.is_not(None), ~and_(score == 1, is_valid)),
            "invalid": and_(score.is_not(None), ~is_valid),
            "unscored": score.is_(None),
        }
        matches.append(verdicts[wanted.verdict])
    return matches


def _score(books: Books, view: ViewRow) -> ColumnElement[Any]:
    scores_zero = _job.outcome.in_(sorted(books.scores_zero(view)))
    return case((_grade.job.is_not(None), _grade.score), (scores_zero, 0.0), else_=null())
