"""Jobs joined with their cases, attempts and grades, a page at a time, for whatever reads a whole run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, make_dataclass
from functools import cache
from itertools import chain, pairwise, product, starmap
from typing import Any

from sqlalchemy import Select, Table, bindparam, select

from ..job_flow import Action, is_started
from ..job_numbers import case_of, job_number, repeat_of
from ..receipt import STEP_ANSWERS
from ..run_state import RunState
from ..states import Role
from ..storage.row_io import PAGE, R, chunks, table_of
from ..tables import Attempt, CaseRow, Entry, GradeRow, Job, Lane, Review, ViewRow

_SHORTEST_RANGE = 50  # on average, that is worth a query of its own


@dataclass(slots=True)
class JobRecord:
    job: Job
    lane: Lane
    case: CaseRow
    attempts: list[Attempt]  # in the order they were made
    grades: dict[int, GradeRow]  # by view number, replaced views included
    reviews: Sequence[Review] = ()  # oldest first

    @property
    def review(self) -> Review | None:
        return self.reviews[-1] if self.reviews else None

    @property
    def repeat(self) -> int:
        return repeat_of(self.job.number)

    @property
    def attempt(self) -> Attempt | None:
        """The one that answered, else the latest."""
        return next((attempt for attempt in self.attempts if attempt.id == self.job.attempt), None)

    @property
    def answers(self) -> list[Attempt]:
        """The one that answered each call of its conversation, to the model or to its simulated user, in order."""
        if not is_started(self.job):
            return []
        latest = self.attempt
        kept = [each for each in self.attempts if each.continued]
        kept += [latest] if latest and latest.result in STEP_ANSWERS and not latest.continued else []
        if self.job.next_action == Action.RUN_TOOLS:
            kept += [each for each in self.attempts if each.id == self.job.user_attempt]
        return sorted(kept, key=lambda each: each.step)

    def own_calls_before(self, step: int) -> int:
        return step - len({each.step for each in self.attempts if each.role == Role.USER and each.step < step})


@cache
def _between(table: Table, column: str) -> tuple[Select[Any], type]:
    """With a class for its rows, which is quicker to make and to read than a namespace."""
    in_range = table.c[column].between(bindparam("first"), bindparam("last"))
    statement = select(table).where(table.c.run_id == bindparam("run"), in_range)
    return statement, make_dataclass(table.name, [*map(str, table.c.keys())], eq=False, repr=False)


def _among(state: RunState, model: type[R], column: str, numbers: Iterable[int]) -> list[R]:
    """A walk through a run asks for consecutive numbers, and a range is read in half the time of a list."""
    wanted = sorted(set(numbers))
    gaps = [pair for pair in pairwise(wanted) if pair[1] - pair[0] > 1]
    if not wanted or len(gaps) > 1 + len(wanted) // _SHORTEST_RANGE:
        return state.sql.among(model, state.run.id, column, wanted)
    statement, make = _between(table_of(model), column)
    ranges = chunks([wanted[0], *chain.from_iterable(gaps), wanted[-1]], 2)
    found = (state.sql.execute(statement, {"run": state.run.id, "first": a, "last": b}) for a, b in ranges)
    return [row for result in found for row in starmap(make, result.fetchall())]


def _join(state: RunState, jobs: Sequence[Job]) -> list[JobRecord]:
    cases = _among(state, CaseRow, "number", (case_of(job.number) for job in jobs))
    case_by_number = {case.number: case for case in cases}
    tried = [job.number for job in jobs if job.attempt or job.turn]
    attempts: defaultdict[int, list[Attempt]] = defaultdict(list)
    for attempt in sorted(_among(state, Attempt, "job", tried), key=lambda attempt: attempt.request_seq):
        attempts[attempt.job].append(attempt)
    grades: defaultdict[int, dict[int, GradeRow]] = defaultdict(dict)
    for grade in _among(state, GradeRow, "job", tried):
        grades[grade.job][grade.view] = grade
    found = {
        job.number: JobRecord(
            job, state.lane(job.number), case_by_number[case_of(job.number)], attempts[job.number], grades[job.number]
        )
        for job in jobs
    }
    for review in sorted(_among(state, Review, "job", tried if state.reviewed else ()), key=lambda each: each.seq):
        found[review.job].reviews = (*found[review.job].reviews, review)
    return list(found.values())


def records(state: RunState, numbers: Iterable[int]) -> list[JobRecord]:
    return _join(state, sorted(_among(state, Job, "number", numbers), key=lambda job: job.number))


def pages_by_model(state: RunState) -> Iterator[list[JobRecord]]:
    """Every job, by model, then repeat, then case."""
    for jobs in state.sql.pages(Job, state.run.id):
        yield _join(state, jobs)


def pages_by_case(
    state: RunState, cases: Iterable[int], lanes: Collection[int] = (), repeats: Collection[int] = ()
) -> Iterator[list[list[JobRecord]]]:
    """For each of these cases in turn, its jobs in these lanes and repeats, or in all, by model and then repeat."""
    slots = list(product(lanes or state.tested, repeats or range(1, state.plan()["repeats"] + 1)))
    for page in chunks(cases, max(1, PAGE // len(slots))):
        jobs: dict[int, list[JobRecord]] = {case: [] for case in page}
        for record in records(state, (job_number(*slot, case) for case in page for slot in slots)):
            jobs[record.case.number].append(record)
        yield list(jobs.values())


def all_cases(state: RunState) -> Iterator[CaseRow]:
    return (row for page in state.sql.pages(CaseRow, state.run.id) for row in page)


def cases_by_id(state: RunState, ids: Iterable[str]) -> dict[str, CaseRow]:
    return {row.id: row for row in state.sql.among(CaseRow, state.run.id, "id", ids)}


def all_views(state: RunState) -> list[ViewRow]:
    """Every version of every view, oldest first."""
    return state.sql.all(ViewRow, state.run.id)


def all_lines(state: RunState) -> Iterator[bytes]:
    for page in state.sql.pages(Entry, state.run.id):
        for entry in page:
            yield entry.line if isinstance(entry.line, bytes) else str(entry.line).encode()
