"""Calls that are published before their lane has room, and wait in the engine for a slot (worker/lane_slots.py).

The end of one call and the admission of the next then share a commit, with no turn of the scheduler between them.
"""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

from ..ledger.queries.due_work import Candidate
from ..ledger.run_state import RunState
from ..ledger.tables import Lane
from ..ledger.writes.admission import open_limit

_MOST_CALLS = 1000
_MOST_BYTES = 8 * 2**20  # of a lane's waiting prompts
_QUIET_SECONDS = 0.2


def prefetch_size(state: RunState, lane: Lane, share: int) -> int:
    """0 unless the lane's own `concurrency` is all that decides which call goes next, and when."""
    model, pacing = state.model(lane), state.pacing(lane)
    is_limited = model.rpm or model.tpm or lane.number in state.providers or not pacing.is_unhindered(state.now)
    is_ordered = model.batch or model.agent or model.max_steps > 1 or pacing.cache or state.has_until
    is_alone = len(state.groups(lane).concurrency) == 1
    has_own_slots = is_alone and share == model.concurrency == open_limit(state, lane, pacing)
    if is_limited or is_ordered or not has_own_slots or not lane.attempts or state.run.driver != "embedded":
        return 0
    return 0 if model.image_tokens else min(2 * share, _MOST_CALLS)  # an input bound does not count an image's bytes


def count_within_memory(calls: Sequence[Candidate]) -> int:
    """How many of them may wait. Each holds its prompt and its request's body."""
    return bisect([*accumulate(call.input_bound for call in calls)], _MOST_BYTES)


class Prefetched:
    """One lane's. It is refilled when it runs low, or between bursts of replies, which it would otherwise hold up."""

    def __init__(self) -> None:
        self._used_up_at = self._attempts = 0  # counts of the lane's attempts
        self._moved_at = -math.inf

    def refill_at(self, lane: Lane, room: int, size: int, now: float) -> float:
        if lane.attempts != self._attempts:
            self._attempts, self._moved_at = lane.attempts, now
        left = self._used_up_at - lane.attempts  # too many if some were lost or refused, but then room appears
        if room <= 0 and left >= min(size, lane.waiting):
            return math.inf
        runs_low = left < min(room + (size // 2 if lane.replies else 0), lane.waiting)
        return now if runs_low else self._moved_at + _QUIET_SECONDS

    def note_published(self, lane: Lane, calls: int) -> None:
        self._used_up_at = lane.attempts + calls
