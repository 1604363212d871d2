"""What the simulator is told to do, as plain data. An unknown key is an error."""

import json
from collections.abc import Mapping
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from .faults import FAULTS


class ScenarioError(ValueError):
    """A scenario that cannot be read, with the place and the reason."""


def _known_fault(name: str) -> str:
    if name not in FAULTS:
        nearest = get_close_matches(name, FAULTS, n=3) or sorted(FAULTS)
        raise ValueError(f"no fault is called {name!r}; try {', '.join(nearest)}")
    return name


def _as_range(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the range as [shortest, longest]")
    return bounds


def _as_steps(value: Any) -> Any:
    steps = value if isinstance(value, list | tuple) else [value]
    return [{"text": step} if isinstance(step, str) else step for step in steps]


Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Dollars = Annotated[Decimal, Field(ge=0)]
Fault = Annotated[str, AfterValidator(_known_fault)]
Latency = Annotated[tuple[Seconds, Seconds], BeforeValidator(_as_range), AfterValidator(_in_order)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
HeaderValue = Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[^\x00-\x1f\x7f]*$")]
# `byok` is a 5% fee with the upstream cost beside it, and both are billed. `kaggle` bills whole nanodollars.
CostForm = Literal["number", "string", "null", "kaggle", "perplexity", "xai", "byok", "none"]
Hint = Literal["retry-after", "retry-after-fraction", "retry-after-ms", "retry-after-date", "retry-delay", "none"]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Price(_Data):
    """US$ per million tokens. The cache rates default to the input rate."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None
    per_request: Dollars | None = None  # US$ a call, such as a search fee.


class RateLimit(_Data):
    """Limits on one model, and the form of its 429s. All apply at once; a refused call uses up no limit or step."""

    per_second: Annotated[float, Field(gt=0)] | None = None  # A token bucket that starts full.
    burst: Positive | None = None  # By default, one second's worth.
    per_window: Positive | None = None  # Calls in a fixed window that opens with the first call.
    tokens_per_window: Positive | None = None  # Input plus the cap. A call larger than this gets `too_large`.
    window: Annotated[float, Field(gt=0, le=1e9)] = 60  # Seconds.
    concurrency: Positive | None = None  # The most open calls.
    hint: Hint | None = None  # By default `retry-delay` (in the body) on Gemini, else `retry-after` (whole seconds).
    retry_after: Seconds | None = None  # Sent in place of the true wait. With no true wait, the default is 1.
    headers: Literal["openai", "azure", "anthropic", "openrouter"] | None = None  # OpenRouter's come on 429s only.

    @model_validator(mode="after")
    def _burst_has_a_rate(self) -> Self:
        if self.burst and not self.per_second:
            raise ValueError("burst needs per_second")
        return self


class ScriptedCall(_Data):
    name: str  # It need not be a tool that the request declares.
    arguments: dict[str, JsonValue] | str = {}  # Text is sent as it is, or as {} where the API has only objects.


class Step(_Data):
    """One reply. A bare string stands for `{text: ...}`."""

    # By default that of the last step of `reply`, or none beside tool calls. After tools have been called,
    # `{{result}}` stands for the last result, and `{{results}}` for all of them, with ", " between.
    text: str | None = None
    tool_calls: list[ScriptedCall] = []
    echo: bool = False  # Answer with the prompt.
    thoughts: str = ""  # Reasoning text, sent apart from the answer.
    finish_reason: str | None = None  # `stop`, `length` and `content_filter` are put in each API's words.
    input_tokens: Count | None = None  # Includes the cached and cache-write tokens.
    output_tokens: Count | None = None  # Includes the reasoning tokens.
    reasoning_tokens: Count | None = None
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0
    cost: Dollars | None = None  # The exact US$ billed, even for an error that would be free.
    generation_id: str | None = None
    served_by: str = "Simulator"  # The host, in chat completions.
    latency: Latency | None = None
    hold: bool | None = None
    fault: Fault | None = None  # It wins over the behaviour's `faults`, as a raw reply does.
    retry_after: Seconds | None = None  # The wait that the fault's hint gives.
    status: Annotated[int, Field(ge=200, le=599)] | None = None  # With `body`, a raw reply. Below 300 it is billed.
    headers: dict[HeaderName, HeaderValue] = {}  # Added to the reply.
    body: str | bytes | dict[str, Any] | list[Any] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fault and (self.status or self.body is not None):
            raise ValueError("give a fault, or a raw status and body, not both")
        if self.output_tokens is not None and (self.reasoning_tokens or 0) > self.output_tokens:
            raise ValueError("output_tokens includes reasoning_tokens, so it cannot be smaller")
        if self.input_tokens is not None and self.cached_tokens + self.cache_write_tokens > self.input_tokens:
            raise ValueError("input_tokens includes cached_tokens and cache_write_tokens, so it cannot be smaller")
        return self


# One step for each successive request with the same prompt; the last repeats.
Steps = Annotated[list[Step], BeforeValidator(_as_steps), Field(min_length=1)]


class Cache(_Data):
    """A prompt cache. `openai` is that of GPT-5.6 and later, and `automatic` that of its earlier models."""

    style: Literal["anthropic", "openai", "automatic"]
    fewest_tokens: Count = 1024
    seconds: Annotated[float, Field(ge=0)] = 300  # That an entry lasts after its last use.


class Behaviour(_Data):
    """How one model behaves."""

    price: Price = Price(input=Decimal(1), output=Decimal(2))
    report_cost: CostForm = "number"  # Of `usage.cost` in chat completions.
    tiers: dict[str, Dollars] = {}  # What each service tier multiplies the price by. `us` is Anthropic's region.
    default_tier: str | None = None  # The account's own choice, for a request that makes none.
    context_window: Positive | None = None  # As vLLM does, refuse a call whose input and cap do not fit in it.
    cuts_prompts_at: Positive | None = None  # As Ollama does, read only this many tokens and say nothing.
    image_tokens: Count = 85  # What each image is billed as.
    patch_multiplier: Dollars | None = None  # If set, an image is billed as its 32 px patches times this instead.
    cache: Cache | None = None
    served_model: str | None = None  # The id that replies name, as when Google reroutes a retired one.
    late_reasoning: bool = False  # As Azure does, give encrypted reasoning only on request, and last in a stream.
    refuses: list[str] = []  # Fields of a request, or cache marks, that get a 400.
    latency: Latency = (0, 0)  # Seconds, or a range. A call refused for its key or a rate limit has none.
    hold: bool = False  # Replies wait for `release()`.
    early_headers: bool = False  # Send the 200 and X-Generation-Id before the wait, as OpenRouter does.
    rate_limit: RateLimit = RateLimit()
    faults: dict[Fault, Annotated[float, Field(ge=0, le=1)]] = {}  # The share of calls that get each.
    reply: Steps = [Step(text="OK")]
    # By the first substring found in any message: the replies, in turn, that follow that message. The last repeats.
    # One that calls tools is skipped for a request that declares none.
    conversations: dict[str, Annotated[list[Steps], Field(min_length=1)]] = {}
    script: dict[str, Steps] = {}  # By the exact text of the last user message.
    script_contains: dict[str, Steps] = {}  # By the first substring found in the prompt.
    first: Annotated[list[Step], BeforeValidator(_as_steps)] = []  # The model's first calls, whatever their prompts.

    @model_validator(mode="after")
    def _rates_fit(self) -> Self:
        if sum(self.faults.values()) > 1 + 1e-9:
            raise ValueError("the rates in faults add up to more than 1")
        return self


class Batching(_Data):
    """How batches behave. Each request in one is answered as its model would answer it live, at half the price."""

    hold: bool = False  # A batch runs only at `release()`.
    seconds: Seconds = 0  # Before it runs.
    # What happens to the first creates. `lost_reply`, `error_after` and `stall` make the batch all the same.
    creates: list[Literal["ok", "rate_limit", "invalid", "lost_request", "lost_reply", "error_after", "stall"]] = []
    queue_limit: Positive | None = None  # The most requests that may wait. OpenAI's form fails the batch afterwards.
    runs_only: Count | None = None  # The rest of its requests expire, or if it is cancelled first, are cancelled.
    drops_lines: Count = 0  # These many are run and billed, and missing from the results.
    late_polls: Count = 0  # After a batch ends, these many polls count its successes, but their lines are not there.
    fails_validation: bool = False  # A batch is accepted, and then fails whole. Anthropic's cannot.
    pending_polls: Count = 0  # An upload is processed only at this look at it, and a create is refused until then.
    dialect: Literal["openai", "azure", "groq"] = "openai"  # Azure refuses a create for a full queue. Groq has cursors.
    has_expiry: bool = True  # If false, `expires_after` is an unknown field.
    deletes: Literal["ok", "error", "stall"] = "ok"
    repeats_lines: bool = False
    cuts_downloads: Count = 0  # These many first downloads stop halfway.
    listed: bool = True  # If false, lists leave out the client's batches.
    strangers: Count = 0  # Other people's batches, of the same size, that are made right after each.
    page_size: Positive = 100
    names_origin: str | None = None  # The host that replies give for results and uploads.


class Scenario(_Data):
    """The whole provider. A key set under `models` replaces the same key of `default`."""

    seed: int = 0
    api_key: str | None = None  # If set, any other key gets the API's bad-key error, which echoes it.
    keep_bodies: bool = True  # If false, the record keeps only hashes, and no headers.
    generation_misses: Count = 0  # How many look-ups of each generation give 404 at first.
    batches: Batching = Batching()
    default: Behaviour = Behaviour()
    models: dict[str, Behaviour] = {}

    def behaviour(self, model: str) -> Behaviour:
        own = self.models.get(model)
        if own is None:
            return self.default
        return self.default.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})


def parse_scenario(data: Mapping[str, Any] | Scenario | None, source: str = "scenario") -> Scenario:
    try:
        return Scenario.model_validate({} if data is None else data)
    except ValidationError as error:
        raise ScenarioError("\n".join(_problem(source, problem) for problem in error.errors())) from None


def _problem(source: str, problem: Mapping[str, Any]) -> str:
    place = ".".join(str(part)[:40] for part in problem["loc"]) or "top level"
    reason = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
    return f"{source}: {place}: {reason}"


def load_scenario(path: Path) -> Scenario:
    """Read a scenario from a JSON or YAML file."""
    try:
        content = path.read_bytes()
        data = json.loads(content) if path.suffix.lower() == ".json" else yaml.safe_load(content)
    except OSError as error:
        raise ScenarioError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise ScenarioError(f"{path}: {error}") from None
    return parse_scenario(data, str(path))
