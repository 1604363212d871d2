"""Finds a grader type by name: the built-in ones, then the `gridledger.graders` entry points."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from .base import CannotGrade, Grader

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PYTHON = "python"
BUILT_IN = {
    "exact": (".graders.text", "Exact"),
    "contains": (".graders.text", "Contains"),
    "regex": (".graders.text", "Regex"),
    "number": (".graders.number", "Number"),
    "choice": (".graders.choice", "Choice"),
    "json": (".graders.json_answer", "Json"),
}


def grader_class(name: str) -> type[Grader]:
    if name in BUILT_IN:
        module, attribute = BUILT_IN[name]
        return getattr(import_module(module, __package__), attribute)
    entry = next((each for each in _plug_ins() if each.name == name), None)
    if entry is None:
        raise CannotGrade(f"no grader of type {name!r} is installed on this machine. Install its plug-in")
    try:
        loaded = entry.load()
    except Exception as error:
        raise CannotGrade(f"the plug-in {entry.value} does not load ({error!r}). Install it again") from None
    if not (isinstance(loaded, type) and issubclass(loaded, Grader)):
        raise CannotGrade(f"the plug-in {entry.value} must be a subclass of gridledger.grading.base.Grader")
    return loaded


def type_names() -> list[str]:
    return [*BUILT_IN, PYTHON, *sorted({each.name for each in _plug_ins()})]


def _plug_ins() -> "Iterable[EntryPoint]":
    from importlib.metadata import entry_points  # slow to import, and most grids never need it

    return entry_points(group="gridledger.graders")
