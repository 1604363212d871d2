"""Why a run stopped, and the commands that take it further."""

from itertools import pairwise

from ..common.commands import Commands
from ..common.display_text import counted
from ..common.usd import rounded_up, usd_text
from ..config.specs import JUDGED, GraderSpec, ModelSpec
from ..ledger import money
from ..ledger.forecast import projected_pico, worst_case, worst_of_waiting_judges
from ..ledger.queries.due_work import count_failed_user_calls
from ..ledger.queries.job_search import first_failures
from ..ledger.receipt import FAILURES, Result
from ..ledger.run_state import RunState
from ..ledger.states import CAP, JUDGE, LIVE_STATES, NEVER_SCORED, PENDING
from ..ledger.tables import GradeRow
from ..ledger.writes.run_control import ORPHAN_WARNING
from ..result_types import Overview
from .status.shared_limits import cap_line
from .status.snapshot import Status
from .status.status_text import every_role

_WHY = {
    "budget": "no job that is left fits in the budget",
    CAP: "no job that is left fits under the ledger's monthly cap",
    "parked": "a model is parked",
    "ungraded": "a grader failed on some answers",
    "no_verdict": "a judge gave no verdict on some answers",
    "user_failed": "a simulated user failed in some jobs",
    "stop": "it was told to stop",
    "cancel": "its batches were cancelled",
    "signal": "it was interrupted",
    "parent": "the process that started it died",
    "interrupted": "its engine was interrupted",
    "fault": "its engine failed",
    "orphan": ORPHAN_WARNING,
}


def status_advice(state: RunState, found: Status, commands: Commands) -> list[str]:
    """While the run is active, only the remedies for its parked models. No command applies to a bundle."""
    if found["state"] in LIVE_STATES:
        lanes = every_role(found)
        lines = [f"{each['name']}: {each['remedy']}" for each in lanes if each["state"] == "parked" and each["remedy"]]
        return lines + unparking(found, commands)
    return [] if commands.bundle else advice(state, found, commands)


def unparking(found: Overview, commands: Commands) -> list[str]:
    """For a live run, which `resume` refuses."""
    if not found["parked"] or commands.bundle:
        return []
    return [
        f"A parked model waits for the run to stop. It will when the others are done, or with: {commands.stop()}",
        f"Once it has stopped: {commands.resume()}",
    ]


def _lacks_a_verdict(grade: GradeRow, judged: GraderSpec | None) -> bool:
    """In a view with a judge, it may be another member that failed."""
    return judged is not None and (judged.types <= {*JUDGED} or f"--reask {JUDGE}" in (grade.error or ""))


def advice(state: RunState, found: Overview, commands: Commands) -> list[str]:
    """What stands in the run's way, and the commands that deal with it."""
    lines, judged = [], {view.number: state.grader(view) for view in state.views if view.judge}
    parked = [lane for lane in state.lanes.values() if lane.name in found["parked"]]
    failed = sum(lane.grader_failed for lane in state.tested.values())
    failures = first_failures(state) if failed else []
    of_graders = [grade for grade in failures if not _lacks_a_verdict(grade, judged.get(grade.view))]
    reason = "parked" if parked and found["reason"] == "ungraded" else found["reason"]  # 0.2.0 said so of a tool
    if reason == "ungraded" and failures and not of_graders:
        reason = "no_verdict"
    if found["state"] in LIVE_STATES:
        lines.append(f"The run is still {found['state']} on the cluster. Follow it with: {commands.reading('status')}")
    elif found["state"] != "complete":
        lines.append(f"Stopped: {_WHY.get(reason or '', 'it has work left')}.")
    lines += [f"{lane.name} is parked: {lane.parked}\n  {lane.remedy}" for lane in parked]
    if failures:
        lines.append(f"Ungraded, not 0: {counted(failed, 'answer')}. The first error: {_error(state, failures[0])}")
    if of_graders:
        lines.append(f"After a change to the grader: {commands.regrade()}")
    if len(of_graders) < len(failures):
        lines.append(f"To pay for the missing verdicts again: {commands.resume('--reask', JUDGE)}")
    if found["state"] in ("stopped", "planned") and reason not in ("no_verdict", "user_failed"):
        lines += _half_done(state, found)
        lines += _continuing(state, found, commands)
    elif found["pilot"] and found["jobs"]["outcomes"].get(PENDING):
        cost = found["cost"]["projected_usd"]
        projection = f" All of them would cost about US$ {rounded_up(cost)}." if cost else ""
        lines.append(f"This was a pilot of {found['pilot']['cases']:,} of {found['pilot']['of']:,} cases.{projection}")
        lines.append(f"To run the rest: {commands.run_grid()}")
        if left_out := _not_named(state, commands):
            lines.append(f"That leaves out {', '.join(left_out)}. For the whole run, give each model with --model.")
    return [*map(commands.when(found["state"]).filled, lines + _reasking(state, found, commands))]


