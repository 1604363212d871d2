"""The `python` grader: a function in the user's own file. Only the sandbox's child imports this."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ...config.case import Case
from ..base import CannotGrade, Grader
from ..types import Answer


class UserFunction(Grader):
    def __init__(self, path: Path, name: str, sha256: str) -> None:
        source = _recorded_source(path, sha256)
        self._siblings = _Siblings(path.parent)
        self._siblings.activate()
        module = ModuleType(f"gridledger_grader_{sha256[:12]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
        exec(compile(source, path, "exec"), module.__dict__)  # the very bytes that were hashed
        self._function = _function(module, name, path)

    def check_case(self, case: Case) -> None:
        """The function decides what it needs: it may well grade without an expected answer."""

    def grade(self, case: Case, answer: Answer) -> Any:
        self._siblings.activate()
        result = self._function(case, answer)
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        return result


def _recorded_source(path: Path, sha256: str) -> bytes:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise CannotGrade(
            f"cannot read {path} ({error.strerror}). Put it back, or run `gridledger regrade GRID` where it is now"
        ) from None
    if hashlib.sha256(source).hexdigest() != sha256:
        raise CannotGrade(f"{path} has changed since it was recorded. To grade with it, run `gridledger regrade GRID`")
    return source


def _function(module: ModuleType, name: str, path: Path) -> Callable[[Case, Answer], Any]:
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise CannotGrade(f"{path.name} has no function `{name}`. It defines: {', '.join(own) or 'nothing'}")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise CannotGrade(f"`{name}` in {path.name} must take two arguments: `def {name}(case, answer)`") from None
    return function


class _Siblings:
    """The modules beside one grader's file. Two graders may each have a `helpers.py`, so they take turns."""

    _active: ClassVar["_Siblings | None"] = None

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._modules: dict[str, ModuleType] = {}
        self._before: set[str] = set()
        importlib.invalidate_caches()

    def activate(self) -> None:
        if _Siblings._active is self:
            return
        if _Siblings._active:
            _Siblings._active._put_away()
        _Siblings._active = self
        self._before = set(sys.modules)
        sys.path.insert(0, self._folder)
        sys.modules.update(self._modules)

    def _put_away(self) -> None:
        own = [name for name in sys.modules.keys() - self._before if self._holds(name.partition(".")[0])]
        self._modules = {name: sys.modules.pop(name) for name in own}
        if self._folder in sys.path:
            sys.path.remove(self._folder)

    def _holds(self, package: str) -> bool:
        spec = getattr(sys.modules.get(package), "__spec__", None)
        places = spec.submodule_search_locations or [spec.origin] if spec else []
        return any(place and str(Path(place).parent) == self._folder for place in places)
