"""What the feeder publishes, on which queue, and when it does so again."""

import pytest

from gridledger.ledger.writes import admission, receipts, run_control, steps
from gridledger.scheduler.queue.celery_app import CALL, GRADE, STEP
from gridledger.scheduler.queue_feeder import Feeder
from support.runs import admit, grade, plan_run, reply_of

SLOTS = 4


def reply(state, jobs, **answer):
    for job in jobs:
        admitted = admit(state, job, f"attempt-{job}")
        receipts.record(state, admitted.reservation, reply_of(admitted, "OK", **answer))


def published(feeder, state, task, shares=None):
    state.flush()
    return [work for name, _, work in feeder.feed(state, shares or {}, SLOTS).messages if name == task]


@pytest.fixture
def jobs(ledger):
    return plan_run(ledger, cases=40, budget=1000, tools=["calculator"])


def test_tool_calls_go_to_the_step_queue_and_answers_to_the_grade_queue(ledger, jobs):
    with ledger.write("run") as state:
        reply(state, jobs[:30], calculates=["1 + 1"])
        reply(state, jobs[30:])
        assert published(Feeder(), state, STEP) == [jobs[:30]]
        assert published(Feeder(), state, GRADE) == [jobs[30:]]


def test_on_a_cluster_every_slot_gets_some_of_the_tool_calls(ledger, jobs):
    with ledger.write("run") as state:
        run_control.start(state, "cluster")
        reply(state, jobs[: 2 * SLOTS], calculates=["1 + 1"])
        messages = published(Feeder(), state, STEP)
        assert len(messages) == SLOTS and [job for each in messages for job in each] == jobs[: 2 * SLOTS]


def test_the_tools_of_a_parked_model_wait_for_the_next_start(ledger, jobs):
    with ledger.write("run") as state:
        reply(state, jobs[:2], calculates=["1 + 1"])
        steps.stall(state, jobs[0], f"attempt-{jobs[0]}", "the tool does not load")
        assert published(Feeder(), state, STEP) == []
        run_control.start(state, "embedded")
        assert published(Feeder(), state, STEP) == [jobs[:2]]


@pytest.mark.parametrize(("settings", "seconds"), [({}, 1), ({"tools": ["calculator"]}, 0.25)])
def test_while_calls_are_open_grades_wait_for_company(ledger, settings, seconds):
    jobs, feeder = plan_run(ledger, **settings), Feeder()
    with ledger.write("run") as state:
        admit(state, jobs[2], "open")
        reply(state, jobs[:1])
        assert published(feeder, state, GRADE) == [jobs[:1]]
        reply(state, jobs[1:2])
        state.now += seconds / 2
        assert published(feeder, state, GRADE) == []
        state.now += seconds / 2
        assert published(feeder, state, GRADE) == [jobs[1:2]]


def test_a_call_is_published_again_once_it_is_refused_or_has_long_been_unclaimed(ledger, jobs):
    feeder, first, second = Feeder(), (jobs[0], 0), (jobs[1], 0)
    with ledger.write("run") as state:
        assert published(feeder, state, CALL, {1: 2}) == [[first, second]]
        assert published(feeder, state, CALL, {1: 2}) == []
        admission.note_dispatch(state, *second)
        assert published(feeder, state, CALL, {1: 2}) == [[second]]
        state.now += 60
        assert published(feeder, state, CALL, {1: 2}) == [[first, second]]


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("settings", [{}, {"tools": ["calculator"]}], ids=["plain", "with steps"])
def test_finding_the_next_calls_does_not_read_those_that_are_done(ledger, settings):
    def instructions(done):
        jobs, counted = plan_run(ledger, f"run-{done}", cases=done + 10, budget=1000, **settings), []
        with ledger.write(f"run-{done}") as state:
            reply(state, jobs[:done])
            for job in jobs[:done]:
                grade(state, job)
            state.flush()
            sqlite = state.sql.connection.connection.driver_connection
            sqlite.set_progress_handler(lambda: counted.append(1), 1)
            assert published(Feeder(), state, CALL, {1: 2}) == [[(job, 0) for job in jobs[done : done + 2]]]
            sqlite.set_progress_handler(None, 1)
        return len(counted)

    assert instructions(200) < 1.5 * instructions(10)
