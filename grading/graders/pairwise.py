"""The `pairwise` grader: the prompt that sets two answers side by side, in one order, and how its reply is read.

A stored reply is found by the prompt's exact words, so a change to them costs money.
"""

from itertools import takewhile

from ...common.thinking import part_thinking
from ...config.case import Case, Message
from ...config.providers.structured_verdicts import WINNER_FORM
from ..base import OptionError
from ..types import Answer, Grade
from .judge import Judge
from .verdict import read_word

_TASK = "You are comparing two answers, A and B, by a rubric."
_CLOSING = (
    "Say which answer is better by the rubric alone, or that they tie. Neither their order nor their length is a "
    f"merit. Think it through briefly, then end your reply with one JSON object: {WINNER_FORM}"
)
_FOR_THE_FIRST = {"B": 0.0, "tie": 0.5, "A": 1.0}


class Pairwise(Judge):
    def __init__(self, rubric: str, against: str, show_data: bool = False, show_tools: bool = False) -> None:
        super().__init__(rubric, None, show_data, show_tools)
        if not isinstance(against, str):
            raise OptionError("against", "must be the name of one of the models, in quotes if it is a number")

    def prompt(self, case: Case, answer: Answer) -> list[Message]:
        """For planning, which has one answer to go by."""
        return self.prompt_for_two(case, answer, answer)

    def prompt_for_two(self, case: Case, first: Answer, second: Answer) -> list[Message]:
        return self._asking(_TASK, case, *self._side_by_side(first, second), _CLOSING)

    def read_for_two(self, first: Answer, second: Answer, reply: str) -> Grade:
        """The grade of the first."""
        shown = "\n".join(self._side_by_side(first, second)[0].values())
        winner, reason = read_word(part_thinking(reply).final, shown, "winner", [*_FOR_THE_FIRST])
        longer_by = len(first.text.strip()) - len(second.text.strip())
        has_longer = winner != "tie" and longer_by != 0
        metrics = {
            "first_position_wins": None if winner == "tie" else winner == "A",
            "longer_answer_wins": (winner == "A") == (longer_by > 0) if has_longer else None,
        }
        return Grade(_FOR_THE_FIRST[winner], reason=reason, extracted=winner, metrics=metrics)

    def _side_by_side(self, first: Answer, second: Answer) -> tuple[dict[str, str], list[dict[str, str]]]:
        """What both were asked stands once. From where their conversations differ, each has its own."""
        images = self._images(first)
        images += [each for each in self._images(second) if each not in images]
        one, other = (self._said_before(each, images) for each in (first, second))
        shared = [line for line, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
        blocks = {"prompt": "\n\n".join(shared)} if shared else {}
        for letter, answer, said in (("A", first, one), ("B", second, other)):
            if own := said[len(shared) :]:
                blocks[f"before_{letter}"] = "\n\n".join(own)
            blocks |= {f"{name}_{letter}": text for name, text in self._answer_blocks(answer).items()}
        return blocks, images
