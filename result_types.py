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
    judge_usd: str  # the judges' part of `known_usd`
    cache_saved_usd: str  # what prompt caching saved, after paying for its writes
    user_usd: str  # and the simulated users'
    declared_usd: str  # the part of `known_usd` that is the price declared for a function or a service


class Jobs(TypedDict):
    total: int
    wanted: int  # without those outside a pilot, and those that a retired model left
    judging: int  # answers still to be graded, in a run with a judge
    attempts: int
    reasked: int
    reused: int
    imported: int
    ungraded: int
    midway: int  # pending conversations that have an answered step
    orphans: int
    outcomes: dict[Outcome, int]


class CutOff(TypedDict):
    """Calls whose process died. Until the run resumes, the ledger has them as open and their money as held."""

    calls: int
    usd: str


class InBatches(TypedDict):
    """Calls that the provider has in batches, and their reservations. They are billed though the run stops."""

    calls: int
    usd: str


class Lost(TypedDict):
    """Calls whose replies were lost, in any role and however often their jobs were sent again."""

    calls: int
    unresolved_calls: int  # those of them that have no receipt
    usd: str  # that may have been billed for those


class Best(TypedDict):
    """The highest score in the primary view."""

    name: str
    score: float
    is_partial: bool
    answered_by: NotRequired[list[str]]  # the models that its replies name, where those are others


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
    cut_off: CutOff | None
    in_batches: InBatches | None
    lost: Lost | None
    parked: list[str]  # models, judges and simulated users
    best: Best | None


Spread = dict[Literal["jobs", "median", "p95", "total"], float]


class Calls(TypedDict):
    """Of a model's jobs, or of those under one value of a breakdown."""

    jobs: int
    outside_pilot: int  # of those
    outcomes: dict[Outcome, int]
    finish_reasons: dict[Outcome, dict[str, int]]
    known_usd: str
    declared_usd: str
    cost_usd: str | None
    failed_usd: str
    paid_elsewhere: int
    elsewhere_usd: str | None  # what those jobs are said to have cost, if that is known for all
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
    covers_pilot: bool  # the partial figures are those of a finished pilot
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
    answered_by: dict[str, int]  # jobs by the model that their replies name, where that is another
    other_tiers: dict[str, int]
    commonest_error: CommonError | None


class CacheUse(TypedDict):
    read_tokens: int
    written_tokens: int
    saved_usd: str  # below 0 if the writes cost more than the reads saved


class RaceFacts(TypedDict):
    standing: str | None  # once `until` has stopped it: dropped, won, passed, failed or stopped
    decided_at: int | None  # after how many cases
    beaten_by: str | None


class ModelFacts(CallWarnings, RaceFacts):
    name: str
    model: str | None
    entry: str  # its name without its axes
    axes: dict[str, Any]
    retired: bool
    outside_pilot: int  # jobs
    shares_a_seed: bool  # between its repeats
    max_tokens: int | None
    attempts: int
    rate_limited: int
    reasked: int
    reused: int
    imported: int
    retry_overloaded: bool
    spent_cap_on_reasoning: int
    cache: CacheUse | None
    known_usd: str
    held_usd: str
    unresolved_usd: str
    rejected_usd: str


class ToolError(TypedDict):
    text: str
    results: int


class ToolUse(TypedDict):
    jobs_with_a_call: int
    results: int
    errors: int
    cut: int
    scrubbed: int
    commonest_error: ToolError | None


class AgentUse(TypedDict):
    answers_without_a_call: int
    answers_after_a_failed_call: int
    answers_after_a_cut_reply: int  # or an empty one
    at_limit: int  # jobs that met max_calls or max_usd
    refused: dict[str, int]  # requests, by the reason
    repeats: int  # requests that were given the reply to an identical one


class Model(ModelFacts, Calls):
    breakdown: dict[str, dict[str, Calls]]
    steps: int
    max_steps: int
    out_of_turns: int
    tool_use: ToolUse | None
    agent: AgentUse | None


class Judge(ModelFacts):
    """Where a model's facts count jobs, a judge's count its calls."""

    views: list[str]
    replies: int
    waiting: int
    parked: str | None
    overrun_usd: str


