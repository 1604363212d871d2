"""`compare` and `--baseline`: two models of one run, or the same models in two runs, paired by case."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

from ..common.display_text import counted
from ..common.errors import InputError
from ..common.statistics import tidy
from ..config.grid.aggregates import MAJORITY
from ..ledger.agent_history import had_a_failed_call
from ..ledger.chain import Checkpoint
from ..ledger.queries.job_records import JobRecord, cases_by_id, pages_by_case
from ..ledger.receipt import FAILURES
from ..ledger.run_state import RunState
from ..ledger.states import SKIPPED
from ..ledger.storage.database import Database
from ..ledger.tables import Lane, ViewRow
from ..result_types import Baseline, BaselineModel
from .build import build_report, only_view
from .find_by_name import Side, find_aggregate, find_side, find_view
from .job_score import is_outside_pilot, score_job
from .likeness import LEAST_OF_BASELINE, CasePairs, Outline, counterpart, grader_changes, obstacles, pair_cases
from .render.number_text import listed
from .totals.aggregates import Aggregate
from .totals.case_walk import CaseJobs, walk
from .totals.paired import Paired, clear_side, paired_values

NO_SUCH_MODEL = "this run has no model of that name"


def _lane_pairs(a: Side, b: Side) -> list[tuple[int, int]]:
    if a.lanes == b.lanes:
        raise InputError(f"A and B are both {a.name}. Name two different models.")
    if not (pairs := [(a.lanes[rest], b.lanes[rest]) for rest in a.lanes if rest in b.lanes]):
        raise InputError(
            f"No model under {a.name} is like one under {b.name} in all else. "
            "Name two values of the same axes, or two models in full."
        )
    return pairs


class SidePairs:
    """Each side is a model, or the value of an axis. A case counts once, at its mean over the pairs of models."""

    def __init__(self, state: RunState, a_name: str, b_name: str, view: ViewRow, aggregate: Aggregate) -> None:
        self._state, self._view, self._aggregate = state, view, aggregate
        self.a, self.b = find_side(state, a_name), find_side(state, b_name)
        self.pairs = _lane_pairs(self.a, self.b)
        self.lanes = {lane for pair in self.pairs for lane in pair}

    def values(self, case: CaseJobs) -> tuple[float, float] | None:
        jobs = case.by_lane()
        scores = {lane: [score_job(self._state, each, self._view) for each in jobs[lane]] for lane in self.lanes}
        both = [values for a, b in self.pairs if (values := paired_values(self._aggregate, scores[a], scores[b]))]
        return (fmean(first for first, _ in both), fmean(second for _, second in both)) if both else None


def compare_models(
    database: Database, state: RunState, a_name: str, b_name: str, view_name: str | None, aggregate_name: str | None
) -> dict[str, Any]:
    view, aggregate = find_view(state, view_name), find_aggregate(state, aggregate_name)
    sides, paired, differing = SidePairs(state, a_name, b_name, view, aggregate), Paired(aggregate), []
    a, b, pairs, lanes = sides.a, sides.b, sides.pairs, sides.lanes

    def add(case: CaseJobs) -> None:
        if (values := sides.values(case)) and (gap := paired.add(case.unit, *values, aggregate.groups(case))):
            row = {"case": case.row.id, "a": tidy(values[0]), "b": tidy(values[1]), "difference": gap}
            differing.append((-abs(gap), case.row.number, row))

    report = only_view(build_report(database, state, on_case=add), view.name, {state.lanes[n].name for n in lanes})
    withheld = any(model["withheld"] for model in report["views"][0]["models"])
    is_stopped = any(state.lanes[lane].skipped for lane in lanes)
    return {
        **{name: report[name] for name in ("run", "state", "reason", "simulated", "checkpoint", "cluster_by")},
        "view": view.name,
        "aggregate": aggregate.name,
        "a": {"name": a.name, "mean_score": None if withheld else paired.a.mean()},
        "b": {"name": b.name, "mean_score": None if withheld else paired.b.mean()},
        "pairs": [[state.lanes[lane].name for lane in pair] for pair in pairs],
        **paired.summary(a.name, b.name, withheld),
        **({"interval": None, "better": None} if is_stopped else {}),
        "stopped_early": is_stopped,
        "independent_units": paired.differences.units,
        "ties": paired.differences.count - paired.wins - paired.losses,
        "unpaired": report["dataset"]["cases"] - paired.differences.count,
        "withheld": withheld,
        "differing": [row for _, _, row in sorted(differing)],
        "notices": report["notices"],
    }


_ONE_REVIEWED = "Only this run has reviewers' scores in place of its grader's."


class Change(NamedTuple):
    """Of one model on one case that has a score in both runs."""

    jobs: list[JobRecord]  # the new run's
    gap: float
    has_failed: bool
    had_failed: bool


class _Repeats:
    """One model's jobs on one case, in one of the two runs."""

    def __init__(self, state: RunState, view: ViewRow, records: list[JobRecord]) -> None:
        self.first = records[0].job
        self.scores = [score_job(state, each, view) for each in records]
        self.has_win_by_default = any(state.is_win_by_default(view, each) for each in self.scores)
        self.is_outside_pilot = is_outside_pilot(self.first)
        self.is_skipped = any(each.job.outcome == SKIPPED for each in records)
        self.is_unscored = not self.is_outside_pilot and any(each.score is None for each in self.scores)
        self.has_failed = any(each.job.outcome in FAILURES or had_a_failed_call(each.attempts) for each in records)
        has_invalid = any(each.score is not None and not each.valid for each in self.scores)
        self.is_withheld = has_invalid and state.plan()["on_failure"] == "withhold"


