"""The first step of `plan`, `run` and `submit`: a grid and its flags are compiled for a named run."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...audit.open_run_or_bundle import read_source
from ...common.display_text import printable
from ...common.errors import InputError, listing
from ...config.grid.loaded import Grid
from ...config.grid.unpacked import is_unpacked
from ...config.limits import MAX_NAME_CHARS
from ...ledger.chain import digest, seconds_of
from ...ledger.lane_counts import has_calls_left
from ...ledger.liveness import run_lock
from ...ledger.plan_format import GateTerms
from ...ledger.run_state import RunState
from ...ledger.series import Series
from ...ledger.store import Ledger, NoSuchRun
from .compare_with_run import find_differences
from .compiled_grid import CompiledGrid
from .earlier_run import EarlierRun, earlier_run, judge_entries
from .given_grid import GridSource, load_given
from .until import settle_until

_SECONDS_TO_CONTINUE = 24 * 3600
_INTERRUPTIONS = ("interrupted", "signal", "parent", "fault")


@dataclass(frozen=True)
class GridOptions:
    name: str | None = None
    reuse: str | None = None
    budget_pico: int | None = None
    limit: int | None = None
    fresh: bool = False
    fork: bool = False
    reask: Collection[str] = ()
    # The caller's own, before anything is written. It is given the run's name, its series and `limit`.
    check: Callable[[CompiledGrid, str, str, int | None], GateTerms | None] = lambda *_: None
    until: str | None = None


class Origin(NamedTuple):
    series: str
    reuse: str | None  # a run or a bundle


def read_grid(
    db: str, source: GridSource, options: GridOptions, env: Mapping[str, str]
) -> tuple[CompiledGrid, str, Origin]:
    """The compiled grid, which the caller closes, the run's name, and what it comes from."""
    if options.fresh and (options.fork or options.reuse):
        raise InputError("--fresh makes every call anew, so it cannot go with --fork or --reuse. Choose one.")

    def names(in_grid: str) -> tuple[str, Origin]:
        name = in_grid if options.name is None else options.name
        with _series_in(db) as known:
            related = [in_grid, known.of(options.reuse)] if options.reuse else [in_grid]
            series = name if options.name is None else known.of(name, *related)
            if not (options.fresh or options.fork):
                return name, Origin(series, options.reuse)
            kept = [each.name for each in known.members(series) if each.run] if options.fork else []
            return known.next_name(series), Origin(series, options.reuse or (kept[-1] if kept else None))

    def load(*, retire_others: bool = False) -> tuple[Grid, list[str]]:
        grid, others = load_given(
            source, env, db, lambda in_grid: names(in_grid)[0], options.budget_pico, retire_others=retire_others
        )
        settle_until(grid, options.until)
        return grid, others

    grid, others = load()
    name, origin = names(grid.name)
    if not name.strip() or len(name) > MAX_NAME_CHARS or printable(name) != name:
        raise InputError(f"A run's name is 1 to {MAX_NAME_CHARS} printable characters. Give another with --name.")
    if options.fresh and (found := _interrupted_run(db, grid, origin.series, options.limit, env)):
        return *found, origin
    earlier = earlier_run_named(db, name)
    if origin.reuse and any(leaf.judge for grader in grid.graders for leaf in grader.leaves):
        with suppress(NoSuchRun), read_source(db, origin.reuse) as (_, reused):
            ran_tools = any(model.runs_tools for model in reused.models())
            earlier = replace(earlier, judged_in_reused=judge_entries(reused), reused_ran_tools=ran_tools)
    compiled = CompiledGrid(grid, env, earlier.frozen, earlier)
    if others and _would_be_called(db, name, others, compiled, options.limit):
        compiled.close()
        compiled = CompiledGrid(load(retire_others=True)[0], env, earlier.frozen, earlier)
        compiled.grid.notes.append(f"Kept, but retired until --model names it again: {listing(others)}.")
    return compiled, name, origin


def _would_be_called(db: str, name: str, models: Collection[str], compiled: CompiledGrid, limit: int | None) -> bool:
    with Ledger(db, read_only=True) as ledger, ledger.read(name) as state:
        plan, cases = state.plan(), compiled.pilot(limit) or compiled.cases
        grows = cases > (plan["pilot"] or plan["cases"]) or compiled.cases > plan["cases"]
        grows |= compiled.grid.repeats > plan["repeats"]
        return any(
            grows or has_calls_left(lane) or lane.skipped for lane in state.tested.values() if lane.name in models
        )


@contextmanager
def _series_in(db: str) -> Iterator[Series]:
    with ExitStack() as stack:
        sql = None
        with suppress(NoSuchRun):
            sql, _ = stack.enter_context(stack.enter_context(Ledger(db, read_only=True)).read_all())
        yield Series(sql)


def _interrupted_run(
    db: str, grid: Grid, series: str, limit: int | None, env: Mapping[str, str]
) -> tuple[CompiledGrid, str] | None:
    """The series' latest run of this very grid, if `--fresh` is being tried again and would pay for it twice."""
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read_all() as (sql, _):
        now = ledger.database.now(sql)
        for run in (each.run for each in reversed(Series(sql).members(series)) if each.run):
            state = RunState(sql, run, now)
            if state.plan()["grid_sha256"] != digest(grid.source):
                continue
            is_interrupted = run.reason in _INTERRUPTIONS or run_lock.is_interrupted(ledger.database, state)
            if not is_interrupted or now - seconds_of(run.updated_at) > _SECONDS_TO_CONTINUE:
                return None
            with ExitStack() as stack:
                earlier = earlier_run(state)
                compiled = stack.enter_context(CompiledGrid(grid, env, earlier.frozen, earlier))
                if _is_fresh_run_of(state, compiled, limit):
                    grid.notes.append(
                        f"Continuing {run.name}, a run of this grid that was interrupted in the last day, so that "
                        "nothing is paid for twice."
                    )
                    stack.pop_all()
                    return compiled, run.name
    return None


def _is_fresh_run_of(state: RunState, compiled: CompiledGrid, limit: int | None) -> bool:
    """The same grid file may name other cases, prompts or code by now."""
    plan, found = state.plan(), find_differences(state, compiled)
    return (
        not (found.changes or found.refusals or any(lane.reused for lane in state.lanes.values()))
        and plan["pilot"] == compiled.pilot(limit)
        and plan["pages"] == [digest(page.to_bytes()) for page in compiled.pages(with_blobs=False)]
    )


def was_unpacked(state: RunState) -> bool:
    plan = state.plan()
    return is_unpacked(plan["grid_name"], state.blob(plan["grid_sha256"]))


def earlier_run_named(db: str, name: str) -> EarlierRun:
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read(name) as state:
        return earlier_run(state)
    return EarlierRun()
