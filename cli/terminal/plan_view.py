"""How `plan` shows a grid."""

import shlex
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ...common.display_text import counted
from ...common.usd import rounded_up
from ...config.case import content_text
from ...config.specs import LIMITS
from ...reporting.render.blocks import Block, Notes, Passage, Section, Table
from ...reporting.render.decision_text import percent
from ...reporting.render.number_text import factors, listed, shortened
from ...reporting.status.shared_limits import cap_line, rates

_LONGEST_MESSAGE = 1200


def plan_outline(plan: dict[str, Any]) -> list[Section]:
    pilot = f" (a pilot; there are {plan['pilot']['of']:,} cases)" if plan["pilot"] else ""
    size = " × ".join(factors(len(plan["models"]), plan["cases"], plan["repeats"]))
    blocks: list[Block] = [f"Views: {', '.join(view['name'] for view in plan['views'])}"] if plan["views"] else []
    blocks += [
        f"{source['path']} " + (f"is at commit {source['commit']}." if source["commit"] else "matches its SHA-256.")
        for source in plan["sources"]
    ]
    blocks += [f"{each['variable']} is sent to {each['host']}." for each in plan["key_hosts"]]
    for prompt in plan["prompts"]:
        whose = "every model" if len(prompt["models"]) == len(plan["models"]) > 1 else listed(prompt["models"])
        messages = "\n".join(map(_message, prompt["messages"]))
        blocks.append(Passage(f"The prompt for case {prompt['case']}, as sent to {whose}:", messages))
        if said := prompt["user_prompt"]:
            blocks.append(Passage("The prompt of its simulated user:", _message({"role": "system", "content": said})))
    for prompt in plan["judge_prompts"]:
        messages = "\n".join(_message(each, 4 * _LONGEST_MESSAGE) for each in prompt["messages"])
        blocks.append(Passage(f"The judge's prompt for case {prompt['case']}, in the view {prompt['view']}:", messages))
    columns = ["Model", "Jobs", "In / out", "Price from", "Max tokens", "Worst case"]
    rows = [_row(model) for model in (*plan["models"], *plan["judges"], *plan["users"])]
    blocks.append(Table("", columns, rows, note="In US$. Prices are per million tokens."))
    blocks += [*_steps(plan), *_until(plan), _verdict(plan), *_shared_limits(plan)]
    if existing := plan["existing"]:
        blocks.append(
            f"This run exists, and `run` would continue it: {counted(existing['jobs_ended'], 'job')} ended, "
            f"and US$ {existing['spent_usd']} of the budget is used."
        )
        blocks += [f"It would be amended: {change}." for change in existing["changes"]]
    warnings = [f"Warning: {warning}" for warning in plan["warnings"]]
    warnings += [f"Missing key: export {name}, or put it in a .env file here." for name in plan["missing_keys"]]
    blocks += [*plan["notes"], Notes(warnings)] if warnings else plan["notes"]
    return [Section(f"{plan['run']}: {size} = {counted(plan['jobs'], 'job')}{pilot}", blocks)]


def _message(message: dict[str, Any], longest: int = _LONGEST_MESSAGE) -> str:
    speaker = message["role"] + (f" ({message['name']})" if "name" in message else "")
    text = shortened(content_text(message["content"]), longest, "; --json shows them").rstrip("\n")
    return f"{speaker} (a later turn): {text}" if message.get("later") else f"{speaker}: {text}"


def _row(model: dict[str, Any]) -> list[str]:
    prices, source = "", ""
    if price := model["price"]:
        kinds, unit = (("per_request",), " a call") if model["max_tokens"] is None else (("input", "output"), "")
        prices, source = " / ".join(f"{Decimal(price[kind]).normalize():f}" for kind in kinds) + unit, price["source"]
    worst = "imported" if model["imported"] else "retired" if model["retired"] else rounded_up(model["worst_case_usd"])
    return [model["name"], f"{model['jobs']:,}", prices, source, str(model["max_tokens"] or ""), worst]


