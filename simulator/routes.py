"""Which API a path belongs to."""

import re
from functools import lru_cache

from .apis.anthropic import Anthropic
from .apis.base import Api, Url
from .apis.chat import Chat
from .apis.gemini import Gemini
from .apis.responses import Responses

# A redirect points under this prefix, so a client that follows it shows in the record.
REDIRECTED = "/redirected"

BASE = rf"(?:{REDIRECTED})?(?:/v1|/v1beta|(?P<openrouter>/api/v1)|(?:/v1|/models)?(?:/openapi|/openai/v1))"
_AZURE = rf"(?:{REDIRECTED})?(?:/v1)?/openai/deployments/(?P<deployment>.+)"

_CALLS: list[tuple[re.Pattern[str], type[Api]]] = [
    (re.compile(rf"(?:{BASE}|{_AZURE})/chat/completions"), Chat),
    (re.compile(rf"{BASE}/responses"), Responses),
    (re.compile(rf"{BASE}/messages"), Anthropic),
    (re.compile(rf"{BASE}/models/(?P<model>.+):(?:generateContent|(?P<stream>streamGenerateContent))"), Gemini),
]
_LOOKUP = re.compile(rf"{BASE}/(?P<name>models|generation)")


@lru_cache(maxsize=1024)
def find_api(path: str, query: str) -> tuple[type[Api], Url] | None:
    """The API that takes a POST to this path, and the URL's named parts."""
    for pattern, api in _CALLS:
        if match := pattern.fullmatch(path):
            return api, match.groupdict() | {"query": query}
    return None


def find_lookup(path: str) -> str | None:
    match = _LOOKUP.fullmatch(path)
    return match["name"] if match else None
