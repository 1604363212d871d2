"""The first code that runs in a program's process: it sets the limits, runs the program, and says how it ended.

It is passed to `python -c`, since gridledger itself may be out of sight there. It reads one line of JSON, and writes
`started` and then the ending, a line each. A program that ends its process in some other way leaves no second line.
A pass is written as the request's `token`. A request with no `equality_check` is for rules 1 and 2.
"""

import ast
import json
import os
import re
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from traceback import walk_stack, walk_tb
from types import FrameType, ModuleType
from typing import Any

_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


class _Program:
    def __init__(self, request: dict[str, Any], report: int) -> None:
        self._token, self._check = request["token"], request["equality_check"]
        self._source, self._answer_lines, self._report = request["source"], range(*request["answer_lines"]), report
        self._path = os.path.abspath("program.py")
        self._libraries = (*(each + os.sep for each in sys.path if each), "<frozen ")
        self._pid, self._real_exit = os.getpid(), os._exit
        with open(self._path, "w", encoding="utf-8", errors="replace") as file:
            file.write(self._source)

    def run(self) -> None:
        try:
            tree = ast.parse(self._source, self._path)
            self._skip_demo(tree)
            if self._check:
                self._prepare(tree, self._check)
            code = compile(tree, self._path, "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self._fail("syntax error")
            return
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__, sys.argv, os._exit = self._path, [self._path], self._exit
        try:
            exec(code, vars(module))
        except SystemExit as error:
            self._left(error.code in (None, 0), walk_tb(error.__traceback__))
            raise
        except AssertionError:
            self._fail("failed a test")
        except MemoryError:
            self._fail("out of memory")
        except BaseException as error:
            self._fail(f"raised {next(each for each in type(error).__mro__ if each.__module__ == 'builtins').__name__}")
        self._say(self._token)

    def _prepare(self, tree: ast.Module, check: str) -> None:
        # The template may put the answer after other code, where Python refuses such an import.
        tree.body.sort(key=lambda node: not (isinstance(node, ast.ImportFrom) and node.module == "__future__"))
        exec(check, names := dict[str, Any]())
        names["install"](tree, self._answer_lines, self._fail)

    def _skip_demo(self, tree: ast.Module) -> None:
        """An answer whose functions the template calls is a library, so its own `__main__` block is no part of it."""
        answer = [node for node in tree.body if node.end_lineno in self._answer_lines]
        tests = [node for node in tree.body if node.lineno >= self._answer_lines.stop]
        defined = {getattr(node, "name", None) for node in answer}
        if any(isinstance(each, ast.Name) and each.id in defined for node in tests for each in ast.walk(node)):
            for node in answer:
                if isinstance(node, ast.If) and node.lineno in self._answer_lines and ast.unparse(node.test) in _GUARDS:
                    node.test = ast.copy_location(ast.Constant(False), node.test)

    def _exit(self, status: int) -> None:
        self._left(status == 0, walk_stack(sys._getframe()))
        self._real_exit(status)

    def _left(self, succeeded: bool, frames: Iterator[tuple[FrameType, int]]) -> None:
        """Only the template may end the program, by itself or through a library, as with `unittest.main()`."""
        steps = list(frames)
        is_early = any(self._is_the_answer(frame, line) for frame, line in steps)
        if is_early or (self._check and not self._is_meant(steps)):
            self._say("left early")
        else:
            self._say(self._token if succeeded else "failed a test")

    def _is_meant(self, steps: list[tuple[FrameType, int]]) -> bool:
        """The answer can also leave with no frame of its own: from a thread, or by making `exit` its function."""
        lines = re.split(r"\r\n?|\n", self._source)
        own = (lines[line - 1] for frame, line in steps if frame.f_code.co_filename == self._path)
        return any(re.search(r"(?i)exit|quit|main|run|exec|raise", each) for each in own)

    def _is_the_answer(self, frame: FrameType, line: int) -> bool:
        if frame.f_code.co_filename == self._path:
            return line in self._answer_lines
        return frame.f_globals is not globals() and not frame.f_code.co_filename.startswith(self._libraries)

    def _fail(self, ending: str) -> None:
        self._say(ending)
        self._real_exit(1)

    def _say(self, ending: str) -> None:
        if os.getpid() == self._pid:  # not in a fork
            os.write(self._report, f"{ending}\n".encode())


def _confine(request: dict[str, Any]) -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if the machine runs short, the kernel takes the program and not the run
    if user := request["user"]:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    for name, limit in request["limits"].items():
        with suppress(ValueError, OSError):  # the user's own limit is lower, or the system has none
            resource.setrlimit(getattr(resource, name), (limit, limit))
    if not request["isolated"] and os.fork() == 0:  # bubblewrap's --die-with-parent, by hand
        os.close(1)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)


def _main() -> None:
    request = json.loads(sys.stdin.readline())
    _confine(request)
    report = os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    program = _Program(request, report)
    os.write(report, b"started\n")
    program.run()


if __name__ == "__main__":
    _main()
