"""When a call passes its slot on to one that waits."""

from types import SimpleNamespace

import pytest

from gridledger.ledger.storage.outage import Outage
from gridledger.ledger.writes.group_commit import Committer
from gridledger.worker.call_task import Worker, build_request
from support.runs import plan_run, receipt_of


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("result", "line", "is_early"),
    [("answered", "known", True), ("provider_error", "unresolved", False), ("rate_limited", "rejected", False)],
)
def test_only_an_answer_passes_it_on_before_it_is_recorded(ledger, monkeypatch, result, line, is_early):
    """Else calls would be admitted between the failures of one commit, the last of which parks their model."""
    (job,), passed_on = plan_run(ledger, cases=1), []
    worker = Worker(ledger, Committer(ledger), Outage(), SimpleNamespace(id="worker", is_current=lambda: True), {})
    monkeypatch.setattr(worker.caller, "send", lambda *_: receipt_of(result, line, "0.0001"))
    with ledger.read("run") as state:
        request = build_request(state, job, 0)
    receipt, _ = worker.send("run", request, on_answer=lambda: passed_on.append(job))
    assert (receipt.result, bool(passed_on)) == (result, is_early)
