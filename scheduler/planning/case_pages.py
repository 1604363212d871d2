"""A grid's rendered cases, kept in a temporary file a page at a time."""

import marshal
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from ...common import exact_json
from ...common.errors import InputError
from ...config.case import STATE_ROLE, Message, images_in
from ...config.cases.images import Image
from ...ledger.chain import digest
from ...ledger.plan_format import PlannedCase, PlannedPrompt

# A page ends at either limit, so that memory stays flat whatever the size of a case.
_CASES_A_PAGE = 1000
_BYTES_A_PAGE = 16 * 2**20


@dataclass
class Page:
    cases: list[PlannedCase] = field(default_factory=list)
    blobs: dict[str, bytes] = field(default_factory=dict)
    bases: dict[str, str] = field(default_factory=dict)  # of first states
    size: int = 0

    def put(self, data: bytes) -> str:
        if (sha256 := digest(data)) not in self.blobs:
            self.blobs[sha256] = data
            self.size += len(data)
        return sha256

    def put_prompt(self, messages: list[Message], images: Mapping[str, Image]) -> PlannedPrompt:
        data = exact_json.dump_bytes(messages)
        planned: PlannedPrompt = {"sha256": self.put(data), "bytes": len(data)}
        if images and (parts := images_in(messages)):
            planned["images"] = [self.put(images[part["sha256"]].data) for part in parts]
        if messages and messages[-1]["role"] == STATE_ROLE:
            planned["state"] = list(exact_json.loads(messages[-1]["content"]).values())
        return planned

    def to_bytes(self) -> bytes:
        """Its cases as the plan lists them. With no float and only our own keys, this is canonical JSON."""
        return orjson.dumps(self.cases, option=orjson.OPT_SORT_KEYS)

    @property
    def is_full(self) -> bool:
        return len(self.cases) >= _CASES_A_PAGE or self.size >= _BYTES_A_PAGE


class PageFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._pages: list[tuple[int, int, int]] = []  # where each begins, and the sizes of its cases and its blobs

    def add(self, page: Page) -> None:
        cases, blobs = marshal.dumps(page.cases), marshal.dumps((page.blobs, page.bases))
        self._pages.append((self._file.tell(), len(cases), len(blobs)))
        try:
            self._file.writelines((cases, blobs))
            self._file.flush()
        except OSError as error:
            raise InputError(f"Cannot write in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR.") from None

    def pages(self, *, with_blobs: bool) -> Iterator[Page]:
        for start, cases, blobs in self._pages:
            yield Page(self._read(start, cases), *(self._read(start + cases, blobs) if with_blobs else ()))

    def _read(self, start: int, size: int) -> Any:
        return marshal.loads(os.pread(self._file.fileno(), size, start))

    def close(self) -> None:
        self._file.close()
