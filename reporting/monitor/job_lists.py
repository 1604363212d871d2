"""The heat map and the list of jobs: their filters, read from a query, and one page of each."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from threading import Lock
from typing import Any, cast, get_args

from ...common.errors import InputError
from ...common.exact_json import as_text
from ...common.usd import usd_text
from ...config.case import Case
from ...ledger.chain import storable
from ...ledger.job_numbers import case_of, job_number
from ...ledger.queries.job_records import JobRecord, pages_by_case, records
from ...ledger.queries.job_search import Filter, JobOrder, Page, ScoreFilter, find_cases, find_jobs
from ...ledger.receipt import Result
from ...ledger.run_state import RunState
from ...ledger.states import IN_FLIGHT, OUTCOMES, PENDING, SKIPPED
from ...ledger.tables import GradeRow, ViewRow
from ..find_by_name import find_side, find_view, one_of
from ..job_score import NO_SCORE, is_perfect, job_cost, own_calls, score_job, seconds_of_calls
from ..render.charts import short_names
from ..render.job_sections import CUT_OFF
from ..render.number_text import reason_text
from . import changes, job_sets, text_search

ROWS = 50
_MOST_CELLS = 2500
_MOST_REPEATS = 10
_SHADES = 4
_MOST_FIELDS = 100
_LONGEST_HEADING = 28
_SHORT_OUTCOMES = {PENDING: "·", SKIPPED: "skip", IN_FLIGHT: "open", "provider_error": "error"}
_REMEDY = re.compile(r"\. [^.`]*`gridledger .*")  # the job's own page gives it whole
_MOST_KEPT = 8
_found: dict[tuple[object, ...], frozenset[int]] = {}  # so that paging does not search again
_lock = Lock()


@dataclass(frozen=True)
class Choice:
    filter: Filter
    order: str | None
    page: int
    among: frozenset[int] | None  # the jobs that the filters beyond SQL leave
    dead: Collection[str]  # the processes whose open calls were cut off
    query: Mapping[str, str]

    def jobs(self, state: RunState, offset: int, limit: int | None) -> Page:
        order = cast(JobOrder, self.order) if self.order in get_args(JobOrder) else None
        if self.among is None:
            return find_jobs(state, self.filter, offset, limit, order)
        every = find_jobs(state, self.filter, 0, None, order).numbers
        return _part([number for number in every if number in self.among], offset, limit)

    def cases(self, state: RunState, offset: int, limit: int) -> Page:
        find = partial(find_cases, state, self.filter, hardest_first=self.order == "hardest")
        if self.among is None:
            return find(offset, limit)
        cases = set(map(case_of, self.jobs(state, 0, None).numbers))
        return _part([number for number in find(0, None).numbers if number in cases], offset, limit)


def _part(numbers: list[int], offset: int, limit: int | None) -> Page:
    return Page(numbers[offset:][:limit], len(numbers))


def view_in(state: RunState, query: Mapping[str, str]) -> ViewRow | None:
    name = one_of(query, "view", [view.name for view in state.reported_views])
    return next((view for view in state.reported_views if name in (None, view.name)), None)


def choose(state: RunState, query: Mapping[str, str], dead: Collection[str], old: RunState | None) -> Choice:
    """`old` is the run that the query's `baseline` names."""
    model, axis = one_of(query, "model", _models(state)), query.get("axis")
    lanes = [set(find_side(state, name).lanes.values()) for name in (model, axis) if name]
    wanted = Filter(
        view=view_in(state, query),
        lanes=(tuple(sorted(set.intersection(*lanes))) or (0,)) if lanes else (),
        outcome=one_of(query, "outcome", list(OUTCOMES)),
        verdict=cast(ScoreFilter | None, one_of(query, "verdict", list(get_args(ScoreFilter)))),
        case_text=storable(query.get("case", "").strip()),
        models_disagree=bool(one_of(query, "disagree", ["yes"])),
    )
    order = one_of(query, "order", ["file", "hardest", *get_args(JobOrder)])
    return Choice(wanted, order, page_in(query), _among(state, wanted, query, old), dead, query)


def page_in(query: Mapping[str, str]) -> int:
    page = query.get("page") or "1"
    if not (page.isascii() and page.isdigit() and len(page) < 10 and int(page)):
        raise InputError("`page` must be a whole number, from 1.")
    return int(page)


def paging(total: int, page: int, size: int) -> dict[str, int]:
    return {"total": total, "page": page, "pages": max(1, math.ceil(total / size))}


def sides_in(state: RunState, query: Mapping[str, str]) -> list[int]:
    """The lanes of the two sides that are being compared, if any are."""
    names = [query[side] for side in "ab" if query.get(side) and not query.get("baseline")]
    return sorted({lane for name in names for lane in find_side(state, name).lanes.values()})


def _models(state: RunState) -> list[str]:
    """A `models` entry stands for all its combinations."""
    lanes = state.tested.values()
    return list(dict.fromkeys([*map(state.entry_name, lanes), *(lane.name for lane in lanes)]))


def axis_values(state: RunState) -> list[str]:
    pairs = dict.fromkeys(f"{axis}={as_text(value)}" for axes in state.axes.values() for axis, value in axes.items())
    return sorted(pairs, key=lambda pair: pair.partition("=")[0])


