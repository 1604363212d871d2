"""The parts that the embedded engine and the cluster's services are both made of."""

import logging
import resource
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gevent

from ...ledger.storage.outage import Outage
from ...ledger.store import Ledger
from ...ledger.writes.group_commit import Committer
from ...worker.ask_task import Asker
from ...worker.http.caller import Caller
from ...worker.lease import Lease
from ...worker.ledger_writer import LedgerWriter
from ...worker.spool import Spool

log = logging.getLogger(__name__)

_FILES_BESIDES_CALLS = 128


def open_ledger(url: str, *, create: bool = False) -> Ledger:
    ledger = Ledger(url, create=create)
    ledger.database.wait_with = _in_native_thread
    return ledger


def _in_native_thread(wait: Callable[[], Any]) -> Any:
    def outcome() -> tuple[Any, Exception | None]:
        try:
            return wait(), None
        except Exception as error:  # returned, because gevent would print it
            return None, error

    result, error = gevent.get_hub().threadpool.apply(outcome)
    if error is not None:
        raise error
    return result


def slots_within_file_limit(wanted: int) -> int:
    """Raises the limit on open files as far as it goes, and says so if that is too low."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * wanted + _FILES_BESIDES_CALLS  # idle connections to other providers count too
    if soft != resource.RLIM_INFINITY and soft < needed:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
        soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if soft < wanted + _FILES_BESIDES_CALLS:
            slots = max(1, soft - _FILES_BESIDES_CALLS, soft // 4)
            log.warning(
                "The limit of %d open files allows %d open calls, not %d. See `ulimit -n`.", soft, slots, wanted
            )
            return slots
    return wanted


class AskingCrew:
    """Everything behind the ask task."""

    def __init__(
        self, ledger: Ledger, committer: Committer, outage: Outage, lease: Lease, env: Mapping[str, str]
    ) -> None:
        self.spool = Spool(ledger.database)
        self.delivery = LedgerWriter(committer, self.spool, outage)
        self.caller = Caller(env)
        self.asker = Asker(self.delivery, self.caller, lease)

    def is_idle(self) -> bool:
        return not self.asker.admitting and not self.asker.unbooked

    def replies_at_risk(self) -> int:
        """Calls whose replies would be lost if the process ended now."""
        return self.asker.unbooked - self.delivery.spooled
