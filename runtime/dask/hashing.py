"""Makes Dask's shuffles choose the same partition for a key in every process.

Dask hashes a key's text or its pickle. For a frozenset, both follow the process's hash seed. For an
instance of a class in the script, the pickle has an id that is drawn in each process. Ranks would
send equal keys to different partitions, and groups would be split and matches lost.
"""

import contextlib
import datetime as dt
import numbers
import sys
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from dask.base import tokenize

# Dask hashes these alike in every process, so they keep the partitions that Dask gives them.
_PLAIN_TYPES = (
    *(str, int, float, bytes, type(None), dt.date, dt.time, dt.timedelta),
    *(PurePath, np.generic, numbers.Number),
)
# Anything deeper in a key is left out of its hash. That also ends a cycle of references.
_MAX_DEPTH = 8


def bag_key_hash(key: Any) -> int:
    """Returns the hash by which a bag's `groupby` partitions a key."""
    return int(tokenize(key if _is_plain(key) else _portable_text(key)), 16)


def with_bag_key_hash(part: Any) -> Any:
    """Gives `bag_key_hash` to the function that hashes keys in a task-based `groupby`.

    Any other part of a task is returned as it is.
    """
    function = sys.modules["dask.bag.chunk"].groupby_tasks_group_hash
    if type(part) is partial and part.func is function:
        return partial(part, hash=bag_key_hash)
    return part


@contextlib.contextmanager
def portable_frame_hashes() -> Iterator[None]:
    """Replaces the function with which Dask hashes the rows of frames, while tasks run."""
    if "dask.dataframe.backends" not in sys.modules:
        yield
        return
    import pandas as pd
    from dask.dataframe.dispatch import hash_object_dispatch as dispatch

    originals = {cls: dispatch.dispatch(cls) for cls in (pd.DataFrame, pd.Series)}
    try:
        for cls, original in originals.items():
            dispatch.register(cls, partial(_hash_rows, original))
        yield
    finally:
        for cls, original in originals.items():
            dispatch.register(cls, original)


def _hash_rows(original: Any, rows: Any, *arguments: Any, **options: Any) -> Any:
    if rows.ndim == 1:
        return original(_portable_column(rows), *arguments, **options)
    for position, dtype in enumerate(rows.dtypes):
        if dtype.kind == "O":
            column = rows.iloc[:, position]
            if (portable := _portable_column(column)) is not column:
                rows = rows.copy(deep=False)
                rows.isetitem(position, portable.array)
    return original(rows, *arguments, **options)


def _portable_column(column: Any) -> Any:
    """Returns a column in which text stands for each key that is not plain, or else `column`."""
    import pandas as pd

    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.cat.categories if is_categorical else column
    if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
        return column

    def is_kept(value: Any) -> bool:
        return _is_plain(value) or not isinstance(value, Hashable) or pd.api.types.is_scalar(value)

    if all(map(is_kept, values)):
        return column
    keys = [key if is_kept(key) else _portable_text(key) for key in column]
    return pd.Series(keys, column.index, dtype=object)


def _is_plain(key: Any) -> bool:
    return isinstance(key, _PLAIN_TYPES) or (isinstance(key, tuple) and all(map(_is_plain, key)))


def _portable_text(value: Any, depth: int = 0) -> str:
    """Describes a value as its pickle would, but with sets sorted and classes given by name."""
    if isinstance(value, _PLAIN_TYPES):
        return repr(value)
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return value.__name__
    if depth == _MAX_DEPTH:
        return ""
    describe = partial(_portable_text, depth=depth + 1)
    if isinstance(value, tuple | list):
        return f"({','.join(map(describe, value))})"
    if isinstance(value, set | frozenset | dict):
        members = value.items() if isinstance(value, dict) else value
        return f"{{{','.join(sorted(map(describe, members)))}}}"
    if hasattr(value, "__dask_tokenize__"):
        return describe(value.__dask_tokenize__())
    try:
        reduced = value.__reduce_ex__(2)
    except TypeError:  # Keys that cannot be pickled all go to one partition.
        return ""
    return describe(reduced if isinstance(reduced, str) else reduced[:3])
