"""A few hundred simulated faults, and the proof that the simulation can fail. `run.py` runs ten thousand."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from chaos.simulated import run_seed
from chaos.trial import Outcome

from gridledger.ledger import apply_entry, money
from gridledger.ledger.receipt import FAILURES, MoneyLine
from gridledger.ledger.states import PENDING
from gridledger.ledger.storage.database import LedgerAway
from gridledger.reporting import job_rows
from gridledger.worker.ask_task import Worker

pytestmark = pytest.mark.slow


def test_the_promises_hold_through_hundreds_of_faults(tmp_path):
    total = Outcome()
    for seed in range(1, 6):
        total.add(run_seed(seed, tmp_path / str(seed))[0])
    assert total.breaches == []
    assert total.counts["faults"] >= 300


def test_a_seed_writes_the_same_chain_in_another_process(tmp_path):
    script = f"from chaos.simulated import run_seed; print(run_seed(2, {str(tmp_path / 'there')!r})[1])"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "7"}
    there = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert there.stdout.strip() == run_seed(2, tmp_path / "here")[1]


def send_though_the_commit_failed(patch):
    def hopefully(self, run, job):
        admitted = [None]
        with suppress(LedgerAway):
            self._committer.write(run, lambda books: admitted.append(self.admit(books, job, self.new_attempt_id())))
        return admitted[-1]

    patch.setattr(Worker, "_commit_admission", hopefully)


def ask_a_lost_job_again(patch):
    def lose_and_requeue(books, entry):
        apply_entry._lost(books, entry)
        if (job := books.job(entry["job"])).outcome == "lost":
            books.move(job, PENDING)

    patch.setitem(apply_entry.EFFECTS, "lost", lose_and_requeue)


def forget_the_open_calls_money(patch):
    patch.setattr(money, "left", lambda run: run.budget_pico - run.known_pico - money.unresolved(run))


def book_unknown_as_zero(patch):
    settle = apply_entry._settle

    def settle_for_nothing(books, attempt, line, *cost):
        settle(books, attempt, MoneyLine.RELEASED if line == MoneyLine.UNRESOLVED else line, *cost)

    patch.setattr(apply_entry, "_settle", settle_for_nothing)


def leave_failures_out(patch):
    rows = job_rows.rows
    patch.setattr(job_rows, "rows", lambda books: (row for row in rows(books) if row["outcome"] not in FAILURES))


@pytest.mark.parametrize(
    ("plant", "breach"),
    [
        (send_though_the_commit_failed, "a request left before its entry was written"),
        (ask_a_lost_job_again, "a step was served twice"),
        (forget_the_open_calls_money, "the cap was broken"),
        (book_unknown_as_zero, "the bill is outside the books"),
        (leave_failures_out, "the rows are not the jobs"),
    ],
)
def test_a_planted_bug_is_caught(plant, breach, tmp_path, monkeypatch):
    plant(monkeypatch)
    assert any(breach in str(run_seed(seed, tmp_path / str(seed))[0].breaches) for seed in range(1, 11))
