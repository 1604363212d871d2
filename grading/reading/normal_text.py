"""What `normalize` may leave out of a comparison."""

import re
import string
import unicodedata
from collections.abc import Callable, Collection

_ARTICLE = re.compile(r"\b(?:a|an|the)\b", re.IGNORECASE)
_LINE_MARK = re.compile(r"^ {0,3}(?:```\w*$|#{1,6} |> |[-*+] )", re.MULTILINE)
_EMPHASIS = re.compile(r"(?<![0-9A-Za-z])(\*{1,3}|_{1,3}|`|~~)(?=\S)([^\n]{1,500}?)(?<=\S)\1(?![0-9A-Za-z])")
_LINK = re.compile(r"\[([^\[\]\n]{1,500})\]\([^()\s]{1,2000}\)")
# Without these -5 would equal 5, and 1.5 would equal 15.
_PART_OF_A_NUMBER = re.compile(r"((?<![0-9A-Za-z])[-.](?=\d)|(?<=\d)(?:[-./:]|,(?!\d{3}\b))(?=\d))|[^\w\s]|_")
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–—−", "''\"\"-----", "\u200b\u2060\ufeff\u00ad")


def _without_markdown(text: str) -> str:
    text = _LINK.sub(r"\1", _LINE_MARK.sub("", text))
    return _EMPHASIS.sub(r"\2", _EMPHASIS.sub(r"\2", text))


def _without_punctuation(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        is_punctuation = found[0] in string.punctuation or unicodedata.category(found[0]).startswith("P")
        return "" if is_punctuation and not found[1] else found[0]

    return _PART_OF_A_NUMBER.sub(kept, text)


def without_articles(text: str) -> str:
    return _ARTICLE.sub(" ", text)


STEPS: dict[str, Callable[[str], str]] = {  # in the order in which they are taken
    "unicode": lambda text: unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY),
    "markdown": _without_markdown,
    "case": str.casefold,
    "punctuation": _without_punctuation,
    "articles": without_articles,
}


def normalized(text: str, steps: Collection[str]) -> str:
    """A step that would leave nothing is not taken, so the answers "A" and "?" still differ from "the" and "!"."""
    for name, step in STEPS.items():
        if name in steps:
            text = step(text).strip() or text
    return " ".join(text.split())
