"""Running totals over a set of jobs: a model's, a breakdown value's, a `cluster_by` group's, or a case's repeats."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...common.statistics import Sample, percentile, tidy
from ...common.usd import usd_text
from ...ledger.receipt import ANSWERS, Result
from ...ledger.states import IN_FLIGHT, OUTCOMES, PENDING, SKIPPED, Outcome
from ...ledger.tables import Attempt, GradeRow, Job
from ...result_types import Calls, Scores, Spread
from ..job_score import Cost, is_outside_pilot, is_perfect, summed
from .case_walk import NO_VALUE

NOT_FAILED = (PENDING, IN_FLIGHT, SKIPPED, Result.ANSWERED)
_MEASURES = ("millis", "input_tokens", "output_tokens", "reasoning_tokens")
_FENCED = re.compile(rb"```[A-Za-z]*(.*)```", re.DOTALL)


def most_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


class CallAccumulator:
    """What does not depend on a view: outcomes, money, time and tokens."""

    def __init__(self) -> None:
        self.jobs = self.outside_pilot = self.adopted = self.known_pico = self.unsettled_pico = self.failed_pico = 0
        self.is_whole = True
        self.elsewhere_pico = self.priced_elsewhere = self.declared_pico = 0
        self.endings: defaultdict[tuple[str, str | None], int] = defaultdict(int)
        self.measures: dict[str, defaultdict[int, int]] = {name: defaultdict(int) for name in _MEASURES}

    def add(self, job: Job, calls: Sequence[Attempt], cost: Cost) -> None:
        outcome = job.outcome
        self.jobs += 1
        self.outside_pilot += is_outside_pilot(job)
        self.known_pico += cost.known_pico
        self.declared_pico += cost.declared_pico
        if not cost.is_whole:
            self.is_whole = False
            self.unsettled_pico += cost.unsettled_pico
            self.adopted += cost.is_adopted
            self.elsewhere_pico += cost.elsewhere_pico or 0
            self.priced_elsewhere += cost.elsewhere_pico is not None
        if outcome not in NOT_FAILED:
            self.failed_pico += cost.known_pico
        self.endings[outcome, calls[-1].finish_reason if calls and outcome not in (PENDING, SKIPPED) else None] += 1
        if calls and outcome in ANSWERS:
            for name, counts in self.measures.items():
                if (value := summed(calls, name)) is not None:
                    counts[value] += 1

    def count(self, *outcomes: str) -> int:
        return sum(count for (outcome, _), count in self.endings.items() if outcome in outcomes)

    def summary(self) -> Calls:
        outcomes: dict[Outcome, int] = {outcome: count for outcome in OUTCOMES if (count := self.count(outcome))}
        return {
            "jobs": self.jobs,
            "outside_pilot": self.outside_pilot,
            "outcomes": outcomes,
            "finish_reasons": {
                outcome: most_first({why or NO_VALUE: n for (of, why), n in self.endings.items() if of == outcome})
                for outcome in outcomes
                if outcome not in (PENDING, IN_FLIGHT, SKIPPED)
            },
            "known_usd": usd_text(self.known_pico),
            "declared_usd": usd_text(self.declared_pico),
            "cost_usd": usd_text(self.known_pico) if self.is_whole else None,
            "failed_usd": usd_text(self.failed_pico),
            "paid_elsewhere": self.adopted,
            "elsewhere_usd": usd_text(self.elsewhere_pico) if self.priced_elsewhere == self.adopted > 0 else None,
            "seconds": _spread(self.measures["millis"], 1000),
            "input_tokens": _spread(self.measures["input_tokens"]),
            "output_tokens": _spread(self.measures["output_tokens"]),
            "reasoning_tokens": _spread(self.measures["reasoning_tokens"]),
        }


def _spread(counts: Mapping[int, int], per_unit: int = 1) -> Spread | None:
    if not counts:
        return None
    total = sum(value * count for value, count in counts.items())
    return {
        "jobs": sum(counts.values()),
        "median": round(percentile(counts, 0.5) / per_unit, 6),
        "p95": round(percentile(counts, 0.95) / per_unit, 6),
        "total": total if per_unit == 1 else total / per_unit,
    }


def counted_reason(grade: GradeRow) -> str | None:
    if grade.score is None:
        return None
    if grade.judged_by is None:
        return grade.reason
    # A judge's reasons are free text, and no two are alike. Only a labelled scale has details.
    return f"score {grade.extracted}" if grade.detail_sha256 is None else str(grade.extracted)


class ScoreAccumulator:
    """The same jobs in one view."""

    def __init__(self) -> None:
        self.sample = Sample()
        self.perfect = self.valid = self.invalid_pico = 0
        self.reasked_points = 0.0
        self.reasons: defaultdict[str, int] = defaultdict(int)

    def add(self, unit: int, score: GradeRow, known_pico: int, was_reasked: bool) -> None:
        if score.score is None:
            return
        self.sample.add(unit, score.score)
        if score.valid:
            self.valid += 1
            self.perfect += score.score == 1
        else:
            self.invalid_pico += known_pico
        if reason := counted_reason(score):
            self.reasons[reason] += 1
        if was_reasked:
            self.reasked_points += score.score

    @property
    def has_invalid(self) -> bool:
        return self.valid < self.sample.count

    def summary(self, calls: CallAccumulator, withheld: bool, only_pilot: bool) -> Scores:
        """`only_pilot` is whether no model has a job outside the run's pilot to show."""
        sample = self.sample
        is_final, is_partial = not withheld and sample.count == calls.jobs, not withheld and sample.count < calls.jobs
        ungraded = calls.jobs - sample.count - calls.count(PENDING, IN_FLIGHT, SKIPPED)
        has_price = self.perfect and not (withheld or ungraded or calls.adopted)
        least, most = calls.known_pico, calls.known_pico + calls.unsettled_pico
        bounds = [usd_text(-(-pico // self.perfect)) for pico in (least, most)] if has_price else None
        return {
            "mean_score": sample.mean() if is_final else None,
            "interval": sample.score_interval() if is_final else None,
            "partial_mean_score": sample.mean() if is_partial else None,
            "partial_interval": sample.score_interval() if is_partial and not calls.count(SKIPPED) else None,
            "covers_pilot": only_pilot and is_partial and 0 < sample.count == calls.jobs - calls.outside_pilot,
            "first_attempt_score": tidy((sample.total - self.reasked_points) / calls.jobs) if is_final else None,
            "provisional": bool(calls.count(Result.LOST)),
            "withheld": withheld,
            "scored": sample.count,
            "ungraded": ungraded,
            "independent_units": sample.units,
            "perfect": self.perfect,
            "valid": self.valid,
            "reasons": most_first(self.reasons),
            "usd_per_perfect": bounds[0] if bounds and calls.is_whole else None,
            "usd_per_perfect_bounds": bounds,
            "invalid_usd": usd_text(self.invalid_pico),
            **calls.summary(),
        }


def fingerprint(answer: bytes) -> int:
    """Equal for answers that differ only in outer white space or a fence, or as JSON in spacing and key order."""
    answer = answer.strip()
    if fenced := _FENCED.fullmatch(answer):
        answer = fenced[1].strip()
    if answer.startswith((b"{", b"[")):
        try:
            return hash(json.dumps(json.loads(answer, parse_float=lambda text: [text]), sort_keys=True))
        except (ValueError, RecursionError):
            pass
    return hash(answer)


@dataclass(slots=True)
class _Group:
    answer: int | None
    jobs: int = 0
    scored: int = 0
    perfect: int = 0


class GroupAccumulator:
    """A unit's jobs must be added one after another. Each repeat of a unit is a group of its own."""

    def __init__(self) -> None:
        self._unit = -1
        self._open: dict[int, _Group] = {}
        self._counts: Counter[str] = Counter()
        self._all_correct = Sample()

    def add(self, unit: int, repeat: int, score: GradeRow, answer: int | None = None) -> None:
        if unit != self._unit:
            self._close()
            self._unit = unit
        group = self._open.get(repeat) or self._open.setdefault(repeat, _Group(answer))
        group.jobs += 1
        group.scored += score.score is not None
        group.perfect += is_perfect(score)
        if answer != group.answer:
            group.answer = None

    def _close(self) -> None:
        for group in self._open.values():
            if group.scored < group.jobs:
                self._counts["incomplete"] += 1
                continue
            self._counts["all" if group.perfect == group.jobs else "some" if group.perfect else "none"] += 1
            self._counts["identical"] += group.jobs > 1 and group.answer is not None
            self._all_correct.add(self._unit, group.perfect == group.jobs)
        self._open.clear()

    def counts(self) -> dict[str, int]:
        self._close()
        counts = self._counts
        return {f"{kind}_correct": counts[kind] for kind in ("all", "some", "none")} | {
            "incomplete": counts["incomplete"]
        }

    def summary(self, withheld: bool) -> dict[str, Any]:
        counts = self.counts()
        is_final = not withheld and not counts["incomplete"]
        return {
            "total": sum(counts.values()),
            **counts,
            "identical_answers": self._counts["identical"],
            "accuracy": self._all_correct.mean() if is_final else None,
            "interval": self._all_correct.score_interval() if is_final else None,
        }
