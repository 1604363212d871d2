"""`regrade`: grades stored answers with a grid's present graders and answer key. It makes no call, and runs no tool."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain

import orjson

from ...common import exact_json
from ...common.commands import Commands
from ...common.display_text import counted
from ...common.errors import InputError
from ...common.usd import rounded_up, usd_text
from ...config.case import Case
from ...config.grid.aggregates import answers_needed
from ...config.settings import read_environment
from ...grading import registry
from ...grading.grade_task import Grading
from ...grading.grader_process import GraderProcess
from ...ledger import forecast
from ...ledger.chain import digest, storable
from ...ledger.job_flow import Action
from ...ledger.lane_counts import has_calls_left
from ...ledger.plan_format import Plan, PlannedCase
from ...ledger.queries.due_work import jobs_due
from ...ledger.queries.job_records import cases_by_id, pages_by_case, pages_by_model
from ...ledger.receipt import ANSWERS
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ...ledger.store import Ledger
from ...ledger.tables import CaseRow, GradeRow, Job, ViewRow
from ...ledger.writes import grades, plans, run_control
from ...ledger.writes.decisions import decide
from ...ledger.writes.grades import GradeResult, JudgeRequest
from ..planning.case_pages import Page
from ..planning.compare_with_run import Differences, missing_cases
from ..planning.compiled_grid import CompiledGrid
from ..planning.earlier_run import EarlierRun
from ..planning.given_grid import GridSource, load_given
from ..planning.other_lanes import match_judges, planned_lanes
from ..planning.read_grid import earlier_run_named
from ..planning.shared_starts import keep_shared_starts
from ..planning.views import correct_rules, plan_views
from ..planning.write_plan import keep_code_files, store_page
from .grade_afresh import graded_afresh, reads_the_same
from .lock_and_recover import Notify, lock_and_recover

_ANSWERS_AT_ONCE = 200


@contextmanager
def graders_of(
    source: GridSource, db: str | None = None, run: str | None = None, earlier: EarlierRun | None = None
) -> Iterator[tuple[CompiledGrid, dict[str, str]]]:
    """Its judges keep the prices that were looked up for that run. With no `db`, they are not looked at."""
    env = read_environment()
    grid, _ = load_given(source, env, db, lambda name: run or name, asks=False)
    if not grid.graders:
        raise InputError(f"{grid.source_name} has no `graders`. Add one to grade the answers with.")
    earlier = earlier_run_named(db, run or grid.name) if db else earlier
    with CompiledGrid(grid, env, earlier.frozen if db and earlier else None, earlier, asks=False) as compiled:
        yield compiled, env


def regrade_run(db: str, source: GridSource, name: str | None, note: str | None, notify: Notify) -> str:
    """The grid's models, prompts and budget play no part."""
    with graders_of(source, db, name) as (compiled, env), Ledger(db) as ledger:
        name = ledger.find(name or compiled.grid.name).name
        with lock_and_recover(ledger, name, "embedded", env, notify):
            new_process, note = partial(GraderProcess, env, compiled.grid.key_variables()), note and storable(note)
            with ledger.write(name, patient=True) as state:
                changes = _amend_grading(state, compiled, note) + correct_rules(state)
                grades.retry_failed(state, note)
            with ledger.read(name) as state, closing(new_process()) as graders:
                stale = [view.name for view in state.views if _grades_otherwise(state, graders, view)]
            with ledger.write(name, patient=True) as state:
                changes += _amend_grading(state, compiled, note, stale) if stale else []
                due = state.answers_to_grade()
            for change in changes:
                notify(f"Amended: {change}.")
            notify(f"Grading {counted(due, 'answer')}." if due else "These graders have already scored every answer.")
            _grade_all(ledger, name, new_process)
            with ledger.read(name) as state:
                waiting = forecast.worst_of_waiting_judges(state)
                calls = sum(state.grader(view).judge_calls.total() for view in state.views)
            if waiting.jobs:
                notify(
                    f"Ungraded until a judge is called: {counted(waiting.jobs, 'answer')}. `regrade` never pays. "
                    f"`{Commands(name).resume()}` will, at most US$ {rounded_up(usd_text(waiting.total_pico))}"
                    f"{' for the first verdict that each waits for' if calls > 1 else ''}."
                )
    return name


def _grades_otherwise(state: RunState, graders: GraderProcess, view: ViewRow) -> bool:
    """Users' code may read anything, such as a file of labels, so only running it shows that its grades still hold."""
    spec = state.grader(view)
    for page in () if all(map(registry.is_ours, spec.types)) else pages_by_model(state):
        for some in chunks(page, _ANSWERS_AT_ONCE):
            if not all(_is_same(grade, now) for _, grade, now in graded_afresh(state, graders, view, spec, some)):
                return True
        state.clear_cache()
    return False


