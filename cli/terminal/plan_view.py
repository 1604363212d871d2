"""How `plan` shows a grid."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ...common.display_text import counted, printable
from ...common.usd import rounded_up
from ...config.case import content_text
from ...reporting.render.number_text import listed

_LONGEST_MESSAGE = 1200


def render_plan(plan: dict[str, Any]) -> RenderableType:
    return Group(*_parts(plan))


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _parts(plan: dict[str, Any]) -> Iterator[RenderableType]:
    factors = [counted(len(plan["models"]), "model"), counted(plan["cases"], "case")]
    factors += [counted(plan["repeats"], "repeat")] * (plan["repeats"] > 1)
    pilot = f" (a pilot; there are {plan['pilot']['of']:,} cases)" if plan["pilot"] else ""
    yield _line(f"{plan['run']}: {' × '.join(factors)} = {counted(plan['jobs'], 'job')}{pilot}", "bold")
    if plan["views"]:
        yield _line("Views: " + ", ".join(view["name"] for view in plan["views"]))
    yield from (_line(f"{source['path']} is at commit {source['commit']}.") for source in plan["sources"])
    for prompt in plan["prompts"]:
        yield Text()
        whose = "every model" if len(prompt["models"]) == len(plan["models"]) > 1 else listed(prompt["models"])
        yield _line(f"The prompt for case {prompt['case']}, as sent to {whose}:", "bold")
        for message in prompt["messages"]:
            speaker = message["role"] + (f" ({message['name']})" if "name" in message else "")
            speaker += " (a later turn)" * bool(message.get("later"))
            yield Padding(
                Text.assemble((printable(speaker) + ": ", "cyan"), _content(message["content"])),
                (0, 2),
                expand=False,
            )
    yield _models(plan["models"], plan["judges"])
    yield from map(_line, _steps(plan))
    yield _line(_verdict(plan))
    if existing := plan["existing"]:
        yield _line(
            f"This run exists, and `run` would continue it: {counted(existing['jobs_ended'], 'job')} ended, "
            f"and US$ {existing['spent_usd']} of the budget is used."
        )
        yield from (_line(f"  It would be amended: {change}.") for change in existing["changes"])
    yield from map(_line, plan["notes"])
    yield from (_line(f"Warning: {warning}", "yellow") for warning in plan["warnings"])
    for variable in plan["missing_keys"]:
        yield _line(f"Missing key: export {variable}, or put it in a .env file here.", "red")


def _content(content: Any) -> str:
    text = content_text(content)
    if len(text) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        text = f"{text[:half]}\n[… {len(text) - 2 * half:,} more characters; --json shows them …]\n{text[-half:]}"
    return printable(text.rstrip("\n"), lines=True)


def _models(models: list[dict[str, Any]], judges: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("model", overflow="fold")
    for heading in ("jobs", "US$ per 1M\nin / out", "price\nfrom", "max\ntokens", "worst\ncase, US$"):
        table.add_column(heading, justify="right")
    for model in (*models, *judges):
        price = model["price"]
        rates = " / ".join(f"{Decimal(price[kind]).normalize():f}" for kind in ("input", "output")) if price else ""
        if price and model["max_tokens"] is None:
            rates = f"{Decimal(price['per_request']).normalize():f} a call"
        worst = (
            "imported" if model["imported"] else "retired" if model["retired"] else rounded_up(model["worst_case_usd"])
        )
        cells = (
            model["name"],
            f"{model['jobs']:,}",
            rates,
            price["source"] if price else "",
            model["max_tokens"] or "",
            worst,
        )
        table.add_row(*(_line(str(cell)) for cell in cells))
    return table


def _steps(plan: dict[str, Any]) -> Iterator[str]:
    for model in plan["models"]:
        if model["max_calls_a_job"] > 1 or (model["tools"] and model["max_calls_a_job"]):
            tools = ", ".join(tool["name"] for tool in model["tools"])
            calls = counted(model["max_calls_a_job"], "call")
            yield f"{model['name']} makes up to {calls} a job" + f", and has the tools {tools}" * bool(tools) + "."
    for judge in plan["judges"]:
        yield f"{judge['name']} is asked once an answer for {', and once for '.join(judge['views'])}."
    for lane in (*plan["models"], *plan["judges"]):
        if (batch := lane["batch"]) and not lane["retired"]:
            saving = batch["saving_usd"]
            price = f"which saves up to US$ {rounded_up(saving)}" if saving else "at the price that the grid gives"
            waves = f" It may need {counted(batch['waves'], 'wave')} of up to a day each" * bool(batch["waves"])
            is_tight = (batch["waves"] or 0) > lane["max_calls_a_job"]
            why = ", as a batch holds its worst case: raise the budget, or lower max_tokens" * is_tight
            yield f"{lane['name']} is asked in batches, {price}.{waves and waves + why + '.'}"


def _verdict(plan: dict[str, Any]) -> str:
    worst, budget = plan["worst_case_usd"], plan["budget_usd"]
    turns = ", and every job all of its calls" * any(model["max_calls_a_job"] > 1 for model in plan["models"])
    cost = f"If every call used all of its tokens{turns}, the grid would cost US$ {rounded_up(worst)}"
    if Decimal(worst) <= Decimal(budget):
        return f"{cost}, within the budget of US$ {budget}."
    return f"{cost}. The run would stop at its budget of US$ {budget}. A pilot (`run --limit N`) shows the real cost."
