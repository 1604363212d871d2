"""The ledger's operations, in any order, against a plain model of jobs and money."""

import itertools
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from gridledger.audit.verify import verify
from gridledger.common.usd import to_pico, usd_text
from gridledger.ledger import money
from gridledger.ledger.receipt import Ticket
from gridledger.ledger.writes import receipts, run_control
from support.books import admit, grade, plan_run, receipt_of

ANSWERS = {"answered", "empty", "truncated"}
FAILURES = {"provider_error", "timeout", "lost"}
REPLIES = [
    ("answered", "known"),
    ("answered", "unresolved"),
    ("empty", "known"),
    ("truncated", "known"),
    ("provider_error", "rejected"),
    ("provider_error", "unresolved"),
    ("timeout", "unresolved"),
    ("lost", "unresolved"),
    ("rate_limited", "rejected"),
    ("refused", "rejected"),
    ("unreachable", "released"),
]
CONCURRENCY = 2
WORKERS = ("w1", "w2")


@dataclass
class Call:
    ticket: Ticket
    amount: int
    line: str = "held"
    has_receipt: bool = False


def machine_for(ledger, db_url):
    names = (f"run-{number}" for number in itertools.count())

    class Books(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.name = next(names)
            jobs = plan_run(ledger, self.name, models="ab", budget="0.002", concurrency=CONCURRENCY)
            self.outcome = dict.fromkeys(jobs, "pending")
            self.latest = {}
            self.graded = set()
            self.calls = []
            self.budget = to_pico("0.002")
            self.running = True
            self.parked = set()
            self.failures = Counter()
            with ledger.read(self.name) as books:
                self.reservation = money.reservation(books.lanes[1], books.job(jobs[0]).prompt_bytes)

        def total(self, *lines):
            return sum(call.amount for call in self.calls if call.line in lines)

        def write(self, operation):
            with ledger.write(self.name) as books:
                for lane in books.lanes.values():  # time has passed: any pause or learnt pace is over
                    pacing = books.pacing(lane)
                    pacing.paused_until = pacing.pace = pacing.pace_due = pacing.undialled_since = 0
                return operation(books)

        @rule(index=st.integers(0, 5), worker=st.sampled_from(WORKERS), twice=st.booleans())
        def ask(self, index, worker, twice):
            job, attempt = list(self.outcome)[index], f"attempt-{len(self.calls)}"
            lane = index // 3
            open_calls = sum(call.line == "held" and self.lane(call) == lane for call in self.calls)
            allowed = (
                self.running
                and self.outcome[job] == "pending"
                and lane not in self.parked
                and open_calls < CONCURRENCY
                and self.total("known", "held", "unresolved") + self.reservation <= self.budget
            )
            for _ in range(1 + twice):
                admission = self.write(lambda books: admit(books, job, attempt, worker))
                assert bool(admission) == allowed
            if allowed:
                self.calls.append(Call(admission.ticket, self.reservation))
                self.outcome[job], self.latest[job] = "in_flight", self.calls[-1]

        def lane(self, call):
            return list(self.outcome).index(call.ticket.job) // 3

        @precondition(lambda self: self.calls)
        @rule(data=st.data(), reply=st.sampled_from(REPLIES), percent=st.integers(0, 100))
        def reply(self, data, reply, percent):
            """To any call: one that is open, one presumed lost, or one that already has its receipt."""
            call = data.draw(st.sampled_from([each for each in self.calls if not each.has_receipt] + self.calls[:1]))
            (result, line), job, lane = reply, call.ticket.job, self.lane(call)
            cost = self.reservation * percent // 100
            receipt = receipt_of(result, line, usd_text(cost) if line == "known" else None)
            self.write(lambda books: receipts.record(books, call.ticket, receipt))
            if call.has_receipt:
                return
            if call.line == "held":
                self.failures[lane] = 0 if result in ANSWERS else self.failures[lane] + (result in FAILURES)
                if result == "refused" or (result in FAILURES and self.failures[lane] >= 5 and self.running):
                    self.parked.add(lane)
            call.has_receipt, call.line, call.amount = True, line, cost if line == "known" else call.amount
            if self.outcome[job] in ANSWERS:
                return
            if result in ANSWERS:
                self.outcome[job], self.latest[job] = result, call
            elif self.latest[job] is call and self.outcome[job] != "pending":
                self.outcome[job] = result if result in FAILURES else "pending"

        @precondition(lambda self: self.total("held"))
        @rule(alive=st.sets(st.sampled_from(WORKERS), max_size=1))
        def lose_workers(self, alive):
            self.write(lambda books: run_control.mark_lost(books, alive, "died"))
            for call in self.calls:
                if call.line == "held" and call.ticket.worker not in alive:
                    call.line = "unresolved"
                    if self.latest[call.ticket.job] is call:
                        self.outcome[call.ticket.job] = "lost"

        @precondition(lambda self: FAILURES & set(self.outcome.values()))
        @rule(outcomes=st.sets(st.sampled_from(sorted(FAILURES)), min_size=1), alive=st.sets(st.sampled_from(WORKERS)))
        def reask(self, outcomes, alive):
            self.write(lambda books: run_control.reask(books, outcomes, alive))
            still_held = {c.ticket.job for c in self.calls if not c.has_receipt and c.ticket.worker in alive}
            for job, outcome in self.outcome.items():
                if outcome in outcomes and job not in still_held:
                    self.outcome[job] = "pending"

        @precondition(lambda self: any(call.has_receipt and call.line == "unresolved" for call in self.calls))
        @rule(data=st.data())
        def reconcile(self, data):
            call = data.draw(st.sampled_from([c for c in self.calls if c.has_receipt and c.line == "unresolved"]))
            self.write(lambda books: run_control.settle_call(books, call.ticket.job, call.ticket.attempt, 7))
            call.line, call.amount = "known", 7

        @precondition(lambda self: "answered" in self.outcome.values())
        @rule()
        def grade_every_job(self):
            self.write(lambda books: [grade(books, job) for job in self.outcome])
            self.graded = {job for job, outcome in self.outcome.items() if outcome == "answered"}

        @precondition(lambda self: self.calls)
        @rule(calls_worth=st.integers(0, 12))
        def set_budget(self, calls_worth):
            self.budget = calls_worth * self.reservation
            self.write(lambda books: run_control.set_budget(books, self.budget))

        @precondition(lambda self: self.running and self.calls)
        @rule()
        def drain(self):
            self.write(lambda books: run_control.drain(books, "stop"))
            self.running = False

        @precondition(lambda self: self.parked or not self.running)
        @rule()
        def resume(self):
            self.write(lambda books: run_control.start(books, "embedded"))
            self.running, self.parked, self.failures = True, set(), Counter()

        @invariant()
        def the_books_match_the_model(self):
            with ledger.read(self.name) as books:
                books.load_jobs(self.outcome)
                assert {job: books.job(job).outcome for job in self.outcome} == self.outcome
                for line in ("known", "held", "unresolved", "rejected"):
                    lanes = sum(getattr(lane, f"{line}_pico") for lane in books.lanes.values())
                    assert getattr(books.run, f"{line}_pico") == lanes == self.total(line)
                answered = {job for job, outcome in self.outcome.items() if outcome == "answered"}
                assert books.answers_to_grade() == len(answered - self.graded)
                assert books.open_calls() == sum(call.line == "held" for call in self.calls)
                assert all(books.job(job).attempt == self.latest[job].ticket.attempt for job in answered)

        def teardown(self):
            found = verify(db_url, self.name)
            assert found.ok, found.problem

    return Books


@pytest.mark.slow
def test_the_ledger_agrees_with_a_plain_model(ledger, db_url):
    quick = settings(
        derandomize=True,
        max_examples=20,
        stateful_step_count=50,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine_for(ledger, db_url), settings=quick)
