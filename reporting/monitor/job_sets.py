"""The jobs behind a report's figures, where SQL cannot tell them.

To make a new figure a link, add a row to `HAS`, or to `_FILTERS` if it takes a value, and name it in its `Link`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby

from ...common.errors import InputError
from ...ledger.job_flow import Action
from ...ledger.queries.job_records import JobRecord
from ...ledger.queries.job_search import Filter, ScoreFilter, find_jobs
from ...ledger.receipt import ANSWERS, FAILURES, STEP_ANSWERS, CostStatus, Result
from ...ledger.run_state import RunState
from ...ledger.states import BY_DEFAULT, IN_FLIGHT, PENDING, Role
from ...ledger.storage.row_io import PAGE
from ...ledger.tables import Attempt, GradeRow, ViewRow
from ..find_by_name import find_view, one_of
from ..job_score import NO_SCORE, is_out_of_turns, own_calls, score_job
from ..near_misses.find import near_misses
from ..totals.accumulators import NOT_FAILED, GroupAccumulator, counted_reason
from ..totals.call_warnings import ToolAccumulator, tool_use
from ..totals.case_walk import NO_VALUE, CaseJobs, jobs_of, label, labels, walk, with_blobs
from ..totals.classification import ClassificationAccumulator
from ..totals.grader_metrics import PASS_ABOVE, read_detail
from ..totals.per_model import SERVED_BY, fingerprints

Cases = list[CaseJobs]

_GRADABLE = {*ANSWERS, *FAILURES} - {Result.USER_FAILED}


@dataclass
class Scope:
    """What a filter is read in."""

    state: RunState
    view: ViewRow | None
    query: Mapping[str, str]

    def grade(self, job: JobRecord) -> GradeRow:
        return score_job(self.state, job, self.view) if self.view else NO_SCORE

    @cached_property
    def called(self) -> int | None:
        """The lane of the judge or simulated user that `by` names."""
        others = {lane.name: n for n, lane in self.state.lanes.items() if n not in self.state.tested}
        return others.get(one_of(self.query, "by", [*others]) or "")

    @cached_property
    def compared(self) -> set[int]:
        """The lanes that are not retired, and have a score that is not withheld."""

        def has(lane: int, verdict: ScoreFilter) -> bool:
            return bool(find_jobs(self.state, Filter(self.view, (lane,), verdict=verdict), 0, 1).total)

        withholds = self.state.plan()["on_failure"] == "withhold"
        active = (number for number, lane in self.state.tested.items() if not lane.retired)
        return {lane for lane in active if has(lane, "scored") and not (withholds and has(lane, "invalid"))}

    def calls(self, job: JobRecord) -> list[Attempt]:
        if self.called:
            return [each for each in job.attempts if each.lane == self.called]
        return [each for each in job.attempts if each.lane == job.lane.number or each.role == Role.AGENT]


Finder = Callable[[Scope, Cases], Iterable[JobRecord]]


def where(test: Callable[[Scope, JobRecord], object]) -> Finder:
    return lambda scope, cases: (job for job in jobs_of(cases) if test(scope, job))


def _graded(test: Callable[[GradeRow], object]) -> Finder:
    return where(lambda scope, job: (grade := scope.grade(job)).score is not None and test(grade))


def _a_call(test: Callable[[Attempt], bool]) -> Finder:
    return where(lambda scope, job: any(map(test, scope.calls(job))))


def _any_call(test: Callable[[Attempt], bool]) -> Finder:
    """To a judge or a simulated user too."""
    return where(lambda _, job: any(test(each) for each in job.attempts if each.role != Role.PROGRAM))


def _using_tools(count: str) -> Finder:
    def find(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
        for job, conversation, ends_in_a_call in tool_use(scope.state, jobs_of(cases)):
            (tools := ToolAccumulator()).add(conversation, ends_in_a_call)
            if tools.summary()[count]:
                yield job

    return find


def _near_misses(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    found = near_misses(scope.state, jobs_of(cases))
    return (job for job in jobs_of(cases) if scope.view and (job.job.number, scope.view.number) in found)


def _is_finished(scope: Scope, record: JobRecord) -> bool:
    """As a run's progress counts it, which waits for a judge."""
    is_judging = scope.state.judges and record.job.next_action in (Action.GRADE, Action.CALL_MODEL)
    return record.job.outcome not in (PENDING, IN_FLIGHT) and not is_judging


def _is_ungraded(scope: Scope, record: JobRecord) -> bool:
    return record.job.outcome in _GRADABLE and scope.grade(record).score is None


