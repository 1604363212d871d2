# Cents Matter with and without a calculator. The prompt is the same in both conditions.
# The cases are generated, so scores cannot be compared with the published benchmark's.
name: cents_matter_tool
cases: cents_matter.jsonl
prompt_file: cents_matter.txt
budget: 1  # US$ for the whole run
defaults: {max_tokens: 8192}
models:  # yours go here, each twice; these need OPENROUTER_API_KEY
  - {name: gpt-oss, model: openrouter/openai/gpt-oss-120b}
  - name: gpt-oss+tool
    model: openrouter/openai/gpt-oss-120b
    tools: [calculator]
    max_turns: 16  # room to work out every line, one operation at a time
graders:
  - {type: cents_matter}
breakdown: [family]
cluster_by: pair
on_failure: withhold
