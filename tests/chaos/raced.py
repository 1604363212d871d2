"""The simulated cluster with a race and a second run, which share a provider's limits and the monthly cap."""

import json
from decimal import Decimal
from types import MappingProxyType
from unittest import mock

from chaos import races
from chaos.simulated import Simulation, model, provider

from gridledger.common.usd import to_pico
from gridledger.ledger.queries.job_records import all_lines
from gridledger.ledger.race import race
from gridledger.ledger.shared.monthly_cap import set_cap
from gridledger.ledger.store import Ledger
from gridledger.scheduler.planning.read_grid import GridOptions
from gridledger.scheduler.runs.run_and_resume import submit_grid

_SLOTS = 3
_CACHED = {
    "system": "A shared line.\n" * 400,
    "cache": True,
    "price": {"input": 0.01, "cached_input": 0, "output": 100},
}


class Raced(Simulation):
    """Its `cap` is the month's, which the user raises whenever a run meets it."""

    runs, models = ("grid", "beside"), ("plain", "wrong")
    behaviours = MappingProxyType({"comparer": races.COMPARER, "wrong": {"reply": races.WRONG}})

    def __init__(self, seed, folder):
        super().__init__(seed, folder)
        self.cases, self.cap, self.rpm = 14, Decimal("0.15"), None if seed % 4 in (1, 2) else 40
        self.is_batched, self.graders, self.against = seed % 3 == 0, seed % 5 % 4, self.models[seed % 2]
        self._has_filled = False  # the provider's slots, with calls of both runs

    def _submit(self):
        with Ledger(self.db, create=True) as ledger:
            set_cap(ledger.database, to_pico(self.cap))
        cases = self._cases()
        judge = {"type": "judge", "rubric": "An echo? {{ id }}", "model": model("judge", batch=self.is_batched)}
        pairwise = races.pairwise(model("comparer"), self.against)
        steps = {"tools": ["calculator"]} if self.has_steps else {}
        limits = {"concurrency": _SLOTS, "rpm": self.rpm}
        racing = {
            "name": "grid",
            "cases": cases,
            "budget": 5,
            "providers": {"chat": provider("openai") | limits, "claude": provider("anthropic")},
            "models": [model("plain", **_CACHED, **steps), model("wrong", batch=self.is_batched)],
            "graders": [["exact"], ["exact", judge], ["exact", pairwise], [pairwise, "exact"]][self.graders],
            "until": {"goal": "best", "confidence": 0.5},
        }
        beside = {
            "name": "beside",
            "cases": cases[:8],
            "models": [model("beside")],
            "graders": ["exact"],
            "until": None,
        }
        for grid in (racing, racing | beside):
            submit_grid(self.db, grid, GridOptions(), lambda _: None)

    def _check_arrival(self, call):
        super()._check_arrival(call)
        with self.ledger.database.reading() as sql:
            query = "SELECT sum(open - batched) FROM lanes GROUP BY run_id"
            by_run = sql.connection.exec_driver_sql(query).scalars().all()
        if sum(by_run) > _SLOTS:
            self.violations.append("the provider's concurrency was passed")
        self._has_filled |= sum(by_run) == _SLOTS and all(by_run)

    def _examine(self, reports, rows):
        with Ledger(self.db, read_only=True) as ledger:
            raced, beside = (_entries(ledger, run) for run in self.runs)
        calls, ends = self.service.record.calls, [each["reason"] or each["state"] for each in reports]
        checks, counts = races.examine(reports[0], rows, calls, raced, best="plain", against=self.against)
        is_settled = reports[0]["decision"]["settled"]
        endings = ("complete",) if is_settled else ("complete", "ungraded")  # where a judge's call failed
        stops = sum(each["kind"] == "stop" and each.get("reason") == "cap" for each in (*raced, *beside))
        return (
            checks | {"a run is not complete": [end for end in ends if end not in endings]},
            counts | {"stops at the monthly cap": stops, "shared limits filled": int(self._has_filled)},
        )

    def run(self):
        with mock.patch.multiple(race, _LEAST_LEAD=2, _FIRST_LEAD=2, _LEAST_WAVE=3):  # so that a few cases will do
            return super().run()


def _entries(ledger, run):
    with ledger.read(run) as state:
        return [*map(json.loads, all_lines(state))]
