"""Model-written answers, and the letter that a reader would take from each."""

import pytest

from gridledger.grading.base import InvalidAnswer
from gridledger.grading.reading.letters import chosen_letter

CHOSEN = {
    "touched by another script": [
        "正确答案是C",
        "应该选C。",
        "答えはCです。",
        "답은 C입니다",
        "（Ｃ）",
        "คำตอบคือC",
        "A. 这个说法有误，因此选择C",
        "答案：C，A错误",
        "C、长江",
        "C项正确，B项错误",
        "不选A，选C",
    ],
    "in other languages": [
        "A passt nicht. Die richtige Antwort ist C.",
        "B no encaja. La respuesta correcta es la C.",
        "A resposta correta é a alternativa C, e não B.",
        "B est faux. La bonne réponse est C.",
        "B не подходит.\nОтвет: C",
        "D salah. Jawaban: C",
        "B गलत है। उत्तर: C",
        "Đáp án đúng là C, không phải B.",
    ],
    "in LaTeX, tags or JSON": [
        "With R fixed, $\\text{The answer is } (C)$",
        "If P holds, \\[\\boxed{\\textbf{(C)}\\ 12}\\]",
        "B? Hardly. <answer>C</answer>",
        '{"reason": "B is too cold", "answer": "C"}',
        "B fails. \\boxed{\\mathrm{c}}",
    ],
    "declared among other capitals": [
        "C is the right answer, since B is a fish.",
        "Option C is correct; option D is a metal.",
        "B is slow, so the answer has to be C.",
        "The answer to this question is most likely C, given vitamin D.",
        "D melts.\nFinal answer – C",
        "D melts. The best option is **C**.",
        "B is a gas, so I'd go with C.",
        "A sinks and B melts. Therefore, C.",
        "### Answer\nC",
        "**Answer:**\n\n**C. Both A and B**",
        "Answer: C) None of the above",
        "Let us check each answer:\nA) wrong\nB) wrong\nC) right\n\nSo C is correct.",
    ],
    "beside rejected options": [
        "The answer is C. Answer B is incorrect.",
        "Answer: C\n\nAnswer A: too small.\nAnswer B: too large.",
        "The answer is C. The most tempting answer is D.",
        "The answer is C. If the answer were B, it would float. If the answer is D, it would melt.",
        "The answer is C, and D is a trap.",
        "The answer is (C), (A) is a planet.",
        "The answer is not B but C.",
        "The answer is C, not D.",
        "C, not D.",
        "Is the answer B? No. The answer is C.",
        "正确答案是C。常见的错误答案是B。",
    ],
    "as a label": ["c) granite", "(c) A dog", "c. Vitamin D", "C: twelve"],
}
NOT_CHOSEN = [
    "The answer is definitely not C.",
    "The answer can't be C.",
    "I don't think the answer is C.",
    "It isn't (C).",
    "We can rule out C.",
    "Choice C is false.",
    "C is not correct.",
    "(C) is wrong.",
    "C ist falsch.",
    "答案不是C",
    "C不正确",
    "정답은 C가 아닙니다",
    "C & D",
    "Answer: C & D",
    "Answer: C/D",
    "Answer: C (or D)",
    "Answer: C, D and E are all right",
    "The answer is C and D.",
    "The answer is either C or D.",
    "The answer is C) cats or D) dogs.",
    "B and C are correct.",
    "B or C is correct.",
    "答案：C或D",
    "答案是C，D",
    "Antwort: C oder D",
    "\\boxed{B} or \\boxed{C}",
    "\\boxed{C, D}",
    "Answer: CD",
    "B\nC",
    "Vitamin C prevents scurvy.",
    "It boils at 100 °C.",
    "e.g. a dog",
]


@pytest.mark.parametrize("kind", CHOSEN)
def test_the_letter_is_read(kind):
    assert {text: read(text) for text in CHOSEN[kind]} == dict.fromkeys(CHOSEN[kind], "C")


def test_a_denial_or_a_hedge_is_no_choice():
    assert {text: read(text) for text in NOT_CHOSEN} == dict.fromkeys(NOT_CHOSEN)


def read(text):
    try:
        return chosen_letter(text)
    except InvalidAnswer:
        return None
