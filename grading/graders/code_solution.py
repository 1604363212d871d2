"""Puts an answer's blocks together as its solution: the functions that the tests call, or else a script."""

import ast
import builtins
import re
import textwrap

from ...common.user_code import parsed
from .code_blocks import PYTHON, all_blocks, as_body, is_set_up, is_stub, likeliest, top_level
from .code_statements import (
    DEFINITIONS,
    Statement,
    bound_by,
    bound_names,
    leading_to,
    reached_from,
    statements,
    used_names,
)

Code = list[Statement]

_READS = {"input", "stdin", ".stdin", "open", "fileinput", ".read"}
_WRITES = {"print", "stdout", ".stdout", ".write"}
_RUN_TESTS = {"unittest", "pytest", "doctest"}
_LOOKS_UP_NAMES = {"exec", "eval", "globals", "locals", "getattr"}
_MOST_STATEMENTS = 300  # beyond them an answer only repeats itself, and sorting them out would take long


def names_tested(program: ast.Module, answer_lines: range, is_quoted: bool) -> set[str]:
    """What the program uses after the answer, and has no value of its own for.

    An answer may replace a function that comes before it, unless it is only quoted, to be run as a script.
    """
    tests = [node for node in program.body if node.lineno >= answer_lines.stop]
    before = [node for node in program.body if node.lineno < answer_lines.start]
    before = [node for node in before if is_quoted or not isinstance(node, DEFINITIONS)]
    names = {name for node in tests for name in used_names(node)}
    if names & _LOOKS_UP_NAMES:
        texts = (each.value for node in tests for each in ast.walk(node) if isinstance(each, ast.Constant))
        names |= {name for text in texts if isinstance(text, str) for name in re.findall(r"\b\w+(?=\(|\Z)", text)}
    return names - bound_names(*tests, *before) | names & _RUN_TESTS


def solution_of(answer: str, tested: set[str]) -> str:
    blocks = all_blocks(answer)
    texts = [_dedented(each.text, tested) for each in blocks if not each.label or PYTHON.fullmatch(each.label)]
    codes = [statements(text, top_level(text)) for text in texts]
    code = None
    if sum(map(len, codes)) <= _MOST_STATEMENTS:
        code = _library(texts, codes, tested) or _body(texts, codes, tested) or _script(texts, codes)
    code = code or likeliest(blocks)
    return (as_body(code) or code).rstrip().lstrip("\n")


def _dedented(text: str, tested: set[str]) -> str:
    """Left as it is, an indented function would become a part of the prompt's. A method or a body is meant to."""
    flush = textwrap.dedent(text)
    if flush == text or re.search(r"(?m)^def \w+\(\s*self\b", flush):
        return text
    code = statements(flush, top_level(flush))
    return flush if _provided([each for each in code if each.is_definition], tested) else text


def _provided(code: Code, tested: set[str]) -> set[str]:
    own = (each for each in code if not each.is_import and not is_stub(each.node))
    names = {name for each in own for name in each.binds if each.is_definition or not hasattr(builtins, name)}
    return names & tested - _RUN_TESTS


def _joined(codes: list[Code]) -> str:
    return "\n\n".join("\n".join(each.text for each in code).strip("\n") for code in codes if code)


def _broken_after(last: int, texts: list[str], *signs: str) -> str | None:
    """A later attempt that does not parse is still the final one."""
    whole = (text for text in texts[last + 1 :] if all(re.search(sign, text, re.MULTILINE) for sign in signs))
    return next((text for text in whole if not parsed(textwrap.dedent(text)) and ">>>" not in text), None)


def _library(texts: list[str], codes: list[Code], tested: set[str]) -> str | None:
    latest = {name: at for at, code in enumerate(codes) for name in _provided(code, tested)}
    if not latest:
        return None
    chosen = sorted(set(latest.values()))
    if broken := _broken_after(chosen[-1], texts, rf"^def (?:{'|'.join(latest)})\b", r"^\s+return\b"):
        return broken
    first, own, last = _with_set_up(codes, chosen, tested)
    ordered = [*first, *(codes[at] for at in chosen), *last]
    usage = _usage([each for code in ordered for each in code], set(latest), tested)
    usage |= {each for code in (*first, *last) for each in code if each.is_import and each.binds & own}
    return _joined([[each for each in code if each not in usage] for code in ordered])


