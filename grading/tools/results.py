"""Runs one turn's tool calls. Whatever goes wrong in a call goes back to the model, as that call's result."""

from collections.abc import Sequence

from ...common import exact_json
from ...common.secrets import scrub
from ...config.case import Message, ToolCall
from ...config.specs import ModelSpec
from ...ledger.transcript import result_framing
from ..base import CannotGrade
from ..sandbox.parent import Sandbox

_CUT = "… [cut: the result is too long]"
_LONGEST_KEY = 4096  # so that a key is still whole when it is looked for


def results_of(sandbox: Sandbox, model: ModelSpec, calls: list[ToolCall], keys: Sequence[str]) -> list[Message]:
    """Raises CannotGrade if a tool does not load, which is no fault of the model's."""
    replies = [_reply(sandbox, model, call) for call in calls]
    room = model.max_tool_bytes - sum(result_framing(call["id"], call["name"]) for call in calls)
    texts = _within([scrub(text, keys) for text, _ in replies], room)
    results: list[Message] = []
    for call, text, (_, is_error) in zip(calls, texts, replies, strict=True):
        results.append({"role": "tool", "content": text, "tool_call_id": call["id"], "name": call["name"]})
        if is_error:
            results[-1]["is_error"] = True
    return results


def _reply(sandbox: Sandbox, model: ModelSpec, call: ToolCall) -> tuple[str, bool]:
    tools = {tool.name: tool for tool in model.tools if tool.function}
    if call["name"] not in tools:
        return f"Error: there is no tool {call['name']!r:.80}. The tools are: {', '.join(tools)}.", True
    if not isinstance(call["arguments"], dict):
        return f"Error: the arguments must be one JSON object. They were: {call['arguments']!s:.200}", True
    arguments = exact_json.dump_bytes(call["arguments"]).decode()
    try:
        text, is_error = sandbox.call(
            tools[call["name"]], arguments, model.tool_timeout, model.max_tool_bytes + _LONGEST_KEY
        )
    except CannotGrade as error:
        raise CannotGrade(f"the tool {call['name']} does not load: {error}") from None
    return "Error: " * is_error + text, is_error


def _within(texts: list[str], room: int) -> list[str]:
    """Short ones stay whole, and the long ones share what is left."""
    encoded = [text.encode(errors="replace") for text in texts]
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(encoded[index]))):
        share = room // (len(texts) - done)
        if len(encoded[index]) > max(share, len(_CUT.encode())):
            encoded[index] = encoded[index][: max(0, share - len(_CUT.encode()))] + _CUT.encode()
        room -= len(encoded[index])
    return [data.decode(errors="ignore") for data in encoded]
