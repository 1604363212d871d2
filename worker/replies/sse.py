"""Server-sent events."""

from collections.abc import Iterator


def split_events(stream: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each event's data, and whether its end arrived. Comments, names and ids are passed over."""
    data: list[bytes] = []
    for line in stream.removeprefix(b"\xef\xbb\xbf").splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif data and not line:
            yield b"\n".join(data), True
            data = []
    if data:
        yield b"\n".join(data), False
