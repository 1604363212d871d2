import re

import pytest

from gridledger.simulator.scenario import ScenarioError, load_scenario, parse_scenario


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"latncy": 1}, "models.m.latncy: unknown key"),
        ({"latency": [2, 1]}, "models.m.latency: write the range as"),
        ({"latency": -1}, "models.m.latency"),
        ({"price": {"input": "NaN", "output": 1}}, "models.m.price.input"),
        ({"reply": {"fault": "dropp"}}, "no fault is called 'dropp'; try drop"),
        ({"reply": []}, "models.m.reply"),
        ({"reply": {"fault": "drop", "status": 500}}, "not both"),
        ({"reply": {"output_tokens": 1, "reasoning_tokens": 2}}, "includes reasoning_tokens"),
        ({"reply": {"headers": {"a": "b\nc"}}}, "headers.a"),
        ({"reply": {"headers": {"a b": "c"}}}, "headers.a b"),
        ({"faults": {"drop": 0.6, "stall": 0.6}}, "more than 1"),
        ({"rate_limit": {"burst": 5}}, "burst needs per_second"),
    ],
)
def test_a_mistake_is_named_with_its_place(behaviour, message):
    with pytest.raises(ScenarioError, match=re.escape(message)):
        parse_scenario({"models": {"m": behaviour}})


@pytest.mark.parametrize(
    ("name", "content"), [("a.yaml", b"a: ["), ("a.json", b"{"), ("a.yaml", b"\xff"), ("a.yaml", b"- 1")]
)
def test_an_unreadable_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ScenarioError, match=name):
        load_scenario(tmp_path / name)


def test_the_manuals_example_runs(request, tmp_path, serve, chat):
    manual = (request.config.rootpath / "docs" / "internals" / "simulator.md").read_text()
    (tmp_path / "scenario.yaml").write_text(manual.split("```yaml")[1].split("```")[0])
    simulator = serve()
    simulator.configure(load_scenario(tmp_path / "scenario.yaml"))
    assert "Paris" in chat(simulator, "What is the capital of France?", model="careful").text
