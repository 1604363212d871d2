"""The run or bundle that `--baseline` means."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import NamedTuple

from ..audit.open_run_or_bundle import bundle_at, read_source
from ..common.errors import InputError
from ..ledger.run_state import RunState
from ..ledger.series import Member, Series
from ..ledger.store import Ledger, NoSuchRun
from .find_by_name import find_view
from .render.number_text import listed

PREVIOUS = "previous"


class NoBaseline(NamedTuple):
    why: str
    is_first: bool  # of its series, and so rightly without one


def baseline_of(db: str, target: str, state: RunState) -> AbstractContextManager[RunState | NoBaseline]:
    is_itself = False
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger:
        is_itself = ledger.find(state.run.name).head == state.run.head  # and not a bundle's run of the same name
    name = state.run.name if is_itself else None
    return read_baseline(db, target, name, state.plan()["pilot"], lambda series: series.member(state))


@contextmanager
def read_baseline(
    db: str, target: str, run: str | None, pilot: int | None, member: Callable[[Series], Member]
) -> Iterator[RunState | NoBaseline]:
    """`previous` is the last complete run before `member` in its series, unless a run or a bundle has that name."""
    with ExitStack() as stack:
        is_bundle, found = bundle_at(db, target), target
        if target == PREVIOUS and not is_bundle:
            found = _previous(db, pilot, member)
        if isinstance(found, NoBaseline):
            yield found
            return
        if found == run and not is_bundle:
            raise InputError(f"--baseline names {run} itself. Make a new run to compare, with --fresh.")
        _, old = stack.enter_context(read_source(db, found))
        find_view(old, None)
        yield old


def likely_baselines(state: RunState) -> dict[str, list[str]]:
    """The ledger's other runs, the nearest earlier one first: those of its series or on its cases, and the rest."""
    series, run, dataset = Series(state.sql), state.run, state.plan()["dataset_sha256"]
    kin = {each.name for each in series.members(series.member(state).series)}
    found: dict[str, list[str]] = {"Its series": [], "The same cases": [], "Other cases": []}
    for other in sorted(series.runs, key=lambda each: (each.id > run.id, abs(each.id - run.id))):
        if other.id != run.id:
            is_alike = RunState(state.sql, other, 0).plan()["dataset_sha256"] == dataset
            group = "Its series" if other.name in kin else "The same cases" if is_alike else "Other cases"
            found[group].append(other.name)
    return {group: names for group, names in found.items() if names}


def _previous(db: str, pilot: int | None, member: Callable[[Series], Member]) -> str | NoBaseline:
    """Pilots and whole runs pass over each other, and all pass over a run that skipped jobs."""
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read_all() as (sql, _):
        series, passed_over = Series(sql), []
        if any(each.run and each.name == PREVIOUS for each in series.members(PREVIOUS)):
            return PREVIOUS
        this = member(series)
        for each in reversed([each for each in series.members(this.series) if each.place < this.place]):
            if each.run is None or each.run.state != "complete":
                passed_over.append(f"{each.name} {'is unfinished' if each.run else 'was deleted'}")
            elif any(lane.skipped for lane in RunState(sql, each.run, 0).tested.values()):
                passed_over.append(f"{each.name} stopped early")
            elif (its_pilot := RunState(sql, each.run, 0).plan()["pilot"]) != pilot:
                passed_over.append(f"{each.name} is {f'a pilot of {its_pilot:,}' if its_pilot else 'no pilot'}")
            else:
                return each.name
        if this.place == 1 and (other := series.renamed_from(this)):
            remedy = f"Give `--baseline {other}`, or keep one name and add --fresh"
            return NoBaseline(
                f"{this.name} begins a series of its own, so {other} is not its previous run. {remedy}.", False
            )
        return _none_before(this, passed_over)
    return _none_before(member(Series(None)), [])


def _none_before(this: Member, passed_over: list[str]) -> NoBaseline:
    if this.place == 1:
        return NoBaseline(f"No run comes before {this.name}, so there is no baseline yet.", True)
    why = listed(passed_over, 3) if passed_over else "they are not in this ledger"
    return NoBaseline(f"None of the runs before {this.name} can be its baseline: {why}.", False)
