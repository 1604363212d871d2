"""The call task: build one call's request, admit it, send it, and record the receipt."""

import itertools
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import gevent
from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt

from ..common import exact_json
from ..config.specs import ModelSpec
from ..ledger.job_numbers import repeat_of
from ..ledger.receipt import STEP_ANSWERS, Receipt, Reservation, Result
from ..ledger.run_state import RunState
from ..ledger.storage.outage import Outage
from ..ledger.store import Ledger, NoSuchRun
from ..ledger.transcript import with_images
from ..ledger.writes.admission import Request, admit, note_dispatch, waiting_call, withdraw
from ..ledger.writes.group_commit import Committer
from .agents.program_input import program_input
from .cached_calls import marked_for_cache
from .functions.permission import Permission, how_to_allow, lack_of
from .http.caller import Caller
from .http.exchange import OnData
from .key_hosts import KeyHosts
from .lane_slots import LaneSlots
from .lease import Lease
from .providers.request_body import build_body
from .receipt_writer import ReceiptWriter
from .spool import Spool

if TYPE_CHECKING:
    from .agents.agent_job import Agents

log = logging.getLogger(__name__)

T = TypeVar("T")
CallKey = tuple[int, int]  # its job and step

# After a longer wait, or this many retries, the task frees its slot and the scheduler queues the call again.
_LONGEST_WAIT_IN_A_SLOT = 2.0
_RETRIES_IN_A_SLOT = 2
_SECONDS_FOR_ANOTHER_WORKER = 0.05
_SECONDS_TO_RECORD_ABANDONED_CALLS = 8


def _wait(retry: RetryCallState) -> float:
    return retry.outcome.result() if retry.outcome else 0.0


def _is_retried_here(wait_seconds: float | None) -> bool:
    return wait_seconds is not None and wait_seconds <= _LONGEST_WAIT_IN_A_SLOT


def build_request(state: RunState, job: int, step: int) -> Request | None:
    """None unless the call is waiting."""
    if not (call := waiting_call(state, job, step)) or call.prompt is None:
        return None
    lane, prompt = state.lanes[call.lane], state.blob(call.prompt)
    model = state.model(lane)
    if model.agent:
        body = program_input(prompt, repeat_of(job))
        return Request(call, model, lane.spec, prompt, body, body)
    body = build_body(model.for_repeat(repeat_of(job)), exact_json.loads(prompt))
    body, prefixes, use = marked_for_cache(state, call, body)
    return Request(call, model, lane.spec, prompt, body, with_images(body, call.prompt, state.blob), prefixes, use)


