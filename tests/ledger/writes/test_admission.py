"""The one rule of admission, as the worker, the scheduler and `status` each meet it."""

import pytest

from gridledger.ledger import money
from gridledger.ledger.writes import admission, run_control
from gridledger.reporting.status.snapshot import status
from gridledger.scheduler.queue_feeder import Feeder
from support.books import admit, plan_run


def queued(feeder, books):
    books.flush()
    return [job for _, _, job in feeder.feed(books, dict.fromkeys(books.lanes, 100), 0).messages]


@pytest.mark.parametrize(
    ("settings", "fit", "refusal", "shown"),
    [
        ({"concurrency": 2}, 2, "lane full", None),
        ({"budget": "0.0012"}, 3, "budget", "no room in the budget"),
        ({"rpm": 1}, 1, "pace", None),
    ],
)
def test_the_scheduler_queues_just_what_is_then_admitted(ledger, settings, fit, refusal, shown):
    jobs = plan_run(ledger, cases=6, **settings)
    with ledger.write("run") as books:
        run_control.start(books, "cluster")
        first = queued(Feeder(), books)
        jobs = [*first, *(job for job in jobs if job not in first)]
        assert len(first) == fit
        assert [job for job in jobs if admit(books, job, f"attempt-{job}")] == first
        assert admission.why_not(books, books.lanes[1], books.job(jobs[fit]).prompt_bytes) == refusal
        assert admission.question(books, jobs[fit]) is None
        assert queued(Feeder(), books) == []
        assert status(ledger.database, books)["models"][0]["reason"] == shown


def test_lanes_are_queued_from_one_budget(ledger):
    plan_run(ledger, cases=2, models=("a", "b", "c", "d"), budget="0.0012")
    with ledger.write("run") as books:
        assert len(queued(Feeder(), books)) == 3


def test_a_job_that_a_worker_cannot_ask_reserves_nothing_and_is_queued_again(ledger):
    (job,) = plan_run(ledger, cases=1)
    with ledger.write("run") as books:
        feeder, size, left = Feeder(), books.run.size, money.left(books.run)
        assert [queued(feeder, books), queued(feeder, books)] == [[job], []]
        assert admission.admit(books, job, "attempt", "worker", None) is None
        assert (books.run.size, money.left(books.run)) == (size, left)
        books.now += 0.1
        assert queued(feeder, books) == [job]
