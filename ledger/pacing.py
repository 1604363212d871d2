"""How fast a lane may go: the user's limits, and a pace learnt from 429s. All workers share it through the ledger.

A 429 pauses the whole lane. When the pause ends, the lane takes up a pace a little under the one that was refused,
but never under what the provider has just been seen to accept. The pace then climbs, gently at first, until it is
refused again or no longer matters. Some 429s come whatever the pace, so a pace that gets far fewer calls through
than none did is dropped, and the pauses alone remain.

A hint of over a second is taken to say when a window opens. As many calls as got through before it then go at once,
ahead of the pace.
"""

import math
import random
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from ..config.specs import ModelSpec
from .prompt_cache import PromptCache

SLACK = 0.1  # seconds of lateness that a paced lane may make up
MINUTE = 60 + SLACK  # the slack is paid for in the spacing, so that no minute holds more than the limit
_BACK_OFF = 0.85
_FORGOTTEN = 32  # a pace that has climbed this many times over is dropped
_SHORTEST_PROOF = 1.0  # over less time than this, a provider's burst would pass for its rate
_PROOF_HALF_LIFE = 60.0
_SLOWEST_PACE = 0.5  # calls a second; below this the provider's own hints set the pace
_FAIR_TRIAL_SECONDS = 5.0
_FAR_FEWER = 2
_PROBE_SECONDS = 1.0
_SHORTEST_WINDOW_HINT = 1.0  # many a token bucket says 1, whatever the wait
_LONGEST_BACKOFF = 20.0
_LONGEST_REDIAL = 5.0


