"""What the report's three charts show, and on which axes. page/charts.html draws them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby, zip_longest
from math import cos, dist, sin, tau
from typing import Any, NamedTuple

from ...common.display_text import printable
from ...ledger.states import NEVER_SCORED
from ...result_types import ModelScores, Report, View
from ..ranking import best_score, ranked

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
    "lost": "#59626e",
    "prompt_cut": "#3f8f8a",
    "user_failed": "#7c9a3f",
    "ungraded": "#98a2af",
    "in_flight": "#c3cad3",
    "pending": "#e1e5ea",
    "skipped": "#d3e4d6",
}

_LEFT, RIGHT = 8, 452  # in the templates' viewBox
_LONGEST_NAME = 46
MOST_MODELS = 40
_DOT_GAP = 22
_WORD = re.compile(r"[^\W_]{1,12}[\W_]{0,3}|.")


@dataclass(frozen=True)
class Axis:
    """The values from `low` to `high`, laid between two coordinates."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False

    def at(self, value: float) -> float:
        low, high, value = (math.log(each) if self.is_log else each for each in (self.low, self.high, value))
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)

    def ticks(self, least_step: float = 0) -> dict[str, float]:
        """A few round values, each with its coordinate."""
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            firsts = (1, 3) if self.high < 1000 * self.low else (1,)
            values = [Decimal(first).scaleb(power) for power in powers[:: 1 + len(powers) // 7] for first in firsts]
        else:
            least = Decimal(f"{max((self.high - self.low) / 6, least_step):.3g}")
            step = next(each for first in (1, 2, 5, 10) if (each := Decimal(first).scaleb(least.adjusted())) >= least)
            values = [step * count for count in range(int(self.low / float(step)), int(self.high / float(step)) + 2)]
        return {
            f"{each.normalize():,f}": self.at(float(each)) for each in values if self.low <= float(each) <= self.high
        }


class Chart(NamedTuple):
    kind: str  # the macro that draws it
    caption: str
    x: Axis
    marks: Sequence[Any]
    y: Axis | None = None
    legend: Sequence[tuple[str, str]] = ()


def short_names(names: Collection[str], most: int = _LONGEST_NAME) -> dict[str, str]:
    """A long name loses the words that the others share, so that it keeps what tells it from them."""
    words = {name: _WORD.findall(printable(name)) for name in names}
    counts = Counter(word for own in words.values() for word in set(own))
    short = {}
    for name, own in words.items():
        kept: list[str | None] = [*own]
        for index in sorted(range(len(own)), key=lambda n: (-counts[own[n]], n == 0, abs(2 * n - len(own)))):
            if len(_joined(kept)) <= most or sum(map(bool, kept)) == 1:
                break
            kept[index] = None
        short[name] = text if len(text := _joined(kept)) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for group in (each for each in alike.values() if len(each) > 1):
        short |= _where_they_differ(group, most)
    counts = Counter(short.values())
    return {name: printable(name) if counts[text] > 1 else text for name, text in short.items()}


def _where_they_differ(names: list[str], most: int) -> dict[str, str]:
    """The start of each, and the part around the first difference."""
    head, tail = most // 3, most - most // 3 - 2
    texts = {name: printable(name) for name in names}
    shared = next((n for n, each in enumerate(zip_longest(*texts.values())) if len(set(each)) > 1), 0)
    start = max(head, shared - tail // 2)
    return {name: f"{t[:head]}…{t[start : start + tail]}{'…' * (len(t) > start + tail)}" for name, t in texts.items()}


def _joined(words: list[str | None]) -> str:
    return "".join("".join(filter(None, run)) or "…" for _, run in groupby(words, bool))


def apart(points: list[tuple[float, float]], x: Axis, y: Axis) -> list[tuple[float, float]]:
    """Where each point's number goes: on it, or at the nearest place that no other has."""
    places: list[tuple[float, float]] = []
    for across, down in points:
        rings = ((_DOT_GAP * ring, tau * step / (6 * ring or 1)) for ring in range(12) for step in range(6 * ring or 1))
        tried = ((round(across + reach * cos(angle), 1), round(down + reach * sin(angle), 1)) for reach, angle in rings)
        inside = (each for each in tried if x.start <= each[0] <= x.end and y.end <= each[1] <= y.start)
        places.append(
            next((each for each in inside if all(dist(each, old) > _DOT_GAP - 1 for old in places)), (across, down))
        )
    return places


def view_charts(view: View) -> Iterator[Chart]:
    """A model has the same number in both. One whose cost lies elsewhere has no place in the second."""
    scored = [model for model in ranked(view["models"]) if best_score(model) is not None]
    numbered = list(enumerate(scored[:MOST_MODELS], 1))
    if numbered:
        has_intervals = any(model["interval"] or model["partial_interval"] for _, model in numbered)
        yield Chart(
            "scores", "Scores, with 95% intervals" if has_intervals else "Scores", Axis(0, 1, _LEFT, RIGHT), numbered
        )
    points = [
        (rank, float(model["known_usd"]), model["mean_score"], model["interval"])
        for rank, model in numbered
        if model["interval"] and (model["cost_usd"] or (model["known_usd"] != "0" and not model["paid_elsewhere"]))
    ]
    if len(points) > 1:
        least, most = min(cost for _, cost, _, _ in points), max(cost for _, cost, _, _ in points)
        is_log = 0 < 8 * least < most
        x = Axis(least / 1.8, most * 1.8, 56, RIGHT, is_log) if is_log else Axis(0, most * 1.12 or 1, 56, RIGHT)
        margin = 0.06 * (1 - (lowest := min(bounds[0] for *_, bounds in points)))
        y = Axis(lowest - margin, 1 + margin, min(max(44 * len(points), 200), 380), 4)
        places = apart([(x.at(cost), y.at(score or 0)) for _, cost, score, _ in points], x, y)
        marks = [(*point, place) for point, place in zip(points, places, strict=True)]
        yield Chart("cost", "Score against cost", x, marks, y)


def outcomes_chart(report: Report) -> Chart:
    """A bar for each model, with every one of its jobs. In a view, its answers are split by their grades."""
    bars: list[tuple[str, str, dict[Any, int]]]
    if view := next(iter(report["views"]), None):
        caption = f"How the jobs ended, graded by {view['name']}"
        bars = [(model["name"], f"{model['valid']:,} valid", _by_grade(model)) for model in ranked(view["models"])]
    else:
        caption = "How the jobs ended"
        bars = [(m["name"], f"{m['outcomes'].get('answered', 0):,} answered", m["outcomes"]) for m in report["models"]]
    bars = bars[:MOST_MODELS]
    legend = [(kind, colour) for kind, colour in _COLOURS.items() if any(counts.get(kind) for *_, counts in bars)]
    return Chart("outcomes", caption, Axis(0, report["models"][0]["jobs"], _LEFT, RIGHT), bars, legend=legend)


def _by_grade(model: ModelScores) -> dict[Any, int]:
    kinds: dict[Any, int] = {**model["outcomes"], "answered": 0}
    if "truncated" in kinds:  # those that the view graded are among the valid and the invalid
        kinds["truncated"] = model["reasons"].get("truncated", 0)
    kinds |= {"perfect": model["perfect"], "valid, not perfect": model["valid"] - model["perfect"]}
    kinds["ungraded"] = model["ungraded"] - sum(model["outcomes"].get(each, 0) for each in NEVER_SCORED)
    return kinds | {"invalid": model["jobs"] - sum(kinds.values())}
