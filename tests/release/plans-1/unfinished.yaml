# Stopped at its budget, with nothing asked.
cases:
  - {input: Pick one., expected: A}
  - {input: Pick another., expected: B}
  - {input: Pick a third., expected: C}
budget: 0
providers:
  sim: {api: openai, base_url: "http://127.0.0.1:8900/v1"}
models:
  - {model: sim/a, max_tokens: 100, price: {input: 1, output: 2}}
graders: [choice]
