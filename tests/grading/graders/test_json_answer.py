import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gridledger.common import exact_json
from gridledger.common.errors import InputError
from support.grading import detail_of, view_of, work_for
from support.paths import shared_data


def test_agrees_with_jsontestsuite(sandbox):
    files = sorted((shared_data("jsontestsuite") / "test_parsing").glob("[yn]_*.json"))
    view = view_of("json", fields=[])
    verdicts = sandbox.grade([work_for(view, file.read_bytes().decode("utf-8", "surrogateescape")) for file in files])
    scores = {file.name: verdict.score for file, verdict in zip(files, verdicts, strict=True)}
    assert len(scores) == 186 + 95
    assert scores == {name: int(name.startswith("y_") and "duplicated_key" not in name) for name in scores}


@pytest.mark.parametrize(
    ("expected", "text", "options", "score"),
    [
        ({"a": 1, "b": [2]}, ' {"b": [2.0], "a": 1}\n', {}, 1),
        ('{"a": 1.10}', '{"a": 1.1}', {}, 1),
        (exact_json.loads("[0.1]"), "[0.1000000000000000000001]", {}, 0),
        ({"a": 1}, '{"a": true}', {}, 0),
        ({"a": 1}, '{"a": "1"}', {}, 0),
        ({"a": 1}, '{"a": 1, "b": null}', {}, 0),
        ({}, "[]", {}, 0),
        ("null", "null", {}, 1),
        ([1, 2], "[2, 1]", {}, 0),
        ([{"a": [1, 2]}, 3], '[3, {"a": [2, 1]}]', {"unordered": True}, 1),
        ([1, 1, 2], "[1, 2, 2]", {"unordered": True}, 0),
        ({"a": {"b": 1}, "c": 2}, '{"a": {"b": 1, "z": 0}}', {"fields": ["a.b"]}, 1),
        ({"a": None}, "{}", {"fields": ["a"]}, 0),
    ],
)
def test_equality(grade, expected, text, options, score):
    verdict = grade("json", expected, text, **options)
    assert (verdict.score, verdict.valid) == (score, True)


def test_each_compared_field_is_a_metric(grade):
    verdict = grade("json", {"a": 1, "b": 2}, '{"a": 1, "b": 3}', fields=["a", "b"])
    assert (verdict.score, detail_of(verdict)["metrics"]) == (0, {"a": 1, "b": 0})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Sure! {}", "not JSON"),
        ("{} Done.", "text after the JSON"),
        ("{}\n{}", "text after the JSON"),
        ('{"a": 1, "\\u0061": 1}', "duplicate key"),
        ("[NaN]", "NaN or Infinity"),
        ("```json\n{}\n```", "in a code fence"),
        ("[" * 101 + "]" * 101, "nested too deeply"),
        ("1e99999999999999999999", "number out of range"),
    ],
)
def test_what_is_not_one_document_is_invalid(grade, text, reason):
    verdict = grade("json", {}, text)
    assert (verdict.score, verdict.valid, verdict.reason) == (0, False, reason)


@pytest.mark.parametrize(
    ("text", "accepted_by"),
    [
        ('["```"]', {"none", "optional"}),
        ('```\n["```"]\n```', {"optional"}),
        ('\n```json\r\n["```"]\r\n```\n', {"optional", "json"}),
        ('```JSON \n["```"]\n```', {"optional", "json"}),
        ('```json ["```"]```', set()),
        ('```python\n["```"]\n```', set()),
        ('```json5\n["```"]\n```', set()),
        ('```json\n["```"]', set()),
        ('```json\n["```"]\n```\nDone.', set()),
        ('Here:\n```json\n["```"]\n```', set()),
        ('```json\n["```"]\n```\n```json\n["```"]\n```', set()),
    ],
)
def test_fences(grade, text, accepted_by):
    assert {
        each for each in ("none", "optional", "json") if grade("json", ["```"], text, fence=each).score
    } == accepted_by


@pytest.mark.parametrize(
    ("schema", "fits", "does_not"),
    [
        ({"type": "object", "required": ["a"]}, '{"a": 1}', "{}"),
        ({"type": "integer", "maximum": 2**63 - 1}, "1.0", "9223372036854775808"),
        ({"multipleOf": 0.01}, "19.99", "19.999"),
        ({"pattern": "^a"}, '"ab"', '"ba"'),
        ({"uniqueItems": True}, "[1, true]", '[{"a": 1}, {"a": 1.0}]'),
        ({"$defs": {"n": {"type": "number"}}, "items": {"$ref": "#/$defs/n"}}, "[1.5]", '["1"]'),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"const": 1}]}, "[1, 2]", "[2]"),
    ],
)
def test_schema(grade, schema, fits, does_not):
    assert grade("json", None, fits, schema=schema, fields=[]).score == 1
    refused = grade("json", does_not, does_not, schema=schema)
    assert (refused.score, refused.valid, refused.reason) == (0, False, "does not fit the schema")


def test_a_remote_reference_is_refused_and_never_fetched():
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for keyword in ("$ref", "$dynamicRef"):
                with pytest.raises(InputError, match="Nothing is fetched"):
                    view_of("json", schema={"items": {keyword: f"http://127.0.0.1:{server.server_port}/s.json"}})
        finally:
            server.shutdown()
    assert asked == []
