"""A report with what its options add: the table of cases, the failed answers, and a baseline run."""

from base64 import b64encode
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from math import inf
from typing import Any

from ..common import exact_json
from ..common.commands import Commands
from ..common.errors import FieldError
from ..common.statistics import tidy
from ..config.case import CASE_ROLE, REQUEST_ROLE, SETTING_ROLES, content_text, images_in
from ..config.cases.images import identified
from ..ledger.queries.job_records import JobRecord, records
from ..ledger.queries.job_search import Filter, find_jobs
from ..ledger.run_state import RunState
from ..ledger.storage.database import Database
from ..ledger.store import Ledger
from ..ledger.tables import ViewRow
from ..result_types import Report, Row
from .build import build_report, only_view
from .compare import against_baseline
from .dialogue import agent_calls, dialogue, final_answer, is_episode
from .find_baseline import NoBaseline, baseline_of
from .find_by_name import find_aggregate, find_view, no_such
from .gates import Gates
from .job_detail import compared_with
from .job_rows import with_rows
from .job_score import score_job
from .next_steps import advice
from .render.number_text import shortened
from .status.shared_limits import limits_in_force
from .totals.case_walk import CaseJobs
from .totals.grader_metrics import members_in

_MOST_ANSWERS = 500
_MOST_SHARED = 4096
_MOST_IMAGE_BYTES = 20 * 2**20
_LONGEST_TEXT = 2000  # characters
_NO_QUESTION = ("assistant", CASE_ROLE, REQUEST_ROLE, *SETTING_ROLES)


@dataclass(frozen=True)
class ReportOptions:
    view: str | None = None
    cases: bool = False
    split: Collection[str] = ()
    aggregate: str | None = None
    baseline: str | None = None


def gather(db: str, database: Database, state: RunState, options: ReportOptions) -> Report:
    for field in options.split:
        if field not in state.plan()["breakdown"]:
            raise no_such(state, "breakdown by", field, state.plan()["breakdown"])
    is_scored = options.cases or options.view is not None or options.baseline is not None
    view, aggregate = find_view(state, options.view) if is_scored else None, find_aggregate(state, options.aggregate)
    table = _CaseTable(state, view) if view and options.cases else None
    found = build_report(database, state, split=options.split, on_case=table and table.add)
    if limits := limits_in_force(state):
        found["limits"] = limits
    if options.view is not None:
        found = only_view(found, options.view)
    if view and table:
        models = [lane.name for lane in state.tested.values()]
        found["cases"] = {"view": view.name, "models": models, "rows": table.rows(), **_failed_answers(state, view)}
    if view and options.baseline is not None:
        with baseline_of(db, options.baseline, state) as old:
            if isinstance(old, NoBaseline):
                found["notices"].append({"kind": "no_baseline" if old.is_first else "lost_baseline", "text": old.why})
            else:
                found["baseline"] = against_baseline(state, old, view, aggregate)
    return found


def closing_report(db: str, run: str, gates: Gates, commands: Commands) -> tuple[Report, Gates, list[str]]:
    """For the end of `run` or `resume`: with the gates that it is held to, and advice on how to go on."""
    with Ledger(db, read_only=True) as ledger, ledger.read(run) as state:
        gates = gates.or_recorded(state)
        report = gather(db, ledger.database, state, ReportOptions(aggregate=gates.aggregate, baseline=gates.baseline))
        return report, gates, advice(state, report, commands)


def failed_images(state: RunState, report: Report) -> dict[str, str]:
    """Those of the failed answers, as data: URLs by hash, for as many as there is room."""
    found, room = {}, _MOST_IMAGE_BYTES
    failed = report.get("cases", {}).get("failed", ())
    for sha256 in dict.fromkeys(image for answer in failed for image in answer["images"]):
        if len(data := state.blob(sha256)) <= room:
            with suppress(FieldError):
                found[sha256] = f"data:{identified(data, '').media_type};base64,{b64encode(data).decode()}"
                room -= len(data)
    return found


