"""Takes over one job's calls from another run, step by step, for as long as each request is identical."""

from copy import copy

from ...common import exact_json
from ...config.case import STATE_ROLE, setting_in
from ...config.specs import ModelSpec
from ...ledger import transcript
from ...ledger.agent_history import had_a_failed_call, used_replies
from ...ledger.chain import digest
from ...ledger.job_flow import Action, last_reply
from ...ledger.queries.job_records import JobRecord
from ...ledger.receipt import ANSWERS, STEP_ANSWERS, Result
from ...ledger.run_state import RunState
from ...ledger.states import Role
from ...ledger.tables import Attempt, Lane
from ...ledger.writes import plans, steps
from ...worker.providers.replies.read_receipt import Reply, read_receipt
from ...worker.providers.request_body import build_body, request_identity
from ...worker.tools.runner import would_give

_BYTES_BETWEEN_FLUSHES = 2**21  # of prompts, each of which is a whole conversation until it is saved


def body_of(state: RunState, record: JobRecord, step: Attempt | None = None) -> bytes:
    """An orphan's request was lost with its entry. But it is a job's answer only if it asked what the job asks."""
    lane, prompt = (state.lanes[step.lane], step.prompt) if step else (record.lane, None)
    return build_body(
        state.model(lane).for_repeat(record.repeat), exact_json.loads(state.blob(prompt or record.job.prompt or ""))
    )


