"""All that the ledger holds about one job."""

from collections.abc import Collection, Sequence
from typing import Any

from ..common import exact_json
from ..common.usd import usd_text
from ..config.case import SETTING_ROLES, USER_PROMPT_ROLE, setting_in
from ..ledger.agent_history import Log
from ..ledger.job_numbers import in_lane
from ..ledger.money import is_declared
from ..ledger.queries.entry_search import entries_about
from ..ledger.queries.job_records import JobRecord, all_views, records
from ..ledger.receipt import RECEIPT_FIELDS
from ..ledger.run_state import RunState
from ..ledger.states import Role
from ..ledger.tables import Attempt, ViewRow
from ..ledger.view_judges import verdicts_of
from .dialogue import final_answer
from .job_rows import with_rows
from .job_score import score_job
from .totals.grader_metrics import members_in, read_detail


def job_detail(state: RunState, record: JobRecord, dead: Collection[str]) -> dict[str, Any]:
    """The job's export row, with `attempts` as a list, and its `prompt`, `grades` and ledger `entries`.

    A judge's step has its `prompt` too. `dead` are the processes whose open calls were cut off.
    """
    replaced = [view for view in all_views(state) if view.position is None and view.number in record.grades]
    stored_prompt, (_, row) = _stored(state, record.job.prompt), next(with_rows(state, [record]))
    prompt = exact_json.loads(stored_prompt) if stored_prompt else []
    # An orphan's prompt may have gone with the entries that were lost.
    judges = {each.id: each.prompt for each in record.attempts if each.prompt and each.role == Role.JUDGE}
    stored = state.fetch_blobs(set(judges.values()))
    shown = {attempt: exact_json.loads(stored[sha256]) for attempt, sha256 in judges.items() if sha256 in stored}
    orders = _orders_shown(state, record)
    steps = [
        {
            **step,
            "prompt": shown.get(step["attempts"][0]),
            "order": next((list(orders[each]) for each in step["attempts"] if each in orders), None),
        }
        for step in row["transcript"] or ()
    ]
    return {
        **row,
        "transcript": row["transcript"] and steps,
        "prompt": [each for each in prompt if each["role"] not in SETTING_ROLES] if stored_prompt else None,
        "user_prompt": (setting_in(prompt, USER_PROMPT_ROLE) or {}).get("prompt"),
        "attempts": [
            _attempt(state, attempt) | {"cut_off": attempt.result is None and attempt.worker in dead}
            for attempt in record.attempts
        ],
        "grades": [
            _grade(state, record, view) | {"near_miss": view.position is not None and row["near_miss"][view.name]}
            for view in (*state.reported_views, *replaced)
        ],
        "reviews": [
            {"by": each.reviewer, "time": each.time, "score": each.score, "note": each.note, "entry": each.seq}
            for each in record.reviews
        ],
        "compared_with": compared_with(state, record, state.views),
        "entries": entries_about(state, record),
        "agent": _agent(state, record),
    }


def compared_with(state: RunState, record: JobRecord, views: Sequence[ViewRow]) -> list[dict[str, Any]]:
    """The jobs whose answers these views set beside this one's."""
    lanes = {lane for view in views for lane in state.rivals.get(view.number, ())} - {record.lane.number}
    others = records(state, [in_lane(record.job.number, lane) for lane in sorted(lanes)]) if lanes else []
    return [
        {
            "model": row["model"],
            "job": other.job.number,
            "outcome": row["outcome"],
            "answer": final_answer(row, by_agent=bool(state.model(other.lane).agent)),
        }
        for other, row in with_rows(state, others)
    ]


def _orders_shown(state: RunState, record: JobRecord) -> dict[str, tuple[str, str]]:
    """By a pairwise judge's attempt: the models whose answers it was shown as A and as B."""
    found, own = {}, record.lane.name
    for view in state.views:
        against, grade = state.grader(view).against, record.grades.get(view.number)
        if against and grade and len(verdicts := verdicts_of(grade)) == 2:
            found |= zip(verdicts, [(own, against), (against, own)], strict=True)
    return found


def _agent(state: RunState, record: JobRecord) -> Log | None:
    """What its latest launch printed to stderr, and was refused."""
    if not state.model(record.lane).agent:
        return None
    log = _stored(state, record.attempt and record.attempt.reply_sha256)
    return exact_json.loads(log) if log else Log(stderr="", refused={}, repeats=0)


def _stored(state: RunState, sha256: str | None) -> bytes | None:
    return state.blob(sha256) if sha256 else None


def _attempt(state: RunState, attempt: Attempt) -> dict[str, Any]:
    request, reply = (_stored(state, sha256) for sha256 in (attempt.request_sha256, attempt.reply_sha256))
    kept = ("id", "origin", "worker", "sent_at", "ended_at", "request_seq", "receipt_seq", "request_sha256")
    return {
        **{name: getattr(attempt, name) for name in (*kept, *RECEIPT_FIELDS) if name != "millis"},
        "seconds": None if attempt.millis is None else attempt.millis / 1000,
        "line": attempt.line,
        "role": attempt.role,
        "by": state.lanes[attempt.lane].name if attempt.lane in state.lanes else None,
        "reserved_usd": usd_text(attempt.reserved_pico),
        "cost_usd": None if attempt.cost_pico is None else usd_text(attempt.cost_pico),
        "cost_source": "declared" if is_declared(attempt) else attempt.cost_source,
        "request": None if request is None else request.decode(errors="backslashreplace"),
        "reply": None if reply is None else reply.decode(errors="backslashreplace"),
    }


def _grade(state: RunState, record: JobRecord, view: ViewRow) -> dict[str, Any]:
    found = score_job(state, record, view)
    detail = read_detail(_stored(state, found.detail_sha256))
    return {
        "view": view.name,
        "replaced": view.position is None,
        "post_hoc": bool(view.post_hoc),
        "score": found.score,
        "valid": None if found.score is None else bool(found.valid),
        "reason": found.reason or None,
        "error": found.error,
        "extracted": found.extracted,
        **detail,
        "members": members_in(state.grader(view), detail["metrics"]),
    }
