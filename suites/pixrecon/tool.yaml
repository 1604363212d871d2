# PixRecon with and without a tool that compares two times. The prompt is the same in both conditions.
# The cases are generated, so scores cannot be compared with the published benchmark's.
name: pixrecon_tool
cases: pixrecon.jsonl
prompt_file: pixrecon.txt
budget: 3  # US$ for the whole run
defaults: {max_tokens: 8192}
models:  # yours go here, each twice; these need OPENROUTER_API_KEY
  - {name: gpt-oss, model: openrouter/openai/gpt-oss-120b}
  - name: gpt-oss+tool
    model: openrouter/openai/gpt-oss-120b
    tools: [compare_instants]
    max_turns: 30  # room to check every payment, one call at a time
graders:
  - {type: pixrecon}
breakdown: [tier, exceptions]
on_failure: zero
