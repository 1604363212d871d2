"""The `tool_call` grader."""

import re
from collections import Counter
from typing import Any

from ...common import exact_json
from ...config.case import Case
from ..base import Grader, InvalidAnswer, flag
from ..strictjson import canonical, read_expected
from ..types import Answer, Grade

_FORM = 'Write it as {"name": "book", "arguments": {…}}, a list of those, or [] for no call'

# A server leaves a call in the text when it lacks the parser for a model's form.
_WORD = r"(?:tool|function)[_▁ -]?(?:calls?|use|code|request)"
_BAR = "[|｜]"
_ARGUMENTS = r"(?:arguments|parameters|params|args|input|tool_input|action_input)"
_CALL = r"[A-Za-z_][\w.-]{0,80}\((?:\s*\w+\s*=[^\n]{0,2000}?|\{[^\n]{0,2000}?\})?\)"
_CALLS = rf"{_CALL}(?:\s*,\s*[^\n]{{0,2000}}\))?"
_MARKED = re.compile(
    "|".join(
        (
            # A chat template's tag or special token, unless it stands alone in backticks.
            rf"(?<!`)(?:<{_BAR}?(?:[\w｜]{{1,20}}[:_｜])?{_WORD}|\[{_WORD}s?\](?!\()|<{_BAR}(?:python_tag|action_start|START_ACTION))",
            rf"<(?:function|invoke|tool)(?:=|\s+name\s*=|>\s*\S)|```{_WORD}|\bto=functions\.\w|\bfunctools\[|✿FUNCTION✿",
            r"^[ \t]*Action:.*\n\s*Action Input:",
            # JSON that names a function under a key that data would not have.
            rf"""["'](?:{_WORD}|(?:tool|function|recipient)_?name|tool)["']\s*:\s*\[?\s*(?:\{{|["']\w)""",
            r"""["']function["']\s*:\s*\{\s*["']name["']""",
            # Python's syntax: a list of calls on a line of its own, or calls as the whole answer.
            rf"^[ \t]*\[\s*{_CALLS}\s*\][ \t]*$",
            rf"\A\s*+(?:```\w*\n|`)?(?>{_CALL}[ \t;]*(?:\n|(?=`|\Z)))+`{{0,3}}\s*\Z",
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
_NAME = re.compile(r"""["'](?:name|function|action)["']\s*:\s*["']([\w.-]+)["']""")
_HAS_ARGUMENTS = re.compile(rf"""["']{_ARGUMENTS}["']\s*:""")


class ToolCalls(Grader):
    def __init__(self, ordered: bool = False) -> None:
        self.ordered = flag("ordered", ordered)

    def _problem_with_key(self, expected: Any) -> str | None:
        try:
            _calls(expected)
        except InvalidAnswer as error:
            return f"its expected answer is no tool call ({error}). {_FORM}"
        return None

    def grade(self, case: Case, answer: Answer) -> Grade:
        made = calls_made(answer)
        if self.rules >= 3 and _leaves_a_call(answer):
            raise InvalidAnswer("a tool call is left in the text")
        got, expected, extracted = _calls(made), _calls(case.expected), exact_json.dumps(made)
        if got == expected or (not self.ordered and Counter(got) == Counter(expected)):
            return Grade(1.0, extracted=extracted)
        if Counter(got) == Counter(expected):
            reason = "wrong order"
        elif Counter(name for name, _ in got) == Counter(name for name, _ in expected):
            reason = "wrong arguments"
        else:
            reason = "wrong tools" if got else "no tool call"
        return Grade(0.0, reason=reason, extracted=extracted)


def calls_made(answer: Answer) -> list[dict[str, Any]]:
    if not all(isinstance(call["arguments"], dict) for call in answer.tool_calls):
        raise InvalidAnswer("the arguments are not a JSON object")
    return [{"name": call["name"], "arguments": call["arguments"]} for call in answer.tool_calls]


def _leaves_a_call(answer: Answer) -> bool:
    """Beside calls that were made, the text may hold their copies: JSON with the name before the arguments."""
    text = answer.text
    if not answer.tool_calls:
        return bool(_MARKED.search(text) or (_NAME.search(text) and _HAS_ARGUMENTS.search(text)))
    named = (x[1] for x in _NAME.finditer(text) if _HAS_ARGUMENTS.match(text[x.end() :][:99].lstrip(", \r\n\t")))
    return not Counter(named) <= Counter(call["name"] for call in answer.tool_calls)


def _calls(value: Any) -> list[tuple[str, Any]]:
    listed = read_expected(value)
    return [_call(each) for each in (listed if isinstance(listed, list) else [listed])]


def _call(call: Any) -> tuple[str, Any]:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str) or call.keys() - {"name", "arguments"}:
        raise InvalidAnswer("a call has only a name and arguments")
    arguments = read_expected(call.get("arguments", {}))  # as text, when it was copied from an API's reply
    if not isinstance(arguments, dict):
        raise InvalidAnswer("the arguments are not a JSON object")
    return call["name"], canonical(arguments)
