"""Fingerprints data in memory, so that ranks can compare their copies without sending them.

A fingerprint is a checksum of the data's pickle, and so covers every value. Equal fingerprints mean
equal data. Equal data can still pickle differently, for example if a dict is in another order.
"""

import contextlib
import copyreg
import pickle
import re
import types
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph._kernels import checksum

# Values are pickled in slices, which bounds the pickler's memo and any copy of a strided array.
_SLICE_LENGTH = 1 << 16
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
_ARROW_CLASSES = frozenset(
    cls
    for cls in vars(pa.lib).values()
    if isinstance(cls, type)
    and issubclass(cls, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table)
)


class _ChecksumFile:
    """A file that keeps only a checksum of what is written to it."""

    closed = False

    def __init__(self) -> None:
        self.checksum = 0

    def write(self, data: Any) -> None:
        self.checksum = checksum.update(self.checksum, pickle.PickleBuffer(data).raw())


class _DescribingPickler(pickle.Pickler):
    """Pickles any value, by describing the parts that have no pickle. It is never unpickled."""

    def reducer_override(self, value: Any) -> Any:
        if value is _description or type(value) in _ARROW_CLASSES:
            return NotImplemented
        if isinstance(value, type):
            return _description, (value.__module__, value.__qualname__)
        if isinstance(value, types.FunctionType):
            # These are the state, so that a function that refers to itself is pickled only once.
            captured = (value.__closure__, value.__defaults__, value.__kwdefaults__)
            # The table has columns too, which tell the lambdas of one line apart.
            code = value.__code__
            # From Python 3.12 on, a lambda that only returns a constant has no columns.
            constants = [c for c in code.co_consts if isinstance(c, int | float | str | bytes)]
            place = (code.co_firstlineno, code.co_linetable, constants)
            return _description, (value.__module__, value.__qualname__, *place), captured
        if isinstance(value, types.BuiltinFunctionType):
            return NotImplemented
        try:
            if isinstance(value, types.CellType):
                return _description, (), [value.cell_contents]
            if isinstance(value, memoryview):
                return _description, (value.format, value.shape, value.tobytes())
            reduced = value.__reduce_ex__(5)
        except Exception:
            return _description, (_ADDRESS.sub("", repr(value)),)
        if isinstance(reduced, str):
            return _description, (reduced,)
        # The pickler would insist on a real class after some constructors, such as `__newobj__`.
        return _description, (reduced[0], *reduced[1]), *reduced[2:5]


class _SetSortingPickler(_DescribingPickler):
    """Also sorts sets, whose order differs between processes. This costs a call for each value."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):
            with contextlib.suppress(TypeError):
                return sorted(value)
            return sorted(fingerprint([[member]], sort_sets=True) for member in value)
        return None


def _description(*parts: Any) -> None:
    """Stands for a constructor in a pickle that is only checksummed. It is never called."""


def _describe_arrow(value: Any) -> Any:
    """Reduces Arrow data to a checksum of its rows. A slice's pickle would hold all its parent."""
    table = value if isinstance(value, pa.RecordBatch | pa.Table) else pa.table({"": value})
    file = _ChecksumFile()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)
    return _description, (file.checksum,)


_ARROW_REDUCERS = dict.fromkeys(_ARROW_CLASSES, _describe_arrow)


def fingerprint(sequences: Sequence[Sequence[Any]], sort_sets: bool = False) -> int:
    """Returns a 64-bit checksum of lists, ranges, NumPy arrays or Arrow arrays. It never raises."""
    file = _ChecksumFile()
    reducers = copyreg.dispatch_table | _ARROW_REDUCERS
    # The standard pickler is several times faster, but fails on lambdas, local classes and locks.
    classes = [_SetSortingPickler] if sort_sets else [pickle.Pickler, _DescribingPickler]

    def try_to_dump(value: Any) -> bool:
        for cls in classes:
            pickler = cls(file, 5)
            pickler.dispatch_table = reducers
            with contextlib.suppress(Exception):
                pickler.dump(value)
                return True
        return False

    for piece in chain.from_iterable(map(_pieces, sequences)):
        if not try_to_dump(piece):
            # A value that fails, perhaps because it is nested too deeply, must not hide the others.
            for value in piece:
                try_to_dump(value)
    return file.checksum


def _pieces(values: Any) -> Iterable[Any]:
    """Returns the values to pickle for one sequence."""
    if isinstance(values, np.memmap) and values.mode == "r" and values.filename:
        # No rank has a copy of its own, and none should read the whole file.
        mapping: Any = values
        while isinstance(mapping.base, np.ndarray):
            mapping = mapping.base
        start = mapping.offset + values.ctypes.data - mapping.ctypes.data
        return [(str(values.filename), start, values.shape, values.strides, values.dtype)]
    if isinstance(values, list | np.ndarray):
        return (values[n : n + _SLICE_LENGTH] for n in range(0, len(values), _SLICE_LENGTH))
    return [values]
