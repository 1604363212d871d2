"""One case of a benchmark, and the prompt that is made from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NotRequired, Self, TypedDict

from ..common import exact_json

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant")
# The last message of a prompt for the user's own system holds JSON text.
CASE_ROLE = "case"  # the id and fields that a function is given
REQUEST_ROLE = "request"  # the body that a service is sent


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: Any  # an object, or the text that the model wrote if that is not one


class Message(TypedDict):
    """A prompt is a list of these, whatever the API. A tool's result has the role "tool"."""

    role: str
    content: Any  # text, or a list of parts as the case file gave them
    name: NotRequired[str]  # who speaks
    later: NotRequired[bool]  # a scripted turn that is not sent yet
    tool_calls: NotRequired[list[ToolCall]]
    native: NotRequired[Any]  # an assistant's message as its API gave it, which is sent back unchanged
    tool_call_id: NotRequired[str]
    is_error: NotRequired[bool]


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    expected: Any  # None when the case has no expected answer
    fields: dict[str, Any]  # everything but the id and the expected answer

    def to_bytes(self) -> bytes:
        return exact_json.dump_bytes({"id": self.id, "expected": self.expected, "fields": self.fields})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = exact_json.loads(data)
        return cls(stored["id"], stored["expected"], stored["fields"])


def meets(fields: Mapping[str, Any], where: Mapping[str, Collection[str]]) -> bool:
    """Values are compared as text, and a list by any of its items."""
    return all(
        name in fields and any(text in wanted for text in texts_of(fields[name])) for name, wanted in where.items()
    )


def texts_of(value: Any) -> list[str]:
    return [exact_json.as_text(each) for each in (value if isinstance(value, list) else [value])]
