"""A finished run with every kind of ending, and its monitor, shared by the tests that only look at it."""

from types import SimpleNamespace

import pytest

from gridledger.simulator.server import Simulator
from support.project import Project, model
from support.watching import HOSTILE, HOSTILE_NAME, monitor

SCENARIO = {
    "models": {
        "good": {"script": {"question 7": "wrong"}},
        "flaky": {
            "rate_limit": {"per_window": 1000, "headers": "openai"},
            "script": {
                "question 2": [{"fault": "rate_limit", "retry_after": 0.01}, "OK"],
                "question 3": {"fault": "server_error"},
                "question 4": {"fault": "thinking"},
                "question 5": {"fault": "truncated"},
                "question 7": "wrong",
            },
        },
        "odd": {"script": {"question 7": "wrong"}, "script_contains": {"<script>": f"\n{HOSTILE}\0"}},
    }
}


def finish_a_run(folder, db=None):
    """Three models on 60 cases. The last case, and one model's name and its answer to that case, are hostile."""
    project = Project(folder, db)
    cases = [{"id": str(n), "input": f"question {n}", "expected": "OK"} for n in range(1, 60)]
    cases.append({"id": HOSTILE_NAME, "input": HOSTILE, "expected": "OK", "note": HOSTILE})
    models = [model("good"), model("flaky"), model("odd") | {"name": HOSTILE_NAME}]
    with Simulator(SCENARIO) as simulator:
        graders = [{"type": "exact"}, {"type": "contains", "name": "loose", "grade_truncated": True}]
        project.write_grid(simulator, cases, models=models, graders=graders, breakdown=["note"])
        project.cli("run", "grid.yaml")
        facts = {"calls": simulator.calls, "billed": simulator.billed, "status": project.json("status")}
    with monitor(project) as client:
        yield SimpleNamespace(project=project, client=client, **facts)
    project.close()


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    yield from finish_a_run(tmp_path_factory.mktemp("finished"))


@pytest.fixture(scope="session")
def finished_on_postgres(tmp_path_factory, postgres):
    yield from finish_a_run(tmp_path_factory.mktemp("finished"), postgres.new_database())


@pytest.fixture(params=["finished", "finished_on_postgres"])
def on_each_database(request):
    return request.getfixturevalue(request.param)
