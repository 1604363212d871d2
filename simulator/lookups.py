"""OpenRouter's model list and its look-up of what a generation cost."""

from collections import Counter
from decimal import Decimal
from typing import Any

from .answer import Answer, Bill, Usage
from .record import Call
from .scenario import Price, Scenario
from .wire import decimal_text


def model_list(scenario: Scenario) -> dict[str, Any]:
    facts = {"object": "model", "created": 0, "owned_by": "simulator"}
    models = [{"id": name, **facts, "pricing": _pricing(scenario.behaviour(name).price)} for name in scenario.models]
    return {"object": "list", "data": models}


def _pricing(price: Price) -> dict[str, str]:
    rates = {
        "prompt": price.input,
        "completion": price.output,
        "request": Decimal(0),
        "input_cache_read": price.cached_input,
        "input_cache_write": price.cache_write,
    }
    return {name: decimal_text(rate.scaleb(-6)) for name, rate in rates.items() if rate is not None}


class Generations:
    """Every served call by its id. Holds no text, so that long runs stay small."""

    def __init__(self) -> None:
        self._served: dict[str, tuple[Call, Usage, Bill, str, str]] = {}
        self._lookups: Counter[str] = Counter()

    def add(self, call: Call, answer: Answer) -> None:
        self._served[answer.id] = (call, answer.usage, answer.bill, answer.finish, answer.served_by)

    def look_up(self, generation_id: str, misses: int) -> dict[str, Any] | None:
        """None for an unknown id, and for the first `misses` look-ups of a known one."""
        if generation_id not in self._served:
            return None
        self._lookups[generation_id] += 1
        if self._lookups[generation_id] <= misses:
            return None
        call, usage, bill, finish, served_by = self._served[generation_id]
        return {
            "id": generation_id,
            "model": call.model,
            "provider_name": served_by,
            "total_cost": bill.reported,
            "is_byok": bill.form == "byok",
            "upstream_inference_cost": bill.inference if bill.form == "byok" else None,
            "upstream_id": None,
            "native_tokens_prompt": usage.input,
            "native_tokens_completion": usage.output,
            "native_tokens_reasoning": usage.reasoning,
            "native_tokens_cached": usage.cached,
            "finish_reason": finish,
            "streamed": call.stream,
            "cancelled": call.abandoned,
        }
