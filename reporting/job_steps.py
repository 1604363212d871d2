"""What was said in each step of a job, and what the step cost."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ..common import exact_json
from ..common.job_state import StoredState
from ..common.usd import usd_text
from ..config.case import Message, content_text
from ..ledger.agent_history import calls_in, last_said, tool_calls_of
from ..ledger.queries.job_records import JobRecord
from ..ledger.receipt import ANSWERS
from ..ledger.run_state import RunState
from ..ledger.states import Role
from ..ledger.tables import Attempt
from ..ledger.transcript import answer_of, state_of
from ..ledger.view_judges import verdicts_of
from ..result_types import Step, StepToolCall
from .job_score import cost_of

Tries = tuple[Attempt, list[Attempt]]


@dataclass(frozen=True, slots=True)
class Conversation:
    sent: list[Message]  # the latest prompt for the model under test
    steps: int  # how many of that model's replies it holds

    def after(self, step: int) -> list[Message]:
        """The tools' results, or the user's turn, that followed the model's reply of this index."""
        if not 0 <= step < self.steps:
            return []
        replies = [index for index, message in enumerate(self.sent) if message["role"] == "assistant"]
        first, end = [*replies[-self.steps :], len(self.sent)][step : step + 2]
        return self.sent[first + 1 : end]


def conversation_lanes(state: RunState) -> set[int]:
    """The lanes with tools, turns or a simulated user."""
    return {number for number, lane in state.tested.items() if state.model(lane).converses}


def conversations(state: RunState, records: Sequence[JobRecord]) -> list[Conversation]:
    return [
        Conversation([each for each in prompt if "later" not in each], record.own_calls_before(step))
        for record, (prompt, step) in zip(records, _latest_prompts(state, records), strict=True)
    ]


def last_states(state: RunState, records: Sequence[JobRecord]) -> dict[int, StoredState]:
    """By job, for those that have one."""
    lanes = {number for number, lane in state.tested.items() if state.model(lane).has_state}
    records = [record for record in records if record.lane.number in lanes]
    read = cache(lambda sha256: state.read_blobs([sha256])[sha256])
    found = (state_of(read, prompt) for prompt, _ in _latest_prompts(state, records))
    return {record.job.number: each for record, each in zip(records, found, strict=True) if each}


def _latest_prompts(state: RunState, records: Sequence[JobRecord]) -> list[tuple[list[Message], int]]:
    """With their steps. Each prompt holds the ones before it, so only a job's latest is read."""
    state.load_calls(each.job.number for each in records if each.job.step and each.job.outcome not in ANSWERS)
    latest = [_latest_prompt(state, record) for record in records]
    stored = state.read_blobs(sha256 for sha256, _ in latest)
    return [(exact_json.loads(stored[sha256]) if sha256 else [], step) for sha256, step in latest]


def _latest_prompt(state: RunState, record: JobRecord) -> tuple[str | None, int]:
    job, attempt = record.job, record.attempt
    if attempt and (job.outcome in ANSWERS or (job.step and state.latest_call(job).role != Role.SUBJECT)):
        return attempt.prompt or job.prompt, attempt.step
    return state.latest_call(job).prompt if job.step else job.prompt, job.step


def _tries_by_step(record: JobRecord) -> list[Tries]:
    """For each step, the attempt that answered it or else the latest, and all its attempts. The judges' come last."""
    steps: dict[tuple[bool, int, int], list[Attempt]] = {}
    for attempt in record.attempts:
        is_unused = attempt.role == Role.AGENT and attempt.origin == "reused" and not attempt.continued
        if attempt.role == Role.PROGRAM or is_unused:
            continue  # no call, or one that the agent did not ask for
        steps.setdefault((attempt.role == Role.JUDGE, attempt.step, attempt.lane), []).append(attempt)
    counted = {each.id for each in record.answers}.union(*map(verdicts_of, record.grades.values()))
    return [
        (max(tries, key=lambda each: (each.id in counted, each.result in ANSWERS, each.request_seq)), tries)
        for _, tries in sorted(steps.items())
    ]


def transcripts(state: RunState, records: Sequence[JobRecord]) -> dict[int, list[Step]]:
    """By job, for those that have called a judge, or a model with tools, turns or an agent."""
    lanes = conversation_lanes(state) | state.judges.keys() | {lane.number for lane in state.agents}
    records = [record for record in records if any(each.lane in lanes for each in record.attempts)] if lanes else []
    stored = state.read_blobs(
        sha256
        for record in records
        for each in record.attempts
        for sha256 in (each.text_sha256, each.thinking_sha256, each.message_sha256)
    )
    talks = conversations(state, records)
    found = {
        record.job.number: [_step(state, record, talk, stored, step) for step in _tries_by_step(record)]
        for record, talk in zip(records, talks, strict=True)
    }
    for record in records:
        if calls := calls_in(record.attempts):
            _add_what_the_agent_sent(state, calls, found[record.job.number], stored)
    return found


def _add_what_the_agent_sent(
    state: RunState, calls: list[Attempt], steps: list[Step], stored: dict[str, bytes]
) -> None:
    blobs = ChainMap(state.read_blobs(each.request_sha256 for each in calls), stored)
    made = tool_calls_of(blobs.__getitem__, calls)
    by_attempt = {each: step for step in steps for each in step["attempts"]}
    for call in calls:
        if step := by_attempt.get(call.id):
            step["turn"] = last_said(blobs[call.request_sha256 or ""])
            step["tool_calls"] = [StepToolCall(**each, state_changes=[]) for each in made[call.id]]


def _step(state: RunState, record: JobRecord, talk: Conversation, stored: dict[str, bytes], step: Tries) -> Step:
    call, tries = step
    answer, cost, lane = answer_of(stored.__getitem__, call), cost_of(tries), state.lanes.get(call.lane)
    index = record.own_calls_before(call.step)
    results = iter(talk.after(index) if call.continued else ())
    before = talk.after(index - 1) if call.role == Role.SUBJECT else []
    judged = {number for number, grade in record.grades.items() if call.id in verdicts_of(grade)}
    return {
        "by": lane.name if lane else f"a {call.role} that is not in the ledger",
        "is_judge": call.role == Role.JUDGE,
        "is_user": call.role == Role.USER,
        "views": [view.name for view in state.views if view.number in judged],
        "turn": next((content_text(each["content"]) for each in before if each["role"] != "tool"), None),
        "result": call.result,
        "text": answer["content"] if call.text_sha256 else None,
        "thinking": call.thinking_sha256 and exact_json.decode_text(stored[call.thinking_sha256]),
        "tool_calls": [
            _tool_call(each["name"], each["arguments"], next(results, None)) for each in answer.get("tool_calls", ())
        ],
        "error": call.error,
        "attempts": [each.id for each in tries],
        "origin": call.origin,
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "seconds": None if call.millis is None else call.millis / 1000,
        "cost_usd": usd_text(cost.known_pico) if cost.is_whole else None,
        "known_usd": usd_text(cost.known_pico),
    }


def _tool_call(name: str, arguments: object, result: Message | None) -> StepToolCall:
    return {
        "name": name,
        "arguments": arguments,
        "result": None if result is None else result["content"],
        "is_error": result is not None and "is_error" in result,
        "state_changes": exact_json.loads(result.get("state_changes", "[]")) if result else [],
    }
