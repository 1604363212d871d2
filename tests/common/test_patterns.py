import re
from pathlib import Path

SOURCE = Path(__file__).parents[2]


def test_no_group_is_repeated_possessively():
    """Before 3.11.5, as on Debian 12, Python matches those wrongly. An atomic group, `(?>(?:…)*)`, says the same."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
    files = [file for package in SOURCE.glob("[a-z]*/__init__.py") for file in package.parent.rglob("*.py")]
    assert len(files) > 100
    assert [file.name for file in files if "tests" not in file.parts and possessive.search(file.read_text())] == []
