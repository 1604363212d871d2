"""A conversation as the ledger holds it: each step's prompt is the one before, its answer, and what follows that."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

from ..common import exact_json
from ..config.case import Message
from ..config.specs import ModelSpec
from .tables import Attempt, Job

ReadBlob = Callable[[str], bytes]

_FRAMING_BYTES = 64  # around one message


def result_framing(call_id: str, name: str) -> int:
    """The id is sent with the call and with its result."""
    return _FRAMING_BYTES + len(exact_json.encode_text(2 * call_id + name))


def prompt_of(read: ReadBlob, job: Job, attempt: Attempt) -> list[Message]:
    sha256 = attempt.prompt or job.prompt
    return exact_json.loads(read(sha256)) if sha256 else []


def answer_of(read: ReadBlob, attempt: Attempt) -> Message:
    text = exact_json.decode_text(read(attempt.text_sha256)) if attempt.text_sha256 else ""
    extras = exact_json.loads(read(attempt.message_sha256)) if attempt.message_sha256 else {}
    return Message(role="assistant", content=text, **{name: value for name, value in extras.items() if value})


def next_prompt(prompt: list[Message], answer: Message, results: list[Message]) -> list[Message]:
    """With the tools' results, or if there are none, with the next scripted turn."""
    sent = [each for each in prompt if "later" not in each]
    later = prompt[len(sent) :]
    if not results:
        results, later = [Message(role=later[0]["role"], content=later[0]["content"])], later[1:]
    return [*sent, answer, *results, *later]


def results_in(prompt: list[Message]) -> list[Message]:
    """Those that `next_prompt` was given."""
    sent = [each for each in prompt if "later" not in each]
    return list(takewhile(lambda each: each["role"] == "tool", reversed(sent)))[::-1]


def next_input_bound(model: ModelSpec, bound: int, attempt: Attempt, answer: Message, results: list[Message]) -> int:
    """In tokens. Bytes alone would not do, since reasoning that is echoed in short is billed at its whole length.

    The first bound covers the scripted turns already.
    """
    written = min(len(exact_json.dump_bytes(answer)), model.max_tokens)
    counted = model.max_tokens if attempt.output_tokens is None else attempt.output_tokens
    added = sum(
        len(exact_json.encode_text(each["content"]))
        + result_framing(each.get("tool_call_id", ""), each.get("name", ""))
        for each in results
    )
    return bound + max(written, counted) + _FRAMING_BYTES + added


def most_growth(model: ModelSpec) -> int:
    """The most that one step adds to the input bound, if the provider keeps to the token cap."""
    return model.max_tokens + _FRAMING_BYTES + model.max_tool_bytes * model.runs_tools


def conversation(read: ReadBlob, job: Job, attempt: Attempt) -> list[Message]:
    """All that was said, up to this attempt's answer, in the same form for every API."""
    messages = [each for each in (*prompt_of(read, job, attempt), answer_of(read, attempt)) if "later" not in each]
    for message in messages:
        message.pop("native", None)
    return messages


def tool_calls_in(messages: list[Message]) -> list[dict[str, Any]]:
    """Each with its `name`, `arguments` and `result`, which is None if the tool was not run."""
    calls: list[dict[str, Any]] = []
    waiting: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] == "tool" and waiting:
            waiting.pop(0)["result"] = message["content"]
        elif made := message.get("tool_calls"):
            waiting = [{"name": call["name"], "arguments": call["arguments"], "result": None} for call in made]
            calls += waiting
    return calls
