"""What `until` makes of an agent's scores."""

import pytest

import gridledger
from gridledger.ledger.race.scores import read_cases
from gridledger.ledger.store import Ledger
from gridledger.reporting.gates_before_paying import scores_to_beat
from gridledger.reporting.likeness import Outline
from support.agents import write_agent
from support.project import model

pytestmark = pytest.mark.slow


def test_an_outage_that_the_program_catches_is_no_evidence_against_it(project, sim):
    source = """
        status, reply = post(chat(question))
        print(reply["choices"][0]["message"]["content"] if status == 200 else "Sorry" * (question == "down"))
    """
    down = {"fault": "server_error"}
    sim.configure({"default": {"script": {"wrong": "no", "down": down, "silent": down}}})
    names = ["right", "wrong", "down", "silent"]
    cases = [{"id": each, "input": each, "expected": "OK"} for each in names]
    project.write_grid(sim, cases, models=[model(agent=write_agent(project, source))])
    report = gridledger.run(project.folder / "grid.yaml", db=project.db, quiet=True)
    assert report["jobs"]["outcomes"] == {"answered": 3, "empty": 1}
    with Ledger(project.db) as ledger, ledger.read("grid") as state:
        assert read_cases(state, 1, [1, 2, 3, 4], 1) == [[(1, 1)], [(0, 0)], [(0, 1)], [(0, 1)]]
        as_a_baseline = scores_to_beat(Outline.of(state, state.views[0]), names, ["a"], state)
    assert as_a_baseline["scores"] == {"a": [1, 0, [0, 1], [0, 1]]}
