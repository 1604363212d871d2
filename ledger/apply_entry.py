"""What each kind of entry does to the books. Writing and replaying share this code, and it reads only the chain."""

from collections.abc import Callable
from typing import Any

from ..common.usd import to_pico
from . import money
from .apply_plan import apply_plan, millionths
from .books import Books
from .chain import EntryData, canonical, digest, timestamp
from .job_numbers import is_judge, lane_of
from .lane_counts import has_jobs_left
from .queries.due_work import numbers_at
from .receipt import ANSWERS, FAILURES, RECEIPT_FIELDS, STEP_ANSWERS, MoneyLine, Result
from .states import IN_FLIGHT, JUDGE, LIVE_STATES, PENDING, Stage
from .storage.row_io import new_row
from .tables import Attempt, Batch, GradeRow, Job


def append(books: Books, kind: str, data: EntryData) -> None:
    """Chain an entry to the run and apply it. A field that is None is left out."""
    entry = {name: value for name, value in data.items() if value is not None}
    entry.update(seq=books.run.size + 1, prev=books.run.head, kind=kind, time=timestamp(books.now))
    line = canonical(entry)
    books.keep_line(entry["seq"], line)
    apply(books, entry, digest(line))


def apply(books: Books, entry: EntryData, entry_hash: str) -> None:
    run = books.run
    run.size, run.head, run.updated_at = entry["seq"], entry_hash, entry["time"]
    EFFECTS[entry["kind"]](books, entry)


def _plan(books: Books, entry: EntryData) -> None:
    books.run.name, books.run.uid, books.run.planned_at = entry["run"], books.run.head, entry["time"]
    _amend(books, entry)


def _amend(books: Books, entry: EntryData) -> None:
    _budget(books, entry)
    books.run.plan = entry["plan_sha256"]
    apply_plan(books)
    _reopen_for_new_work(books)


def _reopen_for_new_work(books: Books) -> None:
    if books.run.state == "complete" and any(map(has_jobs_left, books.lanes.values())):
        books.run.state = "planned"


def _budget(books: Books, entry: EntryData) -> None:
    books.run.budget_pico = to_pico(entry["budget_usd"])


def _start(books: Books, entry: EntryData) -> None:
    run = books.run
    run.state, run.reason, run.driver, run.started_at = "running", None, entry["driver"], entry["time"]
    for lane in books.lanes.values():
        lane.parked = lane.remedy = None
        books.reset_pacing(lane)
    for batch in books.open_batches():
        if batch.state == "missing":
            batch.state = "submitting"  # so that it is looked for again
    _retry_graders(books, entry)


def _retry_graders(books: Books, _entry: EntryData) -> None:
    books.flush()
    while failed := numbers_at(books, Stage.GRADER_FAILED):
        books.load_jobs(failed)
        for job in map(books.job, failed):
            books.move(job, job.outcome, Stage.TO_GRADE)
        books.flush()


def _drain(books: Books, entry: EntryData) -> None:
    books.run.state, books.run.reason = "draining", entry["reason"]


def _stop(books: Books, entry: EntryData) -> None:
    books.run.state, books.run.reason = entry["state"], entry.get("reason")


def _park(books: Books, entry: EntryData) -> None:
    lane = books.lanes[entry["lane"]]
    lane.parked, lane.remedy = entry["reason"], entry.get("remedy")


def _new_attempt(books: Books, entry: EntryData, **values: Any) -> Attempt:
    attempt = new_row(
        Attempt,
        run_id=books.run.id,
        job=entry["job"],
        id=entry["attempt"],
        step=entry.get("step", 0),
        lane=entry.get("lane", lane_of(entry["job"])),
        prompt=entry.get("prompt_sha256") if "step" in entry else None,
        worker=entry.get("worker"),
        request_seq=entry["seq"],
        sent_at=entry["time"],
        request_sha256=entry.get("request_sha256"),
        reserved_pico=to_pico(entry.get("reserved_usd", "0")),
        **values,
    )
    books.keep_attempt(attempt)
    return attempt


