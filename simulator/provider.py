"""Decides, the moment a request has arrived, how it will be answered and what it is billed."""

import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .answer import BYTES_PER_TOKEN, Answer, ModelRequest
from .apis.base import Api
from .faults import ERRORS, plain_error
from .limits import UNKNOWN_WAIT, Limiter, add_hint
from .prompt_cache import Entry, PromptCache, has_field, problem_with_marks
from .record import Call
from .routes import REDIRECTED
from .scenario import Behaviour, Scenario, Step
from .wire import utf8

_PLAIN = Step()


@dataclass(slots=True)
class Reply:
    """What to send: bytes, JSON, or an answer for its API to format."""

    status: int
    content: Any
    headers: dict[str, str] = field(default_factory=dict)
    fault: str | None = None
    work: Answer | None = None  # What is billed.
    latency: float = 0
    hold: bool = False
    early_headers: bool = False
    cache_entries: list[Entry] = field(default_factory=list)  # Those that can be read once it begins.

    def whole(self) -> Any:
        return self.content.whole() if isinstance(self.content, Api) else self.content


class _Model:
    """One model's behaviour, and how far its limits and scripts have got."""

    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.limiter = Limiter(behaviour.rate_limit, time.monotonic())
        self.cache = behaviour.cache and PromptCache(behaviour.cache)
        self._first = iter(behaviour.first)
        self._requests: Counter[str] = Counter()

    def next_step(self, request: ModelRequest, conversation_sha256: str) -> tuple[Step, int]:
        """The step for this request, and how many times the same conversation has taken a step before."""
        earlier = self._requests[conversation_sha256]
        if step := next(self._first, None):
            return step, earlier
        self._requests[conversation_sha256] += 1
        behaviour = self.behaviour
        steps = (
            _in_conversation(behaviour, request)
            or behaviour.script.get(request.prompt)
            or next((steps for part, steps in behaviour.script_contains.items() if part in request.prompt), None)
            or behaviour.reply
        )
        return steps[min(earlier, len(steps) - 1)], earlier


class Provider:
    """Plays a scenario."""

    def __init__(self, scenario: Scenario, id_prefix: str) -> None:
        self.scenario = scenario
        self._id_prefix = id_prefix
        self._models: dict[str, _Model] = {}

    def accepts(self, key: str) -> bool:
        return self.scenario.api_key in (None, key)

    def decide(self, call: Call, api: type[Api], request: ModelRequest, open_calls: int) -> Reply:
        if request.model not in self._models:
            self._models[request.model] = _Model(self.scenario.behaviour(request.model))
        model = self._models[request.model]
        request.input_bytes += _image_tokens(request, model.behaviour) * BYTES_PER_TOKEN
        limit = model.behaviour.rate_limit
        tokens = request.input_tokens + (request.cap or 0)
        if limit.tokens_per_window and tokens > limit.tokens_per_window:
            return refuse(call, api, "too_large")
        if reason := _invalid_reason(request, model.behaviour):
            return refuse_invalid(api, reason)
        wait = None if request.is_batched else model.limiter.admit(time.monotonic(), tokens, open_calls)
        if wait is None:
            reply = self._perform(call, api, request, model)
        else:
            reply = _error_reply(call, api, "rate_limit", model.behaviour, _PLAIN, wait)
        reply.headers = model.limiter.headers(refused=reply.status == 429) | reply.headers
        return reply

    def _perform(self, call: Call, api: type[Api], request: ModelRequest, model: _Model) -> Reply:
        behaviour = model.behaviour
        step, earlier = model.next_step(request, call.conversation_sha256)
        latency, longest = step.latency or behaviour.latency
        fault, raw = step.fault, step.status is not None or step.body is not None
        if behaviour.faults or longest > latency:
            # Seeded by the request, so the order in which calls arrive changes nothing.
            chance = random.Random(utf8(f"{self.scenario.seed}/{request.model}/{call.conversation_sha256}/{earlier}"))
            latency = chance.uniform(latency, longest)
            fault = fault or (None if raw else _draw(behaviour.faults, chance.random()))
        cached = model.cache and model.cache.look_up(request)
        if cached and cached.keys:
            step = step.model_copy(update={"cached_tokens": cached.read, "cache_write_tokens": cached.written})
        answer = Answer(step.generation_id or f"{self._id_prefix}{call.number}", request, behaviour, step, fault)
        if raw:
            reply = _raw_reply(api, step, answer)
        elif fault in ERRORS:
            reply = _error_reply(call, api, fault, behaviour, step, UNKNOWN_WAIT)
            if fault == "error_with_usage":
                reply.content |= {key: value for key, value in api(answer).whole().items() if key.startswith("usage")}
            reply.work = answer if ERRORS[fault][api.family].billed or step.cost else None
        else:
            reply = Reply(200, api(answer), fault=fault, work=answer if answer.started or step.cost else None)
            reply.early_headers = behaviour.early_headers
        if reply.work:
            reply.headers["x-generation-id"] = answer.id
            reply.cache_entries = model.cache.keep(cached) if model.cache and cached and not request.is_batched else []
        reply.headers |= {name.lower(): value for name, value in step.headers.items()}
        reply.latency = latency
        reply.hold = behaviour.hold if step.hold is None else step.hold
        return reply


