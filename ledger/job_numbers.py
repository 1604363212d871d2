"""How jobs are numbered, and the stages that a job passes through.

not_wanted -> to_ask <-> asking -> to_grade <-> grader_failed
                ^          |          |
                +- re-ask -+-> done <-+
"""

from enum import StrEnum

from .receipt import ANSWERS, FAILURES

PENDING = "pending"
IN_FLIGHT = "in_flight"
OUTCOMES: tuple[str, ...] = (PENDING, IN_FLIGHT, *(str(result) for result in (*ANSWERS, *FAILURES)))


class Stage(StrEnum):
    NOT_WANTED = "not_wanted"
    TO_ASK = "to_ask"
    ASKING = "asking"
    TO_GRADE = "to_grade"
    GRADER_FAILED = "grader_failed"
    DONE = "done"


# A job's number spells out its lane, repeat and case, so a lane's jobs lie together with every first repeat first.
_PER_REPEAT = 10**8
_PER_LANE = 10**12


def job_number(lane: int, repeat: int, case: int) -> int:
    return lane * _PER_LANE + (repeat - 1) * _PER_REPEAT + case


def lane_of(job: int) -> int:
    return job // _PER_LANE


def repeat_of(job: int) -> int:
    return job % _PER_LANE // _PER_REPEAT + 1


def case_of(job: int) -> int:
    return job % _PER_REPEAT


def lane_span(lane: int) -> tuple[int, int]:
    return lane * _PER_LANE, (lane + 1) * _PER_LANE - 1
