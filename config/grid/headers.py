"""A model's `headers`: its provider's, under its own or those of `defaults`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...common.errors import quoted
from ..specs import KeyHeader
from .schema import KeyHeaderEntry

Headers = Mapping[str, str | KeyHeaderEntry | None]

_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HOLDS_A_KEY = re.compile(r"(authorization|auth|key|token|secret|password|cookie)$", re.IGNORECASE)
# These decide where a request goes and where it ends.
_OURS = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "accept-encoding")


def spec_fields(*layers: Headers | None) -> dict[str, Any]:
    """A later layer replaces a header of the same name in any case, and null removes it."""
    merged = {name.lower(): (str(name), value) for layer in layers for name, value in (layer or {}).items()}
    return {
        "headers": {name: value.strip() for name, value in merged.values() if isinstance(value, str)},
        "key_headers": {
            name: KeyHeader(**value.model_dump())
            for name, value in merged.values()
            if isinstance(value, KeyHeaderEntry)
        },
    }


def faults(headers: Headers | None) -> Iterator[tuple[str, str]]:
    """Each with the header that it is about. No value is repeated, since it may be a key."""
    seen = set()
    for name, value in (headers or {}).items():
        text = value.prefix if isinstance(value, KeyHeaderEntry) else value or ""
        if not _NAME.fullmatch(name):
            yield name, "a header's name must be ASCII letters, digits and hyphens, as in X-Tenant."
        elif name.lower() in _OURS:
            yield name, f"the header {quoted(name)} is set for each request, and cannot be changed. Remove it."
        elif name.lower() in seen:
            yield name, f"the header {quoted(name)} is given twice, since case does not count. Keep one."
        elif isinstance(value, str) and _HOLDS_A_KEY.search(name):
            fix = f"Put it in an environment variable or .env, and write `{name}: {{env: NAME}}`."
            yield name, f"a key must not stand in the grid file, which is stored in the ledger. {fix}"
        elif not (text.isascii() and text.isprintable()):
            yield name, f"the header {quoted(name)} must be one line of ASCII. Remove or percent-encode the rest."
        seen.add(name.lower())
