"""The quantity that a text gives as its answer. A bound, a range or a hedge gives none."""

import re
from decimal import Decimal
from itertools import pairwise

from ..base import InvalidAnswer
from .asides import without_asides
from .final_number import final_numeral, is_prose, key_numeral, unhedged
from .markup import BOX_CLOSES, BOX_OPENS
from .numerals import Numeral, Value, notation_of, numeral_pattern, plain_text
from .quantities import Quantity, measured, quantity_of, rounded_like, shifted
from .wording import ANSWER, LINK, OR, WORD_CHARACTER, any_of

_SPACED_GROUPS = re.compile(rf"(?<![{WORD_CHARACTER}^/])(?<!\d[.,])[1-9]\d{{0,2}}(?: \d{{3}}){{1,9}}(?![\d/]|,\d{{3}})")
_LOSS = re.compile(r"([$€£])\((\d[\d,.]{0,30})\)(?!\$)")  # as accounts write it
_OPENS = rf"[ *_$€£¥₹{BOX_OPENS}]{{0,4}}"
_CLOSES = rf"[*_${BOX_CLOSES}]{{0,3}}"

_BOUND_WORDS = any_of(
    "(?:more|less|[a-z]{2,9}er) than(?: or equal to)?, at (?:least|most), nearly, almost, anything but, above,"
    "below, under, (?<!left )over, exceeds?, exceeding, in excess of, upwards of, a (?:min|max)imum of,"
    "mehr als, weniger als, mindestens,"
    "höchstens, bis zu, (?:plus|moins) de, au (?:moins|plus), (?:más|mais|menos) de, (?:al|pelo) menos, almeno,"
    "(?:più|meno) di, более, менее, больше, меньше",
    "[大小多少高低][于於] 超[过過] 至少 至多 不到 不足",
)
# Not an arrow, a calculator's note, the end of a tag, or the mark of a quotation.
_BOUND_SIGN = r"[≤≥⩽⩾≠＜＞]|(?<!<)<=?|>=|!=|\\(?:[lg]eq?(?:slant)?|[lg]t|neq?)|(?<![-=>–—\n])>|\n>(?! )"
_bound_before = re.compile(
    rf"(?:{_BOUND_WORDS}|{_BOUND_SIGN}|(?P<up_to>\b[Uu]p to))(?: about| approximately)?{_OPENS}\Z"
).search
_DECLARED_BOUND = re.compile(rf"{ANSWER}{LINK} ?(?:{_BOUND_WORDS}|[<≤≥]){_OPENS}(\d+(?:[.,]\d+)*)")
_TAG = re.compile(r"</?[A-Za-z]{1,12}>")
_makes_a_total = re.compile(r"\b(?:add|sum|round|total|mak|made|com|came|count|go|went|br)\w* (?:\w+ )?\Z", re.I).search
_bound_after = re.compile(
    rf"{_CLOSES}(?:\+(?! ?[\w($])| ?[<>≤≥]=? ?[a-z]\b(?!>)"
    rf"|(?: [a-z]{{2,12}})?{_CLOSES} (?:or (?:more|less|fewer|greater|higher|lower|above|below|over|under"
    r"|older|younger|longer|shorter|larger|smaller|later|earlier)"
    r"|(?:and (?:above|up|over)|at (?:least|most)|max|maximum|minimum|tops)(?! ?\w))\b"
    r"| ?[^\W\d]?(?:以上|以下|未満|이상|이하))"
).match
# "She must sell at least \boxed{13}" answers a question for the least.
_boxes_an_extreme = re.compile(rf"(?:at (?:least|most)|imum of|up to)[ *$]{{0,4}}{BOX_OPENS}[ $€£]{{0,2}}\Z").search
_operator_before = re.compile(rf"(?:±|\\pm|\+/-|\b(?:half|root) of){_OPENS}\Z").search
_operator_after = re.compile(rf"{_CLOSES} (?:and a (?:half|third|quarter)\b|(?:squared|cubed|factorial)(?! ?\w))").match
_JOINT = re.compile(
    rf"{_CLOSES}(?P<noun> [^\W\d]{{2,15}})??(?:,? ?\(?(?P<or>{OR})(?: maybe| perhaps| possibly| about| approximately)?"
    rf"| ?(?:(?P<to>{any_of('to, through, bis, à, até, до', '到 至 から')})|(?P<dash>[-–—〜～])"
    rf"|(?P<and>{any_of('and, und, et, y, e')})))"
    rf"{_OPENS}"
)
_is_between = re.compile(rf"{any_of('between, zwischen, entre, tra')}{_OPENS}\Z").search
_is_a_change = re.compile(
    r"\b(?:round|add|(?:in|de)creas|r[io]se|rais|gr[eo]w|f[ae]ll|drop|declin|reduc|chang|went|improv|jump|climb)"
    r"[^.\n]*\Z",
    re.IGNORECASE,
).search


