"""The `bfcl` grader: the Berkeley Function Calling Leaderboard's rules for its single-turn Python categories."""

import json
from typing import Any

from ...common import exact_json
from ...config.case import Case
from ..base import Grader
from ..types import Answer, Grade
from .tool_call import calls_made

_TYPES = {"string": str, "any": str, "integer": int, "float": float, "boolean": bool, "dict": dict}
_TYPES |= {"array": list, "tuple": list}
_IGNORED_IN_TEXT = str.maketrans("'", '"', " ,./-_*^")
_MAY_BE_LEFT_OUT = ""

Accepted = dict[str, list[Any]]  # for each argument, the values that will do


class Bfcl(Grader):
    def check_case(self, case: Case) -> str | None:
        if case.expected is None and "irrelevance" in case.id:  # the one category with no key
            return None
        if problem := super().check_case(case):
            return problem
        try:
            calls = _expected_calls(case)
        except (AttributeError, LookupError, TypeError, ValueError):
            calls = None
        if calls is None or not all(isinstance(each, list) for _, accepted in calls for each in accepted.values()):
            return "its expected answer must be [{NAME: {ARGUMENT: [VALUES]}}], with each NAME declared in `function`"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        made = _plain(calls_made(answer))
        reason = _fault(list(made), _expected_calls(case))
        return Grade(float(not reason), reason=reason, extracted=exact_json.dumps(made))


def _plain(value: Any) -> Any:
    """With Python's own floats, since types are compared."""
    return json.loads(exact_json.dumps(value))


def _expected_calls(case: Case) -> list[tuple[dict[str, Any], Accepted]]:
    """Each with its function's declaration."""
    if case.expected is None:
        return []
    functions = _plain(case.fields["function"])
    calls = [(name, dict(accepted)) for call in _plain(case.expected) for name, accepted in call.items()]
    if len(functions) == len(calls) == 1:  # the declaration's name counts, where the key spells it otherwise
        return [(functions[0], calls[0][1])]
    declared = {each["name"]: each for each in reversed(functions)}
    return [(declared[name], accepted) for name, accepted in calls]


def _fault(made: list[dict[str, Any]], expected: list[tuple[dict[str, Any], Accepted]]) -> str:
    """Calls may come in any order. Each expected one takes the first that fits it."""
    if len(made) != len(expected):
        return "no tool call" if not made else "wrong number of calls" if expected else "no call was right"
    for function, accepted in expected:
        named = [call for call in made if call["name"].replace(".", "_") == function["name"].replace(".", "_")]
        faults = [_argument_fault(call["arguments"], function.get("parameters", {}), accepted) for call in named]
        if all(faults):
            return faults[0] if faults else "wrong tools"
        del made[next(n for n, call in enumerate(made) if call is named[faults.index("")])]
    return ""


def _argument_fault(given: dict[str, Any], schema: dict[str, Any], accepted: Accepted) -> str:
    needed = {*schema.get("required", ()), *(name for name in accepted if _MAY_BE_LEFT_OUT not in accepted[name])}
    if needed - given.keys():
        return "missing argument"
    for name, value in given.items():
        if name not in schema.get("properties", ()) or name not in accepted:
            return "unexpected argument"
        declared = schema["properties"][name]
        kind, items = _type_of(declared), _type_of(declared.get("items"))
        if kind is float and type(value) is int and abs(value) < 10**300:
            value = float(value)
        if not _has_type(value, kind, items, accepted[name]):
            return "wrong type"
        if not _is_accepted(value, kind, items, accepted[name]):
            return "wrong value"
    return ""


def _type_of(schema: Any) -> type | None:
    return _TYPES.get(str(schema.get("type"))) if isinstance(schema, dict) else None


def _type_in_key(values: list[Any]) -> type | None:
    """It differs from the declared one where the question gives a variable's name in place of a value."""
    return next((type(each) for each in values if each != _MAY_BE_LEFT_OUT), None)


def _has_type(value: Any, kind: type | None, items: type | None, values: list[Any]) -> bool:
    if type(value) is kind is list and items:
        return any(
            not isinstance(option, list) or all(_has_type(item, items, None, option) for item in value)
            for option in values
        )
    return type(value) in (kind, _type_in_key(values))


def _is_accepted(value: Any, kind: type | None, items: type | None, values: list[Any]) -> bool:
    if _type_in_key(values) not in (None, kind):
        return value in values
    if kind is dict:
        return any(_fits(value, option) for option in values)
    if kind is not list:
        return _loose(value) in map(_loose, values)
    options = [each for each in values if isinstance(each, list | str) and len(each) == len(value)]
    if items is dict:
        return any(all(map(_fits, value, option)) for option in options)
    return any([*map(_loose, value)] == [*map(_loose, option)] for option in options)


def _fits(given: Any, accepted: Any) -> bool:
    """Of a mapping, whose every key has its own list of values."""
    if not (isinstance(given, dict) and isinstance(accepted, dict) and given.keys() <= accepted.keys()):
        return False
    listed = {name: each if isinstance(each, list) else [each] for name, each in accepted.items()}
    return all(
        _loose(given[name]) in map(_loose, values) if name in given else _MAY_BE_LEFT_OUT in values
        for name, values in listed.items()
    )


def _loose(value: Any) -> Any:
    return value.translate(_IGNORED_IN_TEXT).lower() if isinstance(value, str) else value
