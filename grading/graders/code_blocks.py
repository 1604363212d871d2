"""Finds the code in an answer, leaving out the prose, usage examples and sample output around it."""

import ast
import keyword
import re
import textwrap
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ...common.user_code import parsed
from .code_statements import DEFINITIONS, FUNCTIONS, IMPORTS, in_scope

_OPENING = re.compile(r"(?P<before>[^`~]*)(?P<mark>`{3,}+|~{3,}+)[ \t]*+(?P<label>[\w+#-]*+)[^`]*")
PYTHON = re.compile(r"py(?:thon)?[23]?")
_NOT_SOURCE = ("text", "txt", "plaintext", "output", "console", "pycon", "bash", "sh", "shell", "json")

# Code that has no fence, or whose fence shares a line with other text.
_OPENS = re.compile(r"(?P<before>.*?)(?<!`)(?P<fence>`{3,}+[ \t]*[\w+#-]*+)[ \t]*")
_CLOSES = re.compile(r"(?P<code>[^`]*)(?P<fence>`{3,}+)(?P<after>[ \t]*</.*|\[/.*)|(?P<alone>`{3,}+)(?![\w+#-]*\s*$).*")
_ON_ONE_LINE = re.compile(r"```(?:py(?:thon)?3? +)?((?:def|import|from|print|\w+ ?=)\W[^`\n]*)```")
_TAG = re.compile(
    r"(?im)^[ \t]*(?:<\w+>|\[[A-Z]+\]){1,5}|<(?:code|python)>|(?:</\w+>|\[/\w+\]){1,5}[ \t]*$|</(?:code|python)>"
)
_PROSE = re.compile(
    r"(?:(?=[A-Z][a-z']*,? [a-z])|(?!.*(?:\w\(.*|=.*)[^.:!?]$))"  # a sentence, or else no call or assignment
    r"(?:[-*>] |\*\*|\d+[.)] |[(`\"']*(?P<word>[^\W\d]+)|---|`)"
)
_LABEL = re.compile(r"[A-Z][a-z]+(?::[^=]*|\.?)")  # "Note: fast" and "Done" are Python too
_QUOTED_FENCE = re.compile(r"(?m)^> ```.*(?:\n>.*)+")
_MOST_LINES_OF_PROSE = 200


class Block(NamedTuple):
    label: str
    text: str


def code_of(answer: str) -> str:
    """As rules 1 and 2 read it."""
    text = re.sub(r"\r\n?", "\n", answer)
    blocks = [] if parsed(text) or as_body(text) else list(_blocks_of(text))  # a docstring may hold a fence
    code = likeliest(blocks) if blocks else text
    return (as_body(code) or code).rstrip().lstrip("\n")


def all_blocks(answer: str) -> list[Block]:
    text = re.sub(r"\r\n?", "\n", answer)
    if parsed(text) or as_body(text):  # a docstring may hold a fence
        return [Block("python", text)]
    return list(_blocks_of(_with_plain_fences(text))) or _unfenced_blocks(text) or [Block("", text)]


def _blocks_of(text: str) -> Iterator[Block]:
    lead, _, rest = text.partition("```")
    if not rest.partition("\n")[0].strip() and (as_body(lead) or _defined(lead)):
        yield Block("python", lead)  # the prompt opened the fence that this one closes
        return
    lines = iter(text.split("\n"))
    for line in lines:
        if not (opening := _OPENING.fullmatch(line)):
            continue
        before, mark, label = opening.groups()
        if before.strip() and not label:
            continue
        depth = len(before) - len(before.lstrip(" \t-*0123456789."))
        inside = []
        for each in lines:
            rest = each.rstrip().rstrip(mark[0])
            closes = each.rstrip().endswith(mark) and (rest.strip() or len(rest) < depth + 4)
            inside.append(rest if closes else each)
            if closes:
                break
        margin = min((len(each) - len(each.lstrip()) for each in inside if each.strip()), default=None)
        if margin is not None:
            yield Block(label.lower(), "\n".join(each[min(margin, depth) :] for each in inside).rstrip())


