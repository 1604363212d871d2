"""How a run's plan has changed, and the scores of the views that those changes replaced or removed."""

from collections import Counter, defaultdict
from itertools import pairwise

import orjson

from ...ledger.chain import EntryData
from ...ledger.plan_format import Plan, PlannedView, rules_corrected
from ...ledger.queries.entry_search import first_answer_seq, plan_entries
from ...ledger.queries.job_records import JobRecord, all_views
from ...ledger.receipt import ANSWERS, FAILURES, STEP_ANSWERS
from ...ledger.run_state import RunState
from ...ledger.tables import ViewRow
from ...result_types import Amendment, EarlierScores, EarlierView, LateSetting
from ..job_score import score_job
from .accumulators import ScoreAccumulator


def plans(state: RunState) -> list[tuple[EntryData, Plan]]:
    """Every plan that the run has had, with the entry that made it."""
    return [(entry, orjson.loads(state.blob(entry["plan_sha256"]))) for entry in plan_entries(state)]


def amendments(state: RunState) -> tuple[list[Amendment], list[LateSetting]]:
    """The second are the late changes to settings that move a score or its interval, and belong to no view."""
    history = plans(state)
    first = first_answer_seq(state) if len(history) > 1 else None
    found, late = [], []
    for (_, old), (entry, new) in pairwise(history):
        seq = entry["seq"]
        is_late = first is not None and seq > first
        said = {"entry": seq, "time": entry["time"], "changes": entry["changes"], "after_first_answer": is_late}
        found.append(said | {"cases_before": old["cases"], "cases": new["cases"]})
        late += [
            LateSetting(setting=setting, was=old[setting], now=new[setting], entry=seq)
            for setting in ("on_failure", "cluster_by")
            if is_late and old[setting] != new[setting]
        ]
    return found, late


class ReplacedView:
    def __init__(self, state: RunState, view: ViewRow, amendment: EntryData, successor: PlannedView | None) -> None:
        self._state, self._view, self._ended_seq = state, view, amendment["seq"]
        self._change, self._note = (successor["change"], successor["note"]) if successor else ("removed", None)
        if rules_corrected(view.name) in amendment["changes"]:
            self._change, self._note = "rules corrected", None
        self._jobs: Counter[int] = Counter()
        self._scores: defaultdict[int, ScoreAccumulator] = defaultdict(ScoreAccumulator)

    def add(self, record: JobRecord) -> None:
        results = [
            # The last answered step may leave its job pending, or out of turns.
            record.job.outcome if each.id == record.job.attempt and each.result in STEP_ANSWERS else each.result
            for each in record.attempts
            if each.lane == record.lane.number
            and (each.result in FAILURES or each.id == record.job.attempt)
            and not each.continued
            and (each.receipt_seq or each.request_seq) < self._ended_seq
        ]
        outcome = next((each for kinds in (ANSWERS, FAILURES) for each in results if each in kinds), None)
        if outcome is not None:
            self._jobs[record.lane.number] += 1
            self._scores[record.lane.number].add(0, score_job(self._state, record, self._view, outcome), 0, False)

    def summary(self) -> EarlierView:
        return {
            "name": self._view.name,
            "change": self._change,
            "note": self._note,
            "models": [self._model(lane) for lane in self._state.tested if self._scores[lane].sample.count],
        }

    def _model(self, lane: int) -> EarlierScores:
        accumulator, jobs = self._scores[lane], self._jobs[lane]
        withheld = self._state.plan()["on_failure"] == "withhold" and accumulator.has_invalid
        mean = None if withheld else accumulator.sample.mean()
        return {
            "name": self._state.lanes[lane].name,
            "jobs": jobs,
            "mean_score": mean if accumulator.sample.count == jobs else None,
            "partial_mean_score": mean if accumulator.sample.count < jobs else None,
            "withheld": withheld,
            "scored": accumulator.sample.count,
            "perfect": accumulator.perfect,
            "valid": accumulator.valid,
        }


def earlier_views(state: RunState) -> list[ReplacedView]:
    """In the order that they went."""
    waiting, found = [view for view in all_views(state) if view.position is None], []
    for entry, plan in plans(state)[1:] if waiting else ():
        planned = {view["name"]: view for view in plan["views"]}
        numbers = {view["number"] for view in plan["views"]}
        gone = [view for view in waiting if view.seq < entry["seq"] and view.number not in numbers]
        found += [ReplacedView(state, view, entry, planned.get(view.name)) for view in gone]
        waiting = [view for view in waiting if view not in gone]
    return found
