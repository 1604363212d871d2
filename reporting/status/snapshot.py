"""Where a run stands, from its totals and its latest entries: as quick for a million jobs as for ten."""

import re
from collections.abc import Collection
from typing import Any

from ...common.commands import Commands
from ...common.usd import usd_text
from ...config.providers.batching import days_kept
from ...config.providers.model_ids import is_same_model
from ...config.settings import database_url
from ...ledger import money
from ...ledger.chain import Checkpoint, seconds_of, timestamp
from ...ledger.forecast import FairShare, Left, projected_pico, projection, work_left
from ...ledger.lane_counts import count_ended, count_jobs, count_ungraded, has_calls_left
from ...ledger.liveness import run_lock, worker_leases
from ...ledger.queries.due_work import calls_to_make
from ...ledger.queries.job_search import count_failed_verdicts, has_invalid, served_models
from ...ledger.queries.recent_activity import Recent, batch_seen_at, oldest_open_calls, open_by_holder, open_by_lane
from ...ledger.queries.spending import batched_pico, declared_pico, lost_calls
from ...ledger.race.race import still_in
from ...ledger.race.terms import Standing
from ...ledger.receipt import SHOWN_STATUSES
from ...ledger.run_state import RunState
from ...ledger.shared.monthly_cap import CapStatus
from ...ledger.states import LIVE_STATES, NEVER_SCORED, OUTCOMES, Outcome
from ...ledger.storage.database import Database
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.tables import Batch, Lane
from ...ledger.view_judges import judges_of
from ...ledger.writes.admission import blocked_reason, open_limit
from ...result_types import Best, CutOff, InBatches, Lost, Overview, RaceFacts
from .shared_limits import provider_limits
from .warnings import DAY, run_warnings

ModelStatus = dict[str, Any]

_COUNT = re.compile(r"[0-9]{1,15}")
_PAUSES = {"rate_limit": "rate limited", "overload": "the provider is overloaded"}
_FAVOUR: dict[str | None, int] = {Standing.WON: 1, Standing.DROPPED: -1, Standing.FAILED: -1}
_AT_REST = {"calls_per_minute": None, "seconds_left": None, "oldest_open_seconds": None}


class Status(Overview):
    started_at: str | None
    elapsed_seconds: float | None
    seconds_left: float | None
    models: list[ModelStatus]
    judges: list[ModelStatus]
    users: list[ModelStatus]
    workers: list[dict[str, Any]]
    batches: list[dict[str, Any]]
    cap: CapStatus | None
    provider_limits: list[dict[str, Any]]
    projected_at_least_usd: str
    warnings: list[dict[str, Any]]
    still_in: list[str] | None  # with `until`


def outcome_counts(*lanes: Lane) -> dict[Outcome, int]:
    return {outcome: count for outcome in OUTCOMES if (count := sum(count_jobs(lane, [outcome]) for lane in lanes))}


def overview(database: Database | None, state: RunState) -> Overview:
    """With no database it is as the chain has it, whoever is alive."""
    run, lanes, plan = state.run, state.tested.values(), state.plan()
    is_interrupted = database is not None and run_lock.is_interrupted(database, state)
    projected, billed = projected_pico(state, beyond_the_pilot=True), run.billed_pico
    return {
        "run": run.name,
        "state": "stopped" if is_interrupted else run.state,
        "reason": "interrupted" if is_interrupted else run.reason,
        "simulated": bool(run.simulated),
        "checkpoint": str(Checkpoint.of(run)),
        "planned_at": run.planned_at,
        "updated_at": run.updated_at,
        "pilot": {"cases": plan["pilot"], "of": plan["cases"]} if plan["pilot"] else None,
        "cost": {
            "budget_usd": usd_text(run.budget_pico),
            "known_usd": usd_text(run.known_pico),
            "held_usd": usd_text(run.held_pico),
            "unresolved_usd": usd_text(money.unresolved(run)),
            "rejected_usd": usd_text(run.rejected_pico),
            "left_usd": usd_text(money.left(run)),
            "billed_usd": None if billed is None else usd_text(billed),
            "billed_difference_usd": None if billed is None else usd_text(billed - run.billed_known_pico),
            "billed_final": bool(run.billed_final),
            "cache_saved_usd": usd_text(sum(lane.cache_saved_pico for lane in state.lanes.values())),
            "freed_usd": usd_text(money.freed(run)),
            "projected_usd": None if projected is None else usd_text(projected),
            "overrun_usd": usd_text(sum(lane.overrun_pico for lane in state.lanes.values())),
            "declared_usd": usd_text(sum(declared_pico(state, lane) for lane in lanes)),
            "judge_usd": usd_text(sum(judge.known_pico for judge in state.judges.values())),
            "user_usd": usd_text(sum(user.known_pico for user in state.users.values())),
        },
        "jobs": {
            "total": sum(map(count_jobs, lanes)),
            "wanted": sum(count_jobs(lane) - (lane.pending if lane.retired else lane.not_wanted) for lane in lanes),
            "judging": sum(map(_to_grade, lanes)) if state.judges else 0,
            "attempts": sum(lane.attempts for lane in lanes),
            "reasked": sum(lane.reasked for lane in lanes),
            "reused": sum(lane.reused for lane in lanes),
            "imported": sum(lane.imported for lane in lanes),
            "ungraded": sum(map(count_ungraded, lanes)),
            "midway": sum(lane.midway for lane in lanes),
            "orphans": run.orphans,
            "outcomes": outcome_counts(*lanes),
        },
        "cut_off": database and _cut_off(dead_holders(database, state)),
        "in_batches": _in_batches(state),
        "lost": _lost(state),
        "parked": [lane.name for lane in state.lanes.values() if _is_parked(lane)],
        "best": _best(state),
    }


