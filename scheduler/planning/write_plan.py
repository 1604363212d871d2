"""Writes a compiled grid into the ledger: as a new run's plan, or as an amendment to the run of its name."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...common.usd import to_pico, usd_text
from ...config.settings import cells_folder
from ...config.specs import GraderSpec, ModelSpec
from ...ledger.chain import digest, storable
from ...ledger.lane_counts import has_work
from ...ledger.liveness import worker_leases
from ...ledger.plan_format import GateTerms, Plan, is_evenly_chosen
from ...ledger.receipt import FAILURES, Result
from ...ledger.run_state import RunState
from ...ledger.writes import plans, run_control
from .case_pages import Page
from .compiled_grid import CompiledGrid
from .other_lanes import match_lanes, plan_also, planned_lanes
from .pilot import pilot_indexes
from .pricing import planned_lane
from .shared_starts import keep_shared_starts
from .until import plan_until
from .views import plan_views


def write_plan(
    state: RunState,
    compiled: CompiledGrid,
    budget_pico: int | None,
    pilot: int | None,
    reused: RunState | None = None,
    series: str | None = None,
    gate: GateTerms | None = None,
) -> list[str]:
    """Returns what was amended. A grid that changes nothing appends nothing."""
    grid, found = compiled.grid, match_lanes(state, compiled)
    old = state.plan() if state.run.size else None
    stored_pages = set(old["pages"] if old else ())
    plan = Plan(
        name=state.run.name,
        grid_name=storable(grid.source_name),
        grid_sha256=state.put_blob(grid.source),
        grid_budget_usd=usd_text(to_pico(grid.budget)),
        dataset_sha256=compiled.dataset_sha256,
        cases=compiled.cases,
        pages=[store_page(state, page, stored_pages) for page in compiled.pages()],
        repeats=grid.repeats,
        pilot=compiled.pilot(pilot),
        breakdown=grid.breakdown,
        cluster_by=grid.cluster_by,
        on_failure=grid.on_failure,
        models=[],
        views=plan_views(state, compiled, found),
    )
    for number, entry, model in zip(found.lanes, grid.models, compiled.models, strict=True):
        plan["models"].append(planned := planned_lane(state, number, model.priced, model.prompt))
        if entry.axes:
            planned["axes"] = [[name, value] for name, value in entry.axes.items()]
        if model.user is not None:
            planned["user"] = found.users[model.user]
    if users := planned_lanes(state, state.users.values(), found.users, compiled.users):
        plan["users"] = users
    indexes = pilot_indexes(compiled, pilot, state if old else reused)
    if indexes and not all(is_evenly_chosen(index, compiled.cases, pilot) for index in indexes):
        plan["pilot_indexes"] = indexes
    if until := plan_until(state, grid, gate, plan):
        plan["until"] = until
    if grid.aggregate:
        plan["aggregate"] = grid.aggregate
    if grid.sources:
        plan["sources"] = [dict(source) for source in grid.sources]
    if judges := planned_lanes(state, state.judges.values(), found.judges, compiled.judges):
        plan["judges"] = judges
    if also := plan_also(state, compiled.also):
        plan["also"] = also
    keep_code_files(state, compiled, plan, old.get("code_files", []) if old else [])
    keep_shared_starts(state, compiled, plan, old, [*found.lanes, *found.judges], indexes)
    if old is None:
        budget_pico = to_pico(grid.budget) if budget_pico is None else budget_pico
        plans.append_plan(state, plan, budget_pico, series or state.run.name)
        return []
    if budget_pico is None:
        # A finished run that is merely run again keeps the budget that `resume --budget` gave it.
        budget_pico = state.run.budget_pico if plan == old and not has_work(state) else to_pico(grid.budget)
    changes = plans.amend(state, plan, budget_pico, found.changes)
    if found.corrected:
        run_control.reask(state, FAILURES, worker_leases.live_ids(state), found.corrected)
    if found.corrected_users:
        run_control.reask(state, [Result.USER_FAILED], worker_leases.live_ids(state), found.corrected_users)
    if found.corrected_judges:
        run_control.reask_judges(state, worker_leases.live_ids(state), found.corrected_judges)
    return changes


def store_page(state: RunState, page: Page, stored: set[str]) -> str:
    sha256 = state.put_blob(page.to_bytes())
    if sha256 not in stored:
        bases = {each["sha256"]: case["case_sha256"] for case in page.cases for each in case["prompts"]}
        state.put_blobs(page.blobs, bases | page.bases)
    state.flush()
    return sha256


def keep_code_files(state: RunState, compiled: CompiledGrid, plan: Plan, kept: list[str]) -> None:
    """Stores the source of tools, of notebooks' functions, and of what graders and tools import. None is ever run.

    A `function` in a file is only hashed: it is a whole application, which may hold its own secrets.
    `kept` are the files of the plan before this one.
    """
    for view in compiled.views:
        compiled.grid.keys.check_file(view.spec.code_path or view.spec.name, view.source)
    hashes = dict.fromkeys(kept)
    for path, sha256 in _named(state, plan):
        with suppress(OSError):
            if sha256 not in hashes and digest(source := path.read_bytes()) == sha256:
                compiled.grid.keys.check_file(str(path), source)
                hashes[state.put_blob(source)] = None
    if hashes:
        plan["code_files"] = list(hashes)


def _named(state: RunState, plan: Plan) -> Iterator[tuple[Path, str]]:
    models = [ModelSpec.model_validate_json(state.blob(each["spec_sha256"])) for each in plan["models"]]
    views = [GraderSpec.model_validate_json(state.blob(each["spec_sha256"])) for each in plan["views"]]
    members = [leaf for view in views for part in view.parts or [view] if part.members for leaf in part.leaves]
    yield from ((Path(each.code_path), each.code_sha256) for each in members if each.code_path and each.code_sha256)
    tools = [tool for model in models for tool in model.functions]
    for spec in (*tools, *(part for view in views for part in view.leaves)):
        if spec.code_path:
            files = spec.code_imports | spec.code_loads
            yield from ((Path(spec.code_path).parent / name, sha256) for name, sha256 in files.items())
    yield from ((Path(tool.code_path), tool.code_sha256) for tool in tools if tool.code_path and tool.code_sha256)
    functions = [(Path(model.code.path), model.code.sha256) for model in models if model.code]
    yield from ((path, sha256) for path, sha256 in functions if path.is_relative_to(cells_folder()))
