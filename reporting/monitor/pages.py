"""The monitor's pages, each read from one snapshot of the ledger."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, Literal

from markupsafe import Markup

from ...common.errors import FieldError, InputError, quoted
from ...config.cases.images import Image, identified
from ...ledger.chain import storable
from ...ledger.queries.job_records import cases_by_id, records
from ...ledger.run_state import RunState
from ...ledger.states import LIVE_STATES
from ...result_types import Overview
from ..compare import against_baseline, compare_models
from ..find_baseline import likely_baselines
from ..find_by_name import find_aggregate, find_view, one_of
from ..job_detail import job_detail
from ..render.blocks import Section, with_commands
from ..render.comparison_tables import baseline_section, comparison_outline
from ..render.html import sections_html
from ..render.job_sections import job_outline
from ..status.snapshot import dead_holders, overview
from . import changes, job_sets
from .case_page import case_page
from .job_lists import ROWS, Choice, axis_values, cases_page, choose, job_row, jobs_page, page_in, paging
from .ledger_cache import LedgerCache, ReportCache, version_of
from .templating import address, render

_IN_SQL = ("case", "model", "axis", "outcome", "verdict", "disagree", "view", "order")
_FILTERS = (*_IN_SQL, "text", "in", *job_sets.KEYS, *changes.KEYS)
_RUN_ORDERS: dict[str, Callable[[Overview], Any]] = {
    "latest": lambda _: 0,  # as they come
    "name": lambda run: run["run"].casefold(),
    "state": lambda run: (run["state"] not in LIVE_STATES, run["state"] == "complete"),
    "score": lambda run: -run["best"]["score"] if run["best"] else 1,
    "cost": lambda run: -Decimal(run["cost"]["known_usd"]),
}
_DIFFERENCES_A_PAGE = 200
_LONGEST_PASSAGE = 200_000  # characters


class NoSuchJob(InputError):
    pass


class Unchanged(Exception):
    """The browser's copy of the page is still right."""


@dataclass(frozen=True)
class PageRequest:
    run: str
    part: str  # the job's number or the image's hash that the address ends with
    query: Mapping[str, str]
    shown: str | None  # the version of the run that the browser's copy shows

    @property
    def filters(self) -> dict[str, str]:
        """These go with the reader from page to page."""
        return {key: storable(self.query[key]) for key in _FILTERS if self.query.get(key)}


