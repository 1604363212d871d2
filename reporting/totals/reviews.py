"""Who has reviewed a run, and how often each view agrees with them."""

from collections import Counter

from ...ledger.queries.job_records import JobRecord
from ...ledger.run_state import RunState
from ...result_types import Reviews
from ..job_score import score_job
from .grader_metrics import PASS_ABOVE, agreement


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