class Worker:
    """The same in the embedded engine and on the cluster."""

    def __init__(
        self,
        ledger: Ledger,
        committer: Committer,
        outage: Outage,
        lease: Lease,
        env: Mapping[str, str],
        key_hosts: KeyHosts | None = None,
        functions: Permission | None = None,
        slots: LaneSlots | None = None,
    ) -> None:
        """Without `key_hosts` and `functions`, the grid is the user's own, and says what code runs.

        `slots` is for the only worker of its runs. On a cluster, a call that waited would keep out another model's.
        """
        self.id, self._functions, self._env = lease.id, functions, env
        self._committer, self.outage, self._lease = committer, outage, lease
        self.caller = Caller(env, key_hosts)
        self.spool = Spool(ledger.database)
        self.receipts = ReceiptWriter(committer, self.spool, outage)
        self._slots = slots
        self._attempts = itertools.count(1)
        self._admitting = 0
        self.unrecorded = 0  # calls that were admitted and have no receipt in the ledger yet
        self.batches_in_hand = self.agents_in_hand = 0
        self.is_draining = False
        self.abandoned_at: float | None = None
        self._retrying = Retrying(
            retry=retry_if_result(_is_retried_here),
            wait=_wait,
            stop=stop_after_attempt(_RETRIES_IN_A_SLOT),
            retry_error_callback=lambda _: None,
        )

    def call_task(self, run: str, calls: list[CallKey]) -> None:
        """What Celery runs for each message on the call queue. Each call is admitted, sent and recorded on its own."""
        if len(calls) == 1:
            self._call(run, *calls[0])  # which fills one of the worker's slots
        else:
            for job, step in calls:
                gevent.spawn_raw(self._call, run, job, step)

    def _call(self, run: str, job: int, step: int) -> None:
        if self._slots and (run, job, step) in self._slots.waiting:  # it has waited long enough to be published again
            return
        try:
            with suppress(NoSuchRun):
                request = self.read(run, partial(self.prepare, job=job, step=step), job)
                can_call = request and self.can_call(request.model)
                if request and can_call and request.model.agent:
                    self._agents.run(run, request)
                elif request and can_call:
                    # tenacity would add 3% to the cost of every job, so it takes over at the first 429.
                    if _is_retried_here(wait_seconds := self._attempt(run, request)):
                        time.sleep(wait_seconds or 0)
                        self._retrying(self._attempt, run, request)
                elif request:
                    time.sleep(_SECONDS_FOR_ANOTHER_WORKER)
                    self.commit(run, partial(note_dispatch, job=job, step=step), job)
        except Exception:
            log.exception("The call of job %d of %s failed.", job, run)  # gevent would print it with no key taken out

    @cached_property
    def _agents(self) -> "Agents":
        from .agents.agent_job import Agents  # which brings an HTTP server

        return Agents(self, self._env)

    def prepare(self, state: RunState, job: int, step: int) -> Request | None:
        request = build_request(state, job, step)
        if request and request.model.code:  # a function can read the other models' keys too
            self.caller.hide_from_functions(state.key_variables())
        return request

    def _attempt(self, run: str, request: Request) -> float | None:
        """Returns the seconds to wait after a 429 that is a rate limit, which is the one reply that is retried.

        Every attempt is admitted afresh. Between attempts the call is waiting, so a crash there loses nothing.
        """
        with ExitStack() as slot:
            if self._slots:
                slot.enter_context(self._slots.taken(run, request))
            # An answer passes its slot on at once, so the next admission shares this receipt's commit.
            # A failure keeps it until it is recorded, with those that came with it and may park the lane.
            receipt, wait_seconds = self.send(run, request, on_answer=slot.close) or (None, None)
        return wait_seconds if receipt and receipt.result == Result.RATE_LIMITED else None

    def send(
        self, run: str, request: Request, on_data: OnData | None = None, on_answer: Callable[[], None] = lambda: None
    ) -> tuple[Receipt, float] | None:
        """Admit, send once and record. Gives the receipt and the lane's wait in seconds, or None if not admitted."""
        reservation = self._admit(run, request)
        if reservation is None:
            return None
        self.unrecorded += 1
        try:
            receipt = self.caller.send(request.model, request.sent, reservation.admitted_at, on_data)
            if receipt.result in STEP_ANSWERS:
                on_answer()
            return receipt, self.receipts.record(reservation, receipt)
        finally:
            self.unrecorded -= 1
            if self.agents_in_hand:  # whose calls may be waiting for this one's room or money
                self._agents.note_movement()

    def _admit(self, run: str, request: Request) -> Reservation | None:
        """A commit whose outcome is unknown is repeated under the same attempt id until it is known."""
        attempt_id = self.new_attempt_id()

        def once() -> Reservation | None:
            # The wait for the ledger may have outlasted the lease, or a signal may have come.
            write = partial(admit, worker=self.id) if self._is_fit() else withdraw
            return self._committer.write(run, lambda state: write(state, request, attempt_id), request.call.job)

        self._admitting += 1
        try:
            return self.outage.wait_out(once)
        finally:
            self._admitting -= 1

    def new_attempt_id(self) -> str:
        return f"{self.id}-{next(self._attempts)}"

    def read(self, run: str, query: Callable[[RunState], T], job: int | None = None) -> T:
        return self.outage.wait_out(partial(self._committer.read, run, query, job))

    def commit(self, run: str, write: Callable[[RunState], T], job: int | None = None) -> T:
        """For a write that is safe to repeat."""
        return self.outage.wait_out(partial(self._committer.write, run, write, job))

    def _is_fit(self) -> bool:
        """A worker whose lease has run out would have its calls given up for lost as soon as it made them."""
        return not self.is_draining and self._lease.is_current()

    def can_call(self, model: ModelSpec) -> bool:
        if not self._is_fit():
            return False
        missing = (variable for each in model.with_also for variable in self.caller.missing_keys(each))
        lacks = {each: f"set {each} in its environment and restart it" for each in missing}
        if (code := model.code or model.agent) and self._functions and not self._functions.covers(code):
            lacks[lack_of(code)] = f"to let it run that code, start it as {how_to_allow(code)}"
        for lack, remedy in lacks.items():
            if self._lease.report_missing_key(lack):
                log.warning("This worker cannot call %s: %s.", model.name, remedy)
        return not lacks

    def drain(self) -> None:
        """Admit nothing more, and let the open calls finish."""
        self.is_draining = True

    def abandon(self) -> None:
        """End the open calls now. They are recorded as lost."""
        if self.abandoned_at is None:
            self.abandoned_at = time.monotonic()
            self.caller.abandon()

    def is_idle(self) -> bool:
        return not (self._admitting or self.unrecorded or self.batches_in_hand or self.agents_in_hand)

    def replies_at_risk(self) -> int:
        """Calls whose replies would be lost if the process ended now."""
        return self.unrecorded - self.receipts.spooled

    def may_leave_unrecorded(self, outage_seconds: float) -> bool:
        """Whether to stop waiting for the ledger: after so long an outage with every reply spooled, or an abandon."""
        if self.abandoned_at is not None and time.monotonic() - self.abandoned_at > _SECONDS_TO_RECORD_ABANDONED_CALLS:
            return True
        return self.outage.seconds() >= outage_seconds and not self.replies_at_risk()
