"""Finds the long starts that a model's prompts share, which are worth a place in its provider's cache."""

import os
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, NamedTuple

from ...common import exact_json
from ...config.case import Case, Message
from ...config.providers.caching import caching_of
from ...config.specs import ModelSpec
from ...ledger.chain import canonical
from ...ledger.plan_format import Plan, input_bound
from ...ledger.prompt_cache import FURTHEST_APART
from ...ledger.run_state import RunState
from ...worker.cached_calls import MOST_MARKS, NESTED_BYTES, SharedStart, short_hash
from ...worker.providers.cache_marks import Layout, has_marks
from ...worker.providers.request_body import build_document
from .compiled_grid import CompiledGrid

Starts = dict[str, SharedStart]
Prompts = Iterator[tuple[bytes, int, str | None]]  # each with what `_Text` has of its case

_FEWEST_VERDICTS = 10  # with one rubric, for its next use to be counted on. A judge's calls come as answers do


class _Text(NamedTuple):
    """In a temporary file, so that memory stays flat."""

    offset: int
    size: int
    place: int  # among the cases that are asked
    case: str | None


def keep_shared_starts(
    state: RunState, compiled: CompiledGrid, plan: Plan, old: Plan | None, lanes: list[int], pilot: list[int] | None
) -> None:
    """`lanes` are those of the grid's models and then its judges. They alone never amend a run."""
    kept = old.get("shared_starts", {}) if old else {}
    plan.pop("shared_starts", None)
    if old is None or plan != {name: value for name, value in old.items() if name != "shared_starts"}:
        found = dict(zip(map(str, lanes), shared_starts(compiled, pilot, plan), strict=True))
        kept = {lane: sha256 for lane, sha256 in kept.items() if lane not in found}
        for lane, starts in found.items():
            if starts:
                kept[lane] = state.put_blob(canonical({key: list(each) for key, each in starts.items()}))
    if kept:
        plan["shared_starts"] = kept


def shared_starts(compiled: CompiledGrid, pilot: list[int] | None, plan: Plan | None = None) -> list[Starts]:
    """Of each model, and then of each judge. `regrade` compiles no models, so the plan says how many there are."""
    cases = compiled.cases if pilot is None else len(pilot)
    repeats = plan["repeats"] if plan else compiled.grid.repeats
    found: list[Starts] = []
    alike: dict[object, Starts] = {}
    for model in compiled.models:
        spec, starts = model.spec, {}
        if model.prompt is not None and spec.provider and not spec.retired and (caching := caching_of(spec)):
            key = model.prompt, spec.provider.api, caching.fewest_bytes, spec.turns, repr(spec.tools)
            if key not in alike:
                texts = _prompts(compiled, pilot, spec, model.prompt, caching.fewest_bytes)
                alike[key] = _starts(texts, caching.fewest_bytes, cases, repeats)
            starts = alike[key]
        found.append(starts)
    answers = repeats * (len(plan["models"]) if plan else len(compiled.models))
    for index, judge in enumerate(compiled.judges):
        starts = {}
        if caching := caching_of(judge.spec):
            rubrics = _rubrics(compiled, pilot, index, caching.fewest_bytes)
            starts = _starts(rubrics, caching.fewest_bytes, cases, answers)
        rare = {key: each._replace(calls_apart=None) for key, each in starts.items() if each.uses < _FEWEST_VERDICTS}
        found.append(starts | rare)
    return found


def _text(model: ModelSpec, messages: list[Message]) -> bytes:
    assert model.provider is not None
    request = build_document(model, messages)
    return b"" if has_marks(request) else Layout(request, model.provider.api).text


def _prompts(
    compiled: CompiledGrid, pilot: list[int] | None, model: ModelSpec, index: int, fewest_bytes: int
) -> Prompts:
    tools = len(_text(model, []))
    for place, (page, case) in enumerate(compiled.planned_cases(pilot)):
        prompt = case["prompts"][index]
        if tools + input_bound(prompt, fewest_bytes) >= fewest_bytes:
            yield _text(model, exact_json.loads(page.blobs[prompt["sha256"]])), place, case["id"]


def _rubrics(compiled: CompiledGrid, pilot: list[int] | None, judge: int, fewest_bytes: int) -> Prompts:
    """For each case, the lines with which its judge's prompt begins whatever the answer."""
    model = compiled.judges[judge].spec
    views = compiled.views_of(judge)
    longest = max((len(view.spec.model_dump_json().encode()) for view in views), default=0)
    for place, (page, planned) in enumerate(compiled.planned_cases(pilot)):
        if longest + len(stored := page.blobs[planned["case_sha256"]]) < fewest_bytes:
            continue  # a rubric is its own text and the case's
        case = Case.from_bytes(stored)
        for part in (each for view in views for each in compiled.graders_of(judge, view, case)):
            if (prompt := part.judge_prompt(case, [], "A")) and len(text := _text(model, prompt)) >= fewest_bytes:
                shared = _shared(text, _text(model, part.judge_prompt(case, [], "B")))
                yield shared[: shared.rfind(b"\n") + 1], place, None


def _starts(texts: Prompts, fewest_bytes: int, cases: int, uses_of_each: int) -> Starts:
    starts: Starts = {}
    with tempfile.TemporaryFile() as file:
        stored = []
        for text, place, case in texts:
            if len(text) >= fewest_bytes:
                stored.append(_Text(file.tell(), len(text), place, case))
                file.write(text)
        file.flush()
        searches = [(stored, fewest_bytes)]
        for _ in range(MOST_MARKS):
            groups = [each for texts, size in searches for each in _groups(file, texts, size).items()]
            searches = []
            for key, group in groups:
                gaps = sorted(after.place - before.place for before, after in pairwise(group))
                in_order, uses = gaps[len(gaps) // 2] if gaps else cases, len(group) * uses_of_each
                if uses > 1 and in_order <= FURTHEST_APART:
                    shared = _read(file, group[0], group[0].size)
                    for each in group[1:]:
                        shared = _shared(shared, _read(file, each, len(shared)))
                    starts[key] = SharedStart(len(shared), uses, cases // len(group), in_order, group[-1].case)
                    searches.append((group, len(shared) + NESTED_BYTES))
    return starts


def _groups(file: IO[bytes], texts: list[_Text], size: int) -> dict[str, list[_Text]]:
    """By their first `size` bytes."""
    groups = defaultdict(list)
    for each in texts:
        if each.size >= size:
            groups[short_hash(_read(file, each, size))].append(each)
    return groups


def _read(file: IO[bytes], text: _Text, most: int) -> bytes:
    return os.pread(file.fileno(), min(most, text.size), text.offset)


def _shared(one: bytes, other: bytes) -> bytes:
    if other.startswith(one):
        return one
    return one[: bisect_left(range(len(one)), True, key=lambda last: not other.startswith(one[: last + 1]))]
