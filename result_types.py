"""The types of what the Python API returns: plain dicts with at least these keys. Money is a decimal string."""

from typing import Any, NotRequired, TypedDict

from .ledger.states import Outcome, State


class Cost(TypedDict):
    budget_usd: str
    known_usd: str
    held_usd: str
    unresolved_usd: str
    rejected_usd: str
    left_usd: str
    projected_usd: str | None


class Jobs(TypedDict):
    total: int
    attempts: int
    reasked: int
    reused: int
    imported: int
    ungraded: int
    outcomes: dict[Outcome, int]


class ModelScores(TypedDict):
    name: str
    jobs: int
    mean_score: float | None
    partial_mean_score: float | None
    interval: list[float] | None
    provisional: bool
    perfect: int
    valid: int
    known_usd: str | None
    usd_per_perfect: str | None
    outcomes: dict[Outcome, int]
    breakdown: dict[str, dict[str, dict[str, Any]]]


class View(TypedDict):
    name: str
    primary: bool
    post_hoc: bool
    models: list[ModelScores]


class Overview(TypedDict):
    """What `runs`, `status` and `report` share."""

    run: str
    state: State
    reason: str | None
    simulated: bool
    checkpoint: str
    cost: Cost
    jobs: Jobs
    pilot: Any


class Report(Overview):
    views: list[View]
    new_calls: NotRequired[int]  # from `run` and `resume`


class Row(TypedDict):
    model: str
    case: str
    repeat: int
    outcome: Outcome
    attempts: int
    text: str | None
    finish_reason: str | None
    generation_id: str | None
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    served_by: str | None
    seconds: float | None
    cost_usd: str | None
    prompt_sha256: str | None
    expected: Any
    fields: dict[str, Any]
    scores: dict[str, float | None]
