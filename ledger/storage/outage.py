"""Says once that the ledger is away, and once that it is back."""

import logging
import time

from .database import LedgerAway

log = logging.getLogger(__name__)


class Outage:
    def __init__(self) -> None:
        self.reason: str | None = None
        self._since = 0.0

    def failed(self, away: LedgerAway) -> None:
        if self.reason is None:
            self._since = time.monotonic()
            log.warning("%s Until it is back nothing is sent, and replies that arrive are spooled to disk.", away)
        self.reason = str(away)

    def passed(self) -> None:
        if self.reason is not None:
            self.reason = None
            log.warning("The ledger is back.")

    def seconds(self) -> float:
        return 0.0 if self.reason is None else time.monotonic() - self._since
