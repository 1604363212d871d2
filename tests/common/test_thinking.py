import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridledger.common.thinking import part_thinking

CHANNELS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Oslo<|return|>"


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hm.</think>Oslo",
        "\n<THINKING>\nHm.\n</THINKING>\n\nOslo\n",
        "Hm.\n</think>\nOslo",
        "[THINK]Hm.[/THINK]Oslo",
        "◁think▷Hm.◁/think▷Oslo",
        "<seed:think>Hm.</seed:think>Oslo",
        "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Oslo<|END_RESPONSE|>",
        "<|channel>thought\nHm.<channel|>Oslo",
        CHANNELS,
        "analysisHm.assistantfinalOslo",
        "Sure! <think>Hm.</think> Oslo",
        "<think></think>Bern<think>Hm.</think>Oslo",
        "Oslo\n<think>Hm.</think>",
    ],
)
def test_thinking_is_parted_from_the_answer(text):
    assert part_thinking(text) == ("Oslo", "Hm.")


@pytest.mark.parametrize("text", ["<think>Oslo", "Well.\n[THINK]Oslo", "<think>Oslo</think>\n", CHANNELS[:33] + "Oslo"])
def test_thinking_alone_leaves_no_answer(text):
    final, thinking = part_thinking(text)
    assert final == "" and "Oslo" in thinking


@pytest.mark.parametrize(
    "text",
    [
        " Oslo\n",
        "Wrap it in <think> and </think> tags.",
        "The <think> tag opens it.",
        "It ends at `</think>`, then comes the answer.",
        '{"stop": "</think>", "n": 3}',
        "text.split('</think>')[-1]",
        "```xml\n<think>\nHm.\n</think>\n```",
    ],
)
def test_an_answer_that_speaks_of_the_marks_stays_whole(text):
    assert part_thinking(text) == (text, None)
    assert part_thinking(f"<think>Hm.</think>{text}") == (text.strip(), "Hm.")


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.text("ab \n\"'`<>/", max_size=40))
def test_whatever_the_thinking_holds_the_answer_follows_it(thinking):
    assert part_thinking(f"<think>{thinking}</think>Oslo").final == "Oslo"
