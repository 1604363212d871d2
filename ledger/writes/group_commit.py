"""Group commit: the writers in one process share a transaction, and so an fsync. Readers share a snapshot."""

import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..run_state import Rows, RunState
from ..states import CallState
from ..storage.database import LedgerUnavailable
from ..store import Ledger

T = TypeVar("T")

_LARGEST_GROUP = 100  # a larger one would hold back its first calls until all of a burst of replies was recorded
_MOST_JOBS_CACHED = 3000


@dataclass(slots=True)
class _Operation:
    run: str
    apply: Callable[[RunState], Any]
    job: int | None
    is_write: bool
    result: Any = None
    error: Exception | None = None
    done: threading.Lock = field(default_factory=threading.Lock)


class Committer:
    def __init__(self, ledger: Ledger, on_commit: Callable[[], None] = lambda: None) -> None:
        self._ledger = ledger
        self._on_commit = on_commit
        self._waiting: queue.SimpleQueue[_Operation] = queue.SimpleQueue()
        # Rows change only with the chain, so they hold until another process appends to it.
        self._cached: dict[str, tuple[str, Rows]] = {}
        threading.Thread(target=self._serve, name="committer", daemon=True).start()

    def write(self, run: str, operation: Callable[[RunState], T], job: int | None = None) -> T:
        """Returns once the operation is durable. It may be run more than once, so it must change only the run.

        `job` says what it will read, so that a group can read everything at once.
        """
        return self._submit(_Operation(run, operation, job, is_write=True))

    def read(self, run: str, operation: Callable[[RunState], T], job: int | None = None) -> T:
        """On a snapshot, with no lock. `job` has its calls and their prompts read ahead."""
        return self._submit(_Operation(run, operation, job, is_write=False))

    def _submit(self, operation: _Operation) -> Any:
        operation.done.acquire()
        self._waiting.put(operation)
        operation.done.acquire()
        if operation.error is not None:
            raise operation.error
        return operation.result

    def _serve(self) -> None:
        while True:
            operations = [self._waiting.get()]
            while len(operations) < _LARGEST_GROUP and not self._waiting.empty():
                operations.append(self._waiting.get())
            self._run_groups(operations)

    def _run_groups(self, operations: list[_Operation]) -> None:
        groups: dict[tuple[str, bool], list[_Operation]] = {}
        for each in operations:
            groups.setdefault((each.run, each.is_write), []).append(each)
        for group in groups.values():
            self._run(group)
            for each in group:
                each.done.release()
        if any(each.is_write for each in operations):
            self._on_commit()

    def _run(self, group: list[_Operation]) -> None:
        first, jobs = group[0], [each.job for each in group if each.job is not None]
        try:
            with self._ledger.write(first.run) if first.is_write else self._ledger.read(first.run) as state:
                if (cached := self._cached.pop(first.run, None)) and cached[0] == state.run.head:
                    state.rows = cached[1]
                _read_ahead(state, jobs, first.is_write)
                for each in group:
                    each.result = each.apply(state)
                rows = state.rows
            if len(rows.calls) <= _MOST_JOBS_CACHED:
                self._cached = {first.run: (state.run.head, rows)}
        except LedgerUnavailable as unavailable:
            for each in group:
                each.error = type(unavailable)(str(unavailable))
        except Exception as error:
            if len(group) == 1:
                first.error = error
                return
            # One write's data was refused, and must not take the others with it.
            for each in group:
                self._run([each])


def _read_ahead(state: RunState, jobs: list[int], is_write: bool) -> None:
    state.load_calls(jobs)
    waiting = [call for job in jobs for call in state.calls(job).values() if call.state == CallState.WAITING]
    if is_write:
        state.load(jobs)
        state.load_cases(call.job for call in waiting)
    else:
        state.load_blobs(call.prompt or "" for call in waiting)
