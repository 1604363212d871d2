"""A seeded choice of rows in one pass. A row's rank rests on its id alone, so a larger choice holds a smaller."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import Any, TypeVar

from ...common import exact_json
from .chosen_rows import Chosen
from .field_roles import find_field

T = TypeVar("T")


def group_of(chosen: Chosen, per: str | None) -> str:
    name = per and find_field(chosen.row, per)
    return exact_json.as_text(chosen.row[name]) if name else ""


def first_ranked(
    rows: Iterable[Chosen], most: int, seed: int, group: Callable[[Chosen], str], kept: Callable[[Chosen], T]
) -> dict[str, list[tuple[int, T]]]:
    """For each group, what is `kept` of its first rows by rank, each with its position among all the rows."""
    heaps: defaultdict[str, list[tuple[int, int, Any]]] = defaultdict(list)
    for position, chosen in enumerate(rows):
        rank = int.from_bytes(blake2b(exact_json.encode_text(f"{seed} {chosen.id}"), digest_size=8).digest())
        heap = heaps[group(chosen)]
        (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, (-rank, position, kept(chosen)))
    return {name: [each[1:] for each in sorted(heap, reverse=True)] for name, heap in heaps.items()}
