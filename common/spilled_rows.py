"""Rows that may be too many to hold: they wait in a temporary file, and come back in order as often as asked."""

import json
import marshal
import os
import secrets
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_SIZE_BYTES = 4


class SpilledRows:
    """Sorted by a rank that many share, such as a score, and then by a number."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._by_rank: defaultdict[float, array[int]] = defaultdict(lambda: array("Q"))
        self._count = self._size = 0

    def add(self, rank: float, number: int, row: Any) -> None:
        data = marshal.dumps(row)
        self._by_rank[rank].extend((number, self._size))
        self._size += self._file.write(len(data).to_bytes(_SIZE_BYTES) + data)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.flush()
        descriptor = self._file.fileno()
        for rank in sorted(self._by_rank):
            numbers, offsets = self._by_rank[rank][::2], self._by_rank[rank][1::2]
            is_sorted = all(map(int.__le__, numbers, numbers[1:]))
            for index in range(len(numbers)) if is_sorted else sorted(range(len(numbers)), key=numbers.__getitem__):
                size = int.from_bytes(os.pread(descriptor, _SIZE_BYTES, offsets[index]))
                yield marshal.loads(os.pread(descriptor, size, offsets[index] + _SIZE_BYTES))


def in_memory(document: Any) -> Any:
    """With lists in place of its spilled rows, which stand only in mappings."""
    if isinstance(document, dict):
        return {key: in_memory(value) for key, value in document.items()}
    return list(document) if isinstance(document, SpilledRows) else document


def json_pieces(document: Any) -> Iterator[str]:
    """Indented JSON, in which each spilled row takes one line."""
    spilled: list[SpilledRows] = []
    mark = secrets.token_hex()

    def note(rows: SpilledRows) -> str:
        spilled.append(rows)
        return mark

    first, *rest = json.dumps(document, indent=2, allow_nan=False, default=note).split(f'"{mark}"')
    yield first
    for rows, after in zip(spilled, rest, strict=True):
        yield "["
        yield from (f"{',' * bool(index)}\n      {json.dumps(row)}" for index, row in enumerate(rows))
        yield f"\n    ]{after}" if rows else f"]{after}"
    yield "\n"
