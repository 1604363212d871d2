"""Which templates can do no more work than their values are large. Only the others need a helper process."""

from jinja2 import nodes

_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.Const, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.And, nodes.Or, nodes.Not, nodes.Compare, nodes.Operand),
    *(nodes.Slice, nodes.Keyword, nodes.Tuple, nodes.For, nodes.Filter, nodes.Test),
)
_FILTERS = {"default", "d", "fromjson", "tojson", "lower", "upper", "trim", "length", "first", "last", "items"}
_TESTS = {"defined", "undefined", "none", "string", "number", "mapping"}


def is_plain(node: nodes.Node) -> bool:
    if not isinstance(node, _NODES):
        return False
    if isinstance(node, nodes.Test) and node.name not in _TESTS:
        return False
    if isinstance(node, nodes.Filter) and (node.name not in _FILTERS or _escapes_again(node)):
        return False
    if isinstance(node, nodes.For) and not _is_one_pass(node):
        return False
    return all(map(is_plain, node.iter_child_nodes()))


def _escapes_again(node: nodes.Filter) -> bool:
    """Each `tojson` doubles the backslashes of the one before."""
    return node.name == "tojson" and any(each.name == "tojson" for each in node.find_all(nodes.Filter))


def _is_one_pass(loop: nodes.For) -> bool:
    """No loop inside it, and each turn reads only its own item."""
    names = [name for part in loop.iter_child_nodes(exclude=("iter",)) for name in (part, *part.find_all(nodes.Name))]
    names = [name for name in names if isinstance(name, nodes.Name)]
    own = {"loop", *(name.name for name in names if name.ctx != "load")}
    return loop.find(nodes.For) is None and all(name.name in own for name in names)
