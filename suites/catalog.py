"""The bundled suites, as the files that `gridledger init SUITE` writes."""

import json
from dataclasses import asdict
from importlib import import_module
from importlib.resources import files
from typing import Any

from ..common.errors import InputError, suggestion
from .published import BENCHMARKS, Benchmark

TASKS = {
    "pixrecon": "Reconcile a bank statement",
    "cents_matter": "Check amounts to the cent",
    "csv_contract": "Read a CSV file by its rules",
}
SUITES = tuple(TASKS)
DEFAULT_SEED = 1
# Each experiment's grid, and the files that only it needs. They are written as SUITE_FILE.
_EXPERIMENTS = {
    "pixrecon": ("tool.yaml",),
    "cents_matter": ("tool.yaml", "turns.yaml", "turns.txt"),
    "csv_contract": ("schema.yaml", "schema.json"),
}
_LONG_ANSWERS = {
    "max_tokens: 8192": "max_tokens: 32768",
    "max_turns: 30": "max_turns: 200",
    "budget: 3 ": "budget: 10 ",
    "budget: 1 ": "budget: 3 ",
}


def suite_files(
    name: str, *, seed: int = DEFAULT_SEED, size: int | None = None, long_statements: bool = False
) -> dict[str, str]:
    """The grid, its cases, its prompt and then its experiments, by file name. A larger size keeps a smaller's cases."""
    if name in BENCHMARKS:
        if seed != DEFAULT_SEED or size is not None or long_statements:
            raise InputError(f"{name} has published cases, so none are generated. For fewer, run it with --limit.")
        return {f"{name}.yaml": _text("published", f"{name}.yaml")}
    if name not in SUITES:
        names = [*SUITES, *BENCHMARKS]
        raise InputError(
            f"There is no suite called {name!r}.{suggestion(name, names)} Choose one of {', '.join(names)}."
        )
    if size is not None and size < 1:
        raise InputError(f"A suite's size must be 1 or more, not {size}.")
    if long_statements and name != "pixrecon":
        raise InputError(f"Only pixrecon has long statements. Leave that option out for {name}.")
    cases = _cases(name, seed, size, long_statements)
    return {
        f"{name}.yaml": _text(name, "grid.yaml", long_statements),
        f"{name}.jsonl": "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases),
        f"{name}.txt": _text(name, "prompt.txt"),
        **{f"{name}_{file}": _text(name, file, long_statements) for file in _EXPERIMENTS[name]},
    }


def listed() -> list[dict[str, Any]]:
    """What `gridledger benchmarks` shows."""
    suites = {
        name: Benchmark(task, len(_cases(name, DEFAULT_SEED, None, False)), "generated", None, (), None, None)
        for name, task in TASKS.items()
    }
    return [{"name": name, **asdict(each)} for name, each in (BENCHMARKS | suites).items()]


def _text(name: str, file: str, long_statements: bool = False) -> str:
    text = (files(f"{__package__}.{name}") / file).read_text(encoding="utf-8")
    if long_statements:
        for usual, longer in _LONG_ANSWERS.items():
            text = text.replace(usual, longer)
    return text


def _cases(name: str, seed: int, size: int | None, long_statements: bool) -> list[dict[str, Any]]:
    generate = import_module(f".{name}.cases", __package__).generate  # only now, so that `--help` stays cheap
    return generate(seed, size, long_statements) if long_statements else generate(seed, size)
