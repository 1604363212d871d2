"""Checks a grid's `until`, and puts it into the plan."""

from itertools import compress

import orjson

from ...common.errors import InputError, quoted
from ...config.grid.loaded import Grid
from ...config.grid.schema import Until
from ...ledger.plan_format import BaselineScores, GateTerms, Plan, PlannedBaseline, PlannedUntil
from ...ledger.race.terms import BEST, wanted_ids
from ...ledger.run_state import RunState


def settle_until(grid: Grid, goal: str | None) -> None:
    """`--until` replaces the grid's goal, and keeps its other settings."""
    if goal not in (None, "best", "gate", "none"):
        raise InputError(f"--until must be best, gate or none, not {quoted(str(goal))}.")
    if goal:
        grid.until = None if goal == "none" else (grid.until or Until()).model_copy(update={"goal": goal})
    if grid.until is None:
        return
    name, lift = f"`until: {grid.until.goal}`", "or add `--until none`"
    if not grid.graders:
        raise InputError(f"{name} decides by scores, and the grid has no `graders`. Add one, {lift}.")
    if grid.on_failure == "withhold":
        why = "which only a model's last job can rule out"
        raise InputError(f"{name} cannot go with `on_failure: withhold`, {why}. Remove that, {lift}.")
    if grid.until.goal == BEST and sum(not model.spec.retired for model in grid.models) < 2:
        raise InputError(f"{name} needs two or more models that are not retired. Add one, {lift}.")


def plan_until(state: RunState, grid: Grid, gate: GateTerms | None, plan: Plan) -> PlannedUntil | None:
    """A gate with no terms is the first run of its series, which must ask every job to be the next one's baseline."""
    if (until := grid.until) is None or (until.goal != BEST and gate is None):
        return None
    planned = PlannedUntil(goal=until.goal, within=until.within, confidence=until.confidence, seed=until.seed)
    if gate:
        stored = state.put_blob(orjson.dumps(_among(gate.scores, set(wanted_ids(state, plan)))))
        planned["within"] = gate.drop
        planned["baseline"] = PlannedBaseline(
            source=gate.source, uid=gate.uid, checkpoint=gate.checkpoint, scores_sha256=stored
        )
        earlier = state.plan().get("until", {}).get("baseline") if state.run.size else None
        if earlier and (earlier["uid"], earlier["scores_sha256"]) == (gate.uid, stored):
            planned["baseline"] = earlier  # its later entries changed no score
    return planned


def _among(baseline: BaselineScores, wanted: set[str]) -> BaselineScores:
    kept = [case in wanted for case in baseline["cases"]]
    scores = {name: [*compress(each, kept)] for name, each in baseline["scores"].items()}
    return BaselineScores(cases=[*compress(baseline["cases"], kept)], scores=scores)
