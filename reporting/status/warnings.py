"""What someone who watches a run should be told while there is still time to act."""

from collections.abc import Iterator
from typing import Any

from ...common.display_text import counted
from ...common.usd import dollars, rounded_up, usd_text
from ...ledger import money
from ...ledger.chain import seconds_of
from ...ledger.run_state import RunState
from ...ledger.tables import Lane, WorkerRow
from ...result_types import CutOff, Overview

Warnings = Iterator[tuple[str, str]]  # each a kind and a text

_IDLE_WITHOUT = {"scheduler": "no job is queued", "worker": "no call is made", "grader": "no answer is graded"}
DAY = 86400
_DAYS_OF_WARNING = 7


def run_warnings(
    state: RunState,
    found: Overview,
    is_live: bool,
    projection: tuple[int, bool],
    workers: list[WorkerRow],
    batches: list[dict[str, Any]],
) -> Iterator[dict[str, Any]]:
    run = state.run
    told = [*money_at_risk(found), *_batch_warnings(state, batches)]
    if is_live and run.driver == "cluster":
        roles = {worker.role for worker in workers}
        for role, effect in _IDLE_WITHOUT.items():
            if role not in roles and (role != "grader" or state.views):
                told.append((f"no_{role}", f"No {role} is live, so {effect}. Start `gridledger {role}`."))
    if is_live and run.state == "running":
        told += _early_stops(state, *projection)
    if freed := money.freed(run):
        told.append(("settled", f"US$ {usd_text(freed)} was freed on the user's word that the bill is final."))
    yield from ({"kind": kind, "model": None, "message": text} for kind, text in told)
    for lane in state.lanes.values():
        yield from ({"kind": kind, "model": lane.name, "message": text} for kind, text in _of_lane(state, lane))


def _early_stops(state: RunState, projected_pico: int, is_whole: bool) -> Warnings:
    def stop(what: str, pico: int, limit: str, limit_pico: int, more: str = "") -> str:
        cost, limit_usd = dollars(usd_text(pico)), dollars(usd_text(limit_pico))
        return f"{what} would cost about US$ {cost}{more}, so it will stop early, at {limit} of US$ {limit_usd}."

    run = state.run
    if projected_pico > run.budget_pico:
        text = stop("The whole run", projected_pico, "its budget", run.budget_pico, "" if is_whole else " or more")
        yield "over_budget", f"{text} `gridledger resume --budget {_with_room(projected_pico)}` raises the cap."
    if cap := state.cap:
        to_come, in_hand = projected_pico - run.known_pico - money.unresolved(run), state.money_in_hand()
        if in_hand < min(to_come, money.left(run) + run.held_pico):
            text = stop("The rest of the run", to_come, "the monthly cap", cap.cap_pico)
            higher = _with_room(cap.cap_pico + to_come - in_hand)
            yield "over_cap", f"{text} `gridledger spend --cap {higher}` raises it."


def _with_room(pico: int) -> str:
    """The rest may cost more than the mean so far."""
    return rounded_up(usd_text(pico * 5 // 4))


def money_at_risk(found: Overview) -> Warnings:
    if cut_off := found["cut_off"]:
        yield "cut_off", cut_off_text(cut_off)
    lost, jobs = found["lost"], found["jobs"]["outcomes"].get("lost")
    if lost and (jobs or lost["unresolved_calls"]):
        some = "" if lost["unresolved_calls"] == lost["calls"] else f", for {lost['unresolved_calls']:,} of them,"
        billed = f" US$ {lost['usd']}{some} has no receipt and may have been billed." if lost["usd"] != "0" else ""
        yield "lost", f"{counted(lost['calls'], 'call was', 'calls were')} cut off, and the replies are lost.{billed}"
    elif jobs:  # an agent's, whose calls all have their replies
        yield "lost", f"{counted(jobs, 'job was', 'jobs were')} cut off, with no answer."


def held_for(found: Overview) -> str | None:
    """What the held money is for, unless it is all for calls that a live process has open."""
    kinds = ((found["cut_off"], "cut off, which may have been billed"), (found["in_batches"], "in batches"))
    parts = [f"{dollars(part['usd'])} for {counted(part['calls'], 'call')} {what}" for part, what in kinds if part]
    return "; ".join(parts) or None


def cut_off_text(cut_off: CutOff) -> str:
    return (
        f"{counted(cut_off['calls'], 'call was', 'calls were')} cut off when a process died, and US$ {cut_off['usd']} "
        "may have been billed. When the run resumes, they are recorded as lost, and are not sent again."
    )


def _of_lane(state: RunState, lane: Lane) -> Warnings:
    if lane.overthought:
        model = state.model(lane)
        setting = "reasoning_tokens" if model.reasoning_tokens else "reasoning_effort"
        remedy = f"Raise max_tokens (now {model.max_tokens:,}) or lower {setting}, under a new model name."
        yield "thinking", f"{lane.name}: thinking ate {counted(lane.overthought, 'answer')}. {remedy}"
    if lane.overruns:
        calls, above = counted(lane.overruns, "call"), rounded_up(usd_text(lane.overrun_pico))
        yield "overrun", f"{lane.name}: {calls} cost US$ {above} more than was reserved."


def _batch_warnings(state: RunState, batches: list[dict[str, Any]]) -> Warnings:
    for batch in batches:
        which = f"A batch of {batch['model']}, with {counted(batch['calls'], 'call')},"
        days = (seconds_of(batch["results_expire_at"]) - state.now) / DAY
        if batch["state"] == "missing":
            remedy = "`gridledger resume` looks again; `--reask lost` would pay twice if it is there."
            yield "batch_missing", f"{which} may have been created, but was not in the provider's list. {remedy}"
        elif batch["state"] != "sealed" and days < _DAYS_OF_WARNING:
            when = f"{'are' if days > 0 else 'were'} kept only until {batch['results_expire_at'][:10]}"
            remedy = "`gridledger resume` collects them."
            yield "batch_expiring", f"{which} is not collected, and its results {when}. {remedy}"
