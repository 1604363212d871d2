"""A run's results as one JSON document, from the ledger alone. Every format is drawn from it."""

import re
from collections.abc import Callable, Collection
from itertools import pairwise
from math import comb
from statistics import stdev
from typing import Any, TypeVar

from ..common.exact_json import as_text
from ..common.statistics import Sample, tidy
from ..common.usd import usd_text
from ..grading.registry import is_outdated
from ..ledger.race.terms import Standing
from ..ledger.run_state import RunState
from ..ledger.storage.database import Database
from ..ledger.tables import Lane, ViewRow
from ..ledger.view_judges import judges_of
from ..result_types import CacheUse, Model, ModelFacts, ModelScores, Report, Subset, SubsetScore, View
from .caveats import notices
from .decision import decision
from .ranking import ranked
from .status.snapshot import judged_views, overview, standing_of, talks_to
from .totals.amendments import amendments
from .totals.case_walk import NO_VALUE, CaseJobs
from .totals.grader_metrics import DetailAccumulator, attempted
from .totals.paired import CaseScores
from .totals.pairwise import bias
from .totals.per_model import Cell, RunTotals, ViewAccumulator

T = TypeVar("T")
M = TypeVar("M", bound=ModelFacts)

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def build_report(
    database: Database | None,
    state: RunState,
    *,
    split: Collection[str] = (),
    on_case: Callable[[CaseJobs], None] | None = None,
) -> Report:
    """`split` names the breakdown fields whose text is a comma-separated list. `on_case` shares the one pass."""
    plan, (amended, late_settings) = state.plan(), amendments(state)
    late = (each for each in amended if each["after_first_answer"])
    grown_from = [each["cases_before"] for each in late if each["cases"] > each["cases_before"]]
    totals = RunTotals(state, split, on_case)
    results = _Results(state, totals, max(grown_from, default=None))
    report: Report = {
        **overview(database, state),
        "dataset": {"sha256": plan["dataset_sha256"], "cases": plan["cases"], "sources": plan.get("sources", [])},
        "axes": _axes(state),
        "repeats": plan["repeats"],
        "cluster_by": plan["cluster_by"],
        "on_failure": plan["on_failure"],
        "breakdown": results.values,
        "models": [results.model(lane) for lane in state.tested.values()],
        "judges": [results.judge(lane) for lane in state.judges.values()],
        "users": [results.user(lane) for lane in state.users.values()],
        "views": [results.view(index, view) for index, view in enumerate(state.reported_views)],
        "earlier_views": [found for view in totals.earlier if (found := view.summary())["models"]],
        "late_settings": late_settings,
        "amendments": amended,
        "decision": decision(state, totals.by_case),
        "reviews": totals.reviews.summary(),
        "notices": [],
    }
    return {**report, "notices": notices(report)}


def _axes(state: RunState) -> dict[str, list[Any]]:
    values: dict[str, dict[str, Any]] = {}
    for axes in state.axes.values():
        for name, value in axes.items():
            values.setdefault(name, {})[as_text(value)] = value
    return {name: list(by_text.values()) for name, by_text in values.items()}


def _by_rank(scored: dict[int, ModelScores], common: Subset | None) -> list[int]:
    lanes = {model["name"]: number for number, model in scored.items()}
    order = sorted(common["models"], key=lambda m: -(m["mean_score"] or 0)) if common else ranked([*scored.values()])
    return [lanes[model["name"]] for model in order]


def _cache_use(lane: Lane) -> CacheUse | None:
    read, written = lane.cache_read_tokens, lane.cache_write_tokens
    if not (read or written):
        return None
    return {"read_tokens": read, "written_tokens": written, "saved_usd": usd_text(lane.cache_saved_pico)}


def _calls_of(lane: Lane) -> dict[str, Any]:
    """A judge's or a simulated user's."""
    parked, overrun = lane.parked if lane.waiting else None, usd_text(lane.overrun_pico)
    return {"replies": lane.replies, "waiting": lane.waiting + lane.open, "parked": parked, "overrun_usd": overrun}


