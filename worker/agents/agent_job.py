"""An agent's job: launches its program, takes each request through the worker's one path, and records how it ended.

A request that cannot be sent is never answered with an error that the program could take for the model's. It waits,
or the program is ended.
"""

import logging
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from gevent.event import Event
from gevent.pool import Group

from ...common import awake_clock, exact_json
from ...common.display_text import counted
from ...common.secrets import SHORTEST_IN_ANSWERS, SHORTEST_IN_ERRORS, all_secrets, bare_key, scrub, scrub_text
from ...common.usd import usd_text
from ...config.specs import Api, ModelSpec
from ...ledger.chain import digest, storable
from ...ledger.job_numbers import repeat_of
from ...ledger.lane_counts import count_jobs
from ...ledger.receipt import ANSWERS, FAILURES, STEP_ANSWERS, Receipt, Result
from ...ledger.run_state import RunState
from ...ledger.states import Role
from ...ledger.storage.row_io import new_row
from ...ledger.store import NoSuchRun
from ...ledger.tables import Attempt, Call
from ...ledger.writes.admission import AgentBlocked, FromAgent, Request, agent_blocked_reason, reserved_for
from ...ledger.writes.agents import Exit, launch, record_exit
from . import requests
from .program import Program, changed_file, environment
from .proxy import Proxy
from .recording import REPLAYED_TOO_FAST, Recording
from .reply import Reply
from .requests import Body, Refusal

if TYPE_CHECKING:
    from ..call_task import Worker

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2  # for what another process may have changed
_SECONDS_FOR_OTHER_BRANCHES = 3.0  # of a program with calls at once, to ask for their recorded replies
_BASES_KEPT = 4  # an agent may take turns between a few conversations
_LONGEST_CHAIN = 200  # of requests that are each stored as a change to another
_MOST_KINDS_OF_REFUSAL = 20
_SHORT_OF_MONEY = ("max_usd", "budget")
_ANY_MODEL = "model-under-test"
_REASK = "`resume --reask lost` pays for the rest"


class Agents:
    """A worker's agents."""

    def __init__(self, worker: "Worker", env: Mapping[str, str]) -> None:
        self.worker, self.env = worker, env
        self._moved = Event()

    @cached_property
    def proxy(self) -> Proxy:
        return Proxy()

    def run(self, run: str, request: Request) -> None:
        worker, job, attempt_id = self.worker, request.call.job, self.worker.new_attempt_id()
        worker.agents_in_hand += 1
        try:
            if worker.commit(run, partial(launch, request=request, attempt_id=attempt_id, worker=worker.id), job):
                try:
                    end = AgentJob(self, run, request, attempt_id).run()
                except Exception as error:  # else the job would be held for as long as this worker lives
                    log.exception("The agent of job %d of %s failed.", job, run)
                    why = f"the agent could not be run: {getattr(error, 'strerror', type(error).__name__)}"
                    end = Exit(Result.INTERRUPTED, why, "See the log, then resume.")
                worker.commit(run, partial(record_exit, job=job, attempt_id=attempt_id, end=end), job)
        finally:
            worker.agents_in_hand -= 1

    def note_movement(self) -> None:
        moved, self._moved = self._moved, Event()
        moved.set()

    def wait(self, seconds: float = _POLL_SECONDS) -> None:
        """Until a call of this worker ends, at the latest."""
        self._moved.wait(min(seconds, _POLL_SECONDS))


class _Target(NamedTuple):
    lane: int
    model: ModelSpec
    model_sha256: str


class _Asked(NamedTuple):
    api: Api
    name: str
    body: Body
    beta: str | None