class _ModelChange:
    """A model against the baseline's model of the same name. Differences are new less old."""

    def __init__(self, aggregate: Aggregate, standing: str | None) -> None:
        """`standing` is what `until: gate` has decided against this very baseline."""
        self._standing, self._skipped, self._skipped_before = standing, 0, False
        self._aggregate, self._every, self._answered = aggregate, Paired(aggregate), Paired(aggregate)
        self._worse: list[tuple[float, int, str]] = []
        self._failed: list[str] = []
        self._withheld = False
        self._by_default = self.by_default_in_either = 0
        self._unscored = self._unscored_before = self._failed_before = self._failed_only_before = self.other_prompts = 0

    def add(self, case: CaseJobs, new: _Repeats, old: _Repeats) -> float | None:
        """Returns the difference, if both have a score."""
        self.other_prompts += len({new.first.prompt, old.first.prompt} - {None}) > 1
        self._withheld |= new.is_withheld or old.is_withheld
        values = paired_values(self._aggregate, new.scores, old.scores)
        self._skipped += new.is_skipped
        self._skipped_before |= old.is_skipped
        if not new.is_skipped and not new.is_outside_pilot and not old.is_outside_pilot:
            has_old_score = not old.is_unscored and self._aggregate.of_case(old.scores) is not None
            self._unscored += new.is_unscored or (has_old_score and not values)
            self._unscored_before += old.is_unscored
        if not values:
            return None
        # It says nothing of the answer: as a win it would hide a drop, and as a loss it would make one up.
        if new.has_win_by_default or old.has_win_by_default:
            self._by_default += new.has_win_by_default
            self.by_default_in_either += 1
            return None
        groups = self._aggregate.groups(case)
        gap = self._every.add(case.unit, *values, groups)
        if not (new.has_failed or old.has_failed):
            self._answered.add(case.unit, *values, groups)
        self._failed_before += old.has_failed
        self._failed_only_before += old.has_failed and not new.has_failed
        if new.has_failed:
            self._failed.append(case.row.id)
        elif gap < 0:
            self._worse.append((gap, case.row.number, case.row.id))
        return gap

    def summary(self, name: str, is_present: bool, unlike: str, cases: int, models: int) -> BaselineModel:
        """`unlike` is what keeps the two runs apart, and `cases` and `models` how many the baseline asked."""
        every, withheld = self._every, self._withheld
        (gap, bounds), answered = every.difference(withheld), self._answered.difference(withheld)
        if self._skipped or self._skipped_before:  # an interval does not hold where the scores set the end
            bounds, answered = None, (answered[0], None)
        paired, unjudged = every.differences.count, self.by_default_in_either
        are_few = paired + unjudged + self._skipped < LEAST_OF_BASELINE * cases
        had_outage = self._failed_only_before > paired / 2
        reasons = {
            NO_SUCH_MODEL: not is_present,
            unlike: unlike,
            "the baseline stopped early, and needs the rest of its jobs (`--until none`)": self._skipped_before,
            "a score is withheld": withheld,
            f"it has no score yet on {counted(self._unscored, 'case')}": self._unscored,
            f"the baseline has no score on {counted(self._unscored_before, 'case')}": self._unscored_before,
            f"only {paired:,} of the baseline's {counted(cases, 'case')} have a score in both runs": are_few,
            f"the baseline's calls failed in {counted(self._failed_before, 'case')}": had_outage,
            f"{counted(unjudged, 'case')} had a win by default in one run or both": unjudged > paired,
        }
        if self._standing:  # the decision has allowed for every score that is missing
            reasons = {unlike: unlike}
        obstacle = next((why for why, holds in reasons.items() if holds), None)
        return {
            "name": name,
            "not_comparable": obstacle,
            "paired": paired,
            "independent_units": every.differences.units,
            "score": None if withheld else every.a.mean(),
            "baseline_score": None if withheld else every.b.mean(),
            "difference": gap,
            "interval": bounds,
            "standing": self._standing,
            "skipped": self._skipped,
            "verdict": None
            if obstacle or self._skipped
            else clear_side(every.difference(withheld, models)[1], "better", "worse"),
            "improved": every.wins,
            "worse": [case_id for _, _, case_id in sorted(self._worse)],
            "failed": self._failed,
            "failed_in_baseline": self._failed_before,
            "wins_by_default": self._by_default,
            "answered_difference": answered[0],
            "answered_interval": answered[1],
        }


