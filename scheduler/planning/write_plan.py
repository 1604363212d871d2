"""Writes a draft into the ledger: as a new run's plan, or as an amendment to the run of its name."""

from importlib.metadata import version
from typing import Any

from ...common.usd import to_pico, usd_text
from ...config.specs import GraderSpec
from ...grading.check_graders import View, reads_fields
from ...ledger.apply_entry import append
from ...ledger.books import Books
from ...ledger.chain import FORMAT, canonical, storable
from ...ledger.liveness import worker_leases
from ...ledger.plan_format import Plan, PlannedModel, PlannedView
from ...ledger.queries.job_records import all_views
from ...ledger.receipt import FAILURES
from ...ledger.tables import ViewRow
from ...ledger.writes import run_control
from ...worker.reservation import cap_counts_toward_tpm
from .compare_with_run import Differences, find_differences, has_answers
from .draft import Draft, DraftModel, Page


def write_plan(books: Books, draft: Draft, budget_pico: int | None, pilot: int | None) -> list[str]:
    """Returns what was amended. A grid that changes nothing appends nothing."""
    grid, is_new = draft.grid, books.run.size == 0
    found = Differences(lanes=list(range(1, len(draft.models) + 1))) if is_new else find_differences(books, draft)
    found.raise_if_refused(books.run.name)
    old = None if is_new else books.plan()
    stored_pages = set(old["pages"] if old else ())
    plan = Plan(
        name=books.run.name,
        grid_name=storable(grid.source_name),
        grid_sha256=books.put_blob(grid.source),
        grid_budget_usd=usd_text(to_pico(grid.budget)),
        dataset_sha256=draft.dataset_sha256,
        cases=draft.cases,
        pages=[store_page(books, page, stored_pages) for page in draft.pages()],
        repeats=grid.repeats,
        pilot=pilot if pilot is not None and pilot < draft.cases else None,
        breakdown=grid.breakdown,
        cluster_by=grid.cluster_by,
        on_failure=grid.on_failure,
        models=[_plan_model(books, number, model) for number, model in zip(found.lanes, draft.models, strict=True)],
        views=plan_views(books, draft.views, found, None),
    )
    if old is None:
        budget = to_pico(grid.budget) if budget_pico is None else budget_pico
        _append_plan(books, "plan", plan, budget, {"run": books.run.name, "format": FORMAT})
        return []
    if budget_pico is None:
        # A finished run that is merely run again keeps the budget that `resume --budget` gave it.
        budget_pico = books.run.budget_pico if plan == old and not run_control.has_work(books) else to_pico(grid.budget)
    changes = amend(books, old, plan, budget_pico, found.changes)
    if found.corrected:
        run_control.reask(
            books, FAILURES, {worker.id for worker in worker_leases.live(books.sql, books.now)}, found.corrected
        )
    return changes


def amend(books: Books, old: Plan, plan: Plan, budget_pico: int, changes: list[str]) -> list[str]:
    if budget_pico != books.run.budget_pico:
        changes.append(f"the budget was US$ {usd_text(books.run.budget_pico)}, now US$ {usd_text(budget_pico)}")
    if plan == old:
        run_control.set_budget(books, budget_pico)
        return changes
    if plan["pilot"] != old["pilot"]:
        changes.append(f"a pilot of {plan['pilot']} cases" if plan["pilot"] else "the pilot is widened to every case")
    changes += [f"{key} changed" for key in ("breakdown", "cluster_by", "on_failure") if plan[key] != old[key]]
    if plan["cases"] == old["cases"] and plan["pages"] != old["pages"]:
        changes.append("cases or their prompts changed")
    _append_plan(books, "amend", plan, budget_pico, {"changes": [storable(change) for change in changes]})
    return changes


def _append_plan(books: Books, kind: str, plan: Plan, budget_pico: int, more: dict[str, Any]) -> None:
    data = {"plan_sha256": books.put_blob(canonical(plan)), "budget_usd": usd_text(budget_pico)}
    append(books, kind, data | more | {"gridledger": version("gridledger")})


def store_page(books: Books, page: Page, stored: set[str]) -> str:
    sha256 = books.put_blob(canonical(page.cases))
    if sha256 not in stored:
        books.put_blobs(page.blobs)
    books.flush()
    return sha256


def _plan_model(books: Books, number: int, model: DraftModel) -> PlannedModel:
    return PlannedModel(
        number=number,
        name=model.spec.name,
        spec_sha256=books.put_blob(model.spec.model_dump_json().encode()),
        prompt=model.prompt,
        reserve_base_usd=usd_text(model.reserve_base_pico),
        reserve_per_byte_usd=usd_text(model.reserve_per_byte_pico),
        cap_counts_toward_tpm=model.prompt is not None and cap_counts_toward_tpm(model.spec),
    )


def plan_views(books: Books, views: list[View], found: Differences, note: str | None) -> list[PlannedView]:
    """A view keeps its number, and so its grades, until its settings, code or answer key change."""
    is_post_hoc = any(map(has_answers, books.lanes.values()))
    current = {view.name: view for view in books.views}
    last_number = max((view.number for view in all_views(books)), default=0)
    planned = []
    for position, view in enumerate(views):
        old = current.pop(view.spec.name, None)
        change = "added" if old is None else _view_change(books.grader(old), view.spec, found)
        if old is not None and not change and position == 0 and old.position != 0 and is_post_hoc:
            change = "made the primary view"
        if old is None or change:
            last_number += 1
            old = ViewRow(number=last_number, post_hoc=is_post_hoc, change=change if is_post_hoc else None, note=note)
            if books.run.size:
                found.changes.append(f"view {view.spec.name}: {change}{' (post hoc)' * is_post_hoc}")
        planned.append(
            PlannedView(
                number=old.number,
                name=view.spec.name,
                spec_sha256=books.put_blob(view.spec.model_dump_json().encode()),
                source_sha256=None if view.source is None else books.put_blob(view.source),
                post_hoc=bool(old.post_hoc),
                change=old.change,
                note=old.note,
            )
        )
    found.changes += [f"view {name}: removed" for name in current]
    return planned


def _view_change(old: GraderSpec, new: GraderSpec, found: Differences) -> str:
    unimportant = {"code_path", "code_sha256", "timeout"}
    changed = {
        "settings": old.model_dump(exclude=unimportant) != new.model_dump(exclude=unimportant),
        "code": old.code_sha256 != new.code_sha256,
        "answer key": found.key_changed,
        "case fields": found.fields_changed and not found.key_changed and reads_fields(new),
    }
    what = " and ".join(name for name, differs in changed.items() if differs)
    return what and f"{what} changed"
