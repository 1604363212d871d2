"""Where a bundle's files are: a folder, or one zip. What is read is untrusted, and is never unpacked to disk."""

import os
import pickle
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from ..common.errors import InputError
from .replay import Broken

CHAIN = "ledger.jsonl"
BLOBS, DELTAS = "blobs", "deltas"
_FOLDERS = (BLOBS, DELTAS, "grid", "graders")
LARGEST_FILE = 2**28  # but for the chain, which is read a line at a time
_LARGEST_ZIP = 2**30  # unpacked, unless that is within so many times its own size:
_MOST_SWELLING = 100
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


class FolderWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, name: str) -> IO[bytes]:
        try:
            return open(f"{self._folder}/{name}", "wb")
        except FileNotFoundError:
            (self._folder / name).parent.mkdir(parents=True)
            return self.open(name)


class _Directory:
    """Keeps a zip's directory in a file until it is written. `zipfile` would hold half a kilobyte for each blob."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def append(self, info: zipfile.ZipInfo) -> None:
        pickle.dump(info, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


class ZipWriter:
    def __init__(self, archive: zipfile.ZipFile, scratch: IO[bytes]) -> None:
        self._archive = archive
        archive.filelist = cast(Any, _Directory(scratch))

    def open(self, name: str) -> IO[bytes]:
        self._archive.NameToInfo.clear()
        info = zipfile.ZipInfo(name)
        info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, (stat.S_IFREG | 0o644) << 16
        return self._archive.open(info, "w", force_zip64=name == CHAIN)


@contextmanager
def writing(out: Path) -> Iterator[FolderWriter | ZipWriter]:
    """The bundle appears whole or not at all."""
    if out.exists() and not (out.is_file() if is_zip(out) else out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists. Remove it, or choose another folder with --out.")
    out = out.resolve()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bundle-", dir=out.parent) as scratch:
            compiled = Path(scratch, "bundle")
            if is_zip(out):
                with tempfile.TemporaryFile(dir=scratch) as directory, zipfile.ZipFile(compiled, "w") as archive:
                    yield ZipWriter(archive, directory)
            else:
                yield FolderWriter(compiled)
            if out.is_dir():  # empty, and perhaps someone's working folder
                for child in compiled.iterdir():
                    shutil.move(child, out)
            else:
                compiled.replace(out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None


class FolderReader:
    """Follows no link and opens only plain files, so nothing outside the folder is touched."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plain_folders = {""} | {name for name in _FOLDERS if not (folder / name).is_symlink()}

    def open(self, name: str) -> tuple[IO[bytes], int] | None:
        """With its size."""
        path = f"{self._folder}/{name}"
        try:
            if name.rpartition("/")[0] not in self._plain_folders or not stat.S_ISREG(
                (found := os.lstat(path)).st_mode
            ):
                raise Broken(name, "it is a link or a device, not a plain file")
            return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb"), found.st_size
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None


class ZipReader:
    """A reviewer may unpack the zip too, so it must hold nothing that would come out differently or elsewhere."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, seen, total = archive, set(), 0
        for info in archive.infolist():
            name, total = info.filename, total + info.file_size
            if {"", ".", ".."} & set(name.removesuffix("/").split("/")) or "\\" in name or ":" in name:
                raise Broken(f"{name!r:.100}", "its path is not a plain one within the bundle")
            if name.lower() in seen or stat.S_ISLNK(info.external_attr >> 16):
                raise Broken(f"{name!r:.100}", "it is a link, or is in the zip twice")
            if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{path} is encrypted, or packed in an unusual way. Unpack it, and name the folder.")
            seen.add(name.lower())
        if total > max(_LARGEST_ZIP, _MOST_SWELLING * path.stat().st_size):
            raise Broken(path.name, f"unpacked, it is over 1 GiB and {_MOST_SWELLING} times its own size")
        chains = [name for name in archive.namelist() if name.count("/") < 2 and name.rpartition("/")[2] == CHAIN]
        if len(chains) != 1:
            raise InputError(f"{path} is not a bundle: it holds {'more than one' if chains else 'no'} {CHAIN}.")
        self._top = chains[0].removesuffix(CHAIN)  # as when someone zips a bundle's folder

    def open(self, name: str) -> tuple[IO[bytes], int] | None:
        info = self._archive.NameToInfo.get(self._top + name)
        return None if info is None else (self._archive.open(info), info.file_size)


@contextmanager
def reading(path: Path) -> Iterator[FolderReader | ZipReader]:
    if path.is_dir():
        yield FolderReader(path)
        return
    try:
        with _opened(path) as archive:
            yield ZipReader(archive, path)
    except _ZIP_FAULTS as error:
        raise Broken(path.name, f"the zip is damaged or cut short ({error!s:.100})") from None


def _opened(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
