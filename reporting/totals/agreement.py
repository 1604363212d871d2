"""How often a judge agrees with the other views, and each view with the people who reviewed the run."""

from collections import Counter, defaultdict

from ...common.statistics import tidy
from ...ledger.queries.job_records import JobRecord
from ...ledger.run_state import RunState
from ...ledger.tables import ViewRow
from ...result_types import Agreement, Reviews
from ..job_score import score_job
from .grader_metrics import PASS_ABOVE


class AgreementAccumulator:
    """Only answers that both views graded count. A failed call scores 0 in every view, which is no agreement."""

    def __init__(self, views: list[ViewRow]) -> None:
        self._views = views
        self._judged = [view.number for view in views if view.judge]
        self._verdicts: defaultdict[tuple[int, int], Counter[tuple[bool, bool]]] = defaultdict(Counter)
        self.no_verdict: Counter[int] = Counter()  # by view

    def add(self, record: JobRecord) -> None:
        for view in self._judged:
            if (grade := record.grades.get(view)) is None:
                continue
            if grade.score is None:
                self.no_verdict[view] += 1
                continue
            for other in record.grades.values():
                if other.score is not None:
                    self._verdicts[view, other.view][grade.score > PASS_ABOVE, other.score > PASS_ABOVE] += 1

    def summary(self, view: ViewRow) -> list[Agreement]:
        others = [other for other in self._views if view.judge and other.number != view.number]
        return [agreement(other.name, self._verdicts[view.number, other.number]) for other in others]


class ReviewAccumulator:
    def __init__(self, state: RunState) -> None:
        self._state, self._by, self._under_earlier_key = state, Counter[str](), 0
        self._views = [view for view in state.views if view.number not in state.rivals]  # a win is no pass
        self._verdicts = {view.name: Counter[tuple[bool, bool]]() for view in self._views}

    def add(self, record: JobRecord) -> None:
        if review := record.review:
            self._by[review.reviewer] += 1
            self._under_earlier_key += review.expected_sha256 != record.case.expected_sha256
            for view in self._views:
                if (score := score_job(self._state, record, view).score) is not None:
                    self._verdicts[view.name][score > PASS_ABOVE, review.score > PASS_ABOVE] += 1

    def summary(self) -> Reviews | None:
        view, base = self._state.reviewed, self._state.under_review
        if view is None:
            return None
        return {
            "jobs": self._by.total(),
            "by": sorted(self._by),
            "agreement": {name: agreement(name, verdicts) for name, verdicts in self._verdicts.items()},
            "view": view.name,
            "base": base.name if base else None,
            "under_earlier_key": self._under_earlier_key,
        }


def agreement(other: str, verdicts: Counter[tuple[bool, bool]]) -> Agreement:
    """Kappa is undefined when chance alone gives full agreement: both pass every answer, or both fail every one."""
    both, neither = verdicts[True, True], verdicts[False, False]
    only_judge, only_other, total = verdicts[True, False], verdicts[False, True], verdicts.total()
    by_chance = (both + only_judge) * (both + only_other) + (neither + only_other) * (neither + only_judge)
    room = total * total - by_chance
    return {
        "view": other,
        "answers": total,
        "agreement": tidy((both + neither) / total) if total else None,
        "kappa": tidy((total * (both + neither) - by_chance) / room) if room else None,
        "both_pass": both,
        "only_judge_passes": only_judge,
        "only_other_passes": only_other,
        "both_fail": neither,
    }