class Pages:
    def __init__(self, cache: LedgerCache) -> None:
        self._cache = cache
        self._reports = ReportCache()

    def runs(self, query: Mapping[str, str]) -> str:
        every, text = self._cache.runs(), query.get("name", "").strip().casefold()
        key = _RUN_ORDERS[one_of(query, "order", [*_RUN_ORDERS]) or "latest"]
        runs = sorted((run for run in every if text in run["run"].casefold()), key=key)
        return render("runs", runs=runs, total=len(every), query=query, orders=[*_RUN_ORDERS], cap=self._cache.cap())

    def run(self, request: PageRequest) -> str:
        watched = self._cache.watch(request.run)
        return render("run", tab="", query=request.filters, address=partial(address, request.run), **watched)

    @contextmanager
    def _reading(self, request: PageRequest, tab: str) -> Iterator[tuple[RunState, Overview, dict[str, Any]]]:
        """With what every page of a run is drawn from."""
        ledger = self._cache.ledger()
        with ledger.read(request.run) as state:
            found = overview(ledger.database, state)
            if (version := version_of(found)) == request.shown:
                raise Unchanged
            commands = self._cache.commands(request.run).when(found["state"])
            common = {"tab": tab, "run": found, "query": request.filters, "version": version, "commands": commands}
            yield state, found, common

    def _dead(self, state: RunState) -> list[str]:
        return list(dead_holders(self._cache.ledger().database, state))

    def _baseline(self, state: RunState, request: PageRequest) -> RunState | None:
        name = request.filters.get("baseline")
        return self._cache.ledger().beside(state, name) if name else None

    def _choose(self, state: RunState, request: PageRequest) -> Choice:
        query = request.filters | {"page": request.query.get("page", "")}
        return choose(state, query, self._dead(state), self._baseline(state, request))

    def results(self, request: PageRequest) -> str:
        with self._reading(request, "results") as (state, found, common):
            run = state.run
        drawn = self._reports.latest(self._cache.ledger(), run, version_of(found), common["commands"])
        is_current = drawn is not None and drawn.body and drawn.version == common["version"]
        return render("results", drawn=drawn, **common | ({} if is_current else {"version": None}))

    def listing(self, request: PageRequest, tab: Literal["cases", "jobs"]) -> str:
        page_of = cases_page if tab == "cases" else jobs_page
        with self._reading(request, tab) as (state, _, common):
            return render(tab, listing=page_of(state, self._choose(state, request)), **common)

    def job(self, request: PageRequest) -> str:
        number = int(request.part)
        with self._reading(request, "jobs") as (state, _, common):
            record = next(iter(records(state, [number])), None)
            if record is None:
                raise NoSuchJob(f"{request.run} has no job {number}.")
            choice = self._choose(state, request)
            job, view = job_detail(state, record, choice.dead), choice.filter.view
            cell, listed = job_row(state, record, view, choice.dead), choice.jobs(state, 0, None).numbers
        place = listed.index(number) if number in listed else None
        common |= {"place": place, "page": place and place // ROWS + 1, "listed": listed, "view": view and view.name}
        sections = with_commands(job_outline(job, raw=True), common["commands"])
        return render("job", job=job, cell=cell, sections=sections, longest=_LONGEST_PASSAGE, **common)

    def case(self, request: PageRequest) -> str:
        case_id = storable(request.query.get("id", ""))
        with self._reading(request, "cases") as (state, _, common):
            if (row := cases_by_id(state, [case_id]).get(case_id)) is None:
                raise NoSuchJob(f"{request.run} has no case {quoted(case_id)}.")
            found = case_page(state, row, request.filters, self._dead(state), self._baseline(state, request))
        return render("case", longest=_LONGEST_PASSAGE // 10, **found, **common)

    def image(self, request: PageRequest) -> Image:
        """Its type is read from the bytes, so that no blob is ever served as a page."""
        with self._cache.ledger().read(request.run) as state:
            try:
                return identified(state.fetch_blobs([request.part]).get(request.part, b""), "")
            except FieldError:
                raise NoSuchJob(f"{request.run} has no such image.") from None

    def compare(self, request: PageRequest) -> str:
        with self._reading(request, "compare") as (state, _, common):
            choices = {
                "sides": [*(lane.name for lane in state.tested.values()), *axis_values(state)],
                "views": [each.name for each in state.reported_views],
                "aggregates": state.plan().get("aggregate", []),
                "others": likely_baselines(state),
            }
            sections, pages, problem = [], None, None
            try:
                sections, pages = self._comparison(state, request)
            except InputError as error:
                problem = str(error)
        sections = with_commands(sections, common["commands"])
        body = Markup(sections_html(sections, partial(address, request.run))) if sections else None
        return render("compare", body=body, pages=pages, problem=problem, **choices, **common)

    def _comparison(self, state: RunState, request: PageRequest) -> tuple[list[Section], dict[str, int] | None]:
        """With the pages of the cases that differ."""
        query = request.filters
        view, aggregate = query.get("view"), query.get("aggregate")
        if old := self._baseline(state, request):
            found = against_baseline(state, old, find_view(state, view), find_aggregate(state, aggregate))
            return [baseline_section(found, state.run.name)], None
        if not (query.get("a") and query.get("b")):
            return [], None
        compared = compare_models(self._cache.ledger().database, state, query["a"], query["b"], view, aggregate)
        page, size = page_in(request.query), _DIFFERENCES_A_PAGE
        shown = slice((page - 1) * size, page * size)
        return comparison_outline(compared, shown), paging(len(compared["differing"]), page, size)
