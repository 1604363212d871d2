"""Where a call that was published early waits for one of its lane's open calls to end. Admission still decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from gevent.lock import Semaphore

from ..ledger.writes.admission import Request


class LaneSlots:
    def __init__(self) -> None:
        self._free: WeakValueDictionary[tuple[str, int, int], Semaphore] = WeakValueDictionary()
        self.waiting: set[tuple[str, int, int]] = set()  # by run, job and step

    @contextmanager
    def taken(self, run: str, request: Request) -> Iterator[None]:
        call, slots = request.call, request.model.concurrency
        if (free := self._free.get((run, call.lane, slots))) is None:
            free = self._free[run, call.lane, slots] = Semaphore(slots)
        self.waiting.add(key := (run, call.job, call.step))
        with free:
            self.waiting.discard(key)
            yield
