"""How answers that wait for their tools are shared among messages."""

from gridledger.ledger.writes import receipts, steps
from gridledger.scheduler.queue_feeder import Feeder
from support.books import admit, plan_run, reply_of

RESULT = {"role": "tool", "content": "2", "tool_call_id": "call-0", "name": "calculator"}


def call_tools(books, jobs):
    for job in jobs:
        admitted = admit(books, job, f"attempt-{job}")
        receipts.record(books, admitted.ticket, reply_of(admitted, "", calculates=["1 + 1"]))


def to_grade(feeder, books, slots):
    books.flush()
    return [jobs for _, _, jobs in feeder.feed(books, {}, slots).messages]


def test_a_few_tool_calls_are_spread_over_the_slots(ledger):
    jobs = plan_run(ledger, cases=4, tools=["calculator"])
    with ledger.write("run") as books:
        call_tools(books, jobs)
        assert to_grade(Feeder(), books, 4) == [[job] for job in jobs]


def test_messages_do_not_shrink_as_a_backlog_is_worked_off(ledger):
    jobs, feeder = plan_run(ledger, cases=420, budget=1000, tools=["calculator"]), Feeder()
    with ledger.write("run") as books:
        call_tools(books, jobs)
        first, *_ = to_grade(feeder, books, 2)
        for job in first:
            steps.go_on(books, job, f"attempt-{job}", [RESULT])
        assert to_grade(feeder, books, 2) == [jobs[400:408]]
