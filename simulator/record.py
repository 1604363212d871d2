"""The simulator's own record: every call that it received, and what it billed."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any

from .wire import decimal_text


@dataclass(slots=True, kw_only=True)
class Call:
    """A request that arrived whole. All but `finished` and `abandoned` is settled on arrival."""

    number: int  # From 1, in arrival order.
    api: str
    path: str  # With the query, if there is one.
    model: str
    prompt: str  # The prompt, body and headers are empty unless the scenario keeps bodies.
    prompt_sha256: str
    step: int = 0  # How many replies of the model's the conversation holds.
    conversation_sha256: str = ""  # Of the whole conversation. At step 0 it is the prompt's.
    body: bytes
    body_sha256: str
    headers: Mapping[str, str]  # Names match in any case.
    stream: bool
    arrived: float  # Seconds since the epoch.
    images: tuple[str, ...] = ()  # Their hashes.
    batch: str | None = None  # The id of the batch that held it. It arrives when that runs.
    finished: float | None = None
    status: int | None = None  # None when the fault sends no status line.
    fault: str | None = None
    served: bool = False  # The model did the work, whether or not the client got it.
    abandoned: bool = False  # The client hung up first.
    cost: Decimal = Decimal(0)
    generation_id: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def as_json(self) -> dict[str, Any]:
        """Without the headers, which hold the client's key, and the body."""
        data = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in ("headers", "body")}
        return data | {"cost": decimal_text(self.cost)}


class Record:
    """Written by the serving thread alone; read from any."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.billed = Decimal(0)
        self.open_calls = 0
        self.peak_open = 0
        self.open_by_model: Counter[str] = Counter()
        self._lock = threading.RLock()  # Entered directly, which costs a fraction of entering its condition.
        self.changed = threading.Condition(self._lock)

    def open(self, call: Call) -> None:
        with self._lock:
            self.calls.append(call)
            self.billed += call.cost
            self.open_calls += 1
            self.open_by_model[call.model] += 1
            self.peak_open = max(self.peak_open, self.open_calls)

    def announce(self) -> None:
        with self._lock:
            self.changed.notify_all()

    def close(self, call: Call) -> None:
        with self._lock:
            call.finished = time.time()
            self.open_calls -= 1
            self.open_by_model[call.model] -= 1
            self.changed.notify_all()

    def summary(self) -> dict[str, Any]:
        calls = list(self.calls)
        by_model: dict[str, list[Call]] = {}
        for call in calls:
            by_model.setdefault(call.model, []).append(call)
        return _totals(calls) | {
            "open_calls": self.open_calls,
            "peak_open": self.peak_open,
            "models": {model: _totals(own) for model, own in by_model.items()},
        }


def _totals(calls: list[Call]) -> dict[str, Any]:
    return {
        "calls": len(calls),
        "served": sum(call.served for call in calls),
        "abandoned": sum(call.abandoned for call in calls),
        "statuses": dict(Counter(str(call.status or "none") for call in calls)),
        "faults": dict(Counter(call.fault for call in calls if call.fault)),
        "billed": decimal_text(sum((call.cost for call in calls), Decimal(0))),
        "first_arrival": calls[0].arrived if calls else None,
        "last_reply": max((call.finished for call in calls if call.finished), default=None),
    }
