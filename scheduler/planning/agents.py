"""Planning for agents: their commands, and what `plan` says of their costs."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from ...common.errors import error_at, quoted
from ...common.usd import rounded_up, to_pico, usd_text
from ...config.grid.loaded import GridModel
from ...config.specs import ModelSpec
from ...worker.providers.reservation import reservation_terms


def with_command_checked(model: GridModel, env: Mapping[str, str], frozen: ModelSpec | None) -> ModelSpec:
    """The program is not run, since it could do anything."""
    spec = model.spec
    assert spec.agent is not None
    if spec.retired:  # its files may have moved on to the next version
        return spec.model_copy(update={"agent": frozen.agent}) if frozen and frozen.agent else spec
    program = spec.agent.command[0]
    if any("\0" in word for word in spec.agent.command):
        raise error_at(model.place, "the agent's `command` holds a NUL character. Remove it.")
    if not shutil.which(os.path.join(spec.agent.folder, program) if "/" in program else program, path=env.get("PATH")):
        where = "is not on the PATH"
        if "/" in program:
            where = "is not a file that can be run. Paths start at the grid file"
        elif os.path.isfile(os.path.join(spec.agent.folder, program)):
            where += f". Write ./{program}, or put its interpreter before it"
        raise error_at(model.place, f"the agent's program, {quoted(program)}, {where}.")
    return spec


def why_no_call_fits(spec: ModelSpec, also: Iterable[ModelSpec]) -> str | None:
    """If it is certain: the program may ask for fewer tokens than its entry allows, and of its cheapest model."""
    if not spec.agent or spec.agent.max_usd is None or spec.retired:
        return None
    least = min(reservation_terms(each.model_copy(update={"max_tokens": 1}))[0] for each in (spec, *also))
    if least <= to_pico(spec.agent.max_usd):
        return None
    return (
        f"the agent's max_usd of {spec.agent.max_usd:f} is too small for any call of {spec.name}, so every job would "
        f"score 0. Raise it: one call at its max_tokens reserves over US$ {usd_text(reservation_terms(spec)[0])}."
    )


def agent_warnings(spec: ModelSpec, first_call_pico: int) -> Iterator[str]:
    """What its worst case cannot know."""
    if not (agent := spec.agent) or spec.retired:
        return
    if agent.max_usd is None:
        yield (
            f"The worst case of {spec.name} is no bound, since it is not known how long the agent's requests are. It "
            f"takes each of its {agent.max_calls} calls to repeat the case and the replies so far. The budget holds "
            "all the same, and the agent's `max_usd` bounds a job."
        )
    elif first_call_pico > to_pico(agent.max_usd):
        yield (
            f"One call of {spec.name} can reserve US$ {rounded_up(usd_text(first_call_pico))}, more than the agent's "
            f"max_usd of {Decimal(agent.max_usd):f}, and such a call is not made. Raise it, or lower "
            "max_tokens, here or in the program."
        )
    for each in spec.with_also:
        if each.provider and each.provider.api == "gemini":
            yield (
                f"{each.name} speaks Gemini's API, which agents are not served, so each request would be refused. "
                "Give it a provider with `api: openai`, at Google's OpenAI-compatible address."
            )