def _with_plain_fences(text: str) -> str:
    text = _QUOTED_FENCE.sub(lambda quote: re.sub(r"(?m)^> ?", "", quote[0]), text)
    lines, is_open = [], False
    for line in _ON_ONE_LINE.sub(r"\n```python\n\1\n```\n", text).split("\n"):
        if "```" not in line:
            pass
        elif is_open and (closing := _CLOSES.fullmatch(line)):
            line, is_open = closing["alone"] or closing["code"] + closing["fence"], False
        elif is_open:
            is_open = not line.rstrip().endswith("```")
        elif opening := _OPENS.fullmatch(line):
            before, fence = opening.groups()
            if re.search(r"[`~]|[:>\]] *$", before):
                line = fence
            is_open = not before.strip() or line == fence or not fence.endswith("`")
        else:
            is_open = line.lstrip().startswith("```")
        lines.append(line)
    return "\n".join(lines)


def _unfenced_blocks(text: str) -> list[Block]:
    """What stands between tags, and between the lines at the margin that are sentences and not Python."""
    blocks = []
    for part in _TAG.split(text)[:_MOST_LINES_OF_PROSE]:
        lines = part.split("\n")
        prose = {at for at, line in enumerate(lines) if _LABEL.fullmatch(line)}
        while len(prose) < _MOST_LINES_OF_PROSE:
            at = _first_error("\n".join("" if at in prose else line for at, line in enumerate(lines)))
            if at is None or not 0 <= at < len(lines) or at in prose or not _is_prose(lines[at]):
                break
            prose.add(at)
        edges = [-1, *sorted(prose), len(lines)]
        blocks += ["\n".join(lines[start + 1 : end]) for start, end in pairwise(edges)]
    return [Block("", each.rstrip().lstrip("\n")) for each in blocks if each.strip()]


def _first_error(source: str) -> int | None:
    """Its line, from 0. The source may start indented, as a body does."""
    lead = "if 1:\n" if re.match(r"\n*[ \t]+\S", source) else "\n"
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.parse(lead + source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return (getattr(error, "lineno", None) or 0) - 2
    return None


def _is_prose(line: str) -> bool:
    found = _PROSE.match(line[:1000].rstrip())
    return found is not None and not keyword.iskeyword(found["word"] or "")


def likeliest(blocks: list[Block]) -> str:
    """By the look of the blocks alone."""
    python = [each.text for each in blocks if PYTHON.fullmatch(each.label)]
    possible = [each.text for each in blocks if PYTHON.fullmatch(each.label) or not each.label]
    kept: list[str] = []
    bound: set[str] = set()
    for text in reversed(possible):
        if _defined(text) or (kept and is_set_up(text)):
            names = _defined(text) | _imported(text)
            if not names or not names <= bound:  # else it is a draft, which later blocks replace
                kept.append(text)
            bound |= names
    if kept:
        return "\n\n".join(reversed(kept))
    source = [each.text for each in blocks if each.label and each.label not in _NOT_SOURCE]
    best = list(filter(as_body, possible)) or python or source or list(filter(parsed, possible)) or possible
    return max(reversed(best or [each.text for each in blocks]), key=len)


def top_level(text: str) -> list[ast.stmt]:
    """The statements, unless it is no module."""
    return tree.body if (tree := parsed(text)) and not returns(tree) else []


def _defined(text: str) -> set[str]:
    """The functions and classes, unless they are only tests or the task's own empty stub."""
    nodes = [each for each in top_level(text) if isinstance(each, DEFINITIONS)]
    filled = [each.name for each in nodes if not is_stub(each)]
    return set() if all(re.match(r"test_|Test[A-Z]", name) for name in filled) else set(filled)


def is_stub(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and all(map(_is_filler, node.body))


def _is_filler(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _imported(text: str) -> set[str]:
    return {name.asname or name.name for each in top_level(text) if isinstance(each, IMPORTS) for name in each.names}


def is_set_up(text: str) -> bool:
    """Only imports and constants."""
    nodes = top_level(text)
    calls = any(isinstance(each, ast.Call) for node in nodes for each in ast.walk(node))
    return bool(nodes) and not calls and all(isinstance(each, (*IMPORTS, ast.Assign)) for each in nodes)


def as_body(text: str) -> str | None:
    """The text as a function's body, if it is one. Trimming an answer takes the indentation off its first line."""
    for body in (text, textwrap.indent(text, "    "), "    " + text.lstrip("\n")):
        tree = parsed(f"def _():\n{body}")
        if tree and any(map(returns, ast.iter_child_nodes(tree.body[0]))):
            return body
    return None


def returns(root: ast.AST) -> bool:
    """Whether it holds a `return` or `yield` outside any function of its own."""
    return any(isinstance(each, ast.Return | ast.Yield | ast.YieldFrom) for each in in_scope([root], FUNCTIONS))
