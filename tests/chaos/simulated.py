"""A whole cluster in one process, on a seed's clock, queue and provider. The same seed writes the same chain."""

import logging
import os
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from types import MappingProxyType
from unittest import mock

from chaos import wires
from chaos.trial import FULL_CAP, Outcome, prompt, violations_in
from chaos.world import Process, World

import gridledger
from gridledger.grading.grade_task import Grading
from gridledger.grading.grader_process import GraderProcess
from gridledger.ledger.storage.database import LedgerUnavailable
from gridledger.ledger.storage.outage import Outage
from gridledger.ledger.store import Ledger
from gridledger.scheduler.loop import Scheduler
from gridledger.scheduler.planning.read_grid import GridOptions
from gridledger.scheduler.queue.celery_app import BATCH, CALL, GRADE, STEP
from gridledger.scheduler.runs.run_and_resume import submit_grid
from gridledger.simulator.scenario import parse_scenario
from gridledger.simulator.service import Service
from gridledger.worker.batches.batch_task import Batching
from gridledger.worker.call_task import Worker
from gridledger.worker.step_task import Stepping
from gridledger.worker.tools.runner import ToolRunner
from support.simulator import served_twice

RATES = {
    "process killed": 0.006,
    "process frozen": 0.004,
    **dict.fromkeys(("commit failed", "commit unacknowledged"), 0.02),
    **dict.fromkeys(("message dropped", "message doubled", "message delayed"), 0.04),
    **dict.fromkeys(("no connection", "reply delayed", "reply dropped"), 0.03),
    **dict.fromkeys(("batch request lost", "batch reply lost", "batch request throttled"), 0.08),
    "plan amended": 0.5,
}
_ROLES = ("scheduler", "scheduler", "grader", "worker", "worker")
_TOOL_CALL = {"tool_calls": [{"name": "calculator", "arguments": {"expression": "1 + 1"}}], **FULL_CAP}
_LINES = ("known_usd", "unresolved_usd", "held_usd")
_SECONDS_OF_FAULTS = 600
_MOST_SECONDS = 7200


@cache
def _graders():
    return GraderProcess(dict(os.environ))


@cache
def _tools():
    return ToolRunner(dict(os.environ))


def model(name, *, batch=False, **settings):
    price = {"input": 0.01 / (1 + batch), "output": 100 / (1 + batch)}
    route = f"{'claude' if batch else 'chat'}/{name}"
    return {"model": route, "name": name, "price": price, "max_tokens": 100, "timeout": 90, "batch": batch} | settings


def provider(api):
    return {"api": api, "base_url": "http://127.0.0.1:9/v1", "simulated": True}  # which is never dialled


