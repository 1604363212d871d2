"""The sandbox's child: the process in which every grader runs. It leads a process group of its own."""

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
from typing import BinaryIO

from ...common.thinking import part_thinking
from ...config.case import Case
from ...ledger.states import zero_outcomes
from .. import registry, safe_regex
from ..base import CannotGrade, Grader, InvalidAnswer
from ..types import Answer, Grade
from . import messages

_NICENESS = 10
_DRAIN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# On a short answer these can neither hang nor die, so their verdicts may wait and travel together.
_QUICK_TYPES = ("exact", "contains", "number", "choice")
_QUICK_LENGTH = 2000


class _View:
    def __init__(self, spec_json: str) -> None:
        spec = json.loads(spec_json)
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

    def verdict(self, case_bytes: bytes, text: str, truncated: bool) -> bytes:
        try:
            return self._grade(Case.from_bytes(case_bytes), text, truncated)
        except BaseException as error:  # a grader may even call sys.exit()
            return messages.error_line(_explain(error, "the grader raised"))

    def _grade(self, case: Case, text: str, truncated: bool) -> bytes:
        try:
            if truncated and "truncated" in self.scores_zero:
                raise InvalidAnswer("truncated")
            if problem := self.grader.check_case(case):
                raise CannotGrade(f"case {case.id} cannot be graded: {problem}")
            answer = self._answer(text, truncated)
            return messages.grade_line(self.grader.grade(case, answer), answer.text)
        except InvalidAnswer as error:
            return messages.grade_line(Grade(0, valid=False, reason=str(error)))

    def _answer(self, whole: str, truncated: bool) -> Answer:
        final, thinking = part_thinking(whole)
        if self.extract is None and not self.is_ours:
            return Answer(whole, truncated, final, thinking)
        text = whole if self.keeps_thinking else final
        if not text and thinking is not None:
            raise InvalidAnswer("only thinking")
        if self.extract is not None and (text := safe_regex.last_group(self.extract, text)) is None:
            raise InvalidAnswer("nothing to extract")
        return Answer(text, truncated, text, thinking)


_load_view = lru_cache(maxsize=64)(_View)


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    while header := requests.read(messages.LENGTH.size):
        spec_json, answers = marshal.loads(requests.read(*messages.LENGTH.unpack(header)))
        _grade_all(spec_json, answers, replies)
        replies.flush()


def _grade_all(spec_json: str, answers: list[tuple[bytes, str, bool]], replies: BinaryIO) -> None:
    try:
        view = _load_view(spec_json)
    except BaseException as error:
        replies.write(messages.error_line(_explain(error, "loading the grader raised")))
        return
    replies.write(messages.LOADED)
    for case, text, truncated in answers:
        if not view.quick or len(text) > _QUICK_LENGTH:
            replies.flush()  # the parent times, and blames, the first answer that it has no line for
        replies.write(view.verdict(case, text, truncated))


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
