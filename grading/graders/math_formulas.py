"""Finds the final formulas of a text. Every version of the rules of `math` reads with this, so keep what it finds.

math-verify's own search for the answer is not used: it reads `3\\sqrt{5}` and `3x+1` as 3, falls back on earlier
working when it cannot parse the answer, and passes plain arithmetic to Python's `eval`.
"""

import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from ..base import InvalidAnswer
from ..reading.wording import ANSWER, LINK, OR, any_of, is_doubted_at

_NAMES = "sqrt|pi|sin|cos|tan|cot|sec|csc|log|ln|exp"
_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": r"\div ", "⁄": "/", "±": r"\pm "}
    | {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "≈": r"\approx ", "∪": r"\cup "}
    | {"°": r"^\circ ", "`": "", "\r": ""}
)
_REWRITES = [
    (re.compile(r"(?<=[\w)])\*\*(?=[\d(]|-\d)"), "^"),
    (re.compile(r"\*\*|</answer>"), ""),
    (re.compile("<answer>"), "\nAnswer: "),
    (re.compile(r"√ ?(\d+(?:\.\d+)?|[a-z])"), r"\\sqrt{\1}"),
    (re.compile("√"), "sqrt"),
    (re.compile(r"(?<=\d)(?:\\[,!]| )(?=\d{3}(?!\d))"), ""),
    (re.compile(r"(?<=\d)e(?!-[12]\b|\+\d\b)(?=[-+]?\d)"), "E"),  # but 2e-1 and 2e+1 mean Euler's e
    (re.compile(r"(?<![\d.])(\d{1,9}) (\d{1,9}/\d{1,9})"), r"(\1+\2)"),
    (re.compile(r"\\(?:text|math)\w{0,2}\{\([A-E]\) ?\}(?:\\? ){0,2}(?=[-\d\\])"), ""),  # an option's label
    (re.compile(r"(?<![A-Za-z\\])pi(?![A-Za-z])"), r"\\pi"),
]
_BARE = (
    r"(?>(?:\\begin\{(?s:.{1,2000}?)\\end\{\w{1,20}\}|\\(?:text|math|mbox)[a-z]{0,6}\{[^{}]{0,200}\}"
    r"|\\[A-Za-z]++|\\[^\w\n]"
    rf"|(?:{_NAMES})(?![A-Za-z])|(?![aAI] [a-z]{{2}})[A-Za-zα-ω](?![A-Za-zÀ-ɏ'’])"
    # A few letters are variables, not a word, where they touch a digit or an operator.
    r"|(?:(?<=[\d{}^/*+=])|(?<=[-+=] ))(?:[a-z]{2,3}+|[A-Z]{2,3}+)(?![A-Za-z])"
    r"|(?![ckm]m|ft|in)[a-z]{2,3}+(?=[\^/]| ?[+=]| - )"
    r"|\d++|\.(?=\d)|(?<=\d):(?=\d)|(?<![A-Za-z]{2})-|[+*/^_=<>|%,&(){}\[\] ∀-∳∶-⋿]"
    r"|(?<=[\d)n])!(?= ?[-+*/=)}\\]))+)"
)
_PIECE = re.compile(
    r"\$\$(?P<a>[^$]{1,4000}+)\$\$|\\\[(?P<b>(?s:.{1,4000}?))\\\]|\\\((?P<c>.{1,1000}?)\\\)"
    rf"|\$(?P<d>(?>(?:\\\$|[^$\n]){{1,1000}}))\$(?!\d)|(?P<bare>{_BARE})|[A-Za-zÀ-ɏ'’]++(?:\^\{{?\d\}}?)?"
)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:\{(?!\s*\})|(?<= )([^\s${]+))")
_BRACE = re.compile(r"\\.|[{}]")
_DECLARATION = re.compile(rf"{ANSWER}{LINK}|^####(?= ?\S+ ?$)", re.MULTILINE)
_AND_OR = rf"(?:{OR}|{any_of('and, und, et', '和')})"
_GAP = r"(?>(?:[\s$]|\\[()\[\] ,;]|\\q?quad|\\text\{|\})*)"
_joins = re.compile(rf"{_GAP},?{_GAP}{_AND_OR}{_GAP}").fullmatch
_lists = re.compile(rf"{_GAP}(?:,|,?{_GAP}{_AND_OR}){_GAP}(?:[a-z](?:_\d)? ?= ?)?").fullmatch
_is_more_than_a_formula = re.compile(
    r"(?<![\\\w])[A-Za-z][a-z]++(?: [A-Za-z]{2}|:)|\\(?:[(\[]|boxed|fbox)|[$#\n]"
).search
_is_huge = re.compile(r"\dE[-+]?\d{5}").search  # SymPy would write out every digit
_MAX_LENGTH = 1000  # characters


