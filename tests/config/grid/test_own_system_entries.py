import json

import pytest

from gridledger.config.grid.load import load_grid
from gridledger.config.specs import KeyHeader
from support.inputs import refusal, write

TOKEN = "tok-0123456789abcdefghij"
CASES = "cases: [{id: a, question: 'Say \"hi\"', n: 1.50, expected: hi}]\nbudget: 1\n"
FREE = "price: {per_request: 0}"


def load(models, more="", env=None):
    return load_grid(write("grid.yaml", f"{CASES}{more}\nmodels: [{models}]\n"), env or {})


def service(url="http://127.0.0.1:1/ask", body='{q: "{{ question }}"}', text="answer", more=FREE):
    return f"{{http: {{url: '{url}', body: {body}, text: '{text}'}}, {more}}}"


def prompt(grid):
    (case,) = grid.cases()
    return case.prompts[0]


def test_a_function_is_never_shown_the_expected_answer():
    grid = load(f"{{function: 'app.py:answer', {FREE}}}", "breakdown: [expected]")
    said, case = prompt(grid)
    assert said == {"role": "user", "content": 'Say "hi"'}
    assert case["content"] == '{"id":"a","fields":{"question":"Say \\"hi\\"","n":1.50}}'


def test_a_body_is_rendered_value_by_value():
    (message,) = prompt(load(service(body='{q: "{{ question }}", k: 3, deep: [{"on": true, id: "{{ id }}"}]}')))
    assert json.loads(message["content"]) == {"q": 'Say "hi"', "k": 3, "deep": [{"on": True, "id": "a"}]}


def test_settings_for_models_in_defaults_pass_a_service_by():
    spec = load(service(), "defaults: {temperature: 0, stream: true, concurrency: 3}").models[0].spec
    assert (spec.temperature, spec.stream, spec.concurrency) == (None, False, 3)


def test_a_function_gets_few_processes_unless_more_are_asked_for():
    entry = f"{{function: 'app.py:answer', {FREE}}}"
    assert [load(entry, more).models[0].spec.concurrency for more in ("", "defaults: {concurrency: 9}")] == [4, 9]


def test_a_models_headers_go_over_its_providers():
    provider = "providers: {lab: {base_url: 'http://127.0.0.1:1/v1', headers: {X-A: a, X-B: b, X-Key: {env: ONE}}}}"
    spec = (
        load("{model: lab/m, headers: {x-a: null, x-b: {env: TWO, prefix: 'Bearer '}, X-C: 7}}", provider)
        .models[0]
        .spec
    )
    assert spec.headers == {"X-C": "7"}
    assert spec.key_headers == {"x-b": KeyHeader(env="TWO", prefix="Bearer "), "X-Key": KeyHeader(env="ONE")}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{function: 'app.py:answer'}", "price: {per_request: 0.01}"),
        ("{function: 'app.py:answer', price: {input: 1, output: 2}}", "not by the token"),
        (f"{{function: answer, {FREE}}}", "as in app.py:answer"),
        (f"{{function: 'app.py:answer', temperature: 0, {FREE}}}", "does nothing for a model with `function`"),
        (f"{{function: 'app.py:answer', model: openai/m, {FREE}}}", "needs either"),
        (f"{{model: openai/m, {FREE}}}", "add `input` and `output`"),
        (service(url="localhost:8000"), "must be an http or https URL"),
        (service(url=f"http://127.0.0.1:1/ask?api_key={TOKEN}"), "no password or key"),
        (service(text="hits[.text"), "must be a JMESPath expression"),
        (service(text="jion(hits)"), "jion()"),
        (service(body="{q: question}"), "the same body"),
        (service(body="{q: '{question}'}"), "double braces"),
        (service(body="{q: '{{ expected }}'}"), "expected"),
        (service(more=f"{FREE}, headers: {{Authorization: Bearer {TOKEN}}}"), "{env: NAME}"),
        (service(more=f"{FREE}, headers: {{X-Key: {{env: {TOKEN}}}}}"), "variable"),
        (service(more=f"{FREE}, headers: {{Host: other}}"), "cannot be changed"),
        (service(more=f'{FREE}, headers: {{X-A: "a\\nb"}}'), "one line of ASCII"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_fix(entry, words):
    (problem,) = refusal(lambda: list(load(entry).cases()))
    assert "grid.yaml:" in problem and words in problem and TOKEN not in problem


def test_the_value_of_a_headers_variable_may_not_stand_in_the_grid():
    entry = service(more=f"{FREE}, headers: {{X-Pass: {{env: PASS}}, X-Note: {TOKEN}}}")
    (problem,) = refusal(lambda: load(entry, env={"PASS": f"Bearer {TOKEN}"}))
    assert "this is the value of PASS" in problem
