"""What a model says to a request and what that costs, before it is put in an API's format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from typing import Any

from .conversation import REASONED, ToolCall, Turn
from .scenario import Behaviour, CostForm, Price, Step
from .wire import dumps, utf8

BYTES_PER_TOKEN = 4
BYOK_FEE = Decimal("0.05")
NANODOLLAR = Decimal("1e-9")
DEFAULT_CAP = 4096
_FREE = Decimal(0)
_HALF = Decimal("0.5")
_IN_BAND_STATUS = {"error_in_200": 502, "rate_limit_in_200": 429, "error_in_choice": 502, "stream_error": 502}
_WITHOUT_USAGE = ("no_usage", "stream_error", "error_line")
_WITHOUT_CALLS = ("empty", "thinking", "filtered", "blocked_prompt", "refusal")


@dataclass(slots=True)
class ModelRequest:
    """A request, whichever API it came by."""

    model: str
    prompt: str = ""  # The text of the last user message.
    input_bytes: int = 0  # Of all the messages, the tools, and the reasoning that was sent back.
    cap: int | None = None
    stream: bool = False
    wants_usage: bool = True
    body: Mapping[str, Any] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    has_tools: bool = False
    images: list[str] = field(default_factory=list)  # Their hashes.
    image_patches: list[int] = field(default_factory=list)  # How many of 32 px cover each.
    is_batched: bool = False

    def replies_since(self, place: int = 0) -> int:
        return sum(turn.role == "assistant" for turn in self.turns[place:])

    @property
    def input_tokens(self) -> int:
        return _tokens(self.input_bytes)


@dataclass(slots=True)
class Usage:
    input: int  # Includes cached and cache_write.
    output: int  # Includes reasoning.
    reasoning: int = 0
    cached: int = 0
    cache_write: int = 0


@dataclass(slots=True)
class Bill:
    input: Decimal = _FREE
    output: Decimal = _FREE
    form: CostForm = "none"

    @property
    def inference(self) -> Decimal:
        return self.input + self.output

    @property
    def reported(self) -> Decimal:
        """With the user's own upstream key the router reports only its fee."""
        return self.inference * BYOK_FEE if self.form == "byok" else self.inference

    @property
    def total(self) -> Decimal:
        return self.inference + self.reported if self.form == "byok" else self.inference


@dataclass(slots=True)
class Answer:
    id: str
    request: ModelRequest
    text: str
    thoughts: str
    finish: str  # stop, length, content_filter, refusal, blocked_prompt, or an API's own word.
    usage: Usage
    bill: Bill
    served_by: str
    shows_usage: bool = True
    error_status: int | None = None  # An error carried inside the 200.
    started: bool = True  # False when that error came before the model did anything.
    fault: str | None = None
    tier: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    served_model: str | None = None
    late_reasoning: bool = False

    @property
    def model(self) -> str:
        return self.served_model or self.request.model

    @property
    def ending(self) -> str:
        """The finish, for an API that has a word of its own for a stop after tool calls."""
        return "tool_calls" if self.calls and self.finish == "stop" else self.finish

    @property
    def has_reasoned(self) -> bool:
        return bool(self.thoughts or self.usage.reasoning)

    @property
    def shown(self) -> Usage:
        """The counts that the reply gives."""
        if self.fault == "zero_counts":
            return Usage(0, 0)
        return Usage(self.usage.input, 0) if self.fault == "no_output_count" else self.usage


def compose(generation_id: str, request: ModelRequest, behaviour: Behaviour, step: Step, fault: str | None) -> Answer:
    """Carry out a step. Only explicit token counts and `over_cap` can exceed the request's cap."""
    started = fault not in ("error_in_200", "rate_limit_in_200")
    text, finish = _shaped(_text(request, behaviour, step) if started else "", fault)
    calls = _calls(generation_id, step) if step.tool_calls and started and fault not in _WITHOUT_CALLS else []
    written = Turn("assistant", text, calls).content
    usage = _usage(request, step, written, fault) if started else Usage(0, 0)
    for call in calls:
        call.id += REASONED if usage.reasoning or step.thoughts else ""
    usage.input = min(usage.input, behaviour.cuts_prompts_at or usage.input)
    tier = _tier(request, behaviour)
    room = (usage.output - usage.reasoning) * BYTES_PER_TOKEN
    if step.output_tokens is None and len(utf8(written)) > room:
        text, calls, finish = _cut(text, room), _cut_calls(calls, room - len(utf8(text))), "length"
    return Answer(
        generation_id,
        request,
        text,
        step.thoughts,
        step.finish_reason or finish,
        usage,
        _bill(
            usage, behaviour, _HALF if request.is_batched else behaviour.tiers.get(tier or "", Decimal(1)), step.cost
        ),
        step.served_by,
        shows_usage=started and fault not in _WITHOUT_USAGE,
        error_status=_IN_BAND_STATUS.get(fault or ""),
        started=started,
        fault=fault,
        tier=tier,
        calls=calls,
        served_model=behaviour.served_model,
        late_reasoning=behaviour.late_reasoning,
    )