def refuse(call: Call, api: type[Api], fault: str) -> Reply:
    error = ERRORS[fault][api.family]
    body = error.body(key=api.key(call.headers), model=call.model, prompt=call.prompt)
    return Reply(error.status, body, fault=fault)


def refuse_invalid(api: type[Api], reason: str) -> Reply:
    return Reply(400, plain_error(api.family, 400, reason).body(), fault="bad_request")


def _image_tokens(request: ModelRequest, behaviour: Behaviour) -> int:
    if behaviour.patch_multiplier is None:
        return len(request.images) * behaviour.image_tokens
    return sum(math.ceil(patches * behaviour.patch_multiplier) for patches in request.image_patches)


def _in_conversation(behaviour: Behaviour, request: ModelRequest) -> list[Step] | None:
    contents = [turn.content for turn in request.turns] if behaviour.conversations else []
    for part, replies in behaviour.conversations.items():
        place = next((place for place, text in enumerate(contents) if part in text), None)
        if place is not None and (request.has_tools or not any(step.tool_calls for steps in replies for step in steps)):
            return replies[min(request.replies_since(place + 1), len(replies) - 1)]
    return None


def _invalid_reason(request: ModelRequest, behaviour: Behaviour) -> str | None:
    window, tokens, cap = behaviour.context_window, request.input_tokens, request.cap or 0
    if window and tokens + cap > window:
        return (
            f"This model's maximum context length is {window} tokens, and the request needs {tokens + cap} "
            f"({tokens} in the messages, {cap} in the completion)."
        )
    for name in behaviour.refuses:
        if has_field(request.body, name):
            return f"{name} is not supported with this model."
    return problem_with_marks(request.body) if behaviour.cache else None


def _draw(rates: dict[str, float], point: float) -> str | None:
    for fault, rate in rates.items():
        point -= rate
        if point < 0:
            return fault
    return None


def _error_reply(call: Call, api: type[Api], fault: str, behaviour: Behaviour, step: Step, wait: float) -> Reply:
    reply, limit = refuse(call, api, fault), behaviour.rate_limit
    if fault == "redirect":
        reply.headers["location"] = REDIRECTED + call.path.removeprefix(REDIRECTED)
    hinted = limit.retry_after if step.retry_after is None else step.retry_after
    if ERRORS[fault][api.family].is_transient or step.retry_after is not None:
        hint = limit.hint or ("retry-delay" if api.family == "gemini" else "retry-after")
        true_wait = math.ceil(wait) if hint == "retry-after" else wait
        add_hint(hint, true_wait if hinted is None else hinted, reply.headers, reply.content["error"])
    return reply


def _raw_reply(api: type[Api], step: Step, answer: Answer) -> Reply:
    status, body = step.status or 200, step.body
    if body is None:
        body = api(answer).whole() if status < 300 else plain_error(api.family, status, f"Error {status}.").body()
    return Reply(
        status, utf8(body) if isinstance(body, str) else body, work=answer if status < 300 or step.cost else None
    )
