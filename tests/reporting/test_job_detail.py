"""`show` finds the entries that no row points to."""

from gridledger.ledger.queries.job_records import records
from gridledger.ledger.writes import grades, receipts, run_control
from gridledger.reporting.job_detail import job_detail, job_outline
from support.books import admit, admit_and_forget, answer, grade, plan_run, receipt_of


def detail(ledger, job):
    with ledger.read("run") as books:
        return job_detail(books, *records(books, [job]), ())


def test_every_entry_about_a_job_is_listed_at_each_step(ledger):
    job, neighbour = plan_run(ledger, cases=2)
    forgotten = admit_and_forget(ledger, job, "forgotten").ticket
    tickets = {}

    def ask(books, attempt, number=job):
        tickets[attempt] = admit(books, number, attempt).ticket

    steps = [
        ("request", lambda books: (ask(books, "first"), ask(books, "other", neighbour))),
        ("lost", lambda books: run_control.mark_lost(books, (), f"it died with {job}")),
        ("receipt", lambda books: receipts.record(books, tickets["first"], receipt_of("timeout", "unresolved"))),
        ("reask", lambda books: run_control.reask(books, ["lost", "timeout"], ())),
        ("request", lambda books: ask(books, "second")),
        ("receipt", lambda books: receipts.record(books, tickets["second"], answer(cost=None))),
        ("grade", lambda books: (grade(books, job, None), grades.retry_failed(books, None))),
        ("grade", lambda books: grade(books, job)),
        ("orphan", lambda books: receipts.record(books, forgotten, answer())),
        ("reconcile", lambda books: run_control.settle_call(books, job, "second", 7)),
    ]
    assert detail(ledger, job)["entries"] == []
    for count, (_, step) in enumerate(steps, 1):
        with ledger.write("run") as books:
            step(books)
        assert [entry["kind"] for entry in detail(ledger, job)["entries"]] == [kind for kind, _ in steps[:count]]
    (listing,) = job_outline(detail(ledger, job), raw=False)[-1].blocks
    assert [row[1] for row in listing.rows] == [kind for kind, _ in steps]
    assert [row[3] for row in listing.rows[6:8]] == ["exact: failed", "exact: 1.0"]
