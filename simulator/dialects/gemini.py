"""Google's generateContent API."""

from collections.abc import Mapping

from ..answer import Ask
from ..errors import plain_error
from ..wire import event
from .base import Dialect, Invalid, Json, read_cap, read_messages, read_model, read_object

_FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY", "refusal": "PROHIBITED_CONTENT"}


class Gemini(Dialect):
    name = "gemini"
    family = "gemini"
    key_header = "x-goog-api-key"
    keep_alive = b"\r\n"

    @staticmethod
    def read(body: Json, headers: Mapping[str, str], url: Mapping[str, str | None]) -> Ask:
        system = read_object(body.get("systemInstruction"), "systemInstruction").get("parts")
        roles = ("user", "model", None)
        prompt, size = read_messages(body.get("contents"), "contents", roles, system=system, content="parts")
        settings = read_object(body.get("generationConfig"), "generationConfig")
        stream = url["stream"] is not None
        if stream and "alt=sse" not in (url["query"] or "").split("&"):
            raise Invalid("The simulator streams only with alt=sse.")
        cap = read_cap(settings.get("maxOutputTokens"), "maxOutputTokens")
        return Ask(read_model(url["model"]), prompt, size, cap, stream)

    def whole(self) -> Json:
        if self.answer.error_status:
            return self._error()
        return self._last(self._thoughts() + ([{"text": self.answer.text}] if self.answer.text else []))

    def opening(self) -> bytes:
        return self._piece(self._thoughts()) if self.answer.thoughts else b""

    def delta(self, text: str) -> bytes:
        return self._piece([{"text": text}])

    def closing(self) -> bytes:
        return _event(self._last([]))

    def failure(self) -> bytes:
        return _event(self._error())

    def _thoughts(self) -> list[Json]:
        return [{"text": self.answer.thoughts, "thought": True}] if self.answer.thoughts else []

    def _error(self) -> Json:
        return plain_error("gemini", self.answer.error_status or 500, self.error_message).body() | self._usage()

    def _envelope(self) -> Json:
        return {"responseId": self.answer.id, "modelVersion": self.answer.ask.model}

    def _piece(self, parts: list[Json]) -> bytes:
        return _event({"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}]} | self._envelope())

    def _last(self, parts: list[Json]) -> Json:
        finish = self.answer.finish
        if finish == "blocked_prompt":
            return {"promptFeedback": {"blockReason": "SAFETY"}} | self._usage() | self._envelope()
        content = {"role": "model"} | ({"parts": parts} if parts else {})
        candidate = {"content": content, "finishReason": _FINISH.get(finish, finish), "index": 0}
        return {"candidates": [candidate]} | self._usage() | self._envelope()

    def _usage(self) -> Json:
        usage = self.answer.shown
        counts = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
            "serviceTier": "standard" if self.answer.tier == "default" else self.answer.tier,
        }
        # Google's JSON leaves out a field that is zero.
        return {"usageMetadata": {name: n for name, n in counts.items() if n}} if self.answer.shows_usage else {}


def _event(data: Json) -> bytes:
    return event(data).replace(b"\n", b"\r\n")
