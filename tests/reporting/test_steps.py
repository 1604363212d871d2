"""What users read about jobs of several calls, checked against the provider's own record."""

import json
from types import SimpleNamespace

import pytest

import gridledger
from gridledger.simulator.server import Simulator
from support.project import Project, model
from support.watching import HOSTILE

pytestmark = pytest.mark.slow

JUDGE = "judge:j"
TOOLS = '''
def lookup(key: str) -> str:
    """Look a key up."""
    if key == "missing":
        raise KeyError(key)
    return "x" * 5000 if key == "long" else key
'''


def calling(*keys):
    return {"tool_calls": [{"name": "lookup", "arguments": {"key": key}} for key in keys]}


def verdict(score, reason="As the rubric says."):
    return f"Let me think.\n{json.dumps({'reason': reason, 'score': score})}"


def judged(**settings):
    judge = {"type": "judge", "name": "fair", "model": model("j", **settings), "rubric": "Is it OK?", "scale": [1, 5]}
    return [judge, {"type": "exact"}]


SCENARIO = {
    "models": {
        "agent": {
            "conversations": {
                "question 1": [
                    calling(HOSTILE, "missing"),
                    [{"fault": "rate_limit", "retry_after": 0.01}, calling("b")],
                    "OK",
                ],
                "question 2": [calling("long"), "nearly"],
                "question 3": [calling("again")],
                "question 4": [calling("c"), {"fault": "server_error"}],
            }
        },
        "talker": {"conversations": {"question 2": ["first", "wrong"], "": ["first", "OK"]}},
        "j": {
            "script": {"question 1": "OK", "question 2": "OK", "question 3": "puzzling", "question 4": "OK"},
            "script_contains": {"nearly": verdict(4, HOSTILE), "wrong": verdict(3), "puzzling": "I cannot say."},
            "reply": verdict(5),
        },
    }
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`idle` is the judge's own model, and never calls its tool."""
    project = Project(tmp_path_factory.mktemp("steps"))
    (project.folder / "tools.py").write_text(TOOLS)
    tools = {"tools": ["tools.py:lookup"], "max_turns": 3, "max_tool_bytes": 1000}
    models = [
        model("agent", **tools),
        model("talker", turns=["Sure of {{ id }}?"]),
        model("j", **tools) | {"name": "idle"},
    ]
    with Simulator(SCENARIO) as simulator:
        project.write_grid(simulator, 4, models=models, graders=judged())
        plan = project.cli("plan", "grid.yaml").stdout
        ended = project.cli("run", "grid.yaml", expect=3)
        calls = simulator.calls
    rows = {(row["model"], row["case"]): row for row in gridledger.rows(db=project.db)}
    yield SimpleNamespace(
        project=project, plan=plan, ended=ended, calls=calls, rows=rows, report=gridledger.report(db=project.db)
    )
    project.close()
