"""`aggregate`, as the names that the plan and the reports give its scores."""

from ..formats.yamlfile import KeyPath
from .loading import Loading

MACRO, PASS_AT, PASS_ALL, MAJORITY = "macro:", "pass@", "pass^", "majority"
BY_K = {"pass_at": PASS_AT, "pass_all": PASS_ALL}


def aggregate_names(grid: Loading) -> dict[str, KeyPath]:
    """Each with its place in the grid."""
    named: dict[str, KeyPath] = {}
    for index, entry in enumerate(grid.settings.aggregate or ()):
        names = [MAJORITY] if isinstance(entry, str) else []
        names += [f"{prefix}{k}" for key, prefix in BY_K.items() for k in getattr(entry, key, None) or ()]
        if not isinstance(entry, str) and entry.macro:
            names.insert(0, f"{MACRO}{entry.macro}")
        named |= dict.fromkeys(names, ("aggregate", index))
    for name, path in named.items():
        if grid.settings.repeats < (least := answers_needed(name)):
            grid.add(path, f"{name} needs {least} or more answers to each case. Set `repeats: {max(least, 5)}`.")
    return named


def answers_needed(name: str) -> int:
    return int(name[len(PASS_AT) :]) if name.startswith((PASS_AT, PASS_ALL)) else 2 if name == MAJORITY else 1
