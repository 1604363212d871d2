"""What running a grid would do and could cost. It calls no model and writes nothing."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...common.display_text import counted
from ...common.errors import InputError, error_at, listing
from ...common.usd import MAX_BUDGET_USD, rounded_up, to_pico, usd_text
from ...config.case import SETTING_ROLES, USER_PROMPT_ROLE, Case, setting_in
from ...config.grid.unpacked import is_unpacked
from ...config.providers.built_in import missing_keys, vendor_of
from ...config.providers.caching import caching_of
from ...config.providers.prices import find_price
from ...config.settings import broker_url, read_environment
from ...config.specs import LIMITS, ModelSpec, axes_suffix
from ...grading.check_graders import View
from ...ledger import forecast, money
from ...ledger.lane_counts import count_ended
from ...ledger.lane_groups import groups_of
from ...ledger.plan_format import UNTIL_LIFTED, input_bound
from ...ledger.race.terms import BEST
from ...ledger.run_state import RunState
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.transcript import most_growth
from ...worker.key_hosts import KeyHosts, key_hosts_of
from ...worker.providers.reservation import cap_counts_toward_tpm
from .agents import agent_warnings
from .compiled_grid import CompiledGrid
from .compiled_lanes import CompiledModel
from .given_grid import GridSource, as_given
from .other_lanes import match_lanes
from .pilot import pilot_indexes
from .pricing import looked_up_again, model_warnings, price_change, why_unusable
from .read_grid import GridOptions, read_grid
from .shared_starts import Starts, shared_starts

_A_HOST_MAY_IGNORE = ("temperature", "top_p", "seed", "stop", "reasoning_effort", "reasoning_tokens", "json_schema")


def lacks_budget(source: GridSource, options: GridOptions) -> bool:
    return options.budget_pico is None and as_given(source).lacks_budget


def require_budget(db: str, source: GridSource, options: GridOptions) -> None:
    """A benchmark that is run by its name has none of its own."""
    if lacks_budget(source, options):
        plan = preview(db, source, options)
        worst = rounded_up(plan["worst_case_usd"])
        raise InputError(
            f"{plan['run']} needs a budget. Its worst case is US$ {worst}, if each of {counted(plan['jobs'], 'job')} "
            f"used all of its tokens. Add `--budget {worst}`, or less: the run stops there. Nothing was sent."
        )


def preview(db: str, source: GridSource, options: GridOptions) -> dict[str, Any]:
    env = read_environment()
    compiled, name, _ = read_grid(db, source, options, env)
    grid = compiled.grid
    budget = to_pico(grid.budget) if options.budget_pico is None else options.budget_pico
    if is_unset := lacks_budget(source, options):
        budget = to_pico(MAX_BUDGET_USD)
    with compiled:
        called = [each.spec for each in _called(compiled)]
        if broker_url(None) is None:  # a cluster's workers have their own list
            KeyHosts(env, is_own_grid=not is_unpacked(grid.source_name, grid.source)).refuse(called)
        existing, cap, pilot = None, None, pilot_indexes(compiled, options.limit, None)
        with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger:
            cap = ledger.cap()
            with ledger.read(name) as state:
                existing, pilot = _existing(state, compiled, env), pilot_indexes(compiled, options.limit, state)
        costs, starts = _Costs(compiled, pilot, env), shared_starts(compiled, pilot)
        models = [costs.model(each) | {"axes": at.axes} for each, at in zip(compiled.models, grid.models, strict=True)]
        users = [*map(costs.user, range(len(compiled.users)))]
        judges = [*map(costs.judge, range(len(compiled.judges)))]
    lanes, room, cases = [*models, *judges, *users], max(0, min(budget, cap.left())) if cap else budget, costs.cases
    for lane, model, its_starts in zip(lanes, compiled.lanes, [*starts, *({} for _ in users)], strict=True):
        lane["cache"] = _cache(model.spec, its_starts, is_user=model in compiled.users)
        lane["batch"] = _batch(model.spec, lane, lanes, room, env) if model.spec.batch else None
    case_id, prompts = compiled.first_case
    is_nearer = cap is not None and cap.left() < budget - to_pico(existing["spent_usd"] if existing else "0")
    return {
        "run": name,
        "cases": cases,
        "repeats": grid.repeats,
        "jobs": cases * grid.repeats * len(models),
        "pilot": {"cases": cases, "of": compiled.cases} if cases < compiled.cases else None,
        "until": grid.until and grid.until.model_dump() | ({} if grid.until.goal == BEST else {"within": None}),
        "dataset_sha256": compiled.dataset_sha256,
        "budget_usd": None if is_unset else usd_text(budget),
        "cap": cap and cap.status() | {"is_nearer": is_nearer},
        "provider_limits": _provider_limits(called),
        "worst_case_usd": usd_text(sum(to_pico(model["worst_case_usd"]) for model in lanes)),
        "models": models,
        "judges": judges,
        "users": users,
        "views": [{"name": view.spec.name, "type": view.spec.type} for view in compiled.views],
        "prompts": [
            {
                "case": case_id,
                "models": [m.spec.name for m in compiled.models if m.prompt == index],
                "messages": [each for each in messages if each["role"] not in SETTING_ROLES],
                "user_prompt": (setting_in(messages, USER_PROMPT_ROLE) or {}).get("prompt"),
            }
            for index, messages in enumerate(prompts)
            if any(model.prompt == index for model in compiled.models)
        ],
        "judge_prompts": [
            {"view": view, "case": case, "messages": messages}
            for view, (case, messages) in compiled.judge_prompts.items()
        ],
        "sources": grid.sources,
        "missing_keys": sorted({key for spec in called for key in missing_keys(spec, env)}),
        "key_hosts": [
            {"variable": variable, "host": host}
            for variable, host in sorted({pair for spec in called for pair in key_hosts_of(spec)})
        ],
        "existing": existing,
        "notes": grid.notes,
        "warnings": _warnings(compiled, lanes, budget),
    }


def _provider_limits(called: list[ModelSpec]) -> list[dict[str, Any]]:
    stated = {each.provider.name: each.provider.model_dump(include={*LIMITS}) for each in called if each.provider}
    return [{"provider": name, **dict.fromkeys(LIMITS), **limits} for name, limits in stated.items() if limits]


class _Costs:
    """Each lane's entry in the preview, with the most that it could cost."""

    def __init__(self, compiled: CompiledGrid, pilot: list[int] | None, env: Mapping[str, str]) -> None:
        self._compiled, self._pilot, self._env, self._repeats = compiled, pilot, env, compiled.grid.repeats
        self.cases = compiled.cases if pilot is None else len(pilot)
        # By prompt and `image_tokens`: its input bound over all the wanted cases, and in the longest.
        self._sizes = sizes = {
            (model.prompt, each.spec.image_tokens): (0, 0)
            for model in compiled.models
            for each in (model, *compiled.judges)
        }
        for _, case in compiled.planned_cases(pilot, with_blobs=False):
            for (prompt, image_tokens), (total, longest) in sizes.items():
                bound = 0 if prompt is None else input_bound(case["prompts"][prompt], image_tokens)
                sizes[prompt, image_tokens] = total + bound, max(longest, bound)

    def model(self, model: CompiledModel) -> dict[str, Any]:
        spec, user, also = model.spec, self._compiled.user_of(model), self._compiled.also_of(model)
        total, longest = self._sizes[model.prompt, spec.image_tokens]
        growth = (0 if spec.agent else spec.max_steps - 1) * most_growth(spec, user)
        worst_case = self._repeats * forecast.worst_of_jobs(model, spec, total, self.cases, also, user)
        is_called = model.prompt is not None and not spec.retired
        lane = self._lane(spec, 1, is_called, money.reservation(model, longest + growth), worst_case)
        return lane | {"imported": model.answers is not None}

    def user(self, index: int) -> dict[str, Any]:
        user, largest, worst_case = self._compiled.users[index], 0, 0
        served = [model for model in self._compiled.models if model.user == index and not model.spec.retired]
        for model in served:
            total, longest = self._sizes[model.prompt, model.spec.image_tokens]
            largest = max(largest, *forecast.worst_of_user(user, user.spec, model.spec, longest, 1))
            worst_case += self._repeats * sum(forecast.worst_of_user(user, user.spec, model.spec, total, self.cases))
        lane = self._lane(user.spec, len(served), bool(served), largest, worst_case)
        most = max((model.spec.max_steps for model in served), default=0)
        return lane | {"max_calls_a_job": most, "models": [model.spec.name for model in served]}

    def judge(self, index: int) -> dict[str, Any]:
        compiled, calls, largest, worst_case = self._compiled, 0, 0, 0
        judge, by_view = compiled.judges[index], Counter[str]()
        judged = [model for model in compiled.models if not model.spec.retired]
        for view in compiled.views_of(index):
            for (number, against), each in view.spec.judge_calls.items():
                if compiled.judges_of[view.spec.name][number] != index:
                    continue
                by_view[view.spec.name] += each
                rubrics, longest_rubric = self._rubric_sizes(index, view, against)
                rivals = [model for model in compiled.models if model.spec.name == against]
                for shown in ([model, *rivals] for model in judged if model.spec.name != against):
                    bounds = [self._sizes[model.prompt, judge.spec.image_tokens] for model in shown]
                    total, longest = map(sum, zip(*bounds, strict=True))
                    said = sum(forecast.most_said(model.spec, compiled.user_of(model)) for model in shown)
                    largest = max(largest, forecast.worst_of_judging(judge, said, longest + longest_rubric, 1))
                    worst_case += each * forecast.worst_of_judging(judge, said, total + rubrics, self.cases)
                    calls += each
        lane = self._lane(judge.spec, calls, True, largest, worst_case * self._repeats)
        return lane | {"views": [*by_view], "calls_an_answer": dict(by_view)}

    def _rubric_sizes(self, judge: int, view: View, against: str | None) -> tuple[int, int]:
        """Of each case's longest."""
        total = longest = 0
        for case in map(Case.from_bytes, self._compiled.stored_cases(self._pilot)):
            graders = self._compiled.graders_of(judge, view, case)
            size = max((each.rubric_bytes(case) for each in graders if each.spec.against == against), default=0)
            total, longest = total + size, max(longest, size)
        return total, longest

    def _lane(self, spec: ModelSpec, jobs_a_case: int, is_called: bool, largest: int, worst: int) -> dict[str, Any]:
        agent = spec.agent and spec.agent.model_dump(mode="json", include={"command", "files", "max_calls", "max_usd"})
        return {
            "name": spec.name,
            "jobs": jobs_a_case * self.cases * self._repeats,
            "imported": False,
            "retired": spec.retired,
            "price": spec.price and spec.price.model_dump(mode="json", exclude_none=True),
            "max_tokens": spec.token_cap,
            "max_calls_a_job": spec.max_steps if is_called else 0,
            "tools": [tool.model_dump(include={"name", "description", "parameters"}) for tool in spec.tools],
            "agent": agent,
            "tools_field": spec.tools_field,
            "concurrency": spec.concurrency if is_called else 0,
            "dearest_call_usd": usd_text(largest if is_called else 0),
            "worst_case_usd": usd_text(worst if is_called else 0),
            "missing_key": next(iter(missing_keys(spec, self._env)), None) if is_called else None,
        }


