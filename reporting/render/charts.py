"""What the report's three charts show, and on which axes. page/charts.html draws them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...common.display_text import printable
from ...result_types import ModelScores, Report, View
from .report_tables import best_score, ranked
from .svg import Axis

_COLOURS = {
    "perfect": "#1f62b0",
    "valid, not perfect": "#9cc3ea",
    "answered": "#1f62b0",
    "invalid": "#e6b422",
    "truncated": "#e08a3c",
    "empty": "#c2452d",
    "filtered": "#b5679b",
    "provider_error": "#6b4c9a",
    "timeout": "#7a5230",
    "lost": "#1c2430",
    "ungraded": "#98a2af",
    "in_flight": "#c3cad3",
    "pending": "#e1e5ea",
}

_LEFT, _RIGHT = 8, 452  # in the templates' viewBox
_LONGEST_NAME = 46
_MOST_MODELS = 40


class Chart(NamedTuple):
    kind: str  # the macro that draws it
    caption: str
    x: Axis
    marks: Sequence[Any]
    y: Axis | None = None
    legend: Sequence[tuple[str, str]] = ()


def short_name(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_NAME else f"{text[:12]}…{text[13 - _LONGEST_NAME :]}"


def view_charts(view: View) -> Iterator[Chart]:
    """A model has the same number in both. One whose cost lies elsewhere has no place in the second."""
    scored = [model for model in ranked(view["models"]) if best_score(model) is not None]
    numbered = list(enumerate(scored[:_MOST_MODELS], 1))
    if numbered:
        yield Chart("scores", "Scores, with 95% intervals", Axis(0, 1, _LEFT, _RIGHT), numbered)
    points = [
        (rank, float(model["known_usd"]), model["mean_score"], model["interval"])
        for rank, model in numbered
        if model["interval"] and (model["cost_usd"] or (model["known_usd"] != "0" and not model["paid_elsewhere"]))
    ]
    if len(points) > 1:
        least, most = min(cost for _, cost, _, _ in points), max(cost for _, cost, _, _ in points)
        is_log = 0 < 8 * least < most
        x = Axis(least / 1.8, most * 1.8, 56, _RIGHT, is_log) if is_log else Axis(0, most * 1.12 or 1, 56, _RIGHT)
        margin = 0.06 * (1 - (lowest := min(bounds[0] for *_, bounds in points)))
        y = Axis(lowest - margin, 1 + margin, min(max(44 * len(points), 200), 380), 4)
        yield Chart("cost", "Score against cost", x, points, y)


def outcomes_chart(report: Report) -> Chart:
    """A bar for each model, with every one of its jobs. In a view, its answers are split by their grades."""
    bars: list[tuple[str, str, dict[Any, int]]]
    if view := next(iter(report["views"]), None):
        caption = f"How the jobs ended, graded by {view['name']}"
        bars = [(model["name"], f"{model['valid']:,} valid", _by_grade(model)) for model in ranked(view["models"])]
    else:
        caption = "How the jobs ended"
        bars = [(m["name"], f"{m['outcomes'].get('answered', 0):,} answered", m["outcomes"]) for m in report["models"]]
    bars = bars[:_MOST_MODELS]
    legend = [(kind, colour) for kind, colour in _COLOURS.items() if any(counts.get(kind) for *_, counts in bars)]
    return Chart("outcomes", caption, Axis(0, report["models"][0]["jobs"], _LEFT, _RIGHT), bars, legend=legend)


def _by_grade(model: ModelScores) -> dict[Any, int]:
    kinds: dict[Any, int] = {**model["outcomes"], "answered": 0}
    if "truncated" in kinds:  # those that the view graded are among the valid and the invalid
        kinds["truncated"] = model["reasons"].get("truncated", 0)
    kinds |= {"perfect": model["perfect"], "valid, not perfect": model["valid"] - model["perfect"]}
    kinds["ungraded"] = model["ungraded"]
    return kinds | {"invalid": model["jobs"] - sum(kinds.values())}
