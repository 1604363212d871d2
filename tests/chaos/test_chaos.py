"""A few seeds of the chaos harness, and the proof that it can fail. `run.py` runs many more."""

import pytest
from chaos import batched, clustered, embedded, kinds
from chaos.trial import RATES, Trial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [1, 2])
def test_the_embedded_engine_keeps_its_promises_through_kills_and_signals(seed, tmp_path):
    outcome = embedded.run_seed(seed, tmp_path, kills=2, signals=2)
    assert outcome.violations == []
    assert sum(outcome.counts[kill] for kill in embedded.KILLS) == 2
    assert any(outcome.counts[fault] for fault in RATES)


def test_it_keeps_them_on_postgresql_for_agents_that_share_the_monthly_cap(tmp_path, postgres_url):
    outcome = embedded.run_seed(3, tmp_path, kills=1, signals=0, db=postgres_url)
    assert outcome.violations == []
    assert outcome.counts["agents' jobs"] and outcome.counts["runs"] == 2


def caught(outcome):
    return {violation.partition(":")[0] for violation in outcome.violations}


def test_bugs_in_running_agents_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds.Agents, "seconds_to_end", 0.5)
    outcome = embedded.run_seed(8, tmp_path, kills=1, signals=0, broken=["max_usd", "replay", "supervisor"])
    assert {"a job's cap was broken", "a step was served twice", "a process was left behind"} <= caught(outcome)


def test_a_monthly_cap_that_overlooks_another_run_is_caught(tmp_path):
    outcome = embedded.run_seed(21, tmp_path, kills=0, signals=0, broken=["monthly cap"])
    assert "the monthly cap was broken" in caught(outcome)


def test_a_broken_admission_check_is_caught(tmp_path):
    outcome = embedded.run_seed(1, tmp_path, kills=0, signals=0, broken=["admission", "rehearsal"])
    found = "\n".join(outcome.violations)
    assert "the cap was broken" in found
    assert "admitted beyond the budget" in found


def test_admission_alone_holds_the_cap(tmp_path):
    outcome = embedded.run_seed(1, tmp_path, kills=0, signals=0, broken=["rehearsal"])
    assert outcome.violations == []
    assert outcome.counts["runs that spent their budget"] == 1


@pytest.mark.parametrize(("instant", "api"), list(zip(batched.INSTANTS, (*batched.APIS, "anthropic"), strict=True)))
def test_a_kill_at_any_state_of_a_batch_pays_for_nothing_twice(instant, api, tmp_path):
    assert batched.run_embedded(instant, api, tmp_path).violations == []


@pytest.mark.xdist_group("cluster-chaos")
def test_another_worker_collects_a_dead_ones_batch(tmp_path, postgres, redis):
    assert batched.run_on_a_cluster("accepted", "anthropic", tmp_path, postgres, redis).violations == []


# The other faults strike plain jobs, which cost the least.
_KINDS = {
    "worker killed": kinds.Agents,
    "grader killed": kinds.Episodes,
    **dict.fromkeys(("worker frozen past its lease", "scheduler killed", "two schedulers"), kinds.Steps),
    **dict.fromkeys(("Redis flushed", "PostgreSQL killed"), kinds.Steps),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, postgres, redis):
    with clustered.rig(1, tmp_path_factory.mktemp("cluster"), postgres, redis) as made:
        yield made


@pytest.mark.xdist_group("cluster-chaos")
@pytest.mark.parametrize("fault", clustered.FAULTS)
def test_a_cluster_run_finishes_by_itself_and_keeps_its_promises(fault, rig):
    assert rig.suffer(fault, _KINDS.get(fault, Trial)).violations == []
