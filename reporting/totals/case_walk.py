"""A run's cases with their jobs, a page at a time, and related cases side by side."""

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain, groupby, tee
from typing import Any, TypeVar

from ...common import exact_json
from ...config.case import Case
from ...ledger.queries.job_records import JobRecord, all_cases, pages_by_case
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ...ledger.tables import CaseRow

T = TypeVar("T")

NO_VALUE = "(none)"
BLOBS_AT_ONCE = 200  # cases and answers may be long


@dataclass(slots=True)
class CaseJobs:
    row: CaseRow
    unit: int  # the same for cases that `cluster_by` relates
    is_grouped: bool  # whether it has a `cluster_by` value
    records: list[JobRecord]  # by model, then repeat
    fields: dict[str, Any] = field(default_factory=dict)  # those that the walk was asked for

    def by_lane(self) -> dict[int, list[JobRecord]]:
        return {lane: list(jobs) for lane, jobs in groupby(self.records, lambda record: record.lane.number)}


def with_blobs(state: RunState, items: Iterable[T], named: Callable[[T], str | None]) -> Iterator[tuple[T, bytes]]:
    """Each with the blob that it names, which is empty if it names none."""
    for chunk in chunks(items, BLOBS_AT_ONCE):
        hashes = [*map(named, chunk)]
        stored = state.read_blobs(hashes)
        yield from zip(chunk, (stored[sha256] if sha256 else b"" for sha256 in hashes), strict=True)


def read_cases(state: RunState, rows: Iterable[CaseRow]) -> Iterator[tuple[CaseRow, Case]]:
    return ((row, Case.from_bytes(stored)) for row, stored in with_blobs(state, rows, lambda row: row.sha256))


def jobs_of(cases: Iterable[CaseJobs]) -> Iterator[JobRecord]:
    return (job for case in cases for job in case.records)


def all_jobs(state: RunState, lanes: Collection[int] = ()) -> Iterator[JobRecord]:
    """Those of these lanes, or of all, by case, then model, then repeat."""
    pages = pages_by_case(state, (case.number for case in all_cases(state)), sorted(lanes))
    return (job for page in pages for job in chain.from_iterable(page))


def label(value: Any) -> str:
    if value is None or value == [] or (isinstance(value, str) and not value.strip()):
        return NO_VALUE
    return exact_json.as_text(value)


def labels(value: Any, *, split: bool = False) -> Collection[str]:
    """The rows of a breakdown that a value counts under."""
    if split and isinstance(value, str):
        value = [part.strip() for part in value.split(",") if part.strip()]
    return dict.fromkeys(map(label, value)) if value and isinstance(value, list) else (label(value),)


def walk(state: RunState, lanes: Collection[int] = (), fields: Collection[str] = ()) -> Iterator[list[CaseJobs]]:
    cases, units = tee(_in_order(state, state.plan()["cluster_by"]))
    for page in pages_by_case(state, (number for number, _, _ in cases), lanes):
        placed = zip(page, units, strict=False)
        found = [CaseJobs(jobs[0].case, unit, grouped, jobs) for jobs, (_, unit, grouped) in placed if jobs]
        for each, (_, case) in zip(found, read_cases(state, (each.row for each in found if fields)), strict=False):
            each.fields = {name: case.fields.get(name) for name in fields}
        yield found


def _in_order(state: RunState, cluster_by: str | None) -> Iterator[tuple[int, int, bool]]:
    """Each case's number, its unit, and whether it is in a group."""
    rows = all_cases(state)
    if cluster_by is None:
        yield from ((row.number, row.number, False) for row in rows)
        return
    first_of: dict[bytes, int] = {}
    grouped = array("Q")  # the group's first case in the high half, the case in the low half
    for row, case in read_cases(state, rows):
        if (value := label(case.fields.get(cluster_by))) == NO_VALUE:
            yield row.number, row.number, False
        else:
            key = blake2b(exact_json.encode_text(value), digest_size=12).digest()
            grouped.append(first_of.setdefault(key, row.number) << 32 | row.number)
    first_of.clear()
    yield from ((packed & 0xFFFFFFFF, packed >> 32, True) for packed in sorted(grouped))
