"""One process that has a `function` loaded. It waits through `select` and sockets, so it suits gevent and planning."""

import json
import logging
import math
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from ...common.secrets import scrub
from ...config.specs import ModelSpec
from ...grading.sandbox.parent import LOAD_SECONDS

log = logging.getLogger(__name__)

_READ_BYTES = 1 << 16
_LONGEST_PRINTED_LINE = 2000
_LINE_END = re.compile(rb"[\r\n]")


class CannotLoad(Exception):
    """The function was not called."""


class Died(Exception): ...


class FunctionProcess:
    """What it prints is logged, and both that and an error in loading have the `keys` removed."""

    def __init__(self, model: ModelSpec, env: Mapping[str, str], keys: Sequence[str]) -> None:
        """Returns once the function has loaded, or raises CannotLoad."""
        assert model.code is not None
        self._name, self._keys = model.name, keys
        self._unfinished = b""  # the last line of its output
        self._resources = ExitStack()
        try:
            self._start(env)
            orders = json.dumps({"name": model.model.rpartition(":")[2], **model.code.model_dump()})
            if error := json.loads(self.ask(orders.encode(), LOAD_SECONDS)).get("error"):
                raise CannotLoad(scrub(error, keys))
        except BaseException as fault:
            self.close()
            if isinstance(fault, OSError | Died):
                raise CannotLoad(str(fault)) from None
            raise

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, line: bytes, seconds: float = math.inf) -> bytes:
        """Its reply. After Died, or any other exception, the process is fit only to be closed."""
        give_up, reply = time.monotonic() + seconds, bytearray()
        poller = select.poll()
        for source in (self._channel, self._output):
            poller.register(source, select.POLLIN)
        with suppress(ConnectionError):
            self._channel.sendall(line + b"\n")
            while not reply.endswith(b"\n"):
                if time.monotonic() > give_up:
                    raise TimeoutError(f"it took over {seconds:g} s")
                was_alive = self.is_alive()  # a process that it forked would keep the channel open
                ready = dict(poller.poll(1000))
                if self._output in ready and not self._pass_on_output():
                    poller.unregister(self._output)
                if self._channel.fileno() in ready:
                    if not (data := self._channel.recv(_READ_BYTES)):
                        break
                    reply += data
                elif not was_alive:
                    break
        if not reply.endswith(b"\n"):
            self._kill()
            status = self._process.wait()
            raise Died(f"its process died ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})")
        return bytes(reply[:-1])

    def close(self) -> None:
        """Ends it at once, with whatever it has started."""
        self._resources.close()
        self._log([self._unfinished])
        self._unfinished = b""

    def _start(self, env: Mapping[str, str]) -> None:
        with ExitStack() as theirs:
            self._channel, channel = socket.socketpair()
            self._resources.enter_context(self._channel)
            theirs.enter_context(channel)
            self._output, output = _pipe(self._resources, theirs)
            lifeline, _ = _pipe(theirs, self._resources)
            self._process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", f"{__package__}.child", str(channel.fileno()), str(lifeline)],
                env=dict(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(channel.fileno(), lifeline),
                process_group=0,  # out of Ctrl-C's reach, so that a drain lets its call finish
            )
        self._resources.callback(self._process.wait)
        self._resources.callback(self._kill)

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _pass_on_output(self) -> bool:
        """Whole lines only, so that no key is seen in halves. Returns whether more may come."""
        data = os.read(self._output, _READ_BYTES)
        *lines, rest = _LINE_END.split(self._unfinished + data)
        self._unfinished = rest[:_READ_BYTES]
        self._log(lines)
        time.sleep(0)  # a function that never stops printing must not starve the other calls
        return bool(data)

    def _log(self, lines: list[bytes]) -> None:
        for line in filter(bytes.strip, lines):
            text = scrub(line.decode(errors="replace"), self._keys)
            log.info("%s: %s", self._name, text[:_LONGEST_PRINTED_LINE])


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """Each end is closed with its stack."""
    ends = os.pipe()
    for stack, end in zip((reader, writer), ends, strict=True):
        stack.callback(os.close, end)
    return ends
