"""A job's steps and its judges' calls, as `show` and the monitor give them."""

from collections.abc import Mapping
from typing import Any

from ...common import exact_json
from ...ledger.states import ADOPTED
from .blocks import Block, Facts, Passage, Section


def call_text(call: Mapping[str, Any]) -> str:
    return f"{call['name']} {exact_json.as_text(call['arguments'])}"


def transcript_sections(job: dict[str, Any]) -> list[tuple[str, list[str], Section]]:
    """For each step its name, the ids of its attempts, and what it shows."""
    steps = job["transcript"] or []
    own = sum(not step["is_judge"] for step in steps)
    found = []
    for index, step in enumerate(steps, 1):
        if step["is_judge"]:
            name = step["by"]
            title = f"Judged by {name}" + f", for {', '.join(step['views'])}" * bool(step["views"])
        elif own > 1 or step["tool_calls"] or not job["text"]:
            name, title = f"step {index}", f"Step {index} of {own}"
        else:
            continue  # the answer says it all
        found.append((name, step["attempts"], Section(title, _blocks(step))))
    return found


def _blocks(step: dict[str, Any]) -> list[Block]:
    facts = [("Result", ": ".join(filter(None, (step["result"] or "open", step["error"])))), ("US$", _cost(step))]
    blocks: list[Block] = [Facts(facts)]
    if step["is_judge"] and step["prompt"] is None:
        blocks.append("Its prompt is not in the ledger.")
    blocks += [Passage("Its prompt", exact_json.as_text(each["content"])) for each in step["prompt"] or ()]
    said = {"User": step["turn"], "Thinking": step["thinking"], "Reply": step["text"]}
    blocks += [Passage(title, exact_json.as_text(text), is_open=True) for title, text in said.items() if text]
    for call in step["tool_calls"]:
        blocks.append(Passage("Tool call", call_text(call), is_open=True))
        if call["result"] is None:
            blocks.append("It was not run.")
        else:
            blocks.append(Passage("Tool error" if call["is_error"] else "Tool result", call["result"], is_open=True))
    return blocks


def _cost(step: dict[str, Any]) -> str:
    if step["origin"] in ADOPTED:
        return "paid elsewhere"
    return step["cost_usd"] or f"{step['known_usd']} known, and more may be billed"
