"""What the four APIs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from ..answer import Answer, ModelRequest, Usage
from ..faults import Family, plain_error
from ..wire import Json

Url = Mapping[str, str | None]  # The named parts of the path, and the query.


class Invalid(Exception):
    """The request is one that the real API answers with a 400."""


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


def read_model(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise Invalid("model is required.")
    return value


def read_cap(value: Any, name: str) -> int | None:
    if value is not None and (type(value) is not int or not 0 < value < 2**31):
        raise Invalid(f"{name} must be a positive integer.")
    return value


def read_object(value: Any, name: str) -> Json:
    if value is not None and not isinstance(value, dict):
        raise Invalid(f"{name} must be an object.")
    return value or {}


def read_objects(value: Any, name: str) -> list[Json]:
    if value is not None and not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise Invalid(f"{name} must be a list of objects.")
    return value or []


def text_of(content: Any) -> str:
    """The text of a message, given as a string or as a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return "".join(text for part in content if isinstance(text := part.get("text"), str))
    raise Invalid("A message's content must be text or a list of parts.")


def read_messages(messages: Any, name: str, roles: tuple[str | None, ...]) -> list[Json]:
    if not isinstance(messages, list) or not messages:
        raise Invalid(f"{name} must be a list of at least one message.")
    if not all(isinstance(message, dict) and message.get("role") in roles for message in messages):
        raise Invalid(f"Each item of {name} needs one of the roles {', '.join(filter(None, roles))}.")
    return messages


def halves(text: str) -> tuple[str, str]:
    """So that a client has to join what is streamed."""
    return text[: len(text) // 2], text[len(text) // 2 :]
