"""A provider's limits over its models and runs, and whose turn it is. The clock is the tests' own."""

from collections import Counter

import pytest
from sqlalchemy import Engine, event

from gridledger.common.errors import InputError
from gridledger.config.grid.load import load_grid
from gridledger.ledger.job_numbers import job_number, lane_of
from gridledger.ledger.shared.monthly_cap import set_cap
from gridledger.ledger.storage.row_io import Sql
from gridledger.ledger.store import Ledger
from gridledger.ledger.writes import receipts, run_control
from gridledger.scheduler.loop import _wants
from gridledger.scheduler.planning.preview import preview
from gridledger.scheduler.planning.read_grid import GridOptions
from gridledger.scheduler.queue_feeder import Feeder, fair_shares
from support.runs import admit, answer, grid_of, serve, write_grid

URL = "http://127.0.0.1:9/v1"


@pytest.fixture
def ledger(tmp_path):
    with Ledger(f"{tmp_path}/ledger.db", create=True, scratch=True) as opened:
        opened.now = 2e9
        opened.database.now = lambda _: opened.now
        yield opened


def grid_with(providers, models, cases=40, **settings):
    grid = grid_of(cases, **settings) | {"models": [{"model": each} for each in models]}
    return grid | {"providers": {name: {"base_url": URL, **each} for name, each in providers.items()}}


def start(ledger, name, models=("sim/a",), providers=None, cases=40, settings=None, **limits):
    write_grid(ledger, grid_with(providers or {"sim": limits}, models, cases, **settings or {}), name)
    with ledger.write(name) as state:
        run_control.start(state, "embedded")
    serve(ledger, name)


def send_all(ledger, name, lane=1):
    """With no scheduler. Returns how many calls are then open."""
    with ledger.write(name) as state:
        for case in range(1, 41):
            admit(state, job_number(lane, 1, case), f"attempt-{state.run.size}")
        return state.lanes[lane].open


def tick(ledger, name, feeder=None, lanes=None):
    """Admits what the run's scheduler publishes."""
    with ledger.read(name) as state:
        messages = (feeder or Feeder()).feed(state, dict.fromkeys(lanes or state.lanes, 100), 0).messages
    with ledger.write(name) as state:
        sent = [admit(state, job, f"attempt-{job}") for *_, calls in messages for job, _ in calls]
    return [each.reservation for each in sent]


def reply(ledger, reservations):
    for each in reservations:
        with ledger.write(each.run) as state:
            receipts.record(state, each, answer(""))


def lanes_of(reservations):
    return Counter((each.run, lane_of(each.job)) for each in reservations)


@pytest.mark.parametrize(
    ("second", "opens"),
    [
        ({"sim": {"concurrency": 5}}, 0),
        ({"sim": {"concurrency": 9}}, 0),
        ({"sim": {}}, 0),
        ({"other": {"base_url": "http://LOCALHOST:9/v1/"}}, 0),
        ({"sim": {"base_url": "http://127.0.0.1:10/v1", "concurrency": 40}}, 40),
        ({"sim": {"api_key_env": "SECOND_KEY"}}, 32),
    ],
)
def test_runs_share_the_lowest_limit_on_an_address_and_key(ledger, second, opens):
    start(ledger, "first", concurrency=5)
    start(ledger, "second", [f"{next(iter(second))}/b"], second)
    assert (send_all(ledger, "first"), send_all(ledger, "second")) == (5, opens)


def test_two_names_in_one_grid_have_a_limit_each(ledger):
    start(ledger, "first", ["small/a", "large/b"], {"small": {"concurrency": 5}, "large": {"concurrency": 2}})
    start(ledger, "second", ["small/a"], {"small": {}})
    assert [send_all(ledger, "first", 1), send_all(ledger, "first", 2), send_all(ledger, "second")] == [5, 2, 0]


def test_a_crashed_run_keeps_neither_its_slots_nor_its_limit(ledger):
    start(ledger, "first", concurrency=2)
    start(ledger, "second", concurrency=3)
    serve(ledger, "first", seconds=30)
    assert (send_all(ledger, "first"), send_all(ledger, "second")) == (2, 0)
    ledger.now += 31
    assert send_all(ledger, "second") == 3


def test_a_wait_outlasts_its_run_but_not_its_limit(ledger):
    start(ledger, "first", rpm=0.01)
    assert send_all(ledger, "first") == 1
    serve(ledger, "first", seconds=0)
    start(ledger, "second", rpm=0.01)
    ledger.now += 60
    assert send_all(ledger, "second") == 0
    changes = write_grid(ledger, grid_with({"sim": {"rpm": 10}}, ["sim/a"]), "second")
    assert changes == ["sim/a: its provider's rpm was 0.01, now 10.0"]
    assert send_all(ledger, "second") == 1


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"rpm": 120}, {"tpm": 120 * 150}], ids=str)
def test_runs_and_their_models_take_turns_however_eager_one_scheduler_is(ledger, limit):
    start(ledger, "eager", ["sim/a", "sim/b", "sim/c"], **limit)
    start(ledger, "other", cases=1000)
    sent = []
    for _ in range(24):
        sent += (new := tick(ledger, "eager") + tick(ledger, "eager") + tick(ledger, "other"))
        ledger.now += 0.51
        reply(ledger, new)
    counts = lanes_of(sent)
    assert 24 <= len(sent) <= 26
    assert abs(2 * counts["other", 1] - len(sent)) <= 1
    assert {counts["eager", lane] for lane in (1, 2, 3)} <= {4, 5}


