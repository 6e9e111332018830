"""Names and creates the `key=value` folders of a partitioned output."""

import os
from collections.abc import Sequence

import pyarrow as pa

from mrgraph.data import nested
from mrgraph.data.batch import Batch
from mrgraph.runtime.io import hive_names
from mrgraph.runtime.io.sinks.folder import MAX_NAME_BYTES


def check_partition_keys(schema: pa.Schema, keys: Sequence[str]) -> None:
    """Raises unless folders can stand for these columns, and the files would have some others."""
    for key in keys:
        if key not in schema.names:
            raise KeyError(f"partition_by: there is no column {key!r}; there are {schema.names}")
        type = schema.field(key).type
        stored = nested.storage_type(type)
        if pa.types.is_nested(stored) or pa.types.is_interval(stored):
            raise TypeError(f"partition_by: column {key!r} is {type}, which cannot name a folder")
        if not key:
            raise ValueError("partition_by: column '' has no name to give to a folder: rename it")
    if len(keys) == len(schema):
        raise ValueError(
            f"partition_by names all the columns, {list(keys)}, so the files would have none:"
            " leave one out, or add one"
        )


def folder_names(keys: Batch) -> list[tuple[str, ...]]:
    """Returns the names of the nested folders for each row of the key columns."""
    return list(zip(*(_names(key, column) for key, column in keys.columns.items()), strict=True))


def _names(key: str, column: pa.Array) -> list[str]:
    subject = f"partition_by: column {key!r}"
    try:
        texts = hive_names.to_texts(column)
    except hive_names.CONVERSION_ERRORS as error:
        raise ValueError(
            f"{subject} has a value of type {column.type} that cannot name a folder: {error}"
        ) from None
    if hive_names.NULL in texts:
        raise ValueError(
            f"{subject} has the text {hive_names.NULL!r}, which readers take for a null in the"
            " name of a folder: replace it"
        )
    names = [hive_names.folder_name(key, text) for text in texts]
    for name, text in zip(names, texts, strict=True):
        if (size := len(os.fsencode(name))) > MAX_NAME_BYTES:
            raise ValueError(
                f"{subject} has the value {text!r:.80}, whose folder would need a name of {size}"
                f" bytes, but the limit is {MAX_NAME_BYTES}"
            )
    return names


class PartitionFolders:
    """Creates folders below the staging folder, while other ranks create some of the same."""

    def __init__(self, root: str, keys: Sequence[str]) -> None:
        self._root, self._keys = root, keys
        # Rows come sorted, so the upper folders are usually those of the previous call.
        self._latest: tuple[str, ...] = ()

    def create(self, names: tuple[str, ...]) -> str:
        """Creates any of these nested folders that is missing, and returns their relative path."""
        if not self._latest:
            os.makedirs(self._root, exist_ok=True)
        for depth, key in enumerate(self._keys):
            if names[: depth + 1] != self._latest[: depth + 1]:
                _create(os.path.join(self._root, *names[:depth]), names[depth], key)
        self._latest = names
        return os.path.join(*names)


def _create(parent: str, name: str, key: str) -> None:
    try:
        os.mkdir(os.path.join(parent, name))
    except FileExistsError:
        # A file system that ignores case would put the rows of two keys into one folder.
        alike = [other for other in os.listdir(parent) if other.lower() == name.lower()]
        if alike and name not in alike:
            raise ValueError(
                f"partition_by: column {key!r} needs both the folders {alike[0]!r} and {name!r},"
                " which this file system cannot tell apart"
            ) from None
