import pytest

from gridledger.grading.graders.code_blocks import code_of
from support.grading import AWKWARD_ANSWERS

ADD = "def add(a, b):\n    return a + b"
DRAFT = "def add(a, b):\n    return a - b"
BODY = "    total = a + b\n    return total"
DOCUMENTED = 'def add(a, b):\n    """\n    ```\n    add(1, 2)\n    ```\n    """\n    return a + b'
SCRIPT = "a, b = map(int, input().split())\nprint(a + b)"


def fenced(text, label="python"):
    return f"```{label}\n{text}\n```\n"


@pytest.mark.parametrize(
    "answer",
    [
        ADD,
        f"Sure:\n{fenced(ADD)}That's all.",
        fenced(ADD, ""),
        fenced(ADD, 'Python title="add.py"'),
        fenced(ADD).replace("\n", "\r\n"),
        f"~~~py\n{ADD}\n~~~",
        f"````python\n{ADD}\n````",
        f"Here it is: ```python\n{ADD}```",
        f"```python\n{ADD}\n",
        f"{ADD}\n```\nThe prompt opened that fence.",
        "1. Write:\n\n   ```python\n   def add(a, b):\n       return a + b\n   ```\n2. Run it.",
        fenced(ADD) + "Use it:\n" + fenced("from solution import add\nprint(add(1, 2))") + fenced("3", ""),
        fenced("pip install add", "bash") + fenced(ADD) + fenced(">>> add(1, 2)\n3"),
        fenced(ADD) + fenced("import pytest\ndef test_add():\n    assert add(1, 1) == 2"),
        fenced(ADD) + "The key line is\n" + fenced("return a + b"),
        fenced(f"{DRAFT}\nassert add(1, 1) == 2") + "Oops. Mended:\n" + fenced(ADD),
    ],
)
def test_the_solution_is_found(answer):
    assert code_of(answer) == ADD


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (BODY, BODY),
        (BODY.strip(), BODY),
        ("total = a + b\nreturn total", BODY),
        (fenced(BODY) + fenced("print(add(1, 2), add(3, 4), add(5, 6), add(7, 8))"), BODY),
        (fenced('def add(a, b):\n    """Add."""') + fenced(BODY), BODY),
        (DOCUMENTED, DOCUMENTED),
        (fenced(DOCUMENTED), DOCUMENTED),
        (
            fenced("import math") + fenced("def f(): return 1") + fenced(ADD),
            f"import math\n\ndef f(): return 1\n\n{ADD}",
        ),
        (fenced("1 2", "") + fenced(SCRIPT) + fenced("3", ""), SCRIPT),
        (fenced("int main() {}", "c") + fenced("cc main.c -o main && ./main", "sh"), "int main() {}"),
        ("I cannot.", "I cannot."),
    ],
)
def test_other_shapes_of_code(answer, code):
    assert code_of(answer) == code


def test_awkward_answers_are_read():
    assert all(isinstance(code_of(each[:10_000]), str) for each in AWKWARD_ANSWERS)
