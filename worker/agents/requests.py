"""An agent's request: what is refused, what the entry's settings change in it, and the most that it can cost."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from ...common import exact_json
from ...config.providers.built_in import vendor_of
from ...config.providers.image_limits import image_ceiling
from ...config.providers.rates import asked_choices, choices_in, priced
from ...config.providers.reply_json import as_object, as_objects
from ...config.specs import STORAGE_FIELDS, Api, ModelSpec
from ...ledger.chain import digest
from ..providers.adapters import ADAPTERS
from ..providers.request_body import LONG_CACHE, has_unpriced_cache, merged_over, settings_body
from ..providers.reservation import SCHEMA_FRAMING_TOKENS, TOOL_FRAMING_TOKENS, TOOLS_FRAMING_TOKENS, reservation_terms

Body = dict[str, Any]

API_NAMES = {
    "openai": "chat completions",
    "openai-responses": "the Responses API",
    "anthropic": "Anthropic's messages",
    "gemini": "Gemini's API",
}
_SPEAK_BOTH_OF_OPENAIS = ("openai", "azure", "openrouter", "groq", "ollama")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MOST_CHOICES = 128
# Each brings in text or work that the request does not show, or another model.
_UNBOUNDED = {
    *("previous_response_id", "conversation", "prompt", "background", "context_management", "container"),
    *("mcp_servers", "plugins", "web_search_options", "search_parameters", "data_sources", "prediction", "audio"),
    *("enable_search", "search_settings", "compound_custom", "cached_content"),
    *("models", "fallbacks", "preset", "best_of", "max_new_tokens", "n_predict", "num_predict"),
}
_OWN_TOOLS = re.compile(r"function|custom|local_shell|apply_patch|(bash|text_editor|computer|memory)_\d+")
_TOKENS_OF_A_BUILT_IN_TOOL = 2000  # whose description the provider adds
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_UNBOUNDED_PARTS = re.compile(r"file|audio|video|document|upload|item_reference")
_NO_IMAGE = re.compile(
    r"data:(?!image/)|(?!data:)[^?#]*\.(pdf|mp[34]|mov|webm|wav)([?#]|$)|https://(www\.)?youtu", re.IGNORECASE
)
_HOLDS_REASONING = re.compile(rb'"(?:reasoning|reasoning_details|thinking|redacted_thinking|thought_signature)"')
# These cannot change an answer, and frameworks fill some of them with an id that is new at each start.
_NOT_ASKED = {*STORAGE_FIELDS, "provider", "metadata", "user", "safety_identifier", "prompt_cache_key", "session_id"}


class Refusal(Exception):
    """The request is not sent. The program is told why, and so is the report."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def speaking(model: ModelSpec, api: Api) -> ModelSpec:
    provider = model.provider
    assert provider is not None
    if provider.api == api:
        return model
    vendor = vendor_of(provider)
    if {api, provider.api} != {"openai", "openai-responses"} or vendor not in _SPEAK_BOTH_OF_OPENAIS:
        raise Refusal(
            f"{model.name} speaks {API_NAMES[provider.api]}, not {API_NAMES[api]}, and requests are not translated. "
            f"Use that API in the program, or a provider with `api: {api}`."
        )
    other = model.model_copy(update={"provider": provider.model_copy(update={"api": api})})
    for problem in ADAPTERS[api].check(other, vendor):
        raise Refusal(f"{model.name}: {problem}.")
    return other


def as_called(model: ModelSpec, body: Body) -> ModelSpec:
    """The model with the API that this body, once admitted, was for."""
    assert model.provider is not None
    is_openais = model.provider.api in ("openai", "openai-responses")
    return speaking(model, "openai" if "messages" in body else "openai-responses") if is_openais else model


def as_sent(model: ModelSpec, body: Body) -> ModelSpec:
    """The model by which the reply to this body is received and read."""
    return as_called(model, body).model_copy(update={"stream": bool(body.get("stream")), "max_tokens": token_cap(body)})


def governed(model: ModelSpec, asked: Body) -> Body:
    """The program's request with the entry's model and settings. Applying it twice changes nothing."""
    assert model.provider is not None
    holder, other = ("input", "messages") if model.provider.api == "openai-responses" else ("messages", "input")
    if not isinstance(asked.get(holder), list | str) or other in asked:
        raise Refusal(f"A request of {API_NAMES[model.provider.api]} needs `{holder}`, and has no `{other}`.")
    ours = {name: value for name, value in settings_body(model).items() if name != holder}
    cap = min([model.max_tokens, *(_count(asked, name) for name in _CAPS if asked.get(name) is not None)])
    # Under the entry's name for it only, since a server that knows no other would have no cap at all.
    ours |= {name: cap for name in _CAPS if name in ours}
    body = merged_over({name: value for name, value in asked.items() if name not in _CAPS or name in ours}, ours)
    body |= {name: ours[name] for name in ("thinking", "response_format", "provider") if name in ours}
    if not isinstance(body.get("stream"), bool | None):
        raise Refusal("`stream` must be true or false.")
    if body.get("stream") and model.provider.api == "openai":
        body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}
    _refuse_unbounded(model, body)
    return body


