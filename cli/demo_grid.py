"""The demo's grid, and the simulator that answers it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ..config.grid.load import load_grid
from ..ledger.store import Ledger, NoSuchRun
from ..simulator.server import Simulator
from ..suites.catalog import suite_files
from ..suites.demo import DemoReply, demo_replies

_BEHAVIOUR: dict[str, dict[str, Any]] = {
    "sim-careful": {"price": {"input": 2, "output": 8}, "latency": [0.5, 1.5]},
    "sim-bad-at-time-zones": {"price": {"input": 0.1, "output": 0.4}, "latency": [0.2, 0.9]},
    "sim-thinks-until-the-cap": {"price": {"input": 0.5, "output": 2}, "latency": [0.8, 1.8]},
    "sim-adds-prose": {"price": {"input": 0.3, "output": 1.2}, "latency": [0.3, 1.0]},
    "sim-rate-limited": {
        "price": {"input": 0.2, "output": 0.8},
        "latency": [0.2, 0.5],
        "rate_limit": {"per_second": 10, "burst": 8, "headers": "openai"},
    },
}


def free_name(db: str) -> str:
    """A finished run is never asked again, so each demo is a run of its own."""
    taken = set()
    with suppress(NoSuchRun), Ledger(db) as ledger:
        taken = {run.name for run in ledger.runs()}
    return next(name for number in count(1) if (name := f"demo-{number}".removesuffix("-1")) not in taken)


@contextmanager
def demo_grid() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gridledger-demo-") as scratch, Simulator() as simulator:
        files = suite_files("pixrecon")
        grid = yaml.safe_load(files["pixrecon.yaml"]) | {
            "name": "demo",
            "budget": 5,
            "providers": {"sim": {"api": "openai", "base_url": simulator.url, "simulated": True}},
            "models": [
                {"model": f"sim/{name}", "name": name, "price": behaviour["price"], "concurrency": 16}
                for name, behaviour in _BEHAVIOUR.items()
            ],
        }
        files["demo.yaml"] = yaml.safe_dump(grid, sort_keys=False)
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        path = Path(scratch, "demo.yaml")
        prompts = {each.case.id: each.prompts[0][-1]["content"] for each in load_grid(path, {}).cases()}
        models = {
            name: _BEHAVIOUR[name] | {"script": {prompts[case]: _step(reply) for case, reply in replies.items()}}
            for name, replies in demo_replies().items()
        }
        simulator.configure({"models": models})
        yield path


def _step(reply: DemoReply) -> dict[str, Any]:
    return {"text": reply.text, "finish_reason": reply.finish_reason, "reasoning_tokens": reply.reasoning_tokens}