class Simulation:
    runs, models = ("grid",), ("plain", "steps", "batched")
    behaviours = MappingProxyType({})  # of further models at the provider

    def __init__(self, seed, folder):
        self.world = world = World(seed, RATES)
        self.db, self.cases, self.violations, self.tasks = f"sqlite:///{folder}/ledger.db", 8, [], {}
        # With steps, what is set aside to finish started jobs keeps a run well short of its cap.
        self.has_steps = seed % 4 > 0
        self.cap = Decimal(world.random.choice(("0.25", "0.5", "5") if self.has_steps else ("0.06", "0.13")))
        self.is_judged_in_batches, self.has_ended = world.random.random() < 0.5, False
        echo = {"echo": True, **FULL_CAP}
        default = {"price": {"input": 0.01, "output": 100}, "reply": echo, "conversations": {"": [_TOOL_CALL, echo]}}
        scenario = {
            "seed": seed,
            "default": default | {"faults": {"server_error": 0.03, "rate_limit": 0.1}},
            "models": {"judge": {"reply": {"text": '{"score": 1}', **FULL_CAP}}, **self.behaviours},
            "batches": {"hold": True, "strangers": 1, "page_size": 2, "repeats_lines": seed % 3 == 0},
        }
        with mock.patch("secrets.token_hex", lambda _: "seeded"):
            self.service = Service(parse_scenario(scenario), self._check_arrival)
        self._seen = Counter()
        world.provider = Process("provider")

    def _cases(self):
        return [{"id": str(n), "input": prompt(n), "expected": prompt(n)} for n in range(self.cases)]

    def _submit(self):
        turns = {"turns": ["question {{ id }}"]} if self.has_steps else {}
        judge = model("judge", batch=self.is_judged_in_batches)
        judging = [{"type": "judge", "rubric": "An echo? {{ id }}", "model": judge}] if self.has_steps else []
        grid = {
            "name": "grid",
            "cases": self._cases(),
            "budget": str(self.cap),
            "providers": {"chat": provider("openai"), "claude": provider("anthropic")},
            "models": [
                model("plain", concurrency=self.world.random.randint(1, 5)),
                model("steps", tools=["calculator"], **turns) if self.has_steps else model("steps"),
                model("batched", batch=True, system="In a batch.", **turns),  # so no judge's prompt is another's
            ],
            "graders": ["exact", *judging],
        }
        submit_grid(self.db, grid, GridOptions(), lambda _: None)

    def _check_arrival(self, call):
        self._seen[call.body_sha256] += 1
        with self.ledger.database.reading() as sql:
            query = "SELECT count(*) FROM attempts WHERE request_sha256 = ?"
            if sql.connection.exec_driver_sql(query, (call.body_sha256,)).scalar() < self._seen[call.body_sha256]:
                self.violations.append("a request left before its entry was written")
        if self.service.record.billed > self.cap:
            self.violations.append("the cap was broken")

    def send(self, task, *arguments):
        """As the scheduler's publisher."""
        world = self.world
        for _ in range(0 if world.strikes("message dropped") else 1 + world.strikes("message doubled")):
            delay = world.random.uniform(5, 60) if world.strikes("message delayed") else world.random.random() / 20
            world.spawn(world.provider, partial(self._deliver, task, arguments), delay)

    def _deliver(self, task, arguments):
        if takers := [(each, tasks[task]) for each, tasks in self.tasks.items() if task in tasks and not each.is_dead]:
            process, run_task = self.world.random.choice(takers)
            self.world.spawn(process, partial(run_task, *arguments))

    def _launch(self, role):
        world, ledger, outage = self.world, self.ledger, Outage()
        process = Process(f"{role}{len(self.tasks)}")
        lease, committer = wires.Lease(ledger.database, process.name, role, 8), wires.Committer(ledger, world)
        world.spawn(process, partial(lease.keep_renewing, world))
        self.tasks[process] = {}
        if role == "worker":
            worker = Worker(ledger, committer, outage, lease, {})
            worker.caller = wires.Caller(world, self.service)
            self.tasks[process] = {CALL: worker.call_task, BATCH: Batching(worker).batch_task}
            world.spawn(process, partial(self._every, 5, partial(worker.spool.record, ledger)))
        elif role == "grader":
            self.tasks[process] = {
                GRADE: Grading(ledger, committer.write, _graders).task,
                STEP: Stepping(ledger, committer.write, _tools, 1).task,
            }
        else:
            world.spawn(process, partial(self._every, 3, Scheduler(ledger, self, outage, lease_id=lease.id)._tick))
        return process

    def _every(self, seconds, action):
        while True:
            with suppress(LedgerUnavailable):
                action()
            self.world.sleep(seconds * (0.5 + self.world.random.random()))

    def _supervise(self):
        """Restarts what died, as Compose would, and amends and resumes the run, as a user would."""
        world, began, processes = self.world, self.world.now, [*map(self._launch, _ROLES)]
        amendments = [began + world.random.uniform(0, 60) for _ in range(3) if world.strikes("plan amended")]
        while True:
            world.sleep(4)
            processes = [self._launch(role) if p.is_dead else p for role, p in zip(_ROLES, processes, strict=True)]
            if world.now > began + _SECONDS_OF_FAULTS:
                world.rates = {}
            runs, is_due = self.ledger.runs(), any(at < world.now for at in amendments)
            if is_due:
                amendments.remove(min(amendments))
                self.cases += 1
            if is_due or any(run.reason == "cap" for run in runs):
                self.cap += Decimal("0.02" if is_due else "0.2")
            if is_due or any(run.reason in ("parked", "cap") for run in runs):
                self._submit()
            else:
                self.has_ended = all(run.state in ("complete", "stopped") for run in runs) and not amendments

    def run(self):
        with self.world.as_the_clock(), mock.patch("threading.Thread"), wires.tools_in_turn():
            self._submit()
            with Ledger(self.db, scratch=True) as self.ledger:
                wires.make_unreliable(self.ledger.database, self.world)
                self.world.spawn(Process("supervisor"), self._supervise)
                self.world.run(lambda: self.has_ended, _MOST_SECONDS)
        return self._judge()

    def _checks(self, reports, rows):
        billed, calls = self.service.record.billed, self.service.record.calls
        known, unresolved, held = (sum(Decimal(each["cost"][line]) for each in reports) for line in _LINES)
        jobs = sorted((name, str(case)) for name in self.models for case in range(self.cases))
        echoes = (row for row in rows if row["outcome"] == "answered" and row["model"] != "wrong")
        return {
            "the run did not finish": not self.has_ended or held,
            "a step was served twice": served_twice(calls),
            "the bill is outside the books": not known <= billed <= known + unresolved,
            "the rows are not the jobs": sorted((row["model"], row["case"]) for row in rows) != jobs,
            "the report does not count every job": sum(reports[0]["jobs"]["outcomes"].values()) != len(jobs),
            "a job has another's answer": any(row["scores"]["exact"] == 0 for row in echoes),
            "verify failed": [*filter(None, (gridledger.verify(run, db=self.db).problem for run in self.runs))],
        }

    def _examine(self, reports, rows):
        """A subclass's own checks, and the counts that show that they had something to check."""
        return {}, {}

    def _judge(self):
        reports, rows = (
            [gridledger.report(run, db=self.db) for run in self.runs],
            [*gridledger.rows("grid", db=self.db)],
        )
        checks, calls, report = self._checks(reports, rows), self.service.record.calls, reports[0]
        own_checks, own_counts = self._examine(reports, rows)
        self.violations += violations_in(checks | own_checks)
        self.checkpoint = report["checkpoint"]
        counts = Counter(runs=1, jobs=len(rows), calls=len(calls), faults=self.world.faults.total()) + self.world.faults
        counts.update(own_counts)
        counts["runs that spent their budget"] = int(report["reason"] == "budget")
        return Outcome(counts, list(dict.fromkeys(self.violations)))


def run_seed(seed, folder, kind=Simulation):
    """Its outcome, and the checkpoint of its chain."""
    logging.disable(logging.ERROR)
    try:
        with mock.patch.dict(os.environ, XDG_STATE_HOME=str(folder)):
            simulation = kind(seed, folder)
            return simulation.run(), simulation.checkpoint
    finally:
        logging.disable(logging.NOTSET)
