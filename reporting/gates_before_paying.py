"""What a report would refuse, or a gate fail, whatever the answers: told before any call is paid for."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from ..audit.open_run_or_bundle import bundle_at
from ..common.errors import GateFailed, InputError, listing, quoted
from ..config.specs import GraderSpec, ModelSpec
from ..ledger.agent_history import had_a_failed_call
from ..ledger.chain import Checkpoint
from ..ledger.plan_format import BaselineScores, GateTerms
from ..ledger.queries.job_records import JobRecord, cases_by_id, pages_by_case
from ..ledger.race.scores import UNKNOWN, Bounds, bounds_of, mean_of
from ..ledger.race.terms import GATE
from ..ledger.receipt import FAILURES
from ..ledger.run_state import RunState
from ..ledger.series import Member, Series
from ..ledger.storage.row_io import chunks
from ..ledger.tables import ViewRow
from .compare import NO_SUCH_MODEL, against_baseline
from .find_baseline import NoBaseline, baseline_of, read_baseline
from .find_by_name import find_aggregate, find_view
from .gates import ALL_RETIRED, NO_GRADERS, NO_SHARED_MODEL, Gates, not_comparable
from .job_score import score_job
from .likeness import Outline, counterpart, obstacles, pair_cases
from .totals.aggregates import MEAN
from .totals.case_walk import CaseJobs

if TYPE_CHECKING:
    from ..config.grid.loaded import Grid


class CompiledGrid(Protocol):
    """The scheduler's, which reports may not import."""

    grid: "Grid"
    cases: int

    @property
    def dataset_sha256(self) -> str: ...
    def pilot(self, limit: int | None) -> int | None: ...
    def ids(self) -> Iterator[str]: ...
    def stored_cases(self) -> Iterator[bytes]: ...
    def primary_view(self) -> tuple[GraderSpec, list[ModelSpec]]: ...


def check_grid(
    db: str, gates: Gates, compiled: CompiledGrid, run: str, series: str, limit: int | None
) -> GateTerms | None:
    """Returns what `until: gate` is to be decided against, if the grid has that and there is a baseline."""
    grid, models = compiled.grid, {model.spec.name: model.spec.retired for model in compiled.grid.models}
    if gates.aggregate is not None and gates.aggregate not in grid.aggregate:
        raise InputError(f"The grid's `aggregate` has no {quoted(gates.aggregate)}. It has {listing(grid.aggregate)}.")
    if gates.baseline is not None and not grid.graders:
        raise InputError("--baseline compares scores, and the grid has no `graders`. Add one.")
    _check_until(gates, grid.until and grid.until.goal)
    _check_scores(gates, bool(grid.graders), models.values())
    if gates.baseline is None:
        return None

    def member(known: Series) -> Member:
        begun = (each for each in known.members(known.of(run)) if each.name == run and each.run)
        return next(begun, None) or Member(run, series, known.next_place(series))

    (grader, judges), pilot = compiled.primary_view(), compiled.pilot(limit)
    outline = Outline(
        compiled.dataset_sha256, compiled.cases, compiled.stored_cases, pilot, grader.name, grader, judges
    )
    with read_baseline(db, gates.baseline, run, pilot, member) as old:
        _check_baseline(gates, outline, models, old)
        if not grid.until or gates.fail_on_drop is None:
            return None
        if isinstance(old, NoBaseline):
            grid.notes.append("`until: gate` has no baseline yet, so this run asks every job.")
            return None
        scores = scores_to_beat(outline, compiled.ids(), (name for name in models if not models[name]), old)
        source = gates.baseline if bundle_at(db, gates.baseline) else old.run.name
        return GateTerms(gates.fail_on_drop, source, old.run.uid, str(Checkpoint.of(old.run)), scores)


def _check_until(gates: Gates, goal: str | None) -> None:
    lift = "or run the grid with `--until none`"
    if goal == GATE and gates.fail_on_drop is None:
        needs = "`gridledger run` with `--baseline OLD --fail-on-drop 0.02`"
        raise InputError(f"`until: gate` needs a gate to decide. Use {needs}, {lift}.")
    needing_all = {
        "--fail-under": gates.fail_under is not None,
        "--fail-on-drop": goal != GATE and gates.fail_on_drop is not None,
        "--aggregate": gates.aggregate is not None,
    }
    for flag in (flag for flag, is_given in needing_all.items() if goal and is_given):
        raise InputError(f"{flag} needs every job's score, and `until: {goal}` skips jobs. Drop it, {lift}.")


