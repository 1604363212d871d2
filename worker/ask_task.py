"""The ask task: admit one job, call its provider, and book the receipt."""

import itertools
import logging

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from ..common import exact_json
from ..config.specs import ModelSpec
from ..ledger.receipt import Result
from .http.caller import Caller
from .lease import Lease
from .ledger_writer import LedgerWriter
from .request_body import build_body

log = logging.getLogger(__name__)

# After a longer wait, or this many tries, the task frees its slot and the scheduler queues the job again.
_LONGEST_WAIT_IN_A_SLOT = 2.0
_TRIES_IN_A_SLOT = 3


class Throttled(Exception):
    """A 429 that is a rate limit: the one reply that is retried."""

    def __init__(self, wait_seconds: float) -> None:
        self.wait_seconds = wait_seconds


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.wait_seconds if isinstance(error, Throttled) else 0.0


def _frees_slot(state: RetryCallState) -> bool:
    return state.attempt_number >= _TRIES_IN_A_SLOT or _wait(state) > _LONGEST_WAIT_IN_A_SLOT


class Asker:
    def __init__(self, delivery: LedgerWriter, caller: Caller, lease: Lease) -> None:
        self._delivery = delivery
        self._caller = caller
        self._lease = lease
        self._attempts = itertools.count(1)
        self.stopping = False
        self.admitting = 0
        self.unbooked = 0  # calls that were admitted and have no receipt in the ledger yet
        self._retrying = Retrying(
            retry=retry_if_exception_type(Throttled), wait=_wait, stop=_frees_slot, retry_error_callback=lambda _: None
        )

    def ask(self, run: str, job: int) -> None:
        self._retrying(self._try_once, run, job)

    def _try_once(self, run: str, job: int) -> None:
        """Every try is a fresh admission. Between tries the job is pending, so a crash there loses nothing."""
        attempt = f"{self._lease.id}-{next(self._attempts)}"
        self.admitting += 1
        try:
            admission = self._delivery.admit(run, job, attempt, self._lease.id, self._build)
        finally:
            self.admitting -= 1
        if admission is None:
            return
        self.unbooked += 1
        try:
            receipt = self._caller.send(admission.model, admission.body)
            wait_seconds = self._delivery.record(admission.ticket, receipt)
        finally:
            self.unbooked -= 1
        if receipt.result == Result.RATE_LIMITED:
            raise Throttled(wait_seconds)

    def _build(self, model: ModelSpec, prompt: bytes) -> bytes | None:
        # A worker whose lease has run out would have its calls given up for lost as soon as it made them.
        if self.stopping or not self._lease.is_current():
            return None
        if variable := self._caller.missing_key(model):
            if self._lease.report_missing_key(variable):
                log.warning(
                    "This worker cannot ask %s: set %s in its environment and restart it.", model.name, variable
                )
            return None
        return build_body(model, exact_json.loads(prompt))