class User(ModelFacts):
    """A simulated one. Its facts count its calls too."""

    models: list[str]  # that it talks to
    replies: int
    waiting: int
    parked: str | None
    overrun_usd: str


class AggregateScore(TypedDict):
    score: float | None
    interval: list[float] | None
    partial_score: float | None  # over the finished `cases`, while there are others
    partial_interval: list[float] | None
    cases: int


class LabelScores(TypedDict):
    precision: float | None  # None if the label was never given
    recall: float | None  # None if it was never expected
    f1: float | None
    support: int


class Classification(TypedDict):
    jobs: int  # those that have a score
    macro_f1: float | None
    labels: dict[str, LabelScores]
    matrix: dict[str, dict[str, int]]  # jobs by the expected label, then by the given one or "(none)"


class PairwiseScores(TypedDict):
    win_rate: float | None  # its mean score, in which a tie is half a win
    interval: list[float] | None
    wins: int
    ties: int
    losses: int
    wins_by_default: int  # of the wins: the other call failed, or its answer is invalid, so no judge was called
    losses_by_default: int  # likewise


class Attempted(TypedDict):
    jobs: int  # those with a score, but for the ones that the judge labelled not_attempted
    mean_score: float | None  # over them
    f_score: float  # the harmonic mean of that and of the mean over all


class ModelScores(ModelFacts, Scores, GraderDetails):
    aggregates: dict[str, AggregateScore]
    breakdown: dict[str, dict[str, Scores]]
    groups: dict[str, Any] | None
    repeats: dict[str, Any] | None
    near_misses: int  # answers that a built-in rule scored 0, although they hold the expected one
    members: dict[str, dict[str, Any]]  # each one's `mean` over the answers that it `assessed`
    classification: Classification | None
    attempted: Attempted | None
    pairwise: PairwiseScores | None
    is_rival: bool  # whether it is the one model that the view, or a member of it, compares the others with
    wins_by_default: int  # scores that count one, in a pairwise view or a pairwise member
    awaiting_rival: int  # answers with no score, since the model that they are compared with has none


class Agreement(TypedDict):
    """Of a judge's view with another, over the answers that both graded. A score above 0.5 is a pass."""

    view: str
    answers: int
    agreement: float | None
    kappa: float | None
    both_pass: int
    only_judge_passes: int
    only_other_passes: int
    both_fail: int


class SubsetScore(TypedDict):
    name: str
    mean_score: float | None
    interval: list[float] | None


class Subset(TypedDict):
    """Scores on a part of the cases."""

    cases: int
    models: list[SubsetScore]


class PairedResult(TypedDict):
    """The difference is A less B, and a win is A's."""

    paired: int
    difference: float | None
    interval: list[float] | None
    better: str | None
    wins: int
    losses: int


class Neighbours(PairedResult):
    """A model and the next in rank, paired by case. `better` allows for the number of pairs of models."""

    a: str
    b: str
    most_different: list[str]  # the ids of up to ten cases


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
    judge: str | None  # the first of them
    judges: list[str]
    members: list[str]
    against: str | None
    first_position_wins: float | None  # the share of a pairwise judge's verdicts with a winner that chose A
    longer_answer_wins: float | None  # and that chose the longer answer, where one was
    no_verdict: int
    agreement: list[Agreement]
    common: Subset | None  # while the models have finished different cases: on those that all have
    before_cases_were_added: Subset | None
    neighbours: list[Neighbours]
    contenders: list[str]  # the leader, then the models that are not clearly behind it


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


class Amendment(TypedDict):
    entry: int
    time: str
    changes: list[str]
    after_first_answer: bool
    cases_before: int
    cases: int


class BaselineModel(TypedDict):
    """Over the `paired` cases. A difference is this run's score less the baseline's."""

    name: str
    not_comparable: str | None  # why
    paired: int
    independent_units: int
    score: float | None
    baseline_score: float | None
    difference: float | None
    interval: list[float] | None
    standing: str | None  # if `until: gate` has stopped it, against this baseline
    skipped: int  # cases
    verdict: str | None  # "better" or "worse", if that is clear after allowing for the number of models
    improved: int
    worse: list[str]  # cases with a worse answer, the worst first
    failed: list[str]  # cases with a failed call, which scores 0 and is no answer
    failed_in_baseline: int
    wins_by_default: int  # cases with a pairwise one. Those that have one in either run are not paired
    answered_difference: float | None  # without the cases that have a failed call in either run
    answered_interval: list[float] | None


