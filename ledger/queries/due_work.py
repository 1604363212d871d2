"""Finds the jobs, calls and attempts that need something done. These queries see only what has been flushed."""

from collections.abc import Iterator
from itertools import count, islice
from math import gcd
from typing import NamedTuple, Protocol

from sqlalchemy import bindparam, func, literal_column, select, tuple_

from ...config.limits import MAX_JOBS
from .. import forecast, money
from ..job_flow import Action
from ..job_numbers import FIRST_JUDGE, job_number, lane_span
from ..run_state import RunState
from ..states import CallState, Role
from ..storage.row_io import PAGE, chunks, table_of
from ..tables import Attempt, Call, CaseRow, Job, Lane

_GOLDEN_SECTION = 0.6180339887
_job, _call, _attempt, _case = (table_of(each).c for each in (Job, Call, Attempt, CaseRow))

# A planner would walk the primary key, past all that is done, if these read a column that their index lacks.
_DUE = (
    select(_job.number, _job.step)
    .where(_job.run_id == bindparam("run"), _job.next_action == bindparam("action"))
    .where(_job.number.between(bindparam("first"), bindparam("last")))
    .order_by(_job.number)
    .limit(bindparam("most"))
)
_WITH_OUTCOME = (
    select(table_of(Job))
    .where(_job.run_id == bindparam("run"), _job.outcome == bindparam("outcome"))
    .where(_job.number.between(bindparam("first"), bindparam("last")))
    .order_by(_job.number)
    .limit(PAGE)
)
_CALLS = select(_call.step, _call.job, _call.input_bound, _call.dispatches).where(_call.run_id == bindparam("run"))
_WAITING = (
    _CALLS.where(_call.state == literal_column("'waiting'"), _call.lane == bindparam("lane"))
    .order_by(_call.step, _call.job)
    .limit(bindparam("most"))
)
# Written as a range, since for `step = 0` SQLite walks the primary key.
_FIRST_CALLS = _WAITING.where(
    tuple_(_call.step, _call.job) >= tuple_(literal_column("0"), bindparam("first", type_=_call.job.type)),
    _call.step < literal_column("1"),
)
_LATER_CALLS = _WAITING.where(_call.step > 0, _call.input_bound <= bindparam("longest"))
_FIRST_OF_JOBS = _CALLS.add_columns(_call.state).where(
    _call.job.in_(bindparam("jobs", expanding=True)), _call.step == literal_column("0")
)
_OPEN = select(table_of(Attempt)).where(_attempt.run_id == bindparam("run"), _attempt.line == literal_column("'held'"))


class Candidate(NamedTuple):
    step: int
    job: int
    input_bound: int
    dispatches: int


def jobs_due(state: RunState, action: Action, lane: Lane | None = None, most: int = PAGE) -> dict[int, int]:
    """The first jobs with this next action, in one lane or in all, each with the step that it is at."""
    first, last = lane_span(lane.number) if lane else (0, lane_span(FIRST_JUDGE)[0])
    values = {"run": state.run.id, "action": str(action), "first": first, "last": last, "most": most}
    return dict(state.sql.tuples(_DUE, values))


def jobs_with_outcome(state: RunState, lane: Lane, outcome: str, after: int) -> list[Job]:
    """A page of them."""
    first, last = lane_span(lane.number)
    values = {"run": state.run.id, "outcome": outcome, "first": max(first, after + 1), "last": last}
    return state.sql.rows(Job, _WITH_OUTCOME, values)


class CallOrder:
    """A lane's new jobs, in an order that all lanes share."""

    def __init__(self, jobs: Iterator[int], passed: int = 0) -> None:
        """`passed` is how many jobs of the order came before these."""
        self._rest, self._passed = jobs, passed
        self._watched: list[int] = []  # those that have had their turn, and may yet need their first call

    def first(self, state: RunState, most: int, horizon: int = MAX_JOBS) -> list[Candidate]:
        """It goes no further into the order than `horizon`."""
        found: list[Candidate] = []
        numbers, self._watched, size = self._watched, [], most
        while True:
            for some in chunks(numbers):
                rows = {row.job: row for row in state.sql.execute(_FIRST_OF_JOBS, {"run": state.run.id, "jobs": some})}
                live = [rows[n] for n in some if n in rows and rows[n].state in (CallState.WAITING, CallState.OPEN)]
                self._watched += [row.job for row in live]
                found += [Candidate(*row[:-1]) for row in live if row.state == CallState.WAITING]
            size = max(0, min(size, horizon - self._passed))
            if len(found) >= most or not (numbers := list(islice(self._rest, size))):
                return found[:most]
            self._passed += len(numbers)
            size = min(2 * size, PAGE)


