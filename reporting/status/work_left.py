"""The calls that each model and judge has still to make, and their cost at the mean so far."""

from typing import NamedTuple

from ...ledger import money
from ...ledger.books import Books
from ...ledger.lane_counts import count_jobs, count_ungraded
from ...ledger.queries.job_search import count_stalled, count_unread_verdicts, under_way
from ...ledger.receipt import ANSWERS
from ...ledger.tables import Lane


class Left(NamedTuple):
    calls: int  # open ones included
    pico: int | None  # None until there is a receipt to go by


def work_left(books: Books, *, beyond_the_pilot: bool = False) -> dict[int, Left]:
    """By lane."""
    jobs = {number: _unfinished(books, lane, beyond_the_pilot) for number, lane in books.tested.items()}
    left = {number: _of_model(books, lane, jobs[number]) for number, lane in books.tested.items()}
    if judges := books.judges:
        calls, passed = {n: -count_unread_verdicts(books, lane) for n, lane in judges.items()}, set()
        coming = sum(jobs.values()) + _answers_at_graders(books)
        for judge in (view.judge for view in books.views if view.judge):
            passed.add(judge)  # a job meets its judges in the order of the views
            calls[judge] += coming + sum(judges[each].to_ask + judges[each].open for each in passed)
        left |= {n: Left(calls[n], _at_mean(lane, calls[n], lane.replies - lane.reused)) for n, lane in judges.items()}
    return left


def projection(books: Books, left: dict[int, Left]) -> tuple[int, bool]:
    """The whole run's cost but for the lanes with no receipt, and whether there are none."""
    rest = [each.pico for each in left.values()]
    return books.run.known_pico + money.unresolved(books.run) + sum(filter(None, rest)), None not in rest


def projected_pico(books: Books, *, beyond_the_pilot: bool = False) -> int | None:
    total, is_whole = projection(books, work_left(books, beyond_the_pilot=beyond_the_pilot))
    return total if is_whole else None


def grader_failures(books: Books, lane: Lane) -> int:
    return lane.grader_failed - count_stalled(books, lane)


def waiting_for_a_judge(books: Books) -> int:
    return sum(judge.to_ask + judge.asking for judge in books.judges.values())


def _answers_at_graders(books: Books) -> int:
    waiting = sum(count_ungraded(lane) - grader_failures(books, lane) for lane in books.tested.values())
    return waiting - waiting_for_a_judge(books)


def _unfinished(books: Books, lane: Lane, beyond_the_pilot: bool) -> int:
    if lane.retired or books.model(lane).provider is None:
        return 0
    return lane.pending + lane.open - (0 if beyond_the_pilot else lane.not_wanted)


def _of_model(books: Books, lane: Lane, jobs: int) -> Left:
    model, answers = books.model(lane), count_jobs(lane, ANSWERS)
    if model.max_steps == 1 or not jobs:
        return Left(jobs, _at_mean(lane, jobs, answers - lane.reused))
    # The means are those of the jobs that have ended. One that is under way needs the rest, and a call at least.
    replies, paid = under_way(books, lane)
    calls = jobs * (lane.replies - replies) // answers if answers else jobs * (1 + model.turns + model.runs_tools)
    pico = _at_mean(lane, jobs, answers - lane.reused, but_for=paid)
    least = _at_mean(lane, jobs, lane.replies) or 0
    return Left(max(jobs, calls - replies), None if pico is None else max(least, pico - paid))


def _at_mean(lane: Lane, to_come: int, paid_for: int, but_for: int = 0) -> int | None:
    if to_come and (paid_for <= 0 or (lane.unresolved_pico and not lane.known_pico)):
        return None
    return to_come and (lane.known_pico - but_for) * to_come // paid_for