def _with_set_up(codes: list[Code], chosen: list[int], roots: set[str]) -> tuple[list[Code], set[str], list[Code]]:
    """The blocks to put before the chosen ones, the names that those define, and the blocks to put after them."""
    kept = [each for at in chosen for each in codes[at]]
    own, added = bound_by(each for each in kept if not each.is_import), set[int]()
    while True:
        needed = reached_from(roots, kept)
        missing = needed - bound_by(kept)
        for at in reversed(range(len(codes))):
            code = codes[at]
            is_correction = at > chosen[-1] and bound_by(_replacements(code)) & needed
            is_preamble = at < chosen[0] and code and all(each.is_import for each in code)
            if at not in (*chosen, *added) and (
                is_preamble or bound_by(code) & missing or is_correction or _is_only_set_up(code)
            ):
                added.add(at)
                kept += code
                break
        else:
            break
    last = [at for at in added if at > chosen[-1] and any((each.binds | each.uses) & own for each in codes[at])]
    return [codes[at] for at in sorted(added - {*last})], own, [codes[at] for at in sorted(last)]


def _replacements(code: Code) -> Code:
    are_constants = is_set_up(_joined([code]))
    own = (each for each in code if not (each.is_import or is_stub(each.node)))
    return [each for each in own if each.is_definition or are_constants]


def _is_only_set_up(code: Code) -> bool:
    """Of the kind that binds no name in sight."""
    is_hidden = [".setrecursionlimit" in each.uses or "*" in each.binds for each in code]
    return any(is_hidden) and all(hidden or each.is_import for each, hidden in zip(code, is_hidden, strict=True))


def _usage(code: Code, provided: set[str], tested: set[str]) -> set[Statement]:
    """The statements that try the functions out, or ask for input, and on which nothing that is tested depends."""
    needed = reached_from(tested, code)
    data = needed & bound_by(each for each in code if not (each.is_definition or each.is_import))
    tried = leading_to(provided | {"input", ".stdin", ".argv"} | _RUN_TESTS - tested, code)
    trying = (each for each in code if each.uses & tried and not each.is_definition)
    return {each for each in trying if not (each.binds & needed or _may_change(each, data, needed))}


def _may_change(statement: Statement, data: set[str], needed: set[str]) -> bool:
    targets = getattr(statement.node, "targets", ())
    if any(used_names(each) & needed for each in targets):
        return True
    is_a_demo = statement.uses & (_READS | _WRITES) or isinstance(statement.node, ast.Assert)
    return not is_a_demo and bool(statement.uses & data - statement.calls)


def _body(texts: list[str], codes: list[Code], tested: set[str]) -> str | None:
    """The rest of the prompt's function, with any block of imports inside it."""
    bodies = [*filter(None, map(as_body, texts))]
    others = [each for code in codes for each in code]
    is_tried_out = any(each.calls & tested.difference(dir(builtins)) for each in others)
    if not bodies or (not is_tried_out and any(each.is_definition and not is_stub(each.node) for each in others)):
        return None
    body = max(reversed(bodies), key=len).lstrip("\n")
    imports = _joined([code for code in codes if all(each.is_import and "*" not in each.binds for each in code)])
    return f"{textwrap.indent(imports, body[: len(body) - len(body.lstrip())])}\n{body}"


def _script(texts: list[str], codes: list[Code]) -> str | None:
    """The last block that reads and prints when it is run, with what it takes from the others."""
    functions = [each for code in codes for each in code if each.is_definition]
    reads, writes = leading_to(_READS, functions), leading_to(_WRITES, functions)
    actions = [[each for each in code if not (each.is_definition or each.is_import)] for code in codes]
    uses = [{name for each in code for name in each.uses} for code in actions]
    printing = [at for at, names in enumerate(uses) if names & writes and not names & {"StringIO", ".StringIO"}]
    if not (candidates := [at for at in printing if uses[at] & reads]):
        return None
    at = candidates[-1]
    if broken := _broken_after(at, texts, r"\b(?:input|stdin)\b", r"\b(?:print|stdout)\b"):
        return broken
    first, _, last = _with_set_up(codes, [at], uses[at])
    later = {name: each for code in last for each in _replacements(code) for name in each.binds}
    script = [next((later[name] for name in each.binds if name in later), each) for each in codes[at]]
    rest = [*first, *([each for each in _replacements(code) if each not in script] for code in last)]
    missing = reached_from(uses[at], [each for code in (*rest, script) for each in code]) - bound_by(script)
    set_up = [[each for each in code if each.binds & missing or not each.uses & (reads | writes)] for code in rest]
    return _joined([*set_up, script])