@dataclass(slots=True)
class Pacing:
    paused_until: float = 0.0
    paused_for: str = ""
    # When each limit next allows a call. The first two are for a group of lanes: see lane_groups.py.
    rpm_due: float = 0.0
    tpm_due: float = 0.0
    pace_due: float = 0.0
    turn: int = 0  # the number of its latest call, among those to a provider with limits
    # What was learnt. A pace of 0 means none.
    pace: float = 0.0
    limit: int = 0
    climb_seconds: float = 4.0
    proven_rate: float = 0.0
    burst: int = 0  # the calls at the start of this stretch that no pace holds back
    largest_burst: int = 0  # what got through of a burst that was refused. 0 if none was
    # Calls a second that got through, pauses included: with no pace, and with one since `paced_at`.
    unpaced_rate: float = 0.0
    paced_rate: float = 0.0
    paced_at: float = 0.0
    paced_calls: int = 0
    # The present stretch of calls, and the latest one in which any call was accepted.
    resumed_at: float = 0.0
    sent: int = 0
    refused: int = 0
    fruitful_at: float = 0.0
    fruitful_calls: int = 0
    # The pause that ends a stretch.
    throttled_at: float = 0.0
    pause_seq: int = 0
    open_at_pause: int = 0
    fruitless_pauses: int = 0
    ends_a_window: bool = False
    # Signs of an outage.
    only_429s_since: float = 0.0
    undialled_since: float = 0.0
    failed_dials: int = 0
    has_connected: bool = False
    failures_in_a_row: int = 0
    # An overload: after each pause one call probes, until one gets another reply.
    overloaded_since: float = 0.0
    overload_seq: int = 0
    failed_probes: int = 0
    is_probing: bool = False
    quota: dict[str, str] = field(default_factory=dict)  # the provider's latest rate-limit headers
    cache: PromptCache | None = None  # from the first call that has a prefix to cache

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Another version's fields are passed over: this is only a hint."""
        values = _known(cls, orjson.loads(text))
        if values.get("cache"):
            values["cache"] = PromptCache(**_known(PromptCache, values["cache"]))
        return cls(**values)

    def for_restart(self) -> Self:
        """What the provider asked for, and the user's limits, outlast a restart. What we guessed does not."""
        kept = type(self)(rpm_due=self.rpm_due, tpm_due=self.tpm_due, quota=self.quota)
        if self.paused_for in ("rate_limit", "overload"):
            kept.paused_until, kept.paused_for = self.paused_until, self.paused_for
        return kept

    def ready_at(self, limits_due: float) -> float:
        return max(self.paused_until, max(limits_due, self.pace_due) - SLACK)

    def open_limit(self, model: ModelSpec, now: float) -> int:
        if self.undialled_since or self.is_probing:
            return 1
        if not self.pace or self.sent < self.burst or (climb := self._climb(now)) >= _FORGOTTEN:
            return model.concurrency
        return min(model.concurrency, math.ceil(self.limit * climb))

    def is_unhindered(self, now: float) -> bool:
        """Whether the provider is taking calls as fast as they are sent."""
        has_trouble = self.throttled_at or self.overloaded_since or self.undialled_since or self.failures_in_a_row
        return not (has_trouble or self.rate(now))

    def rate(self, now: float) -> float | None:
        """The learnt pace in calls a second, while there is one."""
        climb = self._climb(now)
        return self.pace * climb if self.pace and climb < _FORGOTTEN else None

    def _climb(self, now: float) -> float:
        elapsed = max(0.0, (self.throttled_at or now) - self.resumed_at)
        return 2 ** min((elapsed / self.climb_seconds) ** 2, 10)

    def admit(self, model: ModelSpec, now: float) -> None:
        if self.throttled_at:
            self._resume(model, now)
        self.resumed_at = self.resumed_at or now
        self.sent += 1
        self.is_probing = bool(self.overloaded_since)
        if self.fruitless_pauses and self.sent == 1 and self.pace:
            self.pace_due = now + _PROBE_SECONDS
        elif self.sent >= self.burst and (rate := self.rate(now)):
            self.pace_due = max(self.pace_due, now) + 1 / rate

    def spend_request(self, model: ModelSpec, now: float) -> None:
        if model.rpm:
            self.rpm_due = max(self.rpm_due, now) + MINUTE / model.rpm

    def spend_tokens(self, model: ModelSpec, now: float, tokens: int) -> None:
        if model.tpm:
            self.tpm_due = max(self.tpm_due, now) + tokens * MINUTE / model.tpm

    def _resume(self, model: ModelSpec, now: float) -> None:
        accepted = max(0, self.sent - self.refused)
        refused_rate, limit = self.rate(now), self.open_limit(model, now)
        if accepted:
            self.fruitful_at, self.fruitful_calls, self.fruitless_pauses = self.resumed_at, accepted, 0
        else:
            self.fruitless_pauses += 1
        seen = self.fruitful_calls / max(now - self.fruitful_at, _SHORTEST_PROOF)
        if accepted:
            self.proven_rate = max(seen, self.proven_rate * 0.5 ** ((now - self.resumed_at) / _PROOF_HALF_LIFE))
            sending_rate = accepted / max(self.throttled_at - self.resumed_at, 0.05)
            self.pace = max(self.proven_rate, _BACK_OFF * min(refused_rate or 0, 2 * sending_rate), _SLOWEST_PACE)
            self.limit = max(self.open_at_pause + 1, limit // 2)
        else:
            self.pace, self.proven_rate, self.limit = max(seen, _SLOWEST_PACE), seen, limit
        if self._does_better_unpaced(now, accepted, was_paced=refused_rate is not None):
            self.pace = 0.0
        if 0 < accepted < _BACK_OFF * self.burst:
            self.largest_burst = accepted
        self.burst = min(accepted, self.largest_burst or accepted) * self.ends_a_window
        self.climb_seconds = min(max(6 * (now - self.throttled_at), 2), 20)
        self.resumed_at, self.throttled_at, self.pace_due, self.sent, self.refused = now, 0.0, now + SLACK, 0, 0

    def _does_better_unpaced(self, now: float, accepted: int, was_paced: bool) -> bool:
        if not was_paced:
            self.unpaced_rate = accepted / max(now - self.resumed_at, _SHORTEST_PROOF)
            self.paced_at, self.paced_calls = now, 0
            return 0 < _FAR_FEWER * self.paced_rate < self.unpaced_rate
        self.paced_calls += accepted
        if not accepted or now - self.paced_at < _FAIR_TRIAL_SECONDS:
            return False
        self.paced_rate = self.paced_calls / (now - self.paced_at)
        return _FAR_FEWER * self.paced_rate < self.unpaced_rate

    def throttled(self, now: float, hint: float | None, request_seq: int, seq: int, still_open: int) -> None:
        """Calls that were already on their way when a pause began do not start another."""
        self._connected()
        self.only_429s_since = self.only_429s_since or now
        self.refused += 1
        self.open_at_pause = still_open
        if request_seq > self.pause_seq:
            self.pause_seq, self.throttled_at = seq, now
            self.ends_a_window = (hint or 0) > _SHORTEST_WINDOW_HINT
            if hint is None:
                self._pause(now, _jittered(0.5, self.fruitless_pauses, _LONGEST_BACKOFF), "rate_limit")
            else:
                # A provider that keeps saying "now" must not be asked in a tight loop.
                self._pause(now, _jittered(0.05, self.fruitless_pauses, 1), "rate_limit")
        if hint is not None:
            self._pause(now, hint, "rate_limit")

    def not_reached(self, now: float, request_seq: int, seq: int) -> None:
        self.undialled_since = self.undialled_since or now
        self.sent -= 1
        if request_seq > self.pause_seq:
            self.pause_seq = seq
            self._pause(now, _jittered(0.25, self.failed_dials, _LONGEST_REDIAL if self.has_connected else 1), "dial")
            self.failed_dials += 1

    def overloaded(self, now: float, hint: float | None, request_seq: int, seq: int) -> None:
        self.overloaded_since = self.overloaded_since or now
        if request_seq > self.overload_seq:
            self._pause(now, _jittered(1, self.failed_probes, _LONGEST_BACKOFF), "overload")
            self.overload_seq, self.failed_probes, self.is_probing = seq, self.failed_probes + 1, False
        self._pause(now, hint or 0, "overload")

    def not_overloaded(self, request_seq: int) -> None:
        """A call that was sent before the overload says nothing about its end."""
        if request_seq > self.overload_seq:
            self.overloaded_since, self.failed_probes, self.is_probing = 0.0, 0, False

    def replied(self, *, outage: bool | None) -> None:
        """Any reply but a rate limit. `outage` is None for an error that tells nothing about the provider's health."""
        self._connected()
        self.only_429s_since = 0.0
        if self.fruitless_pauses and self.sent == 1 and not self.throttled_at:
            self.pace_due = 0.0
        if outage is not None:
            self.failures_in_a_row = self.failures_in_a_row + 1 if outage else 0

    def _connected(self) -> None:
        self.has_connected, self.undialled_since, self.failed_dials = True, 0.0, 0

    def _pause(self, now: float, seconds: float, why: str) -> None:
        if now + seconds > self.paused_until:
            self.paused_until, self.paused_for = now + seconds, why


def _known(kind: Any, values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in kind.__dataclass_fields__}


def _jittered(first: float, times: int, longest: float) -> float:
    return min(first * 2 ** min(times, 20), longest) * random.uniform(0.6, 1)
