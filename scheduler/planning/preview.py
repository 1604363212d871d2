"""What running a grid would do and could cost. It asks no model and writes nothing."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...common.errors import fault
from ...common.usd import to_pico, usd_text
from ...config.providers.built_in import api_key, vendor_of
from ...config.settings import read_environment
from ...config.specs import ModelSpec
from ...ledger import money
from ...ledger.plan_format import in_pilot
from ...ledger.store import Ledger, NoSuchRun
from ...ledger.tables import Lane
from ...worker.reservation import cap_counts_toward_tpm
from .compare_with_run import find_differences
from .draft import Draft, DraftModel
from .pricing import looked_up_again, model_warnings, price_change, why_unusable
from .read_grid import GridOptions, GridSource, read_grid

_SETTINGS_A_HOST_MAY_IGNORE = (
    "temperature",
    "top_p",
    "seed",
    "stop",
    "reasoning_effort",
    "reasoning_tokens",
    "json_schema",
)


def preview(db: str, source: GridSource, options: GridOptions) -> dict[str, Any]:
    env = read_environment()
    draft, name = read_grid(db, source, options, env)
    grid = draft.grid
    budget = to_pico(grid.budget) if options.budget_pico is None else options.budget_pico
    with draft:
        sizes = _prompt_sizes(draft, options.limit)
        cases = min(options.limit or draft.cases, draft.cases)
        existing = _existing(db, name, draft, env)
        models = [_model(model, sizes, cases, grid.repeats, env) for model in draft.models]
    case_id, prompts = draft.first_case
    return {
        "run": name,
        "cases": cases,
        "repeats": grid.repeats,
        "jobs": cases * grid.repeats * len(models),
        "pilot": {"cases": cases, "of": draft.cases} if cases < draft.cases else None,
        "dataset_sha256": draft.dataset_sha256,
        "budget_usd": usd_text(budget),
        "worst_case_usd": usd_text(sum(to_pico(model["worst_case_usd"]) for model in models)),
        "models": models,
        "views": [{"name": view.spec.name, "type": view.spec.type} for view in draft.views],
        "prompts": [{"case": case_id, "messages": messages} for messages in prompts],
        "missing_keys": sorted({model["missing_key"] for model in models if model["missing_key"]}),
        "existing": existing,
        "notes": grid.notes,
        "warnings": _warnings(draft, models, budget),
    }


def _prompt_sizes(draft: Draft, limit: int | None) -> dict[int, tuple[int, int]]:
    """For each prompt, its bytes over all wanted cases, and in the longest."""
    sizes: dict[int, tuple[int, int]] = {}
    cases = (case for page in draft.pages() for case in page.cases)
    for index, case in enumerate(cases):
        if in_pilot(index, draft.cases, limit):
            for number, prompt in enumerate(case["prompts"]):
                total, longest = sizes.get(number, (0, 0))
                sizes[number] = total + prompt["bytes"], max(longest, prompt["bytes"])
    return sizes


def _model(
    model: DraftModel, sizes: Mapping[int, tuple[int, int]], cases: int, repeats: int, env: Mapping[str, str]
) -> dict[str, Any]:
    spec, provider = model.spec, model.spec.provider
    asks = model.prompt is not None and not spec.retired
    total, longest = sizes[model.prompt] if asks and model.prompt is not None else (0, 0)
    return {
        "name": spec.name,
        "jobs": cases * repeats,
        "imported": model.answers is not None,
        "retired": spec.retired,
        "price": spec.price and spec.price.model_dump(mode="json", exclude_none=True),
        "max_tokens": spec.max_tokens if provider else None,
        "concurrency": spec.concurrency if asks else 0,
        "dearest_call_usd": usd_text(money.reservation(model, longest) if asks else 0),
        "worst_case_usd": usd_text(repeats * money.reservation(model, total, calls=cases) if asks else 0),
        "missing_key": provider.api_key_env if asks and provider and api_key(provider, env) is None else None,
    }


def _existing(db: str, name: str, draft: Draft, env: Mapping[str, str]) -> dict[str, Any] | None:
    """Raises if the run of this name would refuse the grid. The draft gets the prices that a start would look up."""
    with suppress(NoSuchRun), Ledger(db, read_only=True) as ledger, ledger.read(name) as books:
        found = find_differences(books, draft)
        found.raise_if_refused(name)
        jobs = draft.cases * draft.grid.repeats
        for number, model in zip(found.lanes, draft.models, strict=True):
            lane = books.lanes.get(number)
            if lane and model.prompt is not None and not model.spec.retired and _ended(lane) < jobs:
                found.changes += _reprice(model, env)
        return {
            "jobs_ended": sum(map(_ended, books.lanes.values())),
            "spent_usd": usd_text(books.run.budget_pico - money.left(books.run)),
            "changes": found.changes,
        }
    return None


def _ended(lane: Lane) -> int:
    return lane.to_grade + lane.grader_failed + lane.done


def _reprice(model: DraftModel, env: Mapping[str, str]) -> list[str]:
    old, new = model.spec, looked_up_again(model.spec, env)
    if why := why_unusable(new):
        raise fault(model.place, why)
    model.spec, (model.reserve_base_pico, model.reserve_per_byte_pico) = new
    return [] if new.spec == old else [price_change(old, new.spec)]


def _warnings(draft: Draft, models: list[dict[str, Any]], budget: int) -> list[str]:
    warnings = []
    for model in models:
        if to_pico(model["dearest_call_usd"]) > budget:
            warnings.append(
                f"One call of {model['name']} reserves up to US$ {model['dearest_call_usd']}, more than the budget. "
                "Raise the budget, or lower max_tokens."
            )
    open_calls = [min(model["concurrency"], model["jobs"]) for model in models]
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
        for model in draft.models
        if (settings := _ignorable_settings(model.spec))
    ]
    warnings += [
        f"The tpm of {model.spec.name} is less than its max_tokens, which leaves over a minute between calls."
        for model in draft.models
        if model.spec.tpm and model.spec.tpm < model.spec.max_tokens and cap_counts_toward_tpm(model.spec)
    ]
    warnings += [each for model in draft.models if not model.spec.retired for each in model_warnings(model.spec)]
    if not draft.views:
        warnings.append("There are no graders, so answers will be collected and not scored.")
    return warnings


def _ignorable_settings(model: ModelSpec) -> list[str]:
    if not model.provider or vendor_of(model.provider) != "openrouter" or (model.route or {}).get("require_parameters"):
        return []
    return [name for name in _SETTINGS_A_HOST_MAY_IGNORE if getattr(model, name) is not None]
