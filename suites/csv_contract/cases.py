"""CSV Contract Integrity's cases: each scenario, on a stocktake drawn from the seed."""

from collections.abc import Iterator
from random import Random
from typing import Any

from .scenarios import FAMILIES, PRESENTATIONS, RECIPES
from .solver import solve
from .stock import Edit, Stock

_DEVELOPMENT_CASES_PER_FAMILY = 2
_STRIDE = 31  # shares no factor with the number of scenarios, so a small suite is spread over all of them


def _scenarios() -> Iterator[tuple[dict[str, Any], list[Edit]]]:
    """The fields that name each, and its edits."""
    for family, cases in FAMILIES.items():
        for number, edits in enumerate(cases, 1):
            group = "development" if number <= _DEVELOPMENT_CASES_PER_FAMILY else "original"
            yield {"id": f"{family}-{number}", "group": group, "family": family, "recipe": None}, edits
    for recipe, edits in RECIPES.items():
        for n, shown in enumerate(PRESENTATIONS, 1):
            yield {"id": f"{recipe}-{n}", "group": "composed", "family": "composed", "recipe": recipe}, edits + shown


def generate(seed: int, size: int | None = None) -> list[dict[str, Any]]:
    scenarios = list(_scenarios())
    total = len(scenarios)
    chosen = sorted((index // total + 1, index * _STRIDE % total) for index in range(size or total))
    return [_case(seed, lap, *scenarios[position]) for lap, position in chosen]


def _case(seed: int, lap: int, fields: dict[str, Any], edits: list[Edit]) -> dict[str, Any]:
    name, recipe = fields["id"], fields["recipe"]
    stock = Stock(Random(f"{seed}/{lap}/{recipe or name}"), 6 if recipe else 3)  # a recipe's presentations share one
    for edit in edits:
        edit(stock)
    given = stock.as_input()
    return fields | {"id": name if lap == 1 else f"{name}-{lap}", "input": given, "expected": solve(given)}
