"""A run's results as one JSON document, from the ledger alone. Every format is drawn from it."""

import re
from collections.abc import Callable, Collection
from statistics import stdev
from typing import Any, TypeVar

from ..common.usd import usd_text
from ..grading.registry import rules_of
from ..ledger.books import Books
from ..ledger.storage.database import Database
from ..ledger.tables import Lane, ViewRow
from ..result_types import EarlierView, Judge, Model, ModelFacts, ModelScores, Report, View
from .caveats import notices
from .late_settings import late_settings
from .status.snapshot import overview
from .totals.case_walk import NO_VALUE
from .totals.grader_metrics import DetailTally
from .totals.per_model import Cell, RunTotals, ViewTally
from .totals.statistics import tidy

T = TypeVar("T")
M = TypeVar("M", bound=ModelFacts)

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def build_report(database: Database, books: Books, *, split: Collection[str] = ()) -> Report:
    """`split` names the breakdown fields whose text is a comma-separated list."""
    plan, results = books.plan(), _Results(books, split)
    report: Report = {
        **overview(database, books),
        "dataset": {"sha256": plan["dataset_sha256"], "cases": plan["cases"]},
        "repeats": plan["repeats"],
        "cluster_by": plan["cluster_by"],
        "on_failure": plan["on_failure"],
        "breakdown": results.values,
        "models": [results.model(lane) for lane in books.tested.values()],
        "judges": [results.judge(lane) for lane in books.judges.values()],
        "views": [results.view(view) for view in books.views],
        "earlier_views": results.earlier_views(),
        "late_settings": late_settings(books),
        "notices": [],
    }
    return {**report, "notices": notices(report)}


class _Results:
    def __init__(self, books: Books, split: Collection[str]) -> None:
        self._books, self._plan = books, books.plan()
        self._index = {view.number: index for index, view in enumerate(books.views)}
        self._totals = RunTotals(books, split)
        self.values = {field: self._values_of(field) for field in self._plan["breakdown"]}

    def _values_of(self, field: str) -> list[str]:
        """Numbers by size, anything else as the case file first has it, and no value last."""
        found = {value for model in self._totals.models.values() for of, value in model.cells if of == field}
        values = sorted(found - {NO_VALUE}, key=lambda value: (self._totals.first_case.get((field, value), 0), value))
        if all(map(_NUMBER.fullmatch, values)):
            values.sort(key=float)
        return values + [NO_VALUE] * (NO_VALUE in found)

    def _breakdown(self, lane: Lane, summarise: Callable[[Cell], T]) -> dict[str, dict[str, T]]:
        cells = self._totals.models[lane.number].cells
        return {
            field: {value: summarise(cells[field, value]) for value in values if (field, value) in cells}
            for field, values in self.values.items()
        }

    def _facts(self, lane: Lane) -> ModelFacts:
        spec = self._books.model(lane)
        return {
            "name": lane.name,
            "model": f"{spec.provider.name}/{spec.model}" if spec.provider else None,
            "retired": bool(lane.retired),
            "max_tokens": spec.token_cap,
            "attempts": lane.attempts,
            "rate_limited": lane.rate_limited,
            "reasked": lane.reasked,
            "reused": lane.reused,
            "imported": lane.imported,
            "spent_cap_on_reasoning": lane.overthought,
            "retry_overloaded": bool(spec.retry_overloaded),
            **self._totals.warnings[lane.number].summary(),
            "known_usd": usd_text(lane.known_pico),
            "held_usd": usd_text(lane.held_pico),
            "unresolved_usd": usd_text(lane.unresolved_pico),
            "rejected_usd": usd_text(lane.rejected_pico),
        }

    def model(self, lane: Lane) -> Model:
        spec, tally = self._books.model(lane), self._totals.models[lane.number]
        return {
            "name": lane.name,
            **tally.whole.calls.summary(),
            **self._facts(lane),
            "breakdown": self._breakdown(lane, lambda cell: cell.calls.summary()),
            "steps": lane.replies,
            "max_steps": spec.max_steps,
            "out_of_turns": tally.out_of_turns,
            "tool_use": tally.tools.summary() if spec.tools else None,
        }

    def judge(self, lane: Lane) -> Judge:
        return {
            **self._facts(lane),
            "reasked": self._totals.rejudged[lane.number],
            "views": [view.name for view in self._books.views if view.judge == lane.number],
            "replies": lane.replies,
            "waiting": lane.to_ask + lane.asking,
            "parked": lane.parked if lane.to_ask else None,
            "overrun_usd": usd_text(lane.overrun_pico),
        }

    def view(self, view: ViewRow) -> View:
        pooled, spec = DetailTally(), self._books.grader(view)
        for model in self._totals.models.values():
            pooled.merge(model.views[self._index[view.number]].details)
        return {
            "name": view.name,
            "type": spec.type,
            "primary": view.position == 0,
            "post_hoc": bool(view.post_hoc),
            "change": view.change,
            "note": view.note,
            "rules": spec.rules,
            "outdated": spec.rules < rules_of(spec.type, spec.extract),
            "models": [self._scored_model(lane, self._index[view.number]) for lane in self._books.tested.values()],
            "pooled": pooled.summary(),
            "judge": self._books.lanes[view.judge].name if view.judge else None,
            "no_verdict": self._totals.agreement.no_verdict[view.number],
            "agreement": self._totals.agreement.summary(view),
        }

    def _scored_model(self, lane: Lane, index: int) -> ModelScores:
        whole, tally = self._totals.models[lane.number].whole, self._totals.models[lane.number].views[index]
        withheld = self._plan["on_failure"] == "withhold" and whole.scores[index].has_invalid
        return {
            "name": lane.name,
            **whole.scores[index].summary(whole.calls, withheld),
            **self._facts(lane),
            "breakdown": self._breakdown(lane, lambda cell: cell.scores[index].summary(cell.calls, withheld)),
            **tally.details.summary(),
            "groups": tally.groups.summary(withheld) if self._plan["cluster_by"] else None,
            "repeats": self._spread(tally, withheld) if self._plan["repeats"] > 1 else None,
        }

    def _spread(self, tally: ViewTally, withheld: bool) -> dict[str, Any]:
        samples = [tally.by_repeat[repeat] for repeat in range(1, self._plan["repeats"] + 1)]
        means = [each.mean() if each.count == self._plan["cases"] and not withheld else None for each in samples]
        known = [mean for mean in means if mean is not None]
        return {
            "mean_scores": means,
            "stdev": tidy(stdev(known)) if len(known) == len(means) else None,
            "cases": tally.repeats_of_cases.counts(),
        }

    def earlier_views(self) -> list[EarlierView]:
        return [found for view in self._totals.earlier if (found := view.summary())["models"]]


def only_view(report: Report, name: str, models: Collection[str] | None = None) -> Report:
    """With the notices that still apply to this view, and to these models or all."""

    def kept(every: list[M]) -> list[M]:
        return [model for model in every if models is None or model["name"] in models]

    part: Report = {
        **report,
        "models": kept(report["models"]),
        "views": [{**view, "models": kept(view["models"])} for view in report["views"] if view["name"] == name],
        "earlier_views": [view for view in report["earlier_views"] if view["name"] == name],
    }
    return {**part, "notices": notices(part)}
