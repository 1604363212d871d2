"""A made-up shop whose orders and statement are built up step by step."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from random import Random
from typing import Any

from .. import amounts
from .solver import Record

_BRASILIA = timezone(timedelta(hours=-3))
_FIRST_DAY = datetime(2026, 3, 2, tzinfo=_BRASILIA)
_PAYERS = ("Bia Arruda", "Caio Prates", "Dora Viana", "Enzo Galvão", "Iara Seixas", "Téo Paiva", "Lia Brandão")


@dataclass(frozen=True)
class Order:
    id: str
    cents: int
    created: datetime
    expires: datetime
    payer: str


class Shop:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.orders: list[Record] = []
        self._lines: list[tuple[datetime, Record]] = []
        self._day = _FIRST_DAY + timedelta(days=random.randrange(180))
        self._number = random.randrange(20_000, 80_000)

    @property
    def statement(self) -> list[Record]:
        return [line for _, line in sorted(self._lines, key=lambda timed: timed[0])]

    def order(self, cents: int | None = None) -> Order:
        order = self.unlisted_order()
        order = replace(order, cents=cents or order.cents)
        times = {"created_at": order.created.isoformat(), "expires_at": order.expires.isoformat()}
        self.orders.append({"order_id": order.id, "amount": amounts.plain(order.cents), **times})
        return order

    def unlisted_order(self) -> Order:
        random = self.random
        self._number += random.randint(1, 9)
        created = self._day + timedelta(minutes=random.randrange(7 * 60, 22 * 60))
        expires = created + timedelta(minutes=random.choice((30, 60, 120)))
        return Order(f"VND-{self._number}", random.randrange(1500, 250_000), created, expires, random.choice(_PAYERS))

    def pay(
        self, order: Order, cents: int | None = None, late_by: int | None = None, utc: bool = False, **written: Any
    ) -> Record:
        """`late_by` is in seconds after the order expires; by default the payment is in time."""
        if late_by is None:
            late_by = -self.random.randrange(60, (order.expires - order.created).seconds)
        time = order.expires + timedelta(seconds=late_by)
        return self._add("payment", order, cents or order.cents, time, utc, {"txid": order.id, **written})

    def refund(self, order: Order, payment: Record, cents: int | None = None) -> Record:
        time = order.expires + timedelta(hours=8, seconds=self.random.randrange(86_400))
        written = {"description": "estorno", "refers_to": payment["e2e_id"]}
        return self._add("refund", order, -(cents or order.cents), time, False, written)

    def export_twice(self, line: Record) -> None:
        self._lines.append((datetime.fromisoformat(line["time"]), line))

    def _add(self, kind: str, order: Order, cents: int, time: datetime, utc: bool, written: Record) -> Record:
        line = {
            "e2e_id": f"E{self.random.randrange(10**8):08}{len(self._lines):03}",
            "type": kind,
            "amount": amounts.plain(cents),
            "time": time.astimezone(UTC).isoformat().replace("+00:00", "Z") if utc else time.isoformat(),
            "payer": order.payer,
            "txid": None,
            "description": "",
            **written,
        }
        self._lines.append((time, line))
        return line
