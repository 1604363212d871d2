"""Makes a run's lanes, views, cases and jobs match its plan. Nothing is ever removed."""

import orjson

from ..common.usd import to_pico
from ..config.limits import MAX_JOBS, MAX_MODELS, MAX_REPEATS
from .job_flow import is_started, unsent_state
from .job_numbers import FIRST_ALSO, FIRST_JUDGE, FIRST_USER, job_number
from .plan_format import Plan, PlannedCase, PlannedModel, input_bound, wanted_by
from .queries.due_work import count_cases
from .queries.job_records import cases_by_id
from .run_state import RunState
from .shared.provider_limits import limited_accounts
from .states import CallState, Role
from .storage.row_io import new_row
from .tables import Attempt, CaseRow, GradeRow, Job, Lane, ViewRow


def apply_plan(state: RunState) -> None:
    plan = state.plan()
    kinds = (
        (plan["models"], Role.SUBJECT, 1),
        (plan.get("judges", ()), Role.JUDGE, FIRST_JUDGE),
        (plan.get("also", ()), Role.AGENT, FIRST_ALSO),
        (plan.get("users", ()), Role.USER, FIRST_USER),
    )
    if (
        not 0 < plan["repeats"] <= MAX_REPEATS
        or not all(0 <= model["number"] - first < MAX_MODELS for models, _, first in kinds for model in models)
        or plan["cases"] * plan["repeats"] * len(plan["models"]) > MAX_JOBS
    ):
        raise ValueError("the plan is beyond the limits on models, repeats or jobs")
    is_first = not state.lanes
    for models, role, _ in kinds:
        for model in models:
            _apply_lane(state, model, role)
    for cached in ("agents", "has_steps", "axes"):
        vars(state).pop(cached, None)
    state.run.limited = limited_accounts(state.models())
    _apply_views(state, plan)
    index, known, is_in_pilot = 0, count_cases(state), wanted_by(plan)
    for page_hash in plan["pages"]:
        page: list[PlannedCase] = orjson.loads(state.blob(page_hash))
        if index + len(page) > plan["cases"]:
            raise ValueError("the plan lists more cases than it counts")
        rows, known = _apply_cases(state, page, known, is_first=is_first)
        wanted = [is_in_pilot(index + offset) for offset in range(len(page))]
        index += len(page)
        for model in plan["models"]:
            prompts = _prompts(state, model, page)
            for repeat in range(1, plan["repeats"] + 1):
                numbers = [job_number(model["number"], repeat, row.number) for row in rows]
                if not is_first:
                    state.load_jobs(numbers)
                    state.load_calls(numbers)
                for number, (prompt, size), is_wanted in zip(numbers, prompts, wanted, strict=True):
                    job = None if is_first else state.find_job(number)
                    _create_or_update_job(state, job, number, prompt, size, is_wanted and prompt is not None)
                state.flush()


def _apply_lane(state: RunState, model: PlannedModel, role: Role) -> None:
    number = model["number"]
    lane = state.lanes.setdefault(number, new_row(Lane, run_id=state.run.id, number=number, role=str(role)))
    terms = to_pico(model["reserve_base_usd"]), to_pico(model["reserve_per_byte_usd"])
    if terms != (lane.reserve_base_pico, lane.reserve_per_byte_pico):
        lane.reserve_extra_pico = 0
    lane.reserve_base_pico, lane.reserve_per_byte_pico = terms
    if lane.spec not in ("", model["spec_sha256"]):  # a wait that a mistyped limit ran up must not outlast it
        state.pacing(lane).rpm_due = state.pacing(lane).tpm_due = 0.0
    was = state.model(lane) if lane.spec else None
    lane.name, lane.spec, lane.user_lane = model["name"], model["spec_sha256"], model.get("user")
    lane.cap_counts_toward_tpm = model["cap_counts_toward_tpm"]
    spec = state.model(lane)
    if role == Role.JUDGE and was:
        is_corrected = was.extra_body != spec.extra_body and not (lane.replies or lane.open)  # if only in `store`
        if is_corrected or was.request_settings() != spec.request_settings():
            _disown_calls(state, number)
    lane.retired = spec.retired
    state.run.simulated = state.run.simulated or bool(spec.provider and spec.provider.simulated)


