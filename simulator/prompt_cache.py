"""A provider's prompt cache: what a request reads from it, and what it is billed for writing."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from .answer import BYTES_PER_TOKEN, ModelRequest
from .scenario import Cache
from .wire import dumps, utf8

_MARKS = ("cache_control", "prompt_cache_breakpoint")
_MOST_MARKS = 4
_LOOKBACK_BLOCKS = 20
_AUTOMATIC_STEP_BYTES = 128 * BYTES_PER_TOKEN


class _Block(NamedTuple):
    """With all that comes before it."""

    key: bytes
    size: int
    is_marked: bool


@dataclass(slots=True)
class Entry:
    expires: float
    is_ready: bool = False  # Only once the reply that wrote it begins.


class Lookup(NamedTuple):
    read: int  # Tokens.
    written: int
    keys: tuple[bytes, ...]  # Of the entries that it makes or renews.


class PromptCache:
    """Of one model."""

    def __init__(self, rules: Cache) -> None:
        self._rules = rules
        self._entries: dict[bytes, Entry] = {}

    def look_up(self, request: ModelRequest) -> Lookup:
        style = self._rules.style
        blocks = list(_blocks(request.body, _AUTOMATIC_STEP_BYTES if style == "automatic" else 0))
        tokens = [min(math.ceil(block.size / BYTES_PER_TOKEN), request.input_tokens) for block in blocks]
        options = request.body.get("prompt_cache_options")
        is_explicit = isinstance(options, dict) and options.get("mode") == "explicit"
        marks_the_end = "cache_control" in request.body if style == "anthropic" else not is_explicit
        marks = [
            place
            for place, block in enumerate(blocks)
            if (block.is_marked or style == "automatic" or (marks_the_end and place == len(blocks) - 1))
            and tokens[place] >= self._rules.fewest_tokens
        ]
        back = _LOOKBACK_BLOCKS if style == "anthropic" else 1
        hits = [each for mark in marks for each in range(max(0, mark - back + 1), mark + 1) if self._has(blocks[each])]
        hit = max(hits, default=-1)
        read = tokens[hit] if hits else 0
        written = tokens[marks[-1]] - read if marks and style != "automatic" else 0
        kept = {*hits, *(mark for mark in marks if mark > hit)}
        return Lookup(read, written, tuple(blocks[place].key for place in kept))

    def keep(self, lookup: Lookup) -> list[Entry]:
        expires = time.monotonic() + self._rules.seconds
        entries = [self._entries.setdefault(key, Entry(expires)) for key in lookup.keys]
        for entry in entries:
            entry.is_ready, entry.expires = entry.is_ready and entry.expires > time.monotonic(), expires
        return entries

    def _has(self, block: _Block) -> bool:
        entry = self._entries.get(block.key)
        return entry is not None and entry.is_ready and entry.expires > time.monotonic()


def problem_with_marks(body: Mapping[str, Any]) -> str | None:
    marked = [part for _, part in _parts(body) if any(mark in part for mark in _MARKS)]
    if len(marked) > _MOST_MARKS:
        return f"At most {_MOST_MARKS} blocks may have cache_control."
    if any(
        part.get("type") in ("thinking", "output_text") or not str(part.get("text", "x")).strip() for part in marked
    ):
        return "A cache mark is on a block that takes none."
    return None


def has_field(body: Mapping[str, Any], name: str) -> bool:
    return name in body or (name in _MARKS and any(name in part for _, part in _parts(body)))


def _parts(body: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """In the order in which they are cached, each with its message's place and role."""
    messages = body.get("messages") or body.get("input")
    start = [{"content": body.get("tools")}, {"content": body.get("system")}]
    for place, message in enumerate([*start, *(messages if isinstance(messages, list) else [{"content": messages}])]):
        content, whose = message.get("content", message.get("output")), f"{place}{message.get('role')}"
        if isinstance(content, str):
            content = [{"text": content}]
        yield from ((whose, part) for part in content or () if isinstance(part, dict))
        if calls := message.get("tool_calls") or message.get("arguments"):
            yield whose, {"calls": calls}


def _blocks(body: Mapping[str, Any], step: int = 0) -> Iterator[_Block]:
    """With a `step`, a text is a block of each so many bytes."""
    so_far, size = sha256(), 0
    for whose, part in _parts(body):
        text = part.get("text", part.get("content"))
        data = utf8(text) if isinstance(text, str) else dumps({key: part[key] for key in part if key not in _MARKS})
        so_far.update(utf8(whose))
        for piece in [data[at : at + step] for at in range(0, len(data), step)] if step else [data]:
            so_far.update(piece)
            size += len(piece)
            yield _Block(so_far.digest(), size, any(mark in part for mark in _MARKS))
