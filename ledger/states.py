"""A run's state, and a job's two: its outcome, which is how it ended, and its stage, which is what it waits for.

not_wanted -> to_ask <-> asking -> to_grade <-> grader_failed
                ^          |          |
                +- re-ask -+-> done <-+

From to_grade, a job also goes back to to_ask for its next step: a turn, a tool's result, or a judge's prompt.
"""

from enum import StrEnum
from functools import cache
from typing import Literal, get_args

State = Literal["planned", "running", "draining", "stopped", "complete"]
Outcome = Literal[
    "pending", "in_flight", "answered", "truncated", "empty", "filtered", "provider_error", "timeout", "lost"
]
# sealed -> submitting -> accepted -> closed. One that is submitting, and not in the provider's list, is missing.
BatchState = Literal["sealed", "submitting", "missing", "accepted", "closed"]

CANCEL = "cancel"  # why a run drains while its batches are cancelled
LIVE_STATES = ("running", "draining")
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
PENDING = "pending"
IN_FLIGHT = "in_flight"
JUDGE = "judge"  # what `--reask` takes beside the failed outcomes
ADOPTED = ("reused", "imported")  # the origins of an attempt that this run did not pay for


class Stage(StrEnum):
    NOT_WANTED = "not_wanted"
    TO_ASK = "to_ask"
    ASKING = "asking"
    TO_GRADE = "to_grade"
    GRADER_FAILED = "grader_failed"
    DONE = "done"


@cache
def zero_outcomes(grade_truncated: bool) -> frozenset[str]:
    """The outcomes that a view scores 0 with no grade. A job that has ended otherwise has no score until graded."""
    graded: tuple[Outcome, ...] = ("answered", "truncated") if grade_truncated else ("answered",)
    return frozenset(OUTCOMES).difference((PENDING, IN_FLIGHT), graded)
