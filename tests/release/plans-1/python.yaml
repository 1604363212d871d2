# The plan holds the grader's absolute path. This one is the same in every working folder, on Linux.
cases:
  - {input: Pick one., expected: A}
  - {input: Pick another., expected: B}
  - {input: Pick a third., expected: C}
budget: 1
providers:
  sim: {api: openai, base_url: "http://127.0.0.1:8900/v1"}
models:
  - {model: sim/a, max_tokens: 100, price: {input: 1, output: 2}}
graders: [{type: python, function: "/proc/self/cwd/grade.py:grade"}]
