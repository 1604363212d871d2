"""Runs graders and tools in a child process, so that one that raises, hangs or dies costs only the work it was given.

This guards against accidents. It is no defence against hostile code, which runs with the user's own rights.
"""

import json
import marshal
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ...config.specs import GraderSpec, ToolSpec
from ...ledger.writes.grades import Verdict
from .. import registry
from ..base import CannotGrade
from . import messages

LOAD_SECONDS = 120  # imports can be slow, and are not charged to an answer's time limit
_PROGRAM_GRACE_SECONDS = 30  # `code` times its program itself, and must live to score a hang
_READ_BYTES = 1 << 16
_LONGEST_POLL_SECONDS = 60


class Work(NamedTuple):
    spec: GraderSpec
    case: bytes  # Case.to_bytes()
    text: str
    truncated: bool = False
    context: bytes | None = None  # JSON with the other fields of an `Answer`
    judge_said: str | None = None


class _ChildLost(Exception):
    """The child can no longer be used. The message is the error of the answer it was on."""


class Sandbox:
    """One long-lived child, replaced when it is lost. It waits only through `select`, so it also suits gevent."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = dict(env)
        self._child: _Child | None = None
        self._busy = threading.Lock()
        self._closed = False

    def start(self) -> None:
        """Start the child ahead of its first use, without waiting for it."""
        with self._in_use(), suppress(_ChildLost):
            self._running_child()

    def load_error(self, spec: GraderSpec) -> str | None:
        """Why this grader does not load, if it does not."""
        with self._in_use():
            return self._send(_to_json(spec), [], spec.timeout).error

    def declaration(self, tool: ToolSpec) -> dict[str, Any]:
        """Its `description` and `parameters`. Raises CannotGrade if it does not load."""
        with self._in_use():
            return json.loads(self._send_to_tool(tool, []).detail or "")

    def call(self, tool: ToolSpec, arguments: str, seconds: float, most_characters: int) -> tuple[str, bool]:
        """What to tell the model, and whether that is an error. Raises CannotGrade if the tool does not load."""
        with self._in_use():
            self._send_to_tool(tool, [(arguments, most_characters)])
            try:
                reply = self._receive(seconds, f"{tool.name} timed out after {seconds:g} s", "tool")
            except _ChildLost as lost:
                reply = _failure(self._give_up(lost))
        return (json.loads(reply.detail), False) if reply.detail else (reply.error or "", True)

    def grade(self, work: Sequence[Work]) -> list[Verdict]:
        """A verdict for each piece of work, in order. What `close` cuts short comes back as errors."""
        by_view: dict[str, list[int]] = {}
        spec_json = {key: _to_json(spec) for key, spec in {id(each.spec): each.spec for each in work}.items()}
        for index, each in enumerate(work):
            by_view.setdefault(spec_json[id(each.spec)], []).append(index)
        verdicts: dict[int, Verdict] = {}
        with self._in_use():
            for indexes in by_view.values():
                verdicts.update(zip(indexes, self._grade_view([work[index] for index in indexes]), strict=True))
        return [verdicts[index] for index in range(len(work))]

    def close(self) -> None:
        """Kill the child at once, for good. Safe while another thread or greenlet is in `grade`."""
        self._closed = True
        if child := self._child:
            child.kill()
        if self._busy.acquire(blocking=False):  # otherwise its holder tidies up
            try:
                self._discard_child()
            finally:
                self._busy.release()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            with self._busy:
                try:
                    yield
                except BaseException:
                    self._discard_child()  # its unread lines would be taken for the next batch's
                    raise
        finally:
            if self._closed:
                self.close()

    def _grade_view(self, work: list[Work]) -> list[Verdict]:
        spec = work[0].spec
        seconds = spec.timeout + _PROGRAM_GRACE_SECONDS * (spec.type == registry.CODE)
        too_slow = f"the grader timed out: it took over {seconds:g} s on this answer. Mend it, or raise its `timeout`"
        verdicts: list[Verdict] = []
        while rest := work[len(verdicts) :]:
            if error := self._send(_to_json(spec), [each[1:] for each in rest], spec.timeout).error:
                return verdicts + [_failure(error)] * len(rest)
            try:
                for _ in rest:
                    verdicts.append(self._receive(seconds, too_slow, "grader"))
            except _ChildLost as lost:
                verdicts.append(_failure(self._give_up(lost)))
        return verdicts

    def _send_to_tool(self, tool: ToolSpec, work: list[tuple[Any, ...]]) -> Verdict:
        loaded = self._send(_to_json(tool), work, 0, "tool")
        if loaded.error:
            raise CannotGrade(loaded.error)
        return loaded

    def _send(self, spec_json: str, work: list[tuple[Any, ...]], seconds: float, noun: str = "grader") -> Verdict:
        """Hand the work over, and wait until what does it has loaded, or failed to."""
        seconds = max(LOAD_SECONDS, seconds)
        try:
            self._running_child().send(marshal.dumps((spec_json, work)))
            return self._receive(seconds, f"the {noun} timed out: it took over {seconds:g} s to load. Mend it", noun)
        except _ChildLost as lost:
            return _failure(self._give_up(lost))

    def _receive(self, seconds: float, too_slow: str, noun: str) -> Verdict:
        assert self._child is not None
        return self._child.receive(seconds, too_slow, noun)

    def _give_up(self, lost: _ChildLost) -> str:
        self._discard_child()
        return "grading was stopped. Run `gridledger resume`" if self._closed else str(lost)

    def _running_child(self) -> "_Child":
        if self._child and not self._child.is_alive():
            self._discard_child()
        if not self._child and not self._closed:
            self._child = _Child(self._env)
        if not self._child or self._closed:
            raise _ChildLost
        return self._child

    def _discard_child(self) -> None:
        child, self._child = self._child, None
        if child:
            child.dispose()


class _Child:
    def __init__(self, env: dict[str, str]) -> None:
        (requests, self._requests), (self._replies, replies), (lifeline, self._lifeline) = (os.pipe() for _ in range(3))
        theirs = (requests, replies, lifeline)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", *map(str, theirs)],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=2,  # a grader's print() must not end up in the output of --json
                pass_fds=theirs,
                process_group=0,  # out of Ctrl-C's reach, and killed together with whatever it starts
            )
        except OSError as error:
            self._close_pipes()
            raise _ChildLost(f"the grading process did not start: {error}") from None
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        os.set_blocking(self._requests, False)
        self._lines: deque[bytes] = deque()
        self._partial = b""

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes) -> None:
        unsent = memoryview(messages.LENGTH.pack(len(message)) + message)
        deadline = time.monotonic() + LOAD_SECONDS
        while unsent:
            try:
                unsent = unsent[os.write(self._requests, unsent) :]
            except BlockingIOError:
                if not _wait(self._requests, select.POLLOUT, deadline):
                    raise _ChildLost("the grading process stopped reading") from None
            except BrokenPipeError:
                raise self._death() from None

    def receive(self, seconds: float, too_slow: str, noun: str) -> Verdict:
        deadline = time.monotonic() + seconds
        while not self._lines:
            if not _wait(self._replies, select.POLLIN, deadline):
                raise _ChildLost(too_slow)
            data = os.read(self._replies, _READ_BYTES)
            if not data:
                raise self._death(noun)
            *lines, self._partial = (self._partial + data).split(b"\n")
            self._lines.extend(lines)
        head, _, detail = self._lines.popleft().partition(b"\t")
        score, valid, reason, error, extracted = _read_head(head)
        return Verdict(score, valid, reason, detail or None, error, extracted)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def dispose(self) -> None:
        self.kill()
        self._close_pipes()
        self._process.wait()

    def _close_pipes(self) -> None:
        for descriptor in (self._requests, self._replies, self._lifeline):
            os.close(descriptor)

    def _death(self, noun: str = "grader") -> _ChildLost:
        self.kill()
        status = self._process.wait()
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        return _ChildLost(f"the {noun}'s process died ({cause})")


def _wait(descriptor: int, event: int, deadline: float) -> bool:
    poller = select.poll()  # select() fails on descriptors above 1023, which a busy worker reaches
    poller.register(descriptor, event)
    while not poller.poll(1000 * min(max(deadline - time.monotonic(), 0.001), _LONGEST_POLL_SECONDS)):
        if time.monotonic() >= deadline:
            return False
    return True


@lru_cache(maxsize=256)
def _read_head(head: bytes) -> tuple[float | None, bool, str, str | None, str | None]:
    try:
        score, valid, reason, error, extracted = json.loads(head)
    except (ValueError, TypeError):
        raise _ChildLost("the grader wrote to a file descriptor that is not its own") from None
    return score, valid, reason, error, extracted


def _to_json(spec: GraderSpec | ToolSpec) -> str:
    return json.dumps(dict(spec))


def _failure(error: str) -> Verdict:
    return Verdict(None, False, "", None, error)
