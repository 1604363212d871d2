"""The batch task: seal some calls into a batch and submit it, or poll a batch that exists."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...config.providers.batching import MOST_BYTES
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ...ledger.store import NoSuchRun
from ...ledger.writes import batches, run_control
from ...ledger.writes.admission import Request
from ..call_task import CallKey, Worker, build_request
from .base import Refused
from .client import NO_ANSWER, BatchClient, Incomplete, described
from .results import api_of

log = logging.getLogger(__name__)

SLOTS = 8
_AT_ONCE = 200
_BYTES_AROUND_A_REQUEST = 200


class Batching:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._in_hand: set[str] = set()
        self._silent: set[str] = set()
        self._incomplete_since: dict[str, float] = {}

    def batch_task(self, run: str, work: int | str, calls: list[CallKey] | None = None) -> None:
        """What Celery runs for each message on the batch queue, which holds a lane and calls, or a batch's id."""
        batch_id = work if isinstance(work, str) else self._worker.new_attempt_id()
        if batch_id in self._in_hand or self._worker.is_draining:
            return
        self._in_hand.add(batch_id)
        self._worker.batches_in_hand += 1
        try:
            with suppress(NoSuchRun):
                if isinstance(work, str):
                    self._with_client(run, batch_id, partial(self._poll, batch_id))
                elif self._seal(run, batch_id, work, calls or []):
                    self._with_client(run, batch_id, BatchClient.submit)
                    self._worker.commit(run, partial(batches.release, batch_id=batch_id))  # if it never left
        finally:
            self._in_hand.discard(batch_id)
            self._worker.batches_in_hand -= 1

    def _seal(self, run: str, batch_id: str, lane: int, calls: list[CallKey]) -> bool:
        """Admits as many of the calls as fit, a few in each write. Returns whether there is a batch."""
        worker, is_sealed, size = self._worker, False, 0
        room = worker.read(run, lambda state: batches.room(state, state.lanes[lane]))
        for some in chunks(calls[:room], _AT_ONCE):
            requests, size = worker.read(run, partial(self._build_requests, calls=some, size=size))
            if requests and worker.can_call(requests[0].model):
                seal = partial(batches.seal, batch_id=batch_id, requests=requests, worker=worker.id)
                is_sealed |= worker.commit(run, seal)
            if size >= MOST_BYTES:
                break
        return is_sealed

    def _build_requests(self, state: RunState, calls: list[CallKey], size: int) -> tuple[list[Request], int]:
        """Those that fit in a batch that has this size so far, and its size with them."""
        state.load_calls(job for job, _ in calls)
        requests = []
        for request in filter(None, (build_request(state, *call) for call in calls)):
            is_first, size = not size, size + len(request.sent) + _BYTES_AROUND_A_REQUEST
            if size >= MOST_BYTES and not is_first:
                break
            requests.append(request)
        return requests, size

    def _with_client(self, run: str, batch_id: str, operation: Callable[[BatchClient], None]) -> None:
        caller, read, write = self._worker.caller, partial(self._worker.read, run), partial(self._worker.commit, run)
        lane, model = read(lambda state: (n := state.batches[batch_id].lane, state.model(state.lanes[n])))
        if not self._worker.can_call(model):
            return
        if refusal := caller.refusal(model):
            write(lambda state: run_control.park(state, state.lanes[lane], refusal.error or "", refusal.remedy or ""))
            return
        with caller.client(model) as http:
            client = BatchClient(self._worker, run, batch_id, api_of(model)(model, http))
            if isinstance(error := caller.until_abandoned(partial(operation, client)), Exception):
                raise error

    def _poll(self, batch_id: str, client: BatchClient) -> None:
        try:
            client.poll()
            self._silent.discard(batch_id)
            self._incomplete_since.pop(batch_id, None)
        except Incomplete as why:
            if since := client.wait_for_results(self._incomplete_since.pop(batch_id, None), why):
                self._incomplete_since[batch_id] = since
        except (Refused, *NO_ANSWER) as error:
            if batch_id not in self._silent:
                log.warning("The batch %s cannot be read just now (%s). Nothing is lost.", batch_id, described(error))
            self._silent.add(batch_id)
