"""The demo's two grids, and the simulators that answer them."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ..config.grid.load import load_grid
from ..grading.graders.judge import Judge
from ..grading.types import Answer
from ..simulator.server import Simulator
from ..suites.catalog import suite_files
from ..suites.demo import DemoReply, demo_replies, replies_with_a_tool, verdict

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
_TOOL_USER = "sim-bad-at-time-zones"
_JUDGE = "sim-judge"
_JUDGE_BEHAVIOUR: dict[str, Any] = {"price": {"input": 0.2, "output": 0.8}, "latency": [0.1, 0.3]}
_RUBRIC = "Give 1 if the answer says the same as this key, whatever text stands around it, and else 0.\n{{ expected }}"

RACE_CASES = 1000
_SKILLS = {"sim-small": 0.45, "sim-medium": 0.66, "sim-large": 0.9, "sim-tuned": 0.81, "sim-older": 0.58}
_RACE_PRICE = {"input": 2, "output": 8}


@contextmanager
def demo_grid() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gridledger-demo-") as scratch, Simulator() as simulator:
        files = suite_files("pixrecon")
        grid = yaml.safe_load(files["pixrecon.yaml"]) | {
            "name": "demo",
            "budget": 5,
            "providers": _providers(simulator),
            "models": [
                *(_entry(name, behaviour) for name, behaviour in _BEHAVIOUR.items()),
                _entry(_TOOL_USER, _BEHAVIOUR[_TOOL_USER], name=f"{_TOOL_USER}+tool", tools=["compare_instants"]),
            ],
        }
        judge = _entry(_JUDGE, _JUDGE_BEHAVIOUR, max_tokens=200, concurrency=32)
        grid["graders"].append({"type": "judge", "name": "lenient", "model": judge, "rubric": _RUBRIC})
        files["demo.yaml"] = yaml.safe_dump(grid, sort_keys=False)
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
        path = Path(scratch, "demo.yaml")
        simulator.configure({"models": _scripted_models(path)})
        yield path


def _providers(simulator: Simulator) -> dict[str, Any]:
    return {"sim": {"api": "openai", "base_url": simulator.url, "simulated": True}}


def _entry(model: str, behaviour: dict[str, Any], **settings: Any) -> dict[str, Any]:
    return {"model": f"sim/{model}", "name": model, "price": behaviour["price"], "concurrency": 16, **settings}


def _scripted_models(grid: Path) -> dict[str, dict[str, Any]]:
    """The simulator knows no task, so it is given the reply to every prompt that the run will send."""
    models = {name: behaviour | {"script": {}, "conversations": {}} for name, behaviour in _BEHAVIOUR.items()}
    replies = [*demo_replies().items(), (_TOOL_USER, replies_with_a_tool())]
    judge, verdicts = Judge(_RUBRIC), {}
    for each in load_grid(grid, {}).cases():
        case, messages = each.case, each.prompts[0]
        prompt = messages[-1]["content"]
        for name, by_case in replies:
            reply = by_case[case.id]
            said: list[Any] = [*messages]
            if reply.compared:
                calls = [{"name": "compare_instants", "arguments": times} for times in reply.compared]
                models[name]["conversations"][prompt] = [{"tool_calls": calls}, _step(reply)]
                said.append({"role": "assistant", "content": "", "tool_calls": calls})  # which the judge is shown
            else:
                models[name]["script"][prompt] = _step(reply)
            if reply.finish_reason == "stop":
                answer = Answer(reply.text, messages=[*said, {"role": "assistant", "content": reply.text}])
                verdicts[judge.prompt(case, answer)[-1]["content"]] = verdict(reply.text, case.expected)
    return models | {_JUDGE: _JUDGE_BEHAVIOUR | {"script": verdicts}}


def _step(reply: DemoReply) -> dict[str, Any]:
    return {"text": reply.text, "finish_reason": reply.finish_reason, "reasoning_tokens": reply.reasoning_tokens}


@contextmanager
def race_grid() -> Iterator[dict[str, Any]]:
    """Models of unequal skill, and `until: best`."""
    chance = random.Random(0)
    sums = {f"What is {n} + {2 * n + 17}?": 3 * n + 17 for n in range(100, 100 + RACE_CASES)}
    scripts = {
        name: {question: str(total + (chance.random() > skill)) for question, total in sums.items()}
        for name, skill in _SKILLS.items()
    }
    behaviour = {"price": _RACE_PRICE, "latency": [0.1, 0.3]}
    with Simulator() as simulator:
        simulator.configure({"models": {name: behaviour | {"script": script} for name, script in scripts.items()}})
        yield {
            "name": "demo-race",
            "cases": [{"input": question, "expected": str(total)} for question, total in sums.items()],
            "budget": 5,
            "until": "best",
            "providers": _providers(simulator),
            "defaults": {"price": _RACE_PRICE, "max_tokens": 20, "concurrency": 16},
            "models": [{"model": f"sim/{name}", "name": name} for name in _SKILLS],
            "graders": ["exact"],
        }
