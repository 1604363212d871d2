"""Google's Gemini API."""

from typing import Any
from urllib.parse import quote

from ...config.case import Message
from ...config.providers.reply_json import as_count, as_object, as_objects, as_text
from ...config.specs import ModelSpec
from ...ledger.receipt import Usage
from .base import Reading, check_effort, check_one_reasoning_setting, given, split_system, texts, total

SYSTEM_COMES_FIRST: bool = True
MESSAGES_HAVE_NAMES: bool = False

_CUT = ("MAX_TOKENS", "CONTINUATION")
_BLOCKED = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "ESCALATION",
    "MODEL_ARMOR",
)
ACCOUNT_DISABLED = "PUP_LIMITED_DISABLED"
FAILED = (
    ACCOUNT_DISABLED,
    "OTHER",
    "MALFORMED_RESPONSE",
    "MALFORMED_FUNCTION_CALL",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
    "IMAGE_OTHER",
    "NO_IMAGE",
)


def path(model: ModelSpec) -> str:
    name = quote(model.model.removeprefix("models/"), safe="")
    return f"/models/{name}:{'streamGenerateContent?alt=sse' if model.stream else 'generateContent'}"


def headers(key: str | None, vendor: str | None) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def check(model: ModelSpec, vendor: str | None) -> list[str]:
    api = "the Gemini API"
    problems = check_effort(model, api, ("none", "minimal", "low", "medium", "high", "xhigh"))
    if "generation_config" in (model.extra_body or {}):
        problems.append("extra_body.generation_config would replace the token cap: spell it generationConfig")
    return problems + check_one_reasoning_setting(model, api)


def body(model: ModelSpec, messages: list[Message], vendor: str | None) -> dict[str, Any]:
    system, turns = split_system(messages)
    settings = given(
        maxOutputTokens=model.max_tokens,
        temperature=model.temperature,
        topP=model.top_p,
        seed=model.seed,
        stopSequences=model.stop or None,
        thinkingConfig=_thinking(model),
        responseMimeType=None if model.json_schema is None else "application/json",
        responseJsonSchema=model.json_schema,
    )
    return given(
        systemInstruction=_content("user", system) if system else None,
        contents=[_content("model" if each["role"] == "assistant" else "user", [each]) for each in turns],
        generationConfig=settings,
    )


def read_reply(reply: dict[str, Any], reading: Reading) -> None:
    reading.identify(reply.get("responseId"), reply.get("modelVersion"))
    reading.error = reading.error or reply.get("error")
    reading.usage = as_object(reply.get("usageMetadata")) or reading.usage
    candidates = as_objects(reply.get("candidates"))
    if blocked := as_text(as_object(reply.get("promptFeedback")).get("blockReason")):
        reading.finish(blocked, (), (blocked,))
    reading.recognised |= bool(candidates or blocked or reading.usage)
    for candidate in candidates[:1]:
        parts = as_objects(as_object(candidate.get("content")).get("parts"))
        reading.pieces += [as_text(part.get("text")) for part in parts if not part.get("thought")]
        reading.thoughts += [as_text(part.get("text")) for part in parts if part.get("thought")]
        if candidate.get("finishReason") != "FINISH_REASON_UNSPECIFIED":
            reading.finish(candidate.get("finishReason"), _CUT, _BLOCKED, FAILED)


def read_event(event: dict[str, Any], reading: Reading) -> None:
    read_reply(event, reading)


def tokens(usage: dict[str, Any]) -> Usage | None:
    """A count of zero is left out of the reply."""
    input_tokens = as_count(usage.get("promptTokenCount"))
    output_tokens = total(usage, (), ("candidatesTokenCount", "thoughtsTokenCount"))
    if input_tokens is None or output_tokens is None:
        return None
    return Usage(
        input_tokens,
        output_tokens,
        reasoning_tokens=as_count(usage.get("thoughtsTokenCount")),
        cached_tokens=as_count(usage.get("cachedContentTokenCount")),
    )


def _content(role: str, messages: list[Message]) -> dict[str, Any]:
    return {"role": role, "parts": [{"text": text} for each in messages for text in texts(each)]}


def _thinking(model: ModelSpec) -> dict[str, Any] | None:
    if model.reasoning_effort == "none":
        return {"thinkingBudget": 0}
    if model.reasoning_effort is not None:
        return {"thinkingLevel": model.reasoning_effort.upper()}
    return given(thinkingBudget=model.reasoning_tokens) or None
