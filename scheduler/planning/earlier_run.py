"""What a grid must know of the run that it would continue, so that it is read as it was when that run began."""

from dataclasses import dataclass, field

from ...config.specs import JUDGED, GraderSpec, ModelSpec
from ...ledger.queries.entry_search import entry_at
from ...ledger.queries.job_records import all_views
from ...ledger.run_state import RunState
from ...ledger.view_judges import judges_of
from .pricing import Priced, as_frozen

_LAST_LENIENT_FORMAT = 2  # of the releases that accepted settings with no effect


@dataclass(frozen=True)
class EarlierRun:
    """By default there is none."""

    is_lenient: bool = False
    grid_sha256: str = ""
    models: dict[str, ModelSpec] = field(default_factory=dict)  # by name, with the judges
    frozen: dict[str, Priced] = field(default_factory=dict)  # the same, with their reservations
    judged: list[tuple[GraderSpec, ModelSpec]] = field(default_factory=list)  # each judge entry, the latest first
    has_images: bool = False
    judged_in_reused: list[tuple[GraderSpec, ModelSpec]] = field(default_factory=list)  # the run that `--reuse` names
    reused_ran_tools: bool = False
    tested: list[ModelSpec] = field(default_factory=list)


def judge_entries(state: RunState) -> list[tuple[GraderSpec, ModelSpec]]:
    return [
        (part, state.model(state.lanes[judges_of(view)[part.judge]]))
        for view in sorted(all_views(state), key=lambda view: -view.number)
        if view.judge
        for part in state.grader(view).leaves
        if part.type in JUDGED
    ]


def earlier_run(state: RunState) -> EarlierRun:
    plan = state.plan()
    may_have_images = any(model.image_tokens for model in state.models())
    return EarlierRun(
        is_lenient=entry_at(state, 1).get("format", 1) <= _LAST_LENIENT_FORMAT,
        grid_sha256=plan["grid_sha256"],
        models={lane.name: state.model(lane) for lane in state.lanes.values()},
        frozen={lane.name: as_frozen(state, lane) for lane in state.lanes.values()},
        judged=judge_entries(state),
        tested=[*map(state.model, state.tested.values())],
        has_images=may_have_images and any(b'"images":[' in state.read_blobs([page])[page] for page in plan["pages"]),
    )
