"""A fast 64-bit checksum of bytes, for comparing data between the ranks of one job."""

def update(checksum: int, data: bytes | memoryview, /) -> int:
    """Returns a checksum of `data` and of the earlier `checksum`, which starts as 0."""
