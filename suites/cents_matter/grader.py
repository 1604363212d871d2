"""Cents Matter's score: 1 when the status and both amounts are right.

If an edit changes any score, raise `RULES` in grading/registry.py.
"""

from typing import Any

from ...grading.base import InvalidAnswer
from ...grading.strictjson import has_keys
from ...grading.types import Grade, Item
from ..base import SuiteGrader, first_of

_STATUSES = ("ok", "erro", "indeterminado")
_AMOUNTS = ("esperado_centavos", "diferenca_centavos")
_FIELDS = ("status", *_AMOUNTS)


class CentsMatter(SuiteGrader):
    metrics = (*(f"right_{name}" for name in _FIELDS), "inconsistent", "abstentions")

    def check_key(self, key: Any) -> None:
        _check_shape(key)
        if not _is_consistent(key):
            raise InvalidAnswer("inconsistent")

    def compare(self, got: Any, key: Any) -> Grade:
        _check_shape(got)
        right, inconsistent = {name: got[name] == key[name] for name in _FIELDS}, not _is_consistent(got)
        return Grade(
            float(all(right.values())),
            reason=first_of({"inconsistent": inconsistent, **{f"wrong {name}": not right[name] for name in _FIELDS}}),
            metrics=self.measured(*right.values(), inconsistent, got["status"] == "indeterminado"),
            items=[Item(key["status"], got["status"], right)],
        )


def _check_shape(answer: Any) -> None:
    if not has_keys(answer, *_FIELDS):
        raise InvalidAnswer("wrong shape")
    if answer["status"] not in _STATUSES:
        raise InvalidAnswer("unknown status")
    if not all(answer[name] is None or type(answer[name]) is int for name in _AMOUNTS):
        raise InvalidAnswer("amount is not an integer")


def _is_consistent(answer: dict[str, Any]) -> bool:
    expected, difference = (answer[name] for name in _AMOUNTS)
    if answer["status"] == "indeterminado":
        return expected is None and difference is None
    return expected is not None and difference is not None and (difference == 0) == (answer["status"] == "ok")
