"""One launch of an agent's program: its environment, its process, and what it wrote."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import gevent

from ...common import exact_json
from ...common.secrets import MASK, SHORTEST_IN_ANSWERS, SHORTEST_IN_ERRORS, scrub_json, scrub_text, without_keys
from ...config.formats.files import sha256_of
from ...config.providers.built_in import BUILT_IN
from ...config.specs import AgentSpec
from ...ledger.receipt import Result
from ...ledger.writes.agents import Exit

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_MOST_MEBIBYTES = 16  # of an answer, and of its data
_STDERR_BYTES = 1 << 16
_STDERR_KEPT = 4000
_STDERR_IN_AN_ERROR = 600
_SECONDS_TO_END = 5
_OTHER_KEYS = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY")


def environment(
    env: Mapping[str, str], key_variables: Iterable[str], origin: str, token: str, model: str
) -> dict[str, str]:
    """It keeps the secrets of its own tools, and gets no provider's."""
    built_in = (each["api_key_env"] for each in BUILT_IN.values() if each["api_key_env"])
    own = without_keys(env, [*key_variables, *built_in, *_OTHER_KEYS])
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
    return own | {
        "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_BASE": f"{origin}/v1",  # the name that LangChain, LlamaIndex and LiteLLM look for first
        "OPENAI_API_KEY": token,
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": token,
        "GRIDLEDGER_MODEL": model,
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "*" if direct.startswith("*") else direct),
    }


def changed_file(agent: AgentSpec) -> str | None:
    """The first that is not as it was planned."""
    for name, sha256 in agent.files.items():
        with suppress(OSError):
            if sha256_of(Path(agent.folder, name)) == sha256:
                continue
        return name
    return None


class Program:
    """`with` starts it, and leaves nothing of it behind. `secrets` are removed from all that it says."""

    def __init__(self, agent: AgentSpec, env: Mapping[str, str], given: bytes, secrets: Sequence[str]) -> None:
        self._agent, self._env, self._given, self._secrets = agent, env, given, secrets
        self._stdout, self._stderr, self._said = bytearray(), bytearray(), b""
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gridledger-", ignore_cleanup_errors=True))
            self._data = Path(folder, "data.json")
            stdin = stack.enter_context(tempfile.TemporaryFile())
            stdin.write(self._given)
            stdin.seek(0)
            self._lifeline, theirs = map(stack.enter_context, socket.socketpair())
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-IS", _SUPERVISOR, str(theirs.fileno()), folder, *self._agent.command],
                    cwd=self._agent.folder,
                    env={**self._env, "GRIDLEDGER_DATA": str(self._data), "PWD": self._agent.folder},
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=(theirs.fileno(),),
                    start_new_session=True,  # out of Ctrl-C's reach, and with no terminal to wait on
                )
            self._readers = [gevent.spawn(self._read, pipe) for pipe in (self._process.stdout, self._process.stderr)]
            self._watcher = gevent.spawn(self._watch)
            stack.callback(self._clear_up)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def has_ended(self, seconds: float) -> bool:
        """Waits that long for it."""
        self._watcher.join(seconds)
        return self._watcher.ready()

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def was_signalled(self) -> bool:
        return self._said.startswith(b"-") or self._said in (b"129", b"130", b"143")

    def stderr(self) -> str:
        text = scrub_text(self._stderr.decode(errors="replace"), self._secrets, SHORTEST_IN_ERRORS)
        return text[-_STDERR_KEPT:]

    def stdout(self) -> str:
        """Without the line's end that `print` and `echo` add."""
        text = self._stdout[: _MOST_MEBIBYTES << 20].decode(errors="replace").removesuffix("\n").removesuffix("\r")
        return scrub_text(text, self._secrets, SHORTEST_IN_ANSWERS)

    def outcome(self) -> Exit:
        """Once it has ended by itself."""
        said = self._said.decode(errors="replace") or str(-signal.SIGKILL)
        if not said.removeprefix("-").isdigit():
            return Exit(Result.INTERRUPTED, f"the agent did not start: {said}", "Fix its `command`, then resume.")
        if len(self._stdout) > _MOST_MEBIBYTES << 20:
            return Exit(Result.PROVIDER_ERROR, f"the agent wrote more than the limit of {_MOST_MEBIBYTES} MiB")
        if status := int(said):
            cause = f"exited with status {status}" if status > 0 else f"died ({signal.strsignal(-status)})"
            end = " ".join(self.stderr()[-_STDERR_IN_AN_ERROR:].split())
            return Exit(Result.PROVIDER_ERROR, f"the agent {cause}: {end}".removesuffix(": "))
        try:
            data = self._read_data()
        except (OSError, ValueError, RecursionError) as error:
            return Exit(Result.PROVIDER_ERROR, f"what the agent wrote to GRIDLEDGER_DATA is not JSON: {error}")
        text = self.stdout()
        result = Result.ANSWERED if text.strip() else Result.EMPTY
        return Exit(result, text=text, data=data, scrubbed=MASK in f"{text}{data}")

    def _read_data(self) -> str | None:
        if not self._data.is_file() or not (size := self._data.stat().st_size):
            return None
        if size > _MOST_MEBIBYTES << 20:
            raise ValueError(f"it is over the limit of {_MOST_MEBIBYTES} MiB")
        return scrub_json(exact_json.dump_bytes(exact_json.loads(self._data.read_bytes())), self._secrets).decode()

    def _watch(self) -> None:
        with suppress(OSError):
            self._said = self._lifeline.recv(4096)
        self._kill_group()
        gevent.joinall(self._readers, timeout=_SECONDS_TO_END)

    def _read(self, pipe: Any) -> None:
        kept = self._stdout if pipe is self._process.stdout else self._stderr
        while data := pipe.read1(1 << 16):
            kept += data
            del self._stderr[:-_STDERR_BYTES]
            if len(kept) > _MOST_MEBIBYTES << 20:
                self.kill()
                return
            gevent.sleep(0)  # a program that never stops printing must not starve the calls

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _clear_up(self) -> None:
        self.kill()
        if not self.has_ended(_SECONDS_TO_END):
            self._kill_group()
        gevent.killall([self._watcher, *self._readers])
        for pipe in filter(None, (self._process.stdout, self._process.stderr)):
            pipe.close()
        self._process.wait()
