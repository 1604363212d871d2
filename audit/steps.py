"""The rules for a job's later steps: each follows from the answer before it, and no judge is asked the same twice."""

from ..common import exact_json
from ..common.job_state import StoredState
from ..common.thinking import part_thinking
from ..config.case import images_in
from ..config.specs import JUDGED, GraderSpec
from ..ledger import transcript
from ..ledger.chain import EntryData
from ..ledger.job_flow import Action, last_reply
from ..ledger.queries.job_records import all_views
from ..ledger.receipt import ANSWERS, FAILURES, Result
from ..ledger.run_state import RunState
from ..ledger.tables import Attempt, Job, ViewRow
from ..ledger.view_judges import judges_of
from .violation import Violation, require


def calls_with(state: RunState, job: Job, lane: int | None, prompt: str | None = None) -> list[Attempt]:
    """The job's calls to this judge that have ended, with this prompt or with any."""
    ended = (each for each in state.attempts(job.number).values() if each.result in (*ANSWERS, *FAILURES))
    return [each for each in ended if each.lane == lane and each.prompt and prompt in (None, each.prompt)]


def check_step(state: RunState, entry: EntryData) -> None:
    job, prompt = state.job(entry["job"]), state.blob(entry["prompt_sha256"])
    after = {Action.RUN_TOOLS: last_reply(job), Action.GRADE: job.attempt}.get(Action(job.next_action))
    follows = (entry["step"], entry["after"]) == (job.step + 1, after)
    require(follows, "it does not follow the answer to the step before")
    if "view" not in entry:
        _check_turn(state, job, entry, prompt)
        return
    judges = {view.number: judges_of(view) for view in state.due_views(job)}
    require(entry["lane"] in judges.get(entry["view"], ()), "it calls a judge whose view is not due")
    earlier = calls_with(state, job, entry["lane"], entry["prompt_sha256"])
    require(all(each.request_seq < job.rejudged_seq for each in earlier), "it sends a judge what was sent before")
    images, ceiling = images_in(exact_json.loads(prompt)), state.model(state.lanes[entry["lane"]]).image_tokens
    is_covered = (ceiling or not images) and entry["input_bound"] >= len(prompt) + len(images) * (ceiling or 0)
    require(is_covered, "its input bound does not cover its prompt")
    # A grader's prompts for an answer are fixed, so a judge cannot be asked in other words until its verdict pleases.
    asked = {each.prompt for each in calls_with(state, job, entry["lane"]) if each.origin != "reused"}
    if others := asked - {entry["prompt_sha256"]}:
        calls = ((view, judge) for view in all_views(state) for judge, _ in state.grader(view).judge_calls.elements())
        most = sum(judges_of(view)[judge] == entry["lane"] for view, judge in calls)
        require(len(others) < most, "it calls a judge with more prompts about one answer than it has had views")


def _check_turn(state: RunState, job: Job, entry: EntryData, prompt: bytes) -> None:
    """What a tool gave is taken on trust. All else in the prompt is not."""
    own = state.lane(job.number)
    is_its_own = entry["lane"] in (own.number, own.user_lane)
    require(job.next_action == Action.RUN_TOOLS and is_its_own, "it continues a job that has ended")
    reply, results = _reply(state, job), transcript.results_in(exact_json.loads(prompt))
    answered = [(each.get("tool_call_id"), each.get("name")) for each in results]
    made = [(call["id"], call["name"]) for call in reply.calls_to_run]
    require(made == answered, "its results are not those of the calls that the model made")
    due = transcript.what_follows(reply, results)
    if isinstance(due, Result):
        raise Violation("it continues a conversation that its simulated user has ended, or that is out of turns")
    require(due.prompt == prompt, "its prompt is not the conversation so far")
    lane, bound = (own.user_lane, len(prompt)) if due.growth is None else (own.number, job.prompt_bytes + due.growth)
    require(entry["lane"] == lane, "it calls the one whose turn it is not")
    require(entry["input_bound"] >= bound, "its input bound does not cover its prompt")
    if changed := [each for each in results if "state_changes" in each]:
        able = {tool.name for tool in reply.model.tools if tool.takes_job}
        require(all(each.get("name") in able for each in changed), "it changes the state by a tool that is given none")
        try:
            (transcript.state_of(state.blob, [*reply.prompt, *results]) or StoredState()).value()
        except Exception:
            raise Violation("its changes do not fit the job's state") from None


