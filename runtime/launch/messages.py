"""Messages between a process and the ranks that it started, sent over Unix sockets.

Only a number and the file descriptor of the body pass through the socket. A message is therefore
never half sent, and all ranks read the same copy of its body.
"""

import contextlib
import mmap
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

_NUMBER = struct.Struct("<q")
# A memory mapping keeps a file descriptor open, so smaller bodies are copied instead.
_MIN_MAPPED_BYTES = 16 << 20


class Message(NamedTuple):
    """A number, whose meaning depends on the sender, and an optional body."""

    number: int
    # The body is writable, and private to the receiver.
    body: memoryview | None


@contextlib.contextmanager
def body_file(pieces: Sequence[bytes | memoryview]) -> Iterator[IO[bytes]]:
    """Writes the pieces to an anonymous file, which `send` takes as a message's body."""
    with _anonymous_file() as file:
        file.writelines(pieces)
        file.flush()
        yield file


def send(connection: socket.socket, number: int, body: IO[bytes] | None = None) -> None:
    """Sends a message. It ignores a closed connection, which the next `receive` detects."""
    with contextlib.suppress(ConnectionError):
        socket.send_fds(connection, [_NUMBER.pack(number)], [body.fileno()] if body else [])


def receive(connection: socket.socket) -> Message | None:
    """Waits for the next message. Returns None if the other end has closed the connection."""
    try:
        header, descriptors, _, _ = socket.recv_fds(connection, _NUMBER.size, 1)
    except ConnectionError:
        return None
    if not header:
        return None
    try:
        return Message(
            _NUMBER.unpack(header)[0], _read_body(descriptors[0]) if descriptors else None
        )
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _read_body(descriptor: int) -> memoryview:
    size = os.fstat(descriptor).st_size
    mapped = mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY)
    return memoryview(mapped) if size >= _MIN_MAPPED_BYTES else np.array(mapped, np.uint8).data


def _anonymous_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return open(os.memfd_create("mrgraph"), "wb")
    return tempfile.TemporaryFile()
