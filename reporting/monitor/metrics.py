"""Every run's totals, for Prometheus. They come from the ledger, so they outlast any restart."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ...config.specs import LIMITS
from ...ledger.chain import seconds_of
from ...ledger.receipt import SHOWN_STATUSES
from ...ledger.shared.monthly_cap import CapStatus
from ...ledger.states import LIVE_STATES, OUTCOMES, State
from ..status.snapshot import ModelStatus, Status

_MODEL_STATES = ("running", "waiting", "parked", "draining", "grading", "stopped", "done", "retired")
_ROLES = ("embedded", "scheduler", "worker", "grader")
_RUN, _MODEL, _JUDGE = ("run",), ("run", "model"), ("run", "judge")

# Name, labels and help. A name that ends in _total is a counter.
FAMILIES = {
    "monthly_cap_usd": ((), "The cap on all the ledger's runs in a month."),
    "monthly_cap_used_usd": ((), "This month's known, held and unresolved money, while there is a cap."),
    "monthly_cap_left_usd": ((), "What is left of the cap this month."),
    "run_state": ((*_RUN, "state"), "1 for the state that the run is in."),
    "run_simulated": (_RUN, "1 if its answers and costs come from a simulator."),
    "run_updated_timestamp_seconds": (_RUN, "When its latest entry was written."),
    "run_remaining_seconds": (_RUN, "The estimated time left."),
    "budget_usd": (_RUN, "The cap."),
    "budget_left_usd": (_RUN, "The cap less known, held and unresolved money."),
    "cost_usd": ((*_RUN, "line"), "Money on each line: known, held, unresolved or rejected."),
    "declared_cost_usd": (_RUN, "The part of the known money that is a declared price."),
    "projected_cost_usd": (_RUN, "The projected cost of the whole grid."),
    "workers": ((*_RUN, "role"), "Live processes that serve an active run."),
    "provider_limit": ((*_RUN, "provider", "limit"), "The concurrency, rpm or tpm in force on a provider."),
    "provider_open_calls": ((*_RUN, "provider"), "Calls of all runs that are open to a provider with limits."),
    "model_state": ((*_MODEL, "state"), "1 for the state that the model is in."),
    "model_cost_usd": ((*_MODEL, "line"), "One model's money on each line."),
    "jobs": ((*_MODEL, "outcome"), "Jobs by outcome."),
    "ungraded_jobs": (_MODEL, "Answers that wait for a grade, or whose grader failed."),
    "attempts_total": (_MODEL, "Requests written to the ledger."),
    "rate_limited_total": (_MODEL, "Requests rejected by a rate limit."),
    "open_calls": (_MODEL, "Calls that are open now."),
    "cut_off_calls": (_MODEL, "Calls whose process has died, until they are recorded as lost."),
    "open_calls_limit": (_MODEL, "The most calls that may be open now."),
    "oldest_open_call_seconds": (_MODEL, "The age of the oldest open call."),
    "quota_remaining": ((*_MODEL, "unit"), "What the provider's latest headers say is left."),
    "score": (_MODEL, "The primary view's mean over the jobs that have ended."),
    "user_state": ((*_RUN, "user", "state"), "1 for the state that the simulated user is in."),
    "user_cost_usd": ((*_RUN, "user", "line"), "One simulated user's money on each line."),
    "judge_state": ((*_JUDGE, "state"), "1 for the state that the judge is in."),
    "judge_cost_usd": ((*_JUDGE, "line"), "One judge's money on each line."),
    "judge_waiting_answers": (_JUDGE, "Answers that wait for its reply."),
    "judge_attempts_total": (_JUDGE, "Requests to it that were written to the ledger."),
    "judge_rate_limited_total": (_JUDGE, "Requests to it that were rejected by a rate limit."),
    "judge_open_calls": (_JUDGE, "Calls to it that are open now."),
}

Sample = tuple[str, tuple[str, ...], float | str | None]  # the family, its last labels, and the value if there is one


def exposition(runs: list[Status], cap: CapStatus | None) -> bytes:
    return generate_latest(_Snapshot(runs, cap))


class _Snapshot(Collector):
    def __init__(self, runs: list[Status], cap: CapStatus | None) -> None:
        self._runs, self._cap = runs, cap

    def collect(self) -> Iterable[Any]:
        families = {}
        for name, (labels, about) in FAMILIES.items():
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = family(f"gridledger_{name}", about, labels=labels)
        if cap := self._cap:
            for part, usd in (("", cap["cap_usd"]), ("_used", cap["used_usd"]), ("_left", cap["left_usd"])):
                families[f"monthly_cap{part}_usd"].add_metric((), float(usd))
        for run in self._runs:
            models = [((run["run"], model["name"]), _of_model(model)) for model in run["models"]]
            judges = [((run["run"], judge["name"]), _of_role("judge", judge)) for judge in run["judges"]]
            users = [((run["run"], user["name"]), _of_role("user", user)) for user in run["users"]]
            for first_labels, samples in [((run["run"],), _of_run(run)), *models, *judges, *users]:
                for name, labels, value in samples:
                    if value is not None:
                        families[name].add_metric((*first_labels, *labels), float(value))
        return families.values()


def _of_run(run: Status) -> Iterator[Sample]:
    cost = run["cost"]
    yield from (("run_state", (state,), state == run["state"]) for state in get_args(State))
    yield "run_simulated", (), run["simulated"]
    yield "run_updated_timestamp_seconds", (), seconds_of(run["updated_at"])
    yield "run_remaining_seconds", (), run["seconds_left"]
    yield "budget_usd", (), cost["budget_usd"]
    yield "budget_left_usd", (), cost["left_usd"]
    yield from (("cost_usd", (line,), cost[f"{line}_usd"]) for line in SHOWN_STATUSES)
    yield "declared_cost_usd", (), cost["declared_usd"]
    yield "projected_cost_usd", (), cost["projected_usd"]
    for each in run["provider_limits"]:
        yield from (("provider_limit", (each["provider"], limit), each[limit]) for limit in LIMITS)
        yield "provider_open_calls", (each["provider"],), each["open"] - each["cut_off"]
    if run["state"] in LIVE_STATES:
        roles = [worker["role"] for worker in run["workers"]]
        yield from (("workers", (role,), roles.count(role)) for role in _ROLES)


def _of_model(model: ModelStatus) -> Iterator[Sample]:
    yield from (("model_state", (state,), state == model["state"]) for state in _MODEL_STATES)
    yield from (("model_cost_usd", (line,), model[f"{line}_usd"]) for line in SHOWN_STATUSES)
    yield from (("jobs", (outcome,), model["outcomes"].get(outcome, 0)) for outcome in OUTCOMES)
    yield "ungraded_jobs", (), model["ungraded"]
    yield "attempts_total", (), model["attempts"]
    yield "rate_limited_total", (), model["rate_limited"]
    yield "open_calls", (), model["open"] - model["cut_off"]
    yield "cut_off_calls", (), model["cut_off"]
    yield "open_calls_limit", (), model["open_limit"]
    yield "oldest_open_call_seconds", (), model["oldest_open_seconds"]
    yield from (("quota_remaining", (quota["unit"],), quota["left"]) for quota in model["quota_left"])
    yield "score", (), model["running_score"]


def _of_role(role: str, lane: ModelStatus) -> Iterator[Sample]:
    for name, labels, value in (("waiting_answers", (), lane["waiting"]), *_of_model(lane)):
        if (own := f"{role}_{name.removeprefix('model_')}") in FAMILIES:
            yield own, labels, value
