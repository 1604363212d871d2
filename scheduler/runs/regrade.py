"""Grades stored answers with a grid's present graders and answer key: for the record, or to check it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

import orjson

from ...common.display_text import counted
from ...common.errors import InputError
from ...common.exact_json import decode_text
from ...common.secrets import without_secrets
from ...config.case import Case
from ...config.grid.load import load_grid
from ...config.settings import read_environment
from ...config.specs import key_variables
from ...grading.grade_task import Grading
from ...grading.sandbox.parent import Sandbox, Work
from ...ledger.apply_entry import append
from ...ledger.audit.open_run_or_bundle import read_source
from ...ledger.audit.verify import Verification, verify
from ...ledger.books import Books
from ...ledger.chain import Checkpoint, digest, storable
from ...ledger.job_numbers import Stage, job_number
from ...ledger.plan_format import Plan, PlannedCase
from ...ledger.queries.due_work import numbers_at
from ...ledger.queries.job_records import JobRecord, cases_by_id, records
from ...ledger.receipt import ANSWERS, Result
from ...ledger.storage.row_io import chunks
from ...ledger.store import Ledger
from ...ledger.tables import CaseRow, Job
from ...ledger.writes import run_control
from ..planning.compare_with_run import Differences, missing_cases
from ..planning.draft import Draft, Page
from ..planning.write_plan import amend, plan_views, store_page
from .lock_and_recover import Notify, lock_and_recover
from .run_and_resume import GridSource

_ANSWERS_A_STEP = 200


@contextmanager
def _graders_of(source: GridSource) -> Iterator[tuple[Draft, dict[str, str]]]:
    env = read_environment()
    grid = load_grid(source, env)
    if not grid.graders:
        raise InputError(f"{grid.source_name} has no `graders`. Add one to grade the answers with.")
    variables = key_variables(model.spec for model in grid.models)
    with Draft(grid, env, {}, asks=False) as draft:
        yield draft, without_secrets(env, variables)


def regrade_run(db: str, source: GridSource, name: str | None, note: str | None, notify: Notify) -> str:
    """The grid's models, prompts and budget play no part, and no provider is called."""
    with _graders_of(source) as (draft, env), Ledger(db) as ledger:
        name = ledger.find(name or draft.grid.name).name
        with lock_and_recover(ledger, name, "embedded", env, notify):
            with ledger.write(name, patient=True) as books:
                changes = _amend_grading(books, draft, note and storable(note))
                if note or any(lane.grader_failed for lane in books.lanes.values()):
                    append(books, "regrade", {"note": note and storable(note)})
                due = run_control.answers_to_grade(books)
            for change in changes:
                notify(f"Amended: {change}.")
            notify(f"Grading {counted(due, 'answer')}." if due else "These graders have already scored every answer.")
            _grade_all(ledger, name, env)
    return name


def _amend_grading(books: Books, draft: Draft, note: str | None) -> list[str]:
    old, found, grid = books.plan(), Differences(), draft.grid
    revised, known = _revised_cases(books, draft, found)
    if known < old["cases"]:
        missing = missing_cases(books, {case["id"] for page in draft.pages() for case in page.cases})
        raise InputError(f"The grid no longer has {missing}. Every planned case needs its answer key.")
    pages, dataset = [], bytearray()
    for sha256 in old["pages"]:
        cases: list[PlannedCase] = orjson.loads(books.blob(sha256))
        for case in cases:
            case["case_sha256"], case["expected_sha256"] = revised.get(
                case["id"], (case["case_sha256"], case["expected_sha256"])
            )
            dataset += case["case_sha256"].encode() + b"\n"
        pages.append(store_page(books, Page(cases), set()))
    plan = Plan(**old)
    plan.update(
        pages=pages,
        dataset_sha256=digest(bytes(dataset)),
        views=plan_views(books, draft.views, found, note),
        breakdown=grid.breakdown,
        cluster_by=grid.cluster_by,
        on_failure=grid.on_failure,
    )
    if plan != old:
        plan.update(grid_name=storable(grid.source_name), grid_sha256=books.put_blob(grid.source))
    return amend(books, old, plan, books.run.budget_pico, found.changes)


def _revised_cases(books: Books, draft: Draft, found: Differences) -> tuple[dict[str, tuple[str, str]], int]:
    """The new hashes of the planned cases that have changed, and how many planned cases the grid has."""
    revised, known = {}, 0
    slots = [(lane, repeat) for lane in books.lanes for repeat in range(1, books.plan()["repeats"] + 1)]
    for page in draft.pages():
        rows = cases_by_id(books, [case["id"] for case in page.cases])
        known += len(rows)
        for case in page.cases:
            if (row := rows.get(case["id"])) and row.sha256 != case["case_sha256"]:
                revised[row.id] = hashes = case["case_sha256"], case["expected_sha256"]
                books.put_blobs({sha256: page.blobs[sha256] for sha256 in hashes})
                jobs = [books.job(job_number(*slot, row.number)) for slot in slots]
                _refuse_another_question(books, row, case, page, jobs)
                if any(job.outcome in ANSWERS for job in jobs):
                    found.fields_changed = True
                    found.key_changed |= row.expected_sha256 != case["expected_sha256"]
        books.flush()
    return revised, known


