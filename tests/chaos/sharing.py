"""A second run beside a trial's, in the same ledger. The two share the provider's `concurrency` and the monthly cap."""

import time
from decimal import Decimal
from itertools import accumulate

from chaos.trial import BESIDE, PATIENCE, USD_PER_CALL, Outcome, Trial, billed, violations_in

from gridledger.ledger.shared.monthly_cap import month_of

_SLOTS = 6


class _Beside(Trial):
    """Its calls are slow, so that it lasts."""

    models, calls_per_case, concurrency = (BESIDE,), 1, 3


class Sharing:
    """If money is tight, it is the month's that runs out."""

    def __init__(self, kind, projects, simulator, calls, *, tight, run="grid", **settings):
        provider = {"api": "openai", "base_url": simulator.url, "concurrency": _SLOTS}
        settings |= {"tight": False, "provider": provider}
        patient = {"timeout": PATIENCE} if "timeout" in settings else {}
        self.trial = kind(projects[0], simulator, calls, run=run, **settings)
        self.beside = _Beside(projects[1], simulator, calls // 4, run=f"beside-{run}", **settings | patient)
        self._simulator, self._month = simulator, month_of(time.time())
        self._allowed = USD_PER_CALL * calls * Decimal("0.9" if tight else "3")
        for each in (self.trial, self.beside):
            each.may_stop_for = {"cap"} if tight else set()
        used = projects[0].json("spend", "--cap", 1000)["cap"]["used_usd"]  # by earlier runs
        projects[0].cli("spend", "--cap", Decimal(used) + self._allowed)

    def judge(self, may_lose):
        """Of the second run, and of what the two share."""
        outcome, calls = self.beside.judge(may_lose), self._simulator.calls
        bill = billed(call for call in calls if month_of(call.arrived) == self._month)
        both, peak = self._most_open(calls)
        checks = {
            "the monthly cap was broken": bill > self._allowed and f"{bill} against {self._allowed}",
            "the provider's concurrency was passed": peak > _SLOTS and f"{peak} calls were open",
        }
        outcome.add(Outcome(violations=violations_in(checks)))
        outcome.counts["shared limits filled"] += both == _SLOTS
        return outcome

    def _most_open(self, calls):
        """At the provider: while both runs had a call there, and at any time.

        A call that the ledger gave up holds no slot, and the provider cannot tell when a client left a broken reply.
        """
        given_up = set()
        for run in (self.trial, self.beside):
            lost = {entry["attempt"] for entry in run.entries("lost")}
            lost |= {entry["attempt"] for entry in run.entries("receipt") if entry["result"] in ("lost", "timeout")}
            given_up |= {entry["request_sha256"] for entry in run.entries("request") if entry["attempt"] in lost}
        counted = [call for call in calls if not call.fault and call.body_sha256 not in given_up]
        changes = sorted(
            (at, step, call.model == BESIDE)
            for call in counted
            for at, step in ((call.arrived, 1), (call.finished, -1))
        )
        totals = [*accumulate(step for _, step, _ in changes)]
        besides = accumulate(step * is_beside for _, step, is_beside in changes)
        shared = (total for total, beside in zip(totals, besides, strict=True) if 0 < beside < total)
        return max(shared, default=0), max(totals, default=0)