def _steps(plan: dict[str, Any]) -> Iterator[str]:
    for model in plan["models"]:
        if (agent := model["agent"]) and not model["retired"]:
            usd = f" and US$ {agent['max_usd']}" if agent["max_usd"] else ""
            yield (
                f"{model['name']} is called by `{shlex.join(agent['command'])}`, with up to "
                f"{counted(agent['max_calls'], 'call')}{usd} a job. Hashed: {listed(agent['files']) or 'no file'}."
            )
        elif model["max_calls_a_job"] > 1 or (model["tools"] and model["max_calls_a_job"]):
            tools = ", ".join(tool["name"] for tool in model["tools"])
            calls = f"{model['name']} makes up to {counted(model['max_calls_a_job'], 'call')} a job"
            yield f"{calls}, and has the tools {tools}." if tools else f"{calls}."
        if model["tools_field"]:
            yield f"{model['name']} has the tools that each case declares in `{model['tools_field']}`."
    for judge in plan["judges"]:
        calls = ((view, "once" if n == 1 else f"up to {n} times") for view, n in judge["calls_an_answer"].items())
        said = (f"{often}{'' if index else ' an answer'} for {view}" for index, (view, often) in enumerate(calls))
        yield f"{judge['name']} is called {', and '.join(said)}."
    for user in (each for each in plan["users"] if each["models"]):
        yield f"{user['name']} plays the user for {listed(user['models'])}, once for each reply that calls no tool."
    for model in (*plan["models"], *plan["judges"], *plan["users"]):
        if (batch := model["batch"]) and not model["retired"]:
            saving = batch["saving_usd"]
            text = f"which saves up to US$ {rounded_up(saving)}" if saving else "at the price that the grid gives"
            if waves := batch["waves"]:
                text += f". It may need {counted(waves, 'wave')} of up to a day each"
                if waves > model["max_calls_a_job"]:
                    limit = "the monthly cap" if plan["cap"] and plan["cap"]["is_nearer"] else "the budget"
                    text += f", as a batch holds its worst case: raise {limit}, or lower max_tokens"
            yield f"{model['name']} is called in batches, {text}."
        if cache := model["cache"]:
            yield f"{model['name']} uses the prompt cache for {_cached(cache)}. The worst case counts on no saving."


def _cached(cache: dict[str, Any]) -> str:
    count, size, uses = cache["shared_starts"], cache["longest_bytes"], cache["most_uses"]
    if count == 1:
        starts = f"a start of {size:,} bytes that {uses:,} jobs share, one of which is called first"
    else:
        starts = f"{count:,} shared starts of up to {size:,} bytes, with one call first for each"
    return ", and for ".join([starts] * bool(count) + ["its conversations"] * cache["conversations"])


def _shared_limits(plan: dict[str, Any]) -> Iterator[str]:
    if cap := plan["cap"]:
        text = f"{cap_line(cap)}."
        if cap["is_nearer"]:
            text += " The cap is nearer than the budget"
            may_stop = Decimal(plan["worst_case_usd"]) > Decimal(cap["left_usd"])
            text += ", and the run may stop at it. `gridledger spend --cap USD` raises it." if may_stop else "."
        yield text
    for each in plan["provider_limits"]:
        limits = ", ".join(rates(each, LIMITS))
        yield f"The provider {each['provider']} is held to {limits}, over all its models and all the ledger's runs."


def _until(plan: dict[str, Any]) -> Iterator[str]:
    if (until := plan["until"]) is None:
        return
    how = f"in the view {plan['views'][0]['name']}, at {percent(until['confidence'])} confidence"
    if until["goal"] == "best":
        close = f", or within {until['within']:g} of the best" if until["within"] else ""
        does = f"It drops each model that is beaten, and ends when one is shown to be the best{close}, {how}"
    else:
        does = f"It needs --baseline and --fail-on-drop, and ends when that gate is shown to pass or to fail, {how}"
    waves = " Batches go in waves that double in size." if any(model["batch"] for model in plan["models"]) else ""
    yield f"The run stops early if it can. It shuffles the cases with seed {until['seed']}. {does}.{waves}"


def _verdict(plan: dict[str, Any]) -> str:
    worst, budget = plan["worst_case_usd"], plan["budget_usd"]
    turns = ", and every job all of its calls" if any(model["max_calls_a_job"] > 1 for model in plan["models"]) else ""
    unskipped = "no job were skipped, and " if plan["until"] else ""
    cost = f"If {unskipped}every call used all of its tokens{turns}, the grid would cost US$ {rounded_up(worst)}"
    if budget is None:
        return f"{cost}. To run it, give a --budget."
    if Decimal(worst) <= Decimal(budget):
        return f"{cost}, within the budget of US$ {budget}."
    if plan["cap"] and plan["cap"]["is_nearer"]:
        return f"{cost}, over the budget of US$ {budget}. A pilot (`run --limit N`) shows the real cost."
    return f"{cost}. The run would stop at its budget of US$ {budget}. A pilot (`run --limit N`) shows the real cost."