def _to_grade(lane: Lane) -> int:
    return count_ungraded(lane) - lane.grader_failed - lane.awaits_rival


def dead_holders(database: Database, state: RunState) -> dict[str, tuple[int, int]]:
    """By process that has died: how many calls the ledger still has open with it, and their reservations."""
    if not state.live_calls():
        return {}
    if state.run.driver != "cluster":
        return open_by_holder(state) if run_lock.is_interrupted(database, state) else {}
    alive = worker_leases.live_ids(state)
    return {worker: calls for worker, calls in open_by_holder(state).items() if worker not in alive}


def _cut_off(dead: dict[str, tuple[int, int]]) -> CutOff | None:
    calls, pico = sum(calls for calls, _ in dead.values()), sum(pico for _, pico in dead.values())
    return {"calls": calls, "usd": usd_text(pico)} if calls else None


def _in_batches(state: RunState) -> InBatches | None:
    calls = sum(lane.batched for lane in state.lanes.values())
    return {"calls": calls, "usd": usd_text(batched_pico(state))} if calls else None


def _lost(state: RunState) -> Lost | None:
    calls, unresolved, pico = lost_calls(state)
    usd = usd_text(min(pico, money.unresolved(state.run)))  # a final bill may have freed some
    return {"calls": calls, "unresolved_calls": unresolved, "usd": usd} if calls else None


def _is_parked(lane: Lane) -> bool:
    return lane.parked is not None and bool(has_calls_left(lane) or lane.batched or lane.prompt_cut)


def _best(state: RunState) -> Best | None:
    """A whole score beats a partial one, and a race's decisions come before both."""
    withholds = state.plan()["on_failure"] == "withhold"
    scores = [
        (lane.done - lane.skipped == count_jobs(lane), score, lane)
        for lane in state.tested.values()
        if (score := _running_score(state, lane)) is not None and not (withholds and has_invalid(state, lane))
    ]
    if not scores:
        return None
    scores = [each for each in scores if each[0] or not each[2].retired] or scores  # those are on other cases
    is_whole, score, lane = max(scores, key=lambda each: (_FAVOUR.get(each[2].standing, 0), *each[:2]))
    best: Best = {"name": lane.name, "score": round(score, 6), "is_partial": not is_whole}
    if others := _answered_by(state, lane):
        best["answered_by"] = others
    return best


def _answered_by(state: RunState, lane: Lane) -> list[str]:
    """The other models that its first and latest replies name. A report reads them all."""
    asked = state.model(lane).model
    served = served_models(state, lane) if asked and lane.number in state.tested and lane.replies else ()
    return sorted(each for each in served if not is_same_model(asked, each))


def overviews(ledger: Ledger) -> list[Overview]:
    """Every run, the latest first."""
    with ledger.read_all() as (_, runs):
        return [overview(ledger.database, state) for state in runs]


def list_runs(db: str | None) -> list[Overview]:
    """A ledger that does not exist has no runs, and is an error only if the user named it."""
    try:
        with Ledger(database_url(db), read_only=True) as ledger:
            return overviews(ledger)
    except NoSuchRun:
        if db:
            raise
        return []


