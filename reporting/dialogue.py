"""An episode as a reader is shown it: who said what, and each change of state."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..common import exact_json
from ..common.thinking import part_thinking
from ..config.case import content_text
from .render.number_text import joined, shortened

Line = tuple[str, str]  # a speaker, and what was said


def is_episode(row: Mapping[str, Any]) -> bool:
    steps = row["transcript"] or ()
    return bool(steps) and (row["state"] is not None or any(step["is_user"] for step in steps))


def call_text(call: Mapping[str, Any]) -> str:
    return f"{call['name']} {exact_json.as_text(call['arguments'])}"


def result_text(step: Mapping[str, Any]) -> str:
    return joined(": ", step["result"] or "open", step["error"])


def final_answer(row: Mapping[str, Any], *, by_agent: bool) -> str:
    """Without its thinking. A call to a tool that is only declared is the answer, or a part of it."""
    calls = row["tool_calls"] if row["outcome"] == "answered" and not by_agent else ()
    declared = (call_text(each) for each in calls if each["result"] is None)
    return "\n".join(filter(None, [part_thinking(row["text"] or "").final, *declared]))


def dialogue(
    prompt: Sequence[Mapping[str, Any]], steps: Sequence[Mapping[str, Any]], longest: int | None = None
) -> str:
    return _as_text(_lines(prompt, steps), longest)


def agent_calls(steps: Sequence[Mapping[str, Any]], longest: int) -> str:
    return _as_text(_agent_lines([each for each in steps if not each["is_judge"]]), longest)


def _as_text(said: Iterator[Line], longest: int | None) -> str:
    """A message's further lines are indented, so that none passes for another speaker's."""
    lines = ((speaker, shortened(text, longest) if longest else text) for speaker, text in said)
    return "\n".join(f"{speaker}: " + "\n    ".join(text.splitlines()) for speaker, text in lines)


def _lines(prompt: Sequence[Mapping[str, Any]], steps: Sequence[Mapping[str, Any]]) -> Iterator[Line]:
    opening = [each["content"] for each in prompt if each["role"] == "user" and "later" not in each]
    yield from (("User", content_text(each)) for each in opening[-1:])
    is_simulated = any(step["is_user"] for step in steps)
    for step in (each for each in steps if not each["is_judge"]):
        speaker = "User" if step["is_user"] else "Model"
        if step["turn"] and not is_simulated:
            yield "User", step["turn"]
        if text := part_thinking(step["text"] or "").final.strip():
            yield speaker, text
        if step["result"] not in ("answered", "tool_call"):
            yield f"{speaker}'s call", result_text(step)
        for call in step["tool_calls"]:
            yield from _tool_lines(call, unanswered=" (not run)")


def _agent_lines(steps: Sequence[Mapping[str, Any]]) -> Iterator[Line]:
    for index, step in enumerate(steps, 1):
        yield f"Call {index}", f"to {step['by']}, {result_text(step)}"
        said = {"Agent": step["turn"], "Model": part_thinking(step["text"] or "").final.strip()}
        yield from ((speaker, text) for speaker, text in said.items() if text)
        for call in step["tool_calls"]:
            yield from _tool_lines(call)


def _tool_lines(call: Mapping[str, Any], unanswered: str = "") -> Iterator[Line]:
    yield "Tool call", call_text(call) + (unanswered if call["result"] is None else "")
    if call["result"] is not None:
        yield "Tool error" if call["is_error"] else "Tool result", call["result"]
    yield from (("State", _change_text(each)) for each in call["state_changes"])


def _change_text(operation: Mapping[str, Any]) -> str:
    place = operation["path"] or "all of it"
    if operation["op"] == "remove":
        return f"{place} removed"
    return f"{place} {'added:' if operation['op'] == 'add' else '='} {exact_json.dumps(operation['value'])}"
