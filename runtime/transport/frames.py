"""Packs frames (tagged payloads) into one byte stream per pair of ranks, and unpacks them.

    tag (8 bytes) | length (8 bytes) | payload | tag | length | payload ...

A round may cut a stream at any byte, so a frame of any size can span several rounds.
"""

import struct
from collections import deque
from collections.abc import Sequence

from mrgraph.runtime.transport.base import Deliver
from mrgraph.runtime.transport.network import allocate

_HEADER = struct.Struct("<qq")


class Outbox:
    """The frames that wait to be sent. It keeps references to their pieces until `pack` copies."""

    def __init__(self, ranks: int) -> None:
        # The queued bytes for each destination, and their sum.
        self.sizes = [0] * ranks
        self.total = 0
        self._streams: dict[int, deque[bytes | memoryview]] = {}

    def add(self, ranks: Sequence[int], tag: int, pieces: Sequence[memoryview]) -> None:
        """Queues one frame, whose payload is the concatenated pieces, for each of `ranks`."""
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
        """Removes the first `sizes[rank]` bytes of each stream, and joins them in rank order."""
        pieces: list[bytes | memoryview] = []
        for rank in sorted(self._streams):
            remaining = sizes[rank]
            self.sizes[rank] -= remaining
            self.total -= remaining
            if not self.sizes[rank]:
                pieces += self._streams.pop(rank)
                continue
            stream = self._streams[rank]
            while remaining:
                piece = stream.popleft()
                if len(piece) > remaining:
                    stream.appendleft(piece[remaining:])
                    piece = piece[:remaining]
                pieces.append(piece)
                remaining -= len(piece)
        return b"".join(pieces)


class Inbox:
    """Reassembles frames. Each has its own memory, so keeping one does not keep others alive."""

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        # Maps a source rank to its incomplete frame: the tag (None while the header is incomplete),
        # the buffer being filled, and the number of bytes filled so far.
        self._partial_frames: dict[int, tuple[int | None, memoryview, int]] = {}

    def unpack(self, data: memoryview, sizes: Sequence[int]) -> None:
        """Reads `sizes[rank]` bytes from each rank in turn, and delivers the completed frames."""
        start = 0
        for source, size in enumerate(sizes):
            if size:
                self._read(source, data, start, start + size)
                start += size

    def _read(self, source: int, data: memoryview, position: int, end: int) -> None:
        while position < end:
            if source in self._partial_frames:
                tag, target, filled = self._partial_frames.pop(source)
            elif end - position >= _HEADER.size:
                tag, length = _HEADER.unpack_from(data, position)
                position += _HEADER.size
                target, filled = allocate(length), 0
            else:
                tag, target, filled = None, allocate(_HEADER.size), 0
            count = min(len(target) - filled, end - position)
            target[filled : filled + count] = data[position : position + count]
            position += count
            filled += count
            if tag is None and filled == len(target):
                tag, length = _HEADER.unpack(target)
                target, filled = allocate(length), 0
            if tag is None or filled < len(target):
                self._partial_frames[source] = tag, target, filled
            else:
                self._deliver(source, tag, target)
