"""A run's status in words, the same in the terminal, in logs and in the monitor."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from ...common.display_text import counted
from ...common.usd import dollars
from ...ledger.states import IN_FLIGHT, NEVER_SCORED, PENDING, SKIPPED
from ...result_types import Overview
from ..render.blocks import Linked, Section, Table
from ..render.decision_text import standing_text
from ..render.number_text import declared_part, listed, marked, out_of, score, shown_name, state_of
from ..render.report_tables import counts_by
from ..totals.accumulators import NOT_FAILED
from .shared_limits import cap_line, provider_line
from .snapshot import ModelStatus, Status

_SLOW_CALL_SECONDS = 10
_GRADING_BACKLOG = 200


class Note(NamedTuple):
    tone: Literal["bad", "wait", "plain"]
    text: str


def duration(seconds: float) -> str:
    minutes, seconds = divmod(math.ceil(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24:,}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes:02d}m"
    return f"{minutes}m {seconds:02d}s" if minutes else f"{seconds}s"


def per_minute(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1f}" if 0 < rate < 10 else f"{rate:,.0f}"


def open_calls(model: ModelStatus) -> str:
    if model["batch"]:
        return f"{model['open']:,}"
    return "-" if model["calls_per_minute"] is None else f"{model['open'] - model['cut_off']}/{model['open_limit']}"


def batch_state(batch: dict[str, Any]) -> str:
    theirs = batch["provider_state"] and batch["provider_state"].replace("_", " ")
    state = theirs or batch["state"]
    if theirs and batch["unseen_seconds"] is not None:
        state += f" when last seen, {duration(batch['unseen_seconds'])} ago"
    return f"{state}, to be cancelled" if batch["cancelling"] and "cancel" not in (theirs or "") else state


def batch_line(batch: dict[str, Any]) -> str:
    calls, age = counted(batch["calls"], "call"), duration(batch["age_seconds"])
    return f"batch of {batch['model']}: {calls}, {batch_state(batch)}, {age} old"


def limit_lines(found: Status) -> list[str]:
    return [*map(provider_line, found["provider_limits"]), *([cap_line(found["cap"])] if found["cap"] else [])]


def best_score(found: Overview) -> str:
    """One over only some of the jobs stands in brackets, unless those are all of a pilot's."""
    best, jobs = found["best"], found["jobs"]
    if best is None:
        return score(None)
    lacks_scores = jobs["ungraded"] or any(jobs["outcomes"].get(each) for each in (SKIPPED, *NEVER_SCORED))
    covers_pilot = found["pilot"] and jobs_ended(found) == jobs["wanted"] and not lacks_scores
    return f"({score(best['score'])})" if best["is_partial"] and not covers_pilot else score(best["score"])


def at_risk(found: Overview) -> str | None:
    """What has no receipt and may have been billed, if anything."""
    held = (Decimal(each["usd"]) for each in (found["cut_off"], found["in_batches"]) if each)
    usd = sum(held, Decimal(found["cost"]["unresolved_usd"]))
    return f"{usd:f}" if usd else None


def parked(found: Overview) -> str | None:
    """Where the run's state does not say so."""
    is_told = not found["parked"] or found["reason"] == "parked"
    return None if is_told else f"{counted(len(found['parked']), 'model')} parked"


def jobs_ended(found: Overview) -> int:
    """A job that waits for its judge has not."""
    ended = sum(count for outcome, count in found["jobs"]["outcomes"].items() if outcome not in (PENDING, IN_FLIGHT))
    return ended - found["jobs"]["judging"]


def jobs_done(found: Status) -> tuple[int, int]:
    """How many jobs have ended, of those that the run is to do."""
    ended = sum(model["ended"] for model in found["models"]) - found["jobs"]["judging"]
    return ended, sum(to_end(model) for model in found["models"])


def still_in(found: Status) -> str | None:
    names = found["still_in"]
    return f"Still in, {len(names):,} of {len(found['models']):,}: {listed(names)}" if names else None


def every_role(found: Status) -> list[ModelStatus]:
    return [*found["models"], *found["judges"], *found["users"]]


def is_judge(model: ModelStatus) -> bool:
    return "views" in model


def has_jobs(model: ModelStatus) -> bool:
    """Whether it is a model under test."""
    return "waiting" not in model


def to_end(model: ModelStatus) -> int:
    return model["ended"] + model["outcomes"].get(IN_FLIGHT, 0) if model["state"] == "retired" else model["wanted"]


def timing(found: Status) -> list[str]:
    elapsed, left = found["elapsed_seconds"], found["seconds_left"]
    return [
        *([] if elapsed is None else [f"{duration(elapsed)} so far"]),
        *([] if left is None else [f"about {duration(left)} left"]),
    ]