HAS: dict[str, tuple[str, Finder]] = {
    "ended": ("ended", where(lambda _, job: job.job.outcome in (*ANSWERS, *FAILURES))),
    "finished": ("finished, or been skipped", where(_is_finished)),
    "not_ended": ("yet to end", where(lambda _, job: job.job.outcome in (PENDING, IN_FLIGHT) and job.job.wanted)),
    "failed": ("no whole answer", where(lambda _, job: job.job.outcome not in NOT_FAILED)),
    "reply": ("a reply", where(lambda _, job: job.job.outcome in ANSWERS)),
    "ungraded": ("ended, with no grade", where(_is_ungraded)),
    "grader_failed": ("a grader failed", where(lambda _, job: job.job.next_action == Action.GRADER_FAILED)),
    "near_miss": ("a near miss", _near_misses),
    "review": ("a review", where(lambda _, job: job.review)),
    "reasked": ("been sent again", where(lambda _, job: job.job.reasked)),
    "attempt": ("an attempt", _a_call(lambda call: call.origin == "asked")),
    "step": ("an answered call", _a_call(lambda call: call.result in STEP_ANSWERS)),
    "reused": ("a reused answer", _a_call(lambda call: call.origin == "reused")),
    "imported": ("an imported answer", _a_call(lambda call: call.origin == "imported")),
    "429": ("a 429", _a_call(lambda call: call.result == Result.RATE_LIMITED)),
    "held": ("held money", _a_call(lambda call: call.line == CostStatus.HELD)),
    "unresolved": ("unresolved money", _a_call(lambda call: call.line == CostStatus.UNRESOLVED)),
    "rejected": ("a call turned away", _a_call(lambda call: call.line == CostStatus.REJECTED)),
    "any_known": ("known money, in any role", _any_call(lambda call: call.line == CostStatus.KNOWN)),
    "any_held": ("held money, in any role", _any_call(lambda call: call.line == CostStatus.HELD)),
    "any_unresolved": ("unresolved money, in any role", _any_call(lambda call: call.line == CostStatus.UNRESOLVED)),
    "any_rejected": ("a call turned away, in any role", _any_call(lambda call: call.line == CostStatus.REJECTED)),
    "any_lost": ("a lost call, in any role", _any_call(lambda call: call.result == Result.LOST)),
    "tool_call": ("a tool call", _using_tools("jobs_with_a_call")),
    "tool_result": ("a tool's result", _using_tools("results")),
    "tool_error": ("a tool's error", _using_tools("errors")),
    "tool_cut": ("a tool's result cut short", _using_tools("cut")),
    "out_of_turns": ("run out of turns", where(lambda _, job: is_out_of_turns(job))),
    "wins": ("a win", _graded(lambda grade: (grade.score or 0) > 0.5)),
    "ties": ("a tie", _graded(lambda grade: grade.score == 0.5)),
    "losses": ("a loss", _graded(lambda grade: (grade.score or 0) < 0.5)),
    "wins_by_default": ("a win by default", _graded(lambda grade: grade.reason == BY_DEFAULT)),
    "losses_by_default": ("a loss by default", _graded(lambda grade: not grade.valid)),
}

# Whether a job is kept, by whether this view and the other pass it.
VERSUS: dict[str, tuple[str, Callable[[bool, bool], bool]]] = {
    "differs": ("differs from {}", lambda this, other: this != other),
    "passes": ("passes, and {} fails", lambda this, other: this and not other),
    "fails": ("fails, and {} passes", lambda this, other: other and not this),
    "agrees": ("agrees with {}", lambda this, other: this == other),
    "both": ("has a grade, as has {}", lambda *_: True),
}
_GROUPS = {
    "all_correct": "all perfect",
    "some_correct": "partly perfect",
    "none_correct": "never perfect",
    "incomplete": "incomplete",
    "identical_answers": "answered alike",
}


