"""PixRecon's score: half a point for each order's status, half for its transfers, and one for the orphan list.

If an edit changes any score, raise `RULES` in grading/registry.py.
"""

from typing import Any

from ...grading.base import InvalidAnswer
from ...grading.strictjson import has_keys, is_text_list
from ...grading.types import Grade, Item
from ..base import SuiteGrader, first_of

STATUSES = ("unpaid", "refunded", "underpaid", "overpaid", "late_paid", "paid")


class PixRecon(SuiteGrader):
    metrics = ("invented_orders", "missing_orders", "wrong_orphan_lists")
    metrics += ("answers_with_invented_orders", "answers_with_missing_orders")

    def check_key(self, key: Any) -> None:
        if problem := _shape_problem(key):
            raise InvalidAnswer(problem)

    def compare(self, got: Any, key: Any) -> Grade:
        """An object of the wrong shape scores 0, but what can be read of it still counts in the tables."""
        if not isinstance(got, dict):
            raise InvalidAnswer("wrong shape")
        orders = _as_object(got.get("orders"))
        items = [_item(order, _as_object(orders.get(order_id))) for order_id, order in key["orders"].items()]
        invented, missing = len(orders.keys() - key["orders"].keys()), len(key["orders"].keys() - orders.keys())
        orphans_right = _same_ids(got.get("orphans"), key["orphans"])
        metrics = self.measured(invented, missing, not orphans_right, invented > 0, missing > 0)
        if problem := _shape_problem(got):
            return Grade(0, valid=False, reason=problem, metrics=metrics, items=items)
        problems = {
            "missing order": missing,
            "invented order": invented,
            "wrong status": not all(item.checks["status"] for item in items),
            "wrong links": not all(item.checks["links"] for item in items),
            "wrong orphans": not orphans_right,
        }
        points = sum(sum(item.checks.values()) for item in items) / 2 + orphans_right
        return Grade(points / (len(items) + 1 + invented), reason=first_of(problems), metrics=metrics, items=items)


def _item(expected: dict[str, Any], got: dict[str, Any]) -> Item:
    status = got.get("status")
    checks = {"status": status == expected["status"], "links": _same_ids(got.get("payments"), expected["payments"])}
    return Item(expected["status"], status if status is None or status in STATUSES else "invalid", checks)


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _same_ids(got: Any, expected: list[str]) -> bool:
    return is_text_list(got) and sorted(got) == sorted(expected)


def _shape_problem(answer: Any) -> str | None:
    if not has_keys(answer, "orders", "orphans") or not isinstance(answer["orders"], dict):
        return "wrong shape"
    orders = answer["orders"].values()
    if not all(has_keys(order, "status", "payments") for order in orders):
        return "wrong shape"
    id_lists = [answer["orphans"], *(order["payments"] for order in orders)]
    if not all(map(is_text_list, id_lists)):
        return "wrong shape"
    if any(order["status"] not in STATUSES for order in orders):
        return "unknown status"
    return "repeated id" if any(len(set(ids)) < len(ids) for ids in id_lists) else None
