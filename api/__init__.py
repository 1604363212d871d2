"""The Python API. The engine runs in a process of its own, so these work inside an event loop and patch nothing."""

from .reading import compare, report, rows, runs, table, verify
from .running import Amount, Grid, aresume, arun, plan, regrade, resume, run

__all__ = [
    "Amount",
    "Grid",
    "aresume",
    "arun",
    "compare",
    "plan",
    "regrade",
    "report",
    "resume",
    "rows",
    "run",
    "runs",
    "table",
    "verify",
]
