"""Finds the model, view or job that a user names."""

from collections.abc import Collection

from ..common.errors import InputError, quoted, suggestion
from ..config.cases.field_roles import CONTROL_CHARACTER
from ..ledger.books import Books
from ..ledger.job_numbers import job_number
from ..ledger.queries.job_records import JobRecord, cases_by_id, records
from ..ledger.tables import CaseRow, Lane, ViewRow
from .render.number_text import listed


def no_such(books: Books, kind: str, name: str, names: Collection[str]) -> InputError:
    present = f"It has {listed(map(quoted, names), most=12)}." if names else "It has none."
    return InputError(f"{books.run.name} has no {kind} {quoted(name)}.{suggestion(name, names)} {present}")


def find_lane(books: Books, name: str) -> Lane:
    """By its name, or by the end of it after a slash if only one model's ends so."""
    lanes = {lane.name: lane for lane in books.tested.values()}
    matches = [name] if name in lanes else [each for each in lanes if each.endswith(f"/{name}")]
    if len(matches) != 1:
        raise no_such(books, "model", name, lanes)
    return lanes[matches[0]]


def find_view(books: Books, name: str | None) -> ViewRow:
    """With no name, the primary one."""
    if not books.views:
        raise InputError(f"{books.run.name} has no scores. Add `graders` to its grid, then run `gridledger regrade`.")
    for view in books.views:
        if name in (None, view.name):
            return view
    raise no_such(books, "view", name or "", [view.name for view in books.views])


def find_job(books: Books, model: str, case: str, repeat: int) -> JobRecord:
    lane, repeats = find_lane(books, model), books.plan()["repeats"]
    row = None if CONTROL_CHARACTER.search(case) else cases_by_id(books, [case]).get(case)
    if row is None:
        ids = [row.id for row in next(books.sql.pages(CaseRow, books.run.id))]
        hint = f"{suggestion(case, ids)} Its ids begin with {', '.join(map(quoted, ids[:3]))}."
        raise InputError(f"{books.run.name} has no case {quoted(case)}.{hint} `report --cases` lists them all.")
    if not 1 <= repeat <= repeats:
        raise InputError(f"--repeat must be from 1 to {repeats:,}, the run's `repeats`, not {repeat}.")
    return records(books, [job_number(lane.number, repeat, row.number)])[0]
