"""A plan's views. One keeps its number, and so its grades, until something that decides them changes."""

from collections.abc import Collection

from ...config.specs import GraderSpec
from ...grading import registry
from ...ledger.lane_counts import count_jobs
from ...ledger.plan_format import PlannedView, rules_corrected
from ...ledger.queries.job_records import all_views
from ...ledger.receipt import ANSWERS
from ...ledger.run_state import RunState
from ...ledger.tables import ViewRow
from ...ledger.view_judges import judges_of
from ...ledger.writes import plans
from .compare_with_run import Differences
from .compiled_grid import CompiledGrid


def plan_views(
    state: RunState,
    compiled: CompiledGrid,
    found: Differences,
    note: str | None = None,
    *,
    is_regrade: bool = False,
    stale: Collection[str] = (),
) -> list[PlannedView]:
    """An unchanged view keeps its rules too: see `correct_rules`. The `stale` ones start afresh though unchanged."""
    is_post_hoc = any(count_jobs(lane, ANSWERS) for lane in state.tested.values())
    current = {view.name: view for view in state.views}
    last_number = _last_number(state)
    planned = []
    for position, view in enumerate(compiled.views):
        old, spec = current.pop(view.spec.name, None), view.spec
        judges = [found.judges[index] for index in compiled.judges_of.get(spec.name, ())]
        change = _view_change(state.grader(old), spec, judges_of(old) != judges, found, is_regrade) if old else "added"
        if old is not None and not change and position == 0 and old.position != 0 and is_post_hoc:
            change = "made the primary view"
        if not change and spec.name in stale:
            change = "its grader now gives other grades"
        if old is None or change:
            last_number += 1
            old = ViewRow(number=last_number, post_hoc=is_post_hoc, change=change if is_post_hoc else None, note=note)
            if state.run.size:
                found.changes.append(f"view {spec.name}: {change}{' (post hoc)' if is_post_hoc else ''}")
            if view.source is not None:
                state.put_blob(view.source)
        else:
            spec = _as_recorded(spec, state.grader(old))
        planned.append(
            PlannedView(
                number=old.number,
                name=spec.name,
                spec_sha256=state.put_blob(spec.model_dump_json().encode()),
                source_sha256=spec.code_sha256,
                post_hoc=bool(old.post_hoc),
                change=old.change,
                note=old.note,
            )
        )
        if judges:
            planned[-1]["judge"] = judges[0]
        if judges[1:]:
            planned[-1]["more_judges"] = judges[1:]
    found.changes += [f"view {name}: removed" for name in current]
    return planned


def _as_recorded(spec: GraderSpec, was: GraderSpec) -> GraderSpec:
    """An unchanged view keeps what its release recorded, so that its plan stays the same."""
    parts = tuple(
        part.model_copy(update={"code_sha256": old.code_sha256, "code_loads": old.code_loads})
        for part, old in zip(spec.parts, was.parts, strict=True)
    )
    kept = {name: getattr(was, name) for name in ("code_sha256", "code_imports", "code_loads")}
    return spec.model_copy(update={**kept, "parts": parts}).with_rules(was.rules_by_part)


def correct_rules(state: RunState) -> list[str]:
    """Before more is graded, a view under older rules starts afresh. The user chose nothing, so it is not post hoc."""
    plan, changes = state.plan(), []
    for planned, view in zip(plan["views"], state.views, strict=True):
        spec = state.grader(view)
        if registry.is_outdated(spec):
            changes.append(rules_corrected(view.name))
            planned["number"] = _last_number(state) + len(changes)
            corrected = spec.with_rules(registry.newest_rules(spec))
            planned["spec_sha256"] = state.put_blob(corrected.model_dump_json().encode())
    return plans.amend(state, plan, state.run.budget_pico, changes) if changes else []


def _last_number(state: RunState) -> int:
    return max((view.number for view in all_views(state)), default=0)


def _shows_another_prompt(old: GraderSpec, new: GraderSpec) -> bool:
    """To its judge, with the imported answers that it has graded."""
    pairs = zip(old.leaves, new.leaves, strict=False)
    return any(was.shown and was.shown.imported and was.shown != now.shown for was, now in pairs)


def _view_change(old: GraderSpec, new: GraderSpec, has_new_judge: bool, found: Differences, is_regrade: bool) -> str:
    # The first release hashed no imports. They may have changed since, which `regrade` supposes and `run` does not.
    are_imports_compared = bool(old.code_imports) or is_regrade
    has_new_imports = are_imports_compared and old.code_imports != new.code_imports
    has_new_loads = bool(old.code_loads) and old.code_loads != new.code_loads  # older plans have none
    has_new_files = has_new_imports or has_new_loads or old.members_code != new.members_code
    changed = {
        "settings": old.settings() != new.settings() or _shows_another_prompt(old, new),
        "code": old.user_code_sha256 != new.user_code_sha256 or has_new_files,
        "judge": has_new_judge,
        "answer key": found.key_changed,
        "case fields": found.fields_changed and not found.key_changed and registry.reads_fields(new),
    }
    what = " and ".join(name for name, differs in changed.items() if differs)
    return what and f"{what} changed"
