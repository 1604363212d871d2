"""What a model's replies give away besides their answers: errors, cut prompts, other service tiers, removed keys."""

import re
from collections import Counter

from ...ledger.receipt import ANSWERS, Result
from ...ledger.tables import Attempt, Job
from ...result_types import CallWarnings
from .calls_and_scores import most_first

_MOST_KINDS_OF_ERROR = 1000
_PARTICULARS = re.compile(r"\w*\d\w*")  # request ids and token counts
_SHORTEST_JUDGED_BYTES = 1000
# Hindi and Thai reach about 10 bytes a token; English has about 4.
_BYTES_A_TOKEN_IN_ANY_LANGUAGE = 12
_BYTES_A_TOKEN_AT_A_WINDOW = 5


class WarningTally:
    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._at_cap = self._short_input = self._scrubbed = 0
        self._tiers: Counter[str] = Counter()
        self._errors: Counter[tuple[int | None, str]] = Counter()
        self._first_texts: dict[tuple[int | None, str], str] = {}

    def add(self, job: Job, attempt: Attempt) -> None:
        if attempt.served_tier:
            self._tiers[attempt.served_tier] += 1
        if job.outcome in ANSWERS:
            self._at_cap += job.outcome == Result.ANSWERED and attempt.output_tokens == self._max_tokens
            self._short_input += _looks_cut(job.prompt_bytes, attempt.input_tokens)
            self._scrubbed += bool(attempt.scrubbed)
        elif attempt.error and attempt.result != Result.RATE_LIMITED:
            kind = attempt.status, _PARTICULARS.sub("", attempt.error)
            if kind in self._errors or len(self._errors) < _MOST_KINDS_OF_ERROR:
                self._errors[kind] += 1
                self._first_texts.setdefault(kind, attempt.error)

    def summary(self) -> CallWarnings:
        commonest = self._errors.most_common(1)
        return {
            "answered_at_cap": self._at_cap,
            "short_input": self._short_input,
            "scrubbed": self._scrubbed,
            "other_tiers": most_first(self._tiers),
            "commonest_error": next(({"text": self._first_texts[kind], "jobs": n} for kind, n in commonest), None),
        }


def _looks_cut(prompt_bytes: int, tokens: int | None) -> bool:
    """A server that cuts prompts counts about its window, or half of it, which is a power of two."""
    if not tokens or prompt_bytes < _SHORTEST_JUDGED_BYTES:
        return False
    is_at_a_window = any(abs(tokens - 2**power) <= 4 for power in range(11, 21))
    return prompt_bytes > tokens * (_BYTES_A_TOKEN_AT_A_WINDOW if is_at_a_window else _BYTES_A_TOKEN_IN_ANY_LANGUAGE)
