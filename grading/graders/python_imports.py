"""Finds the files that a Python grader imports from beside it, by reading its imports. Nothing is run."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from .code_blocks import parsed

_SUFFIXES = (*EXTENSION_SUFFIXES, ".py")


def imported_files(path: Path, source: bytes) -> dict[str, bytes]:
    """Their contents by relative path. Only names are followed, so a virtualenv in the folder is never entered."""
    folder, found, unread = path.parent, {path: source}, [path]
    while unread:
        importer = unread.pop()
        for name in _imported_names(found[importer], importer.parent.relative_to(folder).parts):
            for file in _files(folder, name):
                if file not in found:
                    with suppress(OSError):  # then its import fails too
                        found[file] = file.read_bytes()
                        unread.append(file)
    return {file.relative_to(folder).as_posix(): found[file] for file in sorted(found) if file != path}


def _imported_names(source: bytes, package: tuple[str, ...]) -> Iterator[list[str]]:
    for node in ast.walk(tree) if (tree := parsed(source)) else ():
        match node:
            case ast.Import(names):
                yield from (each.name.split(".") for each in names)
            case ast.ImportFrom(module, names, level) if level <= len(package):
                start = package[: len(package) - level + 1] if level else ()
                yield from ([*start, *(module.split(".") if module else ()), each.name] for each in names)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ):
                start = package if name.startswith(".") else ()
                yield [*start, *name.removeprefix(".").split(".")]


def _files(folder: Path, name: list[str]) -> Iterator[Path]:
    """Each package on the way to the module, and the module."""
    if name[0] == "gridledger":  # already loaded, though a clone may lie here
        return
    for part in name:
        if part == "*":  # `__all__` may name any of them
            yield from folder.glob("*.py")
        if not part.isidentifier():
            return
        files = (folder / f"{stem}{suffix}" for stem in (f"{part}/__init__", part) for suffix in _SUFFIXES)
        file = next(filter(Path.is_file, files), None)
        if file:
            yield file
            if file.parent == folder:  # a plain module, which holds no others
                return
        folder /= part
