"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from ..answer import BYTES_PER_TOKEN, ModelRequest, Usage
from ..conversation import ToolCall, Turn, sign
from ..wire import Json, dumps, event
from .base import Api, Invalid, Url, halves, read_cap, read_messages, read_model, read_object, text_of
from .validation import add_reasoning, make_request, read_call, read_tools

_NO_SAMPLING_SINCE = "2026-10-21"
_LEAST_THINKING = 1024
_TOOL_PROMPT_TOKENS = 500
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "content_filter": "refusal",
    "blocked_prompt": "refusal",
    "tool_calls": "tool_use",
}


def _event(kind: str, **data: Any) -> bytes:
    return event({"type": kind, **data}, kind)


class Anthropic(Api):
    name = "anthropic"
    family = "anthropic"
    key_header = "x-api-key"
    request_id_header = "request-id"
    keep_alive = _event("ping")

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Url) -> ModelRequest:
        model = read_model(body.get("model"))
        messages = read_messages(body.get("messages"), "messages", ("user", "assistant"))
        turns = [Turn("system", text_of(body.get("system"))), *map(_turn, messages)]
        cap = read_cap(body.get("max_tokens"), "max_tokens")
        if cap is None:
            raise Invalid("max_tokens is required.")
        _check_settings(body, headers.get("anthropic-version"), cap)
        tools = read_tools(body.get("tools"), "input_schema")
        request = make_request(model, turns, tools, cap, body.get("stream") is True)
        if request.has_tools:
            request.input_bytes += _TOOL_PROMPT_TOKENS * BYTES_PER_TOKEN
        return request

    def whole(self) -> Json:
        answer = self.answer
        if answer.error_status:
            return self.error_body() | self.usage()
        blocks = self._thinking() + ([{"type": "text", "text": answer.text}] if answer.text else [])
        blocks += [_use(call) | {"input": call.as_object or {}} for call in answer.calls]
        return self._message(blocks) | self._stop() | self.usage()

    def opening(self) -> bytes:
        answer, message = self.answer, self._message([])
        if answer.shows_usage or answer.error_status:
            # Output is counted as it goes, so the first figure is not the bill.
            so_far = {"output_tokens": min(1, answer.usage.output), "output_tokens_details": None}
            message["usage"] = self.counts(answer.shown) | so_far
        events = [_event("message_start", message=message), self.keep_alive]
        for block in self._thinking():
            names = [name for name in ("thinking", "signature") if name in block]
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in names]
            events.append(_streamed_block(0, block | dict.fromkeys(names, ""), deltas))
        if answer.text:
            events.append(_event("content_block_start", index=self._index, content_block={"type": "text", "text": ""}))
        return b"".join(events)

    def delta(self, text: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": "text_delta", "text": text})

    def closing(self) -> bytes:
        stop = _event("content_block_stop", index=self._index) if self.answer.text else b""
        for index, call in enumerate(self.answer.calls, self._index + bool(self.answer.text)):
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(call.arguments)]
            stop += _streamed_block(index, _use(call), deltas)
        return stop + _event("message_delta", delta=self._stop(), **self.usage()) + _event("message_stop")

    def failure(self) -> bytes:
        usage = _event("message_delta", delta={}, **self.usage()) if self.answer.shows_usage else b""
        return usage + event(self.error_body(), "error")

    @property
    def _index(self) -> int:
        return len(self._thinking())

    def _thinking(self) -> list[Json]:
        answer = self.answer
        if answer.thoughts:
            signature = sign(answer.thoughts, answer.usage.reasoning)
            return [{"type": "thinking", "thinking": answer.thoughts, "signature": signature}]
        is_hidden = answer.calls and answer.has_reasoned
        return [{"type": "redacted_thinking", "data": sign("", answer.usage.reasoning)}] if is_hidden else []

    def _message(self, blocks: list[Json]) -> Json:
        return {
            "id": self.answer.id,
            "type": "message",
            "role": "assistant",
            "model": self.answer.model,
            "content": blocks,
            "stop_reason": None,
            "stop_sequence": None,
        }

    def _stop(self) -> Json:
        return {"stop_reason": _STOP_REASONS.get(self.answer.ending, self.answer.ending), "stop_sequence": None}

    def counts(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.input - usage.cached - usage.cache_write,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
            "service_tier": "standard",
            "inference_geo": "us" if self.answer.tier == "us" else "global",
        }


def _use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}


def _streamed_block(index: int, start: Json, deltas: list[Json]) -> bytes:
    events = [_event("content_block_start", index=index, content_block=start)]
    events += [_event("content_block_delta", index=index, delta=delta) for delta in deltas]
    return b"".join(events) + _event("content_block_stop", index=index)


def _turn(message: Json) -> Turn:
    content = message.get("content")
    turn = Turn(message["role"], text_of(content))
    for place, block in enumerate(content if isinstance(content, list) else []):
        match block.get("type"):
            case "tool_use":
                turn.calls.append(read_call(block.get("id"), block.get("name"), dumps(block.get("input")).decode()))
            case "tool_result":
                if place != len(turn.results):
                    raise Invalid("tool_result blocks must come first in their message.")
                turn.results.append((str(block.get("tool_use_id")), text_of(block.get("content"))))
            case "thinking" | "redacted_thinking":
                add_reasoning(turn, text_of(block.get("thinking")), block.get("signature", block.get("data")))
    return turn


def _check_settings(body: Json, version: str | None, cap: int) -> None:
    if not version:
        raise Invalid("The anthropic-version header is required.")
    sampling = ("temperature", "top_p", "top_k") if version >= _NO_SAMPLING_SINCE else ()
    for name in ("seed", *sampling):
        if name in body:
            raise Invalid(f"{name} is not accepted by version {version}.")
    thinking = read_object(body.get("thinking"), "thinking")
    if thinking.get("type") == "enabled":
        budget = read_cap(thinking.get("budget_tokens"), "thinking.budget_tokens") or 0
        if not _LEAST_THINKING <= budget < cap:
            raise Invalid(f"thinking.budget_tokens must be at least {_LEAST_THINKING} and below max_tokens.")
