"""`aggregate`, as the names that the plan and the reports give its scores."""

from collections.abc import Iterator

from ..formats.yamlfile import KeyPath
from .named_files import NamedFiles
from .schema import GridFile

MACRO, PASS_AT, MAJORITY = "macro:", "pass@", "majority"


def aggregate_names(settings: GridFile, files: NamedFiles) -> dict[str, KeyPath]:
    """Each with where it is asked for."""
    named = dict(_named(settings))
    for name, path in named.items():
        if settings.repeats < (least := answers_needed(name)):
            files.add(path, f"{name} needs {least} or more answers to each case. Set `repeats: {max(least, 5)}`.")
    return named


def answers_needed(name: str) -> int:
    return int(name.removeprefix(PASS_AT)) if name.startswith(PASS_AT) else 2 if name == MAJORITY else 1


def _named(settings: GridFile) -> Iterator[tuple[str, KeyPath]]:
    for index, entry in enumerate(settings.aggregate or ()):
        if isinstance(entry, str):
            names = [MAJORITY]
        else:
            names = [f"{MACRO}{entry.macro}"] * bool(entry.macro) + [f"{PASS_AT}{k}" for k in entry.pass_at or ()]
        yield from ((name, ("aggregate", index)) for name in names)
