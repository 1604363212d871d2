"""A run's results as one JSON document, from the ledger alone. Every format is drawn from it."""

import re
from collections.abc import Callable, Collection
from statistics import stdev
from typing import Any

from ..common.usd import usd_text
from ..ledger.books import Books
from ..ledger.storage.database import Database
from ..ledger.tables import Lane, ViewRow
from .caveats import notices
from .status.snapshot import overview
from .totals.case_walk import NO_VALUE
from .totals.grader_metrics import DetailTally
from .totals.per_model import Cell, RunTotals, ViewTally
from .totals.statistics import tidy

Json = dict[str, Any]

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def build_report(database: Database, books: Books, *, split: Collection[str] = ()) -> Json:
    """`split` names the breakdown fields whose text is a comma-separated list."""
    plan, results = books.plan(), _Results(books, split)
    report = overview(database, books) | {
        "dataset": {"sha256": plan["dataset_sha256"], "cases": plan["cases"]},
        **{name: plan[name] for name in ("repeats", "cluster_by", "on_failure")},
        "breakdown": results.values,
        "models": [results.model(lane) for lane in books.lanes.values()],
        "views": [results.view(view) for view in books.views],
        "earlier_views": results.earlier_views(),
    }
    return report | {"notices": notices(report)}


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

    def _cells(self, lane: Lane, summarise: Callable[[Cell], Json]) -> Json:
        model = self._totals.models[lane.number]
        breakdown = {
            field: {value: summarise(model.cells[field, value]) for value in values if (field, value) in model.cells}
            for field, values in self.values.items()
        }
        return {"name": lane.name, **summarise(model.whole), **self._lane(lane), "breakdown": breakdown}

    def _lane(self, lane: Lane) -> Json:
        spec = self._books.model(lane)
        return {
            "model": spec.provider and f"{spec.provider.name}/{spec.model}",
            "retired": bool(lane.retired),
            "max_tokens": spec.provider and spec.max_tokens,
            **{name: getattr(lane, name) for name in ("attempts", "rate_limited", "reasked", "reused", "imported")},
            "spent_cap_on_reasoning": lane.overthought,
            "answered_at_cap": self._totals.models[lane.number].answered_at_cap,
            **{
                f"{line}_usd": usd_text(getattr(lane, f"{line}_pico"))
                for line in ("known", "held", "unresolved", "rejected")
            },
        }

    def model(self, lane: Lane) -> Json:
        return self._cells(lane, lambda cell: cell.calls.summary())

    def view(self, view: ViewRow) -> Json:
        pooled = DetailTally()
        for model in self._totals.models.values():
            pooled.merge(model.views[self._index[view.number]].details)
        return {
            "name": view.name,
            "type": self._books.grader(view).type,
            "primary": view.position == 0,
            "post_hoc": bool(view.post_hoc),
            "change": view.change,
            "note": view.note,
            "models": [self._scored_model(lane, self._index[view.number]) for lane in self._books.lanes.values()],
            "pooled": pooled.summary(),
        }

    def _is_withheld(self, lane: Lane, index: int) -> bool:
        whole = self._totals.models[lane.number].whole
        return self._plan["on_failure"] == "withhold" and whole.scores[index].has_invalid

    def _scored_model(self, lane: Lane, index: int) -> Json:
        tally, withheld = self._totals.models[lane.number].views[index], self._is_withheld(lane, index)
        cells = self._cells(lane, lambda cell: cell.scores[index].summary(cell.calls, withheld) | cell.calls.summary())
        return cells | {
            **tally.details.summary(),
            "groups": tally.groups.summary(withheld) if self._plan["cluster_by"] else None,
            "repeats": self._spread(tally, withheld) if self._plan["repeats"] > 1 else None,
        }

    def _spread(self, tally: ViewTally, withheld: bool) -> Json:
        samples = [tally.by_repeat[repeat] for repeat in range(1, self._plan["repeats"] + 1)]
        means = [each.mean() if each.count == self._plan["cases"] and not withheld else None for each in samples]
        known = [mean for mean in means if mean is not None]
        return {
            "mean_scores": means,
            "stdev": tidy(stdev(known)) if len(known) == len(means) else None,
            "cases": tally.repeats_of_cases.counts(),
        }

    def earlier_views(self) -> list[Json]:
        return [found for view in self._totals.earlier if (found := view.summary())["models"]]


def only_view(report: Json, name: str) -> Json:
    kept = {key: [view for view in report[key] if view["name"] == name] for key in ("views", "earlier_views")}
    return report | kept | {"notices": notices(report | kept)}


def under(report: Json, least: float) -> list[Json]:
    """The first view's models that score less than this, or have no score. Retired models are not held to it."""
    models = [model for model in report["views"][0]["models"] if not model["retired"]]
    return [model for model in models if model["mean_score"] is None or model["mean_score"] < least]
