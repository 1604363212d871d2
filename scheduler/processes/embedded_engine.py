"""The embedded engine: one run's scheduler, worker and grading consumer, in a process of their own.

It is given its run, and the run's lock, over a socket. Its parent may then say "drain" or "abandon". If the socket
closes the parent is dead, and the engine drains. Log lines go back the same way.
"""

import json
import logging
import os
import socket
import time
from contextlib import suppress
from functools import partial
from typing import Any

import gevent
from gevent.event import Event

from ...common.errors import STOPPED_EARLY, GridledgerError
from ...common.secrets import secret_values
from ...grading.grade_task import Grading
from ...grading.grader_process import GraderProcess
from ...ledger.lane_counts import may_be_called
from ...ledger.liveness import run_lock
from ...ledger.storage.outage import Outage
from ...ledger.writes import run_control
from ...ledger.writes.group_commit import Committer
from ...worker.call_task import Worker
from ...worker.lane_slots import LaneSlots
from ...worker.lease import Lease
from ...worker.step_task import Stepping
from ...worker.tools.runner import ToolRunner
from ..loop import Scheduler, Slots
from ..queue.celery_app import BATCH, CALL, EMBEDDED, GRADE, STEP, Consumer, Publisher
from .gevent_setup import open_ledger, slots_within_file_limit
from .logs import PassOn, Scrubbing, log_to
from .signals import Interrupts

log = logging.getLogger(__name__)

