"""Takes Markdown and LaTeX off an answer, and keeps what they say."""

import re

BOX_OPENS, BOX_CLOSES = "\ue000", "\ue001"

_WRAPPER = r"\\(?:text(?:bf|it|rm|tt|normal)?|math(?:rm|bf|it|sf)|boldsymbol|mbox|emph|underline)"
_BRACE = re.compile(rf"(?P<box>\\(?:boxed|fbox) ?\{{)|(?P<wrapper>{_WRAPPER} ?\{{)|\\[{{}}]|[{{}}]")
_TAGGED = re.compile(r"(<answer>|<\|begin_of_box\|>)|</answer>|<\|end_of_box\|>", re.IGNORECASE)
_SPACE = re.compile(r"\\[ ;:]|\\q?quad\b|~|[ \t]{2,}")
_DECORATION = re.compile(r"\\[()\[\]!]|\\(?:left|right|displaystyle)\b|\*\*|__|[`\"“”\r]")


def unwrapped(text: str) -> str:
    """`\\text{x}` becomes x. The inside of `\\boxed{…}` stands between BOX_OPENS and BOX_CLOSES."""
    closers: list[str] = []

    def replace(brace: re.Match[str]) -> str:
        if brace[0] == "}":
            return closers.pop() if closers else "}"
        if brace[0] in ("\\{", "\\}"):
            return brace[0]
        closers.append(BOX_CLOSES if brace["box"] else "" if brace["wrapper"] else "}")
        return BOX_OPENS if brace["box"] else "" if brace["wrapper"] else "{"

    text = _TAGGED.sub(lambda tag: "\nAnswer: " if tag[1] else "\n", text)
    return _SPACE.sub(" ", _DECORATION.sub("", _BRACE.sub(replace, text))).strip()