def _is_same(grade: GradeRow, now: GradeResult | JudgeRequest) -> bool:
    if isinstance(now, JudgeRequest):
        return False
    fresh = now.score, now.valid, storable(now.reason), now.detail and digest(now.detail)
    return (grade.score, grade.valid, grade.reason or "", grade.detail_sha256) == fresh and reads_the_same(grade, now)


def _amend_grading(state: RunState, compiled: CompiledGrid, note: str | None, stale: Collection[str] = ()) -> list[str]:
    old, found, grid = state.plan(), Differences(), compiled.grid
    revised, known = _revised_cases(state, compiled, found)
    if known < old["cases"]:
        raise InputError(
            f"The grid no longer has {missing_cases(state, compiled)}. Every planned case needs its answer key."
        )
    pages, dataset = [], bytearray()
    for sha256 in old["pages"]:
        cases: list[PlannedCase] = orjson.loads(state.blob(sha256))
        for case in cases:
            case["case_sha256"], case["expected_sha256"] = revised.get(
                case["id"], (case["case_sha256"], case["expected_sha256"])
            )
            dataset += case["case_sha256"].encode() + b"\n"
        pages.append(store_page(state, Page(cases), set()))
    plan = Plan(**old)
    match_judges(state, compiled, found)
    if judges := planned_lanes(state, state.judges.values(), found.judges, compiled.judges):
        plan["judges"] = judges
    plan.update(
        pages=pages,
        dataset_sha256=digest(bytes(dataset)),
        views=plan_views(state, compiled, found, note, is_regrade=True, stale=stale),
        breakdown=grid.breakdown,
        cluster_by=grid.cluster_by,
        on_failure=grid.on_failure,
    )
    keep_code_files(state, compiled, plan, old.get("code_files", []))
    plan.pop("aggregate", None)
    if aggregate := [name for name in grid.aggregate if answers_needed(name) <= old["repeats"]]:
        plan["aggregate"] = aggregate
    if plan["views"] != old["views"]:
        keep_shared_starts(state, compiled, plan, old, found.judges, None)
    if plan != old:
        plan.update(grid_name=storable(grid.source_name), grid_sha256=state.put_blob(grid.source))
    return plans.amend(state, plan, state.run.budget_pico, found.changes)


def _revised_cases(
    state: RunState, compiled: CompiledGrid, found: Differences
) -> tuple[dict[str, tuple[str, str]], int]:
    """The new hashes of the planned cases that have changed, and how many planned cases the grid has."""
    revised, known = {}, 0
    for page in compiled.pages():
        cases = {case["id"]: case for case in page.cases}
        rows = cases_by_id(state, cases).values()
        known += len(rows)
        changed = sorted(row.number for row in rows if row.sha256 != cases[row.id]["case_sha256"])
        for records in chain.from_iterable(pages_by_case(state, changed)):
            row, jobs = records[0].case, [record.job for record in records]
            case = cases[row.id]
            revised[row.id] = hashes = case["case_sha256"], case["expected_sha256"]
            state.put_blobs({sha256: page.blobs[sha256] for sha256 in hashes})
            _refuse_another_question(state, row, case, page, jobs)
            if any(job.outcome in ANSWERS for job in jobs):
                found.fields_changed = True
                found.key_changed |= row.expected_sha256 != case["expected_sha256"]
        state.flush()
    return revised, known


def _refuse_another_question(state: RunState, row: CaseRow, case: PlannedCase, page: Page, jobs: list[Job]) -> None:
    """As when a row is inserted among cases that have no ids, and every later one meets its neighbour's key."""
    old, new = Case.from_bytes(state.blob(row.sha256)), Case.from_bytes(page.blobs[case["case_sha256"]])
    prompts = {None, *(prompt["sha256"] for prompt in case["prompts"])}
    if old.fields != new.fields and any(_as_rendered(state, job) not in prompts for job in jobs):
        raise InputError(
            f"Case {row.id!r} is no longer the question that was planned, so its key cannot grade those answers. "
            "Restore the cases and the prompt, changing only expected answers and fields that no prompt shows."
        )


def _as_rendered(state: RunState, job: Job) -> str | None:
    """The hash of its prompt without its first state, which only the user's code could make again."""
    if job.prompt is None or not state.model(state.lane(job.number)).has_state:
        return job.prompt
    return digest(exact_json.dump_bytes(exact_json.loads(state.blob(job.prompt))[:-1]))


def _grade_all(ledger: Ledger, name: str, new_process: Callable[[], GraderProcess]) -> None:
    def write(run: str, operation: Callable[[RunState], object]) -> None:
        with ledger.write(run) as state:
            operation(state)

    with closing(Grading(ledger, write, new_process)) as grading:
        while True:
            with ledger.read(name) as state:
                jobs = list(jobs_due(state, Action.GRADE, most=_ANSWERS_AT_ONCE))
            if not jobs:
                break
            list(grading.work(name, jobs))  # not `task`, which would pass over an outage
    with ledger.write(name) as state:
        decide(state)
        if not any(map(has_calls_left, state.lanes.values())):
            run_control.conclude(state, ("planned", "stopped", "complete"))
