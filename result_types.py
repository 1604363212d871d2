"""What the Python API returns and `--json` prints: plain dicts with at least these keys. Money is a decimal string."""

from typing import Any, Literal, NotRequired, TypedDict

from .ledger.states import Outcome, State


class Cost(TypedDict):
    budget_usd: str
    known_usd: str
    held_usd: str
    unresolved_usd: str
    rejected_usd: str
    left_usd: str
    billed_usd: str | None
    billed_difference_usd: str | None
    billed_final: bool
    freed_usd: str
    projected_usd: str | None
    overrun_usd: str


class Jobs(TypedDict):
    total: int
    attempts: int
    reasked: int
    reused: int
    imported: int
    ungraded: int
    orphans: int
    outcomes: dict[Outcome, int]


class Overview(TypedDict):
    """What `runs`, `status` and `report` share."""

    run: str
    state: State
    reason: str | None
    simulated: bool
    checkpoint: str
    planned_at: str
    updated_at: str
    pilot: dict[Literal["cases", "of"], int] | None
    cost: Cost
    jobs: Jobs


Spread = dict[Literal["jobs", "median", "p95", "total"], float]


class Calls(TypedDict):
    """Of a model's jobs, or of those under one value of a breakdown."""

    jobs: int
    outcomes: dict[Outcome, int]
    finish_reasons: dict[Outcome, dict[str, int]]
    known_usd: str
    cost_usd: str | None
    failed_usd: str
    paid_elsewhere: int
    seconds: Spread | None
    input_tokens: Spread | None
    output_tokens: Spread | None
    reasoning_tokens: Spread | None


class Mean(TypedDict):
    mean_score: float | None
    partial_mean_score: float | None
    withheld: bool
    scored: int
    perfect: int
    valid: int


class Scores(Mean, Calls):
    """The same jobs in one view."""

    interval: list[float] | None
    partial_interval: list[float] | None
    first_attempt_score: float | None
    provisional: bool
    ungraded: int
    independent_units: int
    reasons: dict[str, int]
    usd_per_perfect: str | None
    usd_per_perfect_bounds: list[str] | None
    invalid_usd: str


class GraderDetails(TypedDict):
    metrics: dict[str, dict[str, Any]]
    labels: dict[str, dict[str, Any]]
    confusions: list[dict[str, Any]]


class CommonError(TypedDict):
    text: str
    jobs: int


class CallWarnings(TypedDict):
    answered_at_cap: int
    short_input: int
    scrubbed: int
    other_tiers: dict[str, int]
    commonest_error: CommonError | None


class ModelFacts(CallWarnings):
    name: str
    model: str | None
    retired: bool
    max_tokens: int | None
    attempts: int
    rate_limited: int
    reasked: int
    reused: int
    imported: int
    retry_overloaded: bool
    spent_cap_on_reasoning: int
    known_usd: str
    held_usd: str
    unresolved_usd: str
    rejected_usd: str


class Model(ModelFacts, Calls):
    breakdown: dict[str, dict[str, Calls]]


class ModelScores(ModelFacts, Scores, GraderDetails):
    breakdown: dict[str, dict[str, Scores]]
    groups: dict[str, Any] | None
    repeats: dict[str, Any] | None


class View(TypedDict):
    name: str
    type: str
    primary: bool
    post_hoc: bool
    change: str | None
    note: str | None
    rules: int
    outdated: bool
    models: list[ModelScores]
    pooled: GraderDetails


class EarlierScores(Mean):
    name: str
    jobs: int


class EarlierView(TypedDict):
    name: str
    change: str | None
    note: str | None
    models: list[EarlierScores]


class LateSetting(TypedDict):
    setting: str
    was: str | None
    now: str | None
    entry: int


class Notice(TypedDict):
    kind: str
    text: str


class Report(Overview):
    dataset: dict[Literal["sha256", "cases"], Any]
    repeats: int
    cluster_by: str | None
    on_failure: str
    breakdown: dict[str, list[str]]
    models: list[Model]
    views: list[View]
    earlier_views: list[EarlierView]
    late_settings: list[LateSetting]
    notices: list[Notice]
    cases: NotRequired[dict[str, Any]]  # with `--cases`
    new_calls: NotRequired[int]  # from `run` and `resume`


class Row(TypedDict):
    model: str
    case: str
    repeat: int
    outcome: Outcome
    attempts: int
    reasked: int
    text: str | None
    finish_reason: str | None
    error: str | None
    generation_id: str | None
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    served_model: str | None
    served_by: str | None
    origin: str | None
    seconds: float | None
    cost_usd: str | None
    known_usd: str
    prompt_sha256: str | None
    run: str
    simulated: bool
    expected: Any
    fields: dict[str, Any]
    scores: dict[str, float | None]
    valid: dict[str, bool | None]
    reasons: dict[str, str | None]
    metrics: dict[str, dict[str, float | None]]
    extracted: dict[str, str | None]
    thinking: str | None
    sent_at: str | None
