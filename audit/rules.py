"""The rules that an audit holds each entry to, written apart from the code that is meant to keep them."""

import re
from collections.abc import Callable, Set
from functools import cache
from typing import Any

from ..common.usd import to_pico
from ..ledger import money
from ..ledger.apply_entry import EFFECTS
from ..ledger.chain import FORMAT, SHA256, EntryData
from ..ledger.job_flow import Action
from ..ledger.job_numbers import lane_of
from ..ledger.lane_counts import awaits_regrading, has_jobs_left
from ..ledger.receipt import ANSWERS, FAILURES, STEP_ANSWERS, CostStatus, Result
from ..ledger.run_state import RunState
from ..ledger.series import is_named_after
from ..ledger.states import ADOPTED, CANCEL, JUDGE, PENDING, CallState, Role
from ..ledger.tables import Lane
from ..ledger.writes.plans import reused_id
from . import agents, batches, decisions, steps
from .plans import check_plan
from .violation import Violation, require

_AMOUNT = re.compile(r"[0-9]{1,7}(\.[0-9]{1,12})?")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_WHOLE_NUMBERS = {"seq", "job", "lane", "repeat", "status", "format", "view", "millis", "step", "input_bound", "place"}
_WHOLE_NUMBERS |= {"cases", "by"}
_FLAGS = ("simulated", "fits_job", "valid", "scrubbed", "final", "throttled")
_OTHER_TYPES = {**dict.fromkeys(_FLAGS, bool), "rate_limits": dict, "from": dict}
_LISTS = {"changes", "outcomes", "jobs", "grades", "unused", "verdicts"}
_BILLABLE = {CostStatus.KNOWN, CostStatus.UNRESOLVED}
_LINES: dict[str, Set[CostStatus]] = {
    **dict.fromkeys((*STEP_ANSWERS, Result.TIMEOUT, Result.LOST, Result.PROMPT_CUT), _BILLABLE),
    Result.PROVIDER_ERROR: {*_BILLABLE, CostStatus.REJECTED},
    # An error reply may state a cost.
    **dict.fromkeys((Result.RATE_LIMITED, Result.REFUSED), frozenset({CostStatus.REJECTED, CostStatus.KNOWN})),
    Result.UNREACHABLE: {CostStatus.RELEASED},
    Result.UNSENT: {CostStatus.RELEASED},
}


@cache
def _rule_for(field: str) -> Callable[[Any], object]:
    if field.endswith("_sha256"):
        return lambda value: type(value) is str and SHA256.fullmatch(value)
    if field == "cache_saved_usd":  # which a write makes negative
        return lambda value: type(value) is str and _AMOUNT.fullmatch(value.removeprefix("-"))
    if field.endswith("_usd"):
        return lambda value: type(value) is str and _AMOUNT.fullmatch(value)
    if field == "time":
        return lambda value: type(value) is str and _TIME.fullmatch(value)
    if field in _WHOLE_NUMBERS or field.endswith(("_tokens", "_millis")):
        return lambda value: type(value) is int and 0 <= value < 2**53
    kind = list if field in _LISTS else _OTHER_TYPES.get(field, str)
    return lambda value: type(value) is kind


def check_form(entry: EntryData) -> None:
    """Each field has the type that its name stands for, so that a forged entry can do no more than fail."""
    for field, value in entry.items():
        if not _rule_for(field)(value):
            raise Violation(f"its {field!r} is not of the right form")
    for grade in entry.get("grades", ()):
        require(type(grade) is dict and "grades" not in grade, "a grade is not of the right form")
        check_form(grade)
    for field in entry.keys() & {"jobs", "unused"}:
        require(all(map(_rule_for("job"), entry[field])), f"its {field!r} are not of the right form")


def check(state: RunState, entry: EntryData) -> None:
    """Raises Violation unless this entry may follow the run as it stands."""
    kind = entry["kind"]
    require((kind == "plan") == (entry["seq"] == 1), "a chain has one plan entry, and it is the first")
    require(kind in EFFECTS, f"its kind, {kind!r}, is unknown to this gridledger")
    if kind not in EXEMPT:
        RULES[kind](state, entry)


