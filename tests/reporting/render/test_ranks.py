from gridledger.reporting.ranking import ranked
from gridledger.reporting.render.number_text import clipped, shown_name


def test_a_model_that_retired_on_other_cases_is_marked_and_ranks_last():
    common = {"mean_score": None, "outcomes": {}}
    old = common | {"name": "old", "retired": True, "partial_mean_score": 0.9}
    new = common | {"name": "new", "retired": False, "partial_mean_score": 0.5}
    assert [shown_name(each) for each in ranked([old, new])] == ["new", "old (retired)"]


def test_a_reason_is_cut_between_words():
    assert clipped("the answer misunderstands", 18) == "the answer…"


def test_a_model_that_failed_a_gate_ranks_last():
    common = {"retired": False, "outcomes": {"skipped": 1}}
    standings = {"failed": 90, "stopped": 90, "passed": 20}
    models = [common | {"standing": standing, "decided_at": cases} for standing, cases in standings.items()]
    assert [each["standing"] for each in ranked(models)] == ["passed", "stopped", "failed"]
