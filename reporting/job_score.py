"""One job's score in a view, and what the job cost."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

from ..ledger.agent_history import used_replies
from ..ledger.money import is_declared
from ..ledger.queries.job_records import JobRecord
from ..ledger.receipt import CostStatus, Result
from ..ledger.reviews import REVIEWED, REVIEWED_NUMBER
from ..ledger.run_state import RunState
from ..ledger.states import ADOPTED, OUTCOMES, PENDING, Role
from ..ledger.storage.row_io import new_row
from ..ledger.tables import Attempt, GradeRow, Job, ViewRow

NO_SCORE = new_row(GradeRow, score=None, reason="")
_ZEROS: dict[str, GradeRow] = {outcome: new_row(GradeRow, score=0.0, reason=outcome) for outcome in OUTCOMES}


class Cost(NamedTuple):
    known_pico: int
    unsettled_pico: int  # reservations that are held or unresolved
    is_whole: bool  # False when a call is unsettled, or the answer was paid for elsewhere
    is_adopted: bool = False
    elsewhere_pico: int | None = None  # of an adopted answer, where that is known
    declared_pico: int = 0  # of what is known


def score_job(state: RunState, record: JobRecord, view: ViewRow, outcome: str | None = None) -> GradeRow:
    """Its grade, or else a 0 with the outcome as its reason, if the view scores that outcome 0.

    `outcome` is for a replaced view: the one that the job had while that view was in force.
    """
    if view.number == REVIEWED_NUMBER:
        view = state.graded_in(view)
        if review := record.review:
            read = record.grades.get(view.number, NO_SCORE).extracted  # which a majority vote needs
            return new_row(GradeRow, score=review.score, valid=True, reason=REVIEWED, extracted=read)
    if (grade := record.grades.get(view.number)) is not None:
        return grade
    outcome = outcome or record.job.outcome
    if outcome not in state.scores_zero(view):
        return NO_SCORE
    level = state.ungraded_score(view, record.lane.number)
    return new_row(GradeRow, score=level, reason=outcome) if level else _ZEROS[outcome]


def is_perfect(grade: GradeRow) -> bool:
    return bool(grade.valid) and grade.score == 1


def job_cost(record: JobRecord) -> Cost:
    """Of all its steps with the model under test, and of all that its agent called."""
    return cost_of([each for each in record.attempts if each.lane == record.lane.number or each.role == Role.AGENT])


def cost_in_role(record: JobRecord, role: Role) -> Cost:
    return cost_of([each for each in record.attempts if each.role == role])


def cost_of(attempts: Iterable[Attempt]) -> Cost:
    known = unsettled = declared = 0
    is_whole, elsewhere = True, []
    for attempt in attempts:
        if attempt.cost_pico is not None:
            known += attempt.cost_pico
            declared += attempt.cost_pico if is_declared(attempt) else 0
        elif attempt.role == Role.PROGRAM:
            is_whole = is_whole and attempt.result is not None
        elif attempt.line in (CostStatus.HELD, CostStatus.UNRESOLVED):
            unsettled += attempt.reserved_pico
            is_whole = False
        elif attempt.origin in ADOPTED and (attempt.role != Role.AGENT or attempt.continued):
            is_whole = False
            elsewhere.append(attempt.elsewhere_pico)
    elsewhere_pico = sum(elsewhere) if elsewhere and None not in elsewhere else None
    return Cost(known, unsettled, is_whole, bool(elsewhere), elsewhere_pico, declared)


def own_calls(record: JobRecord) -> list[Attempt]:
    """For each step with the model under test, the attempt that answered it, else the latest.

    An agent's calls may overlap, so its program stands for them all, with its own time and their tokens.
    """
    if record.attempts and record.attempts[0].role in (Role.PROGRAM, Role.AGENT):
        program, replies = copy(record.attempt), used_replies(record.attempts)
        for name in ("input_tokens", "output_tokens", "reasoning_tokens") if program and replies else ():
            setattr(program, name, summed(replies, name))
        return [program] if program else []
    last = record.job.attempt
    return [each for each in record.attempts if (each.id == last or each.continued) and each.role != Role.USER]


def summed(calls: Sequence[Attempt], measure: str) -> int | None:
    """Unknown if any call's is, but a reply that counts its tokens may leave out reasoning that it did not do."""
    if len(calls) == 1:
        return getattr(calls[0], measure)
    known = [value for call in calls if (value := getattr(call, measure)) is not None]
    needed = "output_tokens" if measure == "reasoning_tokens" else measure
    return sum(known) if known and all(getattr(call, needed) is not None for call in calls) else None


def seconds_of_calls(calls: Sequence[Attempt]) -> float | None:
    millis = summed(calls, "millis")
    return None if millis is None else millis / 1000


def is_outside_pilot(job: Job) -> bool:
    """An imported answer that is missing is not wanted either, and has no prompt."""
    return job.outcome == PENDING and job.prompt is not None and not job.wanted


def is_out_of_turns(record: JobRecord) -> bool:
    """Such a job is `truncated`, though no reply of it was cut."""
    return record.job.outcome == Result.TRUNCATED and bool(record.attempt and record.attempt.result != Result.TRUNCATED)
