"""What a model says to a request and what that costs, before it is put in an API's format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from typing import Any

from .conversation import REASONED, ToolCall, Turn
from .faults import IN_BAND_STATUS, UNANSWERED, WITHOUT_USAGE
from .scenario import Behaviour, CostForm, Step
from .wire import dumps, utf8

BYTES_PER_TOKEN = 4
BYOK_FEE = Decimal("0.05")
NANODOLLAR = Decimal("1e-9")
DEFAULT_CAP = 4096
_HALF = Decimal("0.5")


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
    input: Decimal
    output: Decimal
    form: CostForm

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


class Answer:
    """A step carried out. Only explicit token counts and `over_cap` can exceed the request's cap."""

    def __init__(self, id: str, request: ModelRequest, behaviour: Behaviour, step: Step, fault: str | None) -> None:
        self.id, self.request, self.fault = id, request, fault
        self.model = behaviour.served_model or request.model
        self.thoughts, self.served_by, self.late_reasoning = step.thoughts, step.served_by, behaviour.late_reasoning
        self.error_status = IN_BAND_STATUS.get(fault or "")  # An error carried inside the 200.
        self.started = fault not in ("error_in_200", "rate_limit_in_200")  # These come before the model does anything.
        self.shows_usage = self.started and fault not in WITHOUT_USAGE
        if fault in UNANSWERED or not self.started:
            (text, finish), calls = UNANSWERED.get(fault or "", ("", "stop")), []
        else:
            text, calls = _text(request, behaviour, step), _calls(id, step)
            finish = "length" if fault == "truncated" else "stop"
        size = len(utf8(Turn("assistant", text, calls).content))
        self.usage = usage = _usage(request, step, size, fault) if self.started else Usage(0, 0)
        usage.input = min(usage.input, behaviour.cuts_prompts_at or usage.input)
        for call in calls:
            call.id += REASONED if self.has_reasoned else ""
        room = (usage.output - usage.reasoning) * BYTES_PER_TOKEN
        if step.output_tokens is None and size > room:
            text, calls, finish = _cut(text, room), _cut_calls(calls, room - len(utf8(text))), "length"
        self.text, self.calls = text, calls
        self.finish = step.finish_reason or finish  # One of those in UNANSWERED, or an API's own word.
        self.tier = _tier(request, behaviour)
        factor = _HALF if request.is_batched else behaviour.tiers.get(self.tier or "", 1)
        self.bill = _bill(usage, behaviour, factor, step.cost)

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


def _usage(request: ModelRequest, step: Step, size: int, fault: str | None) -> Usage:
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
        output = reasoning + _tokens(size)
        output = min(output, request.cap or output)
    input_tokens = request.input_tokens if step.input_tokens is None else step.input_tokens
    cached = min(step.cached_tokens, input_tokens)
    written = min(step.cache_write_tokens, input_tokens - cached)
    return Usage(input_tokens, output, min(reasoning, output), cached, written)


def _bill(usage: Usage, behaviour: Behaviour, factor: Decimal | int, exact: Decimal | None) -> Bill:
    price = behaviour.price
    for_input = (usage.input - usage.cached - usage.cache_write) * price.input
    for tokens, rate in ((usage.cached, price.cached_input), (usage.cache_write, price.cache_write)):
        for_input += tokens * (price.input if rate is None else rate)
    for_input = for_input.scaleb(-6) * factor + (price.per_request or 0)
    for_output = (usage.output * price.output).scaleb(-6) * factor
    if exact is not None:
        for_input = min(for_input, exact)
    if behaviour.report_cost == "kaggle":
        for_input, for_output = for_input.quantize(NANODOLLAR, ROUND_DOWN), for_output.quantize(NANODOLLAR, ROUND_DOWN)
        exact = exact and exact.quantize(NANODOLLAR, ROUND_DOWN)
    return Bill(for_input, for_output if exact is None else exact - for_input, behaviour.report_cost)
