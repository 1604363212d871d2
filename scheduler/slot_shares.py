"""Divides the workers' slots between lanes, so that a slow model never takes another's."""

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")


def fair_shares(wants: Mapping[K, int], slots: int) -> dict[K, int]:
    """Equal shares, with what a lane does not want passed on to the others. While there is a slot, none gets 0."""
    shares: dict[K, int] = {}
    remaining = slots
    for served, (lane, want) in enumerate(sorted(wants.items(), key=lambda item: item[1])):
        shares[lane] = min(want, max(remaining // (len(wants) - served), min(1, slots)))
        remaining = max(0, remaining - shares[lane])
    return shares
