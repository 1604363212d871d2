"""Which of a text's numbers is its answer."""

import re

from ..base import InvalidAnswer
from .markup import BOX_CLOSES, BOX_OPENS
from .numerals import Numeral, Value
from .wording import ANSWER, CLAUSE_END, LINK, OR, any_of, is_doubted_at, last_statements

_DECLARATION = re.compile(
    rf"(?P<box>{BOX_OPENS}[^{BOX_OPENS}{BOX_CLOSES}]*{BOX_CLOSES})|{ANSWER}{LINK}|^(?:####|A:)(?= ?\S+ ?$)",
    re.MULTILINE,
)
_LEAD = re.compile(r"[\s*_$€£¥₹≈=]{0,9}(?:[A-Z]{1,3}\$ ?|[a-z] ?= ?)?")
_is_list_marker = re.compile(r"\n\d[.)] ").match
_WORKS_ON = re.compile(rf"[=≈]|{any_of('so, therefore, thus, hence', '所以 因此')}")
_TAKES_BACK = re.compile(any_of("wait, actually, correction, my mistake", "等等 更正"))
_UNIT = re.compile(r"[^\w+×÷*=-]*(?:[^\W\d]+(?:\^\d)?[^\w+×÷*=]*){0,3}")
_is_denied = re.compile(rf"{any_of('not, nicht, pas, isn.t, no es, não é, не', '不是')} ?[$€£¥₹]?\Z").search
_ALTERNATIVE = re.compile(rf"{BOX_CLOSES}?\$?,? ?\(?{OR} ?\$?{BOX_OPENS}?\$?")
_ALGEBRA = re.compile(r"[\\+^√π∞<>≤≥!]|\d[a-dijknpqrtxyz]\b(?<!\d[kdp])|[a-z] ?-")
_WORD = re.compile(r"[^\W\d_]{2,12}")
_MIN_SOLUTION_WORDS = 5


def final_numeral(text: str, numerals: list[Numeral]) -> Numeral:
    """The last boxed or declared number, or else the last one. Raises InvalidAnswer."""
    return _declared(text, numerals) or _last(numerals)


def key_numeral(text: str, numerals: list[Numeral]) -> Numeral:
    """One number, or a worked solution that declares its number or ends in it. Raises InvalidAnswer."""
    declared = _declared(text, numerals)
    if not declared and not _is_whole_key(text, numerals):
        raise InvalidAnswer("not one number")
    return declared or numerals[-1]


def is_prose(text: str) -> bool:
    return len(_WORD.findall(text)) >= _MIN_SOLUTION_WORDS


def _between(numerals: list[Numeral], start: int, end: int) -> list[Numeral]:
    return [each for each in numerals if start <= each.match.start() < end]


def _declared(text: str, numerals: list[Numeral]) -> Numeral | None:
    starts = {each.match.start(): each for each in numerals}
    for found in reversed(last_statements(_DECLARATION, text)):
        if found["box"]:
            if found["box"][1:-1].strip():
                return _boxed(text, numerals, *found.span())
        elif not is_doubted_at(text, found.start()):
            lead = _LEAD.match(text, found.end())
            numeral = lead and starts.get(lead.end())
            if numeral and not _is_list_marker(text, numeral.match.start() - 1):
                return numeral if _is_final(text, numeral.match.end()) else None
            line = text[found.end() : found.end() + 300].partition("\n")[0]
            if found[0].endswith((":", "：")) and re.search(r"\d", line):
                return _in_a_sentence(text, numerals, found.end())
    return None


def _boxed(text: str, numerals: list[Numeral], start: int, end: int) -> Numeral:
    start = max(start, text.rfind("=", start, end), text.rfind("≈", start, end))
    inside = _between(numerals, start, end)
    if len(inside) != 1 or _has_algebra(text[start:end], inside[0]):
        raise InvalidAnswer("not one number")
    return inside[0]


def _is_final(text: str, end: int) -> bool:
    """Whether a declared number is the answer, and not where the working starts."""
    clause = CLAUSE_END.split(text[end : end + 200], maxsplit=1)[0]
    if re.match(r"[-–]\d", clause):
        raise InvalidAnswer("not one number")
    taken_back = _TAKES_BACK.search(text, end)
    if taken_back and re.search(r"\d", text[taken_back.end() :]):
        return False
    return bool(_UNIT.fullmatch(clause[:60])) or not _WORKS_ON.search(text, end)


def _in_a_sentence(text: str, numerals: list[Numeral], start: int) -> Numeral | None:
    """As in "Answer: she has 18.", where a note with other numbers may follow."""
    end = len(text[:start] + text[start:].partition("\n")[0])
    inside = _between(numerals, start, end)
    is_a_note = re.match(r"\s*[*_]?(?:\(|Note\b)", text[end:]) or not _between(numerals, end, len(text))
    return _last(inside) if inside and is_a_note else None


def _last(numerals: list[Numeral]) -> Numeral:
    for numeral in reversed(numerals):
        start = numeral.match.start()
        if not _is_denied(numeral.text[max(0, start - 9) : start]):
            return numeral
    raise InvalidAnswer("no number")


def unhedged(numerals: list[Numeral], chosen: Numeral) -> Value:
    """By version 2 of the rules. Two values are no answer, but "3/4 or 0.75" and "0.75 or 75%" are one."""
    value, at = chosen.value(), numerals.index(chosen)
    for first, second in zip(numerals[max(0, at - 1) : at + 1], numerals[max(1, at) : at + 2], strict=False):
        is_alternative = _ALTERNATIVE.fullmatch(chosen.text, first.match.end(), second.match.start())
        if is_alternative and not chosen.text.startswith("%", second.match.end()) and first.value() != second.value():
            raise InvalidAnswer("more than one number")
    return value


def _has_algebra(around: str, numeral: Numeral) -> bool:
    without_units = re.sub(r"(?<=[^\W\d])\^\{?-?\d\}?", "", around)
    return _ALGEBRA.search(without_units.replace(numeral.match[0], "0", 1)) is not None


def _is_whole_key(text: str, numerals: list[Numeral]) -> bool:
    if not numerals:
        return False
    last = numerals[-1]
    before, after = text[: last.match.start()], text[last.match.end() :]
    if len(numerals) == 1:
        return not _has_algebra(text, last) or is_prose(text)
    is_a_result = re.search(r"(?:[\d)] ?[=≈]|>>|\n)[ $€£]*\Z", before[-20:])
    ends_prose = is_prose(text) and not re.search(r"\d[,-]? ?\Z", before[-4:])
    return bool(is_a_result or ends_prose) and not _has_algebra("0" + after.rstrip("!"), last)
