"""Google's generateContent API."""

import json
from collections.abc import Mapping

from ..answer import ModelRequest, Usage
from ..conversation import ToolCall, Turn, sign
from ..wire import Json, dumps, event
from .base import Api, Invalid, Url, read_cap, read_messages, read_model, read_object, read_objects, text_of
from .validation import add_reasoning, make_request, read_call, read_tools

_USAGE = "usageMetadata"
_FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY", "refusal": "PROHIBITED_CONTENT"}


class Gemini(Api):
    name = "gemini"
    family = "gemini"
    key_header = "x-goog-api-key"
    keep_alive = b"\r\n"

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Url) -> ModelRequest:
        system = read_object(body.get("systemInstruction"), "systemInstruction").get("parts")
        contents = read_messages(body.get("contents"), "contents", ("user", "model", None))
        turns = [Turn("system", text_of(system)), *map(_turn, contents)]
        settings = read_object(body.get("generationConfig"), "generationConfig")
        stream = url["stream"] is not None
        if stream and "alt=sse" not in (url["query"] or "").split("&"):
            raise Invalid("The simulator streams only with alt=sse.")
        cap = read_cap(settings.get("maxOutputTokens"), "maxOutputTokens")
        return make_request(read_model(url["model"]), turns, _tools(body), cap, stream)

    def whole(self) -> Json:
        if self.answer.error_status:
            return self.error_body() | self.usage(_USAGE)
        return self._last(self._thoughts() + self._signed([{"text": self.answer.text}] if self.answer.text else []))

    def opening(self) -> bytes:
        return self._piece(self._thoughts()) if self.answer.thoughts else b""

    def delta(self, text: str) -> bytes:
        return self._piece([{"text": text}])

    def closing(self) -> bytes:
        # In a stream, the signature of a text comes on an empty part of its own.
        needs_part = self.answer.text and self.answer.has_reasoned and not self.answer.calls
        return _event(self._last(self._signed([{"text": ""}] if needs_part else [])))

    def failure(self) -> bytes:
        return _event(self.error_body() | self.usage(_USAGE))

    def _thoughts(self) -> list[Json]:
        return [{"text": self.answer.thoughts, "thought": True}] if self.answer.thoughts else []

    def _signed(self, text: list[Json]) -> list[Json]:
        """The text's part and the calls. Only the first call has a signature, and a call that was cut is not sent."""
        answer = self.answer
        calls = [call for call in answer.calls if call.as_object is not None or answer.finish != "length"]
        parts: list[Json] = [{"functionCall": {"id": c.id, "name": c.name, "args": c.as_object or {}}} for c in calls]
        if calls:
            parts[0]["thoughtSignature"] = sign(_subject(calls[0]), answer.usage.reasoning)
        elif text and answer.has_reasoned:
            text[0]["thoughtSignature"] = sign("", answer.usage.reasoning)
        return text + parts

    def _envelope(self) -> Json:
        return {"responseId": self.answer.id, "modelVersion": self.answer.model}

    def _piece(self, parts: list[Json]) -> bytes:
        return _event({"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}]} | self._envelope())

    def _last(self, parts: list[Json]) -> Json:
        finish = self.answer.finish
        if finish == "blocked_prompt":
            return {"promptFeedback": {"blockReason": "SAFETY"}} | self.usage(_USAGE) | self._envelope()
        content = {"role": "model"} | ({"parts": parts} if parts else {})
        candidate = {"content": content, "finishReason": _FINISH.get(finish, finish), "index": 0}
        return {"candidates": [candidate]} | self.usage(_USAGE) | self._envelope()

    def counts(self, usage: Usage) -> Json:
        counts = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
            "serviceTier": "standard" if self.answer.tier == "default" else self.answer.tier,
        }
        return {name: n for name, n in counts.items() if n}  # Google's JSON leaves out a field that is zero.


def _tools(body: Json) -> list[Json]:
    """Google's own client spells the schema's field with underscores, which the API takes too."""
    groups = [each.get("functionDeclarations") for each in read_objects(body.get("tools"), "tools")]
    declared = [each for group in groups for each in read_objects(group, "functionDeclarations")]
    spelled = [{name.replace("_json_s", "JsonS"): value for name, value in each.items()} for each in declared]
    return read_tools(spelled, "parametersJsonSchema")


def _turn(content: Json) -> Turn:
    parts = read_objects(content.get("parts"), "parts")
    text = text_of([part for part in parts if not part.get("thought")])
    turn = Turn("assistant" if content.get("role") == "model" else "user", text)
    for part in parts:
        subject = ""
        if call := read_object(part.get("functionCall"), "functionCall"):
            name, arguments = call.get("name"), dumps(call.get("args", {})).decode()
            turn.calls.append(read_call(call.get("id", name), name, arguments))
            subject = _subject(turn.calls[-1])
        if "thoughtSignature" in part or (call and len(turn.calls) == 1):
            add_reasoning(turn, subject, part.get("thoughtSignature"))
        if result := read_object(part.get("functionResponse"), "functionResponse"):
            response = read_object(result.get("response"), "response")
            if not result.get("name"):
                raise Invalid("A functionResponse needs a name.")
            output = response.get("output", response.get("error", response))
            call_id = str(result.get("id", result["name"]))
            turn.results.append((call_id, output if isinstance(output, str) else dumps(output).decode()))
    return turn


def _subject(call: ToolCall) -> str:
    return call.name + json.dumps(call.as_object or {}, sort_keys=True)


def _event(data: Json) -> bytes:
    return event(data).replace(b"\n", b"\r\n")