def _reply(state: RunState, job: Job) -> transcript.Reply:
    return transcript.reply_of(state.blob, state.model(state.lane(job.number)), job, state.attempts(job.number))


def check_end(state: RunState, entry: EntryData) -> None:
    job = state.job(entry["job"])
    follows = job.next_action == Action.RUN_TOOLS and entry["after"] == last_reply(job)
    require(follows, "it ends a job that is not between turns")
    reply = _reply(state, job)
    is_due = not reply.calls_to_run and transcript.what_follows(reply, []) == entry["outcome"]
    require(is_due, "its outcome is not that of the conversation")


def check_stall(state: RunState, entry: EntryData) -> None:
    job = state.job(entry["job"])
    is_waiting = job.next_action == Action.RUN_TOOLS and job.attempt == entry["attempt"]
    require(is_waiting, "it holds up a job that waits for no tool")


def check_rejudging(state: RunState, entry: EntryData) -> None:
    for job in map(state.job, entry["jobs"]):
        fruitless = (*FAILURES, *ANSWERS) if job.next_action == Action.GRADER_FAILED else FAILURES
        calls = (
            call for view in state.due_views(job) for lane in judges_of(view) for call in calls_with(state, job, lane)
        )
        is_due = job.next_action != Action.CALL_MODEL and any(call.result in fruitless for call in calls)
        require(is_due, "it calls a judge again that has not failed")


def check_judged(state: RunState, job: Job, view: ViewRow, grade: EntryData) -> None:
    """An answer that is invalid, as when `extract` finds nothing, scores 0 with no call."""
    if not (view.judge or grade.keys() & {"judged_by", "verdicts"}):
        return
    calls = {call.id: call for lane in judges_of(view) for call in calls_with(state, job, lane)}
    replies = {name for name, call in calls.items() if call.result == Result.ANSWERED}
    spec, verdicts = state.grader(view), grade.get("verdicts", [])
    spec = spec.for_case(state.blob(state.case(job.number).sha256)) if spec.parts else spec
    is_named = all(each in calls for each in verdicts) and ("judged_by" not in grade or grade["judged_by"] in replies)
    require(is_named, "it holds a grade that names no reply of that view's judge")
    if "score" not in grade or spec.type not in JUDGED or not (grade["valid"] or float(grade["score"])):
        return
    if spec.against is None:
        require("judged_by" in grade, "it holds a judge's score with no reply behind it")
    elif verdicts:
        has_both = len({calls[each].prompt for each in verdicts if each in replies}) == 2
        require(has_both, "it holds a pairwise score without a reply for each order")
    else:
        score = 1 - float(grade["score"]) if spec.negated else float(grade["score"])
        require(score in _without_a_call(state, job, view, spec), "it holds a judge's score with no reply behind it")


def _without_a_call(state: RunState, job: Job, view: ViewRow, spec: GraderSpec) -> list[float]:
    """The pairwise scores that need no judge. What `extract` finds, only `--regrade` checks."""
    rival = next(
        (each for each in state.rival_jobs(job, view) if each and state.lane(each.number).name == spec.against), None
    )
    if rival is None:
        return [0.5]
    if rival.outcome in state.scores_zero(view):
        return [1]
    hashes = (state.answer(each).text_sha256 for each in (job, rival))
    own, other = (part_thinking(exact_json.decode_text(state.blob(each)) if each else "").final for each in hashes)
    return [0.5, 1] if spec.extract or not other else [0.5] if own == other else []