def _plan(state: RunState, entry: EntryData) -> None:
    version = entry["format"] if entry["kind"] == "plan" else entry.get("format", 1)
    require(version <= FORMAT, f"it is in format {version}, which needs a newer gridledger")
    if entry["kind"] == "plan" and entry.keys() & {"series", "place"}:
        is_placed = entry.get("place") and is_named_after(entry.get("series", ""), entry["run"])
        require(is_placed, "it has no place in a series that it is named after")
    check_plan(state, entry)


def _start(_state: RunState, entry: EntryData) -> None:
    """A run may be resumed at any time: that asks nothing again, and replaces no score."""
    require(entry["driver"] in ("embedded", "cluster"), "its driver is neither embedded nor cluster")


def _drain(state: RunState, _entry: EntryData) -> None:
    is_cancelling = (state.run.state, state.run.reason) == ("draining", CANCEL)
    require(state.run.state == "running" or is_cancelling, "it drains a run that is not running")


def _park(state: RunState, entry: EntryData) -> None:
    lane = state.lanes.get(entry["lane"])
    require(lane and lane.name == entry["model"], "it parks a model that is not in the plan")
    require(lane and lane.parked is None, "it replaces the reason why a model was parked")


def _request(state: RunState, entry: EntryData) -> None:
    number, run = entry["job"], state.run
    case, call = state.case(number), state.latest_call(state.job(number))
    is_agents = agents.is_agents(state, entry)
    lane = agents.check_call(state, entry) if is_agents else _check_waiting(state, entry)
    require(run.state == "running" and not lane.retired and not lane.parked, "it is a request that nothing allowed")
    require(entry["attempt"] not in state.attempts(number), "its attempt id was used before")
    hashes = entry["case_sha256"], entry["expected_sha256"], entry["prompt_sha256"]
    is_planned = agents.names_its_job(state, entry, lane) and hashes == (case.sha256, case.expected_sha256, call.prompt)
    require(is_planned and entry["request_sha256"], "it is not the request that was planned")
    batches.check_request(state, lane, entry)
    reserved = to_pico(entry["reserved_usd"])
    # What an agent's call must reserve follows from its body.
    is_enough = is_agents or reserved >= money.reservation(lane, call.input_bound)
    require(is_enough, "it reserves less than the plan requires")
    committed = run.known_pico + run.held_pico + money.unresolved(run)
    require(committed + reserved <= run.budget_pico, "it was admitted beyond the budget")


def _check_waiting(state: RunState, entry: EntryData) -> Lane:
    """Returns the lane of the call that it is for."""
    job = state.job(entry["job"])
    call = state.latest_call(job)
    if call.role == Role.JUDGE and call.state != CallState.CLOSED:
        require(call.state == CallState.WAITING, "it calls a judge that is being called already")
    else:
        require(call.state != CallState.CLOSED, "it is a request for a job that already has an answer")
        require(job.outcome == PENDING and job.wanted, f"it is a request for a job that is {job.outcome}")
        require(call.state != CallState.OPEN, "it calls a simulated user that is being called already")
    require(_step_and_lane(entry) == (call.step, call.lane), "it is for another step than the one that the job is at")
    require(("step" in entry) == bool(job.step), "it spells out a first step")
    require("identity_sha256" not in entry, "it is not the request that was planned")
    return state.lanes[call.lane]


def _step_and_lane(entry: EntryData) -> tuple[int, int]:
    return entry.get("step", 0), entry.get("lane", lane_of(entry["job"]))


def _tool_call(state: RunState, entry: EntryData) -> None:
    """From any other lane it would take back an answer, or have a judge asked again."""
    if entry["result"] == Result.TOOL_CALL and entry.get("fits_job", True):
        model = state.model(state.lanes[_step_and_lane(entry)[1]])
        require(model.runs_tools or model.is_proxied, "it is a tool call by a model that has no tool to run")


def _cost_status(entry: EntryData) -> None:
    require(entry["line"] in _LINES.get(entry["result"], ()), "its money is on a line that its result rules out")
    is_known = entry["line"] == CostStatus.KNOWN
    require(("cost_usd" in entry) == is_known, "it has a cost that is not known, or the reverse")


