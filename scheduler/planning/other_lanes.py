"""The lanes of a plan's judges, simulated users and models under `also`. Each stays for good, for its replies."""

from collections.abc import Callable, Iterable
from itertools import count

from ...config.specs import free_name
from ...ledger.job_numbers import FIRST_ALSO, FIRST_JUDGE, FIRST_USER
from ...ledger.lane_counts import is_frozen
from ...ledger.plan_format import PlannedModel
from ...ledger.run_state import RunState
from ...ledger.tables import Lane
from .compare_with_run import Differences, also_by_name, changed_settings, find_differences, is_unused
from .compiled_grid import CompiledGrid
from .compiled_lanes import CompiledModel
from .pricing import as_frozen, planned_lane


def match_lanes(state: RunState, compiled: CompiledGrid) -> Differences:
    """Gives all that the grid calls its lane. Raises if the run cannot take the grid."""
    is_new = state.run.size == 0
    found = Differences(lanes=[*range(1, len(compiled.models) + 1)]) if is_new else find_differences(state, compiled)
    _match_users(state, compiled, found)
    found.raise_if_refused(state)
    match_judges(state, compiled, found)
    return found


def match_judges(state: RunState, compiled: CompiledGrid, found: Differences) -> None:
    old = state.judges
    found.judges, found.corrected_judges = _match(
        state, compiled, found, compiled.judges, old, FIRST_JUDGE, lambda _: old
    )


def _match_users(state: RunState, compiled: CompiledGrid, found: Differences) -> None:
    """A model with replies keeps the user that it had."""
    had: list[dict[int, int]] = [{} for _ in compiled.users]  # for each, its models' lanes and their users' so far
    for number, model in zip(found.lanes, compiled.models, strict=True):
        if model.user is not None and number in state.lanes and (user_lane := state.lanes[number].user_lane):
            had[model.user][number] = user_lane
    found.users, corrected = _match(
        state, compiled, found, compiled.users, state.users, FIRST_USER, lambda index: had[index].values()
    )
    for user, now, its_models in zip(compiled.users, found.users, had, strict=True):
        for number, was in its_models.items():
            if was == now and now in corrected:
                found.corrected_users.add(number)
            elif was != now and is_frozen(state.lanes[number]):
                found.refusals.append(
                    f"{user.place}: {state.lanes[number].name} has already talked to {state.lanes[was].name}, and this "
                    "simulated user has another model or other settings."
                )


def _match(
    state: RunState,
    compiled: CompiledGrid,
    found: Differences,
    new: list[CompiledModel],
    old: dict[int, Lane],
    first_number: int,
    may_correct: Callable[[int], Iterable[int]],
) -> tuple[list[int], set[int]]:
    """The lane of each, which also gets the name that it has there, and the lanes that were corrected.

    One that has none takes an unused one among those that it `may_correct`, as when its id was misspelt.
    """
    left, numbers, corrected, unnumbered = dict(old), [], set(), count(first_number + len(old))
    names = {lane.name for lane in state.lanes.values()} | {model.spec.name for model in compiled.models}

    def take(fitting: Iterable[int]) -> Lane | None:
        return left.pop(next(iter(fitting), 0), None)

    asked = [model.spec.request_settings() for model in new]
    same = [take(n for n, lane in left.items() if state.model(lane).request_settings() == each) for each in asked]
    for index, (model, lane) in enumerate(zip(new, same, strict=True)):
        name = lane and lane.name
        if lane is None and (lane := take(n for n in may_correct(index) if n in left and is_unused(left[n]))):
            corrected.add(lane.number)
            names.discard(lane.name)
        names.add(name := name or free_name(model.spec.name, names))
        model.spec = model.spec.model_copy(update={"name": name})
        numbers.append(lane.number if lane else next(unnumbered))
        if lane:
            found.changes += changed_settings(state.model(lane), model.spec)
        elif state.run.size:
            found.changes.append(f"added {name}")
    return numbers, corrected


def planned_lanes(
    state: RunState, old: Iterable[Lane], numbers: list[int], new: list[CompiledModel], *, retire: bool = True
) -> list[PlannedModel]:
    """With those that the grid no longer has."""
    lanes = {lane.number: as_frozen(state, lane) for lane in old}
    for number, (spec, _) in lanes.items() if retire else ():
        lanes[number] = lanes[number]._replace(spec=spec.model_copy(update={"retired": True}))
    lanes |= {number: model.priced for number, model in zip(numbers, new, strict=True)}
    return [planned_lane(state, number, lanes[number], None) for number in sorted(lanes)]


def plan_also(state: RunState, also: list[CompiledModel]) -> list[PlannedModel]:
    """Each keeps the lane of its name."""
    old = also_by_name(state)
    unnumbered = count(FIRST_ALSO + len(old))
    numbers = [old[each.spec.name].number if each.spec.name in old else next(unnumbered) for each in also]
    return planned_lanes(state, old.values(), numbers, also, retire=False)
