"""The rules for batches: each is sealed once and submitted once, and its money is not freed after it has left."""

from ..ledger.chain import EntryData
from ..ledger.receipt import STEP_ANSWERS, CostStatus
from ..ledger.run_state import RunState
from ..ledger.tables import Batch, Lane
from .violation import require

_MAY_FOLLOW = {
    "submitting": ("sealed",),
    "missing": ("submitting",),
    "accepted": ("submitting", "missing", "accepted"),
    "closed": ("sealed", "submitting", "missing", "accepted"),
}


def check_batch(state: RunState, entry: EntryData) -> None:
    batch, batch_state = state.batches.get(entry["batch"]), entry["state"]
    if batch_state == "sealed":
        require(batch is None, "it seals a batch a second time")
        require(state.model(state.lanes[entry["lane"]]).batch, "it seals a batch for a model that is called live")
        return
    require(batch, "its batch was never sealed")
    assert batch is not None
    require(batch.state in _MAY_FOLLOW.get(batch_state, ()), f"it calls a batch {batch_state} that is {batch.state}")
    is_running, is_accepted = state.run.state == "running", batch_state == "accepted"
    require(batch_state != "submitting" or is_running, "it submits a batch in a run that is not running")
    require(batch_state not in ("missing", "closed") or not batch.open, "it ends a batch that has calls open")
    require(("provider_id" in entry) == is_accepted, "only an accepted batch is given the provider's id")
    require(not is_accepted or batch.provider_id in (None, entry["provider_id"]), "it gives a batch a second id")


def check_cancel(state: RunState, _entry: EntryData) -> None:
    require(state.open_batches(), "it cancels batches where none is open")


def check_request(state: RunState, lane: Lane, entry: EntryData) -> None:
    require(("batch" in entry) == state.model(lane).batch, "it is called live for a batched model, or the reverse")
    if "batch" in entry:
        batch = state.batches.get(entry["attempt"])
        is_its_own = batch and (batch.id, batch.lane, batch.spec) == (entry["batch"], lane.number, lane.spec)
        require(is_its_own and batch and batch.state == "sealed", "it joins a batch that has left, or another model's")


def check_receipt(batch: Batch, entry: EntryData) -> None:
    require(batch.provider_id or entry["result"] not in STEP_ANSWERS, "it is an answer from a batch never accepted")
    require(not batch.provider_id or entry["line"] != CostStatus.RELEASED, "it calls an accepted batch unsent")
