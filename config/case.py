"""One case of a benchmark, and the prompt that is made from it."""

from dataclasses import dataclass
from typing import Any, NotRequired, Self, TypedDict

from ..common import exact_json

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant")


class Message(TypedDict):
    role: str
    content: Any  # text, or a list of parts as the case file gave them
    name: NotRequired[str]  # who speaks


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
