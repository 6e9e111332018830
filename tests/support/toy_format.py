"""A custom file format, added in the same way as the built-in ones: a class and a function."""

import os

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph.api.readers.common import checked_paths, scan_node
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_numbers
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Split
from mrgraph.runtime.io.sources.base import FileSource

PAIR = np.dtype([("a", np.int64), ("b", np.int64)])


@frozen
class PairSource(FileSource):
    """A source for files of consecutive pairs of 64-bit integers."""

    def list_files(self, files, request):
        sizes = [(path, size) for path in files if (size := os.path.getsize(path))]
        splits = tuple(Split(path, 0, size // PAIR.itemsize, size) for path, size in sizes)
        rows = sum(split.stop for split in splits)
        return Listing(splits, rows, rows * 8 * len(request.schema))

    def read(self, part, request):
        rows = part.stop - part.start
        pairs = np.fromfile(part.path, PAIR, rows, offset=part.start * PAIR.itemsize)
        request.counts["values_read"] += rows * len(request.schema)
        yield Batch({name: from_numbers(pairs[name].copy()) for name in request.schema.names}, rows)


def read_pairs(paths, *, include_path=False, include_position=False):
    schema = pa.schema([(name, pa.int64()) for name in PAIR.names])
    source = PairSource(paths=checked_paths(paths), schema=schema)
    return mr.Table(scan_node("read_pairs", source, include_path, include_position))


def write_pairs(folder, lengths=(5000, 0, 3, 900)):
    """Writes a file of each length. Returns all rows, with their paths and positions."""
    folder.mkdir(exist_ok=True)
    rows = []
    for number, length in enumerate(lengths):
        pairs = [(len(rows) + n, -n) for n in range(length)]
        np.array(pairs, PAIR).tofile(path := folder / f"{number}.pairs")
        rows += [(*pair, str(path), n) for n, pair in enumerate(pairs)]
    return rows
