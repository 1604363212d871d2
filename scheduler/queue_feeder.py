"""Publishes a window of each lane's calls, and of the jobs to step and to grade. It remembers only that window."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..config.limits import MAX_JOBS
from ..ledger.chain import seconds_of
from ..ledger.forecast import FairShare
from ..ledger.job_flow import Action
from ..ledger.lane_counts import has_tools_to_run, has_work_for_graders
from ..ledger.queries.due_work import SpreadOrder, calls_to_make, jobs_due
from ..ledger.race.race import Race
from ..ledger.race.rule import Decision
from ..ledger.run_state import RunState
from ..ledger.states import Role
from ..ledger.storage.row_io import chunks
from ..ledger.tables import Lane
from ..ledger.writes import batches
from ..ledger.writes.admission import DryRun, blocked_reason
from ..ledger.writes.run_control import awaited_batches
from .first_writes import FirstWrites
from .prefetch import Prefetched, count_within_memory, prefetch_size
from .provider_turns import ProviderTurns, Shares
from .queue.celery_app import BATCH, CALL, GRADE, STEP

K = TypeVar("K")
Message = tuple[str, str, *tuple[Any, ...]]  # task, run, and the task's other arguments

_FIRST_REPUBLISH_SECONDS = 2.0
_LONGEST_REPUBLISH_SECONDS = 30.0
_JOBS_IN_A_MESSAGE = 100
# On a cluster a message fills one slot of one of several processes, so it holds little that may be slow.
_CALLS_IN_A_MESSAGE = {"embedded": 64, "cluster": 1}
_STEPS_IN_A_CLUSTERS_MESSAGE = 8
# One job's step or grade costs less than a message and a commit do, so while calls are open they wait for company.
_LINGER_SECONDS = 0.2
# Where no call waits for them, this many grades may wait until a burst of replies has passed.
_GRADES_LINGER_SECONDS, _MOST_GRADES_LINGERING = 1.0, 1000
# A batch may take a day, so it is worth a wait to make it one and not many.
_BATCH_LINGER_SECONDS = 60.0
_POLL_SECONDS = 1.0, 60.0  # a batch is polled after a tenth of its age, within these


@dataclass(slots=True)
class _Published:
    version: Hashable  # changes when a worker has dealt with the message
    again_at: float
    patience: float


class _Window:
    def __init__(self) -> None:
        self._published: dict[Hashable, _Published] = {}
        self.looked_at = -math.inf

    def take(self, key: Hashable, version: Hashable, now: float) -> bool:
        """Whether to publish it now: it is new, or nobody has claimed it for too long."""
        sent, patience = self._published.get(key), _FIRST_REPUBLISH_SECONDS
        if sent and sent.version == version:
            if sent.again_at > now:
                return False
            patience = min(2 * sent.patience, _LONGEST_REPUBLISH_SECONDS)
        self._published[key] = _Published(version, now + patience, patience)
        return True

    def keep_only(self, keys: Collection[Hashable]) -> None:
        self._published = {key: self._published[key] for key in keys if key in self._published}


@dataclass
class Feeding:
    messages: list[Message] = field(default_factory=list)
    wake_at: float = math.inf  # when a pause or a pace next lets something through

    def wake_by(self, when: float) -> None:
        self.wake_at = min(self.wake_at, when)


class Feeder:
    """One run's windows."""

    def __init__(self) -> None:
        self._windows: defaultdict[int | Action, _Window] = defaultdict(_Window)  # by lane for calls, else by action
        self._orders: dict[tuple[int, str | None], SpreadOrder] = {}  # by lane and start
        self._first_writes: defaultdict[int, FirstWrites] = defaultdict(FirstWrites)  # by lane
        self._prefetched: defaultdict[int, Prefetched] = defaultdict(Prefetched)  # by lane
        self._turns = ProviderTurns()
        self._gathering_since: dict[int, float] = {}  # by lane
        self._polls: dict[tuple[str, bool], float] = {}  # by batch, and whether it is to be cancelled: when next
        self.race: Race | None = None
        self._race_of: tuple[str, str | None] | None = None  # the plan, and the start

    def follow_race(self, state: RunState) -> list[Decision]:
        """Before `feed`. Returns those that must be recorded first."""
        if (key := (state.run.plan, state.run.started_at)) != self._race_of:
            self.race, self._race_of = Race.of(state), key
        return self.race.look(state) if self.race else []

    def feed(
        self, state: RunState, shares: Mapping[int, int], grader_slots: int, of_all: Shares | None = None
    ) -> Feeding:
        feeding = Feeding(wake_at=self._turns.look(state, of_all or {}, self.race))
        self._feed_lanes(state, shares, feeding)
        self._poll_batches(state, feeding)
        if grader_slots:
            self._feed_steps(state, grader_slots, feeding)
            self._feed_grades(state, grader_slots, feeding)
        return feeding

    def _feed_lanes(self, state: RunState, shares: Mapping[int, int], feeding: Feeding) -> None:
        """Where a lane does not use its turns at its provider, they are divided again. No call is published twice."""
        # When money is short, judges and simulated users come first, and then the lane that is furthest behind.
        lanes = sorted(state.lanes.values(), key=lambda lane: (lane.role == Role.SUBJECT, -lane.waiting))
        usable: dict[int, int] = {}
        while True:
            turns, ahead = self._turns.allowed(state, usable), DryRun(state)
            for lane in lanes:
                if lane.number in shares:
                    self._feed_lane(state, lane, shares[lane.number], turns.get(lane.number, MAX_JOBS), ahead, feeding)
            if not (short := {lane: ahead.calls(lane) for lane in turns if ahead.calls(lane) < turns[lane]}):
                return
            usable |= short

    def _feed_lane(self, state: RunState, lane: Lane, share: int, turns: int, ahead: DryRun, feeding: Feeding) -> None:
        """A dry run of admission, so that few messages are refused."""
        now, is_batched = state.now, state.model(lane).batch
        if is_batched:
            share = lane.open + (0 if self._is_gathering(state, lane, feeding) else batches.room(state, lane))
        room = min((share if is_batched else share + lane.batched) - state.slots_taken(lane), ahead.room(lane))
        prefetched, early = self._prefetched[lane.number], prefetch_size(state, lane, share)
        if early and (refill_at := prefetched.refill_at(lane, room, early, now)) > now:
            feeding.wake_by(refill_at)
            return
        if room + early <= 0:
            return
        if (ready_at := state.ready_at(lane, ahead.pacing)) > now:
            feeding.wake_by(ready_at)
            return
        if not (room := min(room + early, turns)):
            return
        window = self._windows[lane.number]
        if (key := (lane.number, state.run.started_at)) not in self._orders:
            self._orders[key] = SpreadOrder(state, lane)
        calls, until = self._first_writes[lane.number].not_waiting(
            state, lane, room, lambda most: calls_to_make(state, lane, most, self._orders[key], self.race)
        )
        feeding.wake_by(until)
        window.keep_only([(call.job, call.step) for call in calls])
        for count, (step, _, input_bound, _) in enumerate(calls):
            if reason := blocked_reason(state, lane, input_bound, step, ahead):
                feeding.wake_by(state.ready_at(lane, ahead.pacing) if reason == "pace" else math.inf)
                may_wait = early and reason == "lane full" and not FairShare(state, input_bound).may_run_short
                calls = calls[: count + (count_within_memory(calls[count:]) if may_wait else 0)]
                break
            ahead.admit(lane, input_bound, step)
        prefetched.note_published(lane, len(calls))
        due = [(job, step) for step, job, _, dispatches in calls if window.take((job, step), dispatches, now)]
        if not is_batched:
            size = _CALLS_IN_A_MESSAGE[state.run.driver or ""]
            feeding.messages += [(CALL, state.run.name, some) for some in chunks(due, size)]
        elif due:
            self._gathering_since.pop(lane.number, None)
            feeding.messages.append((BATCH, state.run.name, lane.number, due))

    def _is_gathering(self, state: RunState, lane: Lane, feeding: Feeding) -> bool:
        """Whether more steps, or more money, are about to come for the lane's next batch."""
        if not lane.waiting or not (lane.attempts or lane.role != Role.SUBJECT):
            return not lane.waiting
        until = self._gathering_since.setdefault(lane.number, state.now) + _BATCH_LINGER_SECONDS
        is_moving = (
            has_work_for_graders(state)
            or state.live_calls()
            or any(each.open < each.calls for each in awaited_batches(state))
            or any(
                each.parked is None and not state.model(each).batch and calls_to_make(state, each, 1, race=self.race)
                for each in state.lanes.values()
                if each.waiting
            )
        )
        if is_moving and state.now < until:
            feeding.wake_by(until)
            return True
        return False

    def _poll_batches(self, state: RunState, feeding: Feeding) -> None:
        polls, (soonest, latest) = {}, _POLL_SECONDS
        for batch in awaited_batches(state):
            key, sealed_at = (batch.id, batch.cancelling), seconds_of(batch.sealed_at)
            polls[key] = self._polls.get(key, min(sealed_at, state.now) + soonest)
            if polls[key] <= state.now:
                age = state.now - (seconds_of(state.run.updated_at) if batch.cancelling else sealed_at)
                polls[key] = state.now + min(max(age / 10, soonest), latest)
                feeding.messages.append((BATCH, state.run.name, batch.id))
            feeding.wake_by(polls[key])
        self._polls = polls

    def _feed_steps(self, state: RunState, slots: int, feeding: Feeding) -> None:
        lanes, size = [*filter(has_tools_to_run, state.lanes.values())], _JOBS_IN_A_MESSAGE
        if state.run.driver == "cluster":
            size = min(math.ceil(sum(lane.to_step for lane in lanes) / slots), _STEPS_IN_A_CLUSTERS_MESSAGE)
        due = self._jobs_to_publish(state, Action.RUN_TOOLS, lanes, slots, feeding)
        feeding.messages += [(STEP, state.run.name, jobs) for jobs in chunks(due, size)]

    def _feed_grades(self, state: RunState, slots: int, feeding: Feeding) -> None:
        lanes = [lane for lane in state.lanes.values() if lane.to_grade]
        due = self._jobs_to_publish(state, Action.GRADE, lanes, slots, feeding)
        feeding.messages += [(GRADE, state.run.name, jobs) for jobs in chunks(due, _JOBS_IN_A_MESSAGE)]

    def _jobs_to_publish(
        self, state: RunState, action: Action, lanes: list[Lane], slots: int, feeding: Feeding
    ) -> list[int]:
        window, now = self._windows[action], state.now
        if not lanes:
            return []
        is_urgent = state.has_steps or self.race or state.answers_to_grade() > _MOST_GRADES_LINGERING
        look_at = window.looked_at + (_LINGER_SECONDS if is_urgent else _GRADES_LINGER_SECONDS)
        if (state.live_calls() or feeding.messages) and now < look_at:
            feeding.wake_by(look_at)
            return []
        window.looked_at, share = now, math.ceil(2 * slots * _JOBS_IN_A_MESSAGE / len(lanes))
        steps = {job: step for lane in lanes for job, step in jobs_due(state, action, lane, share).items()}
        window.keep_only(steps)
        return [
            job for job, step in steps.items() if window.take(job, (state.run.plan, state.run.started_at, step), now)
        ]


def fair_shares(wants: Mapping[K, int], slots: int) -> dict[K, int]:
    """Equal shares, with what a lane does not want passed on to the others. While there is a slot, none gets 0."""
    shares: dict[K, int] = {}
    remaining = slots
    for served, (lane, want) in enumerate(sorted(wants.items(), key=lambda item: item[1])):
        shares[lane] = min(want, max(remaining // (len(wants) - served), min(1, slots)))
        remaining = max(0, remaining - shares[lane])
    return shares