def _mean(scores: Iterable[float | None]) -> float | None:
    known = [each for each in scores if each is not None]
    return tidy(sum(known) / len(known)) if known else None


class _CaseTable:
    """Cases with the same scores, or the same outcomes, share one dict of them, which keeps a large table small."""

    def __init__(self, state: RunState, view: ViewRow) -> None:
        self._state, self._view = state, view
        self._rows: dict[int, dict[str, Any]] = {}
        self._by_model = lru_cache(_MOST_SHARED)(partial(_by_name, [lane.name for lane in state.tested.values()]))

    def add(self, case: CaseJobs) -> None:
        """A model's score is its mean over the repeats that have one, and its outcome is null where theirs differ."""
        scores, outcomes = [], []
        for jobs in case.by_lane().values():
            distinct = {each.job.outcome for each in jobs}
            scores.append(_mean(score_job(self._state, each, self._view).score for each in jobs))
            outcomes.append(distinct.pop() if len(distinct) == 1 else None)
        self._rows[case.row.number] = {
            "case": case.row.id,
            "mean_score": _mean(scores),
            "scores": self._by_model(*scores),
            "outcomes": self._by_model(*outcomes),
        }

    def rows(self) -> list[dict[str, Any]]:
        """The hardest first."""
        in_order = (self._rows.pop(number) for number in sorted(self._rows))
        return sorted(in_order, key=lambda row: inf if row["mean_score"] is None else row["mean_score"])


def _by_name(names: list[str], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _failed_answers(state: RunState, view: ViewRow) -> dict[str, Any]:
    """Each model has an equal share of the room. The one that the others are compared with fails in nothing."""
    lanes = [number for number, lane in state.tested.items() if lane.name != state.grader(view).against]
    share = max(1, _MOST_ANSWERS // len(state.tested))
    pages = [find_jobs(state, Filter(view, (lane,), verdict="imperfect"), 0, share) for lane in lanes]
    failed = []
    for page in pages:
        jobs = records(state, page.numbers)
        prompts = state.read_blobs(record.job.prompt for record in jobs)
        for record, row in with_rows(state, jobs):
            messages = exact_json.loads(prompts[record.job.prompt]) if record.job.prompt else []
            failed.append(_failed_answer(state, view, record, row, messages))
    return {"failed": failed, "failed_in_all": sum(page.total for page in pages)}


def _failed_answer(state: RunState, view: ViewRow, record: JobRecord, row: Row, messages: list[Any]) -> dict[str, Any]:
    sent = [content_text(each["content"]) for each in messages if each["role"] not in _NO_QUESTION]
    rivals, review = compared_with(state, record, [state.graded_in(view)]), record.review
    by_agent, steps = bool(state.model(record.lane).agent), row["transcript"] or []
    return {
        **{name: row[name] for name in ("model", "case", "repeat", "outcome")},
        "score": row["scores"][view.name],
        "reason": row["reasons"][view.name],
        "extracted": _short(row["extracted"][view.name]),
        "question": _short(sent[-1] if sent else row["fields"]),
        "images": [*dict.fromkeys(part["sha256"] for part in images_in(messages))],
        "expected": _short(row["expected"]),
        "answer": _short(final_answer(row, by_agent=by_agent) or row["error"]),
        "dialogue": dialogue(messages, steps, _LONGEST_TEXT) if is_episode(row) else None,
        "state": _short(row["state"]),
        "calls": agent_calls(steps, _LONGEST_TEXT) if by_agent else None,
        "members": members_in(state.grader(view), row["metrics"][view.name]),
        "compared_with": [each | {"answer": _short(each["answer"])} for each in rivals],
        "near_miss": row["near_miss"][view.name],
        "review": review and {"by": review.reviewer, "score": review.score, "note": _short(review.note)},
    }


def _short(value: Any) -> str | None:
    return None if value is None else shortened(exact_json.as_text(value), _LONGEST_TEXT)
