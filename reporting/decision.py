"""What `until` has decided, what that saved, and whether its guarantee still holds."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from math import isnan
from typing import Any

from ..common.statistics import tidy
from ..common.usd import usd_text
from ..ledger.forecast import saved_pico
from ..ledger.plan_format import Plan, PlannedUntil
from ..ledger.queries.entry_search import first_answer_seq
from ..ledger.race.race import still_in
from ..ledger.race.scores import of_baseline
from ..ledger.race.terms import Standing, baseline_scores, racing, shuffled
from ..ledger.run_state import RunState
from ..ledger.tables import Lane
from ..result_types import Decision, Progress
from .totals.amendments import plans
from .totals.paired import CaseScores

_GROWTH = 0.04  # from one point's number of cases to the next: about 200 points for 10,000 cases


def decision(state: RunState, by_case: Sequence[CaseScores]) -> Decision | None:
    """`by_case` is by view."""
    if (until := state.plan().get("until")) is None:
        return None

    def having(standing: Standing) -> list[Lane]:
        lanes = (lane for lane in state.tested.values() if lane.standing == standing)
        return sorted(lanes, key=lambda lane: lane.decided_at or 0)

    saved, baseline = saved_pico(state), until.get("baseline")
    return {
        "goal": until["goal"],
        "settled": not still_in(state),
        "winner": next((lane.name for lane in having(Standing.WON)), None),
        "within": float(until["within"]),
        "confidence": until["confidence"],
        "seed": until["seed"],
        "skipped": sum(lane.skipped for lane in state.tested.values()),
        "saved_usd": None if saved is None else usd_text(saved),
        "dropped": [
            {"name": lane.name, "beaten_by": state.lanes[lane.beaten_by or 0].name, "cases": lane.decided_at or 0}
            for lane in having(Standing.DROPPED)
        ],
        "still_in": [state.lanes[number].name for number in still_in(state)],
        "passed": [lane.name for lane in having(Standing.PASSED)],
        "failed": [lane.name for lane in having(Standing.FAILED)],
        "baseline": baseline["source"] if baseline else None,
        "voided_by": [*dict.fromkeys(_changed_late(state))],
        "progress": _progress(state, until, by_case[0]),
    }


def _changed_late(state: RunState) -> Iterator[str]:
    """The terms that were chosen with answers in sight. A race that is added to a run may use the stored ones."""
    raced = [(entry["seq"], terms) for entry, plan in plans(state) if (terms := _terms(state, plan))]
    unchosen = 0, raced[0][1] | {"seed": 0}
    first = first_answer_seq(state) if raced[-1][0] > 1 else None
    for (_, old), (seq, new) in pairwise([unchosen, *raced]):
        if first is not None and seq > first:
            yield from (name for name in new if new[name] != old[name])


def _terms(state: RunState, plan: Plan) -> dict[str, Any] | None:
    if (until := plan.get("until")) is None:
        return None
    view = plan["views"][0]
    return {
        **{name: until[name] for name in ("goal", "within", "confidence", "seed")},
        "baseline": until["baseline"]["scores_sha256"] if "baseline" in until else None,
        "models": racing(state, plan),
        "primary view": (view["name"], view["post_hoc"] and view["number"]),  # corrected rules are no choice
    }


def _progress(state: RunState, until: PlannedUntil, by_case: CaseScores) -> list[Progress]:
    """Each model's mean score as the race went on, at few enough points to draw."""
    plan, baseline = state.plan(), baseline_scores(state, until)
    order, places = shuffled(state, plan, until["seed"], baseline)
    found: list[Progress] = []
    for number, scores in by_case.in_order(racing(state, plan), order):
        lane = state.lanes[number]
        means = running_means(scores, [lane.decided_at or 0])
        stored = baseline["scores"].get(lane.name) if baseline else None
        before = running_means(of_baseline(stored, places[: means[-1][0]]).least) if stored and means else None
        found.append({"name": lane.name, "means": means, "baseline_means": before})
    return found


def running_means(scores: Iterable[float], wanted: Collection[int] = ()) -> list[list]:
    """Pairs of a number of cases and the mean over those of them with a score. They end with the last that has one."""
    points, total, scored, last, due = [], 0.0, 0, 0, 1
    for cases, score in enumerate(scores, 1):
        if not isnan(score):
            total, scored, last = total + score, scored + 1, cases
        if scored and (cases in wanted or (cases >= due and cases == last)):
            points.append([cases, tidy(total / scored)])
            due = cases + int(cases * _GROWTH)
    if scored and points[-1][0] < last:
        points.append([last, tidy(total / scored)])
    return points
