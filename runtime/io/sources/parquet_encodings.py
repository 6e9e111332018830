"""Chooses how Arrow reads each row group, and makes encoded columns of what it leaves encoded."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.columns import Column
from mrgraph.data.decoding import decoded, decoded_type
from mrgraph.data.narrow import NarrowDecimals
from mrgraph.functions import values
from mrgraph.runtime.io.sources.parquet_file import Chunk, ParquetFile, ReadOptions, RowGroup
from mrgraph.runtime.io.sources.parquet_footer import is_view

# A chunk of text stays dictionary-encoded if it takes at most this many bytes for each value, which
# shows that values repeat often. Arrow would hash every value that the writer stored plainly.
_MAX_BYTES_PER_INDEX = 4
# A dictionary with a longer value is decoded at once, so that the size of its batch is known.
_MAX_ENTRY_BYTES = 256
# With fewer rows than this in a file, rewriting its footer takes longer than it saves.
MIN_ROWS_TO_REWRITE = 50_000


class OptionChooser:
    """Considers the columns that one file stores with the types that they are read as."""

    def __init__(
        self, file: ParquetFile, groups: Sequence[RowGroup], schema: pa.Schema, read: pa.Schema
    ) -> None:
        """`read` is the part of the source's `schema` that a scan needs."""
        self._texts: dict[str, int] = {}
        self._views: set[str] = set()
        self._unscaled: tuple[str, ...] = ()
        is_large = file.metadata.num_rows >= MIN_ROWS_TO_REWRITE
        for field in read:
            if field.type in (pa.string(), pa.binary()) and _is_stored_as_read(file, field):
                self._texts[field.name] = file.leaves[field.name][0]
                if is_large and is_view(file.schema.field(field.name).type):
                    self._views.add(field.name)
        # All the scans of a source can share one rewritten footer if it has all its decimals.
        if is_large and (self._views or any(map(pa.types.is_decimal128, read.types))):
            self._unscaled = tuple(
                field.name
                for field in schema
                if pa.types.is_decimal128(field.type)
                and _is_stored_as_read(file, field)
                and file.leaf(file.leaves[field.name][0]).physical_type in ("INT32", "INT64")
            )
        compressed = {leaf for g in groups for leaf, chunk in g.chunks.items() if chunk.snappy}
        self._decompressed = tuple(
            name for name in read.names if is_large and compressed & {*file.leaves.get(name, ())}
        )
        # Equal choices share one object, which is then sent to the other ranks only once.
        self._choices: dict[ReadOptions, ReadOptions] = {}

    def choose(self, chunks: Mapping[int, Chunk]) -> ReadOptions:
        names = tuple(name for name, leaf in self._texts.items() if _repeats_often(chunks[leaf]))
        avoids_views = not self._views <= set(names)
        options = ReadOptions(names, self._unscaled, avoids_views, self._decompressed)
        return self._choices.setdefault(options, options)


def _is_stored_as_read(file: ParquetFile, field: pa.Field) -> bool:
    index = file.schema.get_field_index(field.name)
    return index >= 0 and bool(decoded_type(file.schema.field(index).type) == field.type)


def _repeats_often(chunk: Chunk) -> bool:
    return chunk.has_dictionary and chunk.size <= _MAX_BYTES_PER_INDEX * chunk.values


def narrow_decimals(integers: pa.Array, type: pa.DataType) -> Column:
    """Returns the decimals that have these unscaled values. With a null, they are plain."""
    column = NarrowDecimals(columns.numpy_view(integers).astype(np.int64, copy=False), type)
    if not integers.null_count:
        return column
    return column.to_arrow(values.bitmap(values.valid_rows(integers)))


def checked_dictionary(array: pa.Array, file: ParquetFile, group: int) -> pa.Array:
    """Returns a dictionary column, or its plain values. Arrow does not check the indices."""
    entries, indices = decoded(array.dictionary), values.converted(array.indices, pa.int32())
    present = columns.numpy_view(indices.drop_null() if indices.null_count else indices)
    if len(present) and present.view(np.uint32).max() >= len(entries):
        raise file.damage_error(group, "has an index that lies outside its dictionary")
    if not len(entries) or entries.null_count or _has_long_value(entries):
        return entries.take(indices)
    return pa.DictionaryArray.from_arrays(indices, entries, safe=False)


def _has_long_value(entries: pa.Array) -> bool:
    offsets = np.frombuffer(entries.buffers()[1], np.int32, len(entries) + 1, 4 * entries.offset)
    is_long = offsets[-1] - offsets[0] > _MAX_ENTRY_BYTES
    return bool(is_long and np.diff(offsets).max() > _MAX_ENTRY_BYTES)