def _receipt(state: RunState, entry: EntryData) -> None:
    attempt = state.attempts(entry["job"]).get(entry["attempt"])
    require(attempt and attempt.role != Role.PROGRAM, "it is a receipt with no request before it")
    require(attempt and attempt.receipt_seq is None, "it is a second receipt for one request")
    if attempt and not entry.get("fits_job", True):
        require(attempt.line != CostStatus.HELD, "it disowns an open call's reply")
        require(not attempt.step, "it disowns the reply to a later step, whose model and prompt cannot have changed")
    require(attempt and attempt.lane == _step_and_lane(entry)[1], "it names another lane than its request")
    if attempt and attempt.batched:
        batches.check_receipt(state.batches[attempt.id], entry)
    _tool_call(state, entry)
    _cost_status(entry)


def _orphan(state: RunState, entry: EntryData) -> None:
    require(entry["attempt"] not in state.attempts(entry["job"]), "it is an orphan whose request is in the chain")
    require(not (entry["fits_job"] and agents.is_agents(state, entry)), "it claims to fit a job of an agent's")
    job = state.find_job(entry["job"])
    step, lane = _step_and_lane(entry)
    prompt = job and state.prompt_at(job, step)
    require(not entry["fits_job"] or prompt, "it claims to fit a job that sends nothing")
    if job and entry["fits_job"]:
        is_judged = step and job.outcome in ANSWERS and lane in state.judges
        is_for_its_user = step and lane == state.latest_call(job).lane and lane in state.users
        is_its_lane = is_judged or is_for_its_user or lane == lane_of(job.number)
        is_its_prompt = entry.get("prompt_sha256") == (prompt if step else None)
        require(is_its_lane and is_its_prompt, "it claims to fit a step that sends something else")
        _tool_call(state, entry)
    _cost_status(entry)


def _lost(state: RunState, entry: EntryData) -> None:
    attempt = state.attempts(entry["job"]).get(entry["attempt"])
    require(attempt and attempt.line == CostStatus.HELD, "it gives up on a call that is not open")


def _adopt(state: RunState, entry: EntryData) -> None:
    has_source = entry["origin"] != "reused" or {"from", "request_sha256"} <= entry.keys()
    require(has_source, "it does not say what it reuses")
    (agents.check_adopted if agents.is_agents(state, entry) else _check_adopted)(state, entry)
    require(agents.names_its_job(state, entry, state.lane(entry["job"])), "it names another job than its own")


def _check_adopted(state: RunState, entry: EntryData) -> None:
    number, origin = entry["job"], entry["origin"]
    job = state.job(number)
    step, lane = _step_and_lane(entry)
    is_verdict, call = lane in state.judges, state.latest_call(job)
    if step:  # a report counts a job as reused by its first step
        before = state.attempts(number).get(job.attempt or "")
        is_adopted = before and before.origin in (ADOPTED if is_verdict else ["reused"])
        require(is_adopted and origin == "reused", "it adopts a later step of a job that was not reused")
    if is_verdict:
        is_for_an_answer = job.outcome in ANSWERS and step
        require(is_for_an_answer and job.next_action != Action.CALL_MODEL, "it adopts a judge's reply for no answer")
        require(not steps.calls_with(state, job, lane, entry["prompt_sha256"]), "it adopts a second judgement")
    else:
        is_pending = job.outcome == PENDING and call.state != CallState.CLOSED
        require(is_pending, "it adopts an answer for a job that is not pending")
        is_live = (step, lane, entry.get("prompt_sha256")) == (call.step, call.lane, call.prompt if call.step else None)
        require(is_live, "it adopts an answer to another step than the one that the job is at")
    results = STEP_ANSWERS if origin == "reused" else ANSWERS
    results = ANSWERS if lane in state.users else results
    require(entry["result"] in results and origin in ADOPTED, "it adopts what is no answer")
    _tool_call(state, entry)
    # Under a call's id it would take that call's place, and the job would no longer count as re-asked.
    own_id = reused_id(step, state.lanes[lane], entry["prompt_sha256"]) if step else origin
    require(entry["attempt"] == own_id and own_id not in state.attempts(number), "it takes the id of a call")
    is_its_kind = is_verdict or (origin == "imported") == (job.prompt is None)
    require(is_its_kind, "it imports for a model that is called, or the reverse")


