"""Which calls are published before their lane has room, and when."""

import pytest

from gridledger.ledger.writes import receipts, run_control
from gridledger.scheduler import prefetch
from gridledger.scheduler.queue.celery_app import CALL
from gridledger.scheduler.queue_feeder import Feeder
from support.runs import admit, answer, plan_run, receipt_of

pytestmark = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
OPEN = 4


def published(feeder, state, seconds_later=0):
    state.flush()
    state.now += seconds_later
    return [job for task, _, calls in feeder.feed(state, {1: OPEN}, 0).messages if task == CALL for job, _ in calls]


def fill(state, jobs):
    return [admit(state, job, f"attempt-{job}").reservation for job in jobs]


def test_more_are_published_once_the_lane_is_quiet_or_few_are_left(ledger):
    jobs, feeder = plan_run(ledger, cases=40, concurrency=OPEN), Feeder()
    with ledger.write("run") as state:
        assert published(feeder, state) == jobs[:4]
        calls = fill(state, jobs[:4])
        assert published(feeder, state) == []
        assert published(feeder, state, 1) == jobs[4:12]
        for job in jobs[4:9]:
            assert published(feeder, state) == []
            receipts.record(state, calls.pop(0), answer())
            calls += fill(state, [job])
        assert published(feeder, state) == jobs[12:17]


def test_a_lost_message_leaves_no_slot_idle(ledger):
    jobs, feeder = plan_run(ledger, cases=40, concurrency=OPEN), Feeder()
    with ledger.write("run") as state:
        calls = fill(state, published(feeder, state))
        lost = published(feeder, state) + published(feeder, state, 1)
        receipts.record(state, calls[0], answer())
        assert published(feeder, state, 60) == [*lost, jobs[12]]


@pytest.mark.parametrize(
    "obstacle", [None, {"rpm": 10**6}, {"tools": ["calculator"]}, {"budget": "0.002"}, "cluster", "failure"], ids=str
)
def test_none_is_where_more_than_concurrency_decides_the_next_call(ledger, obstacle):
    settings = obstacle if isinstance(obstacle, dict) else {}
    jobs, feeder = plan_run(ledger, cases=40, concurrency=OPEN, **settings), Feeder()
    with ledger.write("run") as state:
        if obstacle == "cluster":
            run_control.start(state, "cluster")
        reply = receipt_of("provider_error", "unresolved") if obstacle == "failure" else answer()
        receipts.record(state, *fill(state, jobs[:1]), reply)
        fill(state, jobs[1:4])
        assert len(published(feeder, state) + published(feeder, state, 1)) == (1 if obstacle else 1 + 2 * OPEN)


@pytest.mark.parametrize(("settings", "waiting"), [({}, 3), ({"image_tokens": 100}, 0)])
def test_few_long_prompts_wait_in_memory_and_no_images(ledger, monkeypatch, settings, waiting):
    jobs, feeder = plan_run(ledger, cases=9, concurrency=OPEN, **settings), Feeder()
    with ledger.write("run") as state:
        monkeypatch.setattr(prefetch, "_MOST_BYTES", 3 * state.job(jobs[0]).prompt_bytes)
        fill(state, published(feeder, state))
        assert published(feeder, state) + published(feeder, state, 1) == jobs[OPEN : OPEN + waiting]
