"""Checks the conversation, tools and images of a request as the real APIs do, and counts what they bill as input."""

import base64
import io
import math
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from ..answer import BYTES_PER_TOKEN, ModelRequest
from ..conversation import REASONED, ToolCall, Turn, signed_tokens
from ..wire import Json, dumps, utf8
from .base import Invalid, read_objects

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_STARTS = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/webp": b"RIFF", "image/gif": b"GIF8"}
_DATA_URL = re.compile(r"data:([^;]+);base64,(.+)")
_UNPAIRED = "Each tool call needs one result, and all the results must come straight after the calls."


def make_request(model: str, turns: list[Turn], tools: list[Json], cap: int | None, stream: bool) -> ModelRequest:
    size, prompt, waiting = len(dumps(tools)) if tools else 0, "", []
    for turn in turns:
        if turn.results or turn.calls or waiting:
            waiting = _calls_left(turn, waiting)
        size += len(utf8(turn.content)) + (turn.reasoning_tokens or 0) * BYTES_PER_TOKEN
        if turn.role == "user" and (turn.text or not turn.results):
            prompt = turn.text
    if waiting:
        raise Invalid(_UNPAIRED)
    return ModelRequest(model, prompt, size, cap, stream, turns=turns, has_tools=bool(tools))


def _calls_left(turn: Turn, waiting: list[str]) -> list[str]:
    if sorted(call_id for call_id, _ in turn.results) != waiting:
        raise Invalid(_UNPAIRED)
    if turn.reasoning_tokens is None and any(call.id.endswith(REASONED) for call in turn.calls):
        raise Invalid("A tool call was sent back without the reasoning that came with it.")
    return sorted(call.id for call in turn.calls)


def read_tools(declarations: Any, schema_field: str) -> list[Json]:
    tools = read_objects(declarations, "tools")
    for tool in tools:
        if not isinstance(tool.get("name"), str) or not _TOOL_NAME.fullmatch(tool["name"]):
            raise Invalid("Each of tools needs a name of up to 64 letters, digits, _ or -.")
        schema = tool.get(schema_field)
        if not isinstance(schema, dict) or schema.get("type") != "object":
            raise Invalid(f"The {schema_field} of each of tools must be a schema of type object.")
    return tools


def read_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """OpenAI takes any text as arguments. vLLM and llama.cpp do not, and the stricter rule is kept."""
    if all(isinstance(each, str) and each for each in (call_id, name, arguments)):
        call = ToolCall(call_id, name, arguments)
        if call.as_object is not None:
            return call
    raise Invalid("A tool call needs an id, a name, and arguments that make a JSON object.")


def add_result(turns: list[Turn], call_id: Any, text: str) -> None:
    """For an API in which each result is a message of its own."""
    if not (turns and turns[-1].results):
        turns.append(Turn("user"))
    turns[-1].results.append((str(call_id), text))


def add_reasoning(turn: Turn, subject: str, signature: Any) -> None:
    tokens = signed_tokens(subject, signature)
    if tokens is None:
        raise Invalid("A signature does not fit: what came with it must be sent back unchanged.")
    turn.reasoning_tokens = (turn.reasoning_tokens or 0) + tokens


def read_images(request: ModelRequest, body: Json, api: str) -> None:
    """Each image must be in its API's form, and of the type that it states."""
    for part in _parts(body):
        if "inlineData" in part or "image" in str(part.get("type")):
            try:
                media_type, encoded = _source(part, api)
                data = base64.b64decode(encoded, validate=True)
                if not data.startswith(_STARTS[media_type]):
                    raise ValueError
            except (LookupError, TypeError, ValueError):
                raise Invalid("An image is not in this API's form, or is not of its media type.") from None
            request.images.append(sha256(data).hexdigest())
            request.image_patches.append(_patches(data))


def _patches(data: bytes) -> int:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            return math.ceil(image.width / 32) * math.ceil(image.height / 32)
    except (OSError, PIL.Image.DecompressionBombError):
        return 0


def _parts(body: Json) -> Iterator[Json]:
    messages = body.get("messages") or body.get("input") or body.get("contents")
    for message in messages if isinstance(messages, list) else ():
        parts = message.get("content") or message.get("parts")
        yield from (part for part in parts if isinstance(part, dict)) if isinstance(parts, list) else ()


def _source(part: Json, api: str) -> Any:
    if api == "gemini":
        return part["inlineData"]["mimeType"], part["inlineData"]["data"]
    if (api, part["type"]) == ("anthropic", "image"):
        return part["source"]["media_type"], part["source"]["data"]
    if (api, part["type"]) == ("openai-responses", "input_image"):
        return _DATA_URL.findall(part["image_url"])[0]
    return _DATA_URL.findall(part["image_url"]["url"])[0] if (api, part["type"]) == ("openai", "image_url") else None