def _versus(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    """Between graders a failed call's 0 is no verdict, while a reviewer is held against any score."""
    state, (how, _, name) = scope.state, scope.query["versus"].partition(":")
    views, keeps = [scope.view or find_view(state, None), find_view(state, name)], VERSUS[how][1]
    for job in jobs_of(cases):
        if any(view is state.reviewed for view in views):
            grades = [score_job(state, job, view) if job.review else NO_SCORE for view in views]
        else:
            grades = [job.grades.get(view.number, NO_SCORE) for view in views]
        this, other = (each.score for each in grades)
        if this is not None and other is not None and keeps(this > PASS_ABOVE, other > PASS_ABOVE):
            yield job


def _details(scope: Scope, cases: Cases) -> Iterator[tuple[JobRecord, dict]]:
    stored = with_blobs(scope.state, jobs_of(cases), lambda job: scope.grade(job).detail_sha256)
    return ((job, read_detail(detail)) for job, detail in stored)


def _metric(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    return (job for job, detail in _details(scope, cases) if detail["metrics"].get(scope.query["metric"]) is not None)


def _labelled(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    """By a classifier's label, or else by any of a grade's items."""
    expected, got = scope.query.get("expected"), scope.query.get("got")
    pairs = [*ClassificationAccumulator(scope.state, scope.view).pairs(cases)] if scope.view else []
    items = ((job, (e["expected"], label(e["got"]))) for job, detail in _details(scope, cases) for e in detail["items"])
    return (job for job, pair in pairs or items if (expected or pair[0], got or pair[1]) == pair)


def _of_groups(scope: Scope, cases: Cases, kind: str, key: Callable[[CaseJobs, JobRecord], object]) -> Iterator:
    answers = fingerprints(scope.state, cases) if kind == "identical_answers" else {}
    groups: defaultdict[object, list[JobRecord]] = defaultdict(list)
    for case in cases:
        for job in case.records:
            groups[job.lane.number, key(case, job)].append(job)
    for jobs in groups.values():
        group = GroupAccumulator()
        for job in jobs:
            group.add(0, 0, scope.grade(job), answers.get(job.job.number))
        if group.summary(withheld=False)[kind]:
            yield from jobs


def _group(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    grouped = [case for case in cases if case.is_grouped]
    return _of_groups(scope, grouped, scope.query["group"], lambda case, job: (case.unit, job.repeat))


def _repeats(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    return _of_groups(scope, cases, scope.query["repeats"], lambda case, _: case.row.number)


def _shared(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    for case in cases:
        if all(scope.grade(job).score is not None for job in case.records if job.lane.number in scope.compared):
            yield from case.records


def _with_value(scope: Scope, cases: Cases) -> Iterator[JobRecord]:
    field, value = scope.query.get("field", ""), scope.query["value"]
    if field == SERVED_BY:
        return (job for job in jobs_of(cases) if label(job.attempt and job.attempt.served_by) == value)
    return jobs_of(case for case in cases if not field or value in labels(case.fields[field]))


def _finish(job: JobRecord) -> str:
    return (calls[-1].finish_reason if (calls := own_calls(job)) else None) or NO_VALUE


# By key in the query. Those with words have no field of their own in the form, which shows them as ticked boxes.
_FILTERS: dict[str, tuple[str | None, Finder]] = {
    "value": (None, _with_value),
    "has": (None, lambda scope, cases: HAS[scope.query["has"]][1](scope, cases)),
    "versus": (None, _versus),
    "by": ("Called {}", where(lambda scope, job: scope.calls(job))),
    "reason": ("Reason: {}", where(lambda scope, job: counted_reason(scope.grade(job)) == scope.query["reason"])),
    "finish": ("Finish reason: {}", where(lambda scope, job: _finish(job) == scope.query["finish"])),
    "repeat": ("Repeat {}", where(lambda scope, job: str(job.repeat) == scope.query["repeat"])),
    "metric": ("Assessed for {}", _metric),
    "expected": ("Expected label: {}", _labelled),
    "got": ("Given label: {}", _labelled),
    "group": ("Its group is {}", _group),
    "repeats": ("Its repeats are {}", _repeats),
    "shared": ("Cases that every model has finished", _shared),
}
KEYS = (*_FILTERS, "field")


def described(query: Mapping[str, str]) -> dict[str, str]:
    """The words for each ticked box."""
    return {
        key: words.format(_GROUPS[query[key]] if key in ("group", "repeats") else query[key])
        for key, (words, _) in _FILTERS.items()
        if words and query.get(key)
    }


def find(scope: Scope, lanes: Iterable[int]) -> frozenset[int]:
    """The jobs of these lanes, or of all, that pass every such filter in the query, which must have one."""
    query = scope.query
    finders = [finder for key, (_, finder) in _FILTERS.items() if query.get(key)]
    for key, choices in (("has", HAS), ("group", _GROUPS), ("repeats", _GROUPS), ("shared", ["yes"])):
        one_of(query, key, [*choices])
    if query.get("versus") and query["versus"].partition(":")[0] not in VERSUS:
        raise InputError(f"`versus` is one of {', '.join(VERSUS)}, a colon, and a view, such as differs:exact.")
    fields = [query["field"]] if query.get("value") and query.get("field") else []
    found: set[int] = set()
    for cases in _whole_units(walk(scope.state, () if query.get("shared") else [*lanes], fields)):
        found |= set.intersection(*({job.job.number for job in finder(scope, cases)} for finder in finders))
    return frozenset(found)


def _whole_units(pages: Iterator[Cases]) -> Iterator[Cases]:
    """A group of related cases is never split between two lists."""
    cases: Cases = []
    for _, unit in groupby(chain.from_iterable(pages), lambda case: case.unit):
        cases += unit
        if len(cases) * len(cases[0].records) >= PAGE:
            yield cases
            cases = []
    yield cases
