"""The most that one image is billed as, and the images that each provider takes."""

import re
from typing import NamedTuple

from ..cases.images import Image
from ..specs import ModelSpec
from .built_in import vendor_of

# The first that matches the model's id. Gemini 2 has none: its count grows with an image's aspect ratio.
_CEILINGS = {
    r"claude-": 4_800,
    r"gemini-3": 2_240,
    r"gpt-(5\.[4-9]|6)": 36_000,
    r"gpt-4o-mini": 48_169,
    r"(gpt-(4\.1|5(\.[0-3])?)|o4)-(mini|nano)": 3_800,
    r"(gpt-(4o|4\.1|5(\.[0-3])?)|o1|o3)($|[-:])": 1_445,
}
_THEIR_HOSTS = ("openai", "azure", "anthropic", "google", "openrouter")
_MB = 10**6


class _Limits(NamedTuple):
    images: int
    image_bytes: int  # in base64, as the next
    request_bytes: int
    pixels: int = 2**31
    pixels_above_20_images: int = 2**31


_OTHERS = _Limits(1500, 50 * _MB, 50 * _MB)
_LIMITS = {
    "anthropic": _Limits(600, 10 * _MB, 32 * _MB, 8000, 2000),
    "gemini": _Limits(3600, 20 * _MB, 20 * _MB),
    "groq": _Limits(5, 4 * _MB, 4 * _MB),
}


def image_ceiling(model: ModelSpec) -> int | None:
    if model.provider is None or vendor_of(model.provider) not in _THEIR_HOSTS:
        return None
    name = model.model.rpartition("/")[2].lower()
    return next((tokens for pattern, tokens in _CEILINGS.items() if re.match(pattern, name)), None)


def check_images(model: ModelSpec, images: list[Image]) -> str | None:
    """Why one request cannot hold these, with the fix."""
    assert model.provider is not None
    limits = _LIMITS.get(vendor_of(model.provider) or "") or _LIMITS.get(model.provider.api, _OTHERS)
    sizes, takes = [len(image.data) * 4 // 3 for image in images], f"{model.name} takes at most"
    pixels = limits.pixels if len(images) <= 20 else limits.pixels_above_20_images
    if len(images) > limits.images:
        return f"it has {len(images):,} images, and {takes} {limits.images:,}: remove some"
    for what, size, most in (
        ("an image is", max(sizes), limits.image_bytes),
        ("its images are", sum(sizes), limits.request_bytes),
    ):
        if size > most:
            return f"{what} {size / _MB:.1f} MB in base64, and {takes} {most // _MB}: scale it down"
    if (longest := max(image.longest_side for image in images)) > pixels:
        return f"an image has a side of {longest:,} pixels, and {takes} {pixels:,}: scale it down"
    return None
