"""Gets a call's two writes into the ledger, however long the ledger is away."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..config.specs import ModelSpec
from ..ledger.books import Books
from ..ledger.receipt import Receipt
from ..ledger.storage.database import LedgerAway
from ..ledger.storage.outage import Outage
from ..ledger.store import NoSuchRun
from ..ledger.writes import calls
from ..ledger.writes.calls import Admission, Ticket
from ..ledger.writes.group_commit import Committer
from .spool import Spool, discard

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_SECONDS_OF_SILENCE = 5


@dataclass(slots=True)
class _Owed:
    """A receipt that the ledger does not have yet."""

    ticket: Ticket
    receipt: Receipt
    since: float
    path: Path | None = None


class LedgerWriter:
    def __init__(self, committer: Committer, spool: Spool, outage: Outage) -> None:
        self._committer = committer
        self._spool = spool
        self._outage = outage
        self._owed: dict[str, _Owed] = {}
        self.spooled = 0  # receipts that are safe on disk, and waiting for the ledger
        threading.Thread(target=self._watch_for_silence, name="delivery", daemon=True).start()

    def admit(
        self, run: str, job: int, attempt: str, worker: str, build: Callable[[ModelSpec, bytes], bytes | None]
    ) -> Admission | None:
        """A commit whose outcome is unknown is repeated under the same attempt id until it is known."""
        while True:
            try:
                admission = self._committer.write(
                    run, lambda books: calls.admit(books, job, attempt, worker, build), job, asks=True
                )
            except NoSuchRun:
                return None
            except LedgerAway as away:
                self._outage.failed(away)
                time.sleep(_RETRY_SECONDS)
            else:
                self._outage.passed()
                return admission

    def record(self, ticket: Ticket, receipt: Receipt) -> float:
        """Returns once the receipt is committed, with the seconds that its lane must now wait."""
        owed = self._owed[ticket.attempt] = _Owed(ticket, receipt, time.monotonic())
        try:
            while (wait := self._try_to_record(owed)) is None:
                time.sleep(_RETRY_SECONDS)
            return wait
        finally:
            del self._owed[ticket.attempt]
            self.spooled -= owed.path is not None

    def _try_to_record(self, owed: _Owed) -> float | None:
        ticket = owed.ticket
        try:
            wait = self._committer.write(ticket.run, lambda books: _record(books, ticket, owed.receipt), ticket.job)
        except Exception as error:
            self._keep(owed)
            if owed.path is not None and isinstance(error, NoSuchRun):
                log.error("The ledger no longer holds the run %r. A paid reply is kept in %s.", ticket.run, owed.path)
                return 0.0
            is_away = isinstance(error, LedgerAway)
            self._outage.failed(error if is_away else LedgerAway(f"The ledger refused a receipt: {error!r}."))
            return None
        self._outage.passed()
        if owed.path is not None:
            discard(owed.path)
        return wait

    def _keep(self, owed: _Owed) -> None:
        if owed.path is None:
            owed.path = self._spool.keep(owed.ticket, owed.receipt)
            self.spooled += owed.path is not None

    def _watch_for_silence(self) -> None:
        """A database that hangs fails no commit, and the replies must not wait for it in memory alone."""
        while True:
            time.sleep(1)
            long_ago = time.monotonic() - _SECONDS_OF_SILENCE
            overdue = [owed for owed in self._owed.values() if owed.since < long_ago and owed.path is None]
            for owed in overdue:
                self._keep(owed)
            if overdue:
                self._outage.failed(LedgerAway(f"The ledger has not answered for {_SECONDS_OF_SILENCE} s."))


def _record(books: Books, ticket: Ticket, receipt: Receipt) -> float:
    if books.run.uid != ticket.run_uid:
        raise NoSuchRun
    return calls.record(books, ticket, receipt)
