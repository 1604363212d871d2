"""How a grid differs from the run of its name, and which differences are refused."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import orjson

from ...common.display_text import counted
from ...common.errors import InputError
from ...common.usd import usd_text
from ...config.specs import AMENDABLE, LIMITS, ModelSpec
from ...ledger.chain import digest
from ...ledger.job_flow import is_started
from ...ledger.job_numbers import job_number
from ...ledger.lane_counts import is_frozen
from ...ledger.plan_format import Plan, PlannedCase
from ...ledger.queries.job_records import cases_by_id
from ...ledger.receipt import ANSWERS
from ...ledger.run_state import RunState
from ...ledger.series import Series
from ...ledger.states import PENDING, SKIPPED, Role
from ...ledger.tables import CaseRow, Lane
from .compiled_grid import CompiledGrid
from .compiled_lanes import CompiledModel

_MOST_NAMED = 3


@dataclass
class Differences:
    lanes: list[int] = field(default_factory=list)  # the lane of each of the grid's models
    changes: list[str] = field(default_factory=list)
    corrected: set[int] = field(default_factory=set)
    judges: list[int] = field(default_factory=list)  # the lane of each of its judges
    corrected_judges: set[int] = field(default_factory=set)
    users: list[int] = field(default_factory=list)  # the lane of each of its simulated users
    corrected_users: set[int] = field(default_factory=set)  # the lanes of those users' models
    key_changed: bool = False  # of a case that has an answer
    fields_changed: bool = False
    refusals: list[str] = field(default_factory=list)

    def raise_if_refused(self, state: RunState) -> None:
        if self.refusals:
            run = state.run.name
            free = Series(state.sql).name_after(run)
            way_out = (
                "Undo that, or start a new run that adopts every answer whose request is identical and pays only for "
                f"the rest: add `--name {shlex.quote(free)} --reuse {shlex.quote(run)}`"
                ", or just `--fork`."
            )
            raise InputError(f"The run {run!r} cannot take this grid, as its plan is frozen:", *self.refusals, way_out)


def _model_id(model: ModelSpec) -> str:
    return f"{model.provider.name}/{model.model}" if model.provider else "imported answers"


def spent(lane: Lane) -> int:
    """While it has any, a lane is not given to another model, which would inherit it."""
    return lane.known_pico + lane.unresolved_pico


def is_unused(lane: Lane) -> bool:
    return not (is_frozen(lane) or spent(lane))


def _amendable(model: ModelSpec) -> dict[str, Any]:
    endpoint = model.provider.model_dump(include={"base_url", "api_key_env"}) if model.provider else {}
    endpoint |= {f"its provider's {limit}": getattr(model.provider, limit, None) for limit in LIMITS}
    return model.model_dump(mode="json", include=set(AMENDABLE), exclude_none=True) | endpoint


def _asked(model: ModelSpec) -> dict[str, Any]:
    """With each tool's settings apart, so that a message can name the one that differs."""
    asked = model.request_settings()
    asked.update((f"the hash of {file}", sha256) for file, sha256 in model.loaded_files().items())
    if tools := asked.get("tools"):
        asked["tools"] = [tool["name"] for tool in tools]
        asked |= {f"the {key} of {tool['name']}": value for tool in tools for key, value in tool.items() if value}
    if start := asked.get("state"):
        asked["state"] = start["function"]
        asked |= {f"the {key} of {start['name']}": value for key, value in start.items() if value}
    return asked


