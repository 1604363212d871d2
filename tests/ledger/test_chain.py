import json

import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from gridledger.ledger.chain import canonical
from support.paths import shared_data

scalars = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text()
scalars |= st.floats(allow_nan=False, allow_infinity=False)
keys = st.text(st.characters(max_codepoint=127), max_size=4) | st.text(max_size=4)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4))


def test_the_published_vectors():
    folder = shared_data("rfc8785") / "testdata"
    inputs = sorted((folder / "input").iterdir())
    assert inputs
    for path in inputs:
        assert canonical(json.loads(path.read_bytes())) == (folder / "output" / path.name).read_bytes(), path.name


@settings(derandomize=True, max_examples=300, deadline=None)
@given(values)
def test_the_quick_path_writes_what_the_reference_library_does(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_every_ascii_character_is_escaped_as_the_standard_says():
    value = {chr(code): chr(code) + "\u2028é😀" for code in range(128)}
    assert canonical(value) == rfc8785.dumps(value)
