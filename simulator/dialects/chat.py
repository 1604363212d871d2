"""OpenAI's chat completions, with what OpenRouter, Azure and Kaggle's proxy add to them."""

import time
from collections.abc import Mapping

from ..answer import NANODOLLAR, Ask, Bill
from ..wire import decimal_text, dumps, event
from .base import Dialect, Json, read_cap, read_messages, read_model, read_object

_ROLES = ("system", "developer", "user", "assistant", "tool")
_DONE = b"data: [DONE]\n\n"
_FINISH = {"refusal": "stop", "blocked_prompt": "content_filter"}


class Chat(Dialect):
    name = "openai"
    family = "openai"
    key_header = "api-key"

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Mapping[str, str | None]) -> Ask:
        model = read_model(url["deployment"] or body.get("model"))
        prompt, size = read_messages(body.get("messages"), "messages", _ROLES)
        cap_name = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        stream = body.get("stream") is True
        # OpenRouter sends usage in every stream; the others only when asked.
        asked = read_object(body.get("stream_options"), "stream_options").get("include_usage") is True
        wants_usage = not stream or asked or url["openrouter"] is not None
        return Ask(model, prompt, size, read_cap(body.get(cap_name), cap_name), stream, wants_usage)

    def whole(self) -> Json:
        answer = self.answer
        if not answer.started:
            return {"error": self._error()}
        message = {"role": "assistant", "content": None, "refusal": None, self._text_field(): answer.text or None}
        if answer.thoughts:
            message["reasoning"] = answer.thoughts
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish()}
        if answer.error_status:
            choice["error"] = self._error()
        usage = {"usage": self._usage()} if answer.shows_usage else {}
        return self._envelope("chat.completion", [choice]) | usage

    def opening(self) -> bytes:
        thoughts = self._chunk({"reasoning": self.answer.thoughts}) if self.answer.thoughts else b""
        return self.keep_alive + self._chunk({"role": "assistant", "content": ""}) + thoughts

    def delta(self, text: str) -> bytes:
        return self._chunk({self._text_field(): text})

    def closing(self) -> bytes:
        usage = self._streamed_usage()
        if self.answer.fault == "error_line":
            return b"error: " + dumps({"code": 500, "message": self.error_message}) + b"\n\n" + _DONE
        if self.answer.fault == "usage_in_choice":
            choice = {"index": 0, "delta": {}, "finish_reason": self._finish(), **usage}
            return event(self._envelope("chat.completion.chunk", [choice])) + _DONE
        last = event(self._envelope("chat.completion.chunk", []) | usage) if usage else b""
        return self._chunk({}, self._finish()) + last + _DONE

    def failure(self) -> bytes:
        return self._chunk({"content": ""}, "error", error=self._error(), **self._streamed_usage())

    def _text_field(self) -> str:
        return "refusal" if self.answer.finish == "refusal" else "content"

    def _finish(self) -> str:
        return "error" if self.answer.error_status else _FINISH.get(self.answer.finish, self.answer.finish)

    def _error(self) -> Json:
        return {"code": self.answer.error_status, "message": self.error_message}

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        answer = self.answer
        return {
            "id": answer.id,
            "object": kind,
            "created": int(time.time()),
            "model": answer.ask.model,
            "provider": answer.served_by,
            "choices": choices,
            **({"service_tier": answer.tier} if answer.tier else {}),
        }

    def _chunk(self, delta: Json, finish: str | None = None, **more: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return event(self._envelope("chat.completion.chunk", [choice]) | more)

    def _streamed_usage(self) -> Json:
        return {"usage": self._usage()} if self.answer.shows_usage and self.answer.ask.wants_usage else {}

    def _usage(self) -> Json:
        usage = self.answer.shown
        return {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            **_cost(self.answer.bill),
        }


def _cost(bill: Bill) -> Json:
    match bill.form:
        case "number":
            return {"cost": bill.reported, "is_byok": False}
        case "string":
            return {"cost": decimal_text(bill.reported), "is_byok": False}
        case "null":
            return {"cost": None}
        case "byok":
            return {"cost": bill.reported, "is_byok": True, "cost_details": {"upstream_inference_cost": bill.inference}}
        case "kaggle":
            parts = {"input": bill.input, "output": bill.output}
            return {"cost": {f"{part}_tokens_cost_nanodollars": int(usd / NANODOLLAR) for part, usd in parts.items()}}
        case "perplexity":
            return {"cost": {"output_tokens_cost": bill.output, "total_cost": bill.total}}
        case "xai":
            return {"cost_in_usd_ticks": int(bill.total.scaleb(10))}
        case "none":
            return {}
