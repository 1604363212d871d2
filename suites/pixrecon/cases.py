"""PixRecon's cases: random statements in tiers, and small ones that each test one rule."""

import json
from collections.abc import Callable
from random import Random

from .. import amounts
from .shop import Order, Shop
from .solver import Record, solve

_CASES_PER_TIER = 20
_LONG_STATEMENT_LINES = 200
_TIERS = {"easy": (5, 0.0), "medium": (10, 0.25), "hard": (16, 0.45)}  # orders, and each one's chance of an exception


def _double_payment(shop: Shop, order: Order) -> None:
    shop.pay(order)
    shop.pay(order)


def _orphan(shop: Shop, order: Order) -> None:
    """The right amount from the right payer, with nothing that ties it to the order."""
    shop.pay(order, txid=None, description=shop.random.choice(("", "pix", f"ref. {shop.unlisted_order().id}")))


def _refund(shop: Shop, order: Order) -> None:
    shop.refund(order, shop.pay(order), shop.random.choice((order.cents, order.cents, order.cents // 3)))


# Each adds one or two lines to the statement.
_EXCEPTIONS: dict[str, Callable[[Shop, Order], object]] = {
    "export_duplicate": lambda shop, order: shop.export_twice(shop.pay(order)),
    "double_payment": _double_payment,
    "underpayment": lambda shop, order: shop.pay(order, order.cents - shop.random.choice((1, 10, 100, 1000))),
    "late_payment": lambda shop, order: shop.pay(order, late_by=shop.random.randrange(1, 7200)),
    "refund": _refund,
    "orphan": _orphan,
    "missing_txid": lambda shop, order: shop.pay(order, txid=None, description=f"ref. compra {order.id}"),
    "utc_time": lambda shop, order: shop.pay(order, utc=True),
    "brazilian_amount": lambda shop, order: shop.pay(
        order, amount=shop.random.choice(("R$ ", "")) + amounts.brazilian(order.cents)
    ),
}


def _last_instalment_late(shop: Shop, order: Order) -> None:
    shop.pay(order, 1000)
    shop.pay(order, order.cents - 1000, late_by=600)


def _refund_in_two_parts(shop: Shop, order: Order) -> None:
    payment = shop.pay(order)
    shop.refund(order, payment, 700)
    shop.refund(order, payment, order.cents - 700)


def _second_payment_returned(shop: Shop, order: Order) -> None:
    shop.pay(order)
    shop.refund(order, shop.pay(order))


def _orphan_returned(shop: Shop, order: Order) -> None:
    shop.refund(order, shop.pay(order, txid=None))


def _txid_over_description(shop: Shop, order: Order) -> None:
    shop.pay(order, description=f"ref. compra {shop.order(order.cents).id}")


# Small cases that each turn on one rule: the exceptions that it is tagged with, and what happens to its order.
_TARGETED: dict[str, tuple[str, Callable[[Shop, Order], object]]] = {
    "on-the-deadline": ("", lambda shop, order: shop.pay(order, late_by=0)),
    "a-second-over": ("late_payment", lambda shop, order: shop.pay(order, late_by=1)),
    "utc-looks-late": ("utc_time", lambda shop, order: shop.pay(order, late_by=-1, utc=True)),
    "last-instalment-counts": ("late_payment", _last_instalment_late),
    "short-outranks-late": ("underpayment late_payment", lambda shop, order: shop.pay(order, 1200, late_by=90)),
    "a-cent-over": (
        "brazilian_amount",
        lambda shop, order: shop.pay(order, amount=f"R$ {amounts.brazilian(order.cents + 1)}"),
    ),
    "repeated-line": ("export_duplicate", lambda shop, order: shop.export_twice(shop.pay(order))),
    "refunds-add-up": ("refund", _refund_in_two_parts),
    "part-refunded": ("refund", lambda shop, order: shop.refund(order, shop.pay(order), 500)),
    "gross-counts": ("double_payment refund", _second_payment_returned),
    "refund-is-no-orphan": ("orphan refund", _orphan_returned),
    "txid-outranks-description": ("", _txid_over_description),
    "id-in-description": (
        "missing_txid",
        lambda shop, order: shop.pay(order, txid=None, description=f"segue o pix da {order.id}, obrigado"),
    ),
}


def generate(seed: int, size: int | None = None, long_statements: bool = False) -> list[Record]:
    tiers = [*_TIERS, "long"] if long_statements else [*_TIERS]
    usual_size = _CASES_PER_TIER * len(tiers) + len(_TARGETED)
    size = size or usual_size
    rules = list(_TARGETED)[: size * len(_TARGETED) // usual_size]
    shares = {tier: len(range(turn, size - len(rules), len(tiers))) for turn, tier in enumerate(tiers)}
    drawn = [_random_case(seed, tier, number + 1) for tier, share in shares.items() for number in range(share)]
    return drawn + [_targeted_case(seed, rule) for rule in rules]


def _random_case(seed: int, tier: str, number: int) -> Record:
    shop = Shop(Random(f"{seed}/{tier}/{number}"))
    if tier == "long":
        tags = []
        while (room := _LONG_STATEMENT_LINES - len(shop.statement)) > 0:
            tags += _add_order(shop, _TIERS["hard"][1] if room > 1 else 0)
    else:
        orders, chance = _TIERS[tier]
        tags = [tag for _ in range(orders) for tag in _add_order(shop, chance)]
    return _case(f"{tier}-{number:03}", tier, tags, shop)


def _add_order(shop: Shop, chance: float) -> list[str]:
    order = shop.order()
    if shop.random.random() >= chance:
        shop.pay(order)
        return []
    exception = shop.random.choice(list(_EXCEPTIONS))
    _EXCEPTIONS[exception](shop, order)
    return [exception]


def _targeted_case(seed: int, rule: str) -> Record:
    shop = Shop(Random(f"{seed}/{rule}"))
    tags, build = _TARGETED[rule]
    build(shop, shop.order())
    return _case(f"rule-{rule}", "targeted", tags.split(), shop)


def _case(case_id: str, tier: str, tags: list[str], shop: Shop) -> Record:
    return {
        "id": case_id,
        "tier": tier,
        "exceptions": sorted(set(tags)) or ["none"],
        # JSON in strings, as in the published case files, so that one prompt serves both.
        "orders_json": json.dumps(shop.orders, ensure_ascii=False),
        "statement_json": json.dumps(shop.statement, ensure_ascii=False),
        "expected": solve(shop.orders, shop.statement),
    }
