"""The rules that an audit holds each entry to, written apart from the code that is meant to keep them."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from ..common.usd import to_pico
from ..ledger import money
from ..ledger.apply_entry import EFFECTS
from ..ledger.books import Books
from ..ledger.chain import FORMAT, SHA256, EntryData
from ..ledger.job_numbers import repeat_of
from ..ledger.lane_counts import has_jobs_left
from ..ledger.receipt import ANSWERS, FAILURES, MoneyLine, Result
from ..ledger.states import ADOPTED, PENDING

_AMOUNT = re.compile(r"[0-9]{1,7}(\.[0-9]{1,12})?")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_WHOLE_NUMBERS = {"seq", "job", "lane", "repeat", "status", "format", "view", "millis", "reader"}
_FLAGS = ("simulated", "fits_job", "valid", "scrubbed")
_OTHER_TYPES = {**dict.fromkeys(_FLAGS, bool), "rate_limits": dict, "from": dict}
_LISTS = {"changes", "outcomes", "jobs", "grades"}
_BILLABLE = {MoneyLine.KNOWN, MoneyLine.UNRESOLVED}
_LINES: dict[str, set[MoneyLine]] = {
    **dict.fromkeys((*ANSWERS, Result.TIMEOUT, Result.LOST), _BILLABLE),
    Result.PROVIDER_ERROR: {*_BILLABLE, MoneyLine.REJECTED},
    Result.RATE_LIMITED: {MoneyLine.REJECTED},
    Result.REFUSED: {MoneyLine.REJECTED},
    Result.UNREACHABLE: {MoneyLine.RELEASED},
    Result.UNSENT: {MoneyLine.RELEASED},
}


class Breach(Exception):
    pass


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Breach(otherwise)


@cache
def _rule_for(field: str) -> Callable[[Any], object]:
    if field.endswith("_sha256"):
        return lambda value: type(value) is str and SHA256.fullmatch(value)
    if field.endswith("_usd"):
        return lambda value: type(value) is str and _AMOUNT.fullmatch(value)
    if field == "time":
        return lambda value: type(value) is str and _TIME.fullmatch(value)
    if field in _WHOLE_NUMBERS or field.endswith(("_tokens", "_millis")):
        return lambda value: type(value) is int and 0 <= value < 2**53
    kind = list if field in _LISTS else _OTHER_TYPES.get(field, str)
    return lambda value: type(value) is kind


def check_form(entry: EntryData) -> None:
    """Each field has the type that its name stands for, so that a forged entry can do no more than fail."""
    for field, value in entry.items():
        if not _rule_for(field)(value):
            raise Breach(f"its {field!r} is not of the right form")
    for grade in entry.get("grades", ()):
        _require(type(grade) is dict and "grades" not in grade, "a grade is not of the right form")
        check_form(grade)
    if "jobs" in entry:
        _require(all(map(_rule_for("job"), entry["jobs"])), "its 'jobs' are not of the right form")


def check(books: Books, entry: EntryData) -> None:
    """Raises Breach unless this entry may follow the books as they stand."""
    kind = entry["kind"]
    _require((kind == "plan") == (entry["seq"] == 1), "a chain has one plan entry, and it is the first")
    _require(kind in EFFECTS, f"its kind, {kind!r}, is unknown to this gridledger")
    if rule := _RULES.get(kind):
        rule(books, entry)


def _plan(_books: Books, entry: EntryData) -> None:
    _require(entry["format"] <= FORMAT, f"it is in format {entry['format']}, which needs a newer gridledger")


def _request(books: Books, entry: EntryData) -> None:
    number, run = entry["job"], books.run
    job, lane, case = books.job(number), books.lane(number), books.case(number)
    _require(job.outcome not in ANSWERS, "it is a request for a job that already has an answer")
    _require(job.outcome == PENDING and job.wanted, f"it is a request for a job that is {job.outcome}")
    _require(run.state == "running" and not lane.retired and not lane.parked, "it is a request that nothing allowed")
    _require(entry["attempt"] not in books.attempts(number), "its attempt id was used before")
    named = [entry[field] for field in ("model", "case", "repeat", "case_sha256", "expected_sha256", "prompt_sha256")]
    planned = [lane.name, case.id, repeat_of(number), case.sha256, case.expected_sha256, job.prompt]
    _require(named == planned and entry["request_sha256"], "it is not the request that was planned")
    reserved = to_pico(entry["reserved_usd"])
    _require(reserved >= money.reservation(lane, job.prompt_bytes), "it reserves less than the plan requires")
    committed = run.known_pico + run.held_pico + money.unresolved(run)
    _require(committed + reserved <= run.budget_pico, "it was admitted beyond the budget")


def _money_line(entry: EntryData) -> None:
    _require(entry["line"] in _LINES.get(entry["result"], ()), "its money is on a line that its result rules out")
    _require(
        ("cost_usd" in entry) == (entry["line"] == MoneyLine.KNOWN), "it has a cost that is not known, or the reverse"
    )


def _receipt(books: Books, entry: EntryData) -> None:
    attempt = books.attempts(entry["job"]).get(entry["attempt"])
    _require(attempt, "it is a receipt with no request before it")
    _require(attempt and attempt.receipt_seq is None, "it is a second receipt for one request")
    _require(
        entry.get("fits_job", True) or (attempt and attempt.line != MoneyLine.HELD), "it disowns an open call's reply"
    )
    _money_line(entry)


def _orphan(books: Books, entry: EntryData) -> None:
    _require(entry["attempt"] not in books.attempts(entry["job"]), "it is an orphan whose request is in the chain")
    _money_line(entry)


def _lost(books: Books, entry: EntryData) -> None:
    attempt = books.attempts(entry["job"]).get(entry["attempt"])
    _require(attempt and attempt.line == MoneyLine.HELD, "it gives up on a call that is not open")


def _adopt(books: Books, entry: EntryData) -> None:
    _require(books.job(entry["job"]).outcome == PENDING, "it adopts an answer for a job that is not pending")
    _require(entry["result"] in ANSWERS and entry["origin"] in ADOPTED, "it adopts what is no answer")


def _reask(books: Books, entry: EntryData) -> None:
    books.load_jobs(entry["jobs"])
    _require(len(set(entry["jobs"])) == len(entry["jobs"]), "it names a job twice")
    _require(all(books.job(job).outcome in FAILURES for job in entry["jobs"]), "it re-asks a job that has not failed")


def _grade(books: Books, entry: EntryData) -> None:
    job = books.job(entry["job"])
    _require(job.outcome in ANSWERS and job.attempt == entry["attempt"], "it grades what is not the job's answer")
    due = {view.number for view in books.due_views(job)}
    for grade in entry["grades"]:
        _require(grade["view"] in due, "it holds a grade that was not due")
        _require(0 <= float(grade.get("score", 0)) <= 1, "it holds a score outside 0 to 1")
        due.remove(grade["view"])


def _stop(books: Books, entry: EntryData) -> None:
    _require(entry["state"] in ("stopped", "complete"), "its state is not one that a run ends in")
    _require(not books.open_calls(), "it ends the run with calls open")
    unfinished = any(map(has_jobs_left, books.lanes.values()))
    _require(entry["state"] == "stopped" or not unfinished, "it calls the run complete with jobs still to do")


def _reconcile(books: Books, entry: EntryData) -> None:
    if "attempt" in entry:
        attempt = books.attempts(entry["job"]).get(entry["attempt"])
        _require(attempt and attempt.line == MoneyLine.UNRESOLVED, "it settles a call that is not unresolved")


_RULES: dict[str, Callable[[Books, EntryData], None]] = {
    "plan": _plan,
    "request": _request,
    "receipt": _receipt,
    "orphan": _orphan,
    "lost": _lost,
    "adopt": _adopt,
    "reask": _reask,
    "grade": _grade,
    "stop": _stop,
    "reconcile": _reconcile,
}
