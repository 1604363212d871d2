"""The prompt that each `models` entry is sent, and the messages that it makes of a case."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any

from ...common import exact_json
from ...common.errors import FieldError, fold, quoted, suggestion
from ..case import CASE_ROLE, REQUEST_ROLE, ROLES, SYSTEM_ROLES, TOOLS_ROLE, USER_PROMPT_ROLE, Message, setting
from ..cases.own_tools import declared_tools
from ..formats.files import shown_path
from ..formats.yamlfile import KeyPath
from ..nested import with_leaves
from . import schema
from .loading import Loading
from .matrix import Combination
from .templates import Template, UnknownVariable, as_text


@dataclass(frozen=True)
class Prompt:
    system: Template | None
    user: Template | None  # without one, the case's own input is sent
    turns: tuple[Template, ...] = ()
    holds_case: bool = False  # for a function or an agent, which may make do with the fields
    for_agent: bool = False
    body: dict[str, Any] | None = None  # for a service, in place of all else: JSON with a Template for each string
    variables: dict[str, Any] = field(default_factory=dict)  # a model's own
    shots: int = 0
    rendered: str | None = None  # the field that holds all the messages, which is then no part of the case
    simulated_user: Template | None = None  # its system message
    tools_field: str | None = None

    @property
    def templates(self) -> list[Template]:
        every: list[Any] = [self.system, self.user, self.simulated_user, *self.turns]
        with_leaves(self.body, every.append)
        return [each for each in every if isinstance(each, Template)]

    @property
    def names(self) -> set[str]:
        in_templates = {name for template in self.templates for name in template.variables}
        return in_templates | {self.tools_field} if self.tools_field else in_templates

    @property
    def takes_input(self) -> bool:
        return self.user is None and self.body is None and self.rendered is None

    def case_messages(self, values: Mapping[str, Any], case_input: Any) -> list[Message]:
        """Those of one case or one shot, without the system message, shots and later turns."""
        if self.body is not None:
            return [_json_message(REQUEST_ROLE, with_leaves(self.body, partial(_rendered, values)))]
        said = self.user.render(values) if self.user else case_input
        return [] if self.holds_case and said is None else input_messages(said)

    def messages(
        self, values: Mapping[str, Any], own: list[Message], shots: list[Message], case: Mapping[str, Any] | None
    ) -> list[Message]:
        """`case` is its id and fields, if any prompt holds them."""
        opening = [*takewhile(lambda each: each["role"] in SYSTEM_ROLES, own)] if shots else []
        messages = [*opening, *shots, *own[len(opening) :]]
        if self.holds_case:
            messages.append(_json_message(CASE_ROLE, case))
        for turn in self.turns:
            messages.append({**input_messages(turn.render(values))[0], "later": True})
        if self.simulated_user:
            if not (said := self.simulated_user.render(values)).strip():
                raise FieldError("the simulated user's prompt is empty. Fill in this case, or remove it.")
            messages.append(setting(USER_PROMPT_ROLE, {"prompt": said, "shot_messages": len(shots)}))
        if name := self.tools_field:
            if name not in values:
                raise UnknownVariable(name)
            messages.append(setting(TOOLS_ROLE, declared_tools(values[name], name)))
        if self.system and (system := self.system.render(values)):
            return [{"role": "system", "content": system}, *messages]
        return messages

    def shows(self, field: str) -> bool:
        return self.holds_case or fold(field) in map(fold, self.names)

    def is_constant(self, fields: Collection[str]) -> bool:
        """Whether cases with these fields would all get the same messages."""
        uses_a_field = {*map(fold, self.names)} & {"id", *map(fold, fields)}
        return not (self.takes_input or self.holds_case or self.rendered or uses_a_field)


def as_rendered(value: Any, field: str) -> list[Message]:
    messages = value if isinstance(value, list) else []
    if not messages or not all(isinstance(each, dict) and {"role", "content"} <= each.keys() for each in messages):
        fix = "For new cases, replace `rendered` with a `prompt`."
        raise FieldError(f"{quoted(field)} must be a list of messages. {fix}")
    return messages


def hidden_fields(message: Message) -> list[str]:
    try:
        return [*map(str, exact_json.loads(message["content"])["hidden"])]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FieldError("its `state` message is not as `unpack` wrote it. Remove that message.") from None


def with_variables(messages: list[Message], variables: Mapping[str, Any], *, apart: bool = False) -> list[Message]:
    """A function's prompt, with these among its case's fields, or an agent's, with them `apart`."""
    case = exact_json.loads(messages[-1]["content"])
    more = {"vars": variables} if apart else {"fields": {**variables, **case["fields"]}}
    return [*messages[:-1], _json_message(CASE_ROLE, case | more)]


def _rendered(values: Mapping[str, Any], part: Any) -> Any:
    """Of a service's body."""
    if isinstance(part, Template) and "image" in part.functions:
        raise FieldError("image() is for a provider's model. Send a service the path or the data: URL itself.")
    return part.render(values) if isinstance(part, Template) else part


def _json_message(role: str, value: Any) -> Message:
    return {"role": role, "content": exact_json.dump_bytes(value).decode()}


def input_messages(value: Any) -> list[Message]:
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


