"""One case with every model's answer, each set against the expected one."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from ...common import exact_json
from ...common.thinking import part_thinking
from ...config.case import Case, content_text, images_in
from ...config.grid.templates import to_json
from ...ledger.queries.job_records import JobRecord, cases_by_id, pages_by_case
from ...ledger.run_state import RunState
from ...ledger.tables import CaseRow, ViewRow
from ..compare import beside
from ..dialogue import call_text
from ..find_by_name import find_side
from ..job_rows import with_rows
from ..likeness import pair_cases
from .job_lists import job_row, sides_in, view_in

MOST_JOBS = 60
_MOST_LINES_COMPARED = 2000
_FENCED = re.compile(r"```[A-Za-z]*\s(.*)```", re.DOTALL)


def case_page(
    state: RunState, row: CaseRow, query: Mapping[str, str], dead: Collection[str], old: RunState | None
) -> dict[str, Any]:
    """With `old`, each answer follows that run's answer from the same model."""
    view, repeats, model = view_in(state, query), state.plan()["repeats"], old and query.get("model")
    first = [*find_side(state, model).lanes.values()] if model else sides_in(state, query)
    lanes = [*dict.fromkeys([*first, *(() if model else state.tested)])][:MOST_JOBS]
    case, jobs = Case.from_bytes(state.blob(row.sha256)), _jobs(state, row, lanes)
    answers, prompts = _answers(state, jobs, view, dead), {}
    if old and view:
        before = _answers_before(state, old, view, row.id, lanes)
        answers = [each for now in answers for each in (before.get((now["model"], now["repeat"])), now)]
    for record in jobs:
        if record.job.prompt and record.repeat == 1:
            prompts.setdefault(record.job.prompt, []).append(record.lane.name)
    sent = [(names, exact_json.loads(state.blob(sha256))) for sha256, names in prompts.items()]
    return {
        "case": case.id,
        "fields": {name: _laid_out(value) for name, value in case.fields.items()},
        "expected": None if case.expected is None else _laid_out(case.expected),
        "prompts": [(names, [(m["role"], content_text(m["content"])) for m in messages]) for names, messages in sent],
        "images": list(dict.fromkeys(part["sha256"] for _, messages in sent for part in images_in(messages))),
        "answers": answers,
        "jobs": len(state.tested) * repeats,
        "shown": len(jobs),
        "repeats": repeats,
        "view": view and view.name,
        "baseline": old.run.name if old and view else None,
    }


def _jobs(state: RunState, row: CaseRow, lanes: list[int]) -> list[JobRecord]:
    repeats = range(1, min(state.plan()["repeats"], MOST_JOBS // len(lanes)) + 1)
    ((jobs,),) = pages_by_case(state, [row.number], lanes, repeats)
    return sorted(jobs, key=lambda record: lanes.index(record.lane.number))


def _answers(state: RunState, jobs: list[JobRecord], view: ViewRow | None, dead: Collection[str]) -> list[Any]:
    answers = []
    for record, found in with_rows(state, jobs):
        cell, said = job_row(state, record, view, dead), part_thinking(found["text"] or "").final
        read = found["extracted"][view.name] if view and not view.judge else None
        is_compared = found["expected"] is not None and cell["score"] is not None and cell["score"] < 1
        diff = differences(found["expected"], read or said) if is_compared and (read or said) else []
        calls = [*map(call_text, found["tool_calls"])]
        answers.append(cell | {name: found[name] for name in ("run", "error", "steps", "reviewed_by")})
        answers[-1]["near_miss"] = bool(view and found["near_miss"][view.name])
        answers[-1] |= {"text": said, "calls": calls, "diff": diff, "view": view and view.name}
    return answers


def _answers_before(
    state: RunState, old: RunState, view: ViewRow, case_id: str, lanes: list[int]
) -> dict[tuple[str, int], dict[str, Any]]:
    """By model and repeat."""
    outline, old_view, old_outline = beside(state, old, view)
    old_id, names = pair_cases(outline, old_outline).old_id(case_id) or "", {state.lanes[n].name for n in lanes}
    row, old_lanes = cases_by_id(old, [old_id]).get(old_id), [n for n, lane in old.tested.items() if lane.name in names]
    answers = _answers(old, _jobs(old, row, old_lanes), old_view, ()) if row and old_lanes else []
    return {(each["model"], each["repeat"]): each for each in answers}


def differences(expected: Any, answer: str) -> list[tuple[str, str]]:
    """Lines, each `missing` from the answer, `extra` in it, the `same`, or a `gap` of lines that are."""
    wanted, given = (_laid_out(each, sort=True).splitlines()[:_MOST_LINES_COMPARED] for each in (expected, answer))
    kinds = {"-": "missing", "+": "extra", " ": "same", "@": "gap"}
    lines = list(difflib.unified_diff(wanted, given, lineterm="", n=2))[3:]
    return [(kinds[line[0]], "…" if line[0] == "@" else line[1:]) for line in lines]


def _laid_out(value: Any, *, sort: bool = False) -> str:
    """JSON in one layout, whether it came as a value, as text or in a fence."""
    try:
        if isinstance(value, str):
            fenced = _FENCED.fullmatch(value.strip())
            if not isinstance(parsed := exact_json.loads(fenced[1] if fenced else value), dict | list):
                return value
            value = parsed
        return to_json(_sorted(value) if sort else value, 2)
    except (ValueError, RecursionError):
        return exact_json.as_text(value)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [*map(_sorted, value)] if isinstance(value, list) else value
