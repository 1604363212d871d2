"""The providers' own clients make, list, cancel and read the simulator's batches."""

import io
import json

import anthropic
import openai
import pytest
from google import genai

pytestmark = pytest.mark.slow

SCENARIO = {"default": {"reply": {"echo": True}}, "batches": {"page_size": 1, "hold": True, "runs_only": 1}}
KEYS = ("a", "b")


def lines(rows):
    return io.BytesIO("".join(json.dumps(row) + "\n" for row in rows).encode())


def asking(key):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": key}]}


def test_openai(sim):
    sim.configure(SCENARIO)
    client, url = openai.OpenAI(base_url=sim.url, api_key="k", max_retries=0), "/v1/chat/completions"
    rows = [{"custom_id": key, "method": "POST", "url": url, "body": asking(key)} for key in KEYS]
    file = client.files.create(file=lines(rows), purpose="batch")
    openai.types.FileObject.model_validate(file.to_dict())
    order = {"input_file_id": file.id, "endpoint": url, "completion_window": "24h"}
    first, second = (client.batches.create(**order, metadata={"n": n}) for n in "12")
    assert [batch.metadata for batch in client.batches.list()] == [{"n": "2"}, {"n": "1"}]
    assert client.batches.cancel(second.id).status == "cancelled"
    sim.release()
    ended = openai.types.Batch.model_validate(client.batches.retrieve(first.id).to_dict())
    output, error = (client.files.content(each).json() for each in (ended.output_file_id, ended.error_file_id))
    assert (ended.status, error["custom_id"], error["error"]["code"]) == ("expired", "b", "batch_expired")
    assert output["response"]["body"]["choices"][0]["message"]["content"] == output["custom_id"] == "a"


def test_anthropic(sim):
    sim.configure(SCENARIO)
    batches = anthropic.Anthropic(base_url=sim.origin, api_key="k", max_retries=0).messages.batches
    first, second = (batches.create(requests=[{"custom_id": k, "params": asking(k)} for k in KEYS]) for _ in "12")
    assert [batch.id for batch in batches.list()] == [second.id, first.id]
    assert batches.cancel(second.id).request_counts.canceled == 1
    sim.release()
    anthropic.types.messages.MessageBatch.model_validate(batches.retrieve(first.id).to_dict())
    line = anthropic.types.messages.MessageBatchIndividualResponse
    results = {each.custom_id: line.model_validate(each.to_dict()).result for each in batches.results(first.id)}
    assert (results["a"].message.content[0].text, results["b"].type) == ("a", "expired")


def test_gemini(sim):
    sim.configure(SCENARIO | {"batches": {"page_size": 1, "hold": True}})
    with genai.Client(api_key="k", http_options={"base_url": sim.origin}) as client:
        rows = [{"key": key, "request": {"contents": [{"role": "user", "parts": [{"text": key}]}]}} for key in KEYS]
        file = client.files.upload(file=lines(rows), config={"mime_type": "application/jsonl"})
        first, second = (client.batches.create(model="m", src=file.name, config={"display_name": n}) for n in "12")
        assert [batch.display_name for batch in client.batches.list()] == ["2", "1"]
        client.batches.cancel(name=second.name)
        sim.release()
        ended, cancelled = (client.batches.get(name=each.name) for each in (first, second))
        assert (ended.state.name, cancelled.state.name) == ("JOB_STATE_SUCCEEDED", "JOB_STATE_CANCELLED")
        results = [*map(json.loads, client.files.download(file=ended.dest.file_name).splitlines())]
    said = {each["key"]: each["response"]["candidates"][0]["content"]["parts"][0]["text"] for each in results}
    assert said == {"a": "a", "b": "b"}
