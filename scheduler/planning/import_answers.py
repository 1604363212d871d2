"""Gives a lane the answers in a file, which were made and paid for elsewhere."""

from pathlib import Path

from ...common import exact_json
from ...common.display_text import counted
from ...common.errors import InputError, Problem
from ...config.cases.imported_answers import ImportedAnswer, read_answers
from ...ledger.books import Books
from ...ledger.chain import digest
from ...ledger.job_numbers import job_number
from ...ledger.queries.job_records import cases_by_id
from ...ledger.receipt import Result
from ...ledger.states import PENDING
from ...ledger.storage.row_io import chunks
from ...ledger.tables import Lane
from ...ledger.writes import plans

_CUT_AT_THE_CAP = {"length", "max_tokens", "max_output_tokens"}


def import_answers(books: Books, lane: Lane, path: Path) -> list[str]:
    """Returns notes for the user."""
    repeats, matched, passed_over = books.plan()["repeats"], 0, 0
    for answers in chunks(read_answers(path, [])):
        cases = cases_by_id(books, [answer.case for answer in answers])
        planned = {
            job_number(lane.number, answer.repeat, cases[answer.case].number): answer
            for answer in answers
            if answer.case in cases and answer.repeat <= repeats
        }
        books.load(planned)
        for number, answer in planned.items():
            _import(books, number, answer)
        books.flush()
        matched, passed_over = matched + len(planned), passed_over + len(answers) - len(planned)
    if not matched:
        raise InputError(Problem(path.name, "no row's `case` is the id of one of the grid's cases."))
    notes = []
    if passed_over:
        notes.append(f"{path.name}: passed over {counted(passed_over, 'answer')} for cases or repeats not in the grid.")
    if lane.pending:
        notes.append(f"{path.name} has no answer for {lane.pending:,} of {lane.name}'s jobs, which stay pending.")
    return notes


def _import(books: Books, number: int, answer: ImportedAnswer) -> None:
    job, text = books.job(number), exact_json.encode_text(answer.text)
    if job.outcome != PENDING:
        if books.attempts(number)[job.attempt or ""].text_sha256 != digest(text):
            message = f"the run already holds another answer for case {answer.case!r}. Import it under a new `name`."
            raise InputError(Problem(answer.place, message))
        return
    was_cut = (answer.finish_reason or "").lower() in _CUT_AT_THE_CAP
    result = Result.EMPTY if not answer.text.strip() else Result.TRUNCATED if was_cut else Result.ANSWERED
    plans.adopt_imported(books, number, result, answer.finish_reason, text)