def status(
    database: Database, state: RunState, recent: Recent | None = None, commands: Commands | None = None
) -> Status:
    """A caller that looks again and again keeps a `Recent`, so that no entry is read twice."""
    found, run = overview(database, state), state.run
    is_live, is_running = found["state"] in LIVE_STATES, found["state"] == "running"
    left = work_left(state)
    commands, dead = (commands or Commands(run.name)).when(found["state"]), [*dead_holders(database, state)]
    speeds = _speeds(state, recent or Recent(), left, is_running, dead) if is_live else {}
    lanes = {n: _model(state, lane, left[n], is_running) | speeds.get(n, _AT_REST) for n, lane in state.lanes.items()}
    cut_off = open_by_lane(state, dead)
    for number, lane in lanes.items():
        lane |= {"cut_off": cut_off[number], "remedy": lane["remedy"] and commands.filled(lane["remedy"])}
    times_left = [lane["seconds_left"] for lane in lanes.values() if lane["state"] in ("running", "waiting")]
    started = seconds_of(run.started_at) if is_live and run.started_at else None
    workers, batches = (
        run_lock.serving(database, state),
        [_batch(state, each, is_live) for each in state.open_batches()],
    )
    warnings = run_warnings(state, found, is_live, projection(state, left), workers, batches)
    return {
        **found,
        "started_at": run.started_at,
        "elapsed_seconds": started and round(max(0, state.now - started), 1),
        "seconds_left": max(times_left) if times_left and None not in times_left else None,
        "models": [lanes[number] for number in state.tested],
        "judges": [lanes[number] | _judging(state, lane, left[number]) for number, lane in state.judges.items()],
        "users": [lanes[number] | _talking(state, lane, left[number]) for number, lane in state.users.items()],
        "workers": [
            {"id": worker.id, "role": worker.role, "host": worker.host, "pid": worker.pid, "slots": worker.slots}
            for worker in workers
        ],
        "batches": batches,
        "cap": state.cap and state.cap.status(run),
        "provider_limits": provider_limits(state, lambda each: open_by_lane(each, [*dead_holders(database, each)])),
        "still_in": [state.lanes[number].name for number in still_in(state)] if state.has_until else None,
        "projected_at_least_usd": usd_text(projection(state, work_left(state, beyond_the_pilot=True))[0]),
        "warnings": [each | {"message": commands.filled(each["message"])} for each in warnings],
    }


def _speeds(
    state: RunState, recent: Recent, left: dict[int, Left], is_running: bool, dead: Collection[str]
) -> dict[int, dict[str, Any]]:
    recent.update(state)
    last_minute, lately, oldest = recent.per_minute(60), recent.per_minute(), oldest_open_calls(state, dead)
    speeds = {}
    for number, lane in state.lanes.items():
        if lane.open or (left[number].calls and lane.parked is None):
            seconds = None
            if is_running and number in lately and not state.model(lane).batch:
                pause = state.pacing(lane).paused_until - state.now
                seconds = round(max(pause, 60 * left[number].calls / lately[number]), 1)
            speeds[number] = {
                "calls_per_minute": round(last_minute.get(number, 0.0), 1),
                "seconds_left": seconds,
                "oldest_open_seconds": round(oldest[number], 1) if number in oldest else None,
            }
    return speeds


def _judging(state: RunState, judge: Lane, left: Left) -> dict[str, Any]:
    """A judge has no jobs, so its progress is in calls that have ended."""
    failed = count_failed_verdicts(state, judge)
    return {"views": judged_views(state, judge), **_progress(judge, left, failed), "failed": failed}


def _talking(state: RunState, user: Lane, left: Left) -> dict[str, Any]:
    """Likewise, though how many it will be asked for is an estimate."""
    return {"models": talks_to(state, user), **_progress(user, left)}


def _progress(lane: Lane, left: Left, failed: int = 0) -> dict[str, int]:
    ended = lane.replies + failed
    return {"waiting": lane.waiting + lane.open, "wanted": ended + left.calls, "ended": ended}


def judged_views(state: RunState, judge: Lane) -> list[str]:
    return [view.name for view in state.views if judge.number in judges_of(view)]


def talks_to(state: RunState, user: Lane) -> list[str]:
    return [lane.name for lane in state.tested.values() if lane.user_lane == user.number]


def _model(state: RunState, lane: Lane, left: Left, is_running: bool) -> ModelStatus:
    model, pacing = state.model(lane), state.pacing(lane)
    activity, why, until = _lane_state(state, lane, left, is_running)
    pace = pacing.rate(state.now) if is_running else None
    return {
        "name": lane.name,
        "state": activity,
        "reason": why,
        "remedy": lane.remedy,
        "waiting_until": until and timestamp(until),
        "waiting_seconds": until and round(until - state.now, 1),
        "jobs": count_jobs(lane),
        "wanted": count_jobs(lane) - lane.not_wanted - lane.skipped,
        "ended": count_ended(lane),
        **standing_of(state, lane),
        "outcomes": outcome_counts(lane),
        "ungraded": count_ungraded(lane),
        "grader_failures": lane.grader_failed,
        "awaiting_rival": lane.awaits_rival,
        "midway": lane.midway,
        "attempts": lane.attempts,
        "rate_limited": lane.rate_limited,
        "open": lane.open,
        "batch": model.batch,
        "open_limit": open_limit(state, lane, pacing) if is_running and not model.batch else model.concurrency,
        "pace_per_minute": pace and round(60 * pace, 1),
        "timeout_seconds": model.timeout,
        "quota": pacing.quota,
        "quota_left": quota_left(pacing.quota),
        "running_score": _running_score(state, lane),
        "answered_by": _answered_by(state, lane),
        "spent_cap_on_reasoning": lane.overthought,
        "overruns": lane.overruns,
        "declared_usd": usd_text(declared_pico(state, lane)),
        **{f"{line}_usd": usd_text(getattr(lane, f"{line}_pico")) for line in SHOWN_STATUSES},
    }