class Adopter:
    def __init__(self, state: RunState, old: RunState) -> None:
        self._state, self._old = state, old
        self._is_bundle = old.sql is not state.sql
        self._unflushed = 0
        self.judges = {
            theirs.number: ours.number
            for theirs in old.judges.values()
            for ours in state.judges.values()
            if old.model(theirs).request_settings() == state.model(ours).request_settings()
        }

    def flush(self) -> None:
        self._state.flush()
        self._old.clear_cache()
        self._unflushed = 0

    def adopt_job(self, job: int, source: JobRecord) -> bool:
        """The two jobs' first requests are identical. Returns whether any answer was adopted."""
        for theirs in source.answers:
            ours = copy(theirs) if theirs.role == Role.USER else self._as_read_here(job, source, theirs)
            if not ours or (theirs.step and not self._reach(job, source, ours)):
                return theirs.step > 0
            self._adopt(job, source, ours, None)
        reply = self._reply(job)
        if reply and not reply.calls_to_run and isinstance(ending := transcript.what_follows(reply, []), Result):
            steps.add_turn(self._state, job, last_reply(self._state.job(job)) or "", ending)
        if self._state.job(job).outcome in ANSWERS:
            self.adopt_verdicts(job, source)
        return True

    def adopt_agent_job(self, job: int, source: JobRecord) -> bool:
        """Its replies, and its answer too if the program is the same. Returns whether any was adopted."""
        state, old, own, base = self._state, self._old, self._state.lane(job), None
        has_same_settings = state.model(own).request_settings() == old.model(source.lane).request_settings()
        is_same = has_same_settings and state.job(job).prompt == source.job.prompt
        calls = [each for each in used_replies(source.attempts) if each.reply_sha256 or is_same]
        taken = [(each, lane) for each in calls if (lane := self._lane_for(own, source, each))]
        for index, (call, lane) in enumerate(taken):
            self._copy_blobs(call, {call.request_sha256: base if index % 200 else None})
            plans.adopt_reused(state, job, old.run, call, call.request_sha256 or "", lane)
            base = call.request_sha256
        # A failure is not taken over, and without it nothing would show that the answer came after one.
        if is_whole := is_same and source.job.outcome in ANSWERS and not had_a_failed_call(source.attempts):
            assert source.attempt is not None
            self._copy_blobs(source.attempt, {source.attempt.request_sha256: state.job(job).prompt})
            plans.adopt_reused(state, job, old.run, source.attempt, source.attempt.request_sha256 or "", own)
            self.adopt_verdicts(job, source)
        self.flush()
        return is_whole or bool(taken)

    def _lane_for(self, own: Lane, source: JobRecord, call: Attempt) -> Lane | None:
        """The one that would be sent this request of an agent's."""
        if call.lane == source.lane.number:
            return own
        was = self._old.model(self._old.lanes[call.lane])
        named = (each for each in self._state.also_lanes(own).values() if each.name == was.name)
        return next((each for each in named if self._state.model(each).source() == was.source()), None)

    def adopt_verdicts(self, job: int, source: JobRecord) -> None:
        replies = (each for each in source.attempts if each.lane in self.judges and each.result == Result.ANSWERED)
        # One with no prompt is the reply of a judge that was since corrected.
        for attempt in {(each.lane, each.prompt): each for each in replies if each.prompt}.values():
            self._adopt(job, source, attempt, self.judges[attempt.lane])

    def _as_read_here(self, job: int, source: JobRecord, theirs: Attempt) -> Attempt | None:
        """What is kept of a reply, and whether a tool call ends the job, depend on settings that no request shows."""
        state, old, ours = self._state, self._old, copy(theirs)
        model = state.model(state.lane(job))
        if _reading_of(model) == _reading_of(old.model(source.lane)):
            return ours
        if not (theirs.reply_sha256 and theirs.status):
            return None
        read = read_receipt(model, Reply(theirs.status, body=old.blob(theirs.reply_sha256)))
        is_same = digest(exact_json.encode_text(read.text or "")) == theirs.text_sha256
        if read.result not in STEP_ANSWERS or not is_same:
            return None
        ours.result = str(read.result)
        ours.message_sha256 = read.message and state.put_blob(exact_json.encode_text(read.message))
        if ours.message_sha256:  # where `_copy_blobs` looks for it
            old.cache_blob(ours.message_sha256, state.blob(ours.message_sha256))
        return ours

    def _reply(self, job: int) -> transcript.Reply | None:
        """If the job waits for its next step."""
        state = self._state
        if state.job(job).next_action != Action.RUN_TOOLS:
            return None
        return transcript.reply_of(state.blob, state.model(state.lane(job)), state.job(job), state.attempts(job))

    def _reach(self, job: int, source: JobRecord, attempt: Attempt) -> bool:
        """Gives the job its next call, with the old run's tool results. Returns whether `attempt` answers that call."""
        state, old = self._state, self._old
        if (reply := self._reply(job)) is None:
            return False
        prompt = transcript.prompt_of(old.blob, source.job, attempt)
        results = transcript.results_in(prompt)
        is_same_job = setting_in(prompt, STATE_ROLE) == setting_in(reply.prompt, STATE_ROLE)
        if bool(results) != bool(reply.calls_to_run) or not would_give(
            reply.model, old.model(source.lane), results, is_same_job=is_same_job
        ):
            return False
        turn = transcript.what_follows(reply, results)
        steps.add_turn(state, job, last_reply(state.job(job)) or "", turn)
        if isinstance(turn, Result):
            return False
        self._unflushed += len(turn.prompt)
        call = state.latest_call(state.job(job))
        model = state.model(state.lanes[call.lane])
        is_other_user = call.role == Role.USER and model.source() != old.model(old.lanes[attempt.lane]).source()
        if call.role != attempt.role or is_other_user:
            return False
        body = build_body(model.for_repeat(source.repeat), exact_json.loads(turn.prompt))
        old.cache_blob(digest(body), body)  # which mostly saves reading theirs
        theirs = self._request(source, attempt)
        return theirs == body or request_identity(theirs) == request_identity(body)

    def _request(self, source: JobRecord, attempt: Attempt) -> bytes:
        return self._old.blob(attempt.request_sha256) if attempt.request_sha256 else body_of(self._old, source, attempt)

    def _adopt(self, job: int, source: JobRecord, attempt: Attempt, judge: int | None) -> None:
        state, own, request_sha256 = self._state, self._state.job(job), attempt.request_sha256
        if self._is_bundle or not request_sha256:
            body, call = self._request(source, attempt), state.latest_call(own)
            request_sha256 = state.put_blob(body, attempt.prompt) if judge else state.put_request(body, call)
        self._copy_blobs(attempt, {attempt.prompt: state.answer(own).prompt or own.prompt} if judge else {})
        lane = state.lanes[judge or state.latest_call(own).lane]
        if attempt.step and not judge:  # the scripted turns that are still to come may differ
            attempt.prompt = state.latest_call(own).prompt
        plans.adopt_reused(state, job, self._old.run, attempt, request_sha256, lane)
        if self._unflushed > _BYTES_BETWEEN_FLUSHES:
            self.flush()

    def _copy_blobs(self, attempt: Attempt, bases: dict[str | None, str | None]) -> None:
        """From a bundle, with these too. Each gets the base that a live call's has."""
        if self._is_bundle:
            own = dict.fromkeys(sha256 for name, sha256 in vars(attempt).items() if name.endswith("_sha256"))
            for sha256, base in (own | {attempt.reply_sha256: attempt.text_sha256} | bases).items():
                if sha256:
                    self._state.put_blob(self._old.blob(sha256), base)


def _reading_of(model: ModelSpec) -> object:
    return model.converses, model.has_tools, [bool(tool.function) for tool in model.tools]