def _request(books: Books, entry: EntryData) -> None:
    attempt = _new_attempt(books, entry, line=str(MoneyLine.HELD), batched="batch" in entry)
    if attempt.batched:
        books.batches[attempt.id].calls += 1
        books.batches[attempt.id].open += 1
    job, lane = books.job(attempt.job), books.lanes[attempt.lane]
    money.count(books.run, lane, attempt, 1)
    lane.attempts += 1
    if is_judge(attempt.lane):
        books.move(job, job.outcome, Stage.ASKING)
        return
    job.attempts += 1
    job.attempt = attempt.id
    books.move(job, IN_FLIGHT)


def _settle(books: Books, attempt: Attempt, line: str, cost_usd: str | None, source: str | None) -> None:
    lane = books.lanes.get(attempt.lane)
    money.count(books.run, lane, attempt, -1)
    if attempt.batched and attempt.line == MoneyLine.HELD:
        books.batches[attempt.id].open -= 1
    attempt.line, attempt.cost_source = str(line), source
    attempt.cost_pico = None if cost_usd is None else to_pico(cost_usd)
    money.count(books.run, lane, attempt, 1)
    books.keep_attempt(attempt)
    overrun = (attempt.cost_pico or 0) - attempt.reserved_pico
    if lane is not None and overrun > 0:
        lane.overruns += 1
        lane.overrun_pico += overrun
        job = books.find_job(attempt.job)
        short_by = (attempt.cost_pico or 0) - money.reservation(lane, job.prompt_bytes if job else 0)
        if short_by > 0:
            lane.reserve_extra_pico += short_by + short_by // 4


def _note_receipt(books: Books, attempt: Attempt, entry: EntryData) -> None:
    for name in RECEIPT_FIELDS:
        setattr(attempt, name, entry.get(name))
    attempt.receipt_seq, attempt.ended_at = entry["seq"], entry["time"]
    books.run.simulated = books.run.simulated or entry.get("simulated", False)
    books.keep_attempt(attempt)


def _is_awaited(job: Job, attempt: Attempt) -> bool:
    return attempt.step == job.step and not job.step_answered and job.outcome not in ANSWERS


def _answer(books: Books, job: Job, attempt: Attempt) -> None:
    """A step's answer is the first that is recorded. A late one for an earlier step moves nothing."""
    if not _is_awaited(job, attempt):
        return
    lane = books.lane(job.number)
    lane.replies += 1
    if job.outcome == PENDING and job.reasked and job.attempt == attempt.id:
        job.reasked -= 1
        lane.reasked -= not job.reasked
    job.attempt = attempt.id
    model = books.model(lane)
    if attempt.result == Result.TOOL_CALL or (attempt.result == Result.ANSWERED and job.turn < model.turns):
        has_room = job.step + 1 < model.max_steps
        books.move(job, PENDING if has_room else Result.TRUNCATED, step_answered=has_room)
    else:
        books.move(job, attempt.result or "")
    if attempt.result in (Result.EMPTY, Result.TRUNCATED):
        lane.overthought += 2 * (attempt.reasoning_tokens or 0) > model.max_tokens


def _judge_replied(books: Books, job: Job, attempt: Attempt, was_open: bool) -> None:
    """The job goes back to its grader, which finds the reply among its attempts. Its outcome is not the judge's."""
    if attempt.prompt is None:
        return
    books.lanes[attempt.lane].replies += attempt.result in ANSWERS
    if not was_open and job.stage == Stage.ASKING:
        return
    # A late reply may have come while this call was open, and would make another try needless.
    others = (each for each in books.attempts(job.number).values() if each.id != attempt.id)
    has_news = any(is_judge(each.lane) and (each.receipt_seq or 0) > attempt.request_seq for each in others)
    is_turned_away = was_open and attempt.result not in (*ANSWERS, *FAILURES)
    if is_turned_away and not has_news and any(view.number == job.step_view for view in books.views):
        books.move(job, job.outcome, Stage.TO_ASK)
    else:
        books.move(job, job.outcome, step_view=None)


