"""Takes one batch to its provider, once, and brings its results back."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any

import httpx
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from ...config.providers.batching import days_kept
from ...config.providers.rates import BATCH_SECONDS, priced_during
from ...config.specs import ModelSpec
from ...ledger.chain import seconds_of
from ...ledger.liveness import worker_leases
from ...ledger.queries.due_work import jobs_open_in
from ...ledger.receipt import CostStatus, Receipt, Result
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ...ledger.transcript import with_images
from ...ledger.writes import batches
from ...ledger.writes.admission import reservation_of
from ..call_task import Worker
from ..providers.replies.read_receipt import Reply, read_receipt
from .base import BatchApi, Line, Refused, Remote, Undecided, Unreadable, Upload, job_of, key_of
from .results import for_whole_batch, read_line, receipt_of

log = logging.getLogger(__name__)

# What leaves us not knowing. Only the kind of a network error is named, as its text can quote a header.
NO_ANSWER = (httpx.HTTPError, httpx.InvalidURL, OSError, Unreadable)

_SECONDS_TO_APPEAR = 300  # in the provider's list, beyond the timeout of the call that creates it
_AT_ONCE = 200
_BYTES_AT_ONCE = 8 * 2**20
_SECONDS_TO_DELETE = 10


class Incomplete(Exception):
    """A batch has ended, and counts answers that are not in its results."""

    def __init__(self, why: str, never_ran: dict[int, batches.ReadReceipt] | None = None) -> None:
        super().__init__(why)
        self.never_ran = never_ran or {}  # held back, as an answer may yet come for them


class BatchClient:
    def __init__(self, worker: Worker, run: str, batch_id: str, api: BatchApi) -> None:
        self._worker, self._id, self._api, self._keys = worker, batch_id, api, worker.caller.keys(api.model)
        self._read, self._write = partial(worker.read, run), partial(worker.commit, run)
        self._batch, self._priced, self._now = self._read(self._look)

    def _look(self, state: RunState) -> tuple[Any, ModelSpec, float]:
        batch = state.batches[self._id]
        model, sealed_at = state.model_of(batch.spec), seconds_of(batch.sealed_at)
        return batch, priced_during(model, sealed_at, min(state.now, sealed_at + BATCH_SECONDS)), state.now

    def _do(self, write: Callable[..., Any], *facts: Any) -> Any:
        return self._write(lambda state: write(state, self._id, *facts))

    def submit(self) -> None:
        """Only the task that sealed the batch calls this, and only once."""
        upload, may_exist = None, False
        try:
            with tempfile.TemporaryFile() as file:
                self._api.write(file, self._requests())
                file.seek(0)
                upload = self._api.upload(file, self._batch)
                if (upload is None or self._await(upload)) and self._do(batches.claim):
                    may_exist = self._create(file, upload.id if upload else "")
        except Refused as refused:
            if not self._reject(refused.reply):
                self._not_sent(f"HTTP {refused.reply.status}")
        except NO_ANSWER as error:
            self._not_sent(described(error))
        if upload and not may_exist:
            self._delete([upload.url])

    def _await(self, upload: Upload) -> bool:
        """Until the provider has processed the file. False if the run stops first."""
        waited = 0.0
        while not (upload.is_ready or self._api.is_ready(upload)):
            if self._worker.is_draining or self._read(lambda state: state.run.state != "running"):
                return False
            if waited > self._priced.timeout:
                raise Unreadable("its file was not processed within the model's timeout")
            time.sleep(pause := min(0.2 + waited / 4, 2))
            waited += pause
        return True

    def _requests(self) -> Iterator[tuple[str, bytes]]:
        def bodies(state: RunState, jobs: list[int]) -> list[tuple[str, bytes]]:
            state.load(jobs)
            sent = (reservation_of(state, state.attempts(job)[self._id]) for job in jobs)
            whole = (with_images(state.blob(each.request_sha256), each.prompt_sha256, state.blob) for each in sent)
            return [(key_of(job, self._id), body) for job, body in zip(jobs, whole, strict=True)]

        for some in chunks(self._read(partial(jobs_open_in, batch=self._id)), _AT_ONCE):
            yield from self._read(partial(bodies, jobs=some))

    def _create(self, file: IO[bytes], uploaded: str) -> bool:
        """Returns whether the provider may have made it."""
        try:
            remote = self._api.create(file, uploaded, self._batch)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise  # no byte of it left
        except (Refused, *NO_ANSWER) as error:
            if isinstance(error, Refused) and self._reject(error.reply):
                return False
            told = "No answer about a batch of %s (%s). It is looked for, and not sent again."
            log.warning(told, self._priced.name, described(error))
        else:
            self._do(batches.note_accepted, remote.id, remote.state)
        return True

    def _reading(self, line: Line, raw: bytes = b"") -> batches.ReadReceipt:
        return partial(receipt_of, self._priced, self._keys, line, raw, self._api.simulated)

    def _reject(self, reply: Reply) -> bool:
        """If this error proves that no batch was made."""
        if is_proof := read_receipt(self._priced, reply).line == CostStatus.REJECTED:
            self._fail_whole(reply)
        return is_proof

    def _fail_whole(self, reply: Reply) -> None:
        read = self._reading(Line("", reply))
        self._do(batches.reject, lambda request: for_whole_batch(read(request)))

    def _not_sent(self, why: str) -> None:
        error, remedy = f"a batch could not be sent to {self._api.base}: {why}", "Check the provider, then resume."
        receipt = Receipt(Result.UNREACHABLE, CostStatus.RELEASED, error=error, remedy=remedy)
        self._do(batches.reject, lambda _: receipt)

    def poll(self) -> None:
        """Any worker may, at any time. Raises if the provider gives no answer, or only some of the results."""
        batch = self._batch
        if batch.state == "sealed":
            self._write(self._release_if_abandoned)
        elif batch.state != "closed":
            try:
                if remote := self._api.poll(batch.provider_id) if batch.provider_id else self._find():
                    self._follow(remote)
            except Refused as refused:
                if refused.reply.status not in (401, 403, 404, 410):
                    raise
                self._no_access(refused.reply.status)

    def _release_if_abandoned(self, state: RunState) -> None:
        if self._is_abandoned(state) or self._is_overdue():
            batches.release(state, self._id)

    def _is_abandoned(self, state: RunState) -> bool:
        return self._batch.worker not in worker_leases.live_ids(state)

    def _is_overdue(self) -> bool:
        began = seconds_of(self._batch.submitted_at or self._batch.sealed_at)
        return self._now - began > self._priced.timeout + _SECONDS_TO_APPEAR

    def _find(self) -> Remote | None:
        taken = self._read(lambda state: {each.provider_id for each in state.batches.values() if each.id != self._id})
        with suppress(Undecided):
            if remote := self._api.find(self._batch, taken):
                return remote
            if self._is_overdue() or (self._batch.cancelling and self._read(self._is_abandoned)):
                self._do(batches.note_missing)
        return None

    def _follow(self, remote: Remote) -> None:
        if (remote.id, remote.state) != (self._batch.provider_id, self._batch.provider_state):
            self._do(batches.note_accepted, remote.id, remote.state)
        if not remote.has_ended:
            if self._batch.cancelling and not remote.state.startswith("cancel"):
                self._api.cancel(remote.id)
            return
        for results in () if self._is_collected() else self._results(remote):
            self._do(batches.record_results, results)
            if self._worker.is_draining:
                return
        why = f"its batch ended ({remote.state}) with no result for it"
        if remote.failure:
            self._fail_whole(remote.failure)
            self._delete(remote.inputs + remote.outputs)
        elif self._is_collected():
            self._delete(remote.inputs + remote.outputs)
            self._do(batches.close, why)  # last, so that a deletion that is interrupted is taken up again
        else:
            self._do(batches.close, why)
            self._delete(remote.inputs)

    def _is_collected(self) -> bool:
        return self._read(lambda state: batches.is_collected(state, self._id))

    def _lines(self, remote: Remote) -> Iterator[bytes]:
        try:
            for url in remote.files:
                yield from self._api.lines(url)
        except Refused as refused:
            if refused.reply.status != 404 or self._is_past_keeping():
                raise
            raise Incomplete("it has ended, but a file of its results is not there") from None

    def _results(self, remote: Remote) -> Iterator[list[tuple[int, batches.ReadReceipt]]]:
        """A few at a time. Those that say that a request never ran come last, in case another line has its answer."""
        read: dict[int, bool] = {}  # each job that has a reply, and whether that is a success
        some, size, never_ran = [], 0, {}
        for raw in filter(bytes.strip, self._lines(remote)):
            line = read_line(self._priced, raw)
            if not line.key and not raw.rstrip().endswith(b"}") and len(raw) < _BYTES_AT_ONCE:
                raise Unreadable("its results came cut short, or are not JSON lines")
            if (job := job_of(line.key, self._id)) is None:
                continue
            if line.reply is None:
                never_ran[job] = self._reading(line, raw)
                continue
            read[job] = read.get(job) or line.reply.status < 300
            some.append((job, self._reading(line, raw)))
            if len(some) >= _AT_ONCE or (size := size + len(raw)) >= _BYTES_AT_ONCE:
                yield some
                some, size = [], 0
        yield from chunks(some, _AT_ONCE)
        # OpenAI has counted errors as completed, so a reply for every call is enough.
        if (successes := sum(read.values())) < remote.successes and len(read) < self._batch.calls:
            lack = f"it has ended, but its results hold {successes:,} of its {remote.successes:,} answers"
            raise Incomplete(lack, never_ran)
        yield from chunks(never_ran.items(), _AT_ONCE)

    def _delete(self, urls: list[str]) -> None:
        """What is left after a few tries expires."""
        retrying = Retrying(
            retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(0.25), reraise=True
        )
        for url in urls:
            try:
                retrying(self._api.send, "DELETE", url, timeout=_SECONDS_TO_DELETE)
            except (Refused, *NO_ANSWER) as error:
                if not (isinstance(error, Refused) and error.reply.status == 404):
                    log.warning("%s could not be deleted (%s), so the provider keeps it.", url, described(error))

    def wait_for_results(self, since: float | None, why: Incomplete) -> float | None:
        """Returns since when they have been awaited, or None once the model's timeout has ended the wait."""
        if since is None or self._now - since <= self._priced.timeout:
            return since or self._now
        if self._batch.cancelling or self._is_past_keeping():
            for some in chunks(why.never_ran.items(), _AT_ONCE):
                self._do(batches.record_results, some)
            self._do(batches.close, "its batch ended, and the provider never gave its result")
        else:
            remedy = "Resume later to collect them, or give them up with `stop --cancel`."
            self._do(batches.park, f"its batch {self._batch.provider_id} is still open: {why}", remedy)
        return None

    def _is_past_keeping(self) -> bool:
        return self._now - seconds_of(self._batch.sealed_at) > days_kept(self._priced) * 86400

    def _no_access(self, status: int) -> None:
        if status in (404, 410) and self._is_past_keeping():
            self._do(batches.close, "the results of its batch are no longer kept by the provider")
            return
        reason = f"HTTP {status} for its batch {self._batch.provider_id or self._id}"
        self._do(batches.park, reason, "Use a key of the account and project that made the batch, then resume.")


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, Refused):
        return error.reply.status == 429 or error.reply.status >= 500
    return isinstance(error, NO_ANSWER)


def described(error: BaseException) -> str:
    if isinstance(error, Refused):
        return f"HTTP {error.reply.status}"
    return str(error) if isinstance(error, Unreadable) else type(error).__name__
