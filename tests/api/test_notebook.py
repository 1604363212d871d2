"""The Python API, in a real Jupyter kernel."""

import json

import pytest
from jupyter_client.manager import KernelManager

from support.project import PRICE

pytestmark = pytest.mark.slow

SET_UP = """
import asyncio, gridledger, numpy, pandas
frame = pandas.DataFrame(
    {"n": numpy.arange(2), "size": numpy.float32([0.1, "nan"]), "day": pandas.to_datetime(["2026-12-01", None])},
    index=pandas.Index(["x", "y"], name="id"),
).assign(expected="OK")
WORD, SECRET = "OK", "a-secret-in-a-global"
def is_right(text):
    return text == WORD
def grade(case, answer):
    return is_right(answer.text) and bool(SECRET)
def shout(word: str) -> str:
    "Shouts it."
    return word.upper()
async def mine(messages, case):
    return "OK" if case.fields["n"] else "no"
def grid():
    return {**LAB, "cases": frame, "prompt": "{{ n }} {{ size }} {{ day }}",
            "graders": [grade, lambda case, answer: 0.5],
            "models": [{"model": "sim/a", "tools": [shout]}, {"function": mine, "price": {"per_request": 0.01}}]}
"""


@pytest.fixture
def cell(project, sim):
    """Runs code, and returns what the notebook shows of its last value."""
    manager = KernelManager()
    manager.start_kernel(cwd=str(project.folder), env=project.env)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run(code):
        shown = {}

        def note(message):
            shown.update(message["content"].get("data", {}))

        reply = client.execute_interactive(code, timeout=120, output_hook=note)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return shown

    lab = {"budget": 1, "providers": {"sim": {"api": "openai", "base_url": sim.url}}, "defaults": {"price": PRICE}}
    run(f"LAB = {lab!r}\n{SET_UP}")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def value_of(cell, expression):
    return json.loads(eval(cell(f"import json; json.dumps({expression})")["text/plain"]))


def test_frames_and_functions_from_cells_run_and_show_as_tables(cell, project, sim):
    call = {"tool_calls": [{"name": "shout", "arguments": {"word": "ok"}}]}
    sim.configure({"default": {"conversations": {"": [call, "{{result}}"]}}})
    assert value_of(cell, "gridledger.plan(grid())['jobs']") == 4
    shown = cell("await gridledger.arun(grid())")
    assert "<table" in shown["text/html"] and "Scores: grade" in shown["text/plain"]
    assert {each.prompt for each in sim.calls} == {"0 0.1 2026-12-01T00:00:00", "1 null null"}
    cell("table = gridledger.table()")
    assert value_of(cell, "table[['case', 'scores.grade']].values.tolist()") == [["x", 1], ["x", 0], ["y", 1], ["y", 1]]
    assert value_of(cell, "table.cost_usd.sum()") == pytest.approx(float(sim.billed) + 0.02)
    assert value_of(cell, "gridledger.compare('a', 'mine')['wins']") == 1

    checkpoint = value_of(cell, "gridledger.runs()[0]['checkpoint']")
    cell(SET_UP)
    assert value_of(cell, "gridledger.run(grid())['checkpoint']") == checkpoint
    cell("WORD = 'no'")
    view = value_of(cell, "gridledger.regrade(grid())['views'][0]")
    assert (view["post_hoc"], [each["mean_score"] for each in view["models"]]) == (True, [0, 0.5])
    project.cli("export", "--format", "bundle")
    stored = b"".join(path.read_bytes() for path in (project.folder / "grid-bundle/blobs").iterdir())
    assert all(source in stored for source in (b"return text == WORD", b"word.upper()", b"async def mine"))
    assert b"a-secret-in-a-global" not in stored


def test_cancelling_drains_the_run(cell, sim):
    sim.configure({"default": {"hold": True}})
    cell("slow = {**LAB, 'cases': map(str, range(9)), 'models': [{'model': 'sim/a', 'concurrency': 2}]}")
    cell("task = asyncio.create_task(gridledger.arun(slow))")
    sim.wait_for(lambda _: sim.open_calls == 2)
    cell("task.cancel()\nwhile gridledger.runs()[0]['state'] != 'draining': await asyncio.sleep(0.02)")
    sim.release()
    cell("await asyncio.wait([task]); assert task.cancelled()")
    assert value_of(cell, "gridledger.report()['jobs']['outcomes']") == {"pending": 7, "answered": 2}
    assert value_of(cell, "(await gridledger.aresume())['new_calls']") == 7
