"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from ..answer import Ask
from ..errors import plain_error
from ..wire import event
from .base import Dialect, Invalid, Json, read_cap, read_messages, read_model, read_object

_NO_SAMPLING_SINCE = "2026-10-21"
_LEAST_THINKING = 1024
_SIGNATURE = "simulated"
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal", "blocked_prompt": "refusal"}


def _event(kind: str, **data: Any) -> bytes:
    return event({"type": kind, **data}, kind)


class Anthropic(Dialect):
    name = "anthropic"
    family = "anthropic"
    key_header = "x-api-key"
    request_id_header = "request-id"
    keep_alive = _event("ping")

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Mapping[str, str | None]) -> Ask:
        model = read_model(body.get("model"))
        prompt, size = read_messages(body.get("messages"), "messages", ("user", "assistant"), system=body.get("system"))
        cap = read_cap(body.get("max_tokens"), "max_tokens")
        if cap is None:
            raise Invalid("max_tokens is required.")
        _check_settings(body, headers.get("anthropic-version"), cap)
        return Ask(model, prompt, size, cap, body.get("stream") is True)

    def whole(self) -> Json:
        answer = self.answer
        usage = {"usage": self._usage()} if answer.shows_usage else {}
        if answer.error_status:
            return self._error() | usage
        thinking = {"type": "thinking", "thinking": answer.thoughts, "signature": _SIGNATURE}
        blocks = [thinking] if answer.thoughts else []
        blocks += [{"type": "text", "text": answer.text}] if answer.text else []
        return self._message(blocks) | self._stop() | usage

    def opening(self) -> bytes:
        answer, message = self.answer, self._message([])
        if answer.shows_usage or answer.error_status:
            # Output is counted as it goes, so the first figure is not the bill.
            so_far = {"output_tokens": min(1, answer.usage.output), "output_tokens_details": None}
            message["usage"] = self._usage() | so_far
        events = [_event("message_start", message=message), self.keep_alive]
        if answer.thoughts:
            empty = {"type": "thinking", "thinking": "", "signature": ""}
            events += [
                _event("content_block_start", index=0, content_block=empty),
                _event("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": answer.thoughts}),
                _event("content_block_delta", index=0, delta={"type": "signature_delta", "signature": _SIGNATURE}),
                _event("content_block_stop", index=0),
            ]
        if answer.text:
            events.append(_event("content_block_start", index=self._index, content_block={"type": "text", "text": ""}))
        return b"".join(events)

    def delta(self, text: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": "text_delta", "text": text})

    def closing(self) -> bytes:
        stop = _event("content_block_stop", index=self._index) if self.answer.text else b""
        usage = {"usage": self._usage()} if self.answer.shows_usage else {}
        return stop + _event("message_delta", delta=self._stop(), **usage) + _event("message_stop")

    def failure(self) -> bytes:
        usage = _event("message_delta", delta={}, usage=self._usage()) if self.answer.shows_usage else b""
        return usage + event(self._error(), "error")

    @property
    def _index(self) -> int:
        return 1 if self.answer.thoughts else 0

    def _error(self) -> Json:
        return plain_error("anthropic", self.answer.error_status or 500, self.error_message).body()

    def _message(self, blocks: list[Json]) -> Json:
        return {
            "id": self.answer.id,
            "type": "message",
            "role": "assistant",
            "model": self.answer.ask.model,
            "content": blocks,
            "stop_reason": None,
            "stop_sequence": None,
        }

    def _stop(self) -> Json:
        return {"stop_reason": _STOP_REASONS.get(self.answer.finish, self.answer.finish), "stop_sequence": None}

    def _usage(self) -> Json:
        usage = self.answer.shown
        return {
            "input_tokens": usage.input - usage.cached - usage.cache_write,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
            "service_tier": "standard",
            "inference_geo": "us" if self.answer.tier == "us" else "global",
        }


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
