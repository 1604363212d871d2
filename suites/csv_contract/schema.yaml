# CSV Contract Integrity with and without structured output. The prompt is the same in both conditions.
# The cases are generated, so scores cannot be compared with the published benchmark's.
name: csv_contract_schema
cases: csv_contract.jsonl
# Without the development cases: {path: csv_contract.jsonl, where: {group: [original, composed]}}
prompt_file: csv_contract.txt
budget: 1  # US$ for the whole run
defaults: {max_tokens: 8192}
models:  # yours go here, each twice; these need OPENROUTER_API_KEY
  - {name: gpt-oss, model: openrouter/openai/gpt-oss-120b}
  - name: gpt-oss+schema
    model: openrouter/openai/gpt-oss-120b
    json_schema: {file: csv_contract_schema.json}
    route: {require_parameters: true}  # OpenRouter only: else it may pick a host that ignores the schema
graders:
  - {name: strict, type: csv_contract}  # the score: bare JSON, as the contract asks
  - {name: one_fence, type: csv_contract, fence: json}  # a diagnosis: only answers inside one json fence
breakdown: [group, recipe]
cluster_by: recipe
on_failure: zero
