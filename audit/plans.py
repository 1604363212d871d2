"""The rule for `plan` and `amend` entries: a plan's figures follow from its blobs, and it takes nothing back."""

import hashlib
from collections.abc import Hashable, Iterable
from itertools import product
from operator import le

import orjson

from ..common import exact_json
from ..config.case import STATE_ROLE, Case, images_in, setting_in
from ..config.specs import JUDGED, GraderSpec, axes_suffix
from ..grading.registry import newest_rules, reads_fields
from ..ledger.chain import EntryData
from ..ledger.job_flow import is_started
from ..ledger.job_numbers import case_of, job_number
from ..ledger.lane_counts import count_jobs, is_frozen
from ..ledger.plan_format import Plan, PlannedCase, axes_of, judges_in, lanes_in
from ..ledger.queries.job_records import all_views, cases_by_id
from ..ledger.receipt import ANSWERS
from ..ledger.run_state import RunState
from ..ledger.states import PENDING, SKIPPED
from ..ledger.storage.row_io import chunks
from ..ledger.tables import Job, ViewRow
from ..ledger.view_judges import judges_of
from ..ledger.writes.plans import REPORT_SETTINGS
from .decisions import check_terms
from .violation import require

_CASES_AT_ONCE = 200  # they may be long
_KEY, _FIELDS = "answer key", "case fields"


def check_plan(state: RunState, entry: EntryData) -> None:
    """The run still holds the plan before this one, if there is one."""
    state.flush()
    plan: Plan = orjson.loads(state.blob(entry["plan_sha256"]))
    old = state.plan() if entry["kind"] == "amend" else None
    require(plan["name"] == (old["name"] if old else entry["run"]), "its plan is that of another run")
    require(plan["on_failure"] in ("zero", "withhold"), "its on_failure is neither zero nor withhold")
    require(plan["pilot"] is None or 0 < plan["pilot"] < plan["cases"], "its pilot is not a part of its cases")
    if (indexes := plan.get("pilot_indexes")) is not None:
        is_as_counted = len({index for index in indexes if 0 <= index < plan["cases"]}) == plan["pilot"]
        require(is_as_counted, "its pilot lists another number of cases than it counts")
    _check_models(state, plan)
    check_terms(state, plan)
    judges = {judge["number"] for judge in plan.get("judges", ())}
    require(all(judges.issuperset(judges_in(view)) for view in plan["views"]), "a view's judge is not listed")
    if old:
        require(plan["repeats"] >= old["repeats"], f"it cuts the repeats from {old['repeats']} to {plan['repeats']}")
        for setting in REPORT_SETTINGS:
            is_declared = f"{setting} changed" in entry["changes"]
            require(plan.get(setting) == old.get(setting) or is_declared, f"it changes {setting} without saying so")
    _check_views(state, plan, _check_cases(state, plan, old))


def _are_distinct(values: Iterable[Hashable]) -> bool:
    listed = list(values)
    return len(set(listed)) == len(listed)


def _check_models(state: RunState, plan: Plan) -> None:
    models = lanes_in(plan)
    require(all(_are_distinct(model[key] for model in models) for key in ("number", "name")), "it lists a model twice")
    numbers, users = ({model["number"] for model in some} for some in (models, plan.get("users", ())))
    for lane in state.lanes.values():
        require(lane.number in numbers, f"it drops the model {lane.name!r}")
    for model in models:
        name, spec, is_also = model["name"], state.model_of(model["spec_sha256"]), model in plan.get("also", ())
        if model in plan["models"] and not is_also:
            fits = (spec.provider is None) == (model["prompt"] is None)
        else:
            fits = spec.provider and model["prompt"] is None and not spec.agent and (is_also or spec.max_steps == 1)
        is_its_own = fits and (spec.name, spec.for_agents) == (name, is_also)
        require(is_its_own, f"the settings that it gives {name!r} are another model's")
        require(name.endswith(axes_suffix(axes_of(model))), f"the axes that it gives {name!r} are another model's")
        has_its_user = model["user"] in users and spec.user_stop if "user" in model else not spec.user_stop
        require(has_its_user, f"it gives {name!r} no simulated user though it needs one, or the reverse")
        lane = state.lanes.get(model["number"])
        if lane and is_frozen(lane):
            is_same = (lane.name, state.model(lane).request_settings()) == (name, spec.request_settings())
            is_same = is_same and state.model(lane).loaded_files() == spec.loaded_files()
            is_same = is_same and lane.user_lane == model.get("user")
            require(is_same, f"it changes the name or settings of {lane.name!r}, which has answers or open calls")


