"""Making a case's messages from a system template and a prompt template."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...common.errors import FieldError, fold, quoted
from ..case import ROLES, Message
from .templates import Template, as_text


@dataclass(frozen=True)
class Prompt:
    system: Template | None
    user: Template | None  # without one, the case's own input is sent
    turns: tuple[Template, ...] = ()

    @property
    def templates(self) -> list[Template]:
        return [template for template in (self.system, self.user, *self.turns) if template]

    def messages(self, values: Mapping[str, Any], case_input: Any) -> list[Message]:
        messages = _input_messages(self.user.render(values) if self.user else case_input)
        for turn in self.turns:
            messages.append({**_input_messages(turn.render(values))[0], "later": True})
        if self.system and (system := self.system.render(values)):
            return [{"role": "system", "content": system}, *messages]
        return messages

    def is_constant(self, fields: Collection[str]) -> bool:
        """Whether cases with these fields would all get the same messages."""
        variables = {fold(name) for template in self.templates for name in template.variables}
        return bool(self.user) and variables.isdisjoint(["id", *map(fold, fields)])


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
