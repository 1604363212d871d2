"""Files that hold paid answers while the ledger is away."""

import base64
import dataclasses
import json
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from ..config.settings import spool_folder, state_folder
from ..ledger.chain import digest
from ..ledger.liveness.run_lock import side_folder
from ..ledger.receipt import MoneyLine, Receipt, Result, Ticket, Usage
from ..ledger.storage.database import Database
from ..ledger.store import Ledger, NoSuchRun
from ..ledger.writes import receipts

log = logging.getLogger(__name__)


class Spool:
    def __init__(self, database: Database) -> None:
        # What fills the ledger's disk, or makes it read-only, may well spare one of the others.
        beside = side_folder(database)
        tag = digest(str(beside).encode())[:16]
        chosen = spool_folder()
        self._shared = Path(tempfile.gettempdir()) / f"gridledger-{os.getuid()}-{tag}"
        self._folders = [*([chosen] if chosen else []), beside / "spool", state_folder() / f"spool-{tag}", self._shared]
        self._reported: set[Path] = set()

    def keep(self, ticket: Ticket, receipt: Receipt) -> Path | None:
        """Durable on return. None if no folder would take it."""
        data = _encode(ticket, receipt)
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if self._is_trusted(folder):
                    return _write(folder / f"{ticket.attempt}.json", data)
        return None

    def book(self, ledger: Ledger, run: str | None = None) -> int:
        """Move every receipt, or one run's, into the ledger. A file goes only once its receipt is committed."""
        booked = 0
        for path, ticket, receipt in self._receipts():
            if run not in (None, ticket.run):
                continue
            try:
                with ledger.write(ticket.run) as books:
                    receipts.record(books, ticket, receipt)
            except NoSuchRun:
                self._report(path, f"it is for a run named {ticket.run!r} that this ledger does not hold")
                continue
            discard(path)
            booked += 1
        return booked

    def _receipts(self) -> Iterator[tuple[Path, Ticket, Receipt]]:
        for folder in filter(self._is_trusted, self._folders):
            for path in sorted(folder.glob("*.json")):
                try:
                    yield path, *_decode(path.read_bytes())
                except FileNotFoundError:
                    continue  # another process has booked it
                except (OSError, ValueError, KeyError, TypeError, ArithmeticError) as error:
                    self._report(path, f"it cannot be read ({type(error).__name__})")

    def _is_trusted(self, folder: Path) -> bool:
        """Anyone can make a folder under the shared temporary one."""
        try:
            return folder.is_dir() and (folder != self._shared or folder.lstat().st_uid == os.getuid())
        except OSError:
            return False

    def _report(self, path: Path, why: str) -> None:
        if path not in self._reported:
            self._reported.add(path)
            log.warning("The spooled receipt %s was left where it is: %s.", path, why)


def discard(path: Path) -> None:
    with suppress(OSError):  # booking it a second time changes nothing
        path.unlink()


def _write(path: Path, data: bytes) -> Path:
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    finally:
        discard(partial)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return path


def _encode(ticket: Ticket, receipt: Receipt) -> bytes:
    fields = dataclasses.asdict(receipt)
    fields["reply"] = None if receipt.reply is None else base64.b64encode(receipt.reply).decode()
    return json.dumps({"ticket": dataclasses.asdict(ticket), "receipt": fields}, default=str).encode()


def _decode(data: bytes) -> tuple[Ticket, Receipt]:
    stored = json.loads(data)
    fields = stored["receipt"]
    readers = {
        "result": Result,
        "line": MoneyLine,
        "cost_usd": Decimal,
        "reply": base64.b64decode,
        "usage": lambda usage: Usage(**usage),
    }
    fields.update((name, read(fields[name])) for name, read in readers.items() if fields[name] is not None)
    return Ticket(**stored["ticket"]), Receipt(**fields)