class AgentJob:
    def __init__(self, agents: Agents, run: str, launched: Request, attempt_id: str) -> None:
        assert launched.model.agent is not None
        self._agents, self._worker, self._run, self._launched = agents, agents.worker, run, launched
        self._job, self._attempt_id, self._agent = launched.call.job, attempt_id, launched.model.agent
        self._own_name = _ANY_MODEL if launched.model.model in self._agent.also else launched.model.model
        self.targets, self._key_variables, attempts = self._worker.read(run, self._read, self._job)
        self._recording = Recording(attempts)
        self._step = self._recording.last_step
        self._used: set[int] = set()
        self._latest: dict[str, Reply] = {}  # by the request's identity
        self._replayed: set[str] = set()  # identities
        self._calls = Group()
        self._held_up: dict[Reply, Request | None] = {}  # those that had to wait, with the request while it is unsent
        self._bases: deque[tuple[bytes, str, int]] = deque(maxlen=_BASES_KEPT)  # each with its hash and its depth
        self._carried_pico = self._reasoning_tokens = self._repeats = 0
        self._refused: Counter[str] = Counter()
        self._replayed_at = self._waiting_since = self._waited = 0.0
        self._waiting = 0  # requests
        self._ending: Exit | None = None
        self._program: Program | None = None
        self._has_exited = self._was_scrubbed = False

    def _read(self, state: RunState) -> tuple[dict[str, _Target], list[str], list[Attempt]]:
        own = state.lane(self._job)
        lanes = dict.fromkeys(filter(None, (self._own_name, self._agent.replace)), own) | state.also_lanes(own)
        targets = {
            name: _Target(lane.number, state.model(lane).for_repeat(repeat_of(self._job)), lane.spec)
            for name, lane in lanes.items()
        }
        return targets, state.key_variables(), [*map(copy, state.attempts(self._job).values())]

    def run(self) -> Exit:
        if changed := changed_file(self._agent):
            remedy = "Put it back, then resume; or run the grid with --fork."
            return Exit(Result.INTERRUPTED, f"{changed} is not as it was when the run was planned", remedy)
        proxy, started = self._agents.proxy, awake_clock.now()
        try:
            with proxy.serving(self) as token:
                self._secrets = [token, *all_secrets(self._agents.env, self._key_variables)]
                env = environment(self._agents.env, self._key_variables, proxy.origin, token, self._own_name)
                with Program(self._agent, env, self._launched.body, self._secrets) as self._program:
                    end = self._watch(self._program, started)
        finally:
            self._has_exited = True
            self._agents.note_movement()
            self._calls.join()  # a call goes on, and is recorded, without its program
        # It may have caught its client's timeout and answered, and the call may have been made since.
        if self._ending is None and (given_up := [each for each in self._held_up if not each.was_begun]):
            end = replace(self._ending_for(given_up), seconds=end.seconds)
        if end.result == Result.TRUNCATED:
            end.text = self._program.stdout()
        end.scrubbed |= self._was_scrubbed
        end.used = frozenset(self._used)
        end.log = {"stderr": self._program.stderr(), "refused": dict(self._refused), "repeats": self._repeats}
        return end

    def _ending_for(self, given_up: list[Reply]) -> Exit:
        """A request that can never be sent ends it as if the program had waited, or it would be launched for ever."""
        for request in filter(None, map(self._held_up.get, given_up)):
            reason, may_pass, _, pico = self._worker.read(self._run, partial(_blocked, request), self._job)
            if reason in _SHORT_OF_MONEY and not may_pass:
                return self._short_of_money(request, reason, pico)
        return Exit(Result.INTERRUPTED, "the agent gave up on a call that had to wait for money or a limit")

    def _short_of_money(self, request: Request, reason: str, pico: int) -> Exit:
        if reason == "budget":
            short_of = request.call.input_bound, pico
            return Exit(Result.INTERRUPTED, "no money is left for its next call", short_of=short_of)
        cap = f"the agent's max_usd of US$ {self._agent.max_usd}"
        why = f"its next call could cost US$ {usd_text(pico)}, and so pass {cap}"
        if self._worker.read(self._run, partial(_has_made_no_call, self._job), self._job):
            return Exit(Result.INTERRUPTED, why, "Raise `max_usd` or lower `max_tokens`, and run the grid again.")
        return Exit(Result.TRUNCATED, why)

    def _watch(self, program: Program, started: float) -> Exit:
        timeout = self._launched.model.timeout
        while not program.has_ended(_POLL_SECONDS / 2):
            now = awake_clock.now()  # which must be read this often
            if self._worker.abandoned_at is not None:
                self._end(Exit(Result.INTERRUPTED, "the agent was abandoned"))
            elif (self._waiting_since if self._waiting else now) - started - self._waited > timeout:
                why = f"the agent ran for over the timeout of {timeout:g} s, not counting its waits for replies"
                self._end(Exit(Result.TIMEOUT, why))
        end = self._ending or program.outcome()
        if self._ending is None and self._worker.is_draining and program.was_signalled():
            end = Exit(Result.INTERRUPTED, "the agent was stopped along with its worker")
        end.seconds, self._has_exited = awake_clock.now() - started, True
        return end

    def _end(self, ending: Exit) -> None:
        if not self._is_over() and self._program:
            self._ending = ending
            self._program.kill()
            self._agents.note_movement()

    def _is_over(self) -> bool:
        return self._ending is not None or self._has_exited

    def without_secrets(self, request: bytes) -> bytes:
        """A tool may have read one, as from `.env`, and requests are stored. The plain search is for speed."""
        found = [each for each in map(bare_key, self._secrets) if len(each) >= SHORTEST_IN_ANSWERS]
        if not (found := [each for each in found if exact_json.encode_text(each) in request]):
            return request
        self._was_scrubbed = True
        return scrub(request.decode("latin-1"), found).encode("latin-1")

    def note_refusal(self, refusal: Refusal) -> None:
        said = storable(scrub_text(str(refusal), self._secrets, SHORTEST_IN_ERRORS))
        if said in self._refused or len(self._refused) < _MOST_KINDS_OF_REFUSAL:
            self._refused[said] += 1

    def ask(self, api: Api, asked: Body, *, is_retry: bool, beta: str | None) -> Reply:
        """Raises Refusal. It never waits, so a repeat always finds the request that it repeats."""
        if not isinstance(name := asked.get("model"), str) or name not in self.targets:
            raise Refusal(
                f"The program asked for the model {str(name)[:100]!r}. Have it ask for the one in GRIDLEDGER_MODEL, "
                "or put that name under the agent's `replace` or `also`."
            )
        wanted = _Asked(api, name, asked, storable(beta, 500) if beta and api == "anthropic" else None)
        request = self._request(wanted, self._step + 1)
        assert request.agent is not None
        identity = request.agent.identity_sha256
        if earlier := self._repeated(identity, is_retry):
            self._repeats += not earlier.has_failed
            return earlier
        reply = Reply(api, self._worker.caller.keys(request.model))
        if identity in self._replayed and not (self._recording.has(identity) or self._recording.is_paced):
            # It may want a second answer, or have shared the first while that was open. Only the same timing can tell.
            self._end(Exit(Result.INTERRUPTED, REPLAYED_TOO_FAST))
        if len(self._used) >= self._agent.max_calls:
            self._end(Exit(Result.TRUNCATED, f"the agent asked for more than its max_calls of {self._agent.max_calls}"))
        if self._is_over():
            reply.fail(503, "The job has ended.")
            return reply
        self._latest[identity] = reply
        if self._recording.has(identity):
            call, is_binding = self._recording.take(identity)
            self._carried_pico += 0 if is_binding else call.cost_pico or call.elsewhere_pico or 0
            self._used.add(call.step)
            self._replayed.add(identity)
            if call.result in (None, Result.LOST) or (call.result in STEP_ANSWERS and not call.reply_sha256):
                # At once: a new request of another branch may be waiting only for this one to be taken.
                why = f"the agent asked again for call {call.step}, whose reply was lost. {_REASK}"
                self._end(Exit(Result.LOST, why))
                reply.fail(503, "The job has ended.")
                return reply
            due = awake_clock.now() + self._recording.seconds_open(call)
            self._calls.spawn(self._serve, reply, partial(self._replay, call, reply, due))
        else:
            self._step += 1
            self._used.add(self._step)
            self._calls.spawn(self._serve, reply, partial(self._call, wanted, request, reply))
        return reply

    def _repeated(self, identity: str, is_retry: bool) -> Reply | None:
        """The same request is a new call only once the program has had a good reply to it."""
        if (reply := self._latest.get(identity)) is None or is_retry or reply.has_failed:
            return reply
        # A quick replay brings together requests that were two calls.
        is_another = not reply.is_whole and self._recording.has(identity) and not self._recording.is_paced
        return None if reply.was_delivered or is_another else reply

    def _request(self, asked: _Asked, step: int) -> Request:
        lane, model, model_sha256 = self.targets[asked.name]
        model = requests.speaking(model, asked.api)
        body = requests.governed(model, asked.body)
        try:
            sent = exact_json.dump_bytes(body)
        except ValueError:
            raise Refusal("The request holds a number that JSON cannot, such as NaN.") from None
        bound = requests.input_bound(model, body, sent, self._reasoning_tokens)
        identity, pico = requests.identity(model, body), requests.cost_bound(model, body, bound)
        agent = FromAgent(self._attempt_id, identity, pico, self._carried_pico, self._base_for(sent)[0], asked.beta)
        model = requests.as_sent(model, body).model_copy(update={"headers": _with_beta(model.headers, asked.beta)})
        prompt = self._launched.call.prompt
        call = new_row(Call, job=self._job, step=step, lane=lane, role=Role.AGENT, prompt=prompt, input_bound=bound)
        return Request(call, model, model_sha256, self._launched.prompt, sent, sent, agent=agent)

    def _base_for(self, body: bytes) -> tuple[str | None, int]:
        """The stored request that it continues, or else the latest, and the depth that it then has."""
        usable = [each for each in reversed(self._bases) if each[2] < _LONGEST_CHAIN and each[0] != body]
        continued = (each for each in usable if body.startswith(memoryview(each[0])[: len(each[0]) * 3 // 4]))
        best = next(chain(continued, usable), None)
        return (best[1], best[2] + 1) if best else (None, 0)

    def _serve(self, reply: Reply, work: partial[None]) -> None:
        """The time that the program spends waiting here is not its own."""
        self._waiting_since = self._waiting_since if self._waiting else awake_clock.now()
        self._waiting += 1
        try:
            with suppress(NoSuchRun):
                work()
        except Exception as error:
            log.exception("A call of job %d of %s failed.", self._job, self._run)
            self._end(Exit(Result.INTERRUPTED, f"a fault in gridledger: {type(error).__name__}", "See the log."))
        finally:
            self._waiting -= 1
            self._waited += 0 if self._waiting else awake_clock.now() - self._waiting_since
            self._agents.note_movement()
            if not reply.is_whole:
                self._end(Exit(Result.INTERRUPTED, "the run is no longer in the ledger"))
                reply.fail(503, "The job has ended.")

    def _replay(self, call: Attempt, reply: Reply, due: float) -> None:
        self._replayed_at = max(self._replayed_at, due)
        while not self._is_over() and (left := due - awake_clock.now()) > 0:
            self._agents.wait(left)
        stored = self._worker.read(self._run, lambda state: state.read_blobs([call.reply_sha256]))
        self._reasoning_tokens += call.reasoning_tokens or call.output_tokens or 0
        self._finish(reply, call, stored.get(call.reply_sha256 or ""))

    def _finish(self, reply: Reply, call: Attempt | Receipt, raw: bytes | None) -> None:
        if call.result == Result.PROMPT_CUT:
            self._end(Exit(Result.PROMPT_CUT, call.error))
        else:
            reply.finish(call.result, call.status, raw, call.error)

    def _call(self, asked: _Asked, request: Request, reply: Reply) -> None:
        """Only a 429, and a request that never left, come round again."""
        if self._recording.unused:
            self._wait_for_replay()
            request = self._request(asked, request.call.step)
        while not self._is_over():
            if sent := self._worker.send(self._run, request, reply.receive if request.model.stream else None):
                receipt = sent[0]
                self._bases.append((request.body, digest(request.body), self._base_for(request.body)[1]))
                if receipt.result in (*STEP_ANSWERS, *FAILURES):
                    if usage := receipt.usage:
                        self._reasoning_tokens += usage.reasoning_tokens or usage.output_tokens
                    if self._worker.abandoned_at is not None:
                        self._end(Exit(Result.INTERRUPTED, "the agent was abandoned"))
                    if reply in self._held_up:
                        self._held_up[reply] = None
                    self._finish(reply, receipt, receipt.reply)
                    return
            else:
                self._agents.wait(_POLL_SECONDS / 10)  # this worker's lease may be what holds it up
            self._held_up[reply] = request
            request = self._wait_for_room(asked, request)

    def _wait_for_replay(self) -> None:
        """Nothing new is paid for while a recorded call has not been asked for."""
        since = awake_clock.now()
        while self._recording.unused and not self._is_over():
            if awake_clock.now() > max(since, self._replayed_at) + _SECONDS_FOR_OTHER_BRANCHES:
                left = counted(len(self._recording.unused), "recorded call")
                why = f"the agent started again and asked for something else, with {left} unused. {_REASK}"
                self._end(Exit(Result.LOST, why))
            self._agents.wait()

    def _wait_for_room(self, asked: _Asked, request: Request) -> Request:
        """A request that waits holds no money, and waits only for calls that are open, so none waits for ever."""
        while not self._is_over():
            reason, may_pass, seconds, pico = self._worker.read(self._run, partial(_blocked, request), self._job)
            if self._worker.is_draining or reason in ("not calling", "not launched"):
                self._end(Exit(Result.INTERRUPTED, "the run, its model or its worker was stopped"))
            elif reason == "amended":
                self.targets = self._worker.read(self._run, self._read, self._job)[0]
                return self._request(asked, request.call.step)
            elif reason in _SHORT_OF_MONEY and not may_pass:
                self._end(self._short_of_money(request, reason, pico))
            elif reason is None:
                break
            else:
                self._agents.wait(seconds if reason == "pace" else _POLL_SECONDS)
        return request


def _blocked(request: Request, state: RunState) -> tuple[AgentBlocked | None, bool, float, int]:
    """Why, whether it may pass once the open calls have ended, the seconds to wait, and its reservation."""
    reason, lane = agent_blocked_reason(state, request), state.lanes[request.call.lane]
    pico = reserved_for(state, request, request.call)
    if reason == "max_usd":
        own = state.attempts(request.call.job).values()
        may_pass = any(each.role == Role.AGENT and each.result is None for each in own)
    else:
        is_any_open = state.live_calls() > state.running_agents() or bool(state.cap and state.cap.returning_pico)
        may_pass = is_any_open and pico <= state.money_in_hand()
    return reason, may_pass, state.ready_at(lane) - state.now, pico


def _has_made_no_call(job: int, state: RunState) -> bool:
    """In any job. A `max_usd` that lets none be made would score them all 0, and can still be corrected."""
    own = state.lane(job)
    has_calls = any(lane.replies or lane.open for lane in (own, *state.also_lanes(own).values()))
    return not (has_calls or count_jobs(own, ANSWERS))


def _with_beta(headers: dict[str, str], beta: str | None) -> dict[str, str]:
    """The entry's own header is added to the program's."""
    if not beta or not (beta.isascii() and beta.isprintable()):
        return headers
    own = [value for name, value in headers.items() if name.lower() == "anthropic-beta"]
    others = {name: value for name, value in headers.items() if name.lower() != "anthropic-beta"}
    return others | {"anthropic-beta": ",".join([*own, beta])}
