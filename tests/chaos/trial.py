"""What every chaos run shares: its grid, its provider, the faults injected into it, and the judgement at its end."""

import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import product
from pathlib import Path

import gridledger
from support.forked import SITE_SCRIPT
from support.project import model
from support.simulator import served_twice

RATES = {"message dropped": 0.01, "message doubled": 0.1, "commit failed": 0.015, "commit unacknowledged": 0.015}
# Every reply spends its whole cap, so a call costs nearly its reservation and one call too many breaks the budget.
PRICE = {"input": 0.01, "output": 100}
USD_PER_CALL = Decimal("0.01")
FULL_CAP = {"output_tokens": 100}
REPLY = {"echo": True, **FULL_CAP}
PATIENCE = 300  # seconds, for an event that must come, on a machine that may be loaded
BESIDE = "beside"  # the model of a second run


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)

    def add(self, other):
        self.counts += other.counts
        self.violations += other.violations


def injection(seed, log, broken=(), **more):
    """The environment under which a process suffers the faults in RATES."""
    folder = Path(__file__).with_name("inject")
    path = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    orders = {"seed": seed, "log": str(log), "rates": RATES, "broken": list(broken), **more}
    return {"PYTHONPATH": os.pathsep.join(path), SITE_SCRIPT: f"{folder}/sitecustomize.py", "CHAOS": json.dumps(orders)}


def injected(log):
    return Counter(log.read_text().splitlines() if log.exists() else ())


def prompt(case):
    return f"question {case}"