def _refuse_another_question(books: Books, row: CaseRow, case: PlannedCase, page: Page, jobs: list[Job]) -> None:
    """As when a row is inserted among cases that have no ids, and every later one meets its neighbour's key."""
    old, new = Case.from_bytes(books.blob(row.sha256)), Case.from_bytes(page.blobs[case["case_sha256"]])
    prompts = {None, *(prompt["sha256"] for prompt in case["prompts"])}
    if old.fields != new.fields and any(job.prompt not in prompts for job in jobs):
        raise InputError(
            f"Case {row.id!r} is no longer the question that was planned, so its key cannot grade those answers. "
            "Restore the cases and the prompt, changing only expected answers and fields that no prompt shows."
        )


def _grade_all(ledger: Ledger, name: str, env: Mapping[str, str]) -> None:
    def write(run: str, operation: Callable[[Books], None]) -> None:
        with ledger.write(run) as books:
            operation(books)

    with closing(Grading(ledger, write, env)) as grading:
        while True:
            with ledger.read(name) as books:
                jobs = numbers_at(books, Stage.TO_GRADE, _ANSWERS_A_STEP)
            if not jobs:
                break
            grading.grade(name, jobs)
    with ledger.write(name) as books:
        if not any(lane.to_ask and not lane.retired for lane in books.lanes.values()):
            run_control.conclude(books, ("planned", "stopped", "complete"))


def audit(db: str, target: str | None, checkpoint: str | None, grid: GridSource | None) -> Verification:
    """`verify`, and with a grid a fresh grading too. The code that runs is the grid's, never the ledger's."""
    found = verify(db, target, None if checkpoint is None else Checkpoint.parse(checkpoint))
    if grid is None or not found.ok:
        return found
    with _graders_of(grid) as (draft, env), read_source(db, target) as (_, books), closing(Sandbox(env)) as sandbox:
        for problem, entry in _disagreements(books, draft, sandbox):
            return replace(found, ok=False, checkpoint=None, problem=problem, entry=entry)
    return found


def _disagreements(books: Books, draft: Draft, sandbox: Sandbox) -> Iterator[tuple[str, int | None]]:
    specs = {view.spec.name: view.spec for view in draft.views}
    for name in sorted(specs.keys() ^ {view.name for view in books.views}):
        yield f"the view {name!r}: it is in the {'grid' if name in specs else 'run'} alone.", None
    plan, known = books.plan(), 0
    slots = [(lane, repeat) for lane in books.lanes for repeat in range(1, plan["repeats"] + 1)]
    for page in draft.pages():
        rows = cases_by_id(books, [case["id"] for case in page.cases])
        known += len(rows)
        cases = {case["id"]: page.blobs[case["case_sha256"]] for case in page.cases}
        for numbers in chunks(job_number(*slot, row.number) for row in rows.values() for slot in slots):
            graded = [record for record in records(books, numbers) if record.grades]
            texts = books.fetch_blobs(_text_sha256(record) for record in graded)
            for view in books.views:
                scored = [
                    each for each in graded if (grade := each.grades.get(view.number)) and grade.score is not None
                ]
                work = [
                    Work(
                        specs[view.name],
                        cases[record.case.id],
                        decode_text(texts[_text_sha256(record)]),
                        record.job.outcome == Result.TRUNCATED,
                    )
                    for record in scored
                ]
                for record, verdict in zip(scored, sandbox.grade(work), strict=True):
                    grade = record.grades[view.number]
                    if (verdict.score, verdict.valid) != (grade.score, grade.valid):
                        now = verdict.error or _verdict(verdict.score, verdict.valid)
                        job = f"{record.lane.name}, case {record.case.id}, in the view {view.name!r}"
                        was = _verdict(grade.score, grade.valid)
                        yield (
                            f"entry {grade.seq}: it records {was} for {job}, but grading afresh gives {now}.",
                            grade.seq,
                        )
    if known < plan["cases"]:
        present = {case["id"] for page in draft.pages() for case in page.cases}
        yield f"the grid's cases: they lack {missing_cases(books, present)}.", None


def _text_sha256(record: JobRecord) -> str:
    return (record.attempt and record.attempt.text_sha256) or ""


def _verdict(score: float | None, valid: bool) -> str:
    return f"{score}" if valid else f"{score} (invalid)"
