"""The audit bundle: a folder with a run's chain and every blob that it names. One that is read is untrusted."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import orjson

from ..common.errors import InputError
from ..ledger.books import Books
from ..ledger.chain import SHA256, Checkpoint
from ..ledger.queries.job_records import all_lines, all_views
from ..ledger.storage.row_io import chunks
from ..ledger.store import Ledger
from .blob_references import named_by, named_by_plan
from .replay import Broken, replayed

CHAIN = "ledger.jsonl"
CHECKPOINT = "checkpoint.txt"
BLOBS = "blobs"

_LONGEST_LINE = 2**20
_LARGEST_BLOB = 2**28


def is_bundle(path: Path) -> bool:
    return os.path.lexists(path / CHAIN)


def _copies(books: Books) -> dict[str, str]:
    """The blobs that also stand under names that people can find, by path in the bundle."""
    plan = books.plan()
    copies = {f"grid/{_file_name(plan['grid_name'])}": plan["grid_sha256"]}
    for view in all_views(books):
        if view.source:
            copies[f"graders/{view.number}-{_file_name(view.name)}.py"] = view.source
    return copies


def _file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", name[-100:]) or "_"


def write_bundle(books: Books, out: Path, extras: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all. `extras` are further files, by name."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Remove it, or choose another folder with --out.")
    out = out.resolve()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bundle-", dir=out.parent) as scratch:
            folder = Path(scratch, "bundle")
            _fill(books, folder, extras)
            if out.exists():  # empty, and perhaps someone's working folder
                for child in folder.iterdir():
                    shutil.move(child, out)
            else:
                folder.rename(out)
    except OSError as error:
        raise InputError(f"Cannot write the bundle at {out}: {error.strerror}. Choose another --out.") from None


def _fill(books: Books, folder: Path, extras: Mapping[str, bytes]) -> None:
    (folder / BLOBS).mkdir(parents=True)
    seen_pages: set[str] = set()
    with (folder / CHAIN).open("wb") as chain:
        for lines in chunks(all_lines(books)):
            chain.write(b"\n".join(lines) + b"\n")
            entries = [orjson.loads(line) for line in lines]
            _write_blobs(books, folder, [sha256 for entry in entries for sha256 in named_by(entry)])
            for plan in (entry["plan_sha256"] for entry in entries if "plan_sha256" in entry):
                for hashes in named_by_plan(plan, lambda sha256: books.read_blobs([sha256])[sha256], seen_pages):
                    _write_blobs(books, folder, hashes)
    files = {name: books.blob(sha256) for name, sha256 in _copies(books).items()}
    files[CHECKPOINT] = f"{Checkpoint.of(books.run)}\n".encode()
    for name, data in {**files, **extras}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


def _write_blobs(books: Books, folder: Path, hashes: list[str]) -> None:
    for group in chunks(dict.fromkeys(hashes), 200):
        for sha256, data in books.read_blobs(group).items():
            if not SHA256.fullmatch(sha256):  # it is about to name a file
                raise Broken(f"the blob {sha256!r}", "its name is not a hash")
            with open(f"{folder}/{BLOBS}/{sha256}", "wb", buffering=0) as file:
                if file.write(data) != len(data):
                    raise OSError(0, "the disk is full")


@contextmanager
def open_bundle(
    folder: Path, checkpoints: Sequence[Checkpoint] = (), *, keep: bool = True
) -> Iterator[tuple[Ledger, str]]:
    """A scratch ledger that holds the bundle's run, and the run's name. Raises Broken if it does not verify."""
    reader = _Reader(folder)
    with replayed(reader.lines(), reader.blobs, [*checkpoints, reader.checkpoint()], keep=keep) as (ledger, name):
        with ledger.read(name) as books:
            books.fetch_blobs = reader.blobs
            for path, sha256 in _copies(books).items():
                if reader.read(path) not in (None, books.blob(sha256)):
                    raise Broken(path, f"it is not the file that the plan froze, which is {BLOBS}/{sha256}")
        yield ledger, name


class _Reader:
    """Follows no link and opens only plain files, so nothing outside the folder is touched."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plain_folders = {""} | {n for n in (BLOBS, "grid", "graders") if not (folder / n).is_symlink()}

    def _open(self, name: str) -> BinaryIO | None:
        path = f"{self._folder}/{name}"
        try:
            if name.rpartition("/")[0] not in self._plain_folders or not stat.S_ISREG(os.lstat(path).st_mode):
                raise Broken(name, "it is a link or a device, not a plain file")
            return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def read(self, name: str) -> bytes | None:
        if (file := self._open(name)) is None:
            return None
        with file:
            if os.fstat(file.fileno()).st_size > _LARGEST_BLOB:
                raise Broken(name, f"it is over {_LARGEST_BLOB // 2**20} MiB, which no run writes")
            return file.read()

    def blobs(self, hashes: Iterable[str]) -> dict[str, bytes]:
        files = ((sha256, self.read(f"{BLOBS}/{sha256}")) for sha256 in hashes if SHA256.fullmatch(sha256))
        return {sha256: data for sha256, data in files if data is not None}

    def lines(self) -> Iterator[bytes]:
        if file := self._open(CHAIN):
            with file:
                while line := file.readline(_LONGEST_LINE):
                    # Git and editors on Windows add carriage returns, and no entry holds one.
                    yield line.removesuffix(b"\n").removesuffix(b"\r")

    def checkpoint(self) -> Checkpoint:
        try:
            return Checkpoint.parse((self.read(CHECKPOINT) or b"").decode("utf-8-sig", "replace"))
        except InputError:
            raise Broken(CHECKPOINT, "it is missing, or is not SIZE:HASH") from None
