"""OpenAI's chat completions, with what OpenRouter, Azure and Kaggle's proxy add to them."""

import time
from collections.abc import Mapping

from ..answer import NANODOLLAR, Bill, ModelRequest, Usage
from ..conversation import ToolCall, Turn, sign
from ..wire import Json, decimal_text, dumps, event
from .base import Api, Url, halves, read_cap, read_messages, read_model, read_object, read_objects, text_of
from .validation import add_reasoning, add_result, make_request, read_call, read_tools

_ROLES = ("system", "developer", "user", "assistant", "tool")
_DONE = b"data: [DONE]\n\n"
_FINISH = {"refusal": "stop", "blocked_prompt": "content_filter"}


class Chat(Api):
    name = "openai"

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Url) -> ModelRequest:
        model = read_model(url["deployment"] or body.get("model"))
        turns = _turns(read_messages(body.get("messages"), "messages", _ROLES))
        tools = read_tools([each.get("function") for each in read_objects(body.get("tools"), "tools")], "parameters")
        cap_name = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        stream = body.get("stream") is True
        # OpenRouter sends usage in every stream; the others only on request.
        includes_usage = read_object(body.get("stream_options"), "stream_options").get("include_usage") is True
        request = make_request(model, turns, tools, read_cap(body.get(cap_name), cap_name), stream)
        request.wants_usage = not stream or includes_usage or url["openrouter"] is not None
        return request

    def whole(self) -> Json:
        answer = self.answer
        if not answer.started:
            return {"error": self._error()}
        message = {"role": "assistant", "content": None, "refusal": None, self._text_field(): answer.text or None}
        if answer.thoughts:
            message["reasoning"] = answer.thoughts
        if signature := self._signature():
            message["reasoning_details"] = [_detail(text=answer.thoughts, signature=signature)]
        if answer.calls:
            message["tool_calls"] = [_call(call, call.arguments) for call in answer.calls]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish()}
        if answer.error_status:
            choice["error"] = self._error()
        return self._envelope([choice], "chat.completion") | self.usage()

    def opening(self) -> bytes:
        thoughts = self._chunk({"reasoning": self.answer.thoughts}) if self.answer.thoughts else b""
        if signature := self._signature():
            details = [*(_detail(text=half) for half in halves(self.answer.thoughts)), _detail(signature=signature)]
            thoughts += b"".join(self._chunk({"reasoning_details": [each]}) for each in details)
        return self.keep_alive + self._chunk({"role": "assistant", "content": ""}) + thoughts

    def delta(self, text: str) -> bytes:
        return self._chunk({self._text_field(): text})

    def closing(self) -> bytes:
        pieces: list[Json] = []
        for index, call in enumerate(self.answer.calls):
            pieces.append({"index": index, **_call(call, "")})
            pieces += [{"index": index, "function": {"arguments": half}} for half in halves(call.arguments)]
        return b"".join(self._chunk({"tool_calls": [piece]}) for piece in pieces) + self._ending()

    def _ending(self) -> bytes:
        usage = self._streamed_usage()
        if self.answer.fault == "error_line":
            return b"error: " + dumps({"code": 500, "message": self.error_message}) + b"\n\n" + _DONE
        if self.answer.fault == "usage_in_choice":
            choice = {"index": 0, "delta": {}, "finish_reason": self._finish(), **usage}
            return event(self._envelope([choice])) + _DONE
        last = event(self._envelope([]) | usage) if usage else b""
        return self._chunk({}, self._finish()) + last + _DONE

    def failure(self) -> bytes:
        return self._chunk({"content": ""}, "error", error=self._error(), **self._streamed_usage())

    def _text_field(self) -> str:
        return "refusal" if self.answer.finish == "refusal" else "content"

    def _finish(self) -> str:
        return "error" if self.answer.error_status else _FINISH.get(self.answer.ending, self.answer.ending)

    def _signature(self) -> str | None:
        """OpenRouter's, for the reasoning that led to tool calls."""
        answer = self.answer
        return sign(answer.thoughts, answer.usage.reasoning) if answer.calls and answer.has_reasoned else None

    def _error(self) -> Json:
        return {"code": self.answer.error_status, "message": self.error_message}

    def _envelope(self, choices: list[Json], kind: str = "chat.completion.chunk") -> Json:
        answer = self.answer
        return {
            "id": answer.id,
            "object": kind,
            "created": int(time.time()),
            "model": answer.model,
            "provider": answer.served_by,
            "choices": choices,
            **({"service_tier": answer.tier} if answer.tier else {}),
        }

    def _chunk(self, delta: Json, finish: str | None = None, **more: Json) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return event(self._envelope([choice]) | more)

    def _streamed_usage(self) -> Json:
        return self.usage() if self.answer.request.wants_usage else {}

    def counts(self, usage: Usage) -> Json:
        return {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            **_cost(self.answer.bill),
        }


def _turns(messages: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        role, text = message["role"], text_of(message.get("content"))
        if role == "tool":
            add_result(turns, message.get("tool_call_id"), text)
            continue
        turn = Turn(role, text)
        for call in read_objects(message.get("tool_calls"), "tool_calls"):
            function = read_object(call.get("function"), "function")
            turn.calls.append(read_call(call.get("id"), function.get("name"), function.get("arguments")))
        for detail in read_objects(message.get("reasoning_details"), "reasoning_details"):
            add_reasoning(turn, text_of(detail.get("text")), detail.get("signature"))
        turns.append(turn)
    return turns


def _call(call: ToolCall, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _detail(**fields: str) -> Json:
    return {"type": "reasoning.text", "index": 0, **fields}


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
