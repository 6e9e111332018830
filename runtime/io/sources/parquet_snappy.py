"""Decompresses the Snappy pages of a Parquet file ahead of Arrow, with a faster library.

Snappy is the default codec of most writers, and Arrow's build of it takes more of a scan's time
than all the decoding. So Arrow reads through a `DecompressingFile`, in which each page that was
really compressed has become a single Snappy *literal*, which Arrow only has to copy. Such a chunk
is longer than it is on disk, so Arrow is given a footer with sizes to match. Whatever is unusual or
damaged is passed on as it is, for Arrow to read or to report.
"""

import contextlib
import io
from collections.abc import Mapping

import cramjam
import pyarrow as pa

from mrgraph._kernels.thrift import read_struct, struct_length
from mrgraph.runtime.io.sources.parquet_footer import varint

# The ids of fields of PageHeader and DataPageHeaderV2.
_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM, _V2_HEADER = 1, 2, 3, 4, 8
_LEVEL_SIZES = (5, 6)
_HEADER_FORM = {
    **dict.fromkeys((_TYPE, _SIZE, _STORED_SIZE, _CHECKSUM), int),
    _V2_HEADER: dict.fromkeys(_LEVEL_SIZES, int),
}
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_MAX_HEADER_BYTES = 1 << 10
# The tag of a literal whose length less one follows in four bytes.
_LONG_LITERAL = b"\xfc"
# A page that Snappy shortened by less than this is almost a literal already.
_MIN_SAVED_BYTES = 1 << 12


class DecompressingFile(io.RawIOBase):
    """A view of a file for a reader that reads each column chunk in one call."""

    def __init__(self, source: pa.NativeFile, stored_sizes: Mapping[tuple[int, int], int]) -> None:
        """`stored_sizes` maps the start and the claimed size of some chunks to their real sizes."""
        self._source, self._stored_sizes, self._position = source, stored_sizes, 0
        self._size = max([source.size(), *map(sum, stored_sizes)])

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read_buffer(self, size: int) -> pa.Buffer:
        """Arrow calls this in place of `read`, and does not copy the result."""
        stored_size = self._stored_sizes.get((self._position, size))
        self._source.seek(self._position)
        stored = self._source.read_buffer(size if stored_size is None else stored_size)
        self._position += size
        if stored_size is None or len(stored) < stored_size:
            return stored
        chunk = pa.allocate_buffer(size)
        _expand(memoryview(stored).cast("B"), memoryview(chunk).cast("B"))
        return chunk


def _expand(stored: memoryview, chunk: memoryview) -> None:
    """Fills a chunk with the stored pages, some as literals, and then with zeros."""
    with contextlib.suppress(ValueError, KeyError, cramjam.DecompressionError):
        while len(stored) and len(chunk) - len(stored) > _MIN_SAVED_BYTES:
            read, written = _expand_page(stored, chunk)
            stored, chunk = stored[read:], chunk[written:]
    chunk[: len(stored)] = stored
    chunk[len(stored) :] = bytes(len(chunk) - len(stored))


def _expand_page(stored: memoryview, chunk: memoryview) -> tuple[int, int]:
    """Copies the first page, and returns its length in both. It leaves room for the other pages."""
    start = bytes(stored[:_MAX_HEADER_BYTES])
    header_length, fields = struct_length(start), read_struct(start, _HEADER_FORM)
    size, stored_size = fields[_SIZE], fields[_STORED_SIZE]
    read = header_length + stored_size
    if not header_length <= read <= len(stored):
        raise ValueError("the page does not lie within its chunk")
    is_known = fields[_TYPE] in (_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2)
    if not is_known or _CHECKSUM in fields or size - stored_size < _MIN_SAVED_BYTES:
        chunk[:read] = stored[:read]
        return read, read
    # A page of version 2 starts with its levels, which are never compressed.
    is_v2 = fields[_TYPE] == _DATA_PAGE_V2
    levels = sum(fields[_V2_HEADER][field] for field in _LEVEL_SIZES) if is_v2 else 0
    if not 0 <= levels <= stored_size or size >= len(chunk):
        raise ValueError("the page's sizes contradict each other")
    size -= levels
    compressed = stored[header_length + levels : read]
    prefix = bytes(stored[header_length : header_length + levels])
    prefix += varint(size) + _LONG_LITERAL + (size - 1).to_bytes(4, "little")
    place = read_struct(start, {_STORED_SIZE: slice})[_STORED_SIZE]
    header = start[: place.start] + varint(2 * (len(prefix) + size))
    header += start[place.stop : header_length] + prefix
    written = len(header) + size
    if len(chunk) - written < len(stored) - read:
        raise ValueError("the page is larger than its chunk says")
    chunk[: len(header)] = header
    if cramjam.snappy.decompress_raw_into(compressed, chunk[len(header) : written]) != size:
        raise ValueError("the page is shorter than its header says")
    return read, written
