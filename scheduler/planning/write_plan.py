"""Writes a draft into the ledger: as a new run's plan, or as an amendment to the run of its name."""

from ...common.usd import to_pico, usd_text
from ...config.specs import GraderSpec
from ...grading.check_graders import View, reads_fields
from ...ledger.books import Books
from ...ledger.chain import canonical, storable
from ...ledger.lane_counts import count_jobs, has_work
from ...ledger.liveness import worker_leases
from ...ledger.plan_format import Plan, PlannedModel, PlannedView
from ...ledger.queries.job_records import all_views
from ...ledger.receipt import ANSWERS, FAILURES
from ...ledger.tables import ViewRow
from ...ledger.writes import plans, run_control
from ...worker.reservation import cap_counts_toward_tpm
from .compare_with_run import Differences, find_differences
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
        plans.append_plan(books, plan, to_pico(grid.budget) if budget_pico is None else budget_pico)
        return []
    if budget_pico is None:
        # A finished run that is merely run again keeps the budget that `resume --budget` gave it.
        budget_pico = books.run.budget_pico if plan == old and not has_work(books) else to_pico(grid.budget)
    changes = plans.amend(books, plan, budget_pico, found.changes)
    if found.corrected:
        run_control.reask(books, FAILURES, worker_leases.live_ids(books), found.corrected)
    return changes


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
    is_post_hoc = any(count_jobs(lane, ANSWERS) for lane in books.lanes.values())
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