def check_run(db: str, gates: Gates, state: RunState) -> None:
    until, gates = state.plan().get("until"), gates.or_recorded(state)
    _check_until(gates, until and until["goal"])
    if until and until["goal"] == GATE and gates.fail_on_drop != until["within"]:
        gate = f"--fail-on-drop {until['within']:g}"
        raise InputError(f"This run's gate is {gate}, which `resume` keeps. Leave the flag out.")
    models = {lane.name: bool(lane.retired) for lane in state.tested.values()}
    find_aggregate(state, gates.aggregate)
    _check_scores(gates, bool(state.views), models.values())
    if gates.baseline is not None:
        outline = Outline.of(state, find_view(state, None))
        with baseline_of(db, gates.baseline, state) as old:
            _check_baseline(gates, outline, models, old)


def _check_scores(gates: Gates, has_graders: bool, retired: Collection[bool]) -> None:
    if gates.fail_under is not None and (not has_graders or all(retired)):
        raise GateFailed(f"--fail-under must fail, so nothing was sent: {ALL_RETIRED if has_graders else NO_GRADERS}.")


def _check_baseline(gates: Gates, new: Outline, retired: dict[str, bool], old: RunState | NoBaseline) -> None:
    if gates.fail_on_drop is not None and (reasons := [*_unlike(new, retired, old)]):
        raise GateFailed(
            f"--fail-on-drop must fail, so nothing was sent: {'; '.join(reasons)}.\n"
            "Name another baseline, or to make a new one, run once without --fail-on-drop."
        )


def _unlike(new: Outline, retired: dict[str, bool], old: RunState | NoBaseline) -> Iterator[str]:
    """`retired` has every model of the new run."""
    if isinstance(old, NoBaseline):
        yield from [] if old.is_first else [old.why.rstrip(".")]
        return
    view, outline = counterpart(new, old)
    if unlike := [*obstacles(new, outline, old.run.state, pair_cases(new, outline))]:
        yield f"the run cannot be compared with {old.run.name}, as {', and '.join(unlike)}"
    # Set against itself, the baseline shows which of its own scores are withheld or missing.
    models = [each for each in against_baseline(old, old, view, MEAN)["models"] if not retired.get(each["name"])]
    if not models:
        yield NO_SHARED_MODEL
    yield from not_comparable(
        (each["name"], NO_SUCH_MODEL if each["name"] not in retired else None if unlike else each["not_comparable"])
        for each in models
    )


def scores_to_beat(new: Outline, ids: Iterable[str], models: Iterable[str], old: RunState) -> BaselineScores:
    """What `until: gate` records: the baseline's score on each case that both runs ask."""
    view, outline = counterpart(new, old)
    pairs, names = pair_cases(new, outline), set(models)
    lanes = {number: lane.name for number, lane in old.tested.items() if lane.name in names and not lane.retired}
    found = BaselineScores(cases=[], scores={name: [] for name in lanes.values()})
    for some in chunks(ids):
        by_old_id = {old_id: case_id for case_id in some if (old_id := pairs.old_id(case_id))}
        numbers = sorted(row.number for row in cases_by_id(old, by_old_id).values())
        for records in chain.from_iterable(pages_by_case(old, numbers, lanes)):
            if any(record.job.attempt for record in records):  # else it is outside the baseline's pilot
                found["cases"].append(by_old_id[records[0].case.id])
                for lane, repeats in CaseJobs(records[0].case, 0, False, records).by_lane().items():
                    least, most = mean_of([_bounds(old, each, view) for each in repeats])
                    found["scores"][lanes[lane]].append(least if least == most else [least, most])
    return found


def _bounds(state: RunState, record: JobRecord, view: ViewRow) -> Bounds:
    grade = score_job(state, record, view)
    has_failed = any(job and job.outcome in FAILURES for job in (record.job, *state.rival_jobs(record.job, view)))
    score = None if has_failed or state.is_win_by_default(view, grade) else grade.score
    return UNKNOWN if score is None else bounds_of(score, had_a_failed_call(record.attempts))
