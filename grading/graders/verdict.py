"""Reads a judge's score or word from the last top-level JSON object of its reply. In any doubt there is none."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import json_repair

from ..base import CannotGrade

_QUOTE = "[\"'“”‘’]"
_KEY = rf"(?:{_QUOTE}[^\n{{}}:]{{1,80}}{_QUOTE}|[^\W\d]\w{{0,80}})\s*:"
_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
_OPENS = re.compile(rf'\{{\s*(?://.{{0,200}}+\n\s*)?(?:"|{_KEY})')
_BRACE = re.compile(r"(?<!\\)[{}]")
_SCORE_KEY = re.compile(rf"(?i)(?:{_QUOTE}score{_QUOTE}|(?<=[{{,\n])[ \t]*score)\s*:")
_PLAIN_VALUE = re.compile(
    rf"\s*{_QUOTE}?({_NUMBER}){_QUOTE}?\s*(?:,\s*)?(?:(?://|#).*\s*|/\*.*?\*/[\s,]*)?(?:\}}|{_KEY})"
)
_VERDICT_KEY = re.compile(rf"(?i)\b(?:score|reason){_QUOTE}?\s*:")
_BEFORE_A_VALUE = re.compile(rf"(?:[\[,]|{_QUOTE}\s*:)\s*\Z")
_STATED_SCORE = re.compile(rf"(?i)(?:score|rating|grade|verdict)\b[^\d.]{{0,30}}?({_NUMBER})|score{_QUOTE}\s*:")
_SHOWN_SCORE = re.compile(rf"(?i)score\W{{0,3}}[:=][^\w.-]{{0,9}}({_NUMBER})")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])")
_HEADING = re.compile(
    r"(?m)^[ \t]*(?:(?:[-*•]|\d+[.)])\s[^\n{}]{0,60}?|#+ [^\n{}]{1,60}|[^\n{}.,:]{1,40}:\**)\s*(?:```\w*\s*)?\Z"
)
_OF_THE_WHOLE = re.compile(
    r"(?i)draft|initial|first|final|overall|total|verdict|reflect|revis|corrected|correction|actually"
)
_OMISSION = re.compile(r"\.\.\.|…")
_STRAIGHT = str.maketrans("‘’", "''")
_QUOTED_SCORE = re.compile(rf"(?i)(?<={_QUOTE})score(?={_QUOTE}\s*:)")
_FIRST = 7001  # a number that a judge is unlikely to write for another reason
_MOST_PASSED_OVER = 50  # objects that are quoted, or never close
_UNREADABLE = 'the judge\'s reply does not end with a readable {"reason": …, "score": N}'


class _Object(NamedTuple):
    start: int
    end: int
    fields: dict[str, Any]  # with keys in lower case; empty if it cannot be read with certainty


def read_verdict(reply: str, shown: str) -> tuple[float, str]:
    """The score and the reason. What the judge quotes from the text that it was `shown` is no verdict."""
    found, unclosed = _top_level_objects(reply)
    quoted: list[_Object] = []
    while found and _is_quoted(found[-1], reply, shown):
        quoted.insert(0, found.pop())
        if len(quoted) > _MOST_PASSED_OVER:
            raise CannotGrade(_UNREADABLE)
    if quoted and not found:
        raise CannotGrade("the judge only repeated a verdict that stands in what it was shown")
    if not found or "score" not in found[-1].fields:
        raise CannotGrade(_UNREADABLE)
    *earlier, last = found
    if (score := _number(last.fields["score"])) is None:
        raise CannotGrade(f"the judge's score is not a number: {json.dumps(last.fields['score']):.60}")
    if _may_be_nested(last, reply, unclosed) or not _is_last_word(score, last, quoted, reply):
        raise CannotGrade(_UNREADABLE)
    if earlier and _are_criteria(earlier[-1], last, reply):
        raise CannotGrade("the judge gave a score for each criterion, and none for the whole")
    reason = last.fields.get("reason")
    return score, reason if isinstance(reason, str) else ""


def read_word(reply: str, shown: str, key: str, words: Sequence[str]) -> tuple[str, str]:
    """One of the `words`, which go from worst to best, and the reason.

    Each is read as its number in the list, so that one reader tells every verdict from a quotation or a draft.
    """
    choices = "|".join(f"(?P<w{n}>{re.escape(word)})" for n, word in sorted(enumerate(words), key=lambda w: -len(w[1])))
    said = re.compile(
        rf"(?i)(?<!\w){key}(?P<colon>\\*{_QUOTE}?\**\s*:\**\s*)(?:\\*{_QUOTE}(?:{choices})\\*{_QUOTE}(?!\s*\|)"
        rf"|(?:{choices.replace('(?P<w', '(?P<v')})(?=\**[ \t]*(?:[,.}}\n]|\Z)))"
    )

    def numbered(text: str) -> str:
        return said.sub(
            lambda m: f"score{m['colon']}{_FIRST + int((m.lastgroup or '')[1:])}", _QUOTED_SCORE.sub("points", text)
        )

    unreadable = (
        f'the judge\'s reply does not end with a readable {{"reason": …, "{key}": …}}, with one of {", ".join(words)}'
    )
    try:
        number, reason = read_verdict(numbered(reply), numbered(shown))
    except CannotGrade as error:
        raise CannotGrade(unreadable if "score" in str(error) else str(error)) from None
    if not (number.is_integer() and 0 <= number - _FIRST < len(words)):
        raise CannotGrade(unreadable)
    for n, word in enumerate(words):
        reason = re.sub(rf"score(\W*){_FIRST + n}", lambda m, word=word: f"{key}{m[1]}{word}", reason)
    return words[int(number) - _FIRST], reason


def _number(value: Any) -> float | None:
    with suppress(ValueError, OverflowError):
        if type(value) in (int, float, str) and math.isfinite(float(value)):
            return float(value)
    return None


def _fields(pairs: Any) -> dict[str, Any]:
    """Two different scores are none."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key.lower() == "score" and "score" in fields and fields["score"] != value:
            return {}
        fields[key.lower()] = value
    return fields