def _disown_calls(state: RunState, judge: int) -> None:
    """A corrected judge is another one: it is called afresh, and a late reply of the old one is no verdict."""
    state.flush()
    for page in state.sql.pages(Attempt, state.run.id):
        calls = [each for each in page if each.lane == judge]
        for call in calls:
            call.prompt = None
        state.sql.save(Attempt, calls)


def _apply_views(state: RunState, plan: Plan) -> None:
    earlier_primary = [view.number for view in state.views[:1]]
    views = {view.number: view for view in state.sql.all(ViewRow, state.run.id)}
    for view in views.values():
        view.position = None
    for position, planned in enumerate(plan["views"]):
        number = planned["number"]
        view = views.setdefault(number, new_row(ViewRow, run_id=state.run.id, number=number, seq=state.run.size))
        view.name, view.spec, view.source = planned["name"], planned["spec_sha256"], planned["source_sha256"]
        view.post_hoc, view.change, view.note = planned["post_hoc"], planned["change"], planned["note"]
        view.position, view.judge = position, planned.get("judge")
        view.more_judges = " ".join(map(str, planned.get("more_judges", ()))) or None
    state.sql.save(ViewRow, views.values())
    del state.views
    vars(state).pop("rivals", None)
    primary = [view.number for view in state.views[:1]]
    if primary != earlier_primary:
        _recount_primary(state)


def _recount_primary(state: RunState) -> None:
    state.flush()
    for lane in state.lanes.values():
        lane.primary_graded = lane.primary_millionths = 0
    for page in state.sql.pages(GradeRow, state.run.id):
        for grade in page:
            if grade.score is not None:
                state.count_score(grade.job, grade.view, grade.score)


def _apply_cases(state: RunState, page: list[PlannedCase], known: int, *, is_first: bool) -> tuple[list[CaseRow], int]:
    """A case keeps the number that it got when it was first planned."""
    stored = {} if is_first else cases_by_id(state, (case["id"] for case in page))
    rows, changed = [], []
    for case in page:
        row = stored.get(case["id"])
        if row is None:
            known += 1
            row = new_row(CaseRow, run_id=state.run.id, number=known, id=case["id"])
        if row.sha256 != case["case_sha256"]:
            row.sha256, row.expected_sha256 = case["case_sha256"], case["expected_sha256"]
            changed.append(row)
        rows.append(row)
    state.sql.save(CaseRow, changed)
    return rows, known


def _prompts(state: RunState, model: PlannedModel, page: list[PlannedCase]) -> list[tuple[str | None, int]]:
    """For each case, the hash of the prompt that this model is sent, and its input bound."""
    if (index := model["prompt"]) is None:
        return [(None, 0)] * len(page)
    image_tokens = state.model(state.lanes[model["number"]]).image_tokens
    return [(case["prompts"][index]["sha256"], input_bound(case["prompts"][index], image_tokens)) for case in page]


def _create_or_update_job(
    state: RunState, job: Job | None, number: int, prompt: str | None, size: int, wanted: bool
) -> None:
    if job is None:
        state.add_job(new_row(Job, run_id=state.run.id, number=number, prompt=prompt, prompt_bytes=size, wanted=wanted))
        return
    if is_started(job) and job.prompt != prompt:
        raise ValueError("the plan changes the prompt of a job that has an answer")
    size = job.prompt_bytes if job.step else size
    is_changed = (job.prompt, job.prompt_bytes, job.wanted) != (prompt, size, wanted)
    job.prompt, job.prompt_bytes, job.wanted = prompt, size, wanted
    for call in state.calls(number).values():
        if call.role == Role.JUDGE:
            if call.state == CallState.WAITING and not state.is_in_force(call.view):
                state.update_call(call, CallState.CLOSED)
        elif is_changed:
            if not call.step:
                call.prompt, call.input_bound = prompt, size
            is_unsent = call.state in (CallState.WAITING, CallState.NOT_WANTED)
            state.update_call(call, unsent_state(job) if is_unsent else call.state)
    if is_changed or state.next_action(job) != job.next_action:
        state.update(job)