def _batch(
    spec: ModelSpec, lane: dict[str, Any], lanes: list[dict[str, Any]], budget: int, env: Mapping[str, str]
) -> dict[str, Any]:
    """A batch holds its worst case until it ends, so the budget sets how many must follow one another."""
    live = spec.price and spec.price.is_looked_up and find_price(spec.model_copy(update={"batch": False}), env)
    saving = None
    if live and spec.price and spec.price.output:
        saving = usd_text(int(to_pico(lane["worst_case_usd"]) * (live.output / spec.price.output - 1)))
    in_all = sum(to_pico(each["worst_case_usd"]) for each in lanes)
    calls = sum(lane["calls_an_answer"].values()) if "calls_an_answer" in lane else lane["max_calls_a_job"]
    return {"saving_usd": saving, "waves": max(calls, -(-in_all // budget)) if budget else None}


def _cache(spec: ModelSpec, starts: Starts, *, is_user: bool) -> dict[str, Any] | None:
    caching = caching_of(spec)
    conversations = bool(caching and caching.mark and (spec.max_steps > 1 or is_user))
    if spec.retired or not (starts or conversations):
        return None
    return {
        "shared_starts": len(starts),
        "longest_bytes": max((each.size for each in starts.values()), default=0),
        "most_uses": max((each.uses for each in starts.values()), default=0),
        "conversations": conversations,
    }


def _called(compiled: CompiledGrid) -> list[CompiledModel]:
    return [each for each in (*compiled.lanes, *compiled.also) if each.spec.provider and not each.spec.retired]


def _existing(state: RunState, compiled: CompiledGrid, env: Mapping[str, str]) -> dict[str, Any]:
    """Raises if the run would refuse the grid. The grid gets the prices that a start would look up."""
    found = match_lanes(state, compiled)
    found.changes += [change for each in (*compiled.judges, *compiled.users) for change in _reprice(each, env)]
    jobs = compiled.cases * compiled.grid.repeats
    for number, model in zip(found.lanes, compiled.models, strict=True):
        lane = state.lanes.get(number)
        if lane and model.prompt is not None and not model.spec.retired and count_ended(lane) < jobs:
            found.changes += _reprice(model, env)
    if compiled.grid.until is None and state.has_until:
        found.changes.append(UNTIL_LIFTED)
    return {
        "jobs_ended": sum(map(count_ended, state.tested.values())),
        "spent_usd": usd_text(state.run.budget_pico - money.left(state.run)),
        "changes": found.changes,
    }


def _reprice(model: CompiledModel, env: Mapping[str, str]) -> list[str]:
    old, new = model.spec, looked_up_again(model.spec, env)
    if why := why_unusable(new):
        raise error_at(model.place, why)
    model.spec, (model.reserve_base_pico, model.reserve_per_byte_pico) = new
    return [] if new.spec == old else [price_change(old, new.spec)]


def _warnings(compiled: CompiledGrid, models: list[dict[str, Any]], budget: int) -> list[str]:
    warnings = seed_warnings(compiled)
    for model in models:
        if to_pico(model["dearest_call_usd"]) > budget:
            warnings.append(
                f"One call of {model['name']} reserves up to US$ {model['dearest_call_usd']}, more than the budget. "
                "Raise the budget, or lower max_tokens."
            )
    open_calls = _open_calls(compiled, models)
    held = sum(calls * to_pico(model["dearest_call_usd"]) for calls, model in zip(open_calls, models, strict=True))
    if held > budget and not warnings:
        warnings.append(
            f"The budget cannot hold the asked concurrency: {sum(open_calls):,} open calls reserve up to "
            f"US$ {usd_text(held)}, so about {max(1, sum(open_calls) * budget // held):,} will be open at once. "
            "Raise the budget, or lower max_tokens."
        )
    warnings += [
        f"OpenRouter may route {model.spec.name} to a host that ignores {', '.join(settings)}. "
        "To rule that out, add `route: {require_parameters: true}`."
        for model in compiled.lanes
        if (settings := _ignorable_settings(model.spec))
    ]
    warnings += [
        f"The tpm of {model.spec.name} is less than its max_tokens, which leaves over a minute between calls."
        for model in compiled.lanes
        if not model.spec.batch and cap_counts_toward_tpm(model.spec)
        if any(each and each.tpm and each.tpm < model.spec.max_tokens for each in (model.spec, model.spec.provider))
    ]
    warnings += [each for model in _called(compiled) for each in model_warnings(model.spec)]
    for model, lane in zip(compiled.models, models, strict=False):
        warnings += agent_warnings(model.spec, to_pico(lane["dearest_call_usd"]))
    for kind in (each for each in ("tool_call", "bfcl") if any(each in view.spec.types for view in compiled.views)):
        without = (model.spec.name for model in compiled.models if not (model.spec.has_tools or model.spec.agent))
        warnings += [f"{name} has no `tools`, so `{kind}` will find no call in its answers." for name in without]
    if not compiled.views:
        warnings.append("There are no graders, so answers will be collected and not scored.")
    return warnings


def _open_calls(compiled: CompiledGrid, lanes: list[dict[str, Any]]) -> list[int]:
    """The most in each lane, where those that share a `concurrency` divide it."""
    names = [each["name"].removesuffix(axes_suffix(each.get("axes", {}))) for each in lanes]
    specs = [each.spec for each in compiled.lanes]
    open_calls = []
    for index, groups in groups_of(dict(enumerate(zip(names, specs, strict=True)))).items():
        lane, group = lanes[index], groups.concurrency
        share = (lane["concurrency"] + group.index(index)) // len(group)
        open_calls.append(0 if lane["batch"] else min(share, lane["jobs"]))
    limits = {each.name: each.concurrency for spec in specs if (each := spec.provider) and each.concurrency}
    for name, free in limits.items():
        own = [index for index, spec in enumerate(specs) if spec.provider and spec.provider.name == name]
        for served, index in enumerate(sorted(own, key=open_calls.__getitem__)):
            open_calls[index] = min(open_calls[index], free // (len(own) - served))
            free -= open_calls[index]
    return open_calls


def seed_warnings(compiled: CompiledGrid) -> list[str]:
    specs = [model.spec for model in compiled.models if compiled.grid.repeats > 1 and not model.spec.retired]
    if not (seeded := [spec for spec in specs if spec.seed is not None and not spec.seed_per_repeat]):
        return []
    return [
        f"Every repeat of {listing((spec.name for spec in seeded), 3)} is sent the same seed, so they may all be one "
        f"answer, paid for {compiled.grid.repeats} times. Write `seed: {{per_repeat: {seeded[0].seed}}}`."
    ]


def _ignorable_settings(model: ModelSpec) -> list[str]:
    if not model.provider or vendor_of(model.provider) != "openrouter" or (model.route or {}).get("require_parameters"):
        return []
    return [name for name in _A_HOST_MAY_IGNORE if getattr(model, name) is not None]