def test_slots_are_shared_evenly_and_those_that_one_run_cannot_use_go_to_the_others(ledger):
    start(ledger, "first", ["sim/a", "sim/b"], concurrency=10)
    start(ledger, "narrow", settings={"concurrency": 2})
    start(ledger, "broke", settings={"budget": 0})
    start(ledger, "last")
    sent = [each for name in ("first", "narrow", "broke", "last") for each in tick(ledger, name)]
    assert lanes_of(sent) == {("first", 1): 2, ("first", 2): 2, ("narrow", 1): 2, ("last", 1): 4}


def test_a_run_that_does_not_take_its_turn_is_passed_over(ledger):
    start(ledger, "suspended", concurrency=1)
    start(ledger, "awake")
    feeder = Feeder()
    assert not tick(ledger, "awake", feeder)
    ledger.now += 2
    reply(ledger, sent := tick(ledger, "awake", feeder))
    assert len(sent) == 1
    ledger.now += 5
    assert not tick(ledger, "awake", feeder)
    assert tick(ledger, "suspended")


def test_turns_that_the_feeder_does_not_use_for_one_model_go_to_another(ledger):
    start(ledger, "run", ["sim/a", "sim/b", "sim/c"], concurrency=2)
    assert lanes_of(tick(ledger, "run", lanes=[3])) == {("run", 3): 2}


def test_a_run_under_no_limit_makes_no_query_for_those_of_others(db_url, monkeypatch):
    with Ledger(db_url, create=True) as ledger:
        start(ledger, "free")
        start(ledger, "limited", providers={"sim": {"base_url": "http://127.0.0.1:10/v1", "rpm": 1}})

        def statements():
            seen, tuples = [], Sql.tuples  # which on SQLite goes past SQLAlchemy's events
            monkeypatch.setattr(Sql, "tuples", lambda *given: seen.append(str(given[1])) or tuples(*given))
            event.listen(Engine, "before_cursor_execute", note := lambda _c, _k, text, *_: seen.append(text))
            try:
                reply(ledger, tick(ledger, "free")[:1])
            finally:
                event.remove(Engine, "before_cursor_execute", note)
            return [each for each in seen if any(word in each for word in ("workers", "paces", "advisory", "deleted_"))]

        assert not statements()
        set_cap(ledger.database, 10**12)
        assert statements()


def test_a_built_in_provider_takes_limits_for_its_judges_too():
    judge = {"type": "judge", "rubric": "Right?", "model": "openai/j"}
    limits = {"rpm": 500, "concurrency": 64}
    grid = load_grid(grid_of() | {"providers": {"openai": limits}, "models": ["openai/a"], "graders": [judge]}, {})
    for spec in (grid.models[0].spec, grid.graders[0].judge):
        assert (spec.provider.base_url, spec.provider.rpm, spec.concurrency) == ("https://api.openai.com/v1", 500, 64)


def test_a_limit_that_only_batches_would_meet_is_refused(tmp_path):
    grid = grid_of(batch=True) | {"providers": {"openai": {"rpm": 5}}, "models": ["openai/a"]}
    with pytest.raises(InputError, match=r"providers.openai.rpm.*a batch is sent whole"):
        preview(f"{tmp_path}/ledger.db", grid, GridOptions())


def test_models_that_their_provider_holds_back_leave_the_clusters_slots_to_others(ledger):
    providers = {"sim": {"concurrency": 6}, "free": {"base_url": "http://127.0.0.1:10/v1"}}
    start(ledger, "run", ("free/a", "sim/b", "sim/c", "sim/d"), providers)
    assert send_all(ledger, "run", lane=2) == 6
    with ledger.read("run") as state:
        shares = fair_shares(_wants([state]), 24)
    assert {lane: share for (_, lane), share in shares.items()} == {1: 18, 2: 6}


def test_a_clusters_runs_share_the_limit_while_its_scheduler_is_away(ledger):
    """Workers still take what is queued, and agents make their calls with no scheduler."""
    for name in ("first", "second"):
        write_grid(ledger, grid_with({"sim": {"concurrency": 5}}, ["sim/a"]), name)
        with ledger.write(name) as state:
            run_control.start(state, "cluster")
    assert (send_all(ledger, "first"), send_all(ledger, "second")) == (5, 0)