def beside(state: RunState, old: RunState, view: ViewRow) -> tuple[Outline, ViewRow, Outline]:
    """This run's outline, and the old run's view and outline that it is set against."""
    outline = Outline.of(state, view)
    old_view, old_outline = counterpart(outline, old)
    if view is state.reviewed and old.reviewed and old.graded_in(old.reviewed) is old_view:
        old_view = old.reviewed
    return outline, old_view, old_outline


def against_baseline(
    state: RunState,
    old: RunState,
    view: ViewRow,
    aggregate: Aggregate,
    on_change: Callable[[Change], None] | None = None,
) -> Baseline:
    outline, old_view, old_outline = beside(state, old, view)
    cases = pair_cases(outline, old_outline)
    unlike = [*obstacles(outline, old_outline, old.run.state, cases)]
    if bool(state.run.simulated) != bool(old.run.simulated):
        unlike.append("only one of the two runs is simulated")
    if aggregate.name == MAJORITY and state.plan()["repeats"] != old.plan()["repeats"]:
        unlike.append("the majorities are of different numbers of repeats")
    new_lanes = {lane.name: lane for lane in state.tested.values()}
    retired = {lane.name for each in (state, old) for lane in each.tested.values() if lane.retired}
    old_lanes = [lane for lane in old.tested.values() if lane.name not in retired]
    pairs = [(new_lanes[lane.name], lane) for lane in old_lanes if lane.name in new_lanes]
    decided = (
        {lane.name: lane.standing for lane in new_lanes.values()} if _is_gate_of(state, old, view, aggregate) else {}
    )
    changes = {lane.name: _ModelChange(aggregate, decided.get(lane.name)) for lane in old_lanes}
    asked = old_outline.pilot or old_outline.count
    for case, before in _same_cases(state, old, pairs, cases, aggregate) if pairs else ():
        now, then = case.by_lane(), before.by_lane()
        for lane, old_lane in pairs:
            sides = _Repeats(state, view, now[lane.number]), _Repeats(old, old_view, then[old_lane.number])
            if (gap := changes[lane.name].add(case, *sides)) is not None and on_change:
                on_change(Change(now[lane.number], gap, *(side.has_failed for side in sides)))
    return {
        "run": old.run.name,
        "checkpoint": str(Checkpoint.of(old.run)),
        "simulated": bool(old.run.simulated),
        "view": view.name,
        "baseline_view": old_view.name,
        "aggregate": aggregate.name,
        "models": [
            change.summary(name, name in new_lanes, ", and ".join(unlike), asked, len(changes))
            for name, change in changes.items()
        ],
        "differences": [
            *_other_cases(outline, old_outline, cases),
            *_other_grader(outline, old_outline),
            *([_ONE_REVIEWED] if view is state.reviewed and old_view is not old.reviewed else []),
            *_other_models(state, old, pairs, changes),
        ],
    }


