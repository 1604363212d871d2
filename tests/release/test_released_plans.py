"""Each `plans-N` folder is a user's: grids, and the ledger that a release made of them. Never edit one: add another.

A default that reaches a spec's JSON changes its hash, and so does any edit to a bundled suite's grader.py. Either
would amend every run that users have, and these tests fail on it.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

import gridledger
from gridledger.simulator.server import Simulator
from gridledger.suites.catalog import SUITES
from support.project import Project

RELEASED = sorted(Path(__file__).parent.glob("plans-*"))
FINISHED = [
    pytest.param(folder, run, checkpoint, id=f"{folder.name}-{run}")
    for folder in RELEASED
    for run, checkpoint in json.loads((folder / "checkpoints.json").read_text()).items()
]


@pytest.fixture
def provider(folder):
    with Simulator(json.loads((folder / "scenario.json").read_text())) as simulator:
        yield simulator


@pytest.fixture
def project(folder, provider, tmp_path):
    """A changed port would be an amendment, so the grids keep their address and reach the simulator as their proxy."""
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    made = Project(tmp_path, f"sqlite:///{tmp_path}/ledger.db")
    made.env |= {"http_proxy": provider.url.removesuffix("/v1"), "no_proxy": ""}
    yield made
    made.close()


@pytest.mark.parametrize(("folder", "run", "checkpoint"), FINISHED)
@pytest.mark.slow
def test_an_old_grid_on_its_finished_run_changes_nothing(folder, run, checkpoint, project, provider):
    if run == "python" and sys.platform != "linux":
        pytest.skip("its grader's path is under /proc")
    done = project.cli("run", f"{run}.yaml", "--json")
    assert "Amended" not in done.stderr
    assert provider.calls == []
    assert json.loads(done.stdout)["checkpoint"] == checkpoint


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
@pytest.mark.slow
def test_an_old_grid_finishes_its_stopped_run_amending_only_the_grading_rules(folder, project, provider):
    report = project.json("run", "unfinished.yaml", "--budget", "1")
    assert report["state"] == "complete"
    assert len(provider.calls) == report["jobs"]["total"] == 3
    (amendment,) = project.entries("amend", run="unfinished")
    assert amendment["changes"] == [
        f"view {view['name']}: graded afresh under corrected rules" for view in report["views"]
    ]
    assert [(view["post_hoc"], view["outdated"]) for view in report["views"]] == [(False, False)]
    assert gridledger.verify("unfinished", db=project.db)


def test_every_bundled_suite_is_among_the_old_runs():
    assert set(SUITES) <= {each.values[1] for each in FINISHED}