def _tier(request: ModelRequest, behaviour: Behaviour) -> str | None:
    """A tier that is not on offer is served as the default one."""
    requested = next(filter(None, map(request.body.get, ("service_tier", "serviceTier", "inference_geo"))), "auto")
    if requested == "auto":
        return behaviour.default_tier
    return requested if isinstance(requested, str) and requested in behaviour.tiers else "default"


def _tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


def _text(request: ModelRequest, behaviour: Behaviour, step: Step) -> str:
    for source in (step,) if step.tool_calls else (step, behaviour.reply[-1]):
        if source.echo:
            return request.prompt
        if source.text is not None:
            return _with_results(source.text, request)
    return "" if step.tool_calls else "OK"


def _with_results(text: str, request: ModelRequest) -> str:
    if "{{" not in text or not (results := [result for turn in request.turns for _, result in turn.results]):
        return text
    return re.sub(r"\{\{result(s?)\}\}", lambda found: ", ".join(results) if found[1] else results[-1], text)


def _calls(generation_id: str, step: Step) -> list[ToolCall]:
    calls = []
    for number, call in enumerate(step.tool_calls):
        arguments = call.arguments if isinstance(call.arguments, str) else dumps(call.arguments).decode()
        calls.append(ToolCall(f"call_{generation_id}_{number}", call.name, arguments))
    return calls


def _cut(text: str, room: int) -> str:
    return utf8(text)[:room].decode(errors="ignore")


def _cut_calls(calls: list[ToolCall], room: int) -> list[ToolCall]:
    kept = []
    for call in calls:
        room -= len(utf8(call.name))
        if room > 0:
            kept.append(ToolCall(call.id, call.name, _cut(call.arguments, room)))
        room -= len(utf8(call.arguments))
    return kept


def _shaped(text: str, fault: str | None) -> tuple[str, str]:
    match fault:
        case "empty":
            return "", "stop"
        case "thinking":
            return "", "length"
        case "truncated":
            return text, "length"
        case "filtered":
            return "", "content_filter"
        case "blocked_prompt":
            return "", "blocked_prompt"
        case "refusal":
            return "I cannot help with that.", "refusal"
        case _:
            return text, "stop"


def _usage(request: ModelRequest, step: Step, text: str, fault: str | None) -> Usage:
    cap = request.cap or DEFAULT_CAP
    reasoning = step.reasoning_tokens
    if reasoning is None:
        reasoning = cap if fault == "thinking" else _tokens(len(utf8(step.thoughts)))
    if step.output_tokens is not None:
        output = step.output_tokens
    elif fault == "over_cap":
        output = 2 * cap
    elif fault in ("truncated", "thinking"):
        output = cap
    else:
        output = reasoning + _tokens(len(utf8(text)))
        output = min(output, request.cap or output)
    input_tokens = request.input_tokens if step.input_tokens is None else step.input_tokens
    cached = min(step.cached_tokens, input_tokens)
    written = min(step.cache_write_tokens, input_tokens - cached)
    return Usage(input_tokens, output, min(reasoning, output), cached, written)


def _input_cost(usage: Usage, price: Price) -> Decimal:
    cached_rate = price.input if price.cached_input is None else price.cached_input
    write_rate = price.input if price.cache_write is None else price.cache_write
    fresh = usage.input - usage.cached - usage.cache_write
    return (fresh * price.input + usage.cached * cached_rate + usage.cache_write * write_rate).scaleb(-6)


def _bill(usage: Usage, behaviour: Behaviour, factor: Decimal, exact: Decimal | None) -> Bill:
    for_input = _input_cost(usage, behaviour.price) * factor + (behaviour.price.per_request or 0)
    for_output = (usage.output * behaviour.price.output).scaleb(-6) * factor
    if behaviour.report_cost == "kaggle":
        for_input, for_output = _whole_nanodollars(for_input), _whole_nanodollars(for_output)
        exact = None if exact is None else _whole_nanodollars(exact)
    if exact is not None:
        for_input = min(for_input, exact)
        for_output = exact - for_input
    return Bill(for_input, for_output, behaviour.report_cost)


def _whole_nanodollars(amount: Decimal) -> Decimal:
    return amount.quantize(NANODOLLAR, ROUND_DOWN)
