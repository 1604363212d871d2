"""The blobs that a run names, read with a check that each has its hash."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

import orjson
from pydantic import TypeAdapter

from ..ledger.chain import EntryData, digest
from ..ledger.job_numbers import lane_of
from ..ledger.plan_format import Plan, PlannedCase, lanes_in
from ..ledger.queries.job_records import all_lines
from ..ledger.run_state import FetchBlobs, RunState
from .violation import Violation

_BYTES_AT_HAND = 32 * 2**20
_BYTES_A_FETCH = 16 * 2**20
_FEWEST_A_FETCH, _MOST_A_FETCH = 4, 200
_FIRST_FORMAT_WITH_DELTAS = 3


class SoundBlobs:
    def __init__(self, fetch: FetchBlobs) -> None:
        self._fetch = fetch
        self._a_fetch = _FEWEST_A_FETCH
        self.clear_cache()

    def clear_cache(self) -> None:
        self._at_hand: dict[str, bytes] = {}
        self._room = _BYTES_AT_HAND

    def fetch(self, hashes: Iterable[str]) -> dict[str, bytes]:
        """Raises Violation unless all are sound."""
        wanted = list(hashes)
        found = self._fetch(wanted)
        for sha256 in wanted:
            if problem := _problem(sha256, found.get(sha256)):
                raise unsound(sha256, problem)
        return found

    def read(self, sha256: str) -> bytes:
        data = self._at_hand.get(sha256)
        return self.fetch([sha256])[sha256] if data is None else data

    def survey(self, hashes: Iterable[str]) -> Iterator[tuple[dict[str, bytes], dict[str, str]]]:
        """In groups: the sound ones, and what is wrong with each of the others."""
        waiting = iter(dict.fromkeys(hashes))
        while group := list(islice(waiting, self._a_fetch)):
            found = self._fetch(group)
            problems = {sha256: problem for sha256 in group if (problem := _problem(sha256, found.get(sha256)))}
            sound = {sha256: data for sha256, data in found.items() if sha256 not in problems}
            # No size is known before the fetch, so the last group's largest stands in for it.
            fitting = _BYTES_A_FETCH // (1 + max(map(len, sound.values()), default=0))
            self._a_fetch = max(_FEWEST_A_FETCH, min(fitting, 2 * self._a_fetch, _MOST_A_FETCH))
            yield sound, problems

    def hold(self, blobs: dict[str, bytes]) -> None:
        """Until `clear_cache`. One that does not fit is fetched again when it is read."""
        for sha256, data in blobs.items():
            if len(data) <= self._room:
                self._at_hand[sha256] = data
                self._room -= len(data)


def unsound(sha256: str, problem: str) -> Violation:
    return Violation(f"the blob that it names, {sha256}, {problem}")


def _problem(sha256: str, data: bytes | str | None) -> str | None:
    if data is None:
        return "is missing"
    return None if isinstance(data, bytes) and digest(data) == sha256 else "was changed"


# A request also names its case, expected answer and prompt, but those are the plan's, or a step's.
_FIELDS = ("request_sha256", "reply_sha256", "text_sha256", "thinking_sha256", "message_sha256", "data_sha256")


def named_by(entry: EntryData) -> list[str]:
    hashes = [entry[field] for field in _FIELDS if field in entry]
    if entry["kind"] in ("step", "adopt") and "prompt_sha256" in entry:
        hashes.append(entry["prompt_sha256"])
    return hashes + [grade["detail_sha256"] for grade in entry.get("grades", ()) if "detail_sha256" in grade]


def named_by_run(state: RunState) -> Iterator[str]:
    """A blob may come more than once."""
    return (sha256 for sha256, _ in named_with_bases(state))


def named_with_bases(state: RunState) -> Iterator[tuple[str, str | None]]:
    """A conversation's prompt or request comes with that of the step before, where the chain's format allows deltas."""
    seen_pages: set[str] = set()
    talking: set[int] = set()
    latest: dict[int, dict[int, dict[str, str]]] = {}  # by job, until it is graded, and by lane
    for entry in map(orjson.loads, all_lines(state)):
        bases, job = {}, entry.get("job", 0)
        if entry["kind"] in ("grade", "launch"):
            latest.pop(job, None)
        elif (lane := entry.get("lane", lane_of(job))) in talking and entry["kind"] in ("request", "adopt", "step"):
            before = latest.setdefault(job, {}).get(lane, {})
            now = before | {name: entry[name] for name in ("prompt_sha256", "request_sha256") if name in entry}
            latest[job][lane], bases = now, {now[name]: sha256 for name, sha256 in before.items()}
        yield from ((sha256, bases.get(sha256)) for sha256 in named_by(entry))
        if "plan_sha256" in entry:
            if entry.get("format", 1) >= _FIRST_FORMAT_WITH_DELTAS:
                talking = {number for number, lane in state.tested.items() if state.model(lane).max_steps > 1}
                talking |= {number for number, lane in state.lanes.items() if state.model(lane).for_agents}
                talking |= state.users.keys()
            for hashes in named_by_plan(entry["plan_sha256"], lambda each: state.read_blobs([each])[each], seen_pages):
                yield from ((sha256, None) for sha256 in hashes)


@cache
def _adapters() -> tuple[TypeAdapter[Plan], TypeAdapter[list[PlannedCase]]]:
    return TypeAdapter(Plan), TypeAdapter(list[PlannedCase])


def named_by_plan(plan_sha256: str, read: Callable[[str], bytes], seen_pages: set[str]) -> Iterator[list[str]]:
    """In groups of a page. Raises ValueError if the plan is not of the right form."""
    plans, pages = _adapters()
    plan = plans.validate_json(read(plan_sha256), strict=True)
    specs = [each["spec_sha256"] for each in (*lanes_in(plan), *plan["views"])]
    sources = [view["source_sha256"] for view in plan["views"] if view["source_sha256"]]
    yield [plan_sha256, plan["grid_sha256"], *specs, *sources, *plan.get("code_files", ())]
    yield list(plan.get("shared_starts", {}).values())
    if "until" in plan and "baseline" in plan["until"]:
        yield [plan["until"]["baseline"]["scores_sha256"]]
    for page_sha256 in plan["pages"]:
        if page_sha256 not in seen_pages:
            seen_pages.add(page_sha256)
            hashes = {page_sha256: None}
            for case in pages.validate_json(read(page_sha256), strict=True):
                hashes[case["case_sha256"]] = hashes[case["expected_sha256"]] = None
                hashes.update((prompt["sha256"], None) for prompt in case["prompts"])
                hashes.update((image, None) for prompt in case["prompts"] for image in prompt.get("images", ()))
                hashes.update((each, None) for prompt in case["prompts"] for each in prompt.get("state", ()))
            yield list(hashes)