_decode = json.JSONDecoder(strict=False, object_pairs_hook=_fields).raw_decode  # models put raw line breaks in strings


def _top_level_objects(text: str) -> tuple[list[_Object], list[int]]:
    """With the start of each object that never closes."""
    found, unclosed, ends, position = [], [], _brace_ends(text), 0
    while opening := _OPENS.search(text, position):
        start = opening.start()
        try:
            fields, position = _decode(text, start)
        except (ValueError, RecursionError):
            if start not in ends:
                unclosed.append(start)
                if len(unclosed) > _MOST_PASSED_OVER:
                    raise CannotGrade(_UNREADABLE) from None
                position = start + 1
                continue
            fields, position = _repaired(text[start : ends[start]]), ends[start]
        found.append(_Object(start, position, fields))
    return found, unclosed


def _brace_ends(text: str) -> dict[int, int]:
    """By where each opens. Quotes are not heeded, since it is mostly they that are broken."""
    ends, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            ends[opened.pop()] = brace.end()
    return ends


def _repaired(text: str) -> dict[str, Any]:
    """A repair is a guess. It is believed only if its score is the one plain number at the object's own level."""
    inner = [range(start, end) for start, end in _brace_ends(text).items() if start]
    keys = [key for key in _SCORE_KEY.finditer(text) if not any(key.start() in each for each in inner)]
    if len(keys) == 1 and (written := _PLAIN_VALUE.match(text, keys[0].end())):
        with suppress(ValueError, RecursionError):
            value = json_repair.loads(text.translate(_STRAIGHT))
            fields = _fields(value.items()) if isinstance(value, dict) else {}
            if _number(fields.get("score")) == float(written[1]):
                return fields
    return {}


def _is_quoted(found: _Object, reply: str, shown: str) -> bool:
    """Whole or in part: its score stands in what was shown, and it has no reason of its own."""
    if (score := _number(found.fields.get("score"))) is None:
        return "".join(reply[found.start : found.end].split()) in "".join(shown.split())
    if all(float(each) != score for each in _SHOWN_SCORE.findall(shown)):
        return False
    texts = [value for key, value in found.fields.items() if key != "score" and isinstance(value, str)]
    reason, letters = found.fields.get("reason"), _letters(shown)
    said = reason if isinstance(reason, str) else "…".join(texts)
    return all(_letters(part) in letters for part in _OMISSION.split(said))


def _letters(text: str) -> str:
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", text)
    return "".join(filter(str.isalnum, unescaped)).casefold()


def _may_be_nested(last: _Object, reply: str, unclosed: list[int]) -> bool:
    """An object that never closes is passed over only as something else that the judge cites, such as broken code."""
    if not unclosed:
        return False
    before = reply[unclosed[0] : last.start]
    return unclosed[-1] > last.start or bool(_VERDICT_KEY.search(before) or _BEFORE_A_VALUE.search(before))


def _is_last_word(score: float, last: _Object, quoted: list[_Object], reply: str) -> bool:
    """Whether nothing after it closes something around it, begins another object, or gives another score."""
    # A lower verdict that looks quoted may be the judge's own correction.
    if any((other := _number(each.fields.get("score"))) is not None and other < score for each in quoted):
        return False
    ends, starts = [each.end for each in (last, *quoted)], [*(each.start for each in quoted), len(reply)]
    before = reply[: last.start].rstrip()
    after = " ".join(reply[end:start] for end, start in zip(ends, starts, strict=True)).lstrip()
    if before[-1:] + after[:1] in ("[]", "{}"):  # around it alone
        after = after[1:]
    is_balanced = 2 * len(_brace_ends(after)) == len(_BRACE.findall(after)) and after.count("]") <= after.count("[")
    return is_balanced and all(each and float(each) == score for each in _STATED_SCORE.findall(after))


def _are_criteria(previous: _Object, last: _Object, reply: str) -> bool:
    """Items of a list, or objects that their headings or a field tell apart. Otherwise the earlier is a draft."""
    if "score" not in previous.fields:
        return False
    labels = (last.fields.keys() & previous.fields.keys()) - {"score", "reason"}
    is_labelled = any(isinstance(last.fields[key], str) and last.fields[key] != previous.fields[key] for key in labels)
    headings = [_HEADING.search(reply, max(0, each.start - 200), each.start) for each in (previous, last)]
    is_listed = all(each and not _OF_THE_WHOLE.search(each[0]) for each in headings)
    return is_labelled or is_listed or reply[previous.end : last.start].strip() == ","