class SpreadOrder(CallOrder):
    """Case by case, spread over the file."""

    def __init__(self, state: RunState, lane: Lane) -> None:
        super().__init__(_spread(lane.number, count_cases(state), state.plan()["repeats"]))


class Racing(Protocol):
    def first_calls(self, state: RunState, lane: Lane, most: int, longest: int) -> list[Candidate] | None: ...


def _spread(lane: int, cases: int, repeats: int) -> Iterator[int]:
    stride = next(each for each in count(round(cases * _GOLDEN_SECTION)) if gcd(each, cases) == 1)
    for index in range(cases):
        yield from (job_number(lane, repeat, index * stride % cases + 1) for repeat in range(1, repeats + 1))


def calls_to_make(
    state: RunState,
    lane: Lane,
    most: int,
    spread: SpreadOrder | None = None,
    race: Racing | None = None,
    *,
    affordable: bool = True,
) -> list[Candidate]:
    """A lane's first waiting calls, those of started jobs first. By default, those that the budget has room for."""
    longest = money.longest_affordable_prompt(state.money_left(), lane) if affordable else money.ANY_LENGTH
    later: list[Candidate] = []
    most = min(most, lane.waiting)
    if state.has_steps and most and longest >= 0:
        values = {"run": state.run.id, "lane": lane.number, "most": most, "longest": longest}
        later = [*map(Candidate._make, state.sql.tuples(_LATER_CALLS, values))]
        if lane.role != Role.SUBJECT:
            return later
        if affordable:
            longest = forecast.longest_to_start(state, lane)
    if race and (raced := race.first_calls(state, lane, most - len(later), longest)) is not None:
        return later + raced
    new = _first_calls(state, lane, most - len(later), longest)
    if new and affordable and not race and (share := forecast.FairShare(state, new[0].input_bound)).may_run_short:
        room = share.may_start(lane, len(new))
        in_order = spread.first(state, room) if spread and room else []
        new = [call for call in in_order if call.input_bound <= longest] or new[:room]
    return later + new


def _first_calls(state: RunState, lane: Lane, most: int, longest: int) -> list[Candidate]:
    """While calls are open their money may come back, so the whole lane is searched only when none is."""
    found: list[Candidate] = []
    may_search, first, page_size = not state.open_calls(), 0, most
    while longest >= 0 and len(found) < most:
        values = {"run": state.run.id, "lane": lane.number, "most": page_size, "first": first}
        page = [*map(Candidate._make, state.sql.tuples(_FIRST_CALLS, values))]
        found += [call for call in page if call.input_bound <= longest]
        if len(page) < page_size or not may_search:
            break
        first, page_size = page[-1].job + 1, PAGE
    return found[:most]


def count_failed_user_calls(state: RunState) -> int:
    """The `user_failed` jobs that can be asked again. The others have a reply, which was empty, cut or filtered."""
    failed = select(func.count()).where(_call.run_id == state.run.id, _call.state == str(CallState.FAILED))
    lanes = (lane for lane in state.tested.values() if lane.user_failed and not lane.retired)
    own = (failed.where(_call.job.between(*lane_span(lane.number)), _call.lane == lane.user_lane) for lane in lanes)
    return sum(state.sql.execute(each).scalar_one() for each in own)


def open_attempts(state: RunState) -> list[Attempt]:
    """But for those in batches, which outlive their worker."""
    return state.sql.rows(Attempt, _OPEN.where(~_attempt.batched), {"run": state.run.id})


def jobs_open_in(state: RunState, batch: str) -> list[int]:
    jobs = _OPEN.with_only_columns(_attempt.job).where(_attempt.id == batch)
    return sorted(state.sql.execute(jobs, {"run": state.run.id}).scalars())


def count_receipts_in(state: RunState, batch: str) -> int:
    span = lane_span(state.batches[batch].lane) if state.batches[batch].lane in state.tested else None
    own = _attempt.run_id == state.run.id, _attempt.id == batch, *([_attempt.job.between(*span)] if span else [])
    return state.sql.execute(select(func.count(_attempt.receipt_seq)).where(*own)).scalar_one()


def count_cases(state: RunState) -> int:
    return state.sql.execute(select(func.max(_case.number)).where(_case.run_id == state.run.id)).scalar() or 0
