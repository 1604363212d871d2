"""Making a case's messages from a system template and a prompt template."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ...common import exact_json
from ...common.errors import FieldError, fold, quoted
from ..case import CASE_ROLE, REQUEST_ROLE, ROLES, SYSTEM_ROLES, Message
from .templates import Template, as_text


@dataclass(frozen=True)
class Prompt:
    system: Template | None
    user: Template | None  # without one, the case's own input is sent
    turns: tuple[Template, ...] = ()
    holds_case: bool = False  # for a function, which may make do with the fields
    body: dict[str, Any] | None = None  # for a service, in place of all else: JSON with a Template for each string
    variables: dict[str, Any] = field(default_factory=dict)  # a model's own
    shots: int = 0
    rendered: str | None = None  # the field that holds all the messages, which is then no part of the case

    @property
    def templates(self) -> list[Template]:
        return [template for template in (self.system, self.user, *self.turns, *_templates_in(self.body)) if template]

    @property
    def names(self) -> set[str]:
        return {name for template in self.templates for name in template.variables}

    @property
    def takes_input(self) -> bool:
        return self.user is None and self.body is None and self.rendered is None

    def question(self, values: Mapping[str, Any], case_input: Any) -> list[Message]:
        """What is asked of one case, or shown of one shot."""
        if self.body is not None:
            return [_json_message(REQUEST_ROLE, _rendered(self.body, values))]
        said = self.user.render(values) if self.user else case_input
        return [] if self.holds_case and said is None else _input_messages(said)

    def messages(
        self, values: Mapping[str, Any], question: list[Message], shots: list[Message], case: Mapping[str, Any] | None
    ) -> list[Message]:
        """`case` is its id and fields, if any prompt holds them."""
        opening = [*takewhile(lambda each: each["role"] in SYSTEM_ROLES, question)]
        messages = [*opening, *shots, *question[len(opening) :]]
        if self.holds_case:
            messages.append(_json_message(CASE_ROLE, case))
        for turn in self.turns:
            messages.append({**_input_messages(turn.render(values))[0], "later": True})
        if self.system and (system := self.system.render(values)):
            return [{"role": "system", "content": system}, *messages]
        return messages

    def is_constant(self, fields: Collection[str]) -> bool:
        """Whether cases with these fields would all get the same messages."""
        variables = set(map(fold, self.names))
        return not (self.takes_input or self.holds_case or self.rendered) and variables.isdisjoint(
            ["id", *map(fold, fields)]
        )


def as_rendered(value: Any, field: str) -> list[Message]:
    if (
        not value
        or not isinstance(value, list)
        or not all(isinstance(m, dict) and {"role", "content"} <= m.keys() for m in value)
    ):
        raise FieldError(
            f"{quoted(field)} must be a list of messages. For new cases, replace `rendered` with a `prompt`."
        )
    return value


def _templates_in(body: Any) -> Iterator[Template]:
    if isinstance(body, Template):
        yield body
    elif isinstance(body, dict | list):
        for item in body.values() if isinstance(body, dict) else body:
            yield from _templates_in(item)


def _rendered(body: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(body, dict):
        return {key: _rendered(item, values) for key, item in body.items()}
    if isinstance(body, list):
        return [_rendered(item, values) for item in body]
    if isinstance(body, Template) and "image" in body.functions:
        raise FieldError("image() is for a provider's model. Send a service the path or the data: URL itself.")
    return body.render(values) if isinstance(body, Template) else body


def _json_message(role: str, value: Any) -> Message:
    return {"role": role, "content": exact_json.dump_bytes(value).decode()}


def _input_messages(value: Any) -> list[Message]:
    if value and isinstance(value, list):
        return [_message(item, number) for number, item in enumerate(value, 1)]
    if isinstance(value, dict):
        raise FieldError("the input is a mapping. Make it text or a list of messages, or write a `prompt` template.")
    text = "" if value is None or value == [] else as_text(value)
    if not text or text.isspace():
        raise FieldError("the prompt is empty. Fill in this case, or remove it.")
    return [{"role": "user", "content": text}]


def _message(item: Any, number: int) -> Message:
    if not isinstance(item, dict) or item.get("content") is None or "role" not in item:
        raise FieldError(f"message {number} needs a `role` and a `content`.")
    if item["role"] not in ROLES:
        role = quoted(as_text(item["role"]))
        raise FieldError(f"message {number} has the role {role}. Use system, developer, user or assistant.")
    if extra := [key for key, value in item.items() if key not in ("role", "content", "name") and value is not None]:
        raise FieldError(f"message {number} has {quoted(extra[0])}, which would not be sent. Remove it.")
    content = item["content"]
    if isinstance(content, dict) or (isinstance(content, list) and not all(isinstance(p, dict) for p in content)):
        raise FieldError(f"the content of message {number} must be text or a list of parts.")
    message: Message = {"role": item["role"], "content": content if isinstance(content, list) else as_text(content)}
    if (name := item.get("name")) is not None:
        if not isinstance(name, str) or not name.strip():
            raise FieldError(f"the `name` of message {number} must be text that is not empty. Quote it, or remove it.")
        message["name"] = name
    return message