def projection(found: Status) -> str | None:
    is_judging = any(judge["ended"] < judge["wanted"] for judge in found["judges"])
    if not found["jobs"]["outcomes"].keys() & {PENDING, IN_FLIGHT} and not is_judging:
        return None
    amount, extent = projected(found)
    return "no projection yet" if amount is None else f"projected US$ {dollars(amount)} {extent}"


def projected(found: Status) -> tuple[str | None, str]:
    """The amount, and what it covers."""
    extent = f"for all {found['pilot']['of']:,} cases" if found["pilot"] else ""
    if found["cost"]["projected_usd"] is not None:
        return found["cost"]["projected_usd"], extent or "in all"
    if Decimal(found["cost"]["known_usd"]):
        return found["projected_at_least_usd"], f"or more {extent}".rstrip()
    return None, "until there is a receipt"


def live_processes(found: Status) -> str | None:
    roles = Counter(worker["role"] for worker in found["workers"])
    if found["elapsed_seconds"] is None or not roles:
        return None
    if "embedded" in roles:
        return "embedded engine"
    return ", ".join(counted(count, role) for role, count in sorted(roles.items(), reverse=True))


def notes(model: ModelStatus) -> Iterator[Note]:
    """Why a model is not moving, how its jobs have failed, and what its provider still allows."""
    is_active = model["state"] in ("running", "waiting")
    if hold_up := _hold_up(model):
        yield hold_up
    if standing := standing_text(model):
        yield Note("plain", standing)
    if others := model["answered_by"]:
        yield Note("bad", f"answered by {listed(others, most=3)}")
    failed = [(name, count, {"outcome": name}) for name, count in model["outcomes"].items() if name not in NOT_FAILED]
    if model["grader_failures"]:
        failed.append(("grader failed", model["grader_failures"], {"has": "grader_failed"}))
    if failed:
        yield Note("bad", counts_by(failed))
    to_grade = model["ungraded"] - model["grader_failures"] - model["awaiting_rival"]
    if model["awaiting_rival"]:
        yield Note("plain", f"{model['awaiting_rival']:,} wait for the answer to compare with")
    if model["state"] == "grading" or to_grade >= _GRADING_BACKLOG:
        yield Note("plain", f"{to_grade:,} to grade")
    if model["midway"] and not is_active:
        yield Note("plain", f"{model['midway']:,} midway")
    if model["cut_off"]:
        yield Note("bad", f"{counted(model['cut_off'], 'call')} cut off")
    if is_judge(model) and model["failed"]:
        yield Note("bad", Linked((f"no reply for {counted(model['failed'], 'answer')}", {"has": "grader_failed"})))
    if is_judge(model) and model["waiting"]:
        yield Note("plain", f"{counted(model['waiting'], 'answer')} to judge")
    if model["pace_per_minute"] and is_active:
        yield Note("plain", f"pace learnt from 429s: {per_minute(model['pace_per_minute'])} a minute")
    if model["quota_left"] and is_active:
        yield Note("plain", "quota left: " + ", ".join(map(_quota, model["quota_left"])))


def _quota(quota: dict[str, Any]) -> str:
    return f"{quota['left']:,}" + ("" if quota["limit"] is None else f"/{quota['limit']:,}") + f" {quota['unit']}"


def _hold_up(model: ModelStatus) -> Note | None:
    state, reason, oldest = model["state"], model["reason"], model["oldest_open_seconds"] or 0
    if state == "parked":
        return Note("bad", f"parked: {reason}")
    if state == "waiting":
        seconds = model["waiting_seconds"]
        return Note("wait", f"waiting{'' if seconds is None else ' ' + duration(seconds)}: {reason}")
    if state == "retired":
        return Note("plain", "retired")
    slowed = [f"fewer calls open: {reason}"] if reason else []
    if oldest >= _SLOW_CALL_SECONDS:
        slowed.append(f"oldest open call {duration(oldest)} (timeout {duration(model['timeout_seconds'])})")
    return Note("wait" if reason else "plain", "; ".join(slowed)) if slowed else None


def runs_outline(runs: list[Overview]) -> list[Section]:
    def row(run: Overview) -> list[str]:
        known, risk = dollars(run["cost"]["known_usd"]) + declared_part(run["cost"]), at_risk(run)
        return [
            marked(run["run"], {"simulated": run["simulated"], "pilot": run["pilot"]}),
            ", ".join(filter(None, (state_of(run), parked(run)))),
            out_of(jobs_ended(run), run["jobs"]["wanted"]),
            shown_name(run["best"] or {}, best_score(run)),
            f"{known} + {dollars(risk)}?" if risk else known,
            dollars(run["cost"]["budget_usd"]),
            f"{datetime.fromisoformat(run['updated_at']).astimezone():%Y-%m-%d %H:%M}",
        ]

    columns = ["Run", "State", "Jobs", "Best", "US$", "Budget", "Updated"]
    note = "? may have been billed" if any(map(at_risk, runs)) else ""
    return [Section("", [Table("", columns, [*map(row, runs)], prose=[1], note=note)])]
