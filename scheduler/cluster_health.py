"""Finds what a cluster lacks: a worker that held calls, any worker or grader at all, a key, or a common broker."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from functools import partial

from ..common.errors import GridledgerError
from ..config.settings import lease_seconds
from ..ledger.books import Books
from ..ledger.liveness import worker_leases
from ..ledger.queries.due_work import open_attempts
from ..ledger.tables import Lane, WorkerRow
from ..ledger.writes import run_control
from ..ledger.writes.admission import is_asking
from ..worker.functions.permission import how_to_allow, lack_of

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SEARCHES = 1.0

Repair = tuple[str, Callable[[Books], object]]  # a run, and what to do under its lock


class ClusterHealth:
    def __init__(self) -> None:
        self._term = lease_seconds()
        self._in_touch_since = self._ticked_at = time.monotonic()
        self._was_cut_off = False
        self._searched_at = -math.inf
        self._asked: set[str] = set()
        self._unheard: dict[str, tuple[int, float]] = {}  # by run: its size when jobs were queued, and since when
        self._complaints: set[str] = set()
        self._unreadable: set[str] = set()

    def can_read(self, books: Books) -> bool:
        """A run that is damaged, or was planned by a newer version, must not hold up the others."""
        try:
            for lane in books.lanes.values():
                books.model(lane)
                books.pacing(lane)
        except (GridledgerError, ValueError, TypeError) as error:
            if books.run.uid not in self._unreadable:
                self._unreadable.add(books.run.uid)
                log.error("%s is passed over, as this scheduler cannot read it: %s", books.run.name, error)
            return False
        return True

    def note_outage(self) -> None:
        self._in_touch_since = math.inf

    def note_contact(self) -> bool:
        """After an outage, or a freeze of our own, workers get a full term to renew. Returns whether one has ended."""
        now, was_away = time.monotonic(), self._in_touch_since == math.inf
        if was_away or now - self._ticked_at > max(self._term / 2, 1):
            self._in_touch_since, self._was_cut_off = now, True
        self._ticked_at = now
        return was_away

    def note_asks(self, runs: Iterable[str]) -> None:
        self._asked.update(runs)

    def search(self, runs: list[Books], live: list[WorkerRow]) -> list[Repair]:
        now = time.monotonic()
        if now < self._searched_at + _SECONDS_BETWEEN_SEARCHES:
            return []
        self._searched_at = now
        self._track_unheard(runs, live, now)
        is_sure = now - self._in_touch_since >= self._term
        if is_sure or not self._was_cut_off:
            complaints = {complaint for books in runs for complaint in self._lacks(books, live, now)}
            for complaint in sorted(complaints - self._complaints):
                log.warning("%s", complaint)
            self._complaints = complaints
        alive = {worker.id for worker in live}
        deserted = [books for books in runs if is_sure and _has_calls_beyond(books, alive)]
        return [
            *((books.run.name, _give_up_on_dead_workers) for books in deserted),
            *(repair for books in runs for repair in _lanes_nobody_can_ask(books, live)),
        ]

    def _track_unheard(self, runs: list[Books], live: list[WorkerRow], now: float) -> None:
        """The runs whose jobs were queued for idle workers, and to which nothing has happened since."""
        unheard = {}
        if slots_of(live, "worker") and not any(books.open_calls() for books in runs):
            for books in runs:
                name, size = books.run.name, books.run.size
                if name in self._unheard and self._unheard[name][0] == size:
                    unheard[name] = self._unheard[name]
                elif name in self._asked and not _is_paced(books):
                    unheard[name] = size, now
        self._unheard, self._asked = unheard, set()

    def _lacks(self, books: Books, live: list[WorkerRow], now: float) -> Iterable[str]:
        name = books.run.name
        if _asking(books) and not slots_of(live, "worker"):
            yield f"{name} is waiting: no worker is live. Start `gridledger worker`."
        if books.answers_to_grade() and not slots_of(live, "grader"):
            yield f"{name} has answers to grade, but no grader is live. Start `gridledger grader`."
        if _asking(books) and name in self._unheard and now - self._unheard[name][1] > self._term:
            yield f"{name} is waiting: no worker takes its jobs. Check that all the services have the same --broker."


def slots_of(live: list[WorkerRow], role: str) -> int:
    return sum(worker.slots for worker in live if worker.role == role)


def _asking(books: Books) -> list[Lane]:
    return [lane for lane in books.lanes.values() if (lane.to_ask or lane.batched) and is_asking(books, lane)]


def _is_paced(books: Books) -> bool:
    return all(books.pacing(lane).ready_at() > books.now for lane in _asking(books))


def _has_calls_beyond(books: Books, alive: set[str]) -> bool:
    return bool(books.live_calls()) and any(each.worker not in alive for each in open_attempts(books))


def _give_up_on_dead_workers(books: Books) -> None:
    alive = worker_leases.live_ids(books)
    if lost := run_control.mark_lost(books, alive, "its worker's lease ran out"):
        log.warning("%s: %d open calls are lost, as their worker's lease ran out.", books.run.name, lost)


def _lanes_nobody_can_ask(books: Books, live: list[WorkerRow]) -> Iterable[Repair]:
    askers = [set(worker.missing_keys.split()) for worker in live if worker.role == "worker" and worker.slots]
    for lane in _asking(books) if askers else ():
        model = books.model(lane)
        if (code := model.code) and all(lack_of(code) in lacks for lacks in askers):
            reason, remedy = f"no live worker may run {code.path}", f"Start one as {how_to_allow(code)}, then resume."
        elif all(lacks.intersection(model.key_variables) for lacks in askers):
            variables = " and ".join(each for each in model.key_variables if any(each in lacks for lacks in askers))
            reason = f"no live worker has {variables}"
            remedy = f"Set {variables} in the workers' environment, restart them, then resume."
        else:
            continue
        yield books.run.name, partial(_park, lane=lane.number, reason=reason, remedy=remedy)


def _park(books: Books, lane: int, reason: str, remedy: str) -> None:
    run_control.park(books, books.lanes[lane], reason, remedy)
