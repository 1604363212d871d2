"""Which cases a pilot runs. The first is drawn from the whole file; a later one takes up what was run before."""

from itertools import pairwise
from random import Random

from ...ledger.job_flow import is_started
from ...ledger.queries.job_records import pages_by_model
from ...ledger.race.terms import wanted_ids
from ...ledger.run_state import RunState
from .compiled_grid import CompiledGrid


def pilot_indexes(compiled: CompiledGrid, limit: int | None, earlier: RunState | None) -> list[int] | None:
    """None for every case. `earlier` is the run that this one continues, or reuses."""
    if limit is None or limit >= compiled.cases:
        return None
    piloted = set(wanted_ids(earlier, earlier.plan())) if earlier and earlier.plan()["pilot"] else set()
    records = (record for page in pages_by_model(earlier) for record in page) if earlier else ()
    started = {record.case.id for record in records if is_started(record.job)}
    tiers: tuple[list[int], ...] = [], [], []
    for index, case_id in enumerate(compiled.ids()):
        tiers[0 if case_id in piloted else 1 if case_id in started else 2].append(index)
    chosen: list[int] = []
    for tier in tiers:
        chosen += _drawn(tier, min(limit - len(chosen), len(tier)))
    return sorted(chosen)


def _drawn(indexes: list[int], count: int) -> list[int]:
    """One from each of `count` equal stretches, at a seeded place: even steps could match a period in the file."""
    chance = Random(0).random  # the one method whose numbers Python promises to keep
    bounds = [len(indexes) * stretch // count for stretch in range(count + 1)] if count else []
    places = [start + int(chance() * (end - start)) for start, end in pairwise(bounds)]
    return [indexes[place] for place in (0, *places[1:])] if places else []  # the first is the case that `plan` shows
