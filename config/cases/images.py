"""A prompt's images, from `image()` in a template and from the parts of a case's own messages."""

import base64
import hashlib
import io
import json
import os
import secrets
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import FieldError, quoted
from ..case import Message
from ..limits import MAX_IMAGE_BYTES, mebibytes
from ..nested import with_leaves

_PART_TYPES = ("image", "image_url", "input_image")
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


class Image(NamedTuple):
    data: bytes
    media_type: str
    longest_side: int  # in pixels
    is_animated: bool = False  # a GIF of several frames


@dataclass(frozen=True)
class ImageMark:
    """`image(value)` in a template. It only marks the place, with a secret that no case's text can hold."""

    _secret: str
    _folder: Path | None

    def __call__(self, value: Any) -> str:
        source = (value.get("bytes") or value.get("path")) if isinstance(value, dict) else value
        if not isinstance(source, str) or not source.strip():
            raise ValueError(f"image() needs a path, a data: URL or a Parquet image, not {quoted(str(value))}")
        return f"{self._secret}{json.dumps([source, self._folder and str(self._folder)])}{self._secret}"


class Images:
    """Those of one case at a time."""

    def __init__(self, grid_folder: Path) -> None:
        self._grid_folder = grid_folder
        self._secret = f"\0{secrets.randbits(100)}\0"
        self.begin_case()

    def begin_case(self) -> None:
        self.found: dict[str, Image] = {}  # by hash
        self._hashes: dict[str, str] = {}  # by data: URL

    def mark(self, folder: Path | None) -> ImageMark:
        """`folder` is the case file's. Cases that are written in the grid have none."""
        return ImageMark(self._secret, folder)

    def resolved(self, message: Message, folder: Path | None) -> Message:
        content = message["content"]
        if isinstance(content, list):
            parts = [self._own_part(part, folder) if _is_image_part(part) else part for part in content]
        elif isinstance(content, str) and self._secret in content:
            pieces = enumerate(content.split(self._secret))
            # Anthropic refuses a part that is only white space.
            parts = [
                self._part(*json.loads(piece)) if number % 2 else {"type": "text", "text": piece}
                for number, piece in pieces
                if piece.strip()
            ]
        else:
            return message
        return {**message, "content": parts}

    def without_data(self, value: Any) -> Any:
        """A case's fields, with each image that they held whole only named, since it is stored apart."""
        named = {data: f"image:sha256:{sha256}" for data, sha256 in self._hashes.items()}
        return with_leaves(value, lambda each: named.get(each, each))

    def _own_part(self, part: dict[str, Any], folder: Path | None) -> dict[str, Any]:
        """As OpenAI's two APIs, Anthropic's, or a chat template take it."""
        source = next((part[key] for key in ("image_url", "source", "image", "url", "path") if part.get(key)), None)
        holder = source if isinstance(source, dict) else {"url": source}
        data, source = holder.get("data"), holder.get("url") or holder.get("bytes") or holder.get("path")
        if not isinstance(data or source, str):
            raise FieldError("an image part needs a path or a data: URL, as in {type: image_url, image_url: {url: …}}.")
        made = self._part(f"data:;base64,{data}" if data else str(source), folder)
        self._hashes |= {data: made["sha256"]} if data else {}
        detail, cache = holder.get("detail") or part.get("detail"), part.get("cache_control")
        return made | {key: value for key, value in (("detail", detail), ("cache_control", cache)) if value}

    def _part(self, source: str, folder: Path | str | None) -> dict[str, Any]:
        is_data = source.startswith("data:")
        data = _decoded(source) if is_data else self._read(source.strip(), folder)
        sha256 = hashlib.sha256(data).hexdigest()
        if sha256 not in self.found:
            self.found[sha256] = identified(data, "its image data" if is_data else quoted(source))
        self._hashes |= {source: sha256} if is_data else {}
        return {"type": "image", "sha256": sha256, "media_type": self.found[sha256].media_type}

    def _read(self, written: str, folder: Path | str | None) -> bytes:
        if "://" in written:
            why = "which has no hash and no bounded cost"
            raise FieldError(f"an image cannot be a web address, {why}. Download it first.")
        path = Path(os.path.abspath(Path(folder or self._grid_folder, written.replace("\\", "/"))))
        # A case file may be a stranger's, and must not send off the user's own pictures.
        if folder and not any(path.is_relative_to(os.path.abspath(each)) for each in (folder, self._grid_folder)):
            raise FieldError(
                f"the image {quoted(written)} is under neither the case file's folder nor the grid's. "
                "Link its folder into one of them, and give the path from there."
            )
        try:
            if not path.is_file():
                raise FieldError(f"there is no image {quoted(written)}. Paths are relative to the case file.")
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise FieldError(f"{quoted(written)} is over the limit of {mebibytes(MAX_IMAGE_BYTES)}. Scale it down.")
            return path.read_bytes()
        except OSError as error:
            raise FieldError(f"{quoted(written)} cannot be read: {error.strerror}.") from None


def identified(data: bytes, name: str) -> Image:
    """By its content, whatever its name or a data: URL claims."""
    import PIL.Image

    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            is_animated = image.format == "GIF" and getattr(image, "is_animated", False)
            found = Image(data, f"image/{image.format}".lower().replace("mpo", "jpeg"), max(image.size), is_animated)
            image.draft(None, (1, 1))
            image.load()  # a download that was cut short has a valid header
            return found
    except PIL.Image.DecompressionBombError:
        raise FieldError(f"{name} has more pixels than any provider takes. Scale it down.") from None
    except (OSError, ValueError, SyntaxError, IndexError, struct.error):
        fix = "Convert it, or fetch it again."
        raise FieldError(f"{name} is not a whole PNG, JPEG, WebP or GIF image. {fix}") from None


def _is_image_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _PART_TYPES


def _decoded(url: str) -> bytes:
    try:
        return base64.b64decode(url.partition(",")[2])
    except ValueError:
        raise FieldError("its data: URL is not in base64, or is cut short.") from None