def standing_of(state: RunState, lane: Lane) -> RaceFacts:
    rival = state.lanes[lane.beaten_by].name if lane.beaten_by else None
    return {"standing": lane.standing, "decided_at": lane.decided_at, "beaten_by": rival}


def _lane_state(state: RunState, lane: Lane, left: Left, is_running: bool) -> tuple[str, str | None, float | None]:
    """The state, why the lane is not asking if it is not, and until when."""
    if lane.retired:
        return "retired", None, None
    if _is_parked(lane):
        return "parked", lane.parked, None
    if not left.calls:
        is_grading = _to_grade(lane) > 0
        return "grading" if is_grading and is_running else "done", None, None
    if not is_running:
        return "draining" if lane.open > lane.batched and state.run.state == "draining" else "stopped", None, None
    pacing = state.pacing(lane)
    if lane.waiting and pacing.paused_until > state.now:
        return "waiting", _PAUSES.get(pacing.paused_for, "cannot connect"), pacing.paused_until
    for call in calls_to_make(state, lane, 1, affordable=False):
        reason = blocked_reason(state, lane, call.input_bound, call.step)
        if reason == "budget":
            limit = "the monthly cap" if state.money_left() < money.left(state.run) else "the budget"
            return "running" if lane.open else "waiting", f"no room in {limit}", None
        if reason == "provider full" and not lane.open:
            return "waiting", "keeping to the provider's concurrency", None
        if not lane.open and not call.step:
            if not state.has_until:
                if not FairShare(state, call.input_bound).may_start(lane, 1):
                    return "waiting", "waiting for the other models to catch up, as the budget is short", None
            elif reason is None and lane.attempts:
                return "waiting", "it is ahead of the race's scores", None
        if reason == "pace" and not lane.open:
            rpm, tpm = state.limit_keepers(lane)
            limits = {"rpm": rpm.rpm_due, "tpm": tpm.tpm_due, "the learnt pace": pacing.pace_due}
            if provider := state.providers.get(lane.number):
                limits |= {f"the provider's {limit}": due for limit, due in provider.due().items()}
            return "waiting", f"keeping to {max(limits, key=limits.__getitem__)}", state.ready_at(lane)
    return "running", None, None


def quota_left(headers: dict[str, str]) -> list[dict[str, Any]]:
    """From names like x-ratelimit-remaining-tokens and anthropic-ratelimit-input-tokens-remaining."""
    found = {}
    for name, value in sorted(headers.items()):
        if "remaining" in name and _COUNT.fullmatch(value):
            words = [word for word in name.partition("ratelimit")[2].split("-") if word not in ("", "remaining")]
            unit, limit = " ".join(words) or "requests", headers.get(name.replace("remaining", "limit"), "")
            found[unit] = {"unit": unit, "left": int(value), "limit": int(limit) if _COUNT.fullmatch(limit) else None}
    return list(found.values())


def _running_score(state: RunState, lane: Lane) -> float | None:
    """The primary view's mean over the jobs that have ended, with ungraded answers at the mean of the graded ones.

    A failure scores 0 at once, so leaving those answers out would sink the score whenever grading lags.
    """
    if not state.views:
        return None
    if level := state.ungraded_score(state.views[0], lane.number):
        return level if count_ended(lane) else None
    zeros = count_jobs(lane, state.scores_zero(state.views[0]))
    answers = count_ended(lane) - count_jobs(lane, NEVER_SCORED) - zeros
    if not lane.primary_graded:
        return 0.0 if zeros and not answers else None
    return lane.primary_millionths * answers / (10**6 * lane.primary_graded * (answers + zeros))


def _batch(state: RunState, batch: Batch, is_live: bool) -> dict[str, Any]:
    def age(time: str) -> float:
        return round(max(0.0, state.now - seconds_of(time)), 1)

    lane = state.lanes[batch.lane]
    return {
        "id": batch.id,
        "model": lane.name,
        **{name: getattr(batch, name) for name in ("state", "provider_id", "provider_state")},
        "unseen_seconds": None if is_live else age(batch_seen_at(state, batch)),
        "cancelling": bool(batch.cancelling),
        "calls": batch.calls,
        "open": batch.open,
        "age_seconds": age(batch.sealed_at),
        "results_expire_at": timestamp(seconds_of(batch.sealed_at) + days_kept(state.model(lane)) * DAY),
    }
