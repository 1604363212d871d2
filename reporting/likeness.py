"""Whether two runs put the same cases to the same graders, which their plans tell before any call is made."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ..common import exact_json
from ..common.display_text import counted
from ..config.specs import GraderSpec, ModelSpec
from ..ledger.chain import digest
from ..ledger.queries.job_records import all_cases
from ..ledger.run_state import RunState
from ..ledger.tables import ViewRow
from ..ledger.view_judges import judges_of
from .render.number_text import listed
from .totals.case_walk import with_blobs

LEAST_OF_BASELINE = 0.9  # the share of its cases that must be paired
_LEAST_OF_RUN = 0.5
_ROW_NUMBER = re.compile(r"(.*/)?[0-9]+")  # what a case with no id is given


@dataclass(frozen=True)
class Outline:
    """A run in one view, or a grid that is yet to run."""

    dataset_sha256: str
    count: int
    cases: Callable[[], Iterable[bytes]]  # as they are stored
    pilot: int | None
    view: str
    grader: GraderSpec
    judges: list[ModelSpec]

    @classmethod
    def of(cls, state: RunState, view: ViewRow) -> Self:
        def cases() -> Iterator[bytes]:
            return (stored for _, stored in with_blobs(state, all_cases(state), lambda row: row.sha256))

        plan, graded = state.plan(), state.graded_in(view)
        judges = [state.model(state.lanes[lane]) for lane in judges_of(graded)]
        return cls(plan["dataset_sha256"], plan["cases"], cases, plan["pilot"], view.name, state.grader(graded), judges)


class _Content(NamedTuple):
    id: str
    fields: str  # hashes
    expected: str


@dataclass
class CasePairs:
    count: int
    old_ids: dict[str, str] | None = None  # by the new run's ids. None if the two runs have the same cases
    other_keys: list[str] = field(default_factory=list)
    other_fields: list[str] = field(default_factory=list)

    def old_id(self, case_id: str) -> str | None:
        return case_id if self.old_ids is None else self.old_ids.get(case_id)


def pair_cases(new: Outline, old: Outline) -> CasePairs:
    """By id, but first by content where the id is a number, which a row that is added above would change."""
    if new.dataset_sha256 == old.dataset_sha256:
        return CasePairs(new.count)
    names = [{name for case in each.cases() for name in _fields(exact_json.loads(case))} for each in (new, old)]
    shared = min(names, key=len) if names[0] <= names[1] or names[1] <= names[0] else None
    left, right = ({each.id: each for each in _contents(side, shared)} for side in (new, old))
    ways: list[Callable[[_Content], object]] = [
        lambda case: case,
        lambda case: _ROW_NUMBER.fullmatch(case.id) and (case.fields, case.expected),
        lambda case: _ROW_NUMBER.fullmatch(case.id) and case.fields,
        lambda case: case.id,
    ]
    old_ids, found = {}, CasePairs(0)
    for key in ways:
        waiting: defaultdict[object, deque[str]] = defaultdict(deque)
        for case in filter(key, right.values()):
            waiting[key(case)].append(case.id)
        for case in [*left.values()]:
            if alike := waiting.get(key(case)):
                before = right.pop(alike.popleft())
                old_ids[left.pop(case.id).id] = before.id
                if case.fields != before.fields:
                    found.other_fields.append(case.id)
                elif case.expected != before.expected:
                    found.other_keys.append(case.id)
    found.count, found.old_ids = len(old_ids), old_ids
    return found


def _fields(stored: dict[str, Any]) -> dict[str, Any]:
    return stored["fields"] | ({"\0images": stored["images"]} if "images" in stored else {})


def _contents(outline: Outline, names: set[str] | None) -> Iterator[_Content]:
    """A column that only one run has changes no case. With no `names`, some were renamed, so only values count."""
    for stored in map(exact_json.loads, outline.cases()):
        fields = _fields(stored)
        texts = {name: exact_json.as_text(value) for name, value in fields.items() if not names or name in names}
        content = sorted(texts.items()) if names else sorted(texts.values())
        expected = exact_json.as_text(stored["expected"])
        yield _Content(stored["id"], digest(exact_json.dump_bytes(content)), digest(exact_json.encode_text(expected)))


def grader_changes(new: Outline, old: Outline) -> list[str]:
    """Corrected rules are the same grader, and releases differ in which imports they hash."""
    one, other = new.grader, old.grader
    ours, theirs = (each.code_imports | each.code_loads for each in (one, other))
    differs = {
        "settings": one.settings() | {"name": None} != other.settings() | {"name": None},
        "code": one.user_code_sha256 != other.user_code_sha256
        or one.members_code != other.members_code
        or any(theirs.get(name, sha256) != sha256 for name, sha256 in ours.items()),
        "judge": [each.request_settings() for each in new.judges] != [each.request_settings() for each in old.judges],
    }
    return [name for name, holds in differs.items() if holds]


def counterpart(new: Outline, old: RunState) -> tuple[ViewRow, Outline]:
    """The old run's view with the same grader, else with the same name, else its primary one."""
    views = [(view, Outline.of(old, view)) for view in old.views or old.reported_views]
    return min(views, key=lambda each: (bool(grader_changes(new, each[1])), each[0].name != new.view))


def obstacles(new: Outline, old: Outline, old_state: str, pairs: CasePairs) -> Iterator[str]:
    """Why no model's change could be put down to the model."""
    if old_state != "complete":
        yield "the baseline is unfinished"
    if new.pilot != old.pilot:
        this, that = (f"a pilot of {counted(each.pilot, 'case')}" if each.pilot else "whole" for each in (new, old))
        yield f"this run is {this} and the baseline is {that}"
    if changes := grader_changes(new, old):
        yield f"the graders differ in their {listed(changes)}"
    if pairs.count < max(LEAST_OF_BASELINE * old.count, _LEAST_OF_RUN * new.count):
        yield f"only {pairs.count:,} of this run's {counted(new.count, 'case')} are among the baseline's {old.count:,}"
    for what, ids in (("content", pairs.other_fields), ("expected answer", pairs.other_keys)):
        if ids:
            yield f"the {what} of {counted(len(ids), 'case')} has changed ({listed(ids, 3)})"
