"""Builds the collection that `mr.read_hdf5` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    OnError,
    Paths,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.runtime.io.sources.hdf5 import Hdf5Source
from mrgraph.runtime.io.sources.hdf5_files import import_h5py
from mrgraph.runtime.io.sources.schema_files import schema_files


def read_hdf5(
    paths: Paths,
    datasets: Mapping[str, str] | Sequence[str],
    *,
    encoding: str | None = "utf-8",
    include_path: bool | str = False,
    include_position: bool | str = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table whose columns are datasets of HDF5 or netCDF-4 files.

    `datasets` gives each column's dataset, as in `{"mass": "PartType0/Masses"}`. In a list, each
    dataset names its own column. Within a file, they must all have the same length. A dataset of
    shape `(n, d)` becomes a vector column. With `encoding=None`, strings are read as bytes.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    """
    import_h5py()
    source = Hdf5Source(
        datasets=_named_datasets(datasets),
        encoding=encoding and decoding_options(encoding, "strict")["encoding"],
        **file_options(paths, on_error),
    )
    source = source.infer_schema(schema_files(source, source.files(), source.infer_schema))
    return Table(scan_node("read_hdf5", source, include_path, include_position))


def _named_datasets(datasets: Mapping[str, str] | Sequence[str]) -> tuple[tuple[str, str], ...]:
    if isinstance(datasets, Mapping):
        pairs = tuple(datasets.items())
    else:
        listed: Any = datasets if isinstance(datasets, list | tuple) else [datasets]
        pairs = tuple((str(dataset).rpartition("/")[2], dataset) for dataset in listed)
    if not pairs or not all(isinstance(text, str) and text for pair in pairs for text in pair):
        raise TypeError(
            "datasets must give the name of a dataset for each of one or more columns, as in"
            f" {{'mass': 'PartType0/Masses'}}, not {datasets!r:.80}"
        )
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"two of {datasets!r:.200} would give columns of one name; pass a dict")
    return tuple((str(name), str(dataset)) for name, dataset in pairs)
