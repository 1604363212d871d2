"""The monitor's pages, each read from one snapshot of the ledger."""

from collections.abc import Mapping
from typing import Literal

from ...common.errors import InputError
from ...ledger.queries.job_records import records
from ...ledger.states import LIVE_STATES
from ..job_detail import job_detail, job_outline
from ..status.snapshot import overview
from .job_lists import cases_page, choose, job_cell, jobs_page
from .ledger_cache import LedgerCache
from .report_cache import ReportCache
from .templating import render

_FILTERS = ("case", "model", "outcome", "verdict", "view", "order", "page")
_LONGEST_PASSAGE = 200_000  # characters


class NoSuchJob(InputError):
    pass


class Pages:
    def __init__(self, cache: LedgerCache) -> None:
        self._cache = cache
        self._reports = ReportCache()

    def runs(self) -> str:
        return render("runs", runs=self._cache.runs(), live=True)

    def run(self, name: str) -> str:
        return render("run", tab="", **self._cache.watch(name), live=True)

    def results(self, name: str) -> str:
        ledger = self._cache.ledger()
        with ledger.read(name) as books:
            found, run = overview(ledger.database, books), books.run
        drawn = self._reports.latest(ledger, run)
        is_behind = drawn is not None and drawn.size < run.size
        live = drawn is None or is_behind or found["state"] in LIVE_STATES
        return render("results", tab="results", run=found, drawn=drawn, is_behind=is_behind, live=live)

    def listing(self, tab: Literal["cases", "jobs"], name: str, query: Mapping[str, str]) -> str:
        page_of = cases_page if tab == "cases" else jobs_page
        query = {key: query[key] for key in _FILTERS if query.get(key)}
        ledger = self._cache.ledger()
        with ledger.read(name) as books:
            found, listing = overview(ledger.database, books), page_of(books, choose(books, query))
        return render(tab, tab=tab, run=found, listing=listing, query=query)

    def job(self, name: str, number: int) -> str:
        ledger = self._cache.ledger()
        with ledger.read(name) as books:
            record = next(iter(records(books, [number])), None)
            if record is None:
                raise NoSuchJob(f"{name} has no job {number}.")
            found, job = overview(ledger.database, books), job_detail(books, record)
            cell = job_cell(books, record, next(iter(books.views), None))
        sections = job_outline(job, raw=True)
        return render("job", tab="jobs", run=found, job=job, cell=cell, sections=sections, longest=_LONGEST_PASSAGE)
