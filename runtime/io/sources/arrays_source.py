"""The source of `from_arrays`, whose columns are arrays that are read a slice at a time."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.data.from_numpy import library_of
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.memory import MemorySource
from mrgraph.runtime.io.sources.sliced_arrays import (
    ArrayColumn,
    common_rows,
    has_fixed_size,
    read_batches,
    splits_of,
)
from mrgraph.runtime.io.sources.stored_arrays import StoredArray

_COMPARED_BYTES = 16 << 20


@frozen
class ArraysSource(MemorySource):
    """One split, which can be cut at the edges of the arrays' chunks."""

    schema: pa.Schema = None
    # Each is a `StoredArray`, or else a NumPy or Arrow array in memory.
    arrays: Mapping[str, Any]
    rows: int = 0

    kind = "FromArrays"
    # Sending the rows that another rank takes over costs less than unpacking their chunks again.
    is_on_every_rank = False
    split_overhead = 16 << 10

    def infer_schema(self) -> Self:
        with self._opened(self.arrays) as columns:
            schema = pa.schema([(name, column.type) for name, column in columns.items()])
            return dataclasses.replace(self, schema=schema, rows=common_rows(columns.values()))

    @contextmanager
    def _opened(self, names: Iterable[str]) -> Iterator[dict[str, ArrayColumn]]:
        with ExitStack() as stack:
            columns = {}
            for name in names:
                array = self.arrays[name]
                stored = array if isinstance(array, StoredArray) else StoredArray(array, None)
                place, type = stored.place(name), self.schema and self.schema.field(name).type
                columns[name] = ArrayColumn(stack.enter_context(stored.opened()), place, type=type)
            yield columns

    def _stored(self, names: Iterable[str]) -> dict[str, StoredArray]:
        return {n: self.arrays[n] for n in names if isinstance(self.arrays[n], StoredArray)}

    def list_splits(self, request: ScanRequest) -> Listing:
        with self._opened(request.schema.names) as columns:
            splits = tuple(splits_of("", self.rows, list(columns.values())))
        files = (f for name, array in self._stored(columns).items() for f in array.files(name))
        return Listing(
            splits,
            self.rows,
            sum(split.weight for split in splits),
            bounded=all(map(has_fixed_size, request.schema.types)),
            other_files=tuple(dict.fromkeys(files)),
        )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        with self._opened(request.schema.names) as columns:
            yield from read_batches(columns, range(part.start, part.stop), request)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_parquet

    def _in_memory(self, scan: Scan) -> list[str]:
        return [n for n in scan.columns() or () if not isinstance(self.arrays[n], StoredArray)]

    def data(self, scan: Scan) -> Sequence[Sequence[Any]]:
        return [self.arrays[name] for name in self._in_memory(scan)]

    def with_data(self, scan: Scan, data: Sequence[Sequence[Any]]) -> Self:
        copies = zip(self._in_memory(scan), data, strict=True)
        return dataclasses.replace(self, arrays={**self.arrays, **dict(copies)})

    def locations(self, scan: Scan) -> dict[str, Any]:
        return {name: a.location for name, a in self._stored(scan.columns() or ()).items()}

    def samples(self, name: str) -> list[Any]:
        with self.arrays[name].opened() as array:
            # These two hide their files. Reading any other array out of turn may be unwelcome.
            if library_of(array) not in ("xarray", "dask") or not self.rows:
                return []
            file = getattr(array, "encoding", {}).get("source")
        with self._opened([name]) as columns:
            rows = dict.fromkeys([0, self.rows // 2, self.rows - 1])
            return [[file], *(columns[name].read(row, row + 1) for row in rows)]

    def stored_values(self, name: str) -> Iterator[pa.Array]:
        with self._opened([name]) as columns:
            step = max(_COMPARED_BYTES // columns[name].row_bytes, 1)
            for start in range(0, self.rows, step):
                yield columns[name].read(start, min(start + step, self.rows))

    def identity(self) -> tuple[Any, ...]:
        stored = tuple(self._stored(self.arrays))
        return self.arrays, self.schema.serialize().to_pybytes(), self.rows, stored

    def label(self, scan: Scan) -> str:
        return f"from_arrays, {self.rows:,} rows"