class PromptEntries:
    """Entries that would be sent the same prompt share it."""

    def __init__(self, grid: Loading) -> None:
        self._grid, self._settings, self._place = grid, grid.settings, grid.place
        self._templates: dict[str, Template | None] = {}
        self.prompts: list[Prompt | None] = []
        self._unused: dict[str, KeyPath] = {}  # variables that `matrix` sweeps
        self._used: set[str] = set()

    def index_of(self, combination: Combination, tools_field: str | None, user: Template | None) -> int:
        entry, path = combination.entry, combination.path
        if entry.rendered:
            chosen = Prompt(None, None, rendered=entry.rendered.field)
        elif entry.http:
            chosen = Prompt(None, None, body=self._body(entry.http.body, (*path, "http", "body")))
            if not chosen.templates:
                fix = 'Put a field in it, as in {q: "{{ question }}"}.'
                self._grid.add((*path, "http", "body"), f"every case would be sent the same body. {fix}")
        else:
            chosen = self._prompt(entry, path)
            chosen = chosen and replace(chosen, tools_field=tools_field, simulated_user=user)
        if chosen:
            chosen = replace(chosen, variables=self._variables(entry, path))
            owner = entry if "agent" in entry.model_fields_set else self._settings.defaults
            if entry.model is not None and owner and owner.agent and not entry.rendered:
                chosen = replace(chosen, holds_case=True, for_agent=True)
            self._used |= chosen.names | (chosen.variables.keys() if chosen.holds_case else set())
        self._unused |= {name.removeprefix("vars."): at for name, at in combination.swept.items() if "." in name}
        if chosen not in self.prompts:
            self.prompts.append(chosen)
        return self.prompts.index(chosen)

    def refuse_unused_axes(self, reply: Template | None) -> None:
        """They would pay for the same prompts again, under other names."""
        for name in self._unused.keys() - self._used - (reply.variables if reply else set()):
            near = suggestion(name, [*schema.ModelSettings.model_fields, *self._used])
            message = f"{quoted(name)} is not a model setting, and no template has such a variable."
            self._grid.add(self._unused[name][:2], message + (near or f" Write {{{{ {name} }}}} in the prompt."))

    def shared_texts(self) -> dict[str, Any]:
        """The templates and variables of an entry that has none of its own."""
        prompt = self._prompt(schema.ModelEntry(), ())
        assert prompt is not None
        templates = {"system": prompt.system, "prompt": prompt.user}
        variables = self._grid.variables(self._settings, ()) | self._variables(None, ())
        # With a variable that only other models have, a template does not say what this entry was asked.
        of_others = {name for each in self.prompts if each for name in each.variables} - variables.keys()
        return {key: each.source for key, each in templates.items() if each and not each.variables & of_others} | {
            "variables": exact_json.dumps({name: value for name, value in variables.items() if name in prompt.names})
        }

    def _variables(self, entry: schema.ModelEntry | None, path: KeyPath) -> dict[str, Any]:
        return self._grid.variables(self._settings.defaults, ("defaults",)) | self._grid.variables(entry, path)

    def _body(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: self._body(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._body(item, (*path, index)) for index, item in enumerate(value)]
        is_template = isinstance(value, str) and "{" in value
        return self.template(value, self._place(*path)) if is_template else value

    def _prompt(self, entry: schema.ModelEntry, path: KeyPath) -> Prompt | None:
        sections = [(entry, path), (self._settings.defaults, ("defaults",)), (self._settings, ())]

        def setter(*keys: str) -> tuple[Any, KeyPath] | None:
            return next(((s, p) for s, p in sections if s and s.model_fields_set.intersection(keys)), None)

        system, user, turns = setter("system"), setter("prompt", "prompt_file"), setter("turns")
        prompt = Prompt(
            turns=self._turns(*turns) if turns and entry.model else (),
            system=self.template(system[0].system, self._place(*system[1], "system")) if system else None,
            user=self.user_template(*user) if user else None,
            holds_case=entry.function is not None,
            shots=0 if entry.answers else self._shots(setter("shots")),
        )
        lacks_variables = self._settings.matrix or any(each.vars for each in self._settings.models)
        return None if entry.answers is not None and (lacks_variables or not user) else prompt

    def _shots(self, setter: tuple[schema.ModelSettings, KeyPath] | None) -> int:
        fewshot = self._settings.fewshot
        if setter is None or setter[0].shots is None:
            return fewshot.n if fewshot else 0
        if setter[0].shots and not fewshot:
            self._grid.add((*setter[1], "shots"), "`shots` needs the grid's `fewshot`, which says where they are.")
        return setter[0].shots

    def _turns(self, section: Any, path: KeyPath) -> tuple[Template, ...]:
        places = [(text, self._place(*path, "turns", index)) for index, text in enumerate(section.turns or ())]
        for text, place in places:
            if not text.strip():
                self._grid.problems.add(place, "this turn is empty. Write it, or remove it.")
        return tuple(filter(None, (self.template(*each) for each in places)))

    def user_template(self, section: schema.ModelSettings | schema.GridFile, path: KeyPath) -> Template | None:
        if section.prompt_file is None:
            place, text, is_file = self._place(*path, "prompt"), section.prompt, False
        else:
            if section.prompt is not None:
                self._grid.add((*path, "prompt_file"), "both `prompt` and `prompt_file` are set. Keep one.")
            file = self._grid.find(section.prompt_file, (*path, "prompt_file"))
            place, text, is_file = shown_path(file) if file else "", self._grid.text_of(file), True
        if text is not None and not text.strip():
            self._grid.problems.add(
                place, "the prompt is empty. Write one, or leave it out to send each case's `input`."
            )
        return self.template(text, place, is_file)

    def template(self, text: str | None, place: str, is_file: bool = False) -> Template | None:
        if text and text not in self._templates:
            self._templates[text] = None
            with self._grid.problems.collecting():
                self._templates[text] = Template(text, place, is_file)
        return self._templates[text] if text else None
