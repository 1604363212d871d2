"""The audit bundle: a run's chain and every blob that it names. One that is read is untrusted."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..common.errors import InputError
from ..ledger.chain import SHA256, Checkpoint, digest
from ..ledger.queries.job_records import all_lines, all_views
from ..ledger.run_state import RunState
from ..ledger.storage.deltas import Splice, Stored, rebuilt, spliced
from ..ledger.storage.row_io import chunks
from ..ledger.storage.scratch_index import ScratchIndex
from ..ledger.store import Ledger
from .blobs import named_with_bases
from .bundle_files import (
    BLOBS,
    CHAIN,
    DELTAS,
    LARGEST_FILE,
    FolderReader,
    FolderWriter,
    ZipReader,
    ZipWriter,
    reading,
    writing,
)
from .replay import Broken, replayed

CHECKPOINT = "checkpoint.txt"
REPORT = "report.html"

_LONGEST_LINE = 2**20
_BLOBS_AT_ONCE = 200
_DELTAS_AT_ONCE = 16  # each is a whole conversation until it is written
_DELTA_HEADER = re.compile(rb"([0-9a-f]{64}) ([0-9]{1,10}) ([0-9]{1,10})\n")
_MOST_REBUILT = 2**30  # in one read, beyond twice the files that it opened


def _copies(state: RunState) -> dict[str, str]:
    """The blobs that also stand under names that people can find, by path in the bundle."""
    plan = state.plan()
    copies = {f"grid/{_file_name(plan['grid_name'])}": plan["grid_sha256"]}
    for view in all_views(state):
        if view.source:
            copies[f"graders/{view.number}-{_file_name(view.name)}.py"] = view.source
    return copies


def _file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", name[-100:]) or "_"


def write_bundle(state: RunState, out: Path, extras: Mapping[str, bytes]) -> None:
    """`extras` are further files, by name."""
    files = {name: state.blob(sha256) for name, sha256 in _copies(state).items()}
    files[CHECKPOINT] = f"{Checkpoint.of(state.run)}\n".encode()
    with writing(out) as writer, closing(ScratchIndex()) as written:
        for name, data in {**extras, **files}.items():
            with writer.open(name) as file:
                file.write(data)
        with writer.open(CHAIN) as chain:
            chain.writelines(b"\n".join(lines) + b"\n" for lines in chunks(all_lines(state)))
        for group in chunks(named_with_bases(state), _BLOBS_AT_ONCE):
            for some in chunks(group, _DELTAS_AT_ONCE) if any(base for _, base in group) else [group]:
                _write_blobs(state, writer, written, some)


def _write_blobs(
    state: RunState, writer: FolderWriter | ZipWriter, written: ScratchIndex, named: list[tuple[str, str | None]]
) -> None:
    """In the order given, so that a base is always older than its delta."""
    bases: dict[str, str | None] = {}
    for sha256, base in named:
        if not SHA256.fullmatch(sha256):  # it is about to name a file
            raise Broken(f"the blob {sha256!r}", "its name is not a hash")
        if not (sha256 in bases or sha256 in written):
            bases[sha256] = base
    written.add((sha256, None) for sha256 in bases)
    blobs = state.read_blobs([*bases, *bases.values()])
    for sha256, base in bases.items():
        splice = spliced(blobs[sha256], blobs[base]) if base and base != sha256 else None
        with writer.open(f"{DELTAS if splice else BLOBS}/{sha256}") as file:
            file.write(f"{base} {splice.head} {splice.tail}\n".encode() + splice.middle if splice else blobs[sha256])


class Opened(NamedTuple):
    ledger: Ledger  # a scratch one
    run: str
    files: "_Reader"


@contextmanager
def open_bundle(path: Path, checkpoints: Sequence[Checkpoint] = ()) -> Iterator[Opened]:
    """Raises Broken if it does not verify. Its blobs stay where they are, and are held to their hashes when read."""
    with reading(path) as files:
        reader = _Reader(files)
        with replayed(reader.lines(), reader.blobs, [*checkpoints, reader.checkpoint()], keep=True) as (ledger, name):
            ledger.fetch_blobs = reader.sound_blobs
            with ledger.read(name) as state:
                for copy, sha256 in _copies(state).items():
                    if reader.read(copy) not in (None, state.blob(sha256)):
                        raise Broken(copy, f"it is not the file that the plan froze, which is {BLOBS}/{sha256}")
            yield Opened(ledger, name, reader)


class _Reader:
    def __init__(self, files: FolderReader | ZipReader) -> None:
        self._files = files

    def read(self, name: str) -> bytes | None:
        if (opened := self._files.open(name)) is None:
            return None
        with opened[0] as file:
            if opened[1] > LARGEST_FILE:
                raise Broken(name, f"it is over {LARGEST_FILE // 2**20} MiB, which no run writes")
            return file.read(opened[1])

    def sound_blobs(self, hashes: Iterable[str]) -> dict[str, bytes]:
        return {sha256: data for sha256, data in self.blobs(hashes).items() if digest(data) == sha256}

    def blobs(self, hashes: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        room, opened = _MOST_REBUILT, set[str]()

        def stored(sha256: str) -> Stored | None:
            nonlocal room
            whole = self.read(f"{BLOBS}/{sha256}")
            data = (self.read(f"{DELTAS}/{sha256}") or b"") if whole is None else whole
            room += 0 if sha256 in opened else 2 * len(data)
            opened.add(sha256)
            if whole is not None:
                return whole, None
            header = _DELTA_HEADER.match(data)
            return header and (Splice(int(header[2]), int(header[3]), data[header.end() :]), header[1].decode())

        for sha256, data in rebuilt(dict.fromkeys(filter(SHA256.fullmatch, hashes)), stored):
            found[sha256], room = data, room - len(data)
            if room < 0 or len(data) > LARGEST_FILE:
                raise Broken(f"{DELTAS}/{sha256}", "it and others come to far more than any run writes")
        return found

    def lines(self) -> Iterator[bytes]:
        if opened := self._files.open(CHAIN):
            with opened[0] as file:
                while line := file.readline(_LONGEST_LINE):
                    # Git and editors on Windows add carriage returns, and no entry holds one.
                    yield line.removesuffix(b"\n").removesuffix(b"\r")

    def checkpoint(self) -> Checkpoint:
        try:
            return Checkpoint.parse((self.read(CHECKPOINT) or b"").decode("utf-8-sig", "replace"))
        except InputError:
            raise Broken(CHECKPOINT, "it is missing, or is not SIZE:HASH") from None
