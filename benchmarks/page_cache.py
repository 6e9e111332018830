"""Brings inputs into the page cache.

Some machines drop idle files from the cache within a minute. Whichever engine ran first after a
pause would then be the only one to wait for the disk.
"""

from pathlib import Path


def fill(path):
    """Reads a file, or every file below a folder."""
    path, buffer = Path(path), bytearray(1 << 20)
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        with each.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
