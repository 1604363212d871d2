"""A conversation, whichever API it came by, and the signatures that show a reply was sent back unchanged."""

import base64
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from .wire import loads, utf8

# Ends the id of a call that followed reasoning, so that no memory is needed to miss that reasoning later.
REASONED = "-r"


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str

    @property
    def as_object(self) -> dict[str, Any] | None:
        try:
            value = loads(utf8(self.arguments))
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


@dataclass(slots=True)
class Turn:
    """One message. The results of one reply's calls make one turn."""

    role: str  # system, user or assistant
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    results: list[tuple[str, str]] = field(default_factory=list)  # Each call's id, and what it gave.
    reasoning_tokens: int | None = None  # What its signatures stand for, if it has any.

    @property
    def content(self) -> str:
        """Without ids and signatures, which differ from run to run."""
        if not (self.calls or self.results):
            return self.text
        calls = [call.name + call.arguments for call in self.calls]
        return "".join([*(text for _, text in self.results), self.text, *calls])


def sign(subject: str, reasoning_tokens: int) -> str:
    digest = sha256(utf8(f"{reasoning_tokens}:{subject}")).hexdigest()[:24]
    return base64.b64encode(f"{reasoning_tokens}:{digest}".encode()).decode()


def signed_tokens(subject: str, signature: Any) -> int | None:
    """The reasoning tokens that a signature stands for, or None unless it was made for this subject."""
    try:
        tokens = int(base64.b64decode(signature).partition(b":")[0])
    except (TypeError, ValueError):
        return None
    return tokens if signature == sign(subject, tokens) else None
