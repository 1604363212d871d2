"""A bundle, in the hands of someone who would like it to say something else."""

import hashlib
import json

from gridledger.audit.verify import verify
from gridledger.ledger.chain import canonical


class Bundle:
    def __init__(self, folder, checkpoint):
        self.folder, self.checkpoint = folder, checkpoint
        self.entries = [json.loads(line) for line in (folder / "ledger.jsonl").read_bytes().splitlines()]

    def rewrite(self, entries):
        """A forger's work: every link, and the bundle's own checkpoint, is made to match."""
        head, lines = "0" * 64, []
        for seq, entry in enumerate(entries, 1):
            lines.append(canonical(entry | {"seq": seq, "prev": head}))
            head = hashlib.sha256(lines[-1]).hexdigest()
        (self.folder / "ledger.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
        (self.folder / "checkpoint.txt").write_text(f"{len(lines)}:{head}\n")

    def load(self, sha256):
        return json.loads((self.folder / "blobs" / sha256).read_bytes())

    def store(self, value):
        return self.store_bytes(canonical(value))

    def store_bytes(self, data):
        sha256 = hashlib.sha256(data).hexdigest()
        (self.folder / "blobs" / sha256).write_bytes(data)
        return sha256

    def verify(self, checkpoint=None):
        return verify(f"sqlite:///{self.folder}/absent.db", str(self.folder), checkpoint)
