"""The settings of a `models` entry that need more than copying to its spec: tools, headers, `function` and `http`."""

import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...common.errors import quoted, suggestion
from ..specs import Code, KeyHeader, ModelSpec, Price, Provider, ReplyPaths, ToolSpec
from .schema import CallPriceEntry, CaseToolsEntry, KeyHeaderEntry, ModelEntry, PriceEntry, ToolEntry

BUILT_IN_TOOLS = ("calculator", "compare_instants")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # what every API takes
Headers = Mapping[str, str | KeyHeaderEntry | None]

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HOLDS_A_KEY = re.compile(r"(authorization|auth|key|token|secret|password|cookie)$", re.IGNORECASE)
# These decide where a request goes and where it ends.
_RESERVED = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "accept-encoding")
_SHARED = {"price", "concurrency", "rpm", "timeout", "retired", "vars"}
# Other settings are refused in its entry, and in `defaults` are for the other entries.
OWN_SYSTEM_SETTINGS = {
    "function": _SHARED | {"system", "prompt", "prompt_file", "shots"},
    "http": _SHARED | {"headers", "retry_overloaded"},
}
# A judge or a simulated user takes only these from `defaults`: the rest say how the models under test answer.
JUDGE_DEFAULTS = {
    *("price", "concurrency", "rpm", "tpm", "timeout", "retry_overloaded", "stream", "headers", "batch", "cache"),
}
TEMPLATE_KEYS = {"system", "prompt", "prompt_file", "vars", "shots", "axes", "rendered"}
NOT_FOR_A_JUDGE = {*TEMPLATE_KEYS, "answers", "tools", "turns", "max_turns", "retired", "agent", "state", "user"}
_PROCESSES = 4  # each open call of a function is a process, with its own copy of the app
_INSTEAD = {"function": "Set it in the function's own code", "http": "What the service takes goes in `http.body`"}


def keys_of_entry(known: list[str], entry: Mapping[str, Any]) -> list[str]:
    """Those that a `models` entry takes, by the kind that it is written as."""
    kinds = {"model", "answers", *OWN_SYSTEM_SETTINGS}
    kind = next((key for key in entry if key in kinds), None)
    if kind in (None, "model"):
        return [key for key in known if kind is None or key == kind or key not in kinds]
    return [key for key in known if key in {kind, "name", "axes", *OWN_SYSTEM_SETTINGS.get(kind, ["retired"])}]


def conversation_fields(settings: dict[str, Any], turns: int) -> dict[str, Any]:
    tools, start = settings.get("tools") or (), settings.get("state")
    default_most = ModelSpec.model_fields["max_turns"].default
    return {
        "turns": turns,
        "tools": () if isinstance(tools, CaseToolsEntry) else tuple(map(_tool, tools)),
        "tools_field": tools.field if isinstance(tools, CaseToolsEntry) else None,
        "state": start and _tool(start),
        "max_turns": settings.get("max_turns") or max(default_most, turns + 1),
    }


def _tool(entry: str | ToolEntry) -> ToolSpec:
    if isinstance(entry, str):
        return ToolSpec(name=entry.rpartition(":")[2], function=entry)
    return ToolSpec(**entry.model_dump())


def conversation_problems(model: ModelSpec) -> Iterator[tuple[str, str]]:
    """Each with the setting that it is about."""
    names = [tool.name for tool in model.tools]
    for tool in model.tools:
        if tool.function and ":" not in tool.function and tool.function not in BUILT_IN_TOOLS:
            fix = f"Use {', '.join(BUILT_IN_TOOLS)}, or name a function of your own, as in tools.py:lookup."
            near = suggestion(tool.name, BUILT_IN_TOOLS)
            yield "tools", f"there is no built-in tool {quoted(tool.name)}.{near} {fix}"
        elif not TOOL_NAME.fullmatch(tool.name):
            yield "tools", f"the tool {quoted(tool.name)} needs a name of up to 64 ASCII letters, digits, _ or -."
        elif not tool.function and tool.parameters.get("type") != "object":
            yield "tools", f"the `parameters` of {quoted(tool.name)} must be a JSON Schema with `type: object`."
    for name in sorted({name for name in names if names.count(name) > 1}):
        yield "tools", f"two tools are called {quoted(name)}. Rename one."
    if model.turns and model.user_stop:
        yield "turns", "a simulated `user` writes the later turns, so remove `turns`, or set it to null."
    if model.turns and (model.tools_field or not all(tool.function for tool in model.tools)):
        yield "turns", "a call to a tool that is only declared ends the job, so no turn can follow. Give it a function."
    if model.max_turns <= model.turns:
        yield "max_turns", f"its `turns` alone take {model.turns + 1} calls. Raise `max_turns`, or leave it out."


