# Cents Matter in one turn, and in two: first list the signed events, then compute. Only the last reply is graded.
# The cases are generated, so scores cannot be compared with the published benchmark's.
name: cents_matter_turns
cases: cents_matter.jsonl
prompt_file: cents_matter.txt
budget: 1  # US$ for the whole run
defaults: {max_tokens: 8192}
models:  # yours go here, each twice; these need OPENROUTER_API_KEY
  - {name: gpt-oss, model: openrouter/openai/gpt-oss-120b}
  - name: gpt-oss+turns
    model: openrouter/openai/gpt-oss-120b
    prompt_file: cents_matter_turns.txt
    turns:
      - |
        Agora, a partir dessa lista, calcule quanto deveria ter sido lançado e compare com o valor registrado.

        Responda com um único objeto JSON, sem nenhum outro texto, com exatamente estas chaves:
        - "status": "ok" se o valor registrado está certo, "erro" se está errado, "indeterminado" se as evidências não bastam.
        - "esperado_centavos": o valor correto, um número inteiro de centavos.
        - "diferenca_centavos": o registrado menos o esperado, um número inteiro de centavos.
        Com "indeterminado", os dois números devem ser null.
graders:
  - {type: cents_matter}
breakdown: [family]
cluster_by: pair
on_failure: withhold
