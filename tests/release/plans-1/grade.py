def grade(case, answer):
    return answer.text == case.expected
