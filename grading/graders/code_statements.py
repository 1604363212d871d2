"""A block of Python as its top-level statements, each with the names that it binds and uses."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
FUNCTIONS = (*DEFINITIONS, ast.Lambda)
_SCOPES = (*FUNCTIONS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    text: str  # with the comments above it
    binds: set[str]
    uses: set[str]  # global names, and `.name` for each attribute
    calls: set[str]

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITIONS) or isinstance(getattr(self.node, "value", None), ast.Lambda)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, IMPORTS)


def statements(text: str, nodes: list[ast.stmt]) -> list[Statement]:
    """Those that share a line count as one."""
    lines, found, done = text.split("\n"), list[Statement](), 0
    for node in nodes:
        inside = list(ast.walk(node))
        uses = used_names(node) | {f".{each.attr}" for each in inside if isinstance(each, ast.Attribute)}
        calls = {each.func.id for each in inside if isinstance(each, ast.Call) and isinstance(each.func, ast.Name)}
        own, binds = lines[done : node.end_lineno], bound_names(node)
        if node.lineno <= done:
            last = found.pop()
            own, binds, uses, calls = [last.text, *own], binds | last.binds, uses | last.uses, calls | last.calls
        found.append(Statement(node, "\n".join(own), binds, uses, calls & uses))
        done = node.end_lineno or done
    return found


def in_scope(roots: Iterable[ast.AST], scopes: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    nodes = list(roots)
    while nodes:
        yield (node := nodes.pop())
        if not isinstance(node, scopes):
            nodes += ast.iter_child_nodes(node)


def bound_names(*roots: ast.AST) -> set[str]:
    names = set()
    for node in in_scope(roots):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
    return names


def used_names(root: ast.AST) -> set[str]:
    """Those that no function inside it has for its own."""
    names, nodes = set(), [(root, frozenset[str]())]
    while nodes:
        node, local = nodes.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in local:
            names.add(node.id)
        elif isinstance(node, _SCOPES) and not isinstance(node, ast.ClassDef):
            local = local | bound_names(*children)
        nodes += ((child, local) for child in children)
    return names


def bound_by(found: Iterable[Statement]) -> set[str]:
    return {name for each in found for name in each.binds}


def reached_from(names: set[str], found: list[Statement]) -> set[str]:
    """These names, and all that their values depend on."""
    while more := {name for each in found if each.binds & names for name in each.uses} - names:
        names = names | more
    return names


def leading_to(names: set[str], found: list[Statement]) -> set[str]:
    """These names, and all whose values depend on them."""
    while more := bound_by(each for each in found if each.uses & names) - names:
        names = names | more
    return names
