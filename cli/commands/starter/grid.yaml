# `gridledger plan grid.yaml` checks this file and shows the worst-case cost. `gridledger run grid.yaml` runs it.
name: capitals
cases: cases.csv
system: Answer with the city's name alone.
prompt: "What is the capital of {{ country }}?"
budget: 0.25  # US$ for the whole run
defaults: {max_tokens: 2048}
models:  # provider/model. These need OPENROUTER_API_KEY, exported or in a .env file here.
  - openrouter/openai/gpt-oss-120b
  - openrouter/meta-llama/llama-3.3-70b-instruct
  # A local server instead:
  # - {model: ollama/llama3.2, price: {input: 0, output: 0}}
graders:
  - {type: exact, ignore_case: true}
  - {type: contains}
breakdown: [continent]