def _is_gate_of(state: RunState, old: RunState, view: ViewRow, aggregate: Aggregate) -> bool:
    """Whether this is the comparison that the run's `until: gate` was to decide."""
    baseline = state.plan().get("until", {}).get("baseline")
    return bool(baseline and view.position == 0 and not aggregate.name and baseline["uid"] == old.run.uid)


def _same_cases(
    state: RunState, old: RunState, pairs: list[tuple[Lane, Lane]], cases: CasePairs, aggregate: Aggregate
) -> Iterator[tuple[CaseJobs, CaseJobs]]:
    for page in walk(state, [lane.number for lane, _ in pairs], aggregate.fields):
        by_id = {old_id: case for case in page if (old_id := cases.old_id(case.row.id))}
        rows = cases_by_id(old, by_id)
        numbers = [rows[case_id].number for case_id in by_id if case_id in rows]
        for some in pages_by_case(old, numbers, [lane.number for _, lane in pairs]):
            yield from ((by_id[jobs[0].case.id], CaseJobs(jobs[0].case, 0, False, jobs)) for jobs in some)


def _other_cases(new: Outline, old: Outline, cases: CasePairs) -> Iterator[str]:
    for whose, each in (("this run", new), ("the baseline", old)):
        if alone := each.count - cases.count:
            yield f"Only {whose} has {counted(alone, 'case')}, which the comparison leaves out."
    if cases.other_keys:
        yield f"The expected answers differ in {counted(len(cases.other_keys), 'case')}."


def _other_grader(new: Outline, old: Outline) -> Iterator[str]:
    rules = ["version of the rules"] if new.grader.rules != old.grader.rules else []
    if other := grader_changes(new, old) + rules:
        yield f"The graders differ in their {listed(other)}: {new.view} here, and {old.view} in the baseline."


def _other_models(
    state: RunState, old: RunState, pairs: list[tuple[Lane, Lane]], changes: dict[str, _ModelChange]
) -> Iterator[str]:
    if reworded := [f"{name}: {each.other_prompts:,}" for name, each in changes.items() if each.other_prompts]:
        yield f"The prompts differ in some cases ({listed(reworded)})."
    if unjudged := [f"{name}: {n:,}" for name, each in changes.items() if (n := each.by_default_in_either)]:
        yield f"Cases with a win by default in either run had no judge, and are left out ({listed(unjudged)})."
    for lane, old_lane in pairs:
        new, was = state.model(lane).request_settings(), old.model(old_lane).request_settings()
        if other := [key for key in new | was if new.get(key) != was.get(key)]:
            yield f"The settings of {lane.name} differ: {listed(other)}."
        if lane.reused:
            yield f"{lane.name} has {counted(lane.reused, 'reused answer')}, which cannot show a change in the model."
    if added := [lane.name for lane in state.tested.values() if lane.name not in changes and not lane.retired]:
        yield f"The baseline has nothing to set against {listed(added)}."
