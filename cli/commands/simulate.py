"""`gridledger simulate`: the simulator on its own, for a free dry run of a grid."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...common.errors import InputError

if TYPE_CHECKING:
    from ...simulator.scenario import Scenario

_MIXED_FAULTS = ("server_error", "drop", "empty", "truncated")


def simulate(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8900,
    scenario: Annotated[Path | None, typer.Option(help="A JSON or YAML file of prices, replies and faults.")] = None,
    latency: Annotated[float | None, typer.Option(min=0, help="Seconds that each call takes.")] = None,
    rate_limit: Annotated[float | None, typer.Option(help="Calls a second for each model; more get a 429.")] = None,
    fault_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="Share of calls that fail, drop, or come back empty or cut.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses which calls meet a fault.")] = None,
) -> None:
    """Serve a simulated provider, for a free dry run of a grid."""
    from ...simulator.server import Simulator, stop_signal

    changes: dict[str, Any] = {}
    if latency is not None:
        changes["latency"] = latency
    if rate_limit is not None:
        changes["rate_limit"] = {"per_second": rate_limit}
    if fault_rate is not None:
        changes["faults"] = dict.fromkeys(_MIXED_FAULTS, fault_rate / len(_MIXED_FAULTS))
    chosen = _scenario(scenario, changes, seed)
    simulator = Simulator(chosen, host=host, port=port)
    try:
        with stop_signal() as wait_for_stop, simulator:
            typer.echo(_grid_lines(simulator.url, chosen))
            typer.echo("Serving simulated replies. Press Ctrl-C to stop.", err=True)
            wait_for_stop()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot serve on {host}:{port}: {error}. Choose another --host or --port.") from None
    typer.echo(_account(simulator.summary()))


def _scenario(path: Path | None, changes: dict[str, Any], seed: int | None) -> "Scenario":
    from ...simulator.scenario import ScenarioError, load_scenario, parse_scenario

    try:
        # A bare simulator reports no cost, so that a dry run is priced by the grid's own prices.
        bare = {"keep_bodies": False, "default": {"report_cost": "none"}}
        base = load_scenario(path) if path else parse_scenario(bare)
        data = base.model_dump(exclude_unset=True)
        data["default"] = data.get("default", {}) | changes
        return parse_scenario(data if seed is None else data | {"seed": seed}, "options")
    except ScenarioError as error:
        raise InputError(*str(error).splitlines()) from None


def _grid_lines(url: str, scenario: "Scenario") -> str:
    key = "" if scenario.api_key is None else ", api_key_env: SIM_API_KEY"
    lines = ["# Paste into your grid file:", "providers:", f'  sim: {{api: openai, base_url: "{url}"{key}}}', "models:"]
    for name in scenario.models or ["simulated"]:
        prices = scenario.behaviour(name).price.model_dump(exclude_none=True)
        price = ", ".join(f"{kind}: {rate:f}" for kind, rate in prices.items())
        lines.append(f"  - {{model: {json.dumps(f'sim/{name}')}, price: {{{price}}}}}")
    return "\n".join(lines)


def _account(summary: dict[str, Any]) -> str:
    rows = [("Simulated in all", summary), *((f"  {json.dumps(name)}", own) for name, own in summary["models"].items())]
    return "\n".join(
        f"{label}: {totals['calls']} calls, {totals['served']} served, {totals['statuses'].get('429', 0)} got a 429, "
        f"US$ {totals['billed']} billed"
        for label, totals in rows
    )
