"""The ways to make one figure of a model's scores: the mean, a macro average, pass@k, pass^k and the majority."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import comb
from statistics import fmean

from ...common.statistics import MacroSample, Sample
from ...config.grid.aggregates import MACRO, MAJORITY, PASS_ALL, PASS_AT, answers_needed
from ...ledger.tables import GradeRow
from ...result_types import AggregateScore
from ..job_score import is_perfect
from .case_walk import CaseJobs, labels


class Aggregate:
    def __init__(self, name: str | None) -> None:
        """With no name, the mean."""
        self.name = name
        self.field = name.removeprefix(MACRO) if name and name.startswith(MACRO) else None
        self.fields = [self.field] if self.field else []
        self.needs_every_repeat = name is not None and self.field is None

    def sample(self) -> Sample | MacroSample:
        return MacroSample() if self.field else Sample()

    def groups(self, case: CaseJobs) -> Collection[str]:
        return labels(case.fields.get(self.field)) if self.field else ()

    def of_case(self, repeats: Sequence[GradeRow]) -> float | None:
        """None until they all have a score."""
        if len(repeats) == 1 and not self.needs_every_repeat:
            return repeats[0].score
        scores = [each.score for each in repeats if each.score is not None]
        if not scores or len(scores) < len(repeats):
            return None
        if self.name == MAJORITY:
            return _majority(repeats)
        if self.name and self.name.startswith((PASS_AT, PASS_ALL)):
            k, passes = answers_needed(self.name), sum(map(is_perfect, repeats))
            if not (draws := comb(len(repeats), k)):
                return None
            is_all = self.name.startswith(PASS_ALL)
            return comb(passes, k) / draws if is_all else 1 - comb(len(repeats) - passes, k) / draws
        return sum(scores) / len(scores)


def _majority(repeats: Sequence[GradeRow]) -> float | None:
    """Failed calls and invalid answers have no vote. A judge's `extracted` is its own verdict, not the answer."""
    if any(each.valid and (each.extracted is None or each.judged_by) for each in repeats):
        return None
    votes: defaultdict[str, list[float]] = defaultdict(list)
    for each in repeats:
        if each.valid:
            votes[(each.extracted or "").strip()].append(each.score or 0)
    most = max(map(len, votes.values()), default=0)
    return fmean(score for scores in votes.values() if len(scores) == most for score in scores) if votes else 0.0


MEAN = Aggregate(None)


class AggregateAccumulator:
    def __init__(self, aggregate: Aggregate) -> None:
        self._aggregate, self._sample = aggregate, aggregate.sample()

    def add(self, case: CaseJobs, repeats: Sequence[GradeRow]) -> None:
        if (value := self._aggregate.of_case(repeats)) is not None:
            self._sample.add(case.unit, value, self._aggregate.groups(case))

    def summary(self, cases: int, withheld: bool, is_stopped: bool) -> AggregateScore:
        sample = self._sample
        is_final, is_partial = not withheld and sample.count == cases, not withheld and sample.count < cases
        return {
            "score": sample.mean() if is_final else None,
            "interval": sample.score_interval() if is_final else None,
            "partial_score": sample.mean() if is_partial else None,
            "partial_interval": sample.score_interval() if is_partial and not is_stopped else None,
            "cases": sample.count,
        }
