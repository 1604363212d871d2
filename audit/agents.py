"""The rules for an agent's job: its launches, the calls between them, and what it takes over from another run."""

from collections.abc import Callable
from functools import cache

from pydantic import TypeAdapter

from ..common import exact_json
from ..common.usd import to_pico
from ..config.specs import ModelSpec
from ..ledger.agent_history import Log, binding_calls, calls_in, committed_pico
from ..ledger.chain import EntryData
from ..ledger.job_numbers import lane_of, repeat_of
from ..ledger.receipt import ANSWERS, FAILURES, STEP_ANSWERS, CostStatus, Result
from ..ledger.run_state import RunState
from ..ledger.states import PENDING, Role
from ..ledger.tables import Attempt, Job, Lane
from ..worker.agents import requests
from ..worker.agents.program_input import program_input
from .violation import Violation, require

_NOT_OF_A_PROGRAM = {"line", "cost_usd", "status", "message_sha256", "input_tokens", "output_tokens", "elsewhere_usd"}


def is_agents(state: RunState, entry: EntryData) -> bool:
    """Whether it is about an agent's program or one of its calls, and not its judge."""
    lane = state.lanes.get(entry.get("lane", lane_of(entry["job"])))
    return lane is not None and state.model(lane).is_proxied


def names_its_job(state: RunState, entry: EntryData, lane: Lane) -> bool:
    planned = lane.name, state.case(entry["job"]).id, repeat_of(entry["job"])
    return (entry["model"], entry["case"], entry["repeat"]) == planned


def check_launch(state: RunState, entry: EntryData) -> None:
    job, lane = state.job(entry["job"]), state.lane(entry["job"])
    require(state.model(lane).agent and not entry.keys() & {"step", "lane", "reserved_usd"}, "it launches no agent")
    require(job.outcome == PENDING and job.wanted, f"it launches the agent of a job that is {job.outcome}")
    is_allowed = state.run.state == "running" and not lane.retired and not lane.parked
    require(is_allowed, "it is a launch that nothing allowed")
    require(entry["attempt"] not in state.attempts(job.number), "its attempt id was used before")
    require(names_its_job(state, entry, lane) and entry["prompt_sha256"] == job.prompt, "it names another job")
    _check_input(state, job, entry)


def _check_input(state: RunState, job: Job, entry: EntryData) -> None:
    planned = program_input(state.blob(job.prompt or ""), repeat_of(job.number))
    require(state.blob(entry["request_sha256"]) == planned, "what it gives the agent is not the planned case")


def _running(state: RunState, job: Job) -> Attempt | None:
    attempt = state.attempts(job.number).get(job.attempt or "")
    return attempt if attempt and attempt.role == Role.PROGRAM and attempt.line == CostStatus.HELD else None


def check_exit(state: RunState, entry: EntryData) -> None:
    """What the program wrote is taken on trust, as a tool's result is."""
    job, attempts = state.job(entry["job"]), state.attempts(entry["job"]).values()
    launch = _running(state, job)
    require(launch and launch.id == entry["attempt"], "it ends an agent that is not running")
    require(all(each.result for each in attempts if each.role == Role.AGENT), "it ends an agent with a call open")
    _check_ending(state, entry, (*ANSWERS, *FAILURES, Result.INTERRUPTED))
    answered = {each.step for each in calls_in(attempts) if each.result in STEP_ANSWERS}
    require(answered.issuperset(entry.get("unused", ())), "it leaves unused a reply that the job does not have")


def _check_ending(state: RunState, entry: EntryData, results: tuple[Result, ...]) -> None:
    result = entry["result"]
    require(result in results and not entry.keys() & _NOT_OF_A_PROGRAM, "it is not how an agent can end")
    require(("text_sha256" in entry) == (result in ANSWERS), "it has an answer and no text, or the reverse")
    if result in (Result.ANSWERED, Result.EMPTY):
        is_blank = not exact_json.decode_text(state.blob(entry["text_sha256"])).strip()
        require(is_blank == (result == Result.EMPTY), f"its outcome is {result}, which its text does not bear out")
    if "reply_sha256" in entry:
        _log_form().validate_json(state.blob(entry["reply_sha256"]), strict=True)


