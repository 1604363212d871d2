"""What the monitor caches between requests: its ledger, and each run's activity and results. Thread-safe."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from markupsafe import Markup

from ...common.commands import Commands
from ...common.errors import GridledgerError
from ...config.settings import database_url
from ...ledger.queries.recent_activity import Recent
from ...ledger.run_state import RunState
from ...ledger.shared.monthly_cap import CapStatus
from ...ledger.states import CAP, LIVE_STATES
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.tables import Run
from ...result_types import Overview
from ..build import build_report
from ..next_steps import advice, unparking
from ..render.html import body_pieces
from ..status.snapshot import Status, overviews, status
from .templating import address
from .timeline import Timeline, charts

_PATIENCE_SECONDS = 0.7
_REST_PER_SECOND_OF_WORK = 3
_MOST_KEPT = 16

_log = logging.getLogger(__name__)


@dataclass
class _Memory:
    lock: threading.Lock = field(default_factory=threading.Lock)
    recent: Recent = field(default_factory=Recent)
    timeline: Timeline = field(default_factory=Timeline)
    advice: list[str] = field(default_factory=list)
    advised_at: str = ""


class LedgerCache:
    def __init__(self, db: str | None, ledger: Ledger | None = None, *, bundle: str | None = None) -> None:
        """`db` is the flag as it was typed. Without a ledger, the one that it names is opened once it exists."""
        self._db, self._url, self._ledger, self._bundle = db, database_url(db), ledger, bundle
        self._opening = threading.Lock()
        self._memories: dict[str, _Memory] = {}

    def ledger(self) -> Ledger:
        with self._opening:
            self._ledger = self._ledger or Ledger(self._url, read_only=True)
            return self._ledger

    def commands(self, run: str) -> Commands:
        return Commands(run, self._db, bundle=self._bundle)

    def runs(self) -> list[Overview]:
        try:
            return overviews(self.ledger())
        except NoSuchRun:
            return []

    def cap(self) -> CapStatus | None:
        try:
            return cap.status() if (cap := self.ledger().cap()) else None
        except NoSuchRun:
            return None

    def statuses(self) -> list[Status]:
        found = []
        with suppress(NoSuchRun):
            for run in self.ledger().runs():
                with self._recall(run.name) as (state, memory):
                    found.append(status(self.ledger().database, state, memory.recent))
        return found

    def watch(self, name: str) -> dict[str, Any]:
        with self._recall(name) as (state, memory):
            commands = self.commands(name)
            found = status(self.ledger().database, state, memory.recent, commands)
            is_live = found["state"] in LIVE_STATES
            memory.timeline.update(state, state.now if is_live else None)
            version = f"{version_of(found)} {found['reason'] == CAP and found['cap']}"
            if not is_live and not self._bundle and memory.advised_at != version:
                memory.advice, memory.advised_at = advice(state, found, commands), version
            lines = unparking(found, commands) if is_live else memory.advice
            return {"run": found, "charts": charts(state, memory.timeline), "advice": lines}

    @contextmanager
    def _recall(self, name: str) -> Iterator[tuple[RunState, _Memory]]:
        with self.ledger().read(name) as state:
            memory = self._memories.setdefault(state.run.uid, _Memory())
        # The snapshot is taken under the lock, so that what is remembered never has to go back in time.
        with memory.lock, self.ledger().read(name) as state:
            yield state, memory


def version_of(run: Overview) -> str:
    """Changes with all that a page shows of a run. A process that dies writes no entry."""
    return f"{run['checkpoint']} {run['state']} {(run['cut_off'] or {'calls': 0})['calls']}"


@dataclass(frozen=True)
class Drawn:
    version: str
    size: int  # of the chain when it was drawn
    body: Markup | None
    error: str | None
    redraw_after: float


class ReportCache:
    """Results are drawn in the background, one at a time: a large run takes longer than a page should."""

    def __init__(self) -> None:
        self._drawn: OrderedDict[str, Drawn] = OrderedDict()
        self._drawing: threading.Thread | None = None
        self._lock = threading.Lock()

    def latest(self, ledger: Ledger, run: Run, version: str, commands: Commands) -> Drawn | None:
        """None until the first has been drawn. What is returned may be behind the run."""
        with self._lock:
            drawn = self._drawn.get(run.uid)
            if drawn and ((drawn.body and drawn.version == version) or time.monotonic() < drawn.redraw_after):
                return drawn
            if not (self._drawing and self._drawing.is_alive()):
                self._drawing = threading.Thread(
                    target=self._draw, args=(ledger, run, commands), name="results", daemon=True
                )
                self._drawing.start()
            drawing = self._drawing
        drawing.join(_PATIENCE_SECONDS)
        return self._drawn.get(run.uid)

    def _draw(self, ledger: Ledger, run: Run, commands: Commands) -> None:
        began, version, size, body, error = time.monotonic(), "", run.size, None, None
        try:
            with ledger.read(run.name) as state:
                size, report = state.run.size, build_report(ledger.database, state)
            body = Markup("".join(body_pieces(report, partial(address, run.name), commands)))
            version = version_of(report)
        except GridledgerError as failure:
            error = str(failure)
        except Exception:
            _log.exception("The results could not be drawn.")
            error = "The results could not be drawn. The monitor's log says why."
        now = time.monotonic()
        with self._lock:
            self._drawn[run.uid] = Drawn(version, size, body, error, now + _REST_PER_SECOND_OF_WORK * (now - began))
            self._drawn.move_to_end(run.uid)
            if len(self._drawn) > _MOST_KEPT:
                self._drawn.popitem(last=False)
