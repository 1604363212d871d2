"""The monthly cap and the limits on providers, as figures and in words."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ...common.display_text import counted
from ...common.usd import dollars
from ...config.specs import LIMITS
from ...ledger.run_state import RunState
from ...ledger.shared.monthly_cap import CapStatus


def cap_line(cap: CapStatus) -> str:
    return " ".join(_cap_fact(cap))


def _cap_fact(cap: CapStatus) -> tuple[str, str]:
    used = f"{dollars(cap['used_usd'])} used by all runs in {cap['month']}"
    return "Monthly cap", f"US$ {dollars(cap['cap_usd'])}: {used}, {dollars(cap['left_usd'])} left"


def provider_limits(
    state: RunState, cut_off: Callable[[RunState], Counter[int]] = lambda _: Counter()
) -> list[dict[str, Any]]:
    """Those in force on the run's providers, which another run may have stated. `cut_off` counts by lane."""
    found = {}
    for number, shared in state.providers.items():
        if provider := state.model(state.lanes[number]).provider:
            dead = {each: cut_off(each) for each in shared.runs()}
            found[provider.name] = {
                "provider": provider.name,
                **{limit: getattr(shared, limit) for limit in LIMITS},
                "open": shared.open_calls(),
                "cut_off": sum(dead[each][lane.number] for each, lane in shared.lanes),
                "shared_with": [each.run.name for each in shared.runs() if each is not state],
            }
    return list(found.values())


def limits_in_force(state: RunState) -> dict[Literal["cap", "providers"], Any] | None:
    """For a report. They are the ledger's, and no part of the run's chain."""
    providers = [{key: each[key] for key in ("provider", *LIMITS)} for each in provider_limits(state)]
    cap = state.cap and state.cap.status(state.run)
    return {"cap": cap, "providers": providers} if cap or providers else None


def limit_facts(limits: dict[Literal["cap", "providers"], Any]) -> list[tuple[str, str]]:
    pairs = [(f"Provider {each['provider']}", ", ".join(rates(each, LIMITS))) for each in limits["providers"]]
    return [*pairs, _cap_fact(limits["cap"])] if limits["cap"] else pairs


def rates(limits: dict[str, Any], names: Iterable[str]) -> list[str]:
    return [f"{name} {limits[name]:,.12g}" for name in names if limits[name]]


def provider_line(limits: dict[str, Any]) -> str:
    parts = [f"{limits['open']:,}/{limits['concurrency']:,} open"] if limits["concurrency"] else []
    parts += rates(limits, ("rpm", "tpm"))
    if others := limits["shared_with"]:
        parts.append(f"shared with {others[0] if len(others) == 1 else counted(len(others), 'other run')}")
    return f"Provider {limits['provider']}: {', '.join(parts)}"