def header_fields(*layers: Headers | None) -> dict[str, Any]:
    """A later layer replaces a header of the same name in any case, and null removes it."""
    merged = {name.lower(): (str(name), value) for layer in layers for name, value in (layer or {}).items()}
    texts = {name: value.strip() for name, value in merged.values() if isinstance(value, str)}
    keys = {name: KeyHeader(**dict(each)) for name, each in merged.values() if isinstance(each, KeyHeaderEntry)}
    return {"headers": texts, "key_headers": keys}


def header_problems(headers: Headers | None) -> Iterator[tuple[str, str]]:
    """Each with the header that it is about. No value is repeated, since it may be a key."""
    seen = set()
    for name, value in (headers or {}).items():
        text = value.prefix if isinstance(value, KeyHeaderEntry) else value or ""
        if not _HEADER_NAME.fullmatch(name):
            yield name, "a header's name must be ASCII letters, digits and hyphens, as in X-Tenant."
        elif name.lower() in _RESERVED:
            yield name, f"the header {quoted(name)} is set for each request, and cannot be changed. Remove it."
        elif name.lower() in seen:
            yield name, f"the header {quoted(name)} is given twice, since case does not count. Keep one."
        elif isinstance(value, str) and _HOLDS_A_KEY.search(name):
            fix = f"Put it in an environment variable or .env, and write `{name}: {{env: NAME}}`."
            yield name, f"a key must not stand in the grid file, which is stored in the ledger. {fix}"
        elif not (text.isascii() and text.isprintable()):
            yield name, f"the header {quoted(name)} must be one line of ASCII. Remove or percent-encode the rest."
        seen.add(name.lower())


def own_system_kind(entry: ModelEntry) -> str | None:
    return "http" if entry.http else "function" if entry.function else None


def own_system_fields(entry: ModelEntry, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    price = settings.get("price")
    fields = {"price": price and Price(input=Decimal(0), output=Decimal(0), per_request=price.per_request)}
    if http := entry.http:
        address = urlsplit(http.url)
        return fields | {
            "provider": Provider(name="http", api="http", base_url=http.url),
            "model": f"{address.hostname}{address.path}",
            "reply_paths": ReplyPaths(text=http.text, data=http.data),
        }
    function = entry.function or ""
    return fields | {
        "provider": Provider(name="function", api="function", base_url=""),
        "model": function,
        "concurrency": settings.get("concurrency") or _PROCESSES,
        "code": Code(path=os.path.abspath(folder / os.path.expanduser(function.rpartition(":")[0]))),
    }


def own_system_problems(
    entry: ModelEntry, kind: str, price: PriceEntry | CallPriceEntry | None
) -> Iterator[tuple[str, str]]:
    """Each with the setting that it is about. `price` may be that of `defaults`."""
    allowed = OWN_SYSTEM_SETTINGS[kind] | {"name", "model", "function", "http", "axes", "rendered"}
    for key in sorted(entry.model_fields_set - allowed):
        if getattr(entry, key) is not None:
            yield key, f"{quoted(key)} does nothing for a model with `{kind}`, so remove it. {_INSTEAD[kind]}."
    by_token = isinstance(price, PriceEntry) and any(price.model_dump(exclude={"per_request"}).values())
    is_meant_for_it = price is not None and ("per_request" in price.model_fields_set or entry.price is not None)
    if by_token or not is_meant_for_it:
        why = f"a model with `{kind}` needs a price for each call, not by the token, to be kept within the budget."
        fix = "Write `price: {per_request: 0.01}` with the most that one call can cost in US$; 0 will do if it is free."
        yield "price", f"{why} {fix}"