class Formula(NamedTuple):
    start: int
    end: int
    latex: str


def final_formulas(text: str, is_key: bool, widened: Callable[[list[Formula]], list[Formula]] = list) -> list[Formula]:
    """The last box, else the last declared formula, else the last one; with those that "and" or "or" ties to it."""
    if is_key and not _is_huge(text) and not _is_more_than_a_formula(text):
        return [Formula(0, len(text), text)]
    chosen = _run(text, widened(_boxes(text))[::-1], _lists)[::-1]
    if not chosen:
        formulas = widened(_formulas(text))
        chosen = _declared(text, formulas)
        if not chosen:
            chosen = _run(text, formulas[::-1], _joins)[::-1] or _one_word(text)
            if is_key and len(chosen) < len(formulas):
                raise InvalidAnswer("more than one formula")
    if not chosen:
        raise InvalidAnswer("no answer found")
    if sum(len(each.latex) for each in chosen) > _MAX_LENGTH or any(_is_huge(each.latex) for each in chosen):
        raise InvalidAnswer("formula too long")
    return chosen


def _one_word(text: str) -> list[Formula]:
    found = re.search(rf"(?:\A|{ANSWER}{LINK}) ?(?P<word>[A-Za-z]{{1,40}})\.?\Z", text)
    return [Formula(*found.span("word"), found["word"])] if found else []


def as_latex(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda power: f"^{{{power[0]}}}", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", "+", text)
    text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def _boxes(text: str) -> list[Formula]:
    boxes, position = [], 0
    while box := _BOX.search(text, position):
        position, depth = box.end(), 1
        if not box[1]:
            for brace in _BRACE.finditer(text, position):
                depth += {"{": 1, "}": -1}.get(brace[0], 0)
                if not depth:
                    position = brace.end()
                    break
            else:
                raise InvalidAnswer("unreadable formula")
        boxes.append(Formula(box.start(), position, box[1] or text[box.end() : position - 1]))
    return boxes


def _formulas(text: str) -> list[Formula]:
    formulas = []
    for piece in _PIECE.finditer(text):
        if piece.lastgroup == "bare":
            latex = piece[0].lstrip(" ,*)]_").rstrip(" ,([*_-")
            if text.endswith("\n", 0, piece.start()):
                latex = latex.removeprefix("- ")  # a bullet
            if latex.count(")") + latex.count("]") > latex.count("(") + latex.count("["):
                latex = latex.removesuffix(")")  # of a remark that began with words
            if re.search(r"[\d\\]|\w ?[-+*/^=] ?\w", latex):
                start = piece.start() + piece[0].find(latex)
                formulas.append(Formula(start, start + len(latex), latex))
        elif piece.lastgroup:
            formulas.append(Formula(*piece.span(), piece[piece.lastgroup]))
    return [each for each in formulas if not text.endswith((" not ", "n't "), 0, each.start)]


def _declared(text: str, formulas: list[Formula]) -> list[Formula]:
    indexes = {each.start: index for index, each in enumerate(formulas)}
    for found in reversed(list(_DECLARATION.finditer(text))):
        lead = text[found.end() : found.end() + 9]
        starts = range(found.end(), found.end() + len(lead) - len(lead.lstrip(" \n*$€£")) + 1)
        index = next((indexes[each] for each in starts if each in indexes), None)
        if index is not None and not is_doubted_at(text, found.start()):
            return _run(text, formulas[index:], _lists)
    return []


def _run(text: str, formulas: list[Formula], ties: Callable[[str], object]) -> list[Formula]:
    """The first formula, and those after it in the list for as long as the text between them ties them."""
    for count, (one, other) in enumerate(pairwise(formulas), 1):
        if not ties(text[min(one.end, other.end) : max(one.start, other.start)]):
            return formulas[:count]
    return formulas
