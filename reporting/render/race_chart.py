"""A race as a chart: each model's mean score over the cases so far, and where it was decided."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...ledger.race.terms import Standing
from ...result_types import Report, View
from ..ranking import ranked
from .charts import MOST_MODELS, RIGHT, Axis, Chart, apart
from .decision_text import standing_text

Point = tuple[float, float]

_LEFT, _TOP, _FLOOR = 56, 10, 260
_TO_NUMBER = 20  # from a line's end
_NOISY_CASES = 10
_MARKS: dict[str | None, str] = dict.fromkeys((Standing.DROPPED, Standing.FAILED), "cross")
_MARKS |= dict.fromkeys((Standing.WON, Standing.PASSED), "ring")


class Line(NamedTuple):
    rank: int  # as in the table of scores
    name: str
    standing: str
    points: list[Point]
    baseline: list[Point]
    mark: tuple[str, Point] | None
    number_at: Point


def race_charts(report: Report, view: View) -> Iterator[Chart]:
    progress = {each["name"]: each for each in report["decision"]["progress"]} if report["decision"] else {}
    raced = [
        (rank, model, found)
        for rank, model in enumerate(ranked(view["models"]), 1)
        if view["primary"] and (found := progress.get(model["name"])) and found["means"]
    ][:MOST_MODELS]
    if not raced:
        return
    ends = [found["means"][-1][0] for *_, found in raced]
    last, soonest = max(ends), min(*ends, *(model["decided_at"] or max(ends) for _, model, _ in raced))
    # The first few cases swing between 0 and 1, and would flatten the rest.
    first = max(1, min(_NOISY_CASES, soonest // 4))
    is_log = last > 8 * max(soonest, _NOISY_CASES)
    x = Axis(first if first < last else 0, last, _LEFT, RIGHT - _TO_NUMBER, is_log)
    every = (pair for *_, found in raced for pair in (*found["means"], *(found["baseline_means"] or ())))
    means = [mean for cases, mean in every if cases >= first]
    y = Axis(max(0, min(means) - 0.05), min(1, max(means) + 0.05), _FLOOR, _TOP)

    def drawn(pairs: Sequence[list] | None) -> list[Point]:
        return [(x.at(cases), y.at(mean)) for cases, mean in pairs or () if cases >= first]

    tips = [drawn(found["means"])[-1] for *_, found in raced]
    places = apart([(across + _TO_NUMBER, down) for across, down in tips], Axis(0, 1, _LEFT, RIGHT), y)
    lines = []
    for (rank, model, found), place in zip(raced, places, strict=True):
        decided = drawn([pair for pair in found["means"] if pair[0] == model["decided_at"]])
        mark = (_MARKS[model["standing"]], decided[0]) if decided and model["standing"] in _MARKS else None
        points, before = drawn(found["means"]), drawn(found["baseline_means"])
        lines.append(Line(rank, model["name"], standing_text(model) or "still in", points, before, mark, place))
    yield Chart("race", "The race: mean score over the cases so far", x, lines, y)