def _check_cases(state: RunState, plan: Plan, old: Plan | None) -> set[str]:
    """Returns what has changed in the cases that have an answer."""
    checked = set(old["pages"] if old else ())
    prompts = {model["number"]: model["prompt"] for model in plan["models"]}
    same_prompts = old and all(prompts[model["number"]] == model["prompt"] for model in old["models"])
    specs = ((each["prompt"], state.model_of(each["spec_sha256"])) for each in plan["models"])
    unbounded = {index for index, spec in specs if index is not None and not spec.image_tokens}
    ids: set[str] = set()
    changed: set[str] = set()
    dataset = hashlib.sha256()
    for sha256 in plan["pages"]:
        page: list[PlannedCase] = _page(state, sha256)
        for case in page:
            require(case["id"] not in ids, f"it lists the case {case['id']!r} twice")
            ids.add(case["id"])
            is_bounded = not any("images" in case["prompts"][index] for index in unbounded)
            require(is_bounded, f"it reserves nothing for the images of the case {case['id']!r}")
            dataset.update(f"{case['case_sha256']}\n".encode())
        for cases in chunks(page, _CASES_AT_ONCE):
            if sha256 not in checked:
                _check_against_blobs(state, cases)
            if old and not (same_prompts and sha256 in checked):
                changed |= _check_against_jobs(state, cases, prompts, old["repeats"])
    for case in (case for sha256 in checked.difference(plan["pages"]) for case in _page(state, sha256)):
        require(case["id"] in ids, f"it drops the case {case['id']!r}")
    require(len(ids) == plan["cases"], f"it counts {plan['cases']} cases, but lists {len(ids)}")
    require(dataset.hexdigest() == plan["dataset_sha256"], "its dataset hash is not that of its cases")
    return changed


def _page(state: RunState, sha256: str) -> list[PlannedCase]:
    return orjson.loads(state.read_blobs([sha256])[sha256])


def _check_against_blobs(state: RunState, cases: list[PlannedCase]) -> None:
    blobs = state.read_blobs(
        sha256
        for case in cases
        for sha256 in (case["case_sha256"], case["expected_sha256"], *(each["sha256"] for each in case["prompts"]))
    )
    for case in cases:
        stored, expected = Case.from_bytes(blobs[case["case_sha256"]]), exact_json.loads(blobs[case["expected_sha256"]])
        is_its_own = stored.id == case["id"] and exact_json.dumps(stored.expected) == exact_json.dumps(expected)
        require(is_its_own, f"the case {case['id']!r} is stored with another id or expected answer")
        sizes_hold = all(len(blobs[each["sha256"]]) == each["bytes"] for each in case["prompts"])
        require(sizes_hold, f"it misstates the size of a prompt of the case {case['id']!r}")
        for each in case["prompts"]:
            parts = images_in(exact_json.loads(blob)) if b'"image"' in (blob := blobs[each["sha256"]]) else []
            is_listed = [part["sha256"] for part in parts] == each.get("images", [])
            require(is_listed, f"it misstates the images of the case {case['id']!r}")
            named = setting_in(exact_json.loads(blob), STATE_ROLE) if b'"state"' in blob else None
            is_listed = [*(named or {}).values()] == each.get("state", [])
            require(is_listed, f"it misstates the first state of the case {case['id']!r}")


