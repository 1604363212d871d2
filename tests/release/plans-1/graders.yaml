# The built-in graders, bare and with every option.
cases:
  - {input: Pick one., expected: "1"}
  - {input: Pick another., expected: "2"}
budget: 1
providers:
  sim: {api: openai, base_url: "http://127.0.0.1:8900/v1"}
models:
  - {model: sim/a, max_tokens: 100, price: {input: 1, output: 2}}
graders:
  - exact
  - contains
  - regex
  - number
  - json
  - {name: loose, type: exact, ignore_case: true, extract: '(\d)', grade_truncated: true, timeout: 5}
  - {name: near, type: number, tolerance: 0.5, locale: de}
  - {name: shaped, type: json, fence: optional, schema: {type: integer}, fields: [], unordered: true}