class _Results:
    def __init__(self, state: RunState, totals: RunTotals, grown_from: int | None) -> None:
        """`grown_from` is how many cases the run had before the last were added to it."""
        self._state, self._plan, self._totals, self._grown_from = state, state.plan(), totals, grown_from
        self.values = {field: self._values_of(field) for field in self._plan["breakdown"]}
        in_pilot, calls = (self._plan["pilot"] or 0) * self._plan["repeats"], totals.models.values()
        self._only_pilot = all(each.whole.calls.jobs - each.whole.calls.outside_pilot == in_pilot for each in calls)

    def _values_of(self, field: str) -> list[str]:
        """Numbers by size, anything else as the case file first has it, and no value last."""
        found = {value for model in self._totals.models.values() for of, value in model.cells if of == field}
        values = sorted(found - {NO_VALUE}, key=lambda value: (self._totals.first_case.get((field, value), 0), value))
        if all(map(_NUMBER.fullmatch, values)):
            values.sort(key=float)
        return [*values, NO_VALUE] if NO_VALUE in found else values

    def _breakdown(self, lane: Lane, summarise: Callable[[Cell], T]) -> dict[str, dict[str, T]]:
        cells = self._totals.models[lane.number].cells
        return {
            field: {value: summarise(cells[field, value]) for value in values if (field, value) in cells}
            for field, values in self.values.items()
        }

    def _facts(self, lane: Lane) -> ModelFacts:
        spec = self._state.model(lane)
        return {
            "name": lane.name,
            "model": f"{spec.provider.name}/{spec.model}" if spec.provider else None,
            "entry": self._state.entry_name(lane),
            "axes": self._state.axes.get(lane.number, {}),
            "retired": bool(lane.retired),
            **standing_of(self._state, lane),
            "outside_pilot": lane.not_wanted if spec.provider else 0,
            "shares_a_seed": self._plan["repeats"] > 1 and spec.seed is not None and not spec.seed_per_repeat,
            "max_tokens": spec.token_cap,
            "attempts": lane.attempts,
            "rate_limited": lane.rate_limited,
            "reasked": lane.reasked,
            "reused": lane.reused,
            "imported": lane.imported,
            "spent_cap_on_reasoning": lane.overthought,
            "cache": _cache_use(lane),
            "retry_overloaded": bool(spec.retry_overloaded),
            **self._totals.warnings[lane.number].summary(),
            "known_usd": usd_text(lane.known_pico),
            "held_usd": usd_text(lane.held_pico),
            "unresolved_usd": usd_text(lane.unresolved_pico),
            "rejected_usd": usd_text(lane.rejected_pico),
        }

    def model(self, lane: Lane) -> Model:
        spec, accumulator = self._state.model(lane), self._totals.models[lane.number]
        return {
            "name": lane.name,
            **accumulator.whole.calls.summary(),
            **self._facts(lane),
            "breakdown": self._breakdown(lane, lambda cell: cell.calls.summary()),
            "steps": lane.replies,
            "max_steps": spec.max_steps,
            "out_of_turns": accumulator.out_of_turns,
            "tool_use": accumulator.tools.summary() if spec.has_tools else None,
            "agent": accumulator.agent.summary() if spec.agent else None,
        }

    def judge(self, lane: Lane) -> Any:
        views, reasked = judged_views(self._state, lane), self._totals.rejudged[lane.number]
        return {**self._facts(lane), "reasked": reasked, "views": views, **_calls_of(lane)}

    def user(self, lane: Lane) -> Any:
        return {**self._facts(lane), "models": talks_to(self._state, lane), **_calls_of(lane)}

    def view(self, index: int, view: ViewRow) -> View:
        pooled, spec = DetailAccumulator(), self._state.grader(view)
        for model in self._totals.models.values():
            pooled.merge(model.views[index].details)
        models = {number: self._scored_model(lane, index) for number, lane in self._state.tested.items()}
        scored = {number: model for number, model in models.items() if model["scored"] and not model["withheld"]}
        # An ordinary comparison does not hold for scores that a race has looked at, and cut short.
        is_cut = any(lane.skipped for lane in self._state.tested.values())
        common, by_case = None if is_cut else self._common(index, scored), self._totals.by_case[index]
        order = [] if is_cut else _by_rank(scored, common)
        compares = view.number in self._state.rivals
        against = {each.name: self._state.grader(each).against for each in self._state.views}  # a win is no pass
        pairs = comb(len(order), 2)  # the scores chose the ranks, so any two models might have been compared
        return {
            "name": view.name,
            "type": spec.type,
            "primary": view.position == 0,
            "post_hoc": bool(view.post_hoc),
            "change": view.change,
            "note": view.note,
            "rules": spec.rules,
            "outdated": is_outdated(spec),
            "models": list(models.values()),
            "pooled": (details := pooled.summary()),
            "judge": self._state.lanes[view.judge].name if view.judge else None,
            "judges": [self._state.lanes[lane].name for lane in judges_of(view)],
            "members": spec.member_names(),
            "against": spec.against,
            "first_position_wins": bias(details, "first_position_wins")[0] if compares else None,
            "longer_answer_wins": bias(details, "longer_answer_wins")[0] if compares else None,
            "no_verdict": self._totals.agreement.no_verdict[view.number],
            "agreement": [
                each for each in self._totals.agreement.summary(view) if against[each["view"]] == spec.against
            ],
            "common": common,
            "before_cases_were_added": self._before_cases_were_added(index, scored),
            "neighbours": [by_case.compared(self._state, a, b, pairs) for a, b in pairwise(order)],
            "contenders": self._after_race(view, self._contenders(by_case, order, pairs)),
        }

    def _subset(self, index: int, samples: dict[int, Sample]) -> Subset | None:
        cases = max((sample.count for sample in samples.values()), default=0)
        models: list[SubsetScore] = []
        for lane, sample in samples.items():
            level = self._state.ungraded_score(self._state.reported_views[index], lane)  # which is no estimate
            interval = [level, level] if level else sample.score_interval()
            models.append({"name": self._state.lanes[lane].name, "mean_score": sample.mean(), "interval": interval})
        return {"cases": cases, "models": models} if cases else None

    def _common(self, index: int, scored: dict[int, ModelScores]) -> Subset | None:
        """A pilot that is done needs none: its scores are on the same cases already."""
        active = {number: model for number, model in scored.items() if not model["retired"]}
        if len(active) < 2 or all(model["scored"] == model["jobs"] for model in active.values()):
            return None
        found = self._subset(index, self._totals.by_case[index].on_shared_cases(active))
        are_alike = found and all(m["scored"] == found["cases"] * self._plan["repeats"] for m in active.values())
        return None if are_alike and self._plan["pilot"] else found

    def _before_cases_were_added(self, index: int, scored: dict[int, ModelScores]) -> Subset | None:
        first, by_case = self._grown_from, self._totals.by_case[index]
        samples = {lane: by_case.on_shared_cases([lane], first)[lane] for lane in scored if first}
        return self._subset(index, {lane: sample for lane, sample in samples.items() if sample.count == first})

    def _contenders(self, by_case: CaseScores, order: list[int], pairs: int) -> list[str]:
        """A model with no score to rank is not shown to be behind."""
        unranked = [number for number, lane in self._state.tested.items() if number not in order and not lane.retired]
        close = [number for number in order[1:] if not by_case.is_clearly_ahead(order[0], number, pairs)]
        return [self._state.lanes[number].name for number in (*order[:1], *close, *unranked)]

    def _after_race(self, view: ViewRow, contenders: list[str]) -> list[str]:
        """A race's winner leads the primary view, and a model that it dropped is out."""
        standings = {lane.name: lane.standing for lane in self._state.tested.values() if view.position == 0}
        winners = [name for name, standing in standings.items() if standing == Standing.WON]
        return winners + [name for name in contenders if standings.get(name) not in (Standing.WON, Standing.DROPPED)]

    def _scored_model(self, lane: Lane, index: int) -> ModelScores:
        whole, accumulator = self._totals.models[lane.number].whole, self._totals.models[lane.number].views[index]
        withheld = self._plan["on_failure"] == "withhold" and whole.scores[index].has_invalid
        view = self._state.reported_views[index]
        scores = whole.scores[index].summary(whole.calls, withheld, self._only_pilot)
        if level := self._state.ungraded_score(view, lane.number):  # which is no estimate
            scores["interval"] = scores["interval"] and [level, level]
            scores["partial_interval"] = scores["partial_interval"] and [level, level]
        details, compared = accumulator.details.summary(), self._totals.pairwise.get(view.number)
        members = {name: details["metrics"].get(name, {}) for name in self._state.grader(view).member_names()}
        return {
            "name": lane.name,
            **scores,
            **self._facts(lane),
            "breakdown": self._breakdown(
                lane, lambda cell: cell.scores[index].summary(cell.calls, withheld, self._only_pilot)
            ),
            **details,
            "aggregates": {
                name: each.summary(self._plan["cases"], withheld, lane.skipped > 0)
                for name, each in accumulator.aggregates.items()
            },
            "groups": accumulator.groups.summary(withheld) if self._plan["cluster_by"] else None,
            "repeats": self._spread(accumulator, withheld) if self._plan["repeats"] > 1 else None,
            "near_misses": self._totals.near_misses[lane.number, view.number],
            "members": {name: {"mean": e.get("mean"), "assessed": e.get("assessed", 0)} for name, e in members.items()},
            "classification": None if withheld else self._totals.classification[index].summary(lane.number),
            "attempted": None if withheld else attempted(self._state.grader(view), whole.scores[index].sample, details),
            "pairwise": compared.summary(lane.number, scores) if compared else None,
            "is_rival": self._state.rivals.get(view.number) == [lane.number],
            "wins_by_default": compared.wins_by_default(lane.number) if compared else 0,
            "awaiting_rival": compared.awaiting(lane.number) if compared else 0,
        }

    def _spread(self, accumulator: ViewAccumulator, withheld: bool) -> dict[str, Any]:
        samples = [accumulator.by_repeat[repeat] for repeat in range(1, self._plan["repeats"] + 1)]
        means = [each.mean() if each.count == self._plan["cases"] and not withheld else None for each in samples]
        known = [mean for mean in means if mean is not None]
        return {
            "mean_scores": means,
            "stdev": tidy(stdev(known)) if len(known) == len(means) else None,
            "cases": accumulator.repeats_of_cases.counts(),
        }


def only_view(report: Report, name: str, models: Collection[str] | None = None) -> Report:
    """With the notices that still apply to this view, and to these models or all."""

    def kept(every: list[M]) -> list[M]:
        return [model for model in every if models is None or model["name"] in models]

    def narrowed(view: View) -> View:
        return view if models is None else {**view, "models": kept(view["models"]), "common": None}

    part: Report = {
        **report,
        "models": kept(report["models"]),
        "views": [narrowed(view) for view in report["views"] if view["name"] == name],
        "earlier_views": [view for view in report["earlier_views"] if view["name"] == name],
    }
    return {**part, "notices": notices(part)}
