"""What graders say beyond a score: metrics and labelled items."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import orjson

from ...common.statistics import Sample, tidy
from ...config.specs import GraderSpec
from ...result_types import Attempted, GraderDetails

PASS_ABOVE = 0.5
NOT_ATTEMPTED = "not_attempted"


def read_detail(stored: bytes | None) -> dict[str, Any]:
    return orjson.loads(stored) if stored else {"metrics": {}, "items": []}


def members_in(spec: GraderSpec, metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    """The scores of a composed grade's members, which are among its metrics."""
    return {name: metrics[name] for name in spec.member_names() if name in metrics}


class DetailAccumulator:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._assessed: Counter[str] = Counter()
        # Items by expected label, given label and checks: few kinds, however many items.
        self._items: defaultdict[tuple[Any, ...], int] = defaultdict(int)

    def add(self, detail: Mapping[str, Any], jobs: int) -> None:
        for name, value in detail["metrics"].items():
            self._sums[name] = self._sums.get(name, 0) + (value or 0) * jobs
            self._assessed[name] += 0 if value is None else jobs
        kinds = self._items
        for item in detail["items"]:
            kinds[item["expected"], item["got"], *item["checks"].items()] += jobs

    def merge(self, other: "DetailAccumulator") -> None:
        for name, total in other._sums.items():
            self._sums[name] = self._sums.get(name, 0) + total
        self._assessed.update(other._assessed)
        for kind, count in other._items.items():
            self._items[kind] += count

    def summary(self) -> GraderDetails:
        metrics = {name: _metric(total, self._assessed[name]) for name, total in self._sums.items()}
        return {"metrics": metrics, "labels": self._labels(), "confusions": self._confusions()}

    def _labels(self) -> dict[str, Any]:
        items, matched, assessed, right = Counter(), Counter(), defaultdict(Counter), defaultdict(Counter)
        for (expected, got, *checks), count in self._items.items():
            items[expected] += count
            matched[expected] += count if got == expected else 0
            for name, passed in checks:
                assessed[expected][name] += count
                right[expected][name] += count if passed else 0
        return {
            label: {
                "items": items[label],
                "matched": matched[label],
                "accuracy": tidy(matched[label] / items[label]),
                "checks": {
                    name: {"assessed": of, "right": right[label][name], "accuracy": tidy(right[label][name] / of)}
                    for name, of in assessed[label].items()
                },
            }
            for label in sorted(items)
        }

    def _confusions(self) -> list[dict[str, Any]]:
        wrong: Counter[tuple[str, str | None]] = Counter()
        for (expected, got, *_), count in self._items.items():
            if got != expected:
                wrong[expected, got] += count
        ordered = sorted(wrong.items(), key=lambda pair: (-pair[1], pair[0][0], pair[0][1] or ""))
        return [{"expected": expected, "got": got, "items": count} for (expected, got), count in ordered]


def _metric(total: float, assessed: int) -> dict[str, Any]:
    if not assessed or abs(total) == float("inf") or total != total:
        return {"sum": None, "mean": None, "assessed": assessed}
    return {
        "sum": total if isinstance(total, int) else tidy(total),
        "mean": tidy(total / assessed),
        "assessed": assessed,
    }


def attempted(spec: GraderSpec, sample: Sample, details: GraderDetails) -> Attempted | None:
    """SimpleQA's figures, for a judge with such a label. A failed call is an attempt, so failing never helps."""
    scale = spec.options.get("scale") if spec.type == "judge" and not spec.negated else None
    if not (isinstance(scale, dict) and float(scale.get(NOT_ATTEMPTED, 1)) == 0 and sample.count):
        return None
    jobs = sample.count - int(details["metrics"].get(NOT_ATTEMPTED, {}).get("sum") or 0)
    return {
        "jobs": jobs,
        "mean_score": tidy(sample.total / jobs) if jobs else None,
        "f_score": tidy(2 * sample.total / (sample.count + jobs)),
    }