class QuantityReader:
    """Each of its readings raises InvalidAnswer."""

    def __init__(self, locale: str) -> None:
        self._pattern = numeral_pattern(*notation_of(locale))

    def answered(self, text: str, may_ask_for_a_year: bool = False) -> Quantity:
        text = _plain(text)
        numerals = without_asides(self._numerals(text), may_ask_for_a_year)
        chosen = final_numeral(text, numerals)
        if _is_declared_as_a_bound(chosen):
            raise InvalidAnswer("only a bound")
        return _definite(numerals, chosen)

    def expected(self, text: str) -> Quantity:
        text = _plain(text)
        numerals = self._numerals(text)
        if is_prose(text):  # a worked solution may well end in "at least 5 buses"
            numerals = without_asides(numerals, may_ask_for_a_year=True)
        return _definite(numerals, key_numeral(text, numerals), may_be_a_bound=is_prose(text))

    def bare_number(self, text: str, is_key: bool = False) -> Value:
        """As version 2 of the rules reads it."""
        numerals = self._numerals(text := plain_text(text))
        return unhedged(numerals, (key_numeral if is_key else final_numeral)(text, numerals))

    def _numerals(self, text: str) -> list[Numeral]:
        return [Numeral(text, found) for found in self._pattern.finditer(text) if not found["skipped"]]


def _plain(text: str) -> str:
    text = plain_text(re.sub(r"(?<=[\d%]) ?~ ?(?=\d)", "–", _LOSS.sub(r"-\1\2", text)))
    text = re.sub(r"百分之([\d.]{1,30})", r"\1%", text)
    return _SPACED_GROUPS.sub(lambda found: found[0].replace(" ", "\u2009"), text)


def _definite(numerals: list[Numeral], chosen: Numeral, may_be_a_bound: bool = False) -> Quantity:
    at = numerals.index(chosen)
    first = last = at
    while first > max(0, at - 4) and _continues(numerals[first - 1], numerals[first]):
        first -= 1
    while last < min(len(numerals) - 1, at + 4) and _continues(numerals[last], numerals[last + 1]):
        last += 1
    quantity = quantity_of(chosen) if first == last else _total(numerals[first : last + 1])
    if not may_be_a_bound and _is_a_bound(numerals[first], quantity.end):
        raise InvalidAnswer("only a bound")
    if _operator_before(_before(numerals[first], 20)) or _operator_after(chosen.text, numerals[last].match.end()):
        raise InvalidAnswer("not one number")
    for pair in pairwise(numerals[max(0, first - 1) : last + 2]):
        _refuse_two_values(*pair)
    return quantity


def _continues(first: Numeral, second: Numeral) -> bool:
    """As in "3 million 200 thousand" and 1亿2000万."""
    larger, smaller = measured(first), measured(second)
    is_next = first.text[larger.end : second.match.start()] in ("", " ") and not second.match["minus"]
    return is_next and larger.is_scale_certain and larger.scale > smaller.scale >= 0


def _total(parts: list[Numeral]) -> Quantity:
    if not all(each.match[0].isdecimal() and len(each.match[0]) < 5 for each in parts):
        raise InvalidAnswer("not one number")
    total = sum(int(each.match[0]) * 10 ** measured(each).scale for each in parts)
    return measured(parts[-1])._replace(value=Decimal(total), scale=0)


def _before(numeral: Numeral, length: int) -> str:
    start = numeral.match.start()
    return ("\n" if start <= length else "") + numeral.text[max(0, start - length) : start]


def _is_a_bound(numeral: Numeral, end: int) -> bool:
    before = _TAG.sub("", _before(numeral, 60))
    if (bound := _bound_before(before)) and (not _boxes_an_extreme(before) or re.search(ANSWER, before[-30:])):
        return not (bound["up_to"] and _makes_a_total(before[: bound.start()]))
    return _bound_after(numeral.text, end) is not None


def _is_declared_as_a_bound(numeral: Numeral) -> bool:
    """As in "The answer is over 74, since 70 + 4 = 74", where only the working ends in the bare number."""
    declared = _DECLARED_BOUND.findall(numeral.text, max(0, numeral.match.start() - 300), numeral.match.start())
    return numeral.match[0] in declared and not re.search(f"{ANSWER}{LINK}|{BOX_OPENS}", _before(numeral, 16))


def _refuse_two_values(first: Numeral, second: Numeral) -> None:
    one, other = measured(first), measured(second)
    joint = _JOINT.fullmatch(first.text, one.end, second.match.start())
    if not joint or (joint["noun"] and not first.text.startswith(joint["noun"], other.end)):
        return
    if joint["or"]:
        if not _is_restated(quantity_of(first), quantity_of(second)):
            raise InvalidAnswer("more than one number")
    elif (
        (joint["to"] and not _is_a_change(_before(first, 60)))
        or (joint["and"] and _is_between(_before(first, 20)))
        or (joint["dash"] and (" " not in joint[0] or first.value() < second.value()))
    ):
        raise InvalidAnswer("only a range")


def _is_restated(one: Quantity, other: Quantity) -> bool:
    """Two values are no answer, but "3/4 or 0.75", "0.746 or 75%" and "2 hours or 120 minutes" are one."""
    if one.unit and other.unit and not one.unit.agrees_with(other.unit):
        return one.value != other.value
    if one.scale == other.scale:
        return one.value == other.value
    return any(
        rounded_like(shifted(fine.value, fine.scale - coarse.scale), coarse.value) == coarse.value
        for fine, coarse in ((one, other), (other, one))
    )