@cache
def _log_form() -> TypeAdapter[Log]:
    return TypeAdapter(Log)


def _lane_called(state: RunState, entry: EntryData) -> Lane:
    own = state.lane(entry["job"])
    lane = state.lanes[entry.get("lane", own.number)]
    may_call = state.model(own).agent and (lane is own or lane in state.also_lanes(own).values())
    require(may_call and entry.get("step"), "it calls a model that the job's agent may not")
    return lane


def check_call(state: RunState, entry: EntryData) -> Lane:
    """What holds for an agent's request alone. Returns the lane that it is for."""
    job, lane, own = state.job(entry["job"]), _lane_called(state, entry), state.lane(entry["job"])
    launch, agent, attempts = _running(state, job), state.model(own).agent, state.attempts(job.number).values()
    require(launch and launch.worker == entry["worker"], "it is a request from an agent that is not running")
    require(not own.retired and not own.parked and "batch" not in entry, "it is a request that nothing allowed")
    assert launch and agent
    require(all(each.step != entry["step"] for each in calls_in(attempts)), "it sends again a call that was sent")
    binding = binding_calls(attempts)
    for call in binding:
        is_repeat = call.prompt == entry["identity_sha256"] and call.result not in STEP_ANSWERS
        require(not is_repeat, "it repeats a request that is open or has failed")
        is_lost = call.result == Result.LOST and call.request_seq < launch.request_seq
        require(not is_lost, "it pays for more of a job that lost a call, and was not re-asked")
    require(len(binding) < agent.max_calls, "it is beyond the agent's max_calls")
    fits = agent.max_usd is None or committed_pico(binding) + to_pico(entry["reserved_usd"]) <= to_pico(agent.max_usd)
    require(fits, "it is beyond the agent's max_usd")
    return lane


def check_body(entry: EntryData, model: ModelSpec, read: Callable[[str], bytes], extra_pico: int) -> None:
    """A reused reply is served only to an identical request, so its settings need not be this run's."""
    sent = read(entry["request_sha256"])
    body = exact_json.loads(sent)
    require(requests.identity(model, body) == entry["identity_sha256"], "its request is not the one that it names")
    require(body["model"] == model.model, "its request is for another model")
    if entry["kind"] == "adopt":
        return
    try:
        model = requests.as_called(model.for_repeat(repeat_of(entry["job"])), body)
        is_planned = requests.governed(model, body) == body and "sent_sha256" not in entry
    except requests.Refusal as refusal:
        raise Violation(f"its request is one that is refused: {str(refusal).rstrip('.')}") from None
    require(is_planned, "its request's body does not hold the planned model and settings")
    least = requests.cost_bound(model, body, requests.input_bound(model, body, sent)) + extra_pico
    require(to_pico(entry["reserved_usd"]) >= least, "it reserves less than its body requires")


def check_adopted(state: RunState, entry: EntryData) -> None:
    job, attempts = state.job(entry["job"]), state.attempts(entry["job"])
    is_untouched = job.outcome == PENDING and all(each.origin == "reused" for each in attempts.values())
    require(is_untouched and entry["origin"] == "reused", "it adopts for an agent's job that has been run")
    own_id = f"reused-{entry['step']}" if "step" in entry else "reused"
    require(entry["attempt"] == own_id and own_id not in attempts, "it takes the id of a call")
    if "step" in entry:
        _lane_called(state, entry)
        require(entry["result"] in STEP_ANSWERS, "it adopts what is no answer")
    else:
        require("lane" not in entry, "it names another job than its own")
        _check_input(state, job, entry)
        _check_ending(state, entry, ANSWERS)
