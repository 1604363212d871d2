"""The calls that a job's program made before this launch, which are served again from the ledger."""

from collections import defaultdict, deque
from collections.abc import Iterable

from ...ledger.agent_history import binding_calls, calls_in
from ...ledger.chain import seconds_of
from ...ledger.receipt import STEP_ANSWERS
from ...ledger.tables import Attempt

# Exit entries hold this text, and the next launch knows them by it.
REPLAYED_TOO_FAST = "the agent repeated a replayed request, so it starts again with its calls as slow as they were"
_MARGIN_SECONDS = 0.5


class Recording:
    """After `--reask`, and from `--reuse`, the program may take the answers or leave them. Others it must ask for."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        attempts = list(attempts)
        self.last_step = max((each.step for each in attempts), default=0)
        self.unused = {each.id for each in binding_calls(attempts)}
        self.is_paced = any(each.error == REPLAYED_TOO_FAST for each in attempts)
        self._first_sent = {each.step: each.sent_at for each in sorted(attempts, key=lambda each: -each.request_seq)}
        self._calls: defaultdict[str | None, deque[Attempt]] = defaultdict(deque)
        for call in calls_in(attempts):
            if call.id in self.unused or (call.result in STEP_ANSWERS and call.reply_sha256):
                self._calls[call.prompt].append(call)

    def has(self, identity: str) -> bool:
        return bool(self._calls.get(identity))

    def take(self, identity: str) -> tuple[Attempt, bool]:
        """The next call that had this request, and whether it counts toward the job's limits in the ledger."""
        call = self._calls[identity].popleft()
        is_binding = call.id in self.unused
        self.unused.discard(call.id)
        return call, is_binding

    def seconds_open(self, call: Attempt) -> float:
        """How long its replay takes. Until then a repeat shares it, as that did when it was made."""
        if not self.is_paced:
            return 0
        throttled = seconds_of(call.sent_at) - seconds_of(self._first_sent[call.step])
        # An earlier call must be over before the request comes for its next one.
        return throttled + (call.millis or 0) / 1000 + (0 if self.has(call.prompt or "") else _MARGIN_SECONDS)
