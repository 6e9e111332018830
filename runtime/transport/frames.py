"""Frames in a byte stream for each pair of ranks. A stream may be cut anywhere.

tag (8 bytes) | length (8 bytes) | payload | tag | length | payload ...
"""

import struct
from collections import deque
from collections.abc import Sequence

from mrgraph.runtime.transport.base import Deliver
from mrgraph.runtime.transport.network import allocate

_HEADER = struct.Struct("<qq")


class Outbox:
    """What waits to be sent. It refers to the pieces it was given, and copies only to pack."""

    def __init__(self, ranks: int) -> None:
        self.sizes = [0] * ranks
        self.total = 0
        self._streams: dict[int, deque[bytes | memoryview]] = {}

    def add(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        length = sum(map(len, pieces))
        frame: tuple[bytes | memoryview, ...] = (_HEADER.pack(tag, length), *pieces)
        length += _HEADER.size
        for rank in ranks:
            if rank in self._streams:
                self._streams[rank].extend(frame)
            else:
                self._streams[rank] = deque(frame)
            self.sizes[rank] += length
        self.total += length * len(ranks)

    def pack(self, sizes: Sequence[int]) -> bytes:
        """Removes that many bytes from the front of each stream, and joins them in rank order."""
        pieces: list[bytes | memoryview] = []
        for rank in sorted(self._streams):
            wanted = sizes[rank]
            self.sizes[rank] -= wanted
            self.total -= wanted
            if not self.sizes[rank]:
                pieces += self._streams.pop(rank)
                continue
            stream = self._streams[rank]
            while wanted:
                piece = stream.popleft()
                if len(piece) > wanted:
                    stream.appendleft(piece[wanted:])
                    piece = piece[:wanted]
                pieces.append(piece)
                wanted -= len(piece)
        return b"".join(pieces)


class Inbox:
    """Puts frames together. Each gets memory of its own, so keeping one pins no other."""

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        # By source: the tag (None within a header), the memory being filled, and how much is.
        self._unfinished: dict[int, tuple[int | None, memoryview, int]] = {}

    def unpack(self, data: memoryview, sizes: Sequence[int]) -> None:
        start = 0
        for source, size in enumerate(sizes):
            if size:
                self._read(source, data, start, start + size)
                start += size

    def _read(self, source: int, data: memoryview, at: int, end: int) -> None:
        while at < end:
            if source in self._unfinished:
                tag, target, filled = self._unfinished.pop(source)
            elif end - at >= _HEADER.size:
                tag, length = _HEADER.unpack_from(data, at)
                at += _HEADER.size
                target, filled = allocate(length), 0
            else:
                tag, target, filled = None, allocate(_HEADER.size), 0
            count = min(len(target) - filled, end - at)
            target[filled : filled + count] = data[at : at + count]
            at += count
            filled += count
            if tag is None and filled == len(target):
                tag, length = _HEADER.unpack(target)
                target, filled = allocate(length), 0
            if tag is None or filled < len(target):
                self._unfinished[source] = tag, target, filled
            else:
                self._deliver(source, tag, target)