def _receipt(books: Books, entry: EntryData) -> None:
    job = books.job(entry["job"])
    attempt = books.attempts(job.number)[entry["attempt"]]
    was_open = attempt.line == MoneyLine.HELD
    _note_receipt(books, attempt, entry)
    _settle(books, attempt, entry["line"], entry.get("cost_usd"), entry.get("cost_source"))
    books.lanes[attempt.lane].rate_limited += attempt.result == Result.RATE_LIMITED
    if not entry.get("fits_job", True):
        return
    if is_judge(attempt.lane):
        _judge_replied(books, job, attempt, was_open)
    elif attempt.result in STEP_ANSWERS:
        _answer(books, job, attempt)
    elif job.attempt == attempt.id and job.outcome in (IN_FLIGHT, Result.LOST):
        books.move(job, entry["result"] if attempt.result in FAILURES else PENDING)
    if books.run.state == "complete" and job.stage in (Stage.TO_ASK, Stage.TO_GRADE):
        books.run.state = "running"  # a late receipt has left work to do


def _lost(books: Books, entry: EntryData) -> None:
    job = books.job(entry["job"])
    attempt = books.attempts(job.number)[entry["attempt"]]
    attempt.result, attempt.error, attempt.ended_at = str(Result.LOST), entry["error"], entry["time"]
    _settle(books, attempt, MoneyLine.UNRESOLVED, None, None)
    if is_judge(attempt.lane):
        _judge_replied(books, job, attempt, was_open=True)
    elif job.attempt == attempt.id:
        books.move(job, Result.LOST)


def _orphan(books: Books, entry: EntryData) -> None:
    attempt = _new_attempt(books, entry, origin="orphan", line=str(MoneyLine.RELEASED))
    _note_receipt(books, attempt, entry)
    _settle(books, attempt, entry["line"], entry.get("cost_usd"), entry.get("cost_source"))
    run = books.run
    run.orphans += 1
    run.state, run.reason = "draining" if run.state in LIVE_STATES else "stopped", "orphan"
    job = books.find_job(attempt.job)
    if job is None or not entry["fits_job"]:
        attempt.prompt = None
        return
    books.lanes[attempt.lane].attempts += 1
    if is_judge(attempt.lane):
        _judge_replied(books, job, attempt, was_open=False)
        return
    job.attempts += 1
    books.keep_job(job)
    if attempt.result in STEP_ANSWERS:
        _answer(books, job, attempt)
    elif attempt.result in FAILURES and job.outcome == PENDING and _is_awaited(job, attempt):
        job.attempt = attempt.id
        books.move(job, entry["result"])


def _adopt(books: Books, entry: EntryData) -> None:
    job, lane = books.job(entry["job"]), books.lane(entry["job"])
    attempt = _new_attempt(books, entry, origin=entry["origin"], line=str(MoneyLine.RELEASED))
    attempt.elsewhere_pico = to_pico(entry["elsewhere_usd"]) if "elsewhere_usd" in entry else None
    _note_receipt(books, attempt, entry)
    if is_judge(attempt.lane):
        books.lanes[attempt.lane].replies += 1
        books.lanes[attempt.lane].reused += 1
        return
    _answer(books, job, attempt)
    lane.reused += attempt.origin == "reused" and not attempt.step
    lane.imported += attempt.origin == "imported"
    _reopen_for_new_work(books)


def _reask(books: Books, entry: EntryData) -> None:
    books.load_jobs(entry["jobs"])
    for number in entry["jobs"]:
        job = books.job(number)
        if entry["outcomes"] == [JUDGE]:
            books.move(job, job.outcome, rejudged_seq=entry["seq"])
            continue
        books.lane(number).reasked += not job.reasked
        job.reasked += 1
        books.move(job, PENDING)
    _reopen_for_new_work(books)


