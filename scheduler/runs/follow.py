"""Follows a run that has started until it ends or stops, and passes signals on. Each way returns the signal, if any."""

import logging
import signal
import threading
from contextlib import suppress
from typing import Protocol

from ...common.display_text import counted
from ...ledger.storage.database import LedgerUnavailable
from ...ledger.storage.outage import Outage
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.writes import run_control
from ..processes.engine_handle import EngineProcess, Order
from ..processes.signals import Interrupts
from .lock_and_recover import LockedRun

_LOOK_SECONDS = 0.25


class Watcher(Protocol):
    def notice(self, message: str) -> None: ...

    def look(self, ledger: Ledger, run: str) -> None:
        """Called a few times a second while the run continues."""


def _follow(
    locked: LockedRun, driver: "EngineProcess | _Cluster", watcher: Watcher, interrupts: Interrupts
) -> int | None:
    told_to_drain = told_to_abandon = False
    while True:
        try:
            if interrupts.first is not None and not told_to_drain:
                driver.tell("drain")
                told_to_drain = True
                watcher.notice(_draining(locked))
            if interrupts.insisted and not told_to_abandon:
                driver.tell("abandon")
                told_to_abandon = True
            with suppress(LedgerUnavailable):
                watcher.look(locked.ledger, locked.name)
            if not driver.wait(_LOOK_SECONDS):
                return interrupts.first
        except KeyboardInterrupt:
            interrupts.add(signal.SIGINT)


def _draining(locked: LockedRun) -> str:
    open_calls = "the open calls"
    with suppress(LedgerUnavailable), locked.ledger.read(locked.name) as state:
        open_calls = counted(state.live_calls(), "open call")
    second = "abandon them" if locked.driver == "embedded" else "leave them to the workers"
    return f"Draining: no new calls; waiting for {open_calls}. Interrupt again to {second}."


def follow_embedded(locked: LockedRun, engine: EngineProcess, watcher: Watcher, interrupts: Interrupts) -> int | None:
    with locked.ledger.read(locked.name) as state:
        key_variables, started_at = state.key_variables(), state.run.started_at
    orders = {
        "db": locked.ledger.database.url.render_as_string(hide_password=False),
        "run": locked.name,
        "started_at": started_at,
        "env": dict(locked.env),
        "key_variables": key_variables,
    }
    engine.begin(locked.lock, orders, watcher.notice)
    caught = _follow(locked, engine, watcher, interrupts)
    status = engine.status()
    if status < 0 or status == 1:
        watcher.notice(f"The engine died ({signal.strsignal(-status) if status < 0 else 'it failed'}).")
    with suppress(LedgerUnavailable, NoSuchRun):
        if locked.ledger.find(locked.name).started_at != started_at:
            watcher.notice("Another process took the run over, while this one seemed to be dead.")
    return caught or (status - 128 if status > 128 else None)


class _Cluster:
    """Is waited for and told, as an `EngineProcess` is."""

    def __init__(self, locked: LockedRun, scheduling: threading.Thread) -> None:
        self._locked, self._scheduling = locked, scheduling
        self._must_drain = self._left = False

    def wait(self, seconds: float) -> bool:
        if self._must_drain:
            with suppress(LedgerUnavailable):
                with self._locked.ledger.write(self._locked.name) as state:
                    run_control.drain(state, "signal")
                self._must_drain = False
        self._scheduling.join(seconds)
        return self._scheduling.is_alive() and not self._left

    def tell(self, order: Order) -> None:
        self._left |= order == "abandon"
        if order == "drain":
            self._must_drain = True
            self.wait(0)


def follow_on_cluster(locked: LockedRun, broker: str, watcher: Watcher, interrupts: Interrupts) -> int | None:
    """Drives the run with a scheduler of its own, so that it needs only workers and a grader."""
    from ..loop import Scheduler
    from ..processes.logs import PassOn
    from ..queue.celery_app import Publisher

    publisher = Publisher(broker)
    scheduler = Scheduler(locked.ledger, publisher, Outage(), locked.name)
    scheduling = threading.Thread(target=scheduler.serve, name="scheduler", daemon=True)
    logger, handler = logging.getLogger("gridledger"), PassOn(watcher.notice, logging.WARNING)
    logger.addHandler(handler)
    scheduling.start()
    try:
        return _follow(locked, _Cluster(locked, scheduling), watcher, interrupts)
    finally:
        scheduler.stop()
        scheduling.join(5)
        publisher.close()
        logger.removeHandler(handler)
