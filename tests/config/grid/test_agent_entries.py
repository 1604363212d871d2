import json
import sys

import pytest

from gridledger.common.errors import InputError
from gridledger.config.grid.declared_keys import declared_in_file
from gridledger.config.grid.load import load_grid
from gridledger.scheduler.planning.compiled_grid import CompiledGrid
from gridledger.scheduler.planning.preview import preview
from gridledger.scheduler.planning.read_grid import GridOptions

PRICE = {"input": 1, "output": 2}
COMMAND = [sys.executable, "agent.py"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("agent.py", "prompts/a.txt", "prompts/deep/b.txt", "prompts/__pycache__/c.pyc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)


def grid(agent=None, **entry):
    return {
        "cases": [{"topic": "a"}],
        "budget": 1,
        "providers": {"lab": {"api": "openai", "base_url": "http://127.0.0.1:9/v1"}},
        "defaults": {"price": PRICE, "agent": {"command": COMMAND} | (agent or {})},
        "models": [{"model": "lab/m", **entry}],
    }


def compiled(source):
    with CompiledGrid(load_grid(source, {}), {}, {}) as found:
        return found


def test_a_key_that_no_model_uses_is_known_from_the_grid_and_from_its_stored_file():
    source = grid()
    source["providers"]["idle"] = {"base_url": "http://127.0.0.1:9/v1", "api": "openai", "api_key_env": "IDLE"}
    loaded = load_grid(source, {})
    assert loaded.key_variables() == declared_in_file(loaded.source_name, loaded.source) == ["IDLE"]
    assert declared_in_file("g.yaml", b"defaults: {headers: {A: {env: ORG}}}\ncases: [{env: PATH}]") == ["ORG"]


def test_files_are_those_of_the_command_unless_they_are_named():
    assert list(compiled(grid()).models[0].spec.agent.files) == ["agent.py"]
    assert list(compiled(grid({"files": "prompts/*"})).models[0].spec.agent.files) == [
        "prompts/a.txt",
        "prompts/deep/b.txt",
    ]


def test_a_matrix_sweeps_agents_and_their_variables_and_an_entry_may_opt_out():
    agents = {name: {"command": [*COMMAND, name]} for name in ("old", "new")}
    found = compiled(grid() | {"matrix": {"agent": agents, "depth": [1, 2]}})
    given = [json.loads(found.first_case[1][model.prompt][-1]["content"])["vars"] for model in found.models]
    assert [(model.spec.agent.command[-1], each) for model, each in zip(found.models, given, strict=True)] == [
        (name, {"depth": depth}) for name in agents for depth in (1, 2)
    ]
    plain = grid(agent=None) | {"prompt": "{{ topic }}", "models": ["lab/m", {"model": "lab/n", "agent": None}]}
    assert [bool(model.spec.agent) for model in compiled(plain).models] == [True, False]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (grid({"command": "python agent.py"}), "must be a list of words"),
        (grid({"command": ["agent.py"]}), "Write ./agent.py"),
        (grid({"command": ["./agent.py"]}), "not a file that can be run"),
        (grid({"files": ["promts/*"]}), "no file matches"),
        (grid({"max_calls": 501}), "max_calls"),
        (grid({"replace": "x", "also": {"x": "lab/x"}}), "under `also` too"),
        (grid({"also": {"x": {"model": "lab/x", "prompt": "a"}}}), "remove `prompt`"),
        (grid({"also": {"x": {"model": "lab/x", "price": None}}}), "no price is known for agent:lab/x"),
        (grid({"also": {"x": "lab/x", "y": {"model": "lab/x", "seed": 1}}}), "Give one a `name`"),
        (grid(tools=["calculator"]), "brings its own tools"),
        (grid(stream=True), "each request says"),
        (grid(batch=True), "waits for each reply"),
        (grid(cache=True), "its own cache marks"),
        (grid(max_turns=3), "max_turns"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError) as error:
        compiled(source)
    assert message in str(error.value)


def test_plan_says_what_it_cannot_know(tmp_path):
    def planned(**agent):
        plan = preview(f"sqlite:///{tmp_path}/none.db", grid(agent, max_tokens=1000), GridOptions())
        return float(plan["worst_case_usd"]), " ".join(plan["warnings"])

    (few, warned), (more, _) = planned(max_calls=2), planned(max_calls=4)
    assert 2 * 0.002 < few < more / 2 and "is no bound" in warned
    assert planned(max_calls=2, also={"x": {"model": "lab/x", "price": {"input": 10, "output": 20}}})[0] > 10 * few
    assert planned(max_usd=0.5)[0] == 0.5 and "is no bound" not in planned(max_usd=0.5)[1]
    assert "more than the agent's max_usd" in planned(max_usd=0.001)[1]


def test_a_max_usd_that_no_call_can_fit_is_refused():
    with pytest.raises(InputError, match=r"max_usd of 0\.0001 is too small for any call of lab/m.*Raise it"):
        compiled(grid({"max_usd": 0.0001}))
    compiled(grid({"max_usd": 0.001}))  # the program may ask for few tokens
    compiled(grid({"max_usd": 0.0001, "also": {"x": {"model": "lab/x", "price": {"input": 0, "output": 0}}}}))
    compiled(grid({"max_usd": 0.0001}, retired=True))