def _reask(state: RunState, entry: EntryData) -> None:
    state.load_jobs(entry["jobs"])
    require(len(set(entry["jobs"])) == len(entry["jobs"]), "it names a job twice")
    if entry.get("outcomes") == [JUDGE]:
        steps.check_rejudging(state, entry)
        return
    require(all(state.job(job).outcome in FAILURES for job in entry["jobs"]), "it re-asks a job that has not failed")
    state.load_calls(entry["jobs"])
    calls = (state.latest_call(job) for job in map(state.job, entry["jobs"]) if job.user_attempt)
    require(all(call.state == CallState.FAILED for call in calls), "it re-asks a simulated user that has answered")
    require(all(state.job(job).outcome in entry["outcomes"] for job in entry["jobs"]), "it misstates how a job failed")


def _grade(state: RunState, entry: EntryData) -> None:
    job = state.job(entry["job"])
    require(job.outcome in ANSWERS and job.attempt == entry["attempt"], "it grades what is not the job's answer")
    require(job.next_action != Action.CALL_MODEL, "it grades a job that is waiting for its judge")
    due = {view.number: view for view in state.due_views(job)}
    for grade in entry["grades"]:
        require(grade["view"] in due, "it holds a grade that was not due")
        require(0 <= float(grade.get("score", 0)) <= 1, "it holds a score outside 0 to 1")
        view = due.pop(grade["view"])
        require(view.name == grade["name"], "it holds a grade under another view's name")
        steps.check_judged(state, job, view, grade)


def _review(state: RunState, entry: EntryData) -> None:
    job = state.job(entry["job"])
    require(job.outcome in ANSWERS and job.attempt == entry["attempt"], "it reviews what is not the job's answer")
    require(0 <= float(entry["score"]) <= 1, "it holds a score outside 0 to 1")
    require(entry["reviewer"].strip(), "it does not say who gave the score")
    require(entry["expected_sha256"] == state.case(job.number).expected_sha256, "it names another answer key")


def _stop(state: RunState, entry: EntryData) -> None:
    require(entry["state"] in ("stopped", "complete"), "its state is not one that a run ends in")
    is_open = state.open_calls() if entry["state"] == "complete" else state.live_calls()
    require(not is_open, "it ends the run with calls open")
    unfinished = any(has_jobs_left(lane) or awaits_regrading(lane) for lane in state.lanes.values())
    require(entry["state"] == "stopped" or not unfinished, "it calls the run complete with jobs still to do")


def _reconcile(state: RunState, entry: EntryData) -> None:
    if "attempt" in entry:
        attempt = state.attempts(entry["job"]).get(entry["attempt"])
        require(attempt and attempt.line == CostStatus.UNRESOLVED, "it settles a call that is not unresolved")
        # With that id, the account's owner can confirm the figure.
        require(attempt and attempt.generation_id, "it settles a call that has no generation id to look up")
        require(not entry.keys() & {"billed_usd", "final"}, "it is both one call's cost and a bill")
    else:
        require(not state.open_calls(), "it gives a bill while calls are open")


RULES: dict[str, Callable[[RunState, EntryData], None]] = {
    "plan": _plan,
    "amend": _plan,
    "start": _start,
    "drain": _drain,
    "park": _park,
    "request": _request,
    "receipt": _receipt,
    "orphan": _orphan,
    "launch": agents.check_launch,
    "exit": agents.check_exit,
    "lost": _lost,
    "adopt": _adopt,
    "reask": _reask,
    "step": steps.check_step,
    "end": steps.check_end,
    "stall": steps.check_stall,
    "grade": _grade,
    "review": _review,
    "decision": decisions.check_decision,
    "stop": _stop,
    "reconcile": _reconcile,
    "batch": batches.check_batch,
    "cancel": batches.check_cancel,
}
# The kinds that are sound wherever they stand, and why.
EXEMPT = {
    "budget": "The cap is the user's to move. Each request is held to the one in force, and no spent money moves.",
    "regrade": "It makes due only the grades that failed, so it cannot replace a score.",
}
