"""Run grids of LLM calls under a hard budget, and keep books that a stranger can audit."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import report, resume, rows, run, verify
    from .common.errors import GridledgerError, InputError
    from .config.case import Case
    from .grading.types import Answer, Grade, Item
    from .ledger.audit.verify import Verification
    from .result_types import Report, Row

__all__ = [
    "Answer",
    "Case",
    "Grade",
    "GridledgerError",
    "InputError",
    "Item",
    "Report",
    "Row",
    "Verification",
    "report",
    "resume",
    "rows",
    "run",
    "verify",
]

_HOMES = {
    **dict.fromkeys(("report", "resume", "rows", "run", "verify"), ".api"),
    **dict.fromkeys(("Answer", "Grade", "Item"), ".grading.types"),
    **dict.fromkeys(("GridledgerError", "InputError"), ".common.errors"),
    **dict.fromkeys(("Report", "Row"), ".result_types"),
    "Case": ".config.case",
    "Verification": ".ledger.audit.verify",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the `report` package would otherwise put it in the place of the function.
        if not (name == "report" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
