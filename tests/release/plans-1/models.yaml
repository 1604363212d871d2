# Every model setting, API and source of a price.
cases: cases.csv
vars: {rules: {file: rules.txt}}
system: "{{ rules }}"
prompt: "What is the capital of {{ country }}?"
budget: 5
repeats: 2
breakdown: [tier, served_by]
cluster_by: pair
on_failure: withhold
providers:
  chat: {api: openai, base_url: "http://127.0.0.1:8900/v1"}
  responses: {api: openai-responses, base_url: "http://127.0.0.1:8900/v1"}
  messages: {api: anthropic, base_url: "http://127.0.0.1:8900/v1"}
  contents: {api: gemini, base_url: "http://127.0.0.1:8900/v1beta"}
  openrouter: {base_url: "http://127.0.0.1:8900/v1", api_key_env: null}
  ollama: {base_url: "http://127.0.0.1:8900/v1"}
defaults: {max_tokens: 2000, price: {input: 1, output: 2}}
models:
  - chat/sim-plain
  - model: chat/sim-everything
    name: everything
    prompt: "Name the capital of {{ country }}."
    temperature: 0.5
    top_p: 0.9
    seed: 7
    stop: [END]
    reasoning_effort: low
    json_schema: {type: object, properties: {city: {type: string}}}
    extra_body: {top_k: 5}
    stream: true
    concurrency: 2
    rpm: 6000
    tpm: 10000000
    timeout: 30
    price: {input: 1, output: 2, cached_input: 0.1, cache_write: 1.25, per_request: 0.001, tiers: [{above_input_tokens: 1000, input: 2, output: 4}]}
  - responses/sim-responses
  - {model: messages/sim-messages, reasoning_tokens: 1024}
  - contents/sim-contents
  - {model: openrouter/sim-listed, price: null, route: [first-host]}
  - {model: ollama/sim-local, price: null}
  - {model: chat/sim-retired, retired: true}
  - {name: imported, answers: elsewhere.jsonl}
graders: [exact]