def identity(model: ModelSpec, body: Body) -> str:
    """The hash by which a repeat is known. Many languages write an object's keys in another order each time."""
    asked = {name: value for name, value in body.items() if name not in _NOT_ASKED}
    asked["model"] = [model.model, model.name] if model.for_agents else model.model  # two may have one id
    try:
        return digest(orjson.dumps(asked, lambda number: orjson.Fragment(str(number)), orjson.OPT_SORT_KEYS))
    except orjson.JSONEncodeError:  # a lone surrogate, or a huge integer
        return digest(json.dumps(asked, sort_keys=True).encode())


def token_cap(body: Body) -> int:
    """Over all the answers that it asks for."""
    return max(body[name] for name in _CAPS if name in body) * (body.get("n") or 1)


def input_bound(model: ModelSpec, body: Body, sent: bytes, earlier_reasoning: int = 0) -> int:
    """In tokens. Reasoning that is sent back in short is billed at its whole length."""
    bound = len(sent) + (earlier_reasoning if earlier_reasoning and _HOLDS_REASONING.search(sent) else 0)
    for part in _parts(body):
        if part.get("type") in _IMAGES:
            bound += (model.image_tokens or image_ceiling(model) or 0) - len(exact_json.dump_bytes(part))
    if tools := as_objects(body.get("tools")) + as_objects(body.get("functions")):
        built_in = sum(tool.get("type") not in (None, "function", "custom") for tool in tools)
        bound += TOOLS_FRAMING_TOKENS + len(tools) * TOOL_FRAMING_TOKENS + built_in * _TOKENS_OF_A_BUILT_IN_TOOL
    has_schema = body.keys() & {"response_format", "text", "output_config", "output_format"}
    return bound + (SCHEMA_FRAMING_TOKENS if has_schema else 0)


def cost_bound(model: ModelSpec, body: Body, bound: int) -> int:
    """In picodollars."""
    base, per_token = reservation_terms(model.model_copy(update={"max_tokens": token_cap(body)}))
    return base + per_token * bound


def _count(body: Body, name: str, most: int = 10**12) -> int:
    if type(body[name]) is not int or not 0 < body[name] <= most:
        raise Refusal(f"`{name}` must be a whole number from 1 to {most:,}.")
    return body[name]


def _refuse_unbounded(model: ModelSpec, body: Body) -> None:
    def refuse(what: str, fix: str = "Remove it.") -> Refusal:
        return Refusal(f"The cost of {what} cannot be bounded beforehand. {fix}")

    if body.get("n") is not None:
        _count(body, "n", _MOST_CHOICES)
    for name in sorted(_UNBOUNDED.intersection(body)):
        # Anthropic's own `context_management` only drops text, unless it is told to write a summary.
        is_harmless = name == "context_management" and "compact" not in str(body[name])
        if body[name] not in (None, False, []) and not is_harmless:
            is_history = name in ("previous_response_id", "conversation")
            raise refuse(f"`{name}`", "Send the whole conversation." if is_history else "Remove it.")
    if as_object(as_object(body.get("extra_body")).get("google")).get("cached_content"):
        raise refuse("`cached_content`", "Send its text.")
    if body.get("modalities") not in (None, ["text"]):
        raise refuse("output that is not text")
    if priced(model, choices_in(body)) != priced(model, asked_choices(model)):
        raise refuse("another service tier, speed or region than the entry's", "Put it in the entry's `extra_body`.")
    if as_object(body.get("reasoning")).get("mode") == "pro" and "reasoning" not in (model.extra_body or {}):
        raise refuse("`reasoning.mode: pro`", "Put it in the entry's `extra_body`.")
    tools = as_objects(body.get("tools"))
    for tool in tools:
        if not _OWN_TOOLS.fullmatch(kind := str(tool.get("type") or "function")):
            raise refuse(f"the provider's own tool {kind[:50]!r}", "Give the model a function that the program runs.")
    parts = list(_parts(body))
    for part in parts:
        kind = str(part.get("type") or ("item_reference" if part.keys() <= {"id", "type"} else ""))
        is_text = kind == "document" and as_object(part.get("source")).get("type") == "text"
        if (_UNBOUNDED_PARTS.search(kind) and not is_text) or part.get("audio"):
            raise refuse(f"a part of the type {kind[:50] or 'audio'!r}", "Send its text.")
        # Google and gateways take documents, sound and video here too, and bill them by their length.
        if _NO_IMAGE.match(str(as_object(image := part.get("image_url")).get("url") or image)):
            raise refuse("an `image_url` that is not an image", "Send its text.")
        if kind in _IMAGES and not (model.image_tokens or image_ceiling(model)):
            raise refuse("an image", "Add `image_tokens: N` to the entry: the most that one image is billed as.")
    marked = (holder for holder in (*tools, *parts) if "cache_control" in holder)
    if any(has_unpriced_cache(model, holder) for holder in (body, *marked)):
        raise Refusal(f"{LONG_CACHE[0].upper()}{LONG_CACHE[1:]}.")


def _parts(body: Body) -> Iterator[Body]:
    """Its messages and their parts, but not the JSON of a tool's arguments, which may say anything."""
    waiting = [part for name in ("messages", "input", "system", "instructions") for part in as_objects(body.get(name))]
    while waiting:
        yield (part := waiting.pop())
        for inner in filter(None, (part.get("content"), part.get("output"))):
            if not isinstance(inner, str):
                waiting += as_objects(inner if isinstance(inner, list) else [inner])
