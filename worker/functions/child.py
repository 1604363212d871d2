"""The process in which a `function` runs, one call at a time.

Down comes a line of JSON that names the function, then one for each call. Each is answered by a line, which for a call
is its raw reply: `text`, `data` and `cost_usd`, or `error`.
"""

import asyncio
import inspect
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from ...common import exact_json
from ...config.case import Case
from ...config.providers.reply_json import MAX_CALL_USD, as_amount
from ...grading.base import CannotGrade
from ...grading.sandbox.child import _die_with_parent, _handle_drain_signals, _private
from ...grading.user_code import load_function

_MOST_MEBIBYTES = 16
_FORMS = 'Return text, or {"text": …, "data": …, "cost_usd": …}'
_OUR_FOLDERS = (Path(__file__).parents[1], Path(__file__).parents[2] / "grading", Path(asyncio.__file__).parent)


class _Fault(Exception):
    """What is wrong with the function, and the fix."""


def _load(path: str, name: str, sha256: str, imports: dict[str, str]) -> Callable[..., Any]:
    function = load_function(Path(path), name, sha256, imports, "Put it back as it was planned").function
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise _Fault(f"`{name}` must take two arguments: `def {name}(messages, case)`") from None
    return function


def _call(function: Callable[..., Any], request: dict[str, Any], runner: asyncio.Runner) -> bytes:
    paid: dict[str, str] = {}
    try:
        result = function(request["messages"], Case(request["case"]["id"], None, request["case"]["fields"]))
        if inspect.isawaitable(result):
            result = runner.run(_awaited(result))
        parts = result if isinstance(result, Mapping) else {"text": result}
        paid = _cost(parts.get("cost_usd"))
        return _answer_line(parts, paid)
    except BaseException as error:  # it may even call sys.exit()
        return _line({"error": _explain(error, "the function"), **paid})


async def _awaited(result: Any) -> Any:
    return await result


def _cost(cost: Any) -> dict[str, str]:
    if cost is not None and as_amount(str(cost)) is None:
        raise _Fault(f"the function returned {_shown(cost)} as `cost_usd`. Return US$ from 0 to {MAX_CALL_USD:,}")
    return {} if cost is None else {"cost_usd": str(cost)}


def _answer_line(parts: Mapping[Any, Any], paid: dict[str, str]) -> bytes:
    # A misspelt `cost_usd` must not pass for a call that cost its list price.
    if unknown := [f"`{key}`" for key in parts if key not in ("text", "data", "cost_usd")]:
        raise _Fault(f"the function returned the unknown key {unknown[0]}. {_FORMS}")
    if not isinstance(text := parts.get("text"), str):
        raise _Fault(f"the function returned {_shown(text)} as its text. {_FORMS}")
    try:
        line = _line({"text": text, "data": parts.get("data"), **paid})
    except (TypeError, ValueError, RecursionError) as error:
        raise _Fault(f"the function's `data` is not JSON ({error}). Return dicts, lists, text and numbers") from None
    if len(line) > _MOST_MEBIBYTES << 20:
        raise _Fault(f"the function returned more than the limit of {_MOST_MEBIBYTES} MiB. Return less")
    return line


def _shown(value: Any) -> str:
    """Never a part of a text, since a key that has been cut could not be found and removed."""
    return repr(value) if isinstance(value, int | float | None) else f"a {type(value).__name__}"


def _line(reply: dict[str, Any]) -> bytes:
    return json.dumps(reply, allow_nan=False, default=_plain).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and scalars
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _explain(error: BaseException, subject: str) -> str:
    if isinstance(error, _Fault | CannotGrade):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not any(map(Path(each.filename).is_relative_to, _OUR_FOLDERS))]
    beside = [each for each in theirs if Path(each.filename).parent == Path(theirs[0].filename).parent]
    where = f" at {Path(beside[-1].filename).name}:{beside[-1].lineno}" if beside else ""
    return f"{subject} raised {type(error).__name__}{where}: {error}".removesuffix(": ")


def main() -> None:
    _handle_drain_signals(lambda *_: None)  # a supervisor signals every process, and the worker waits for this call
    os.register_at_fork(after_in_child=lambda: _handle_drain_signals(signal.SIG_DFL))
    descriptor, lifeline = map(_private, map(int, sys.argv[1:]))
    _die_with_parent(lifeline)
    channel = socket.socket(fileno=descriptor)
    channel.setblocking(True)  # gevent made it otherwise
    del sys.argv[1:]  # the file may parse them as its own
    requests = channel.makefile("rb")
    try:
        function = _load(**json.loads(requests.readline()))
    except BaseException as error:
        channel.sendall(_line({"error": _explain(error, "loading it")}))
        return
    channel.sendall(_line({}))
    runner = asyncio.Runner()  # one loop for all the calls, since a client is bound to the first that it meets
    for line in requests:
        channel.sendall(_call(function, exact_json.loads(line), runner))


if __name__ == "__main__":
    main()
