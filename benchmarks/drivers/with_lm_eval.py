"""lm-eval at its quickest: the Python API, with no tokenizer, bootstrap, sample log or index of its tasks."""

import json
import sys

import datasets
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager


def main(url, cases, max_tokens, concurrency, cache=None):
    def load(**_):
        with open(cases) as lines:
            return {"test": datasets.Dataset.from_list([json.loads(line) for line in lines])}

    task = {
        "task": "bench",
        "custom_dataset": load,
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "input",
        "doc_to_target": "expected",
        "generation_kwargs": {"max_gen_toks": int(max_tokens), "until": []},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    found = simple_evaluate(
        model="local-chat-completions",
        model_args={"model": "simulated", "base_url": f"{url}/chat/completions", "num_concurrent": int(concurrency)},
        tasks=[task],
        task_manager=TaskManager(include_defaults=False),
        apply_chat_template=True,
        use_cache=cache,
        bootstrap_iters=0,
        log_samples=False,
        torch_random_seed=None,
    )
    if found["results"]["bench"]["exact_match,none"] != 1:
        sys.exit("An answer was wrong.")


if __name__ == "__main__":
    main(*sys.argv[1:])
