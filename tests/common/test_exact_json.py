import json

import pytest

from gridledger.common import exact_json

EVERY_CHARACTER = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF)


@pytest.mark.parametrize("text", [EVERY_CHARACTER, 'half a pair: \ud83d"\n'], ids=["every character", "lone surrogate"])
def test_text_is_written_as_the_standard_library_writes_it(text):
    """Plans hold the hashes of these bytes."""
    value = {text: [text]}
    assert exact_json.dumps(value) == json.dumps(value, ensure_ascii=False, separators=(",", ":"))
