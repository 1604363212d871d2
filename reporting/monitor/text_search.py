"""Finds a text in what jobs sent and were answered, as a reader is shown it. Blobs are compressed, so SQL cannot."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

from ...common import exact_json
from ...config.case import SETTING_ROLES
from ...ledger.agent_history import used_replies
from ...ledger.queries.job_records import JobRecord
from ...ledger.run_state import RunState
from ...ledger.storage.row_io import chunks
from ..dialogue import call_text
from ..job_score import own_calls
from ..totals.case_walk import BLOBS_AT_ONCE, all_jobs

PLACES = ("answers", "prompts")
_AROUND = 60  # characters


class Excerpt(NamedTuple):
    place: str
    before: str
    match: str
    after: str


def holding(state: RunState, lanes: Sequence[int], text: str, place: str | None) -> frozenset[int]:
    pages = chunks(all_jobs(state, lanes), BLOBS_AT_ONCE)
    return frozenset(number for jobs in pages for number in excerpts(state, jobs, text, place))


def excerpts(state: RunState, jobs: Sequence[JobRecord], text: str, place: str | None) -> dict[int, Excerpt]:
    """By job, its first match. One in an answer comes before one in a prompt."""
    sources = {job.job.number: [*_sources(state, job, place)] for job in jobs}
    distinct = set(chain.from_iterable(sources.values()))
    stored = state.read_blobs(sha256 for _, sha256 in distinct)
    hits = {(kind, sha256): _excerpt(kind, stored[sha256], text.casefold()) for kind, sha256 in distinct}
    return {number: hit for number, own in sources.items() if (hit := next(filter(None, map(hits.get, own)), None))}


def _sources(state: RunState, job: JobRecord, place: str | None) -> Iterator[tuple[str, str]]:
    """Each blob's kind and hash."""
    calls = own_calls(job) + (used_replies(job.attempts) if state.model(job.lane).agent else [])
    answers = [pair for call in calls for pair in (("answer", call.text_sha256), ("tool call", call.message_sha256))]
    prompts = [("prompt", job.job.prompt), ("later prompt", job.attempt and job.attempt.prompt)]
    chosen = {"answers": answers, "prompts": prompts, None: answers + prompts}[place]
    return ((kind, sha256) for kind, sha256 in chosen if sha256)


def _words(kind: str, stored: bytes) -> str:
    if kind == "answer":
        return exact_json.decode_text(stored)
    if kind == "tool call":
        return "\n".join(map(call_text, exact_json.loads(stored).get("tool_calls", ())))
    unread = SETTING_ROLES if kind == "prompt" else (*SETTING_ROLES, "assistant")  # whose words are answers
    return "\n".join(_text_of(each["content"]) for each in exact_json.loads(stored) if each["role"] not in unread)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in content)
    return exact_json.as_text(content)


def _excerpt(kind: str, stored: bytes, wanted: str) -> Excerpt | None:
    words = _words(kind, stored)
    if (start := (folded := words.casefold()).find(wanted)) < 0:
        return None
    end = start + len(wanted)
    if len(folded) != len(words):  # as ß becomes ss
        ends = [*accumulate(len(each.casefold()) for each in words)]
        start, end = bisect_right(ends, start), bisect_right(ends, end - 1) + 1
    before = "…" * (start > _AROUND) + words[max(0, start - _AROUND) : start]
    return Excerpt(kind, before, words[start:end], words[end : end + _AROUND] + "…" * (len(words) > end + _AROUND))
