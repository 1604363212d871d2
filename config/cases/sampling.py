"""Seeded choices of rows: a `sample` of the cases, and the `fewshot` examples that come before each."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar

from ...common import exact_json
from ...common.errors import FieldError, Problems, error_at, note, quoted
from ..case import SYSTEM_ROLES, Message
from ..grid.prompts import Prompt
from ..grid.schema import FewshotEntry
from ..grid.templates import Template, UnknownVariable
from .chosen_rows import Chosen, ChosenRows, RowSource
from .field_roles import find_field

_SPARE = 20  # for the case itself, and its copies under other ids
_SPLIT = re.compile(r"[_.-](test|dev|train|val|valid|validation)$")
T = TypeVar("T")


def group_of(chosen: Chosen, per: str | None) -> str:
    name = per and find_field(chosen.row, per)
    return exact_json.as_text(chosen.row[name]) if name else ""


def first_ranked(
    rows: Iterable[Chosen], most: int, seed: int, group: Callable[[Chosen], str], kept: Callable[[Chosen], T]
) -> dict[str, list[tuple[int, T]]]:
    """For each group, what is `kept` of its first rows by rank, each with its position among all the rows.

    A row's rank depends on its id alone, so a larger choice holds a smaller.
    """
    heaps: defaultdict[str, list[tuple[int, int, Any]]] = defaultdict(list)
    for position, chosen in enumerate(rows):
        rank = int.from_bytes(blake2b(exact_json.encode_text(f"{seed} {chosen.id}"), digest_size=8).digest())
        heap = heaps[group(chosen)]
        (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, (-rank, position, kept(chosen)))
    return {name: [each[1:] for each in sorted(heap, reverse=True)] for name, heap in heaps.items()}


@dataclass(frozen=True)
class ShotSource:
    rows: RowSource
    entry: FewshotEntry  # as written. That of `rows` also has what it takes from `cases`
    reply: Template


class _Shot(NamedTuple):
    position: int
    fields: dict[str, Any]
    messages: list[Message]
    reply: Message


class Shots:
    """All the cases of a group get the same ones."""

    def __init__(
        self,
        source: ShotSource,
        rows: ChosenRows,
        most: int,
        values_of: Callable[[Prompt, Chosen], dict[str, Any]],
        notes: list[str],
        problems: Problems,
    ) -> None:
        self._entry, self._reply, self._values_of, self._notes = source.entry, source.reply, values_of, notes
        self._file_field = source.rows.entry.file_field
        self._ranked = first_ranked(rows, most + _SPARE, source.entry.seed, self._group, lambda chosen: chosen)
        self._shots: dict[tuple[int, str], list[_Shot]] = {}
        rows.check_after_pass()
        problems.raise_if_any()

    def _group(self, chosen: Chosen) -> str:
        """anatomy_dev holds the shots for anatomy_test."""
        group = group_of(chosen, self._entry.per)
        return _SPLIT.sub("", group) if self._entry.per == self._file_field else group

    def before(self, case: Chosen, prompt: Prompt, messages: list[Message]) -> list[Message]:
        """In their file's order, so that a published set of exactly n is sent as published."""
        group, fields, own = self._group(case), self._fields(case), _without_system(messages)
        if (key := (id(prompt), group)) not in self._shots:
            self._shots[key] = [self._shot(prompt, *each) for each in self._ranked.get(group, ())]
        others = [shot for shot in self._shots[key] if shot.messages != own and shot.fields != fields]
        if self._entry.path and 0 < len(others) < prompt.shots <= len(self._shots[key]):  # a published set of n
            note(self._notes, "A case that is also among its shots gets only the others, since `fewshot` has no more.")
        elif len(others) < prompt.shots:
            among = f" with {quoted(group)} as their {self._entry.per}" if self._entry.per else ""
            has = f"`fewshot` has {len(others)} other cases{among}"
            raise FieldError(f"it needs {prompt.shots} shots, but {has}. Lower `n`, or add some.")
        chosen = sorted(others[: prompt.shots], key=lambda shot: shot.position)
        return [message for shot in chosen for message in (*shot.messages, shot.reply)]

    def _fields(self, chosen: Chosen) -> dict[str, Any]:
        apart = chosen.columns.id, self._file_field
        return {name: value for name, value in chosen.row.items() if name not in apart}

    def _shot(self, prompt: Prompt, position: int, chosen: Chosen) -> _Shot:
        row, columns, values = chosen.row, chosen.columns, self._values_of(prompt, chosen)
        try:
            messages = _without_system(prompt.case_messages(values, row[columns.input] if columns.input else None))
            values |= {name: row[found] for name in self._reply.variables if (found := find_field(row, name))}
            if columns.expected and row[columns.expected] not in (None, ""):
                values["expected"] = row[columns.expected]
            if not (reply := self._reply.render(values)).strip():
                raise FieldError("its reply is empty. Fill it in, or `exclude` it.")
        except UnknownVariable as error:
            fix = "Name its field in `fewshot.expected`, or write a `reply`." if error.name == "expected" else "Add it."
            raise error_at(chosen.place, f"this shot has no {quoted(error.name)}. {fix}") from None
        except FieldError as error:
            raise error_at(chosen.place, f"as a shot: {error}") from None
        return _Shot(position, self._fields(chosen), messages, {"role": "assistant", "content": reply})


def _without_system(messages: list[Message]) -> list[Message]:
    return [each for each in messages if each["role"] not in SYSTEM_ROLES]
