"""An image is stored once. A stored request only names it, and it is put in as the request leaves."""

import base64
from collections.abc import Callable

from ..common import exact_json
from ..config.case import IMAGE_MARK, image_mark, images_in


def inlined(body: bytes, prompt_sha256: str, read: Callable[[str], bytes]) -> bytes:
    """The bytes that are sent. Only the prompt's own images are put in, so that no text can call up another blob."""
    if IMAGE_MARK.encode() in body:
        for sha256 in {part["sha256"] for part in images_in(exact_json.loads(read(prompt_sha256)))}:
            body = body.replace(image_mark(sha256).encode(), base64.b64encode(read(sha256)))
    return body
