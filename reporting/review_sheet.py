"""The blind sheet that people score: no model's name and no grade, in an order that tells neither."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from ..common import exact_json
from ..common.errors import InputError
from ..common.thinking import part_thinking
from ..config.case import ROLES, content_text
from ..config.review_sheet import COLUMNS, is_blank_sheet
from ..ledger.job_numbers import in_lane
from ..ledger.queries.job_records import JobRecord, pages_by_model, records
from ..ledger.receipt import ANSWERS
from ..ledger.reviews import blind_id
from ..ledger.run_state import RunState
from ..ledger.storage.row_io import chunks
from ..result_types import Row
from .dialogue import dialogue
from .export import write_csv
from .find_by_name import find_view
from .job_rows import with_rows
from .job_score import score_job
from .near_misses.find import near_misses
from .totals.case_walk import BLOBS_AT_ONCE
from .totals.grader_metrics import PASS_ABOVE

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What a spreadsheet may show as another value: in some locale, any figure but a short whole number. 1.5 is 1 May.
_CONVERTED = re.compile(
    r"(?!-?[1-9]\d{0,10}$|0$)\W*\d[\d\W]*(?:e[+-]?\d+|[ap]m)?|true|false"
    rf"|{_MONTH}[ -]?\d{{1,4}}(?:, \d{{4}})?|\d{{1,2}}\.?[ -]{_MONTH}(?:[ -]\d{{2,4}})?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Choice:
    """Which answers a sheet holds. Each of these narrows it."""

    sample: int | None = None
    view: str | None = None
    near_misses: bool = False
    disagree: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.sample is not None and not (isinstance(self.sample, int) and self.sample > 0):
            raise InputError(f"--sample must be a whole number of at least 1, not {self.sample!r}.")
        views = self.disagree
        if views is not None and (isinstance(views, str) or len(views) != 2 or views[0] == views[1]):
            raise InputError("--disagree takes the names of two different views.")


def chosen_jobs(state: RunState, choice: Choice) -> list[int]:
    """In the order of their ids, which is a random one. So a larger sample begins with a smaller one."""
    view = None if choice.view is None else find_view(state, choice.view)
    sides = [find_view(state, name) for name in choice.disagree or ()]
    found = []
    for page in pages_by_model(state):
        kept = [each for each in page if each.job.outcome in ANSWERS]
        if view:
            kept = [each for each in kept if score_job(state, each, view).score is not None]
        if sides:
            scores = ([score_job(state, each, side).score for side in sides] for each in kept)
            passes = ({score > PASS_ABOVE for score in pair if score is not None} for pair in scores)
            kept = [each for each, verdicts in zip(kept, passes, strict=True) if len(verdicts) == 2]
        if choice.near_misses:
            wanted = view and state.graded_in(view).number
            missed = {job for job, number in near_misses(state, kept) if wanted in (None, number)}
            kept = [each for each in kept if each.job.number in missed]
        found += [(blind_id(state.run, each.job), each.job.number) for each in kept]
    return [number for _, number in sorted(found)[: choice.sample]]


def sheet_rows(state: RunState, numbers: list[int]) -> Iterator[list[Any]]:
    """The cells of COLUMNS."""
    for some in chunks(numbers, BLOBS_AT_ONCE):
        by_number = {each.job.number: each for each in records(state, some)}
        jobs = [by_number[number] for number in some]
        prompts = _prompts(state, jobs)
        for record, row in with_rows(state, jobs):
            prompt = prompts.get(record.job.number) or _fields_text(row["fields"])
            answer = _answer(row, is_agents=bool(state.model(record.lane).agent))
            expected = "" if row["expected"] is None else exact_json.as_text(row["expected"])
            yield [blind_id(state.run, record.job), prompt, answer, expected, None, ""]


def _prompts(state: RunState, jobs: list[JobRecord]) -> dict[int, str]:
    """By job. A service's answer or an imported one is shown with another model's prompt, or it would stand out."""
    found, lanes = _own_prompts(state, jobs), {model["prompt"]: model["number"] for model in state.plan()["models"]}
    for lane in lanes.values():
        others = {each.job.number: in_lane(each.job.number, lane) for each in jobs if each.job.number not in found}
        theirs = _own_prompts(state, records(state, others.values()))
        found |= {job: theirs[other] for job, other in others.items() if other in theirs}
    return found


def _own_prompts(state: RunState, jobs: list[JobRecord]) -> dict[int, str]:
    found, stored = {}, state.read_blobs(each.job.prompt for each in jobs)
    for job in (each.job for each in jobs):
        messages = exact_json.loads(stored[job.prompt]) if job.prompt else []
        said = [(m["role"], content_text(m["content"])) for m in messages if m["role"] in ROLES and "later" not in m]
        if any(role == "user" for role, _ in said):
            texts = (text if len(said) == 1 else f"{role.capitalize()}: {text}" for role, text in said)
            found[job.number] = "\n\n".join(texts)
    return found


def _fields_text(fields: dict[str, Any]) -> str:
    texts = {name: exact_json.as_text(value) for name, value in fields.items()}
    return texts.get("input") or "\n".join(f"{name}: {text}" for name, text in texts.items())


def _answer(row: Row, *, is_agents: bool) -> str:
    """A conversation is shown whole, without its judges."""
    steps = [step for step in row["transcript"] or () if not step["is_judge"]]
    if not is_agents and (len(steps) > 1 or row["tool_calls"]):
        return dialogue([], steps)
    return part_thinking(row["text"] or "").final


def check_destination(out: Path) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"A review sheet is a CSV file. Give --out a name that ends in .csv, not {out}.")
    if out.is_file() and out.stat().st_size and not is_blank_sheet(out):
        raise InputError(
            f"{out} exists and is not an empty review sheet, so it is left as it is. Choose another --out."
        )


def write_sheet(state: RunState, numbers: list[int], out: BinaryIO) -> None:
    rows = ([_kept_as_text(cell) for cell in row] for row in sheet_rows(state, numbers))
    write_csv(chain([COLUMNS], rows), out)


def _kept_as_text(cell: str | None) -> str | None:
    return f"'{cell}" if cell and len(cell) < 100 and _CONVERTED.fullmatch(cell.strip()) else cell
