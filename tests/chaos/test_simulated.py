"""A few hundred simulated faults, and the proof that the simulation can fail. `run.py` runs ten thousand."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from chaos import races
from chaos.episodic import Episodic
from chaos.raced import Raced
from chaos.simulated import RATES, run_seed
from chaos.trial import Outcome

from gridledger.ledger import apply_entry, calls, money
from gridledger.ledger.race import race, scores
from gridledger.ledger.receipt import FAILURES, CostStatus
from gridledger.ledger.shared import across_runs, monthly_cap
from gridledger.ledger.states import PENDING
from gridledger.ledger.storage.database import LedgerUnavailable
from gridledger.ledger.writes.admission import admit
from gridledger.reporting import job_rows
from gridledger.worker import step_task
from gridledger.worker.call_task import Worker
from gridledger.worker.tools.runner import ToolRunner

pytestmark = pytest.mark.slow


def test_the_promises_hold_through_hundreds_of_faults(tmp_path):
    total = Outcome()
    for seed in range(1, 6):
        total.add(run_seed(seed, tmp_path / str(seed))[0])
    assert total.violations == []
    assert total.counts["faults"] >= 300


def test_a_race_and_shared_limits_hold_through_faults(tmp_path):
    total = Outcome()
    for seed in (2, 3):  # the second has batches, and is decided by a pairwise judge
        total.add(run_seed(seed, tmp_path / str(seed), Raced)[0])
    assert total.violations == []
    assert total.counts["faults"] >= 40 and total.counts["jobs skipped"]
    assert total.counts["pairwise verdicts"] and total.counts["decisions replayed"]


def test_episodes_keep_their_own_state_through_faults(tmp_path):
    outcome = run_seed(1, tmp_path, Episodic)[0]
    assert outcome.violations == []
    assert outcome.counts["episodes graded"]


def test_runs_that_overlook_each_other_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(across_runs, "others_served", lambda *_: [])
    monkeypatch.setattr(monthly_cap.Cap, "left", lambda cap, run: cap.cap_pico - cap.used(run) + cap.others_pico)
    assert {"the cap was broken", "the provider's concurrency was passed"} <= {
        *run_seed(5, tmp_path, Raced)[0].violations
    }


def test_a_seed_writes_the_same_chain_in_another_process(tmp_path):
    script = f"from chaos.simulated import run_seed; print(run_seed(2, {str(tmp_path / 'there')!r})[1])"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "7"}
    there = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert there.stdout.strip() == run_seed(2, tmp_path / "here")[1]


def send_though_the_commit_failed(patch):
    def hopefully(self, run, request):
        admitted = [None]
        with suppress(LedgerUnavailable):
            self._committer.write(
                run, lambda state: admitted.append(admit(state, request, self.new_attempt_id(), self.id))
            )
        return admitted[-1]

    patch.setattr(Worker, "_admit", hopefully)
    patch.setitem(RATES, "commit failed", 0.2)  # few of a run's commits are admissions


def ask_a_lost_job_again(patch):
    def lose_and_requeue(state, entry):
        calls.lost(state, entry)
        if (job := state.job(entry["job"])).outcome == "lost":
            calls._no_answer(state, job, PENDING)

    patch.setitem(apply_entry.EFFECTS, "lost", lose_and_requeue)


def forget_the_open_calls_money(patch):
    patch.setattr(money, "left", lambda run: run.budget_pico - run.known_pico - money.unresolved(run))


def book_unknown_as_zero(patch):
    settle = calls.settle

    def settle_for_nothing(state, attempt, line, *cost):
        settle(state, attempt, CostStatus.RELEASED if line == CostStatus.UNRESOLVED else line, *cost)

    patch.setattr(calls, "settle", settle_for_nothing)


def leave_failures_out(patch):
    rows = job_rows.rows
    patch.setattr(job_rows, "rows", lambda state: (row for row in rows(state) if row["outcome"] not in FAILURES))


@pytest.mark.parametrize(
    ("plant", "violation"),
    [
        (send_though_the_commit_failed, "a request left before its entry was written"),
        (ask_a_lost_job_again, "a step was served twice"),
        (forget_the_open_calls_money, "the cap was broken"),
        (book_unknown_as_zero, "the bill is outside the books"),
        (leave_failures_out, "the rows are not the jobs"),
    ],
)
def test_a_planted_bug_is_caught(plant, violation, tmp_path, monkeypatch):
    plant(monkeypatch)
    # Only every fourth seed has no steps, and so comes close to its cap. The seeds that show most come first.
    seeds = range(20, 60, 4) if plant is forget_the_open_calls_money else (*range(6, 11), *range(1, 6))
    assert any(violation in str(run_seed(seed, tmp_path / str(seed))[0].violations) for seed in seeds)


def apply_each_change_twice(patch):
    results = ToolRunner.results

    def doubled(*arguments):
        return [
            each | {"state_changes": json.dumps(2 * json.loads(each["state_changes"]))} for each in results(*arguments)
        ]

    patch.setattr(ToolRunner, "results", doubled)


def give_tools_the_first_jobs_case(patch):
    cases, job_data = [], step_task.JobData
    patch.setattr(step_task, "JobData", lambda case, state: (cases.append(case), job_data(cases[0], state))[1])


def decide_with_no_evidence(patch):
    patch.setattr(race, "threshold", lambda *_: 0)


def bet_on_the_rival(patch):
    """`verify` shares this code, so only the harness can tell."""
    less = scores.Scores.less
    patch.setattr(scores.Scores, "less", lambda own, rival, *span: less(rival, own, *span))


def have_the_judge_prefer_the_first(patch):
    patch.setitem(races.COMPARER, "script_contains", {})


@pytest.mark.parametrize(
    ("plant", "kind", "seed", "violation"),
    [
        (apply_each_change_twice, Episodic, 3, "an episode's state is wrong"),
        (give_tools_the_first_jobs_case, Episodic, 3, "an episode's state is wrong"),
        (decide_with_no_evidence, Raced, 1, "the scores before it do not show"),
        (bet_on_the_rival, Raced, 1, "the wrong model won"),
        (have_the_judge_prefer_the_first, Raced, 2, "a pairwise score is wrong"),
    ],
)
def test_a_planted_bug_in_an_episode_or_a_race_is_caught(plant, kind, seed, violation, tmp_path, monkeypatch):
    plant(monkeypatch)
    assert any(violation in str(run_seed(each, tmp_path / str(each), kind)[0].violations) for each in range(seed, 12))
