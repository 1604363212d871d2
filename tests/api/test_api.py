import json
import subprocess
import sys

import pytest

import gridledger
from support.project import model

IN_A_NOTEBOOK = """
import asyncio, json, os, signal, socket, sys
import gridledger

async def cell(grid):
    def process():
        return socket.socket, dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    before = process()
    stopped = gridledger.run(grid, budget=0, quiet=True)
    done = gridledger.resume("grid", budget="1.50", quiet=True)
    assert process() == before and "gevent" not in sys.modules
    budget = gridledger.report("grid")["cost"]["budget_usd"]
    return [stopped["reason"], done["state"], budget, bool(gridledger.verify())]

print(json.dumps(asyncio.run(cell(json.loads(sys.argv[1])))))
"""


def grid_for(sim):
    return {
        "cases": [{"id": "0005", "input": "hello", "expected": "OK", "tier": "easy"}],
        "budget": 1,
        "providers": {"sim": {"api": "openai", "base_url": sim.url}},
        "models": [model()],
        "graders": [{"type": "exact"}],
    }


@pytest.mark.slow
def test_it_works_inside_an_event_loop_and_patches_nothing(project, sim):
    (project.folder / ".env").write_text("ONLY_IN_THE_FILE=1\n")
    command = [sys.executable, "-c", IN_A_NOTEBOOK, json.dumps(grid_for(sim))]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert (done.stderr, json.loads(done.stdout)) == ("", ["budget", "complete", "1.5", True])


def test_results_have_the_declared_keys_and_go_straight_into_pandas(project, sim):
    import pandas

    from gridledger import result_types

    report = gridledger.run(grid_for(sim), db=project.db)
    rows = gridledger.rows(db=project.db)
    view = report["views"][0]
    typed = {
        result_types.Report: report,
        result_types.Cost: report["cost"],
        result_types.Jobs: report["jobs"],
        result_types.View: view,
        result_types.ModelScores: view["models"][0],
        result_types.Model: report["models"][0],
        result_types.Row: rows[0],
    }
    for shape, value in typed.items():
        assert shape.__required_keys__ == value.keys() - shape.__optional_keys__
    frame = pandas.json_normalize(rows)
    assert frame[["case", "fields.tier", "scores.exact"]].values.tolist() == [["0005", "easy", 1.0]]


def test_bad_input_raises_before_any_call(project, sim):
    with pytest.raises(gridledger.InputError, match="budget"):
        gridledger.run(grid_for(sim), budget=float("nan"), db=project.db)
    with pytest.raises(gridledger.InputError, match="no ledger"):
        gridledger.report(db=project.db)
    assert not sim.calls
