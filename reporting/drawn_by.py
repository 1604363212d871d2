"""What an HTML report says drew it."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def drawn_by() -> str:
    """Two checkouts of one version may draw differently, so it names the code too."""
    folder, code = Path(__file__).parent, hashlib.sha256()
    for path in sorted(each for ending in ("py", "html", "css") for each in folder.rglob(f"*.{ending}")):
        code.update(path.read_bytes())
    return f"gridledger {version('gridledger')} ({code.hexdigest()[:12]})"
