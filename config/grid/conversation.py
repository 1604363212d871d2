"""A model's `tools` and `turns`, as its spec holds them."""

import re
from collections.abc import Iterator
from typing import Any

from ...common.errors import quoted, suggestion
from ..specs import ModelSpec, ToolSpec
from .schema import ToolEntry

BUILT_IN_TOOLS = ("calculator", "compare_instants")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # what every API takes


def spec_fields(settings: dict[str, Any], turns: int) -> dict[str, Any]:
    tools = tuple(map(_tool, settings.get("tools") or ()))
    default_most = ModelSpec.model_fields["max_turns"].default
    return {"turns": turns, "tools": tools, "max_turns": settings.get("max_turns") or max(default_most, turns + 1)}


def _tool(entry: str | ToolEntry) -> ToolSpec:
    if isinstance(entry, str):
        return ToolSpec(name=entry.rpartition(":")[2], function=entry)
    return ToolSpec(**entry.model_dump())


def faults(model: ModelSpec) -> Iterator[tuple[str, str]]:
    """Each with the setting that it is about."""
    names = [tool.name for tool in model.tools]
    for tool in model.tools:
        if tool.function and ":" not in tool.function and tool.function not in BUILT_IN_TOOLS:
            yield (
                "tools",
                f"there is no built-in tool {quoted(tool.name)}.{suggestion(tool.name, BUILT_IN_TOOLS)} "
                f"Use {', '.join(BUILT_IN_TOOLS)}, or name a function of your own, as in tools.py:lookup.",
            )
        elif not TOOL_NAME.fullmatch(tool.name):
            yield "tools", f"the tool {quoted(tool.name)} needs a name of up to 64 ASCII letters, digits, _ or -."
        elif not tool.function and tool.parameters.get("type") != "object":
            yield "tools", f"the `parameters` of {quoted(tool.name)} must be a JSON Schema with `type: object`."
    for name in sorted({name for name in names if names.count(name) > 1}):
        yield "tools", f"two tools are called {quoted(name)}. Rename one."
    if model.turns and not all(tool.function for tool in model.tools):
        yield "turns", "a call to a tool that is only declared ends the job, so no turn can follow. Give it a function."
    if model.max_turns <= model.turns:
        yield "max_turns", f"its `turns` alone take {model.turns + 1} calls. Raise `max_turns`, or leave it out."
