"""The processes of a worker's functions: one for each open call, kept a while for the next."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gevent

from ...config.specs import ModelSpec
from .process import FunctionProcess

_IDLE_SECONDS = 120  # a cluster's worker outlives the run


class Pool:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._idle: dict[str, dict[FunctionProcess, Any]] = {}  # by model, each with the timer that will end it

    @contextmanager
    def process(self, model: ModelSpec, keys: Sequence[str]) -> Iterator[FunctionProcess]:
        """Admission keeps their number within the model's `concurrency`."""
        idle = self._idle.setdefault(model.model_dump_json(include={"name", "model", "code"}), {})
        process = _take(idle) or FunctionProcess(model, self._env, keys)
        try:
            yield process
        except BaseException:
            process.close()
            raise
        idle[process] = gevent.spawn_later(_IDLE_SECONDS, _retire, idle, process)


def _take(idle: dict[FunctionProcess, Any]) -> FunctionProcess | None:
    while idle:
        process, timer = idle.popitem()
        timer.kill(block=False)
        if process.is_alive():
            return process
        process.close()
    return None


def _retire(idle: dict[FunctionProcess, Any], process: FunctionProcess) -> None:
    if idle.pop(process, None) is not None:
        process.close()
