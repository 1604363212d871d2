"""A row for every planned job, as `export` writes them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..common.exact_json import decode_text, loads
from ..common.thinking import part_thinking
from ..common.usd import usd_text
from ..ledger.agent_history import used_replies
from ..ledger.queries.job_records import JobRecord
from ..ledger.receipt import ANSWERS, STEP_ANSWERS
from ..ledger.run_state import RunState
from ..ledger.states import Role
from ..ledger.storage.row_io import chunks, new_row
from ..ledger.tables import Attempt
from ..result_types import Row, Step, ToolCall
from .job_score import cost_in_role, is_perfect, job_cost, own_calls, score_job, seconds_of_calls, summed
from .job_steps import last_states, transcripts
from .near_misses.find import near_misses
from .totals.accumulators import NOT_FAILED
from .totals.case_walk import BLOBS_AT_ONCE, all_jobs, read_cases
from .totals.grader_metrics import read_detail

_NO_ATTEMPT = new_row(Attempt, origin=None)


def rows(
    state: RunState, lanes: Collection[int] = (), *, only_failed: bool = False, only_near_misses: bool = False
) -> Iterator[Row]:
    """By case, then model, then repeat."""
    chosen = (record for record in all_jobs(state, lanes) if not only_failed or _fell_short(state, record))
    found = (row for _, row in with_rows(state, chosen))
    return (row for row in found if not only_near_misses or any(row["near_miss"].values()))


def _fell_short(state: RunState, record: JobRecord) -> bool:
    """In the primary view. A job with no score yet has not."""
    if not state.views:
        return record.job.outcome not in NOT_FAILED
    score = score_job(state, record, state.views[0])
    return score.score is not None and not is_perfect(score)


def with_rows(state: RunState, records: Iterable[JobRecord]) -> Iterator[tuple[JobRecord, Row]]:
    for chunk in chunks(records, BLOBS_AT_ONCE):
        yield from zip(chunk, _rows_of(state, chunk), strict=True)


def _rows_of(state: RunState, records: Sequence[JobRecord]) -> Iterator[Row]:
    distinct = {record.case.number: record.case for record in records}
    cases = {row.number: case for row, case in read_cases(state, distinct.values())}
    attempts = [*map(_last_word, records)]
    scores = [{view.name: score_job(state, record, view) for view in state.reported_views} for record in records]
    texts = state.read_blobs(
        sha256 for each in attempts for sha256 in (each.text_sha256, each.thinking_sha256, each.data_sha256)
    )
    steps, missed = transcripts(state, records), near_misses(state, records)
    states = last_states(state, records)
    details = state.read_blobs(score.detail_sha256 for by_view in scores for score in by_view.values())
    metrics = {sha256: read_detail(stored)["metrics"] for sha256, stored in details.items()}
    for record, attempt, by_view in zip(records, attempts, scores, strict=True):
        job, case, cost, review = record.job, cases[record.case.number], job_cost(record), record.review
        known_usd, calls, transcript = usd_text(cost.known_pico), own_calls(record), steps.get(job.number)
        made = used_replies(record.attempts) if state.model(record.lane).agent else calls
        text, apart = (each and decode_text(texts[each]) for each in (attempt.text_sha256, attempt.thinking_sha256))
        yield {
            "model": record.lane.name,
            "case": case.id,
            "repeat": record.repeat,
            "outcome": job.outcome,
            "attempts": job.attempts,
            "reasked": job.reasked,
            "text": text,
            "finish_reason": attempt.finish_reason,
            "error": attempt.error,
            "generation_id": attempt.generation_id,
            "input_tokens": summed(calls, "input_tokens"),
            "output_tokens": summed(calls, "output_tokens"),
            "reasoning_tokens": summed(calls, "reasoning_tokens"),
            "served_model": attempt.served_model,
            "served_by": attempt.served_by,
            "origin": attempt.origin,
            "seconds": seconds_of_calls(calls),
            "cost_usd": known_usd if cost.is_whole else None,
            "known_usd": known_usd,
            "prompt_sha256": job.prompt,
            "run": state.run.name,
            "simulated": bool(state.run.simulated),
            "expected": case.expected,
            "fields": dict(case.fields),
            "scores": {name: score.score for name, score in by_view.items()},
            "valid": {name: None if score.score is None else bool(score.valid) for name, score in by_view.items()},
            "reasons": {name: score.reason or None for name, score in by_view.items()},
            "metrics": {name: dict(metrics.get(score.detail_sha256 or "", ())) for name, score in by_view.items()},
            "extracted": {name: score.extracted for name, score in by_view.items()},
            "thinking": apart or part_thinking(text or "").thinking,
            "sent_at": attempt.sent_at if attempt.origin == "asked" else None,
            "steps": int(job.outcome in ANSWERS) if transcript is None else sum(c.result in STEP_ANSWERS for c in made),
            "tool_calls": _tool_calls(transcript, made) if transcript else [],
            "data": loads(texts[attempt.data_sha256]) if attempt.data_sha256 else None,
            "judge_usd": usd_text(cost_in_role(record, Role.JUDGE).known_pico) if transcript else "0",
            "transcript": transcript,
            "elsewhere_usd": None if cost.elsewhere_pico is None else usd_text(cost.elsewhere_pico),
            "axes": dict(state.axes[record.lane.number]),
            "declared_usd": usd_text(cost.declared_pico),
            "near_miss": {view.name: (job.number, view.number) in missed for view in state.reported_views},
            "user_usd": usd_text(cost_in_role(record, Role.USER).known_pico) if transcript else "0",
            "state": states[job.number].value() if job.number in states else None,
            "reviewed_by": review and review.reviewer,
            "reviewed_at": review and review.time,
            "review_note": review and review.note,
        }


def _last_word(record: JobRecord) -> Attempt:
    """A reply in the middle of a conversation is not the job's answer."""
    attempt = record.attempt
    if attempt is None or (attempt.result in STEP_ANSWERS and record.job.outcome not in ANSWERS):
        return _NO_ATTEMPT
    return attempt


def _tool_calls(transcript: list[Step], calls: list[Attempt]) -> list[ToolCall]:
    counted = {call.id for call in calls}
    return [
        {"name": each["name"], "arguments": each["arguments"], "result": each["result"]}
        for step in transcript
        if not counted.isdisjoint(step["attempts"])
        for each in step["tool_calls"]
    ]