class Trial:
    """One run of about so many calls. With a tight budget the money runs out after three quarters of them.

    Its jobs are single calls. The other kinds are in `kinds.py`.
    """

    models, calls_per_case, concurrency = ("steady", "throttled"), 2, 10
    fewest_cases = 8  # for all that it is about to happen
    opening = REPLY  # the steady model's first reply in a job

    def __init__(self, project, simulator, calls, *, tight, run="grid", provider=None, **settings):
        self.project, self.simulator, self.run = project, simulator, run
        self.may_stop_for = {"budget"} if tight else set()
        self.cases = [str(n) for n in range(1, calls // self.calls_per_case + 1)]
        self.cap = USD_PER_CALL * calls * Decimal("0.75" if tight else "2")
        settings |= {
            "price": {k: rate / 2 if settings.get("batch") else rate for k, rate in PRICE.items()},
            **({} if settings.get("batch") else {"concurrency": self.concurrency}),
        }
        project.write_grid(
            simulator,
            [{"id": n, "input": prompt(n), "expected": prompt(n), "seconds": 0.02} for n in self.cases],
            name=run,
            **({"providers": {"sim": provider}} if provider else {}),
            budget=float(self.cap),
            **self._grid(lambda name, **more: model(name, **{"max_tokens": 100} | settings | more)),
        )

    @classmethod
    def scenario(cls, seed, faults, held=0):
        """The steady model's first `held` replies wait for `release`."""
        default = {"price": PRICE, "latency": [0.02, 0.2], "reply": REPLY, "faults": faults}
        models = defaultdict(dict, cls._behaviours())
        models["steady"]["first"] = [cls.opening | {"hold": True}] * held
        models["throttled"]["rate_limit"] = {"per_second": 25, "burst": 6, "hint": "retry-after-ms"}
        # Two of its calls are held, so that the runs overlap. It waits for them, so it must meet no reply that stalls.
        quick = {fault: rate for fault, rate in faults.items() if fault not in ("stall", "trickle")}
        models[BESIDE] = {"latency": [0.2, 0.8], "first": [REPLY | {"hold": True}] * 2, "faults": quick}
        return {"seed": seed, "default": default, "models": models}

    @classmethod
    def _behaviours(cls):
        return {}

    def _grid(self, entry):
        return {"models": [*map(entry, self.models)], "graders": ["exact"]}

    def _answer(self, row):
        return prompt(row["case"])

    def _examine(self, report, rows, calls):
        """This kind's own checks, and the counts that show that they had something to check."""
        return {}, {}

    def left_behind(self):
        """Ends and returns the processes that its programs have left, once nothing serves the run."""
        return []

    def calls(self):
        return [call for call in self.simulator.calls if (call.model == BESIDE) == (BESIDE in self.models)]

    def entries(self, kind=None):
        return self.project.entries(kind, self.run)

    def judge(self, may_lose):
        """`may_lose(request entry)` says whether that call's process was killed, or told to abandon it."""
        db, calls, requests = self.project.db, self.calls(), self.entries("request")
        report, rows = gridledger.report(self.run, db=db), list(gridledger.rows(self.run, db=db))
        own_checks, own_counts = self._examine(report, rows, calls)
        checks = {
            "a step was served twice": served_twice(calls),
            "a request has no entry": list(
                Counter(call.body_sha256 for call in calls) - Counter(entry["request_sha256"] for entry in requests)
            ),
            **self._check_money(report["cost"], billed(calls)),
            **self._check_rows(report, rows),
            **own_checks,
            "a paid answer was dropped": _dropped(calls, requests, self.entries("receipt"), may_lose),
            "a process was left behind": self.left_behind(),
            "verify failed": gridledger.verify(self.run, db=db).problem,
        }
        return Outcome(_counts(calls, report) + Counter(own_counts), violations_in(checks))

    def _check_money(self, cost, bill):
        known, unresolved, held = (Decimal(cost[f"{line}_usd"]) for line in ("known", "unresolved", "held"))
        return {
            "the bill is outside the ledger's bounds": not known <= bill <= known + unresolved
            and f"{bill} against {cost}",
            "the cap was broken": bill > self.cap and f"{bill} against {self.cap}",
            "money is still held": held,
        }

    def _check_rows(self, report, rows):
        is_complete = report["state"] == "complete" or (report["reason"] == "ungraded" and report["judges"])
        outcomes = {row["outcome"] for row in rows}
        if report["reason"] == "user_failed":
            is_complete = "user_failed" in outcomes and "pending" not in outcomes
        is_spent = report["reason"] in self.may_stop_for
        answered = [row for row in rows if row["outcome"] == "answered"]
        return {
            "the run did not finish": not (is_complete or is_spent) and f"{report['state']}, {report['reason']}",
            "the rows are not the jobs": sorted((row["model"], row["case"]) for row in rows)
            != sorted(product(self.models, self.cases)),
            "a job has another's answer": [row for row in answered if row["text"] != self._answer(row)],
            "an answer is not scored": is_complete
            and [row for row in answered if row["scores"]["exact"] != (row["text"] == prompt(row["case"]))],
            "a verdict is lost or made up": [row for row in answered if not _is_judged_rightly(row, is_complete)],
        }


def violations_in(checks):
    return [f"{name}: {found!s:.300}" for name, found in checks.items() if found]


def billed(calls):
    return sum(call.cost for call in calls)


def _is_judged_rightly(row, is_complete):
    """A judge's call that failed leaves its answer ungraded."""
    if "judge" not in row["scores"]:
        return True
    has_verdict = any(step["is_judge"] and step["result"] == "answered" for step in row["transcript"] or ())
    return row["scores"]["judge"] in (((1,) if is_complete else (1, None)) if has_verdict else (None,))


def _dropped(calls, requests, receipts, may_lose):
    """The whole, good replies that the ledger lacks, though the process that called for them was left to finish."""
    kept = {each.get("generation_id") for each in receipts if each["result"] in ("answered", "tool_call")}
    timed_out = {each["attempt"] for each in receipts if each["result"] == "timeout"}
    latest = {entry["request_sha256"]: entry for entry in requests}
    return [
        (call.model, call.prompt)
        for call in calls
        if call.served and not call.fault and call.generation_id not in kept
        if (request := latest.get(call.body_sha256)) and request["attempt"] not in timed_out and not may_lose(request)
    ]


def _counts(calls, report):
    counts = Counter(runs=1, jobs=report["jobs"]["total"], calls=len(calls))
    counts["runs that spent their budget"] = int(report["reason"] == "budget")
    counts["stops at the monthly cap"] = int(report["reason"] == "cap")
    counts["later steps and verdicts"] = sum(bool(call.step) or call.model == "judge" for call in calls)
    counts["429s"] = sum(call.status == 429 for call in calls)
    counts.update(f"provider: {call.fault}" for call in calls if call.fault and call.status != 429)
    return counts
