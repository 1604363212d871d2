"""The rules for batches: each is sealed once and submitted once, and its money is not freed after it has left."""

from ..ledger.books import Books
from ..ledger.chain import EntryData
from ..ledger.receipt import STEP_ANSWERS, MoneyLine
from ..ledger.tables import Batch, Lane
from .breach import require

_MAY_FOLLOW = {
    "submitting": ("sealed",),
    "missing": ("submitting",),
    "accepted": ("submitting", "missing", "accepted"),
    "closed": ("sealed", "submitting", "missing", "accepted"),
}


def check_batch(books: Books, entry: EntryData) -> None:
    batch, state = books.batches.get(entry["batch"]), entry["state"]
    if state == "sealed":
        require(batch is None, "it seals a batch a second time")
        require(books.model(books.lanes[entry["lane"]]).batch, "it seals a batch for a model that is asked live")
        return
    require(batch, "its batch was never sealed")
    assert batch is not None
    require(batch.state in _MAY_FOLLOW.get(state, ()), f"it calls a batch {state} that is {batch.state}")
    require(state != "submitting" or books.run.state == "running", "it submits a batch in a run that is not running")
    require(state not in ("missing", "closed") or not batch.open, "it ends a batch that has calls open")
    require(("provider_id" in entry) == (state == "accepted"), "only an accepted batch is given the provider's id")
    require(state != "accepted" or batch.provider_id in (None, entry["provider_id"]), "it gives a batch a second id")


def check_cancel(books: Books, _entry: EntryData) -> None:
    require(books.open_batches(), "it cancels batches where none is open")


def check_request(books: Books, lane: Lane, entry: EntryData) -> None:
    require(("batch" in entry) == books.model(lane).batch, "it is asked live for a batched model, or the reverse")
    if "batch" in entry:
        batch = books.batches.get(entry["attempt"])
        is_its_own = batch and (batch.id, batch.lane, batch.spec) == (entry["batch"], lane.number, lane.spec)
        require(is_its_own and batch and batch.state == "sealed", "it joins a batch that has left, or another model's")


def check_receipt(batch: Batch, entry: EntryData) -> None:
    require(batch.provider_id or entry["result"] not in STEP_ANSWERS, "it is an answer from a batch never accepted")
    require(not batch.provider_id or entry["line"] != MoneyLine.RELEASED, "it calls an accepted batch unsent")
