"""The sandbox's child: the process in which every grader and tool runs. It leads a process group of its own."""

import fcntl
import json
import marshal
import os
import select
import signal
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from ...common import exact_json
from ...common.thinking import part_thinking
from ...config.case import Case
from ...ledger.states import zero_outcomes
from .. import registry, safe_regex
from ..base import AsksAJudge, CannotGrade, Grader, InvalidAnswer
from ..types import Answer, Grade
from . import messages

_NICENESS = 10
_DRAIN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# On a short answer these can neither hang nor die, so their verdicts may wait and travel together.
_QUICK_TYPES = ("exact", "contains", "number", "choice")
_QUICK_LENGTH = 2000


class _View:
    declaration = b""

    def __init__(self, spec: dict[str, Any]) -> None:
        if spec["rules"] > registry.RULES:
            raise CannotGrade("this view was planned by a newer gridledger. Upgrade, then run `gridledger resume`")
        self.extract: str | None = spec["extract"]
        self.keeps_thinking = spec["thinking"] == "keep" or spec["rules"] == 1
        self.is_ours = registry.is_ours(spec["type"])
        self.scores_zero = zero_outcomes(spec["grade_truncated"])
        self.quick = spec["type"] in _QUICK_TYPES and self.extract is None
        self.grader: Grader
        if spec["type"] == registry.PYTHON:
            from ..graders.python_function import UserFunction

            name = spec["options"]["function"].rpartition(":")[2]
            keywords = spec["options"].get("options", {})
            self.grader = UserFunction(
                Path(spec["code_path"]), name, spec["code_sha256"], spec["code_imports"], keywords
            )
        else:
            self.grader = registry.grader_class(spec["type"], spec["rules"])(**spec["options"])
        if self.extract is not None:
            safe_regex.compiled(self.extract)

    def is_quick(self, _case: bytes, text: str, *_: object) -> bool:
        return self.quick and len(text) <= _QUICK_LENGTH

    def line(self, case: bytes, text: str, truncated: bool, context: bytes | None, judge_said: str | None) -> bytes:
        try:
            return self._grade(Case.from_bytes(case), text, truncated, context, judge_said)
        except BaseException as error:  # a grader may even call sys.exit()
            return messages.error_line(_explain(error, "the grader raised"))

    def _grade(self, case: Case, text: str, truncated: bool, context: bytes | None, judge_said: str | None) -> bytes:
        try:
            if truncated and "truncated" in self.scores_zero:
                raise InvalidAnswer("truncated")
            if problem := self.grader.check_case(case):
                raise CannotGrade(f"case {case.id} cannot be graded: {problem}")
            answer = self._answer(text, truncated, exact_json.loads(context) if context else {})
            if not isinstance(self.grader, AsksAJudge):
                return messages.grade_line(self.grader.grade(case, answer), answer.text)
            if judge_said is None:
                return messages.plain_line(exact_json.dump_bytes(self.grader.prompt(case, answer)))
            return messages.grade_line(self.grader.read(answer, judge_said))
        except InvalidAnswer as error:
            return messages.grade_line(Grade(0, valid=False, reason=str(error)))

    def _answer(self, whole: str, truncated: bool, context: dict[str, Any]) -> Answer:
        final, thinking = part_thinking(whole)
        sent_apart = context.pop("thinking", None)
        if self.extract is None and not self.is_ours:
            return Answer(whole, truncated, final, thinking or sent_apart, **context)
        text = whole if self.keeps_thinking else final
        if not text and thinking is not None and not context.get("tool_calls"):
            raise InvalidAnswer("only thinking")
        if self.extract is not None and (text := safe_regex.last_group(self.extract, text)) is None:
            raise InvalidAnswer("nothing to extract")
        return Answer(text, truncated, text, thinking or sent_apart, **context)


class _Tool:
    def __init__(self, spec: dict[str, Any]) -> None:
        from ..tools.function_tool import FunctionTool

        self._tool = FunctionTool(spec)
        self.declaration = exact_json.dump_bytes(self._tool.declaration())

    def is_quick(self, *_: object) -> bool:
        return False

    def line(self, arguments: str, most_characters: int) -> bytes:
        try:
            return messages.plain_line(exact_json.dump_bytes(self._tool.call(arguments)[:most_characters]))
        except BaseException as error:
            return messages.error_line(str(error) if type(error) is CannotGrade else f"{type(error).__name__}: {error}")


@lru_cache(maxsize=64)
def _load(spec_json: str) -> _View | _Tool:
    spec = json.loads(spec_json)
    return _View(spec) if "type" in spec else _Tool(spec)


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    while header := requests.read(messages.LENGTH.size):
        spec_json, work = marshal.loads(requests.read(*messages.LENGTH.unpack(header)))
        _do_all(spec_json, work, replies)
        replies.flush()


def _do_all(spec_json: str, work: list[tuple[Any, ...]], replies: BinaryIO) -> None:
    try:
        loaded = _load(spec_json)
    except BaseException as error:
        lead = "loading the grader raised" if "type" in json.loads(spec_json) else "loading it raised"
        replies.write(messages.error_line(_explain(error, lead)))
        return
    replies.write(messages.plain_line(loaded.declaration))
    for piece in work:
        if not loaded.is_quick(*piece):
            replies.flush()  # the parent times, and blames, the first piece that it has no line for
        replies.write(loaded.line(*piece))


def _explain(error: BaseException, lead: str) -> str:
    if isinstance(error, CannotGrade):
        return str(error)
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    where = f" at {Path(theirs[0].filename).name}:{theirs[0].lineno}" if theirs else ""
    return f"{lead} {type(error).__name__}{where}: {error}"


def _die_with_parent(lifeline: int) -> None:
    """Have the group killed when the parent's end of the pipe closes. A thread could not: C code may hold the GIL."""
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    elif os.fork() == 0:
        os.closerange(3, lifeline)
        os.closerange(lifeline + 1, os.sysconf("SC_OPEN_MAX"))
        _handle_drain_signals(signal.SIG_IGN)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    if select.select([lifeline], [], [], 0)[0]:
        sys.exit()  # it died while this process was starting


def _handle_drain_signals(handler: signal.Handlers | Callable[..., None]) -> None:
    for number in _DRAIN_SIGNALS:
        signal.signal(number, handler)


def main() -> None:
    # Not SIG_IGN: the processes that a grader starts would inherit it, and could not be ended.
    _handle_drain_signals(lambda *_: None)
    os.register_at_fork(after_in_child=lambda: _handle_drain_signals(signal.SIG_DFL))
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # print() from outside the terminal's own group
    os.nice(_NICENESS)
    requests, replies, lifeline = map(_private, map(int, sys.argv[1:]))
    _die_with_parent(lifeline)
    sys.stdout = sys.stderr
    with open(requests, "rb") as reader, open(replies, "wb") as writer:
        _serve(reader, writer)


def _private(inherited: int) -> int:
    """The same pipe on a low descriptor that a grader's own subprocesses do not inherit."""
    descriptor = os.dup(inherited)
    os.close(inherited)
    return descriptor


if __name__ == "__main__":
    main()