def _form(state: RunState, choice: Choice, page: Page, size: int) -> dict[str, Any]:
    first_case = Case.from_bytes(state.blob(state.case(job_number(0, 1, 1)).sha256))
    return {
        "models": _models(state),
        "axes": axis_values(state),
        "fields": list(dict.fromkeys([*state.plan()["breakdown"], *first_case.fields]))[:_MOST_FIELDS],
        "views": [view.name for view in state.reported_views],
        "outcomes": OUTCOMES,
        "verdicts": get_args(ScoreFilter),
        "places": text_search.PLACES,
        "has": {name: words for name, (words, _) in job_sets.HAS.items()},
        "versus": {
            f"{how}:{view.name}": words.format(view.name)
            for view in state.reported_views
            for how, (words, _) in job_sets.VERSUS.items()
        },
        "ticked": job_sets.described(choice.query) | changes.described(choice.query),
        **paging(page.total, choice.page, size),
    }


def jobs_page(state: RunState, choice: Choice) -> dict[str, Any]:
    page = choice.jobs(state, (choice.page - 1) * ROWS, ROWS)
    found = {record.job.number: record for record in records(state, page.numbers)}
    rows = [job_row(state, found[number], choice.filter.view, choice.dead) for number in page.numbers]
    text = choice.query.get("text", "").strip()
    excerpts = text_search.excerpts(state, [*found.values()], text, _place(choice.query)) if text else {}
    return _form(state, choice, page, ROWS) | {"rows": rows, "repeats": state.plan()["repeats"], "excerpts": excerpts}


def job_row(state: RunState, record: JobRecord, view: ViewRow | None, dead: Collection[str]) -> dict[str, Any]:
    attempt, cost = record.attempt, job_cost(record)
    return _cell(state, record, view, dead) | {
        "case": record.case.id,
        "attempts": record.job.attempts,
        "seconds": seconds_of_calls(own_calls(record)),
        "cost_usd": usd_text(cost.known_pico) if attempt and cost.is_whole else None,
    }


def cases_page(state: RunState, choice: Choice) -> dict[str, Any]:
    wanted, all_repeats = choice.filter, state.plan()["repeats"]
    compared = sides_in(state, choice.query) if choice.query.get("change") else ()
    lanes = [lane for lane in state.tested.values() if lane.number in (wanted.lanes or compared or state.tested)]
    repeats = range(1, max(1, min(all_repeats, _MOST_REPEATS, _MOST_CELLS // (len(lanes) or 1))) + 1)
    size = max(1, min(ROWS, _MOST_CELLS // (len(lanes) * len(repeats) or 1)))
    page = choice.cases(state, (choice.page - 1) * size, size) if lanes else Page([], 0)
    rows = [
        {
            "case": jobs[0].case.id,
            "models": [
                [_cell(state, record, wanted.view, choice.dead) for record in of_model]
                for _, of_model in groupby(jobs, key=lambda record: record.lane.number)
            ],
        }
        for jobs in chain.from_iterable(pages_by_case(state, page.numbers, [lane.number for lane in lanes], repeats))
    ]
    shown = {"rows": rows, "repeats": all_repeats, "shown": len(repeats)}
    columns = short_names([lane.name for lane in lanes], _LONGEST_HEADING)
    return _form(state, choice, page, size) | shown | {"columns": columns}


def _cell(state: RunState, record: JobRecord, view: ViewRow | None, dead: Collection[str]) -> dict[str, Any]:
    is_cut_off = record.job.outcome == IN_FLIGHT and record.attempt and record.attempt.worker in dead
    outcome = CUT_OFF if is_cut_off else record.job.outcome
    score = score_job(state, record, view) if view else NO_SCORE
    return {
        "number": record.job.number,
        "model": record.lane.name,
        "repeat": record.repeat,
        "outcome": outcome,
        "score": score.score,
        "reason": _REMEDY.sub("", score.error or "")
        or ("" if score.reason == record.job.outcome else reason_text(score.reason)),
        "shade": (shade := _shade(outcome, score)),
        "label": _label(outcome, score, shade),
    }


def _label(outcome: str, score: GradeRow, shade: str) -> str:
    if score.score is None or shade == "failed":
        return "grader failed" if score.error else _SHORT_OUTCOMES.get(outcome, outcome)
    return f"{score.score:.0f}" if score.score in (0, 1) else f"{min(max(score.score, 0.01), 0.99):.2f}"


def _shade(outcome: str, score: GradeRow) -> str:
    if is_perfect(score):
        return "perfect"
    if outcome not in (PENDING, IN_FLIGHT, SKIPPED, Result.ANSWERED) and not score.valid:
        return "failed"
    if score.score is None:
        return "unscored"
    return f"shade-{min(int(score.score * _SHADES), _SHADES - 1)}"


def _kept(key: tuple[object, ...], find: Callable[[], frozenset[int]]) -> frozenset[int]:
    with _lock:
        if key not in _found:
            _found[key] = find()
            if len(_found) > _MOST_KEPT:
                del _found[next(iter(_found))]
        return _found[key]


def _among(state: RunState, wanted: Filter, query: Mapping[str, str], old: RunState | None) -> frozenset[int] | None:
    """The jobs that the filters beyond SQL leave, if there are any such."""
    lanes, text = [lane for lane in wanted.lanes if lane], query.get("text", "").strip()
    view, sets = wanted.view, []

    def add(keys: Sequence[str], find: Callable[[], frozenset[int]], *more: object) -> None:
        sets.append(_kept((state.run.head, view and view.number, keys, *map(query.get, keys), *more), find))

    if any(query.get(key) for key in job_sets.KEYS if key != "field"):
        add(job_sets.KEYS, partial(job_sets.find, job_sets.Scope(state, view, query), lanes), *lanes)
    if text:
        add(("text", "in"), partial(text_search.holding, state, lanes, text, _place(query)), *lanes)
    if query.get("change"):
        add(
            changes.KEYS, partial(changes.find, state, old, view or find_view(state, None), query), old and old.run.head
        )
    return frozenset.intersection(*sets) if sets else None


def _place(query: Mapping[str, str]) -> str | None:
    return one_of(query, "in", [*text_search.PLACES])
