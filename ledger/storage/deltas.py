"""A blob that mostly repeats another is stored as zstd output, with that other as its dictionary."""

_SHORTEST_WORTH_IT = 256
_LONG_BYTES = 1 << 17  # beyond this the quick levels lose sight of the dictionary
_BYTES_OF_A_HASH = 64


def packed(data: bytes, base: bytes) -> bytes | None:
    """None if it would save nothing."""
    if min(len(data), len(base)) < _SHORTEST_WORTH_IT:
        return None
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
    delta = zstandard.ZstdCompressor(9 if len(base) > _LONG_BYTES else 3, dictionary).compress(data)
    return delta if len(delta) + _BYTES_OF_A_HASH < len(data) else None


def unpacked(delta: bytes, base: bytes) -> bytes | None:
    """None if it is damaged."""
    import zstandard

    try:
        dictionary = zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
        return zstandard.ZstdDecompressor(dictionary).decompress(delta)
    except (zstandard.ZstdError, TypeError, MemoryError):
        return None
