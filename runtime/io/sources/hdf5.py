"""Reads datasets of HDF5 files as the columns of a Table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.errors import InputError
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, Split, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources import hdf5_files
from mrgraph.runtime.io.sources.bad_files import map_good_files
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.netcdf_values import NetcdfVariable, is_netcdf_variable
from mrgraph.runtime.io.sources.sliced_arrays import (
    ArrayColumn,
    common_rows,
    has_fixed_size,
    read_batches,
    splits_of,
)


@frozen
class Hdf5Source(FileSource):
    """Each file is one split, which can be cut at the edges of its datasets' chunks."""

    schema: pa.Schema = None
    # Each column's name, and the name of its dataset in every file.
    datasets: tuple[tuple[str, str], ...]
    encoding: str | None = "utf-8"

    split_overhead = 256 << 10

    def infer_schema(self, files: Iterable[str]) -> Self:
        """Takes the types of the first file that has rows. Empty datasets often have any type."""
        schema, missing = None, None
        for path in files:
            with hdf5_files.open_file(path) as file:
                try:
                    columns = self._columns(path, self._find(file, path))
                except InputError as error:
                    if not self._is_left_out(file):
                        raise
                    missing = missing or error
                    continue
            rows = common_rows(columns.values())
            if rows or schema is None:
                schema = pa.schema([(name, column.type) for name, column in columns.items()])
            if rows:
                break
        if missing and schema is None:
            raise missing
        return self.with_schema(schema)

    def _is_left_out(self, file: Any) -> bool:
        return all(hdf5_files.is_left_out(file, dataset) for _, dataset in self.datasets)

    def _find(self, file: Any, path: str, names: Sequence[str] | None = None) -> dict[str, Any]:
        """Returns the datasets of some columns, by default of all."""
        by_name = dict(self.datasets)
        names = list(by_name) if names is None else names
        return {name: hdf5_files.find_dataset(file, path, by_name[name]) for name in names}

    def _columns(self, path: str, datasets: dict[str, Any]) -> dict[str, ArrayColumn]:
        by_name, columns, lengths = dict(self.datasets), {}, dict[Any, int]()
        for name, array in datasets.items():
            place, encoding = f"{path}, dataset {by_name[name]!r}", self.encoding
            try:
                if is_netcdf_variable(array):
                    array = NetcdfVariable(array, lengths)
                    encoding = array.encoding if encoding == "utf-8" else encoding
            # NumPy lacks some of HDF5's types, and the links between dimensions may be broken.
            except (TypeError, ValueError, LookupError, OSError, RuntimeError) as error:
                raise InputError(f"{place} cannot be read: {error}") from None
            columns[name] = ArrayColumn(array, place, encoding)
        return columns

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        def list_file(path: str) -> tuple[list[Split], list[str]]:
            with hdf5_files.open_file(path) as file:
                if self._is_left_out(file):
                    return [], []
                datasets = self._find(file, path)
                columns = self._columns(path, datasets)
                holders = (hdf5_files.files_of(datasets[n], c.place) for n, c in columns.items())
                linked = [other for own in holders for other in own if other != path]
            rows = common_rows(columns.values())
            for field in self.schema if rows else ():
                if (column := columns[field.name]).type != field.type:
                    raise InputError(
                        f"{column.place} has the type {column.type}, but the first file with rows"
                        f" has {field.type}"
                    )
            return splits_of(path, rows, [columns[name] for name in request.schema.names]), linked

        listed = [found for _, found in map_good_files(list_file, files, request.bad_files)]
        splits = tuple(split for own, _ in listed for split in own)
        return Listing(
            splits,
            sum(split.stop for split in splits),
            sum(split.weight for split in splits),
            bounded=all(map(has_fixed_size, request.schema.types)),
            other_files=tuple(dict.fromkeys(path for _, linked in listed for path in linked)),
        )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        with hdf5_files.open_file(part.path) as file:
            columns = self._columns(part.path, self._find(file, part.path, request.schema.names))
            yield from read_batches(columns, range(part.start, part.stop), request)

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_parquet
