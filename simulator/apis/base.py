"""What the four APIs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from ..answer import Answer, ModelRequest, Usage
from ..faults import Family, plain_error
from ..wire import Json

Url = Mapping[str, str | None]  # The named parts of the path, and the query.


class Api(ABC):
    """The class reads an API's requests; an instance formats one answer, whole or as a stream."""

    name: ClassVar[str]
    family: ClassVar[Family] = "openai"
    key_header: ClassVar[str] = "api-key"  # Accepted beside `Authorization: Bearer`.
    request_id_header: ClassVar[str] = "x-request-id"
    keep_alive: ClassVar[bytes] = b": working\n\n"

    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    @classmethod
    def key(cls, headers: Mapping[str, str]) -> str:
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        return headers.get(cls.key_header) or (token if scheme.lower() == "bearer" else "")

    @staticmethod
    @abstractmethod
    def read(body: Json, headers: Mapping[str, str], url: Url) -> ModelRequest:
        """Raises `Invalid`."""

    @abstractmethod
    def counts(self, usage: Usage) -> Json: ...

    def usage(self, name: str = "usage") -> Json:
        """The reply's field for its counts, if it has one."""
        return {name: self.counts(self.answer.shown)} if self.answer.shows_usage else {}

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def opening(self) -> bytes:
        """The events before the first piece of text."""

    @abstractmethod
    def delta(self, text: str) -> bytes: ...

    @abstractmethod
    def closing(self) -> bytes:
        """The events after the last piece of text, tool calls among them, in a stream that ends well."""

    @abstractmethod
    def failure(self) -> bytes:
        """The event that ends a stream with the answer's error."""

    @property
    def error_message(self) -> str:
        return "Rate limit exceeded upstream." if self.answer.error_status == 429 else "The upstream host failed."

    def error_body(self) -> Json:
        return plain_error(self.family, self.answer.error_status or 500, self.error_message).body()


def halves(text: str) -> tuple[str, str]:
    """So that a client has to join what is streamed."""
    return text[: len(text) // 2], text[len(text) // 2 :]
