"""`show` finds the entries that no row points to."""

from gridledger.ledger.queries.job_records import records
from gridledger.ledger.writes import grades, receipts, run_control
from gridledger.reporting.job_detail import job_detail
from gridledger.reporting.render.job_sections import job_outline
from support.runs import admit, admit_and_forget, answer, grade, plan_run, receipt_of


def detail(ledger, job):
    with ledger.read("run") as state:
        return job_detail(state, *records(state, [job]), ())


def test_every_entry_about_a_job_is_listed_at_each_step(ledger):
    job, neighbour = plan_run(ledger, cases=2)
    forgotten = admit_and_forget(ledger, job, "forgotten").reservation
    reservations = {}

    def ask(state, attempt, number=job):
        reservations[attempt] = admit(state, number, attempt).reservation

    steps = [
        ("request", lambda state: (ask(state, "first"), ask(state, "other", neighbour))),
        ("lost", lambda state: run_control.mark_lost(state, (), f"it died with {job}")),
        ("receipt", lambda state: receipts.record(state, reservations["first"], receipt_of("timeout", "unresolved"))),
        ("reask", lambda state: run_control.reask(state, ["lost", "timeout"], ())),
        ("request", lambda state: ask(state, "second")),
        ("receipt", lambda state: receipts.record(state, reservations["second"], answer(cost=None))),
        ("grade", lambda state: (grade(state, job, None), grades.retry_failed(state, None))),
        ("grade", lambda state: grade(state, job)),
        ("orphan", lambda state: receipts.record(state, forgotten, answer())),
        ("reconcile", lambda state: run_control.settle_call(state, job, "second", 7)),
    ]
    assert detail(ledger, job)["entries"] == []
    for count, (_, step) in enumerate(steps, 1):
        with ledger.write("run") as state:
            step(state)
        assert [entry["kind"] for entry in detail(ledger, job)["entries"]] == [kind for kind, _ in steps[:count]]
    (listing,) = job_outline(detail(ledger, job), raw=False)[-1].blocks
    assert [row[1] for row in listing.rows] == [kind for kind, _ in steps]
    assert [row[3] for row in listing.rows[6:8]] == ["exact: failed", "exact: 1.0"]