class Baseline(TypedDict):
    run: str
    checkpoint: str
    simulated: bool
    view: str
    baseline_view: str
    aggregate: str | None
    models: list[BaselineModel]
    differences: list[str]  # between the two runs' cases, prompts, keys, graders and settings


class Dropped(TypedDict):
    name: str
    beaten_by: str
    cases: int


class Progress(TypedDict):
    """A model's mean in the primary view, over the first cases of a race's order."""

    name: str
    means: list[list[Any]]  # pairs of a number of cases and the mean
    baseline_means: list[list[Any]] | None  # in a gate, the baseline's over the same cases


class Decision(TypedDict):
    """What `until` has shown."""

    goal: str
    settled: bool
    winner: str | None
    within: float  # for a gate, the fall that it allows
    confidence: float
    seed: int
    skipped: int  # jobs
    saved_usd: str | None  # an estimate, at each model's mean cost
    dropped: list[Dropped]
    still_in: list[str]
    passed: list[str]
    failed: list[str]
    baseline: str | None
    voided_by: list[str]  # the terms that were changed after the first answer, which voids the guarantee
    progress: list[Progress]


class Reviews(TypedDict):
    """Of the reviews in force: each job's latest."""

    jobs: int
    by: list[str]
    agreement: dict[str, Agreement]  # by view, which stands where the judge does
    view: str  # the one that holds them
    base: str | None  # the view that gives it its other scores
    under_earlier_key: int  # jobs whose expected answer has changed since


class Notice(TypedDict):
    kind: str
    text: str
    view: NotRequired[str]  # where it counts the jobs of one


class Report(Overview):
    dataset: dict[Literal["sha256", "cases", "sources"], Any]
    axes: dict[str, list[Any]]
    repeats: int
    cluster_by: str | None
    on_failure: str
    breakdown: dict[str, list[str]]
    models: list[Model]
    judges: list[Judge]
    users: list[User]
    views: list[View]
    earlier_views: list[EarlierView]
    late_settings: list[LateSetting]
    amendments: list[Amendment]
    decision: Decision | None
    reviews: Reviews | None
    notices: list[Notice]
    cases: NotRequired[dict[str, Any]]  # with `--cases`
    baseline: NotRequired[Baseline]
    limits: NotRequired[dict[Literal["cap", "providers"], Any]]  # the ledger's, if it has any
    new_calls: NotRequired[int]  # from `run` and `resume`


class ToolCall(TypedDict):
    name: str
    arguments: Any
    result: str | None  # None if the tool was not run


class StepToolCall(ToolCall):
    is_error: bool
    state_changes: list[dict[str, Any]]  # what it did to `job.state`, as a JSON Patch


class Step(TypedDict):
    """One prompt to the model under test, its simulated user or a judge. Its money is that of all its attempts."""

    by: str
    is_judge: bool
    is_user: bool
    views: list[str]  # those that took their score from it
    turn: str | None  # the scripted or simulated user's message that it answers
    result: str | None
    text: str | None
    thinking: str | None
    tool_calls: list[StepToolCall]
    error: str | None
    attempts: list[str]
    origin: str
    input_tokens: int | None
    output_tokens: int | None
    seconds: float | None
    cost_usd: str | None
    known_usd: str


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
    steps: int
    tool_calls: list[ToolCall]
    data: Any
    judge_usd: str
    transcript: list[Step] | None  # None until it calls a judge, or a model with tools or turns
    elsewhere_usd: str | None
    axes: dict[str, Any]
    declared_usd: str
    near_miss: dict[str, bool]
    user_usd: str
    state: Any  # the last `job.state`. None if its model has none
    reviewed_by: str | None
    reviewed_at: str | None
    review_note: str | None