def _step(books: Books, entry: EntryData) -> None:
    job = books.job(entry["job"])
    if "view" not in entry:
        after = books.attempts(job.number)[entry["after"]]
        after.went_on = True
        books.keep_attempt(after)
        job.turn += after.result == Result.ANSWERED
    job.step_prompt, job.prompt_bytes = entry["prompt_sha256"], entry["input_bound"]
    step = {"step": entry["step"], "step_lane": entry["lane"], "step_view": entry.get("view"), "step_answered": False}
    books.move(job, job.outcome, Stage.TO_ASK if "view" in entry else None, **step)
    _reopen_for_new_work(books)


def _stall(books: Books, entry: EntryData) -> None:
    books.move(books.job(entry["job"]), PENDING, Stage.GRADER_FAILED)


def _grade(books: Books, entry: EntryData) -> None:
    job, lane = books.job(entry["job"]), books.lane(entry["job"])
    failed = set()
    for grade in entry["grades"]:
        view, score = grade["view"], float(grade["score"]) if "score" in grade else None
        books.new_grades[job.number, view] = new_row(
            GradeRow,
            run_id=books.run.id,
            job=job.number,
            view=view,
            seq=entry["seq"],
            score=score,
            valid=grade.get("valid", False),
            reason=grade.get("reason", ""),
            detail_sha256=grade.get("detail_sha256"),
            error=grade.get("error"),
            extracted=grade.get("extracted"),
            judged_by=grade.get("judged_by"),
        )
        if score is None:
            failed.add(view)
            continue
        job.graded = f"{job.graded} {view}".lstrip()
        if view == books.views[0].number:
            lane.primary_graded += 1
            lane.primary_millionths += millionths(score)
    due = {view.number for view in books.due_views(job)}
    books.move(job, job.outcome, Stage.GRADER_FAILED if due and due <= failed else None)


def _reconcile(books: Books, entry: EntryData) -> None:
    run = books.run
    if "attempt" in entry:
        attempt = books.attempts(entry["job"])[entry["attempt"]]
        _settle(books, attempt, MoneyLine.KNOWN, entry["cost_usd"], "reconciled")
    else:
        run.billed_pico, run.billed_seq = to_pico(entry["billed_usd"]), entry["seq"]
        run.billed_final = entry.get("final", False)
        run.billed_known_pico, run.billed_unresolved_pico = run.known_pico, run.unresolved_pico + run.held_pico


def _batch(books: Books, entry: EntryData) -> None:
    batches, run = books.batches, books.run
    if entry["state"] == "sealed":
        run.batches += 1
        own = {"lane": entry["lane"], "spec": books.lanes[entry["lane"]].spec, "worker": entry["worker"]}
        batches[entry["batch"]] = new_row(
            Batch, run_id=run.id, number=run.batches, id=entry["batch"], sealed_at=entry["time"], **own
        )
    batch = batches[entry["batch"]]
    batch.state, batch.throttled = entry["state"], entry.get("throttled", False)
    if batch.state == "submitting":
        batch.submitted_at = batch.submitted_at or entry["time"]
    batch.provider_id = entry.get("provider_id", batch.provider_id)
    batch.provider_state = entry.get("provider_state", batch.provider_state)


def _cancel(books: Books, _entry: EntryData) -> None:
    for batch in books.open_batches():
        batch.cancelling = True


EFFECTS: dict[str, Callable[[Books, EntryData], None]] = {
    "plan": _plan,
    "amend": _amend,
    "budget": _budget,
    "start": _start,
    "drain": _drain,
    "stop": _stop,
    "park": _park,
    "request": _request,
    "receipt": _receipt,
    "lost": _lost,
    "orphan": _orphan,
    "adopt": _adopt,
    "reask": _reask,
    "step": _step,
    "stall": _stall,
    "grade": _grade,
    "regrade": _retry_graders,
    "reconcile": _reconcile,
    "batch": _batch,
    "cancel": _cancel,
}
