"""What an agent's jobs show besides their answers."""

from collections import Counter

from ...ledger.agent_history import Log, calls_in, had_a_failed_call, used_replies
from ...ledger.queries.job_records import JobRecord
from ...ledger.receipt import ANSWERS, Result
from ...result_types import AgentUse
from .accumulators import most_first

_MOST_KINDS_OF_REFUSAL = 20
_CUT = (Result.TRUNCATED, Result.EMPTY)  # as a reply is whose cap went on thinking


class AgentAccumulator:
    def __init__(self) -> None:
        self._refused: Counter[str] = Counter()
        self._use = AgentUse(
            answers_without_a_call=0,
            answers_after_a_failed_call=0,
            answers_after_a_cut_reply=0,
            at_limit=0,
            refused={},
            repeats=0,
        )

    def add(self, record: JobRecord, log: Log | None) -> None:
        use, outcome, attempts = self._use, record.job.outcome, record.attempts
        use["at_limit"] += outcome == Result.TRUNCATED
        if outcome in ANSWERS:
            use["answers_without_a_call"] += outcome != Result.TRUNCATED and not calls_in(attempts)
            use["answers_after_a_failed_call"] += had_a_failed_call(attempts)
            use["answers_after_a_cut_reply"] += any(each.result in _CUT for each in used_replies(attempts))
        if log:
            use["repeats"] += log["repeats"]
            for reason, requests in log["refused"].items():
                if reason in self._refused or len(self._refused) < _MOST_KINDS_OF_REFUSAL:
                    self._refused[reason] += requests

    def summary(self) -> AgentUse:
        return {**self._use, "refused": most_first(self._refused)}
