"""`--reuse`: gives a run the answers that another run got to identical requests."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import product

import orjson

from ...ledger.chain import digest
from ...ledger.job_flow import is_started
from ...ledger.job_numbers import job_number
from ...ledger.queries.job_records import JobRecord, cases_by_id, pages_by_model, records
from ...ledger.run_state import RunState
from ...ledger.states import PENDING
from ...ledger.storage.row_io import chunks
from ...ledger.storage.scratch_index import ScratchIndex
from ...ledger.tables import Attempt
from ...worker.providers.request_body import request_identity
from .reuse_steps import Adopter, body_of

_AT_ONCE = 200

# What two jobs share beside their first request and repeat, the closest matches first. Those choose first, so that
# two ids with one prompt each keep their own answer, and a conversation gets the one that it follows furthest.
_MATCHES = (("name", "prompt", "settings"), ("prompt", "settings"), ("name",), ("prompt",), ())
_PLAIN_MATCHES = (("name",), ())


class _Keys:
    def __init__(self, state: RunState, old: RunState) -> None:
        # What a function loads counts where the old run recorded it, which earlier releases did not.
        traced = [model.source() for model in old.models() if model.code and model.code.loads]
        self._lanes: dict[int, list[str]] = {}
        for number, lane in state.tested.items():
            model = state.model(lane)
            source = model.source() | (model.loaded_files() if model.source() in traced else {})
            parts = source, model.request_settings()
            self._lanes[number] = [digest(orjson.dumps(each, option=orjson.OPT_SORT_KEYS)) for each in parts]

    def of(self, record: JobRecord, body: bytes, *matches: tuple[str, ...]) -> list[str]:
        source, settings = self._lanes[record.lane.number]
        shared = {"name": (record.lane.name, record.case.id), "prompt": record.job.prompt, "settings": settings}
        request = digest(request_identity(body)), source, record.repeat
        return [digest(repr((request, match, [shared[each] for each in match])).encode())[:32] for match in matches]


def reuse_answers(state: RunState, old: RunState) -> int:
    """Adopt each of the old run's answers, at most once, for a job with the same request and repeat.

    A conversation comes with its steps up to the first that differs, and an answer with its judges' replies.
    """
    adopter, keys, offered, adopted = Adopter(state, old), _Keys(old, old), 0, 0
    matches = _MATCHES if any(model.max_steps > 1 or model.user_stop for model in old.models()) else _PLAIN_MATCHES
    with closing(ScratchIndex()) as offers, closing(ScratchIndex()) as taken:
        taken.add((mark, None) for mark in _already_reused(state))
        for page in pages_by_model(old):
            started = (each for each in page if is_started(each.job) and each.job.prompt)
            for some in chunks((each for each in started if not old.model(each.lane).agent), _AT_ONCE):
                for record, attempt, body in _with_requests(old, some):
                    if _mark(digest(body), record, attempt) not in taken:
                        offers.add((key, record.job.number) for key in keys.of(record, body, *matches))
                        offered += 1
            old.clear_cache()
        adopter.flush()
        keys = _Keys(state, old)
        for match in matches:
            unmatched = 0
            for waiting in _waiting(state):
                wanted = {each.job.number: keys.of(each, body_of(state, each), match)[0] for each in waiting}
                jobs = {source: job for job, key in wanted.items() if (source := _take(offers, taken, key))}
                state.load(jobs.values())
                state.load_cases(jobs.values())
                adopted += sum(adopter.adopt_job(jobs[each.job.number], each) for each in records(old, jobs))
                offered, unmatched = offered - len(jobs), unmatched + len(waiting) - len(jobs)
                adopter.flush()
            if not (offered and unmatched):
                break
    agents = _by_case(state, old, _matched_agents(state, old), _is_unlaunched)
    adopted += sum(adopter.adopt_agent_job(job, source) for pairs in agents for job, source in pairs)
    # An imported answer has no request to match, so its judges' replies are matched by its model's name.
    imported = {lane.name: lane.number for lane in old.tested.values() if lane.imported and adopter.judges}
    lanes = {lane.number: imported[lane.name] for lane in state.tested.values() if lane.name in imported}
    for pairs in _by_case(state, old, lanes, _is_just_imported):
        for job, source in pairs:
            adopter.adopt_verdicts(job, source)
        adopter.flush()
    return adopted


def _mark(request_sha256: str | None, record: JobRecord, attempt: Attempt) -> str:
    return repr((request_sha256, record.repeat, attempt.text_sha256, attempt.generation_id))


def _with_requests(old: RunState, answers: list[JobRecord]) -> Iterator[tuple[JobRecord, Attempt, bytes]]:
    """Of their first steps."""
    pairs = [(record, record.answers[0]) for record in answers]
    bodies = old.read_blobs(attempt.request_sha256 for _, attempt in pairs)
    for record, attempt in pairs:
        yield record, attempt, bodies.get(attempt.request_sha256 or "") or body_of(old, record)


def _already_reused(state: RunState) -> Iterator[str]:
    for page in pages_by_model(state) if any(lane.reused for lane in state.lanes.values()) else ():
        reused = ((record, attempt) for record in page for attempt in record.attempts if attempt.origin == "reused")
        yield from (_mark(attempt.request_sha256, record, attempt) for record, attempt in reused)


def _waiting(state: RunState) -> Iterator[list[JobRecord]]:
    for page in pages_by_model(state):
        waiting = [
            each for each in page if each.job.outcome == PENDING and each.job.prompt and not is_started(each.job)
        ]
        waiting = [each for each in waiting if not state.model(each.lane).agent]
        state.load_blobs(record.job.prompt or "" for record in waiting)
        yield waiting


def _take(offers: ScratchIndex, taken: ScratchIndex, key: str) -> int | None:
    """The first of the old run's jobs under this key that no job has yet taken under any."""
    for offer, number in offers.values(key):
        offers.remove(offer)
        if str(number) not in taken:
            taken.add([(str(number), None)])
            return number
    return None


def _is_unlaunched(record: JobRecord) -> bool:
    return record.job.outcome == PENDING and bool(record.job.prompt) and not record.attempts


def _is_just_imported(record: JobRecord) -> bool:
    return len(record.attempts) == 1 and not record.job.prompt and not record.job.step


def _by_case(
    state: RunState, old: RunState, lanes: dict[int, int], is_wanted: Callable[[JobRecord], bool]
) -> Iterator[list[tuple[int, JobRecord]]]:
    """Jobs of these lanes, each with the old run's job of the same case and repeat in the lane that it maps to."""
    for page in pages_by_model(state) if lanes else ():
        for some in chunks((each for each in page if each.lane.number in lanes and is_wanted(each)), _AT_ONCE // 4):
            cases = cases_by_id(old, {each.case.id for each in some})
            jobs = {
                job_number(lanes[each.lane.number], each.repeat, cases[each.case.id].number): each.job.number
                for each in some
                if each.case.id in cases
            }
            yield [(jobs[source.job.number], source) for source in records(old, jobs)]


def _matched_agents(state: RunState, old: RunState) -> dict[int, int]:
    """Their lanes, to the old run's. Each of those is taken at most once, and the closest first."""
    matched: dict[int, int] = {}
    for same_settings, same_name, lane, other in product((True, False), (True, False), state.agents, old.agents):
        model, was = state.model(lane), old.model(other)
        is_free = lane.number not in matched and other.number not in matched.values()
        is_like = model.source() == was.source() and (not same_name or lane.name == other.name)
        if is_free and is_like and (not same_settings or model.request_settings() == was.request_settings()):
            matched[lane.number] = other.number
    return matched
