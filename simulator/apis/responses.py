"""OpenAI's Responses API."""

import itertools
import time
from collections.abc import Mapping
from typing import Any

from ..answer import Answer, ModelRequest, Usage
from ..conversation import ToolCall, Turn, sign
from ..wire import Json, event
from .base import Api, Url, halves, read_cap, read_messages, read_model, read_objects, text_of
from .validation import add_reasoning, add_result, make_request, read_call, read_tools

_ROLES = ("system", "developer", "user", "assistant")
_ROLE_OF_ITEM = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "user"}
_INCOMPLETE = {"length": "max_output_tokens", "blocked_prompt": "content_filter"}


class Responses(Api):
    name = "openai-responses"

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self._sequence = itertools.count()
        self._refused = answer.finish == "refusal"
        self._kind = "refusal" if self._refused else "output_text"

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Url) -> ModelRequest:
        model, messages = read_model(body.get("model")), body.get("input")
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        items = [{"role": _ROLE_OF_ITEM.get(str(each.get("type")))} | each for each in read_objects(messages, "input")]
        turns = [
            Turn("system", text_of(body.get("instructions"))),
            *_turns(read_messages(items, "input", _ROLES)),
        ]
        cap = read_cap(body.get("max_output_tokens"), "max_output_tokens")
        return make_request(model, turns, read_tools(body.get("tools"), "parameters"), cap, body.get("stream") is True)

    def whole(self) -> Json:
        answer, status = self.answer, self._status()
        content = self._reasoning() + ([self._message()] if answer.text else [])
        response = self._response(status, content + list(map(_call, answer.calls)))
        if status == "failed":
            code = "rate_limit_exceeded" if answer.error_status == 429 else "server_error"
            response["error"] = {"code": code, "message": self.error_message}
        if status == "incomplete":
            response["incomplete_details"] = {"reason": _INCOMPLETE.get(answer.finish, answer.finish)}
        return response | {"usage": None} | self.usage()

    def opening(self) -> bytes:
        events = [self._event(name, response=self._response("in_progress", [])) for name in ("created", "in_progress")]
        for item in self._reasoning():
            if self.answer.late_reasoning:
                item.pop("encrypted_content", None)
            begun = item | {"summary": []}
            begun |= {"encrypted_content": halves(item["encrypted_content"])[0]} if "encrypted_content" in item else {}
            events += [self._item("added", 0, begun), self._item("done", 0, item)]
        if self.answer.text:
            place, message = self._place(), self._message() | {"status": "in_progress", "content": []}
            events.append(self._item("added", place["output_index"], message))
            events.append(self._event("content_part.added", **place, part=self._part("")))
        return b"".join(events)

    def delta(self, text: str) -> bytes:
        return self._event(f"{self._kind}.delta", **self._place(), delta=text, logprobs=[])

    def closing(self) -> bytes:
        text, place, events = self.answer.text, self._place(), []
        if text:
            content = {"refusal": text} if self._refused else {"text": text, "logprobs": []}
            events.append(self._event(f"{self._kind}.done", **place, **content))
            events.append(self._event("content_part.done", **place, part=self._part(text)))
            events.append(self._item("done", place["output_index"], self._message()))
        for index, call in enumerate(self.answer.calls, place["output_index"] + bool(text)):
            events += self._streamed_call(index, call)
        return b"".join(events) + self._event(self._status(), response=self.whole())

    def failure(self) -> bytes:
        return self._event("failed", response=self.whole())

    def _streamed_call(self, index: int, call: ToolCall) -> list[bytes]:
        item = _call(call)
        place = {"item_id": item["id"], "output_index": index}
        return [
            self._item("added", index, item | {"arguments": "", "status": "in_progress"}),
            *(self._event("function_call_arguments.delta", **place, delta=half) for half in halves(call.arguments)),
            self._event("function_call_arguments.done", **place, name=call.name, arguments=call.arguments),
            self._item("done", index, item),
        ]

    def _status(self) -> str:
        if self.answer.error_status:
            return "failed"
        return "completed" if self.answer.finish in ("stop", "refusal") else "incomplete"

    def _response(self, status: str, output: list[Json]) -> Json:
        return {
            "id": self.answer.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": self.answer.model,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "service_tier": self.answer.tier,
        }

    def _reasoning(self) -> list[Json]:
        answer = self.answer
        summary = [{"type": "summary_text", "text": answer.thoughts}] if answer.thoughts else []
        item = {"id": f"rs_{answer.id}", "type": "reasoning", "summary": summary}
        sealed = {"encrypted_content": sign(f"rs_{answer.id}{answer.thoughts}", answer.usage.reasoning)}
        if answer.late_reasoning and "reasoning.encrypted_content" not in (answer.request.body.get("include") or ()):
            sealed = {}
        return [item | sealed] if answer.has_reasoned else []

    def _message(self) -> Json:
        return {
            "id": f"msg_{self.answer.id}",
            "type": "message",
            "role": "assistant",
            "phase": "commentary" if self.answer.calls else "final_answer",
            "status": "completed" if self._status() == "completed" else "incomplete",
            "content": [self._part(self.answer.text)],
        }

    def _part(self, text: str) -> Json:
        return {"type": self._kind} | ({"refusal": text} if self._refused else {"text": text, "annotations": []})

    def _place(self) -> Json:
        return {"item_id": f"msg_{self.answer.id}", "output_index": len(self._reasoning()), "content_index": 0}

    def _event(self, name: str, /, **data: Any) -> bytes:
        kind = f"response.{name}"
        return event({"type": kind, "sequence_number": next(self._sequence), **data}, kind)

    def _item(self, what: str, index: int, item: Json) -> bytes:
        return self._event(f"output_item.{what}", output_index=index, item=item)

    def counts(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        }


def _call(call: ToolCall) -> Json:
    named = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
    return {"type": "function_call", **named, "arguments": call.arguments, "status": "completed"}


def _turns(items: list[Json]) -> list[Turn]:
    """The items of one reply make one turn."""
    turns: list[Turn] = []
    for item in items:
        kind = item.get("type")
        if kind == "function_call_output":
            add_result(turns, item.get("call_id"), text_of(item.get("output")))
            continue
        if not (turns and item["role"] == turns[-1].role == "assistant"):
            turns.append(Turn(item["role"]))
        if kind == "function_call":
            turns[-1].calls.append(read_call(item.get("call_id"), item.get("name"), item.get("arguments")))
        elif kind == "reasoning":
            add_reasoning(turns[-1], f"{item.get('id')}{text_of(item.get('summary'))}", item.get("encrypted_content"))
        else:
            turns[-1].text += text_of(item.get("content"))
    return turns
