"""The bundled suites, as the files that `gridledger init SUITE` writes."""

import json
from importlib.resources import files
from typing import Any

from ..common.errors import InputError

SUITES = ("pixrecon", "cents_matter", "csv_contract")
DEFAULT_SEED = 1
_LONG_ANSWERS = {"max_tokens: 8192": "max_tokens: 32768", "budget: 1 ": "budget: 3 "}


def suite_files(
    name: str, *, seed: int = DEFAULT_SEED, size: int | None = None, long_statements: bool = False
) -> dict[str, str]:
    """The grid, its cases and its prompt, by file name. A larger size keeps every case of a smaller one."""
    if name not in SUITES:
        raise InputError(f"There is no suite called {name!r}. Choose one of {', '.join(SUITES)}.")
    if size is not None and size < 1:
        raise InputError(f"A suite's size must be 1 or more, not {size}.")
    if long_statements and name != "pixrecon":
        raise InputError(f"Only pixrecon has long statements. Leave that option out for {name}.")
    folder = files(f"{__package__}.{name}")
    grid = (folder / "grid.yaml").read_text(encoding="utf-8")
    if long_statements:
        for usual, longer in _LONG_ANSWERS.items():
            grid = grid.replace(usual, longer)
    cases = _cases(name, seed, size, long_statements)
    return {
        f"{name}.yaml": grid,
        f"{name}.jsonl": "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases),
        f"{name}.txt": (folder / "prompt.txt").read_text(encoding="utf-8"),
    }


def _cases(name: str, seed: int, size: int | None, long_statements: bool) -> list[dict[str, Any]]:
    # Imported here so that listing the suites, as `--help` does, stays cheap.
    from .cents_matter import cases as cents_matter
    from .csv_contract import cases as csv_contract
    from .pixrecon import cases as pixrecon

    if name == "pixrecon":
        return pixrecon.generate(seed, size, long_statements)
    return (cents_matter if name == "cents_matter" else csv_contract).generate(seed, size)
