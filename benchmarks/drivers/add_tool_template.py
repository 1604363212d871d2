"""Copies a ChatML model to a folder, with templates that let `transformers serve` send it tools and read its calls.

A model this small never chooses to call a tool, or keeps to a judge's form. So the template begins the call or the
verdict for it, much as a provider does for `tool_choice`, and the model writes the argument or the score.
"""

import shutil
import sys
from pathlib import Path

from huggingface_hub import snapshot_download  # pyright: ignore[reportMissingImports]
from transformers import AutoTokenizer  # pyright: ignore[reportMissingImports]

CHAT = """<|im_start|>system
You are a helpful assistant.{% if tools %} Your tools: {{ tools | tojson }}{% endif %}<|im_end|>
{% for message in messages %}<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{% for call in message.tool_calls or [] %}I will ask the {{ call.function.name }}.{% endfor %}
{{ "The tool's result: " if message.role == "tool" }}{{ message.content or "" }}<|im_end|>
{% endfor %}<|im_start|>assistant
{% if tools and messages[-1].role == "user" %}{% set tool = tools[0].function %}
<tool_call>{"name": "{{ tool.name }}", "arguments": {"{{ tool.parameters.required[0] }}":{% endif %}
{% if '"score"' in messages[-1].content %}{"reason": "I compared it with the right answer.", "score":{% endif %}"""
RESPONSE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "tool_calls": {
            "open": "<tool_call>",
            "close_pattern": r"</tool_call>|<\|im_end\|>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|im_end|>", "content": "text"},
    },
}

if __name__ == "__main__":
    model, folder = sys.argv[1], Path(sys.argv[2])
    shutil.copytree(snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"]), folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template, tokenizer.response_template = CHAT, RESPONSE
    tokenizer.save_pretrained(folder)