_SECONDS_TO_WAIT_FOR_THE_LEDGER = 60
_GRADER_SLOTS = max(2, min(4, (os.cpu_count() or 2) // 2))
_MOST_TOOLS_AT_ONCE = 16  # each in a process of its own
_SLOTS_OF_AN_AGENT = 3  # for the pipes and sockets of its program
_STEP_SLOTS = 64  # messages in hand, each of which lasts as long as its slowest tool


class Engine:
    def __init__(self, orders: dict[str, Any], channel: socket.socket) -> None:
        self._run: str = orders["run"]
        self._channel = channel
        self._changed = Event()
        self.interrupts = Interrupts(lambda: gevent.get_hub().loop.run_callback_threadsafe(self._changed.set))
        self._drain_for: str | None = None
        self._told_to_abandon = False
        self._outage = Outage()
        self._ledger = open_ledger(orders["db"])
        run_lock.join(self._ledger.database, self._run)
        env = orders["env"]
        with self._ledger.read(self._run) as state:
            models = [state.model(lane) for lane in state.lanes.values() if may_be_called(state, lane)]
            run_id, self._run_uid, has_views = state.run.id, state.run.uid, bool(state.views)
            has_batches, has_steps = bool(state.open_batches()), state.has_steps
        wanted = sum(
            model.concurrency + (_SLOTS_OF_AN_AGENT * model.agent.processes if model.agent else 0) for model in models
        )
        slots = Slots(slots_within_file_limit(wanted), _GRADER_SLOTS)
        self._scheduler = Scheduler(
            self._ledger, Publisher(EMBEDDED), self._outage, self._run, slots, started_at=orders["started_at"]
        )
        self._committer = Committer(self._ledger, self._scheduler.wake)
        keys, write = orders["key_variables"], self._committer.write
        self._grading = Grading(self._ledger, write, partial(GraderProcess, env, keys))
        new_tool_runner = partial(ToolRunner, env, keys)
        self._stepping = Stepping(self._ledger, write, new_tool_runner, _MOST_TOOLS_AT_ONCE)
        if has_views:
            self._grading.warm_up()
        if any(model.runs_tools for model in models):
            self._stepping.warm_up()
        self._lease = Lease(self._ledger.database, "embedded", slots.calling, run_id)
        self._worker = Worker(self._ledger, self._committer, self._outage, self._lease, env, slots=LaneSlots())
        self._consumers = [
            # A task that waits to retry holds a slot but no connection.
            Consumer(EMBEDDED, CALL, self._worker.call_task, 2 * slots.calling + 8),
            Consumer(EMBEDDED, GRADE, self._grading.task, slots.grading),
        ]
        if has_steps:
            self._consumers.append(Consumer(EMBEDDED, STEP, self._stepping.task, _STEP_SLOTS))
        if has_batches or any(model.batch for model in models):
            from ...worker.batches.batch_task import SLOTS, Batching

            self._consumers.append(Consumer(EMBEDDED, BATCH, Batching(self._worker).batch_task, SLOTS))

    def serve(self) -> int:
        gevent.spawn(self._obey_parent)
        scheduling = gevent.spawn(self._schedule)
        scheduling.link(lambda _: self._changed.set())
        ledger_is_lost = False
        while not scheduling.ready() and not ledger_is_lost:
            self._changed.clear()
            self._follow_orders()
            ledger_is_lost = self._must_leave_without_the_ledger()
            if not ledger_is_lost:
                self._changed.wait(1 if self._outage.reason is None else 0.1)
        self._grading.close()
        self._stepping.close()
        if ledger_is_lost:
            self._explain_leaving()
        else:
            self._lease.end()
        if self.interrupts.first is not None:
            return 128 + self.interrupts.first
        return STOPPED_EARLY if ledger_is_lost or self._drain_for == "fault" else 0

    def _schedule(self) -> None:
        try:
            self._scheduler.serve()
        except Exception:
            log.exception("The scheduler failed. Waiting for the open calls; the run can then be resumed.")
            self._drain("fault")
        self._worker.drain()
        while self._worker.unrecorded or self._worker.batches_in_hand or self._worker.agents_in_hand:
            time.sleep(0.01)

    def _obey_parent(self) -> None:
        with suppress(OSError):
            while order := self._channel.recv(64):
                self._drain("signal")
                self._told_to_abandon |= b"abandon" in order
                self._changed.set()
        self._drain("parent")

    def _follow_orders(self) -> None:
        if self.interrupts.first is not None:
            self._drain("signal")
        if not all(consumer.is_alive() for consumer in self._consumers):
            self._drain("fault")
        if (self._told_to_abandon or self.interrupts.insisted) and self._worker.abandoned_at is None:
            log.warning("Abandoning %d open calls. They may still be billed.", self._worker.replies_at_risk())
            self._worker.abandon()

    def _drain(self, reason: str) -> None:
        if self._drain_for is None:
            self._drain_for = reason
            self._worker.drain()
            write = partial(self._committer.write, self._run, partial(run_control.drain, reason=reason))
            gevent.spawn(self._outage.wait_out, write)

    def _must_leave_without_the_ledger(self) -> bool:
        patience = _SECONDS_TO_WAIT_FOR_THE_LEDGER if self._drain_for is None and not self._outage.is_final else 0
        if self._outage.reason is None:
            return False
        self._worker.receipts.check_spool()
        return self._worker.may_leave_unrecorded(patience)

    def _explain_leaving(self) -> None:
        if not self._outage.is_final:  # the command explains a ledger that is gone, to the Python API's caller too
            spooled = self._worker.spool.describe(self._run_uid)
            log.error("%s%s", self._outage.reason, spooled and f" {spooled}, and are recorded when the run resumes.")
        if at_risk := self._worker.replies_at_risk():
            log.error("%d replies could be written nowhere, and are lost.", at_risk)


def main(_role: str, descriptor: str) -> int:
    channel = socket.socket(fileno=int(descriptor))
    orders = _receive_orders(channel)
    if orders is None:
        return 0
    handler = PassOn(partial(_tell_parent, channel))
    handler.setFormatter(Scrubbing(secret_values(orders["env"], orders["key_variables"])))
    log_to(handler)
    try:
        engine = Engine(orders, channel)
    except GridledgerError as error:
        log.error("%s", error)
        return STOPPED_EARLY
    engine.interrupts.catch()
    return engine.serve()


def _tell_parent(channel: socket.socket, line: str) -> None:
    with suppress(OSError):  # a parent that is dead or not reading must never hold up a call
        os.write(channel.fileno(), json.dumps(line).encode() + b"\n")


def _receive_orders(channel: socket.socket) -> dict[str, Any] | None:
    """The lock comes with the first byte, and stays open for the life of the process."""
    length, locks, _, _ = socket.recv_fds(channel, 8, 1)
    if not locks:
        return None
    os.set_inheritable(locks[0], False)
    data, size = b"", int.from_bytes(length)
    while len(data) < size:
        if not (more := channel.recv(size - len(data))):
            return None
        data += more
    return json.loads(data)