def _check_against_jobs(
    state: RunState, cases: list[PlannedCase], prompts: dict[int, int | None], repeats: int
) -> set[str]:
    rows = cases_by_id(state, (case["id"] for case in cases))
    known = {rows[case["id"]].number: (case, rows[case["id"]]) for case in cases if case["id"] in rows}
    changed = set()
    for lane, repeat in product(filter(is_frozen, state.tested.values()), range(1, repeats + 1)):
        index = prompts[lane.number]
        for job in state.sql.among(Job, state.run.id, "number", (job_number(lane.number, repeat, n) for n in known)):
            case, row = known[case_of(job.number)]
            is_same = job.prompt == (None if index is None else case["prompts"][index]["sha256"])
            require(
                is_same or (job.outcome in (PENDING, SKIPPED) and not is_started(job)),
                f"it changes what {lane.name!r} was asked in the case {row.id!r}",
            )
            if job.outcome in ANSWERS and row.sha256 != case["case_sha256"]:
                changed.add(_FIELDS if row.expected_sha256 == case["expected_sha256"] else _KEY)
    return changed


def _check_views(state: RunState, plan: Plan, in_cases: set[str]) -> None:
    views, models = plan["views"], [model["name"] for model in plan["models"]]
    require(all(_are_distinct(view[key] for view in views) for key in ("number", "name")), "it lists a view twice")
    is_late = any(count_jobs(lane, ANSWERS) for lane in state.lanes.values())
    in_force, used = {view.name: view for view in state.views}, {view.number for view in all_views(state)}
    for position, view in enumerate(views):
        name, spec = view["name"], GraderSpec.model_validate_json(state.blob(view["spec_sha256"]))
        is_its_own = (spec.name, spec.code_sha256) == (name, view["source_sha256"])
        require(is_its_own, f"the settings or code that it gives the view {name!r} are another view's")
        rules = spec.rules_by_part
        require(all(map(le, rules, newest_rules(spec))), f"the view {name!r} needs a newer gridledger's rules")
        has_its_judges = {each.judge for each in spec.leaves if each.type in JUDGED} == {*range(len(judges_in(view)))}
        require(has_its_judges, f"the view {name!r} has a judge but needs none, or the reverse")
        require({each.against for each in spec.leaves} <= {None, *models}, f"the view {name!r} compares with no model")
        old = in_force.get(name)
        changes = _view_changes(state, old, spec, in_cases) if old else ["added"]
        if old and judges_of(old) != judges_in(view):
            changes.append("judge")
        if old and is_late and not changes and position == 0 and old.position != 0:
            changes = ["primary"]
        earlier = state.grader(old).rules_by_part if old else rules
        is_corrected = rules != earlier and not changes
        require(changes or all(map(le, earlier, rules)), f"it takes the view {name!r} back to older rules")
        if view["number"] not in used and not is_corrected:
            require(view["post_hoc"] == is_late, f"it misstates whether the view {name!r} is post hoc")
            is_told = not is_late or all(change in (view["change"] or "") for change in changes)
            require(is_told, f"it does not say what changed in the view {name!r}: {', '.join(changes)}")
            continue
        if is_corrected:
            require(view["number"] not in used, f"it mixes two versions of the rules in the view {name!r}")
        else:
            require(old and old.number == view["number"], f"it gives the view {name!r} the grades of another")
        require(not changes, f"it passes off the view {name!r} as unchanged, despite: {', '.join(changes)}")
        history = old and (bool(old.post_hoc), old.change, old.note)
        is_kept = history == (view["post_hoc"], view["change"], view["note"])
        require(is_kept, f"it rewrites whether or why the view {name!r} is post hoc")


def _view_changes(state: RunState, old: ViewRow, spec: GraderSpec, in_cases: set[str]) -> list[str]:
    """All that could give a stored answer another grade, in the words that a view's `change` uses."""
    was = state.grader(old)
    differs = {
        "settings": was.settings() != spec.settings(),
        "code": (was.user_code_sha256, was.code_imports) != (spec.user_code_sha256, spec.code_imports)
        or was.code_loads not in ({}, spec.code_loads)
        or was.members_code != spec.members_code,
        _KEY: _KEY in in_cases,
        _FIELDS: in_cases == {_FIELDS} and reads_fields(spec),
    }
    return [change for change, holds in differs.items() if holds]