def _not_named(state: RunState, commands: Commands) -> list[str]:
    """The run's models that a command with `--model` does not call, though the run's projected cost counts them."""
    named = {value for flag, value in pairwise(commands.grid) if flag == "--model"}

    def is_named(spec: ModelSpec) -> bool:
        written = spec.provider and f"{spec.provider.name}/{spec.model}"
        return any(name in (spec.name, written) or spec.name.startswith(f"{name}[") for name in named)

    specs = map(state.model, state.tested.values()) if named else ()
    return [spec.name for spec in specs if not spec.retired and not is_named(spec)]


def first_grader_error(state: RunState) -> str | None:
    return next((_error(state, grade) for grade in first_failures(state)), None)


def _error(state: RunState, grade: GradeRow) -> str:
    view = next(view for view in state.views if view.number == grade.view)
    return f"{view.name}, case {state.case(grade.job).id}: {grade.error}"


def _half_done(state: RunState, found: Overview) -> list[str]:
    lines = []
    if batched := found["in_batches"]:
        lines.append(
            f"Left with the provider, in batches: {counted(batched['calls'], 'call')}. They still run, and are "
            f"billed, up to US$ {rounded_up(batched['usd'])}. `gridledger resume` collects them, and "
            "`gridledger stop --cancel` cancels them."
        )
    if midway := found["jobs"]["midway"]:
        lines.append(f"Stopped midway: {counted(midway, 'conversation')}. Each continues from its last reply.")
    if waiting := sum(judge.waiting + judge.open for judge in state.judges.values()):
        lines.append(f"Waiting for a judge, and ungraded, not 0: {counted(waiting, 'answer')}.")
    return lines


def _continuing(state: RunState, found: Overview, commands: Commands) -> list[str]:
    if found["reason"] not in ("budget", CAP):
        return [f"To continue: {commands.resume()}"]
    run = state.run
    rest, judging = worst_case(state, [PENDING]), worst_of_waiting_judges(state)
    spent = run.budget_pico - money.left(run)
    at_most = spent + rest.total_pico + judging.total_pico
    projected = projected_pico(state)
    likely = "" if projected is None else f"about US$ {rounded_up(usd_text(projected))} and "
    # Room for the last call's reservation, and for the rest being more expensive than the mean so far.
    room = max(rest.largest_pico, judging.largest_pico)
    enough = at_most if projected is None else min(at_most, projected * 5 // 4 + room)
    lines = [
        f"{counted(rest.jobs + judging.jobs, 'job')} left. The whole run would cost {likely}at most US$ "
        f"{rounded_up(usd_text(at_most))}; the budget is US$ {usd_text(run.budget_pico)}."
    ]
    if (cap := state.cap) and enough - spent > cap.left(run):
        higher = commands.set_cap(rounded_up(usd_text(cap.used(run) + enough - spent)))
        lines += [f"{cap_line(cap.status(run))}.", f"Wait for the next month (UTC), or raise the cap: {higher}"]
    flags = ("--budget", rounded_up(usd_text(enough))) if found["reason"] == "budget" else ()
    return [*lines, f"To continue: {commands.resume(*flags)}"]


def _reasking(state: RunState, found: Overview, commands: Commands) -> list[str]:
    counts = {str(outcome): count for outcome, count in found["jobs"]["outcomes"].items() if outcome in FAILURES}
    if counts.pop(Result.USER_FAILED, 0) and (calls := count_failed_user_calls(state)):
        counts[Result.USER_FAILED] = calls
    if not counts or not (failed := worst_case(state, list(counts))).jobs:
        return []
    kinds = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    cost = rounded_up(usd_text(failed.total_pico))
    score = "" if counts.keys() & set(NEVER_SCORED) else " and score 0"
    return [
        f"Some jobs have no answer{score} ({kinds}). They may have been billed, so they are not retried.",
        f"To send them again, for up to US$ {cost} more: {commands.resume('--reask', ','.join(counts))}",
    ]
