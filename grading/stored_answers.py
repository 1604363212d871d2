"""What grading reads from the ledger: answers to score, and conversations to take a step further."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import exact_json
from ..config.case import ToolCall
from ..config.specs import GraderSpec, ModelSpec
from ..ledger import transcript
from ..ledger.books import Books
from ..ledger.receipt import ANSWERS, FAILURES, Result
from ..ledger.states import Stage
from ..ledger.tables import Attempt, Job, ViewRow
from ..ledger.writes.grades import Progress, progress
from .registry import reads_conversation


class JudgeCall(NamedTuple):
    attempt: Attempt
    text: str
    may_be_repeated: bool  # the user has since said `--reask judge`


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    job: int
    case: bytes
    text: str
    truncated: bool
    views: Mapping[int, GraderSpec]
    context: bytes | None
    judge_calls: dict[int, list[JudgeCall]]  # by view: those of its judge that have ended, oldest first
    progress: Progress


class Unfinished(NamedTuple):
    job: int
    attempt: str
    model: ModelSpec
    calls: list[ToolCall]  # none, if a scripted turn comes next


def waiting(books: Books, numbers: Sequence[int]) -> tuple[list[StoredAnswer], list[Unfinished]]:
    books.load(numbers)
    jobs = [job for number in numbers if (job := books.find_job(number)) and job.stage == Stage.TO_GRADE]
    ended = [job for job in jobs if not job.step_answered]
    books.load_cases(job.number for job in ended)
    books.load_blobs(books.case(job.number).sha256 for job in ended)
    books.load_blobs(_answer(books, job).text_sha256 or "" for job in jobs)
    answers = [
        stored_answer(books, job, books.blob(books.case(job.number).sha256), books.due_views(job)) for job in ended
    ]
    return answers, [_unfinished(books, job) for job in jobs if job.step_answered]


def stored_answer(books: Books, job: Job, case: bytes, views: list[ViewRow]) -> StoredAnswer:
    attempt, specs = _answer(books, job), {view.number: books.grader(view).for_case(case) for view in views}
    needs_context = any(reads_conversation(spec.type) for spec in specs.values())
    return StoredAnswer(
        job.number,
        case,
        _text(books, attempt.text_sha256),
        job.outcome == Result.TRUNCATED,
        specs,
        exact_json.dump_bytes(_context(books, job, attempt)) if needs_context else None,
        {view.number: _calls_to(books, job, view.judge) for view in views if view.judge},
        progress(books, job),
    )


def _answer(books: Books, job: Job) -> Attempt:
    return books.attempts(job.number)[job.attempt or ""]


def _text(books: Books, sha256: str | None) -> str:
    return exact_json.decode_text(books.blob(sha256)) if sha256 else ""


def _context(books: Books, job: Job, attempt: Attempt) -> dict[str, Any]:
    messages = transcript.conversation(books.blob, job, attempt)
    return {
        "messages": messages,
        "tool_calls": transcript.tool_calls_in(messages),
        "data": attempt.data_sha256 and exact_json.loads(books.blob(attempt.data_sha256)),
        "thinking": _text(books, attempt.thinking_sha256) or None,
    }


def _calls_to(books: Books, job: Job, lane: int) -> list[JudgeCall]:
    calls = sorted(books.attempts(job.number).values(), key=lambda each: each.request_seq)
    return [
        JudgeCall(each, _text(books, each.text_sha256), each.request_seq < job.rejudged_seq)
        for each in calls
        if each.lane == lane and each.result in (*ANSWERS, *FAILURES)
    ]


def _unfinished(books: Books, job: Job) -> Unfinished:
    attempt = _answer(books, job)
    calls = transcript.answer_of(books.blob, attempt).get("tool_calls", [])
    return Unfinished(job.number, attempt.id, books.model(books.lane(job.number)), calls)