def _changed(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{key} was {_shown(old.get(key))}, now {_shown(new.get(key))}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _shown(value: Any) -> str:
    text = "not set" if value is None else str(value) if isinstance(value, int) else orjson.dumps(value).decode()
    return text if len(text) <= 120 else text[:120] + "…"


def _some(ids: list[str]) -> str:
    count = len(ids)
    more = f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""
    return ("cases " if count > 1 else "case ") + ", ".join(map(repr, ids[:_MOST_NAMED])) + more


def find_differences(state: RunState, compiled: CompiledGrid) -> Differences:
    found, plan = Differences(), state.plan()
    _match_models(state, compiled, found)
    for model in compiled.also:
        if lane := also_by_name(state).get(model.spec.name):
            found.changes += changed_settings(state.model(lane), model.spec)
            if is_frozen(lane) and (asked := _changed(_asked(state.model(lane)), _asked(model.spec))):
                found.refusals.append(f"{model.place}: {lane.name} already has answers, and {'; '.join(asked)}.")
    _compare_cases(state, plan, compiled, found)
    repeats = compiled.grid.repeats
    if repeats < plan["repeats"]:
        found.refusals.append(f"repeats was {plan['repeats']}, now {repeats}: planned jobs cannot be dropped.")
    elif repeats > plan["repeats"]:
        found.changes.append(f"repeats was {plan['repeats']}, now {repeats}")
    found.changes += [f"corrected {state.lanes[number].name}" for number in sorted(found.corrected)]
    return found


def _match_models(state: RunState, compiled: CompiledGrid, found: Differences) -> None:
    gone = list(state.tested.values())
    matched: dict[str, Lane] = {}
    # Its own lane, else its own under another name, else any unused one: correcting a misspelt id changes the name too.
    ways: list[Callable[[Lane, ModelSpec], bool]] = [
        lambda lane, spec: lane.name == spec.name,
        lambda lane, spec: not is_frozen(lane) and _model_id(state.model(lane)) == _model_id(spec),
        lambda lane, _: is_unused(lane),
    ]
    for fits, spec in product(ways, [model.spec for model in compiled.models]):
        if spec.name not in matched and (lane := next((each for each in gone if fits(each, spec)), None)):
            matched[spec.name] = lane
            gone.remove(lane)
    for model in compiled.models:
        lane = matched.get(model.spec.name)
        if lane is None:
            found.lanes.append(max([*state.tested, *found.lanes]) + 1)
            found.changes.append(f"added {model.spec.name}")
        else:
            found.lanes.append(lane.number)
            if lane.name != model.spec.name:
                found.changes.append(f"{lane.name} is now {model.spec.name}")
            _compare_model(state.model(lane), model, lane, found)
    found.refusals += [
        f"{lane.name} is no longer among the models. To stop calling it, keep its entry and add `retired: true`."
        for lane in gone
    ]


def _compare_model(old: ModelSpec, model: CompiledModel, lane: Lane, found: Differences) -> None:
    new = model.spec
    asked = _changed(_asked(old), _asked(new))
    has_moved = _amendable(old).get("base_url") != _amendable(new).get("base_url")
    if asked and is_frozen(lane):
        found.refusals.append(f"{model.place}: {lane.name} already has answers, and {'; '.join(asked)}.")
    elif spent(lane) and _model_id(old) != _model_id(new):
        found.refusals.append(
            f"{model.place}: {lane.name} has up to US$ {usd_text(spent(lane))} of calls to {_model_id(old)}, which "
            f"would count as {_model_id(new)}'s. Keep its old entry with `retired: true`, and give the new one "
            "another `name`."
        )
    elif (asked or has_moved) and not is_frozen(lane):
        found.corrected.add(lane.number)
    found.changes += changed_settings(old, new)


def also_by_name(state: RunState) -> dict[str, Lane]:
    return {lane.name: lane for lane in state.lanes.values() if lane.role == Role.AGENT}


def changed_settings(old: ModelSpec, new: ModelSpec) -> list[str]:
    changes = _changed(_asked(old) | _amendable(old), _asked(new) | _amendable(new))
    return [f"{new.name}: {change}" for change in changes]


def _compare_cases(state: RunState, plan: Plan, compiled: CompiledGrid, found: Differences) -> None:
    old_prompts = {model["number"]: model["prompt"] for model in plan["models"]}
    kept = [(lane, model) for lane, model in zip(found.lanes, compiled.models, strict=True) if lane in old_prompts]
    same_layout = all(old_prompts[lane] == model.prompt for lane, model in kept)
    old_pages = set(plan["pages"])
    reworded: dict[int, dict[str, None]] = {}
    known = 0
    for page in compiled.pages(with_blobs=False):
        if same_layout and digest(page.to_bytes()) in old_pages:
            known += len(page.cases)
            continue
        rows = cases_by_id(state, [case["id"] for case in page.cases])
        known += len(rows)
        pairs = [(case, rows[case["id"]]) for case in page.cases if case["id"] in rows]
        for (lane, model), repeat in product(kept, range(1, plan["repeats"] + 1)):
            jobs = {job_number(lane, repeat, row.number): (case, row) for case, row in pairs}
            for case_id in _compare_jobs(state, model, jobs, found):
                reworded.setdefault(lane, {})[case_id] = None
    for number, ids in reworded.items():
        lane = state.lanes[number]
        other = "prompt, or given another `job.case` or first state," if state.model(lane).has_state else "prompt"
        found.refusals.append(f"{lane.name} was already sent another {other} for {_some([*ids])}.")
    if known < plan["cases"]:
        missing = missing_cases(state, compiled)
        found.refusals.append(f"The grid no longer has {missing}: planned jobs cannot be dropped.")
    if compiled.cases > known:
        found.changes.append(f"added {counted(compiled.cases - known, 'case')}")


def missing_cases(state: RunState, compiled: CompiledGrid) -> str:
    present = set(compiled.ids())
    planned = (case["id"] for page in state.plan()["pages"] for case in orjson.loads(state.blob(page)))
    missing = [case_id for case_id in planned if case_id not in present]
    return _some(missing) if missing else ""


def _compare_jobs(
    state: RunState, model: CompiledModel, jobs: dict[int, tuple[PlannedCase, CaseRow]], found: Differences
) -> Iterator[str]:
    """Yields the cases for which the model was already sent another prompt."""
    state.load_jobs(jobs)
    for number, (case, row) in jobs.items():
        job, lane = state.job(number), state.lane(number)
        if job.outcome in ANSWERS:
            found.key_changed |= row.expected_sha256 != case["expected_sha256"]
            found.fields_changed |= row.sha256 != case["case_sha256"]
        if model.prompt is None or job.prompt in (None, case["prompts"][model.prompt]["sha256"]):
            continue
        is_asked = job.outcome not in (PENDING, SKIPPED)
        if (is_asked or is_started(job)) and is_frozen(lane):
            yield case["id"]
        elif is_asked:
            found.corrected.add(lane.number)
    state.flush()
