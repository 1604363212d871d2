"""The paired comparison: two sides' values on the same cases, and what their difference says."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest
from math import isnan, nan

from ...common.statistics import Sample, tidy
from ...ledger.run_state import RunState
from ...ledger.tables import CaseRow, GradeRow
from ...result_types import Neighbours, PairedResult
from .aggregates import MEAN, Aggregate
from .case_walk import CaseJobs

_MOST_NAMED = 10


def paired_values(aggregate: Aggregate, a: Sequence[GradeRow], b: Sequence[GradeRow]) -> tuple[float, float] | None:
    """A mean is over the repeats that both have a score for, or with unequal repeats over each side's own."""
    if not aggregate.needs_every_repeat:
        if len(a) == len(b):
            both = [pair for pair in zip(a, b, strict=True) if pair[0].score is not None and pair[1].score is not None]
            a, b = [first for first, _ in both], [second for _, second in both]
        a, b = ([each for each in side if each.score is not None] for side in (a, b))
    first, second = aggregate.of_case(a), aggregate.of_case(b)
    return None if first is None or second is None else (first, second)


def clear_side(bounds: list[float] | None, above: str, below: str) -> str | None:
    """Which side of zero a difference's whole interval is on."""
    return None if bounds is None else above if bounds[0] > 0 else below if bounds[1] < 0 else None


class Paired:
    """Differences are A less B, and a win is A's."""

    def __init__(self, aggregate: Aggregate) -> None:
        self.a, self.b, self.differences = aggregate.sample(), aggregate.sample(), aggregate.sample()
        self.wins = self.losses = 0

    def add(self, unit: int, a: float, b: float, groups: Collection[str] = ()) -> float:
        """Returns the case's difference."""
        difference = tidy(a - b)
        self.a.add(unit, a, groups)
        self.b.add(unit, b, groups)
        self.differences.add(unit, difference, groups)
        self.wins += difference > 0
        self.losses += difference < 0
        return difference

    def difference(self, withheld: bool = False, comparisons: int = 1) -> tuple[float | None, list[float] | None]:
        """With its interval."""
        sample = self.differences
        return (None, None) if withheld else (sample.mean(), sample.difference_interval(comparisons))

    def summary(self, a: str, b: str, withheld: bool = False, comparisons: int = 1) -> PairedResult:
        (difference, bounds), (_, widened) = self.difference(withheld), self.difference(withheld, comparisons)
        return {
            "paired": self.differences.count,
            "difference": difference,
            "interval": bounds,
            "better": clear_side(widened, a, b),
            "wins": self.wins,
            "losses": self.losses,
        }


class CaseScores:
    """Each model's mean on each case in one view, at eight bytes apiece: which to pair is known only at the end."""

    def __init__(self, lanes: Iterable[int]) -> None:
        self._numbers, self._units = array("I"), array("I")
        self._means = {lane: array("d") for lane in lanes}

    def add_case(self, case: CaseJobs) -> None:
        """Each lane's mean must follow."""
        self._numbers.append(case.row.number)
        self._units.append(case.unit)

    def add_mean(self, lane: int, mean: float | None) -> None:
        self._means[lane].append(nan if mean is None else mean)

    def on_shared_cases(self, lanes: Collection[int], first: int | None = None) -> dict[int, Sample]:
        """Over the cases that all these lanes have finished, or those among the run's `first` so many."""
        samples = {lane: Sample() for lane in lanes}
        for number, unit, *means in zip(self._numbers, self._units, *(self._means[n] for n in lanes), strict=True):
            if (first is None or number <= first) and not any(map(isnan, means)):
                for sample, mean in zip(samples.values(), means, strict=True):
                    sample.add(unit, mean)
        return samples

    def in_order(self, lanes: Iterable[int], cases: Sequence[int]) -> Iterator[tuple[int, Iterable[float]]]:
        """Each lane's means on these cases, with NaN where it has none."""
        places = array("I", [0]) * (max(self._numbers, default=0) + 1)
        for place, number in enumerate(self._numbers):
            places[number] = place
        for lane in lanes:
            yield lane, map(self._means[lane].__getitem__, map(places.__getitem__, cases))

    def is_clearly_ahead(self, a: int, b: int, comparisons: int) -> bool:
        gaps = Sample()
        for unit, x, y in zip(self._units, self._means[a], self._means[b], strict=True):
            if not isnan(x - y):
                gaps.add(unit, x - y)
        return (bounds := gaps.difference_interval(comparisons)) is not None and bounds[0] > 0

    def compared(self, state: RunState, a: int, b: int, comparisons: int) -> Neighbours:
        paired, cases = Paired(MEAN), zip(self._numbers, self._units, self._means[a], self._means[b], strict=True)
        gaps = ((abs(x - y), -number) for number, unit, x, y in cases if not isnan(x - y) and paired.add(unit, x, y))
        widest = [-number for _, number in nlargest(_MOST_NAMED, gaps)]
        ids = {row.number: row.id for row in state.sql.among(CaseRow, state.run.id, "number", widest)}
        names = state.lanes[a].name, state.lanes[b].name
        summary = paired.summary(*names, comparisons=comparisons)
        return {"a": names[0], "b": names[1], **summary, "most_different": [ids[n] for n in widest]}
