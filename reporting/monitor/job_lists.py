"""The heat map and the list of jobs: their filters, read from a query, and one page of each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, cast, get_args

from ...common.errors import InputError
from ...common.usd import usd_text
from ...ledger.books import Books
from ...ledger.chain import storable
from ...ledger.queries.job_records import JobRecord, pages_by_case, records
from ...ledger.queries.job_search import Filter, Page, ScoreFilter, find_cases, find_jobs
from ...ledger.receipt import Result
from ...ledger.states import IN_FLIGHT, OUTCOMES, PENDING
from ...ledger.tables import ViewRow
from ..job_score import Score, job_cost, own_calls, score_job, seconds_of_calls
from ..render.number_text import listed

_ROWS = 50
_MOST_CELLS = 2500
_MOST_REPEATS = 10
_SHADES = 4
_SHORT_OUTCOMES = {PENDING: "·", IN_FLIGHT: "open", "provider_error": "error"}


@dataclass(frozen=True)
class Choice:
    filter: Filter
    hardest_first: bool
    page: int


def choose(books: Books, query: Mapping[str, str]) -> Choice:
    views = {view.name: view for view in books.views}
    lanes = {lane.name: number for number, lane in books.tested.items()}
    view, model = _one_of(query, "view", list(views)), _one_of(query, "model", list(lanes))
    page = query.get("page") or "1"
    if not (page.isascii() and page.isdigit() and len(page) < 10 and int(page)):
        raise InputError("`page` must be a whole number, from 1.")
    wanted = Filter(
        view=views[view] if view else next(iter(views.values()), None),
        lane=lanes[model] if model else None,
        outcome=_one_of(query, "outcome", list(OUTCOMES)),
        verdict=cast(ScoreFilter | None, _one_of(query, "verdict", list(get_args(ScoreFilter)))),
        case_text=storable(query.get("case", "").strip()),
    )
    return Choice(wanted, _one_of(query, "order", ["file", "hardest"]) == "hardest", int(page))


def _one_of(query: Mapping[str, str], name: str, choices: list[str]) -> str | None:
    if (given := query.get(name)) and given not in choices:
        raise InputError(f"`{name}` cannot be {given!r}. This run has: {listed(choices, 12) or 'none'}.")
    return given or None


def _form(books: Books, choice: Choice, page: Page, size: int) -> dict[str, Any]:
    return {
        "models": [lane.name for lane in books.tested.values()],
        "views": [view.name for view in books.views],
        "outcomes": OUTCOMES,
        "verdicts": get_args(ScoreFilter),
        "total": page.total,
        "page": choice.page,
        "pages": max(1, math.ceil(page.total / size)),
    }


def jobs_page(books: Books, choice: Choice) -> dict[str, Any]:
    page = find_jobs(books, choice.filter, (choice.page - 1) * _ROWS, _ROWS)
    rows = [_row(books, record, choice.filter.view) for record in records(books, page.numbers)]
    return _form(books, choice, page, _ROWS) | {"rows": rows, "repeats": books.plan()["repeats"]}


def _row(books: Books, record: JobRecord, view: ViewRow | None) -> dict[str, Any]:
    attempt, cost = record.attempt, job_cost(record)
    return job_cell(books, record, view) | {
        "case": record.case.id,
        "attempts": record.job.attempts,
        "seconds": seconds_of_calls(own_calls(record)),
        "cost_usd": usd_text(cost.known_pico) if attempt and cost.is_whole else None,
    }


def cases_page(books: Books, choice: Choice) -> dict[str, Any]:
    wanted, all_repeats = choice.filter, books.plan()["repeats"]
    lanes = [lane for lane in books.tested.values() if wanted.lane in (None, lane.number)]
    repeats = range(1, max(1, min(all_repeats, _MOST_REPEATS, _MOST_CELLS // len(lanes))) + 1)
    size = max(1, min(_ROWS, _MOST_CELLS // (len(lanes) * len(repeats))))
    page = find_cases(books, wanted, (choice.page - 1) * size, size, hardest_first=choice.hardest_first)
    rows = [
        {
            "case": jobs[0].case.id,
            "models": [
                [job_cell(books, record, wanted.view) for record in of_model]
                for _, of_model in groupby(jobs, key=lambda record: record.lane.number)
            ],
        }
        for jobs in chain.from_iterable(pages_by_case(books, page.numbers, [lane.number for lane in lanes], repeats))
    ]
    shown = {"rows": rows, "columns": [lane.name for lane in lanes], "repeats": all_repeats, "shown": len(repeats)}
    return _form(books, choice, page, size) | shown


def job_cell(books: Books, record: JobRecord, view: ViewRow | None) -> dict[str, Any]:
    score = score_job(books, record, view) if view else Score(None)
    return {
        "number": record.job.number,
        "model": record.lane.name,
        "repeat": record.repeat,
        "outcome": record.job.outcome,
        "score": score.score,
        "reason": score.error or ("" if score.reason == record.job.outcome else score.reason),
        "shade": (shade := _shade(record.job.outcome, score)),
        "label": _label(record.job.outcome, score, shade),
    }


def _label(outcome: str, score: Score, shade: str) -> str:
    if score.score is None or shade == "failed":
        return "grader failed" if score.error else _SHORT_OUTCOMES.get(outcome, outcome)
    return f"{score.score:.0f}" if score.score in (0, 1) else f"{min(max(score.score, 0.01), 0.99):.2f}"


def _shade(outcome: str, score: Score) -> str:
    if score.perfect:
        return "perfect"
    if outcome not in (PENDING, IN_FLIGHT, Result.ANSWERED) and not score.valid:
        return "failed"
    if score.score is None:
        return "unscored"
    return f"shade-{min(int(score.score * _SHADES), _SHADES - 1)}"
