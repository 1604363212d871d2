"""Opening the user's files, as bytes or as text, whatever the locale."""

import codecs
import gzip
import hashlib
import io
import json
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from ...common.errors import error_at, note
from ..limits import MAX_CASE_CHARS, MAX_GRID_BYTES, MAX_UNPACKED_BYTES, TOO_LARGE, mebibytes, refuse_swelling

_CHUNK = 2**16
_NOT_TEXT = {b"PK\x03\x04": "a workbook or zip archive", b"\xd0\xcf\x11\xe0": "an old Office file", b"\x1f\x8b": "gzip"}
_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
NAME_THE_ENCODING = (
    "Save the whole file as UTF-8. For a case file, you can instead name its encoding, such as cp1252 for "
    "Windows-1252, in which Excel saves Western text: `cases: {path: ..., encoding: NAME}`."
)


def shown_path(path: Path) -> str:
    """The path as the user would type it from the working folder."""
    try:
        return str(path.relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(path)


def _open(path: Path, name: str) -> BinaryIO:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise error_at(name, "this is a folder, pipe or device. Name an ordinary file.")
        return path.open("rb")
    except FileNotFoundError:
        raise error_at(name, "there is no such file.") from None
    except (OSError, ValueError) as error:
        raise error_at(name, f"cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def read_bytes(path: Path) -> bytes:
    with _open(path, shown_path(path)) as file:
        data = file.read(MAX_GRID_BYTES + 1)
    if len(data) > MAX_GRID_BYTES:
        limit = mebibytes(MAX_GRID_BYTES)
        raise error_at(shown_path(path), f"the file is over the limit of {limit}. Keep bulky data in a case file.")
    return data


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_unpacked(path: Path, name: str) -> Iterator[BinaryIO]:
    """The file itself, or a .gz file's content in a temporary one, since every reader seeks."""
    with _open(path, name) as packed:
        if path.suffix.lower() != ".gz":
            yield packed
            return
        with tempfile.TemporaryFile() as file, gzip.open(packed) as source:
            try:
                while source.read(2**20):  # measured first, so that a file over the limit never reaches the disk
                    fix = "Unpack it, and name that file."
                    refuse_swelling(name, source.tell(), packed.tell(), MAX_UNPACKED_BYTES, fix)
            except (gzip.BadGzipFile, EOFError, zlib.error):
                message = "this is not a whole gzip file. See whether it was cut short, or is unpacked already."
                raise error_at(name, message) from None
            source.seek(0)
            shutil.copyfileobj(source, file)
            file.seek(0)
            yield file


def decode(data: bytes, name: str, notes: list[str]) -> str:
    """The text, with every style of line ending as a line feed."""
    return open_text(io.BytesIO(data), name, notes, newline=None).read().lstrip("\ufeff")


def read_text(path: Path, notes: list[str]) -> str:
    return decode(read_bytes(path), shown_path(path), notes)


def bounded_lines(file: TextIO, name: str) -> Iterator[str]:
    number = 0
    while line := file.readline(MAX_CASE_CHARS + 1):
        number += 1
        if len(line) > MAX_CASE_CHARS:
            raise error_at(f"{name}:{number}", TOO_LARGE)
        yield line


def open_text(
    file: BinaryIO, name: str, notes: list[str], stated: str | None = None, newline: str | None = ""
) -> TextIO:
    """For streaming. The whole file is known to decode, so no row is used before a bad byte is found.

    A code page is never guessed: detectors take other code pages, and UTF-8 with one bad byte, for Windows-1252.
    """
    head = file.read(4096)
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise error_at(name, f"this is {kind}, not text. Unpack it, save it as text, or correct its extension.")
    found = json.detect_encoding(head)  # by a byte-order mark or the zero bytes, which holds for any text
    encoding = found if found in _WITH_BOM else stated or found
    if not stated and encoding == "utf-8" and head.count(0) >= max(2, len(head) // 32):
        raise error_at(name, f"this is not a text file, or it is UTF-16 with no byte-order mark. {NAME_THE_ENCODING}")
    if line := _first_bad_line(file, encoding):
        raise error_at(
            f"{name}:{line}", f"this line is not valid {encoding.removesuffix('-sig').upper()}. {NAME_THE_ENCODING}"
        )
    if not stated and encoding not in ("utf-8", *_WITH_BOM):
        note(notes, f"{name} has no byte-order mark and was read as {encoding[:6].upper()}.")
    file.seek(0)
    return io.TextIOWrapper(file, encoding, newline=newline)


def _first_bad_line(file: BinaryIO, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    file.seek(0)
    try:
        while chunk := file.read(_CHUNK):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(error.encoding, "replace").count("\n")
    except UnicodeError:
        return line
    return None
